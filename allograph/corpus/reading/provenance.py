"""The small file beside a draft that records what a model wrote there, so that it never passes for a reference."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from allograph.core.errors import UserError
from allograph.core.storage import read_json, write_json
from allograph.corpus.layouts.tiers import Tier, parse_elan, parse_textgrid
from allograph.corpus.reading.files import files_ending

SUFFIX = ".provenance"
UNCORRECTED = "uncorrected draft"

Author = Literal["model", "aligner"]
_HELPER = re.compile(r"(words|units|confidence|doubts) \((model|aligner)\)")


class Written(NamedTuple):
    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Provenance:
    author: Author
    """A model wrote the text, or an aligner timed a person's text."""
    approved: bool
    annotations: list[Written]


def helper_tier(
    kind: Literal["words", "units", "confidence", "doubts"], of: str | None = None, author: Author = "model"
) -> str:
    """The name of a tier that is never read as a transcript. `of` tells apart those of several speakers' tiers."""
    return f"{kind} ({author})" + (f" {of}" if of else "")


def is_helper(tier: str) -> bool:
    return bool(_HELPER.match(tier))


def record(
    draft: Path,
    annotations: Iterable[tuple[float, float, str]],
    filled_from: Path | None = None,
    author: Author = "model",
) -> None:
    """Note what is about to be written to `draft`. `filled_from` is the file whose other annotations it keeps."""
    written = [Written(round(start, 3), round(end, 3), text) for start, end, text in annotations if text.strip()]
    if filled_from is not None:
        parse = parse_elan if filled_from.suffix.lower() == ".eaf" else parse_textgrid
        earlier = Finder(filled_from).provenance(filled_from, parse(filled_from).tiers)
        if earlier and earlier.author == author and not earlier.approved:
            written += earlier.annotations
    _write(draft, Provenance(author, False, sorted(set(written))))


def approve(draft: Path) -> None:
    """Say that a person has checked everything that is in the file now."""
    known = _read(_beside(draft)) if _beside(draft).is_file() else Provenance("model", True, [])
    _write(draft, replace(known, approved=True))


def is_printed_draft(line: Mapping[str, object]) -> bool:
    """Whether a line of JSON Lines is as `transcribe` printed it: its `text` is still that of its `segments`."""
    segments = line.get("segments")
    if "path" not in line or not isinstance(segments, list) or not all(isinstance(s, dict) for s in segments):
        return False
    words = [word for segment in segments for word in str(segment.get("text", "")).split()]
    return bool(words) and words == str(line.get("text", "")).split()


class Finder:
    """Finds the provenance of a corpus's files, also of those that were renamed, copied or moved without it."""

    def __init__(self, corpus: Path) -> None:
        self._corpus = corpus
        self._index: dict[tuple[object, ...], Provenance] | None = None

    def provenance(self, file: Path, tiers: Sequence[Tier]) -> Provenance | None:
        if _beside(file).is_file():
            return _read(_beside(file))
        return self._of_original(file, tiers) or _from_word_tiers(tiers)

    def _of_original(self, file: Path, tiers: Sequence[Tier]) -> Provenance | None:
        """One annotation with the same text at the same milliseconds shows which draft a file came from."""
        if self._index is None:
            self._index = {}
            for path in self._all_files():
                # Approval is of one file, and a copy may be older than its corrections.
                known = replace(_read(path), approved=False)
                self._index |= {_key(path.with_suffix(""), written): known for written in known.annotations}
        if not self._index:
            return None
        keys = (_key(file, written) for tier in tiers if not is_helper(tier.name) for written in timed(tier))
        return next((self._index[key] for key in keys if key in self._index), None)

    def _all_files(self) -> list[Path]:
        if self._corpus.is_dir():
            return files_ending(self._corpus, SUFFIX)
        return sorted(self._corpus.parent.glob(f"[!.]*{SUFFIX}"))


def timed(tier: Tier) -> Iterator[Written]:
    for start, end, text in tier.annotations:
        if start is not None and end is not None and text.strip():
            yield Written(start, end, text)


def _key(file: Path, written: Written) -> tuple[object, ...]:
    # A person's annotation of a whole short clip has a draft's times by chance, so there the format must agree too.
    kind = file.suffix.lower() if written.start == 0 else None
    return kind, round(written.start, 3), round(written.end, 3), *written.text.split()


def _from_word_tiers(tiers: Sequence[Tier]) -> Provenance | None:
    """A draft that was sent on alone still holds the model's words in their own tier."""
    authors: tuple[Author, ...] = ("model", "aligner")
    for author in authors:
        name = helper_tier("words", author=author)
        if words := [word for tier in tiers if tier.name.startswith(name) for word in timed(tier)]:
            return Provenance(author, False, words)
    return None


def _beside(draft: Path) -> Path:
    return draft.with_name(draft.name + SUFFIX)


def _write(draft: Path, provenance: Provenance) -> None:
    write_json(_beside(draft), vars(provenance), version=1)


_FIELDS = TypeAdapter(Provenance)


def _read(path: Path) -> Provenance:
    try:
        return _FIELDS.validate_python(read_json(path, version=1))
    except ValueError:
        raise UserError(
            f"{path} is damaged, or is from a newer allograph. It says what a model wrote in {path.stem}. Copy it "
            f"again or upgrade; or, if all of {path.stem} has been checked, delete it and run `allograph approve`."
        ) from None
