"""95% intervals of a pooled rate, and of the difference between two on the same clips.

A percentile bootstrap is too narrow for the test sets of small corpora, so this is the symmetric bootstrap-t, with
Student's t as a floor. benchmarks/intervals.py measures both.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from allograph.scoring.rates import Edits

ENOUGH_SPEAKERS = 10
# Two main speakers and nine with a clip each are a sample of about two, which gives an interval too wide to use.
ENOUGH_EFFECTIVE_GROUPS = 4
RESAMPLES = 2000
# Five changes in one direction happen by chance more than one time in twenty, whatever their size.
FEWEST_CHANGES = 6
_DRAWS_AT_ONCE = 500_000
_Z_SQUARED = 1.96**2

Label = str | int | None
"""A speaker's or a recording's name or number, where it is known."""


class Interval(NamedTuple):
    low: float
    high: float


class Groups(NamedTuple):
    """What is resampled. `members` gives each clip the number of its group."""

    unit: str
    members: list[int]


class Difference(NamedTuple):
    value: float
    margin: float | None
    changed: int
    """How many of the resampled groups differ at all."""

    @property
    def interval(self) -> Interval | None:
        """None where it would exclude 0 on the word of too few changes."""
        if self.margin is None or (self.changed < FEWEST_CHANGES and abs(self.value) > self.margin):
            return None
        return Interval(self.value - self.margin, self.value + self.margin)

    @property
    def verdict(self) -> str:
        if self.interval is None or self.interval.low <= 0 <= self.interval.high:
            return "not distinguishable"
        return "better" if self.value < 0 else "worse"


def resampling_groups(speakers: Sequence[Label], recordings: Sequence[Label] | None = None) -> Groups:
    """Speakers where there are enough, otherwise clips. Clips of no known speaker go together by their recording."""
    by_speaker: list[tuple[str, Label]] = []
    by_recording: list[tuple[str, Label]] = []
    for clip, (speaker, recording) in enumerate(zip(speakers, recordings or [None] * len(speakers), strict=True)):
        named = speaker not in (None, "")
        by_recording.append(("clip", clip) if named or recording is None else ("recording", recording))
        by_speaker.append(("speaker", speaker) if named else by_recording[-1])

    if len(set(speakers) - {None, ""}) >= ENOUGH_SPEAKERS and _even_enough(members := _numbered(by_speaker)):
        return Groups("speaker", members)
    if FEWEST_CHANGES <= len(set(by_recording)) < len(speakers) and _even_enough(members := _numbered(by_recording)):
        return Groups("recording", members)
    return Groups("clip", list(range(len(speakers))))


def _numbered(keys: Sequence[object]) -> list[int]:
    numbers: dict[object, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _even_enough(members: Sequence[int]) -> bool:
    return len(members) ** 2 / (np.bincount(members) ** 2).sum() >= ENOUGH_EFFECTIVE_GROUPS


def rate_interval(edits: Sequence[Edits], groups: Groups) -> Interval | None:
    """The 95% interval of the pooled rate, or None where fewer than two groups have a reference."""
    errors, lengths = _sums([clip.errors for clip in edits], groups), _sums([clip.length for clip in edits], groups)
    margin = _margin(errors, lengths)
    if margin is None:
        return None
    tokens = float(lengths.sum())
    rate = float(errors.sum()) / tokens
    low, high = rate - margin, rate + margin
    if rate <= 1:
        # Clips that all score alike show no spread, yet are no proof: keep at least Wilson's interval over tokens.
        centre = (rate * tokens + _Z_SQUARED / 2) / (tokens + _Z_SQUARED)
        half = math.sqrt(_Z_SQUARED * (rate * (1 - rate) * tokens + _Z_SQUARED / 4)) / (tokens + _Z_SQUARED)
        low, high = min(low, centre - half), max(high, centre + half)
    return Interval(max(0.0, low), high)


def paired_difference(before: ArrayLike, after: ArrayLike, lengths: ArrayLike, groups: Groups) -> Difference:
    """After minus before, from each clip's errors. The lengths must not all be 0."""
    changes, sizes = _sums(np.subtract(after, before), groups), _sums(lengths, groups)
    return Difference(float(changes.sum() / sizes.sum()), _margin(changes, sizes), int(np.count_nonzero(changes)))


def _sums(values: ArrayLike, groups: Groups) -> np.ndarray:
    return np.bincount(np.asarray(groups.members, dtype=int), np.asarray(values, dtype=float))


def _ratio_and_error(top: np.ndarray, bottom: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis. The standard error allows for large groups pulling the ratio towards themselves (CR2)."""
    total = bottom.sum(-1, keepdims=True)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = top.sum(-1, keepdims=True) / total
        variance = ((top - ratio * bottom) ** 2 / (total * (total - bottom))).sum(-1)
    return ratio[..., 0], np.sqrt(variance)


def _margin(top: np.ndarray, bottom: np.ndarray) -> float | None:
    if np.count_nonzero(bottom) < 2:
        return None
    ratio, error = _ratio_and_error(top, bottom)
    # Satterthwaite's degrees of freedom: n - 1 for equal groups, fewer where one speaker has most of the speech.
    share = bottom / bottom.sum()
    weight = share**2 / (1 - share)
    critical = stdtrit(1 / ((share**2).sum() + weight.sum() ** 2 - (weight**2).sum()), 0.975)

    random, count = np.random.default_rng(0), len(top)
    rounds = math.ceil(RESAMPLES * count / _DRAWS_AT_ONCE)
    found = []
    for _ in range(rounds):
        picks = random.integers(count, size=(math.ceil(RESAMPLES / rounds), count))
        ratios, errors = _ratio_and_error(top[picks], bottom[picks])
        spread = np.isfinite(errors) & (errors > 1e-12)
        found.append(np.abs(ratios[spread] - ratio) / errors[spread])
    statistics = np.concatenate(found)
    if len(statistics):
        critical = max(critical, np.quantile(statistics, 0.95))
    return float(critical * error)
