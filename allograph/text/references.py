"""The reference texts that convert writes: what train learns and evaluate scores against."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from allograph.core.roles import Role
from allograph.core.storage import read_jsonl, write_jsonl

REFERENCES = "references.jsonl"


@dataclass(frozen=True, slots=True)
class Reference:
    id: str
    split: str
    text: str
    """In the chosen script. Empty where normalising left nothing."""
    native: str
    """The normalised text before conversion."""
    lang: str | None = None
    """None is the run's language."""

    @property
    def role(self) -> Role:
        return Role.of(self.split)


def write_references(folder: Path, references: Iterable[Reference]) -> None:
    write_jsonl(folder / REFERENCES, references)


def read_references(folder: Path) -> dict[str, Reference]:
    return {row["id"]: Reference(**row) for row in read_jsonl(folder / REFERENCES)}
