"""Two systems side by side: the verdict, the table of differences, and what `allograph evaluate` says."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from allograph.core.console import counted
from allograph.reporting.blocks import Block, Bullets, Heading, Notice, Paragraph, Private, Table, disclosed
from allograph.reporting.errors import clips_section, confidence_section, errors_section
from allograph.reporting.scores import IN_PLAIN_WORDS, about_intervals, parts_section, scores_table, trained_on_notices
from allograph.reporting.wording import ABSENT, LABELS, change, labels_for, number, span
from allograph.scoring.clips import Prediction, by_split, edits_by_metric
from allograph.scoring.intervals import FEWEST_CHANGES
from allograph.scoring.paired import Change, Paired, clip_counts, pair
from allograph.scoring.summary import PLACES, Split, summarise

_NO_TEXT = "no reference has any text"
_WHY_ABSENT = {
    "final": "it was scored before allograph had final scores, which `dvc repro` adds",
    "untrained": "the model was not trained, could not write this language before, or `evaluate.untrained` is off",
    "native": "its script cannot be converted back",
    "second": "the measure is undefined at a CER of 1 or more",
}
NAMES_SHOWN = 5


def verdict(where: str, paired: Paired) -> Notice:
    if paired.deciding is None:
        why = "No metric measures the same thing in both runs." if paired.shared else "The runs share no clip of it."
        return Notice(f"Verdict on {where}: not comparable.", why)
    metric, difference = paired.deciding
    row = paired.rows[metric]
    values = f"{LABELS[metric]} went from {number(row.before)} to {number(row.after)}"
    return Notice(f"Verdict on {where}: {difference.verdict}.", f"{values} (change {change(difference, paired.unit)}).")


def differences(paired: Paired, names: tuple[str, str]) -> Iterator[Block]:
    rows = []
    dashes: dict[str, list[str]] = {}
    for metric, label in labels_for(paired.rows).items():
        row = paired.rows[metric]
        if metric == "cer_native" and row == paired.rows.get("cer"):
            continue
        rows.append([label, number(row.before), number(row.after), *_cells(row)])
        if reason := _why_a_dash(paired, metric, names):
            dashes.setdefault(reason, []).append(label)
    yield Table(["Metric", *names, "Change", "95% interval", "Verdict"], rows)
    if dashes:
        yield Bullets([f"Dashes in {', '.join(labels)}: {reason}." for reason, labels in dashes.items()])


def _cells(row: Change) -> list[str]:
    if row.difference is None:
        return [ABSENT, ABSENT, "only one has it" if None in (row.before, row.after) else "not comparable"]
    value, interval = row.difference.value, row.difference.interval
    return [number(value, signed=True), span(*interval, signed=True) if interval else ABSENT, row.difference.verdict]


def _why_a_dash(paired: Paired, metric: str, names: tuple[str, str]) -> str | None:
    row = paired.rows[metric]
    if row.before is None or row.after is None:
        side = 0 if row.before is None else 1
        if not paired.clips[side]:
            return f"{names[side]} has no such split"
        lacks_text = "cer" not in paired.rows or paired.rows["cer"][side] is None
        why = _NO_TEXT if lacks_text else _WHY_ABSENT.get(metric.rpartition("_")[2], _NO_TEXT)
        return f"{names[side]} has no such score, because {why}"
    if row.difference is None:
        cause = "were marked against different references" if paired.shared else "share no clip"
        return f"the runs {cause}, so a difference would mean nothing"
    if row.difference.margin is None:
        return f"an interval needs at least two {paired.unit}s with text"
    if row.difference.interval is None:
        return f"fewer than {FEWEST_CHANGES} {paired.unit}s changed, which is too few for an interval to be trusted"
    return None


@dataclass(frozen=True)
class ScoredSystem:
    split: Split
    """Named after the system."""
    missing: Sequence[str]
    calibrated: bool

    @classmethod
    def of(
        cls, name: str, rows: Sequence[Prediction], missing: Sequence[str], calibrated: bool, lang: str, script: str
    ) -> "ScoredSystem":
        [(split, ordered)] = by_split(rows).items()
        edits, scores = edits_by_metric(ordered, lang, script), summarise(ordered, lang, script)[split]
        return cls(Split(name, ordered, edits, scores), missing, calibrated)

    def facts(self) -> dict[str, object]:
        """All that a system writes is final, so the scores stand under both names."""
        scores = self.split.scores
        rates = [(metric, end) for metric in ("cer", "wer") for end in ("", "_low", "_high") if metric + end in scores]
        final = {f"{metric}_final{end}": scores.get(metric + end) for metric, end in rates}
        return {"system": self.split.name, **scores, **final, "missing": len(self.missing), "missing_ids": self.missing}

    def shortfall(self) -> str | None:
        if not self.missing:
            return None
        names = ", ".join(self.missing[:NAMES_SHOWN]) + ", …" * (len(self.missing) > NAMES_SHOWN)
        share = f"{len(self.missing):,} of {counted(len(self.split.rows), 'clip')}"
        return f"{self.split.name} has no transcript for {share} ({names}). Missing transcripts count as deletions."


@dataclass(frozen=True)
class SystemsOnCorpus:
    corpus: str
    lang: str
    script: str
    systems: Sequence[ScoredSystem]
    source_names: Mapping[str, str]
    notes: Sequence[str]

    @cached_property
    def paired(self) -> Paired | None:
        counts = [clip_counts(system.split.rows, system.split.edits) for system in self.systems]
        return pair(*counts) if len(counts) == 2 else None

    def facts(self) -> dict[str, object]:
        """The first system's scores are at the top level."""
        facts = {"format": 1, "lang": self.lang, "script": self.script, **self.systems[0].facts(), "notes": self.notes}
        if self.paired:
            facts["second"] = self.systems[1].facts()
        if self.paired and self.paired.deciding:
            metric, difference = self.paired.deciding
            numbers = dict(zip(("low", "high"), difference.interval or (), strict=False), change=difference.value)
            rounded = {name: round(value, PLACES) for name, value in numbers.items()}
            facts["comparison"] = {"metric": metric, **rounded, "verdict": difference.verdict}
        return facts

    def summary(self) -> list[Block]:
        return disclosed(self._summary(), private=True)

    def page(self) -> list[Block]:
        parts: list[Block | Private] = [*self._summary(), Paragraph(IN_PLAIN_WORDS)]
        for system in self.systems:
            parts += errors_section(system.split, "errors.png", f"Errors of {system.split.name}")
            parts += confidence_section([system.split], system.calibrated)
        parts += clips_section([system.split for system in self.systems], self.source_names)
        return disclosed(parts, private=True)

    def _summary(self) -> Iterator[Block | Private]:
        splits = [system.split for system in self.systems]
        yield Heading(f"Scores on {self.corpus}: {self.lang}, {self.script} script", 1)
        for system in self.systems:
            if shortfall := system.shortfall():
                yield Notice("Some transcripts are missing.", shortfall)
            for notice in trained_on_notices([replace(system.split, name=self.corpus)]):
                yield replace(notice, title=f"{system.split.name} is scored on audio that it was trained on.")
        if self.notes:
            yield Bullets(self.notes)
        yield scores_table(splits)
        yield from parts_section(splits, self.source_names, "System")
        if self.paired:
            yield Heading(f"From {splits[0].name} to {splits[1].name}")
            yield verdict(splits[1].name, self.paired)
            yield from differences(self.paired, (splits[0].name, splits[1].name))
        yield Paragraph(about_intervals(splits))
