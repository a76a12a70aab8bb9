"""Read an ARPA file, as KenLM, SRILM and IRSTLM write them."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.core.errors import UserError
from allograph.core.textfiles import read_lines
from allograph.decoding.ngram import ABSENT, Level, NgramModel, keys_of

MOST_ARPA_NGRAMS = 30_000_000
START, END = "<s>", "</s>"
NEVER = -99.0
_HEADER_LINES = 100


class Section(NamedTuple):
    grams: np.ndarray
    """A row of indexes into the words for each n-gram."""
    log_probs: np.ndarray
    backoffs: np.ndarray


class Arpa(NamedTuple):
    words: list[str]
    sections: list[Section]

    def model(self, tokens: Sequence[int], symbols: int) -> NgramModel:
        """Over `tokens`, one for each word or ABSENT. Where words share a token, the likeliest n-gram stands."""
        edge = symbols - 1
        renamed = np.array([edge if w in (START, END) else t for w, t in zip(self.words, tokens, strict=True)], "int32")
        is_start = np.array([word == START for word in self.words])
        levels: list[Level] = []
        for section in self.sections:
            grams = renamed[section.grams]
            keys = keys_of(grams, [level.keys for level in levels], symbols)
            usable = (keys >= 0) & (grams != ABSENT).all(1) & ~is_start[section.grams[:, -1]]
            usable &= ~((grams[:, 1:] == edge) & (grams[:, :-1] == edge)).any(1)
            rows = np.flatnonzero(usable)
            rows = rows[np.lexsort((-section.log_probs[rows], keys[rows]))]
            rows = rows[np.diff(keys[rows], prepend=ABSENT) != 0]
            level = Level(keys[rows], section.log_probs[rows], section.backoffs[rows])
            if not levels:
                level = _for_every_symbol(level, symbols)
                level.backoffs[edge] = section.backoffs[is_start[section.grams[:, 0]]].sum()
            levels.append(level)
        return NgramModel(levels)


def is_arpa(path: Path) -> bool:
    return any(line.strip() == "\\data\\" for _, line in islice(read_lines(path), _HEADER_LINES))


def read_arpa(path: Path) -> Arpa:
    lines = ((number, line.strip(" \t")) for number, line in read_lines(path) if line.strip())
    sizes = _declared_sizes(path, lines)
    words: dict[str, int] = {}
    sections = [_section(path, lines, length, size, words) for length, size in enumerate(sizes, 1)]
    return Arpa(list(words), sections)


def _declared_sizes(path: Path, lines: Iterator[tuple[int, str]]) -> list[int]:
    sizes = []
    for _, line in lines:
        if line == "\\1-grams:":
            break
        if declared := re.fullmatch(r"ngram\s+\d+\s*=\s*(\d{1,18})", line):
            sizes.append(int(declared[1]))
    if not sizes or not sizes[0]:
        raise UserError(f"{path} has no `ngram 1=...` line with a count after \\data\\. Write the ARPA file again.")
    if sum(sizes) > MOST_ARPA_NGRAMS:
        raise UserError(
            f"{path} has {sum(sizes):,} n-grams, and the limit is {MOST_ARPA_NGRAMS:,}. "
            "Prune it, as with KenLM's `lmplz --prune 0 1 1`."
        )
    return sizes


def _section(path: Path, lines: Iterator[tuple[int, str]], length: int, size: int, words: dict[str, int]) -> Section:
    grams, log_probs, backoffs = array("i"), array("f"), array("f")
    for number, line in lines:
        if line.startswith("\\"):
            break
        # Other white space, such as a no-break space, may be part of a word.
        fields = [field for field in line.replace("\t", " ").split(" ") if field]
        try:
            if len(fields) - length not in (1, 2):
                raise ValueError
            if length == 1:
                words.setdefault(fields[1], len(words))
            grams.extend([words[word] for word in fields[1 : length + 1]])
            log_probs.append(float(fields[0]))
            backoffs.append(float(fields[-1]) if len(fields) == length + 2 else 0.0)
        except (ValueError, KeyError):
            raise UserError(
                f"{path}, line {number}: expected a log probability, {length} of the words that the 1-grams list, "
                "and perhaps a back-off weight. Write the ARPA file again."
            ) from None
    # A list that was edited by hand, as to add </s>, may be longer than its header says.
    if len(log_probs) < size:
        raise UserError(f"{path} is cut off: it has {len(log_probs):,} of its {size:,} {length}-grams. Copy it again.")
    return Section(np.array(grams, np.int32).reshape(-1, length), _in_nats(log_probs, 0), _in_nats(backoffs, 10))


def _in_nats(numbers: "array[float]", highest: float) -> np.ndarray:
    return np.nan_to_num(np.array(numbers, np.float32), nan=NEVER).clip(NEVER, highest) * np.float32(math.log(10))


def _for_every_symbol(level: Level, symbols: int) -> Level:
    whole = Level(np.arange(symbols), np.full(symbols, NEVER, np.float32), np.zeros(symbols, np.float32))
    whole.log_probs[level.keys], whole.backoffs[level.keys] = level.log_probs, level.backoffs
    return whole
