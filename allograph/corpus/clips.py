"""The manifest that download writes: the contract between the corpus and every later stage."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from allograph.storage import read_jsonl, write_jsonl

MANIFEST = "manifest.jsonl"


@dataclass(frozen=True, slots=True)
class Clip:
    id: str
    split: str
    """`train`, `valid`, `test`, or `test_NAME` for a further named test set."""
    text: str
    speaker: str | None
    seconds: float
    path: str
    """The clip's own audio file, relative to the manifest."""


def write_clips(folder: Path, clips: Iterable[Clip]) -> None:
    write_jsonl(folder / MANIFEST, map(asdict, clips))


def read_clips(folder: Path) -> list[Clip]:
    return [Clip(**row) for row in read_jsonl(folder / MANIFEST)]
