"""reports/errors.json: what a paired comparison needs of each clip, with no text and no names."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.core.storage import digest, write_text
from allograph.scoring.clips import Prediction
from allograph.scoring.rates import Edits

FORMAT = 1
_COLUMNS = ["clip", "speaker", "seconds", "reference", "native"]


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
        rows = ([*(getattr(clip, name) for name in _COLUMNS), *clip.metrics.values()] for clip in clips)
        lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
        heading = f'"columns": {json.dumps([*_COLUMNS, *clips[0].metrics])}'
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
        fixed = {name: cells.pop(name) for name in _COLUMNS}
        metrics = {name: (int(errors), int(length)) for name, (errors, length) in cells.items()}
        yield ClipCounts(**fixed, metrics=metrics, recording=recording)
