"""The manifest that download writes: the contract between the corpus and every later stage."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from allograph.core.roles import Role
from allograph.core.storage import read_jsonl, write_jsonl

MANIFEST = "manifest.jsonl"


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    split: str
    """`train`, `valid`, `test`, `test_NAME` for a further named test set, or `unlabelled`."""
    text: str
    speaker: str | None
    seconds: float
    path: str
    """The clip's own audio file, relative to the manifest."""
    # The first release stored none of the fields below.
    source: str | None = None
    """The name of its source, where the card lists several."""
    lang: str | None = None
    """None is the run's language."""
    weight: float = 1.0
    """Its source's weight in training."""
    recording: str | None = None
    """A digest of the recording that it was cut from, the same wherever that is kept and whatever it is called."""
    start: float | None = None
    end: float | None = None
    """Its place in that recording, in seconds. None for both means all of it."""
    author: Literal["person", "aligner", "model"] = "person"
    """Who put this text with this audio. Only a person's text is ever a reference."""
    digest: str | None = None
    """Of its samples: the same in any lossless format."""

    @property
    def role(self) -> Role:
        return Role.of(self.split)


def write_clips(folder: Path, clips: Iterable[Clip]) -> None:
    write_jsonl(folder / MANIFEST, clips)


def read_clips(folder: Path) -> list[Clip]:
    return [Clip(**row) for row in read_jsonl(folder / MANIFEST)]


def grouped(clips: Iterable[Clip], key: Callable[[Clip], str]) -> dict[str, list[Clip]]:
    groups: dict[str, list[Clip]] = {}
    for clip in clips:
        groups.setdefault(key(clip), []).append(clip)
    return groups
