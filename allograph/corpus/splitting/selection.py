"""Fill each split's budget from a seeded order of its rows, opening little more audio than is kept."""

import math
from collections import Counter, deque
from collections.abc import Sequence

import numpy as np

from allograph.corpus.extraction import OUTSIDE, TOO_LONG, Audio, Extractor, Limit, expected_seconds
from allograph.corpus.rows import COMMAND, MALFORMED, Row
from allograph.corpus.splitting.keys import ranks
from allograph.settings.data import DataSettings

MAX_CLIP_SECONDS = 1800
OVER_BUDGET = "over the budget"
TOO_SHORT = "too short"
UNREADABLE = frozenset(
    {MALFORMED, OUTSIDE, COMMAND}
    | {f"{fault} audio" for fault in ("missing", "empty", "truncated", "unreadable", "non-finite")}
)

_FIRST_GUESS_SECONDS = 30.0
_ENOUGH_TO_JUDGE = 1000


def select(rows: Sequence[Row], settings: DataSettings, extractor: Extractor) -> dict[Row, Audio]:
    """The rows to keep, with their audio. Every other row is given its reason."""
    by_split = _by_split(rows)
    budgets = [_Budget(split, members, settings) for split, members in by_split.items()]
    limits = {split: _limit(split, settings) for split in by_split}
    kept: dict[Row, Audio] = {}
    tried = failed = 0
    # All splits go in each round, so that a recording which serves several is still decoded once.
    while any(batches := [budget.next_rows() for budget in budgets]):
        found = extractor.extract([row for batch in batches for row in batch], lambda row: limits[row.split or "train"])
        for budget, batch in zip(budgets, batches, strict=True):
            for row in batch:
                if row in found and budget.accepts(row, found[row].seconds):
                    kept[row] = found[row]
                tried += 1
                failed += row.reason in UNREADABLE
        if tried >= _ENOUGH_TO_JUDGE and failed > 2 * settings.max_unreadable * tried > 0:
            break
    for budget in budgets:
        for row in budget.waiting:
            row.drop(OVER_BUDGET)
    return kept


def seconds_to_select(rows: Sequence[Row], settings: DataSettings, is_remote: bool, whole: bool) -> float:
    """An estimate of what `select` will keep. With `whole`, long recordings will be cut and not dropped."""
    total = 0.0
    for split, members in _by_split(rows).items():
        seconds, clips = (getattr(settings, f"{split.partition('_')[0]}_{unit}") for unit in ("seconds", "clips"))
        sample = sampling_order(members, settings.seed)[:clips] if clips else members
        if seconds and is_remote:
            # Looking would download more than the budget needs.
            expected = len(sample) * _FIRST_GUESS_SECONDS
        else:
            expected = expected_seconds(sample, math.inf if whole else _limit(split, settings).seconds)
        total += min(expected, seconds or math.inf)
    return total


def sampling_order(rows: Sequence[Row], seed: int) -> list[Row]:
    """A seeded shuffle in which a row's place does not depend on the budget."""
    # Holding out orders the rows by `seed` itself, and the sample must not follow that order.
    shuffled = [rows[index] for index in np.argsort(ranks((row.id for row in rows), -1 - seed), kind="stable")]
    if all(row.block is None for row in rows):
        return shuffled
    # A uniform sample would download nearly every block, and the first blocks alone hold few speakers.
    # Going along the diagonals of blocks by rows, n rows come from about the square root of 2n blocks.
    starts: dict[object, int] = {}
    taken: Counter[object] = Counter()
    diagonals = []
    for row in shuffled:
        block = row.store, row.block
        diagonals.append(starts.setdefault(block, len(starts)) + taken[block])
        taken[block] += 1
    return [shuffled[index] for index in np.argsort(diagonals, kind="stable")]


def _by_split(rows: Sequence[Row]) -> dict[str, list[Row]]:
    by_split: dict[str, list[Row]] = {}
    for row in rows:
        by_split.setdefault(row.split or "train", []).append(row)
    return by_split


def _limit(split: str, settings: DataSettings) -> Limit:
    name = "max_seconds" if split == "train" else "max_eval_seconds"
    seconds = getattr(settings, name)
    if seconds is not None and seconds <= MAX_CLIP_SECONDS:
        return Limit(seconds, f"longer than data.{name} ({seconds:g} s). Raise it, or cut the clip into utterances.")
    return Limit(MAX_CLIP_SECONDS, f"longer than the limit of {MAX_CLIP_SECONDS:,} s. Cut the clip into utterances.")


class _Budget:
    """One split's sample: the longest run of usable rows, from the start of the order, that fits."""

    def __init__(self, split: str, rows: Sequence[Row], settings: DataSettings) -> None:
        kind = split.partition("_")[0]
        self._seconds_left: float = getattr(settings, f"{kind}_seconds") or math.inf
        self._clips_left: float = getattr(settings, f"{kind}_clips") or math.inf
        self._shortest = settings.min_seconds if kind == "train" else 0.0
        self._longest = _limit(split, settings)
        self._lengths: list[float] = []
        self._full = False
        limited = min(self._seconds_left, self._clips_left) < math.inf
        self.waiting = deque(sampling_order(rows, settings.seed) if limited else rows)

    def next_rows(self) -> list[Row]:
        """As many rows as are likely to fit."""
        guess = 1.25 * float(np.mean(self._lengths)) if self._lengths else _FIRST_GUESS_SECONDS
        batch: list[Row] = []
        expected = 0.0
        while self.waiting and not self._full and len(batch) < self._clips_left and expected <= self._seconds_left:
            row = self.waiting.popleft()
            known = None if row.end is None else row.end - (row.start or 0)
            if known is None or self._has_usable_length(row, known):
                batch.append(row)
                expected += guess if known is None else known
        return batch

    def accepts(self, row: Row, seconds: float) -> bool:
        if not self._has_usable_length(row, seconds):
            return False
        # The first clip is always taken, so that a tiny budget does not empty a split.
        self._full = self._full or (seconds > self._seconds_left + 1e-6 and bool(self._lengths))
        if self._full:
            row.drop(OVER_BUDGET)
            return False
        self._lengths.append(seconds)
        self._seconds_left -= seconds
        self._clips_left -= 1
        return True

    def _has_usable_length(self, row: Row, seconds: float) -> bool:
        seconds = round(seconds, 6)
        if seconds < self._shortest:
            row.drop(TOO_SHORT, f"{seconds:.2f} s is under data.min_seconds.")
        elif seconds > self._longest.seconds:
            row.drop(TOO_LONG, self._longest.explanation)
        return row.reason is None
