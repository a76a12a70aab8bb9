"""A source with `align_with`: long recordings, cut where an earlier model is sure of their untimed text."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from allograph.audio.files import AudioError
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.extraction import drop_unreadable
from allograph.corpus.naming import with_times
from allograph.corpus.parts import Part
from allograph.corpus.rows import Row

NOT_ALIGNED = "could not be aligned"


class Stretch(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...
    @property
    def text(self) -> str: ...


class Harvested(Protocol):
    @property
    def stretches(self) -> Sequence[Stretch]: ...
    @property
    def left_out(self) -> Mapping[str, int]:
        """The number of words for each reason."""


Harvester = Callable[[Path, Path, str, str], Harvested]
"""Takes a model's folder, a recording, its text and its language. Models lie above this package, so it is passed in."""


def check_aligner(model: str, harvest: Harvester | None) -> Harvester:
    if not Path(model).is_dir():
        raise UserError(f"`align_with` names {model}, which is not a folder. Give the folder of an earlier model.")
    if harvest is None:
        raise UserError(
            "`align_with` needs the current download stage, and stages/download.py is a copy of an older one. "
            "Update the copy, or remove `align_with`."
        )
    return harvest


def cut_by_text(part: Part, model: Path, harvest: Harvester) -> None:
    """Put each recording's confident stretches in the place of its row. Rows that have times stay as they are."""
    left_out: Counter[str] = Counter()
    pieces: dict[Row, list[Row]] = {}
    for row in progress([row for row in part.usable if not row.is_segment], "Aligning", unit="file"):
        try:
            found = harvest(model, row.store.fetch(row.audio), row.text, row.lang or part.source.lang)
        except AudioError as error:
            drop_unreadable(row, error)
            continue
        left_out.update(found.left_out)
        if found.stretches:
            pieces[row] = [_piece(row, stretch) for stretch in found.stretches]
        else:
            row.drop(NOT_ALIGNED, "the model was sure of no part of it. Is this the recording's own text?")
    part.rows = [piece for row in part.rows for piece in pieces.get(row, [row])]
    placed = sum(len(piece.text.split()) for rows in pieces.values() for piece in rows)
    reasons = ", ".join(f"{reason}: {words:,}" for reason, words in sorted(left_out.items()) if words)
    part.listing.notes.append(
        f"An earlier model placed {counted(placed, 'word')} in {counted(sum(map(len, pieces.values())), 'clip')}"
        + (f", and left out {counted(left_out.total(), 'word')} ({reasons})." if reasons else ".")
    )


def _piece(row: Row, stretch: Stretch) -> Row:
    start, end = round(stretch.start, 3), round(stretch.end, 3)
    text = " ".join(stretch.text.split())
    return replace(row, start=start, end=end, text=text, id=with_times(row.id, start, end), author="aligner")
