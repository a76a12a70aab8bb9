"""Runs as git holds them: what `allograph compare` says about two, and the table of `allograph runs`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, cast

from allograph.core.console import counted
from allograph.core.roles import Role
from allograph.reporting.blocks import Block, Bullets, Heading, Notice, Paragraph, Table
from allograph.reporting.comparison import differences, verdict
from allograph.reporting.wording import ABSENT, number, with_interval
from allograph.scoring.paired import ClipCounts, Paired, pair
from allograph.scoring.summary import Scores, leading, plugin_metrics, score_of
from allograph.settings.params import Params

ITEMS_SHOWN = 8
# Another model or method changes what most of the `auto` settings come to.
MOST_FOLLOWING_SETTINGS = 4
_METRICS = ("cer", "wer")
_ENDS = ("", "_low", "_high")


@dataclass(frozen=True)
class RecordedRun:
    name: str
    settings: dict[str, object]
    """By dotted key, as params.yaml gives them."""
    resolved: dict[str, object]
    """What settings came to in training, where that was recorded."""
    metrics: dict[str, object]
    counts: dict[str, list[ClipCounts]]
    inputs: dict[str, str]
    """A digest of each file of code or data that it was made from."""
    unfinished_because: list[str]
    """Sentences, none if the pipeline ran to its end with these settings."""
    stale_because: list[str]
    """Those, and a sentence for each file that has changed since."""

    def scores(self, split: str) -> Scores:
        return cast(Scores, found if isinstance(found := self.metrics.get(split), Mapping) else {})

    def trained_on(self, split: str) -> int:
        return self.scores(split).get("trained_on", 0)


class Listed(NamedTuple):
    run: RecordedRun
    kind: str
    """`workspace`, `commit` or `experiment`."""


def flattened(settings: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    """Settings by dotted key."""
    flat: dict[str, object] = {}
    for key, value in settings.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) and value else {f"{prefix}{key}": value}
    return flat


def shown(settings: Mapping[str, object], key: str) -> str:
    """A setting as YAML would write it."""
    if key not in settings:
        return "unset"
    value = settings[key]
    return value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)


@cache
def default_settings() -> Mapping[str, object]:
    """What a params.yaml means by leaving a key out, as an older one does."""
    return flattened(Params().model_dump(mode="json"))


def comparison_blocks(before: RecordedRun, after: RecordedRun) -> Iterator[Block]:
    names = sorted(before.counts | after.counts, key=lambda name: (Role.of(name) != Role.TEST, name))
    splits = {name: pair(before.counts.get(name, []), after.counts.get(name, [])) for name in names}
    runs = list({before.name: before, after.name: after}.values())
    stale = [run for run in runs if run.stale_because]

    yield Heading(f"From {before.name} to {after.name}")
    for run in stale:
        yield Notice(
            f"The metrics of {run.name} are stale.",
            "The numbers below do not describe its settings and code. Run `dvc repro` there, and commit "
            "`dvc.lock` and `reports/`.",
        )
        yield Bullets(_some(run.stale_because))
    for name in [name for name in names if Role.of(name) == Role.TEST] or names:
        yield verdict(f"{name}, from stale metrics" if stale else name, splits[name])
    if cautions := [*_mismatches(before, after, splits), *_flaws(runs)]:
        yield Bullets(cautions)
    yield from filter(None, map(_plugin, runs))
    yield from _changes(before, after)
    for name, paired in splits.items():
        yield Heading(f"{name}: {counted(paired.shared, 'clip')} in both runs", 3)
        yield from differences(paired, (before.name, after.name))
        yield from _plugin_scores(before, after, name)
    units = " and ".join(f"{paired.unit}s on {name}" for name, paired in splits.items() if paired.deciding)
    if units:
        yield Paragraph(
            f"A negative change means fewer errors. Intervals are from a paired bootstrap that resamples {units}. "
            "They cover the sampling of test speech, not training seeds: another seed alone can move a score beyond "
            "them."
        )


def _plugin(run: RecordedRun) -> Paragraph | None:
    if not (path := run.settings.get("plugin.path")):
        return None
    keys = [key for key in run.settings if key.startswith("plugin.") and key != "plugin.path"]
    settings = ", ".join(f"`{key.removeprefix('plugin.')}: {shown(run.settings, key)}`" for key in keys)
    return Paragraph(f"The plugin of {run.name} is `{path}`{f', with {settings}' if settings else ''}.")


def _plugin_scores(before: RecordedRun, after: RecordedRun, split: str) -> Iterator[Block]:
    scores = before.scores(split), after.scores(split)
    if rows := [[name, *(number(score_of(each, name)) for each in scores)] for name in plugin_metrics(*scores)]:
        yield Table(["Plugin's metric", before.name, after.name], rows)


def _some(items: Sequence[str]) -> list[str]:
    return [*items[:ITEMS_SHOWN], f"and {len(items) - ITEMS_SHOWN} more"] if len(items) > ITEMS_SHOWN else list(items)


def _mismatches(before: RecordedRun, after: RecordedRun, splits: dict[str, Paired]) -> Iterator[str]:
    old, new = before.metrics, after.metrics
    if old.get("lang") != new.get("lang"):
        yield f"The languages differ: `{old.get('lang')}` and `{new.get('lang')}`."
    scripts_differ = old.get("script") != new.get("script")
    if scripts_differ:
        meaning = "Only native-script CER and calibrated errors per second can be compared across scripts."
        same = all(paired.shared and not paired.other_references for paired in splits.values())
        yield (
            f"The scripts differ: `{old.get('script')}` and `{new.get('script')}`. "
            f"{'They give the same references.' if same else meaning}"
        )
    for name, paired in splits.items():
        fingerprints = {run.scores(name).get("fingerprint") for run in (before, after)} - {None}
        if paired.clips != (paired.shared, paired.shared):
            yield (
                f"The {name} sets differ: {counted(paired.clips[0], 'clip')} at {before.name}, {paired.clips[1]:,} at "
                f"{after.name}, {paired.shared:,} in both.{' Only those are compared.' if paired.shared else ''}"
            )
        elif len(fingerprints) > 1 and not paired.other_references:
            yield f"The {name} sets have the same clips and references, but different fingerprints: the audio changed."
        if paired.other_references and not (scripts_differ and paired.deciding):
            yield (
                f"The references differ in {counted(paired.other_references, 'clip')} of {name}, so the runs were "
                "marked against different answers. Give both the same transcripts and `text` settings."
            )


def _flaws(runs: Sequence[RecordedRun]) -> Iterator[str]:
    for run in runs:
        if run.metrics.get("undertrained"):
            yield f"The model of {run.name} is undertrained, so its scores describe a run that stopped too soon."
        elif run.metrics.get("learned") is False:
            yield f"The model of {run.name} has learnt nothing, so its scores describe a failed run."
        for split in filter(run.trained_on, run.counts):
            clips = counted(run.trained_on(split), "clip")
            yield f"The model of {run.name} or its parent trained on {clips} of {split}, so its scores are too hopeful."
    if any(run.metrics.get("synthetic") for run in runs):
        yield "Scores on synthetic speech, as here, say nothing about real speakers."


def _changes(before: RecordedRun, after: RecordedRun) -> Iterator[Block]:
    old, new = (
        {**default_settings(), **run.settings, "model revision": run.metrics.get("revision")} for run in (before, after)
    )
    changed = [key for key in new | old if key not in old or key not in new or old[key] != new[key]]
    rows = [[key, shown(old, key), shown(new, key)] for key in changed]
    yield Heading("Settings that changed", 3)
    yield Table(["Setting", before.name, after.name], rows, labels=3) if rows else Paragraph("None.")
    then, now = before.inputs, after.inputs
    if inputs := sorted(path for path in then | now if then.get(path) != now.get(path)):
        yield Paragraph(f"Code and data that changed: {', '.join(_some([f'`{path}`' for path in inputs]))}.")


class RunsTable:
    def __init__(self, listed: Sequence[Listed], every_setting: bool) -> None:
        self.listed = listed
        self.runs = runs = [each.run for each in listed]
        names = {split for run in runs for split in run.counts}
        self.splits = sorted(names, key=lambda split: (Role.of(split) == Role.TEST, split))
        keys = [key for key in dict.fromkeys(key for run in runs for key in run.settings) if self._differs(key)]
        following = [
            key
            for key in keys
            if key.startswith("train.") and key != "train.method" and len({_given(run, key) for run in runs}) == 1
        ]
        self.left_out = following if len(following) > MOST_FOLLOWING_SETTINGS and not every_setting else []
        self.keys = [key for key in keys if key not in self.left_out]
        self.own = plugin_metrics(*(scores for run in runs for scores in self._scores(run)))
        self.sets = _sets_scored_on(runs, self.splits)

    def to_read(self) -> Table:
        header = ["Run", *self.keys, *["Test set"] * self._several_sets]
        labels = len(header)
        header += [f"{split} {name}" for split in self.splits for name in (*map(str.upper, _METRICS), *self.own)]
        rows = []
        for run, letter in zip(self.runs, self.sets, strict=True):
            notes = ", ".join(_notes(run))
            row = [f"{run.name} ({notes})" if notes else run.name, *self._settings(run), *[letter] * self._several_sets]
            for scores in self._scores(run):
                row += [with_interval(scores, leading(metric, scores)) for metric in _METRICS]
                row += [number(score_of(scores, name)) for name in self.own]
            rows.append(row)
        return Table(header, rows, labels)

    def to_compute_with(self) -> Table:
        columns = [f"{split}_{metric}{end}" for split in self.splits for metric in _METRICS for end in _ENDS]
        columns += [f"{split}_{name}" for split in self.splits for name in self.own]
        rows = []
        for (run, kind), letter in zip(self.listed, self.sets, strict=True):
            numbers = [
                score_of(scores, leading(metric, scores) + end)
                for scores in self._scores(run)
                for metric in _METRICS
                for end in _ENDS
            ]
            numbers += [score_of(scores, name) for scores in self._scores(run) for name in self.own]
            rows.append([run.name, kind, *self._settings(run), letter, *numbers, "; ".join(_notes(run))])
        return Table(["run", "kind", *self.keys, "test_set", *columns, "notes"], rows)

    def explanations(self) -> Iterator[str]:
        yield "Scores are of what `allograph transcribe` writes, with 95% intervals. Choose among runs by valid."
        if any("plain decoding" in _notes(run) for run in self.runs):
            yield "A run marked plain decoding is older than the final scores, so its `cer` and `wer` are shown."
        if self._several_sets:
            yield "Runs with different letters were scored on different clips or references. Do not compare them."
        if any(not scores for run in self.runs for scores in self._scores(run)):
            yield (
                f"A dash ({ABSENT}) means that the run has no such split, or is stale: its pipeline has not run to "
                "the end with these settings. `dvc repro` does that."
            )
        if self.left_out:
            yield f"What {len(self.left_out)} more `auto` settings came to also differs. `--all-settings` shows them."

    @property
    def _several_sets(self) -> bool:
        return len(set(self.sets)) > 1

    def _differs(self, key: str) -> bool:
        if key.startswith("plugin."):
            # Shown even where all runs share it, since nothing else says that they are not stock runs.
            return any(run.settings.get("plugin.path") and key in run.settings for run in self.runs)
        resolved = {_resolved(run, key) for run in self.runs}
        if len(resolved - {"auto"}) > 1:
            return True
        # An older run did not record what `auto` came to, which is no sign that it differs.
        return "auto" in resolved and len({_given(run, key) for run in self.runs}) > 1

    def _settings(self, run: RecordedRun) -> list[str]:
        return [_resolved(run, key) for key in self.keys]

    def _scores(self, run: RecordedRun) -> list[Scores]:
        return [Scores() if run.unfinished_because else run.scores(split) for split in self.splits]


def _given(run: RecordedRun, key: str) -> str:
    return shown(run.settings if key in run.settings else default_settings(), key)


def _resolved(run: RecordedRun, key: str) -> str:
    if key.startswith("plugin.") and not run.settings.get("plugin.path"):
        return "none" if key == "plugin.path" else ""
    given = _given(run, key)
    recorded = key in run.resolved and not run.unfinished_because
    return shown(run.resolved, key) if given == "auto" and recorded else given


def _notes(run: RecordedRun) -> Iterator[str]:
    if run.unfinished_because:
        yield "stale"
        return
    if run.stale_because:
        yield "files changed since"
    if run.metrics.get("undertrained"):
        yield "undertrained"
    elif run.metrics.get("learned") is False:
        yield "learnt nothing"
    if any(map(run.trained_on, run.counts)):
        yield "trained on held-out clips"
    if not any("cer_final" in run.scores(split) for split in run.counts):
        yield "plain decoding"


def _sets_scored_on(runs: Sequence[RecordedRun], splits: Sequence[str]) -> list[str]:
    """A letter for each run. An older run has no fingerprints, so it is told by its clips and references alone."""
    clips = [
        frozenset((split, clip.clip, clip.reference) for split in splits for clip in run.counts.get(split, []))
        for run in runs
    ]
    prints = [tuple(run.scores(split).get("fingerprint") for split in splits) for run in runs]
    known = {these: found for these, found in zip(clips, prints, strict=True) if any(found)}
    keys = [found if any(found) else known.get(these, these) for these, found in zip(clips, prints, strict=True)]
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    return [chr(ord("A") + places[key] % 26) * (1 + places[key] // 26) for key in keys]
