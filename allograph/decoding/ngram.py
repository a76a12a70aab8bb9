"""An n-gram model in back-off form, at 16 bytes for each n-gram, and its estimation by interpolated Kneser-Ney."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

ABSENT = -1

Context = tuple[int, ...]
"""The rows of the last token, of the last two, and so on, each in its level."""


class Level(NamedTuple):
    """The n-grams of one length. The first level has a row for every symbol."""

    keys: np.ndarray
    """Sorted: the row of all but the last token in the level before, times the number of symbols, plus that token."""
    log_probs: np.ndarray
    backoffs: np.ndarray


class NgramModel:
    """Its last symbol, `edge`, stands before a sentence's first token and after its last."""

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = list(levels)
        self.symbols = len(levels[0].keys)
        self.edge = self.symbols - 1
        # Python reads single numbers from a memoryview several times as fast as from an array.
        self._views = [(level.keys.data, level.log_probs.data, level.backoffs.data) for level in levels]
        self.start: Context = ()
        for _ in levels[1:]:
            self.start = self.step(self.start, self.edge)[1]

    def step(self, context: Context, token: int) -> tuple[float, Context]:
        """The token's natural log probability, and the context after it."""
        log_prob, rows = self._views[0][1][token], [token]
        for length, parent in enumerate(context):
            row = ABSENT
            if parent != ABSENT:
                keys, log_probs, _ = self._views[length + 1]
                key = parent * self.symbols + token
                at = bisect_left(keys, key)
                if at < len(keys) and keys[at] == key:
                    row, log_prob = at, log_probs[at]
                else:
                    log_prob += self._views[length][2][parent]
            rows.append(row)
        return log_prob, tuple(rows[: len(self.levels) - 1])

    def end(self, context: Context) -> float:
        return self.step(context, self.edge)[0]


def rows_in(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each wanted key is among the sorted keys, or ABSENT."""
    if not len(keys):
        return np.full(len(wanted), ABSENT)
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[rows] == wanted, rows, ABSENT)


def keys_of(grams: np.ndarray, shorter: Sequence[np.ndarray], symbols: int) -> np.ndarray:
    """The key of each row of tokens, given the keys of the levels before. Negative where its beginning is absent."""
    keys = grams[:, 0].astype(np.int64)
    for level, tokens in zip(shorter, grams.T[1:], strict=True):
        keys = rows_in(level, keys) * symbols + tokens
    return keys


MOST_NGRAMS = 3_000_000
"""Of each length. Beyond this, the rarest are pruned and shorter n-grams take their probability."""
BLOCK_BITS = 21


class Counts(NamedTuple):
    keys: np.ndarray
    counts: np.ndarray


def estimate(text: np.ndarray, symbols: int, order: int) -> NgramModel:
    """`text` is tokens, with the last of the symbols at its start and after each sentence."""
    return _smoothed(list(_count_levels(text, symbols, order)))


def from_counts(grams: np.ndarray, counts: np.ndarray, symbols: int) -> NgramModel:
    """From the longest n-grams alone, a row each, of sentences that were padded with edges at the start."""
    order = grams.shape[1]
    grams, counts = np.vstack([grams, np.full(order, symbols - 1)]), np.append(counts, 0)
    levels = [Counts(np.arange(symbols), np.bincount(grams[:, -1], counts, symbols))]
    for length in range(2, order + 1):
        found = keys_of(grams[:, -length:], [level.keys for level in levels], symbols)
        keys, rows = np.unique(found, return_inverse=True)
        levels.append(Counts(keys, np.bincount(rows, counts)))
    return _smoothed(levels)


def _count_levels(text: np.ndarray, symbols: int, order: int) -> Iterator[Counts]:
    """An n-gram is counted only if both of the shorter ones inside it were kept."""
    edge, size = symbols - 1, 1 << BLOCK_BITS
    blocks = [slice(start, min(start + size, len(text))) for start in range(1, len(text), size)]
    yield Counts(np.arange(symbols), sum((np.bincount(text[b], minlength=symbols) for b in blocks), np.zeros(symbols)))
    # The row of the n-gram that ends at each place, and of the n-gram of edges alone, which precedes each sentence.
    rows, start = text.astype(np.int32), edge

    def longer(block: slice) -> np.ndarray:
        before = slice(block.start - 1, block.stop - 1)
        parents = np.where(text[before] == edge, start, rows[before]).astype(np.int64)
        return np.where((parents == ABSENT) | (rows[block] == ABSENT), ABSENT, parents * symbols + text[block])

    for _ in range(1, order):
        start_key = start * symbols + edge
        keys = _commonest(map(longer, blocks))
        keys = np.insert(keys[keys != start_key], np.searchsorted(keys, start_key), start_key)
        counts = np.zeros(len(keys))
        # Backwards, because a block needs the old row of the place before it.
        for block in reversed(blocks):
            rows[block] = found = _rows_in_order(keys, longer(block))
            counts += np.bincount(found[found != ABSENT], minlength=len(keys))
        start = int(np.searchsorted(keys, start_key))
        yield Counts(keys, counts)


def _commonest(blocks: Iterator[np.ndarray]) -> np.ndarray:
    table = Counts(np.zeros(0, np.int64), np.zeros(0, np.int64))
    for block in blocks:
        new_keys, new_counts = np.unique(block[block != ABSENT], return_counts=True)
        keys, counts = np.concatenate([table.keys, new_keys]), np.concatenate([table.counts, new_counts])
        order = np.argsort(keys, kind="stable")
        firsts = np.flatnonzero(np.diff(keys[order], prepend=ABSENT))
        table = _pruned(Counts(keys[order[firsts]], np.add.reduceat(counts[order], firsts)), 2 * MOST_NGRAMS)
    return _pruned(table, MOST_NGRAMS).keys


def _pruned(table: Counts, most: int) -> Counts:
    if len(table.keys) <= most:
        return table
    kept = table.counts > np.partition(table.counts, -most - 1)[-most - 1]
    return Counts(table.keys[kept], table.counts[kept])


def _rows_in_order(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """`rows_in`, several times as fast: each key is looked up once and in order, with its place in its low bits."""
    packed = np.sort(wanted << BLOCK_BITS | np.arange(len(wanted)))
    ordered, places = packed >> BLOCK_BITS, packed & ((1 << BLOCK_BITS) - 1)
    firsts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    rows = np.empty(len(wanted), np.int32)
    rows[places] = np.repeat(rows_in(keys, ordered[firsts]).astype(np.int32), np.diff(firsts, append=len(wanted)))
    return rows


def _smoothed(counted: Sequence[Counts]) -> NgramModel:
    symbols = len(counted[0].keys)
    suffixes = _suffix_rows(counted, symbols)
    levels: list[Level] = []
    lower, context_counts = np.full(1, 1 / symbols), np.zeros(1)
    for length, (keys, seen) in enumerate(counted, 1):
        counts = seen
        if length < len(counted):
            # A shorter n-gram counts once for each token that it has followed, and for each time that was pruned.
            repeats = np.maximum(counted[length].counts - 1, 0)
            counts = seen - np.bincount(suffixes[length], repeats, len(keys))
        once, twice = int((counts == 1).sum()), int((counts == 2).sum())
        discount = min(0.95, max(0.5, once / max(1, once + 2 * twice)))

        parents, contexts = keys // symbols, len(context_counts)
        pruned = np.maximum(context_counts - np.bincount(parents, seen, contexts), 0)
        totals = np.bincount(parents, counts, contexts) + pruned
        freed = discount * np.bincount(parents, counts > 0, contexts) + pruned
        backoffs = np.divide(freed, totals, out=np.ones(contexts), where=totals > 0)
        own = np.maximum(counts - discount, 0) / np.maximum(totals, 1)[parents]
        lower, context_counts = own + backoffs[parents] * lower[suffixes[length - 1]], seen
        if levels:
            levels[-1] = levels[-1]._replace(backoffs=np.log(backoffs).astype(np.float32))
        levels.append(Level(keys, np.log(lower).astype(np.float32), np.zeros(0, np.float32)))
    return NgramModel(levels)


def _suffix_rows(counted: Sequence[Counts], symbols: int) -> list[np.ndarray]:
    """For each n-gram, the row of all but its first token in the level before."""
    suffixes = [np.zeros(symbols, np.int64)]
    for shorter, level in pairwise(counted):
        parents, tokens = np.divmod(level.keys, symbols)
        suffixes.append(rows_in(shorter.keys, suffixes[-1][parents] * symbols + tokens))
    return suffixes
