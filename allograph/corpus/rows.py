"""What every layout's reader gives: rows that say where their audio is, without having opened it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from allograph.core.console import counted
from allograph.core.errors import UserError

MALFORMED = "malformed row"
MISSING = "missing audio"
COMMAND = "command in wav.scp"
UNCORRECTED = "uncorrected draft"

_HOW_TO_APPROVE = "put + at its start or end, or run `allograph approve FILE` for a whole file"


class NoTranscripts(UserError):
    """A folder holds nothing that could be a transcript."""


class AudioStore(Protocol):
    def fetch(self, audio: str) -> Path:
        """A local file for a row's `audio`. Called only for the rows that are wanted."""


@dataclass(slots=True, eq=False)
class Row:
    source: str
    """The file or split that holds the row, relative to the corpus."""
    line: int | None
    store: AudioStore
    audio: str
    text: str
    speaker: str | None = None
    split: str | None = None
    """The source's own name for the split; ours once the corpus has been split."""
    start: float | None = None
    end: float | None = None
    channel: int | None = None
    id: str = ""
    block: int | None = None
    """Rows of one block of a store are fetched together, so a sample should come from few blocks."""
    reason: str | None = None
    """Why the row is dropped."""
    detail: str | None = None
    lang: str | None = None
    """As the row itself names it, in a `lang` column."""
    maybe_draft: bool = False
    """Its file looks like what `transcribe` writes, and nothing shows that a person has been through it."""
    author: Literal["person", "aligner"] = "person"
    """Who put this text with this stretch of audio."""
    drafted_by: str | None = None
    """The model whose draft a person corrected or approved, as `drafting.model_name` names it."""

    @property
    def file(self) -> str:
        return self.source.partition(", tier ")[0].partition(", sheet ")[0]

    @property
    def place(self) -> str:
        return f"{self.source}, line {self.line}" if self.line else self.source

    @property
    def audio_name(self) -> str:
        """For messages. A place in a block means nothing to the user."""
        return self.audio if self.block is None else self.id

    @property
    def is_segment(self) -> bool:
        return self.start is not None or self.end is not None

    def drop(self, reason: str, detail: str | None = None) -> "Row":
        if self.reason is None:
            self.reason, self.detail = reason, detail
        return self


class Unread(NamedTuple):
    """A file, folder, sheet or column of the corpus that gave no rows."""

    name: str
    reason: str


@dataclass
class Listing:
    rows: Iterable[Row]
    notes: list[str] = field(default_factory=list)
    """These go to git, so they hold no word or name from the corpus. All notes are complete once `rows` is used up."""
    cleanup: str | None = None
    """The transcript clean-up that the layout implies."""
    synthetic: bool = False
    public: bool = False
    """Anyone can download it from the Hub."""
    private_notes: list[str] = field(default_factory=list)
    unread: list[Unread] = field(default_factory=list)

    def add(self, part: "Listing") -> None:
        """Take over a part's rows and what was said about them."""
        if not isinstance(self.rows, list):
            self.rows = list(self.rows)
        self.rows.extend(part.rows)
        self.notes += [note for note in part.notes if note not in self.notes]
        self.private_notes += part.private_notes
        self.unread += part.unread
        self.cleanup = self.cleanup or part.cleanup
        self.synthetic = self.synthetic or part.synthetic


def draft_notes(rows: Sequence[Row]) -> list[str]:
    notes = []
    if drafts := sum(row.reason == UNCORRECTED for row in rows):
        notes.append(
            f"Left out as uncorrected drafts, since a model's output is no reference: {counted(drafts, 'annotation')}. "
            f"To approve one that was right already, {_HOW_TO_APPROVE}."
        )
    if aligned := sum(row.author == "aligner" for row in rows):
        notes.append(
            f"Timed by `allograph align`, and so used for training only: {counted(aligned, 'annotation')}. To approve "
            f"one, {_HOW_TO_APPROVE}."
        )
    if doubtful := {row.file for row in rows if row.maybe_draft and not row.reason}:
        notes.append(
            f"Warning: nothing shows who wrote the text of {counted(len(doubtful), 'file')}. Such files may be drafts "
            "from an earlier `allograph transcribe`, whose uncorrected text becomes a reference and flatters the "
            "model. Remove any that nobody has checked; `allograph approve FILE` vouches for one."
        )
    return notes


def as_reason(error: Exception, place: object = "") -> str:
    """An error as the reason of an `Unread`, whose name gives the place already."""
    cause = str(error).removesuffix(".").removeprefix(str(place))
    return f"it{cause}" if cause.startswith(" ") else cause.lstrip(":, ")


def storable(text: str) -> str:
    """File names and JSON can hold what is not Unicode, and that cannot be written as UTF-8."""
    return text if text.isascii() else text.encode("utf-8", "replace").decode("utf-8")
