"""What a folder remembers between rounds: the user's choices, and how each round went."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from allograph.core.errors import UserError
from allograph.core.storage import read_json, write_json

HOME = ".allograph"
"""The hidden folder, beside the recordings, that holds all that the rounds make but the drafts."""
FORMAT = 1


class Stretch(NamedTuple):
    path: Path
    start: float
    end: float


@dataclass
class Round:
    """Round 0 is the published model, which drafts while there is nothing to learn from."""

    number: int
    inputs: str
    """A digest of the transcripts and settings that it learnt from."""
    spelling: str
    """A digest of the settings that decide what a right transcript is. Only rounds that share it can be compared."""
    network: str
    """A digest of the settings that a model cannot change by training on."""
    minutes: float = 0.0
    """Of the transcribed speech that it had, held-out clips included."""
    clips: int = 0
    """The number that it trained on."""
    wer: float | None = None
    """On all the transcribed speech that it neither learnt from nor was chosen on. Later rounds add to that."""
    settings: str = ""
    """A digest of the settings alone."""

    @property
    def model(self) -> Path:
        """Relative to the rounds' repository."""
        return Path("models", f"round-{self.number}")

    @property
    def manifest(self) -> Path:
        return Path("recordings", f"round-{self.number}.jsonl")


@dataclass
class History:
    folder: Path
    lang: str | None = None
    tiers: list[str] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    """By the keys that -S takes."""
    rounds: list[Round] = field(default_factory=list)
    best: int | None = None
    """The number of the round whose model drafts."""
    next: list[Stretch] = field(default_factory=list)
    """The minutes to correct next."""
    finished: list[str] = field(default_factory=list)
    """A digest for each file, as it then was, in which the model found nothing to draft."""

    @classmethod
    def of(cls, folder: Path) -> "History":
        path = folder / HOME / "history.json"
        if not path.exists():
            return cls(folder)
        try:
            history = TypeAdapter(cls).validate_python({**read_json(path, FORMAT), "folder": folder})
        except ValidationError:
            raise UserError(
                f"{path} is damaged. Restore it from a backup, or move {path.parent} away to start again from your "
                "transcripts, which are not in it."
            ) from None
        history.next = [stretch._replace(path=folder / stretch.path) for stretch in history.next]
        return history

    def save(self) -> None:
        """Paths are stored relative to the folder, so that it can be moved."""
        stretches = [(path.relative_to(self.folder).as_posix(), start, end) for path, start, end in self.next]
        content = {name: value for name, value in vars(self).items() if name != "folder"}
        write_json(self.folder / HOME / "history.json", content | {"next": stretches}, FORMAT)

    @property
    def repository(self) -> Path:
        """An ordinary research repository, with a commit for each round."""
        return self.folder / HOME / "repository"

    @property
    def current(self) -> Round | None:
        return next((each for each in self.rounds if each.number == self.best), None)

    @property
    def model(self) -> Path | None:
        return self.repository / self.current.model if self.current else None
