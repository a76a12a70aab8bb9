"""The text that a language model may learn from: never a sentence that it will be scored on."""

import io
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import regex

from allograph.annotation.flex import lexicon_lines
from allograph.core.console import progress, say, warn
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import locate
from allograph.core.textfiles import read_lines
from allograph.corpus.clips import Clip
from allograph.decoding.arpa import Arpa, is_arpa, read_arpa
from allograph.settings.params import Params
from allograph.text.spelling import Spelling

# A shorter sentence turns up inside other text by chance, so it counts only as a whole line.
TELLTALE_LENGTH = 20
MOST_TEXT_BYTES = 500_000_000
REMEMBERED_WORDS = 1 << 18

_BLOCK = 1 << 20
_HASH_BITS = 24
_KENLM_BINARY = b"mmap lm "
_NOT_LETTERS = regex.compile(r"[\s\p{P}]+")


@dataclass(frozen=True)
class ExtraText:
    """A file's lines in the run's script, without those that give away a held-out sentence."""

    path: Path
    text: bytes
    lines: int
    single_words: int
    """How many of the lines are one word."""
    left_out: list[int]
    """Line numbers."""

    def __iter__(self) -> Iterator[str]:
        return (line[:-1].decode() for line in io.BytesIO(self.text))


@dataclass(frozen=True)
class ArpaFile:
    path: Path
    arpa: Arpa
    write: Callable[[str], str]
    """Normalises and converts one of its words."""


def training_sentences(clips: Sequence[Clip], lang: str) -> list[str]:
    """One language's training transcripts, but for those that equal a held-out sentence."""
    held_out = {_letters(clip.native) for clip in clips if clip.role.held_out}
    own = (clip for clip in clips if clip.role is Role.TRAIN and clip.reference and clip.lang == lang)
    return [clip.reference for clip in own if _letters(clip.native) not in held_out]


def extra_text(params: Params, clips: Iterable[Clip]) -> ExtraText | ArpaFile | None:
    """What `train.lm_text` names, in the run's language. Says what is left out."""
    named, setting = params.train.lm_text, "train.lm_text"
    if named is None:
        return None
    path = locate(named)
    if not path.is_file():
        raise UserError(f"{setting} is {named}, which is not a file. Name a text file, a LIFT lexicon or an ARPA file.")
    with path.open("rb") as file:
        if file.read(len(_KENLM_BINARY)) == _KENLM_BINARY:
            raise UserError(f"{setting}: {named} is in KenLM's binary form. Name the ARPA file that it was made from.")
    if is_arpa(path):
        warn(
            f"{setting}: {named} is an ARPA file, which cannot be checked for held-out sentences. "
            "If its text had any of valid or test, the scores that use it are too good."
        )
        return ArpaFile(path, read_arpa(path), Spelling(params.lang, params.script, params.text))
    text = _read_text(path, params, [clip.native for clip in clips if clip.role.held_out])
    if text.left_out:
        shown = ", ".join(map(str, text.left_out[:5])) + (", ..." if len(text.left_out) > 5 else "")
        say(
            f"{setting}: left out {len(text.left_out):,} of {len(text.left_out) + text.lines:,} lines of {named}, "
            f"which hold a valid or test sentence (line {shown})."
        )
    return text if text.lines or text.left_out else None


def _letters(text: str) -> str:
    return _NOT_LETTERS.sub("", text).casefold()


def _read_text(path: Path, params: Params, held_out: Iterable[str]) -> ExtraText:
    too_large = UserError(f"{path} has more than the limit of {MOST_TEXT_BYTES // 10**6} MB of text. Use a part of it.")
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise too_large
    spelling = Spelling(params.lang, params.script, params.text)
    normalize, to_script = spelling.normalizer(), spelling.converter()
    # Words recur, so each is normalised once, unless a replacement reaches across a space.
    by_line = any(regex.search(r"\s", old) for old in params.text.replace)

    @lru_cache(REMEMBERED_WORDS)
    def treated(word: str) -> tuple[bytes, bytes]:
        native = normalize(word)
        return _letters(native).encode(), to_script(native).encode() if native else b""

    sentences = set(filter(None, map(_letters, held_out)))
    whole_lines = {sentence.encode() for sentence in sentences}
    letters, written = bytearray(), bytearray()
    numbers, ends, equal = array("q"), array("q"), array("b")
    lines = enumerate(lexicon_lines(path, params.lang), 1) if path.suffix.lower() == ".lift" else read_lines(path)
    for number, line in progress(lines, f"Reading {path.name}", unit="line"):
        if line.startswith("#") or not line.strip():
            continue
        squeezed, words = zip(*map(treated, [line] if by_line else line.split()), strict=True)
        if own_letters := b"".join(squeezed):
            letters += own_letters
            written += b" ".join(filter(None, words)) + b"\n"
            numbers.append(number)
            ends.append(len(letters))
            equal.append(own_letters in whole_lines)
        if len(letters) > MOST_TEXT_BYTES:
            raise too_large
    treated.cache_clear()

    # The lines are searched as one text, so that a sentence is also found where it is wrapped.
    leaks, line_ends = np.array(equal, bool), np.array(ends)
    for start, end in _places(letters, [s.encode() for s in sentences if len(s) >= TELLTALE_LENGTH]):
        first, last = np.searchsorted(line_ends, [start, end - 1], side="right")
        leaks[first : last + 1] = True
    del letters
    kept, single_words = io.BytesIO(), 0
    for text, leak in zip(io.BytesIO(written), leaks.tolist(), strict=True):
        if not leak:
            kept.write(text)
            # A frequency list has a count beside each word.
            single_words += b" " not in text.strip(b"0123456789 \n")
    return ExtraText(path, kept.getvalue(), int((~leaks).sum()), single_words, np.array(numbers)[leaks].tolist())


def _places(text: bytearray, sentences: list[bytes]) -> Iterator[tuple[int, int]]:
    """Where any of the sentences starts and ends. Only places that have the hash of an opening are looked at."""
    openings: dict[bytes, list[bytes]] = {}
    for sentence in sentences:
        openings.setdefault(sentence[:TELLTALE_LENGTH], []).append(sentence)
    possible = np.zeros(1 << _HASH_BITS, bool)
    possible[_hashes(b"".join(openings))[::TELLTALE_LENGTH]] = True
    for offset in range(0, len(text) if sentences else 0, _BLOCK):
        block = bytes(text[offset : offset + _BLOCK + TELLTALE_LENGTH - 1])
        for at in np.flatnonzero(possible[_hashes(block)]).tolist():
            for sentence in openings.get(block[at : at + TELLTALE_LENGTH], ()):
                if text.startswith(sentence, offset + at):
                    yield offset + at, offset + at + len(sentence)


def _hashes(text: bytes) -> np.ndarray:
    """Of the TELLTALE_LENGTH bytes from each place on, read as three overlapping 64-bit numbers."""
    places = len(text) - TELLTALE_LENGTH + 1
    hashes = np.zeros(max(places, 0), np.uint64)
    for offset in (0, 8, TELLTALE_LENGTH - 8) if places > 0 else ():
        hashes += np.ndarray(places, np.uint64, text, offset, strides=(1,))
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes >> np.uint64(64 - _HASH_BITS)
