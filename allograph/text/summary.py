"""The figures that convert and vocab store beside their results."""

from typing import NotRequired, TypedDict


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
