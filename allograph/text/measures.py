"""Counts of graphemes: how many kinds, how evenly used, and the figures that convert and vocab store."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NotRequired, TypedDict

RARE = 3
"""A grapheme seen at most this often is rare."""
SHOWN = 12
# The rarest letters, which together make up this share of the text, are unusual.
_UNUSUAL_SHARE = 0.02


class TextSummary(TypedDict):
    """data/text/summary.json"""

    unconverted: dict[str, int]
    usual_letters: NotRequired[str]
    notes: list[str]
    """These may quote the corpus."""
    safe_notes: NotRequired[list[str]]
    """These quote no word, so they may go to git. The first release stored none."""


class VocabStats(TypedDict):
    """data/vocab/stats.json"""

    graphemes: int
    entropy_bits: float
    graphemes_per_second: float
    units: int
    unseen: dict[str, dict[str, int]]
    """For each held-out split, the units that the vocabulary lacks."""
    rare: dict[str, int]


def without_spaces(counts: Mapping[str, int]) -> Counter[str]:
    """Only some scripts write spaces, so the measures that compare scripts leave them out."""
    return Counter({unit: count for unit, count in counts.items() if not unit.isspace()})


def entropy_bits(counts: Iterable[int]) -> float:
    seen = sorted(count for count in counts if count)
    total = sum(seen)
    return math.fsum(count / total * math.log2(total / count) for count in seen)


def usual_letters(texts: Iterable[str]) -> str:
    """The commonest letters, without their marks, down to those that only borrowed words and names tend to have."""
    counts = Counter(letter for text in texts for letter in unicodedata.normalize("NFD", text) if letter.isalpha())
    usual, left = [], counts.total()
    for letter, count in by_frequency(counts).items():
        if left > _UNUSUAL_SHARE * counts.total():
            usual.append(letter)
        left -= count
    return "".join(sorted(usual))


def by_frequency(counts: Mapping[str, int]) -> dict[str, int]:
    """Most frequent first, and ties in code point order so that files do not depend on the order of clips."""
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))


def listing(counts: Mapping[str, int]) -> str:
    """The most frequent units for a message, such as `x (3), U+0301 (1)`."""
    shown = [f"{_visible(unit)} ({count})" for unit, count in list(by_frequency(counts).items())[:SHOWN]]
    return ", ".join(shown) + (f" and {len(counts) - SHOWN} more" if len(counts) > SHOWN else "")


def _visible(unit: str) -> str:
    if unicodedata.category(unit[0])[0] in "CMZ":
        return " ".join(f"U+{ord(character):04X}" for character in unit)
    return unit
