"""Compare two runs on the clips of a split that both have.

reports/errors.json keeps what that needs of each clip, with no text and no names.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.core.errors import UserError
from allograph.core.storage import digest, write_text
from allograph.scoring.clips import Prediction
from allograph.scoring.intervals import Difference, paired_difference, resampling_groups
from allograph.scoring.rates import Edits, calibrated_errors

FORMAT = 1
_STORED_COLUMNS = ["clip", "speaker", "seconds", "reference", "native"]

_DECIDING = ("cer_final", "cer", "cer_native", "errors_per_second")


@dataclass(frozen=True, slots=True)
class ClipCounts:
    clip: str
    speaker: int | None
    seconds: float
    reference: str
    native: str
    metrics: dict[str, tuple[int, int]]
    """Errors and reference length."""
    recording: int | None = None


def clip_counts(rows: Sequence[Prediction], edits: Mapping[str, Sequence[Edits]]) -> list[ClipCounts]:
    # Speakers are numbered, since the hash of a name can be matched against a list of names.
    speakers = _numbers([row.get("speaker") for row in rows])
    recordings = _numbers([row.get("recording") for row in rows])
    return [
        ClipCounts(
            # Two corpora can both have a 0001.wav, but hardly of the same length.
            clip=digest(row["id"], round(row["seconds"] * 100))[:12],
            speaker=speakers[index],
            seconds=round(row["seconds"], 3),
            reference=digest(row["id"], row["reference"])[:6],
            native=digest(row["id"], row["native"])[:6],
            metrics={metric: (clips[index].errors, clips[index].length) for metric, clips in edits.items()},
            recording=recordings[index],
        )
        for index, row in enumerate(rows)
    ]


def _numbers(names: Sequence[str | None]) -> list[int | None]:
    numbers: dict[str, int] = {}
    return [numbers.setdefault(name, len(numbers) + 1) if name else None for name in names]


def write_counts(
    path: Path, splits: Mapping[str, Sequence[ClipCounts]], resolved: Mapping[str, object] | None = None
) -> None:
    """A line for each clip, which keeps the file and its diffs short.

    `resolved` is what the `train` settings came to. Among the metrics, each would be a column of `dvc exp show`.
    """
    parts = []
    for split, clips in splits.items():
        rows = ([*(getattr(clip, name) for name in _STORED_COLUMNS), *clip.metrics.values()] for clip in clips)
        lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
        heading = f'"columns": {json.dumps([*_STORED_COLUMNS, *clips[0].metrics])}'
        recordings = [clip.recording for clip in clips]
        known = [number for number in recordings if number]
        if len(set(known)) < len(known):
            # Not a column, since the first release takes any column that it does not know for a metric.
            heading += f',\n"recordings": {json.dumps(recordings, separators=(",", ":"))}'
        parts.append(f'{json.dumps(split)}: {{{heading}, "rows": [\n{lines}\n]}}')
    body = ",\n".join(parts)
    settings = json.dumps(resolved or {}, ensure_ascii=False)
    write_text(path, f'{{"format": {FORMAT}, "resolved": {settings},\n"splits": {{\n{body}\n}}}}\n')


class Counts(NamedTuple):
    splits: dict[str, list[ClipCounts]]
    resolved: dict[str, object]
    """Empty where the file does not have the settings."""


def parse_counts(content: bytes, place: str) -> Counts:
    try:
        stored = json.loads(content)
        if stored["format"] <= FORMAT:
            splits = {split: list(_clips(**table)) for split, table in stored["splits"].items()}
            return Counts(splits, dict(stored.get("resolved", {})))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{place} is damaged, perhaps by a merge. Write it again with `dvc repro`.") from None
    raise UserError(f"{place} has format {stored['format']}, but this allograph reads {FORMAT}. Upgrade allograph.")


def _clips(
    columns: list[str], rows: list[list], recordings: list[int | None] | None = None, **_later: object
) -> Iterator[ClipCounts]:
    for row, recording in zip(rows, recordings or [None] * len(rows), strict=True):
        cells = dict(zip(columns, row, strict=True))
        fixed = {name: cells.pop(name) for name in _STORED_COLUMNS}
        metrics = {name: (int(errors), int(length)) for name, (errors, length) in cells.items()}
        yield ClipCounts(**fixed, metrics=metrics, recording=recording)


class Change(NamedTuple):
    before: float | None
    after: float | None
    difference: Difference | None
    """None where the two values do not measure the same thing."""


@dataclass(frozen=True)
class Paired:
    clips: tuple[int, int]
    """How many each run has."""
    shared: int
    other_references: int
    """How many shared clips have another reference text."""
    unit: str
    rows: dict[str, Change]

    @property
    def deciding(self) -> tuple[str, Difference] | None:
        """The metric that the verdict rests on. It is fixed beforehand, so that no metric is picked for its result."""
        found = ((metric, self.rows[metric].difference) for metric in _DECIDING if metric in self.rows)
        return next(((metric, difference) for metric, difference in found if difference), None)


def pair(before: Sequence[ClipCounts], after: Sequence[ClipCounts]) -> Paired:
    earlier = {clip.clip: clip for clip in before}
    new = [clip for clip in after if clip.clip in earlier]
    old = [earlier[clip.clip] for clip in new]
    groups = resampling_groups([clip.speaker for clip in new], [clip.recording for clip in new])
    other_references = sum(a.reference != b.reference for a, b in zip(old, new, strict=True))
    same_native = bool(new) and all(a.native == b.native for a, b in zip(old, new, strict=True))
    same_references = bool(new) and not other_references
    # With nothing shared, each side's own values are still worth showing.
    sides = [_columns(old or before), _columns(new or after)]

    rows = {}
    for metric in dict.fromkeys([*sides[1], *sides[0]]):
        a, b = (side.get(metric) for side in sides)
        comparable = same_native if metric in ("cer_native", "errors_per_second") else same_references
        difference = paired_difference(a[0], b[0], b[1], groups) if comparable and a and b else None
        rows[metric] = Change(_rate(a), _rate(b), difference)
    if same_references and "errors_per_second" in rows and (found := rows["errors_per_second"].difference):
        # Every clip's calibrated part moves with the overall CER, even where its own errors did not.
        changed = paired_difference(sides[0]["cer"][0], *sides[1]["cer"], groups).changed
        rows["errors_per_second"] = rows["errors_per_second"]._replace(difference=found._replace(changed=changed))
    return Paired((len(before), len(after)), len(new), other_references, groups.unit, rows)


_Column = tuple[np.ndarray, np.ndarray]


def _columns(clips: Sequence[ClipCounts]) -> dict[str, _Column]:
    """Each defined metric's numerators and denominators."""
    columns = {}
    for metric in clips[0].metrics if clips else ():
        errors, lengths = np.array([clip.metrics[metric] for clip in clips]).T
        if lengths.any():
            columns[metric] = errors, lengths
    if "cer" in columns and (parts := calibrated_errors(*columns["cer"])) is not None:
        columns["errors_per_second"] = parts, np.array([clip.seconds for clip in clips])
    return columns


def _rate(column: _Column | None) -> float | None:
    return None if column is None else float(column[0].sum() / column[1].sum())
