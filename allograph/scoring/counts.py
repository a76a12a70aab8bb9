"""reports/errors.json: what a paired comparison needs of each clip, with no text and no names."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from allograph.errors import UserError
from allograph.scoring.clips import Prediction
from allograph.scoring.rates import Edits
from allograph.storage import digest, write_text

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


def clip_counts(rows: Sequence[Prediction], edits: Mapping[str, Sequence[Edits]]) -> list[ClipCounts]:
    # Speakers are numbered, since the hash of a name can be matched against a list of names.
    speakers: dict[str, int] = {}
    return [
        ClipCounts(
            # Two corpora can both have a 0001.wav, but hardly of the same length.
            clip=digest(row["id"], round(row["seconds"] * 100))[:12],
            speaker=speakers.setdefault(row["speaker"], len(speakers) + 1) if row.get("speaker") else None,
            seconds=round(row["seconds"], 3),
            reference=digest(row["id"], row["reference"])[:6],
            native=digest(row["id"], row["native"])[:6],
            metrics={metric: (clips[index].errors, clips[index].length) for metric, clips in edits.items()},
        )
        for index, row in enumerate(rows)
    ]


def write_counts(path: Path, splits: Mapping[str, Sequence[ClipCounts]]) -> None:
    """A line for each clip, which keeps the file and its diffs short."""
    parts = []
    for split, clips in splits.items():
        rows = ([*(getattr(clip, name) for name in _COLUMNS), *clip.metrics.values()] for clip in clips)
        lines = ",\n".join(json.dumps(row, separators=(",", ":")) for row in rows)
        columns = json.dumps([*_COLUMNS, *clips[0].metrics])
        parts.append(f'{json.dumps(split)}: {{"columns": {columns}, "rows": [\n{lines}\n]}}')
    body = ",\n".join(parts)
    write_text(path, f'{{"format": {FORMAT}, "splits": {{\n{body}\n}}}}\n')


def parse_counts(content: bytes, place: str) -> dict[str, list[ClipCounts]]:
    try:
        stored = json.loads(content)
        if stored["format"] <= FORMAT:
            return {
                split: [_clip(dict(zip(table["columns"], row, strict=True))) for row in table["rows"]]
                for split, table in stored["splits"].items()
            }
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{place} is damaged, perhaps by a merge. Write it again with `dvc repro`.") from None
    raise UserError(f"{place} has format {stored['format']}, but this allograph reads {FORMAT}. Upgrade allograph.")


def _clip(cells: dict) -> ClipCounts:
    fixed = {name: cells.pop(name) for name in _COLUMNS}
    return ClipCounts(**fixed, metrics={name: (int(errors), int(length)) for name, (errors, length) in cells.items()})
