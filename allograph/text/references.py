"""The reference texts that convert writes: what train learns and evaluate scores against."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_jsonl, write_jsonl
from allograph.text.normalizer import Normalizer, TextOptions
from allograph.text.scripts import check_script, converter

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


def script_for(lang: str, script: str) -> str:
    """The script of a row in this language: the run's, or `native` where that does not apply to it."""
    try:
        check_script(lang, script)
    except UserError:
        return "native"
    return script


def reference_writer(lang: str, script: str, text_settings: TextOptions | None = None) -> Callable[[str], str]:
    """Treat any raw text, such as a pretrained model's transcript, as convert treats the corpus."""
    normalize, to_script = Normalizer(lang, text_settings), converter(lang, script)
    return lambda text: to_script(normalize(text))


def write_references(folder: Path, references: Iterable[Reference]) -> None:
    write_jsonl(folder / REFERENCES, references)


def read_references(folder: Path) -> dict[str, Reference]:
    return {row["id"]: Reference(**row) for row in read_jsonl(folder / REFERENCES)}
