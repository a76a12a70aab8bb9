"""Keyword spotting: where a typed query fits a CTC output, or a spoken example fits a recording's features.

Both searches take a few passes of NumPy over all the frames for each part of the query, with no loop over time. A
path is one integer, its cost in the high bits and its first frame in the low, so that a minimum carries both along.
"""

import itertools
from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from allograph.decoding.alphabet import BLANK, UNKNOWN, Alphabet
from allograph.decoding.output import logistic

LABELS_KEPT = 8
CODE_WORDS = 6
CODE_SECONDS = 0.04

# Times are in hundredths of a second. Costs are in tenths of a nat, below the frame's likeliest label.
EMISSION = np.dtype(
    [
        ("time", "u4"),
        ("best", "u2"),
        ("gap", "u1"),  # The cost of a blank or a space, since models of little speech often misplace spaces.
        ("labels", "u2", LABELS_KEPT),
        ("costs", "u1", LABELS_KEPT),
    ]
)
CODE = np.dtype([("time", "u4"), ("bits", "u8", CODE_WORDS)])

# Logistic regressions of whether a match is right, which `benchmarks.search --development` fits.
TYPED_WEIGHTS = np.array([-1.09, 2.28, -1.14, -1.09])
EXAMPLE_WEIGHTS = np.array([-66.2, 20.7])

_START_BITS = 24
_STARTS = (1 << _START_BITS) - 1
_BARRIER = 20_000
_NOT_KEPT = 15
_LONGEST_WORD = 60
# A run of blanks in which every label costs more than this is kept as one frame.
_IDLE = 70
# A pause inside a query is free up to this long, and then costs a nat for each fifth of a second.
_FREE_PAUSE, _PAUSE_COST = 70, 0.5
# In bits: for saying a frame of the example in no time, and for taking two frames over it.
_HURRY, _LINGER = 20, 10


class Matches(NamedTuple):
    """Each place where the query fits better than just before and just after. They may overlap."""

    first: np.ndarray
    last: np.ndarray
    """Indexes of frames."""
    signs: np.ndarray
    """A row of what the score is made from."""
    scores: np.ndarray
    """The probability that each is right."""


def compact_emissions(log_probs: np.ndarray, alphabet: Alphabet, start: float, frame_seconds: float) -> np.ndarray:
    """What a search needs of one utterance's CTC output, in some 3 MB an hour."""
    gaps = [alphabet.blank, *alphabet.encode(" ")]
    gap = np.logaddexp.reduce(log_probs[:, gaps], 1)
    others = np.pad(log_probs, ((0, 0), (0, max(0, LABELS_KEPT - log_probs.shape[1]))), constant_values=-np.inf)
    others[:, gaps] = -np.inf
    labels = np.argpartition(-others, LABELS_KEPT - 1)[:, :LABELS_KEPT]
    kept = np.take_along_axis(others, labels, 1)
    top = np.maximum(gap, kept.max(1))

    frames = np.zeros(len(log_probs), EMISSION)
    frames["time"] = np.rint(100 * (start + frame_seconds * np.arange(len(frames))))
    frames["best"], frames["labels"] = log_probs.argmax(1), labels
    for name, nats in (("gap", top - gap), ("costs", top[:, None] - kept)):
        frames[name] = np.rint(10 * nats).clip(0, 255)
    cheapest = frames["costs"].min(1)
    idle = (frames["best"] == alphabet.blank) & (cheapest > _IDLE)
    run = np.cumsum(~idle | ~np.roll(idle, 1))
    order = np.lexsort((cheapest, run))
    frames = frames[order[np.diff(run[order], prepend=-1) > 0]]
    if len(frames) and frames["best"][0] == alphabet.blank:
        frames["best"][0] = gaps[-1]
    return frames


def compact_codes(features: np.ndarray, statistics: Sequence[Sequence[float]], start: float) -> np.ndarray:
    """Features, a row to each CODE_SECONDS, as the signs of random projections. Their Hamming distance is an angle.

    `statistics` is the usual mean and standard deviation of each feature.
    """
    mean, spread = np.array(statistics, np.float32)
    codes = np.zeros(len(features), CODE)
    codes["time"] = np.rint(100 * (start + CODE_SECONDS * np.arange(len(features))))
    codes["bits"] = np.packbits((features - mean) / spread @ _projection(len(mean)) > 0, axis=1).view("<u8")
    return codes


def missing_letters(text: str, alphabet: Alphabet) -> list[str]:
    """The characters of a query that no token of the model has."""
    known = set("".join(_spellings(alphabet)))
    return sorted(set("".join(text.split())) - known)


class Tape:
    """The compact frames of several recordings, one after another."""

    def __init__(self, recordings: Sequence[np.ndarray]) -> None:
        self.bounds = np.cumsum([0, *map(len, recordings)])
        joined = np.concatenate(recordings)
        assert len(joined) <= _STARTS
        self.fields = {name: np.ascontiguousarray(joined[name].T) for name in joined.dtype.names or ()}
        self.times = self.fields["time"]

    def __len__(self) -> int:
        return len(self.times)

    def recording_of(self, frame: int) -> int:
        return int(np.searchsorted(self.bounds, frame, "right")) - 1

    def typed(self, text: str, alphabet: Alphabet) -> Matches:
        """The best CTC paths through the text, which may begin and end anywhere, also inside a word or a subword."""
        letters = "".join(text.split())
        arcs = _arcs(letters, alphabet)
        pauses, gaps = self._pauses, self._totals(self.fields["gap"])
        totals = cache(lambda labels: self._totals(self._costs(labels)))
        # For each place in the text, the paths that have just read it up to there, by the labels that they end in.
        arrived: dict[int, dict[tuple[int, ...], np.ndarray]] = {}
        for place in range(len(letters)):
            before = arrived.pop(place, {})
            if place and not before:
                continue
            rested = _staying(_later(np.minimum.reduce(list(before.values()))), gaps) if place else None
            for end, labels in arcs[place].items():
                if rested is None:
                    entering = np.arange(len(self)) - (pauses << _START_BITS)
                else:
                    # The same label twice needs a blank between.
                    entering = _later(np.minimum.reduce([rested, *(v for key, v in before.items() if key != labels)]))
                paths, others = _staying(entering, totals(labels)), arrived.setdefault(end, {})
                others[labels] = np.minimum(paths, others.get(labels, paths))
        ends = list(arrived.get(len(letters), {}).values())
        first, last, cost = _local_best(np.minimum.reduce(ends) if ends else np.zeros(0, np.int64))
        nats, length = cost / 10, np.full(len(cost), len(letters))
        signs = np.column_stack([np.sqrt(nats), np.log(length), nats / length, np.ones(len(cost))])
        return Matches(first, last, signs, logistic(signs @ TYPED_WEIGHTS))

    def like(self, example: np.ndarray) -> Matches:
        """Subsequence dynamic time warping, in which a match may be up to twice as slow as the example."""
        jumps = self._jumps
        paths = np.arange(len(self))
        for row, bits in enumerate(example["bits"]):
            if row:
                moved = _later(paths) + jumps
                lingered = _later(moved) + jumps + (_LINGER << _START_BITS)
                paths = np.minimum(np.minimum(moved, lingered), paths + (_HURRY << _START_BITS))
            distances = sum(
                np.bitwise_count(own ^ word).astype(np.int16)
                for own, word in zip(self.fields["bits"], bits, strict=True)
            )
            paths = paths + (np.asarray(distances, np.int64) << _START_BITS)
        first, last, cost = _local_best(paths)
        share = cost / (64 * CODE_WORDS * len(example))
        signs = np.column_stack([share, np.ones(len(cost))])
        return Matches(first, last, signs, logistic(signs @ EXAMPLE_WEIGHTS))

    def reading(self, first: int, last: int, alphabet: Alphabet, reach: float) -> str:
        """The greedy text of these frames, with the words that reach within `reach` seconds of them."""
        recording = self.recording_of(first)
        begin, end = self.bounds[recording : recording + 2].tolist()
        times, best = self.times[begin:end], self.fields["best"][begin:end]
        low, high = np.searchsorted(times, [self.times[first] - 100 * reach, self.times[last] + 100 * reach]).tolist()
        # A script without spaces is cut anywhere.
        near = np.arange(max(low - _LONGEST_WORD, 0), min(high + _LONGEST_WORD, len(best)))
        spaces = near[np.isin(best[near], alphabet.encode(" "))]
        low, high = max(spaces[spaces <= low], default=low), min(spaces[spaces >= high], default=high)
        return alphabet.decode(best[low:high].tolist())

    @cached_property
    def _intervals(self) -> np.ndarray:
        """The time from the frame before, which is endless at the start of a recording."""
        intervals = np.diff(self.times.astype(np.int64), prepend=0)
        intervals[self.bounds[self.bounds < len(self)]] = 1 << 30
        return intervals

    @cached_property
    def _pauses(self) -> np.ndarray:
        return ((self._intervals - _FREE_PAUSE) * _PAUSE_COST).clip(0, _BARRIER).astype(np.int64)

    @property
    def _jumps(self) -> np.ndarray:
        return np.where(self._intervals > _FREE_PAUSE, _BARRIER << _START_BITS, 0)

    @cached_property
    def _unlisted(self) -> np.ndarray:
        return np.minimum(self.fields["costs"].max(0), 255 - _NOT_KEPT) + np.uint8(_NOT_KEPT)

    def _costs(self, labels: Sequence[int]) -> np.ndarray:
        """Each frame's cost for the cheapest of these labels."""
        kept = self.fields["labels"]
        listed = kept == labels[0] if len(labels) == 1 else np.isin(kept, labels)
        return np.where(listed, self.fields["costs"], self._unlisted).min(0)

    def _totals(self, costs: np.ndarray) -> np.ndarray:
        """The running sum of the costs and the pauses, from 0, in the high bits."""
        return np.concatenate([[0], np.cumsum(costs + self._pauses) << _START_BITS])


def _spellings(alphabet: Alphabet) -> list[str]:
    """Each token's letters. Tokens that are not text have none."""
    special = {BLANK, UNKNOWN, "<s>", "</s>", "[PAD]", "[UNK]", alphabet.tokens[alphabet.blank]}
    return ["" if token in special else alphabet.spell([id]) for id, token in enumerate(alphabet.tokens)]


def _arcs(letters: str, alphabet: Alphabet) -> list[dict[int, tuple[int, ...]]]:
    """For each place in the letters, the labels that lead from it to each later place."""
    arcs: list[dict[int, tuple[int, ...]]] = [{} for _ in letters]
    for id, token in enumerate(_spellings(alphabet)):
        if not set(token) & set(letters):
            continue
        # A token may hang over either end of the query.
        for offset in range(1 - len(token), len(letters)):
            begin, end = max(offset, 0), min(offset + len(token), len(letters))
            if letters[begin:end] == token[begin - offset : end - offset]:
                arcs[begin][end] = (*arcs[begin].get(end, ()), id)
    return arcs


def _later(paths: np.ndarray) -> np.ndarray:
    """Each path a frame later."""
    return np.concatenate([[_BARRIER << _START_BITS], paths[:-1]])


def _staying(entering: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """For each frame, the best path that entered a state at or before it, and has paid for every frame since."""
    return np.minimum.accumulate(entering - totals[:-1]) + totals[1:]


def _local_best(paths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first frame, the last frame and the cost of each path that is cheaper than those that end beside it."""
    costs = np.pad(paths >> _START_BITS, 1, constant_values=_BARRIER)
    last = np.flatnonzero((costs[1:-1] <= costs[:-2]) & (costs[1:-1] < costs[2:]) & (costs[1:-1] < _BARRIER))
    return paths[last] & _STARTS, last, costs[last + 1]


@cache
def _projection(width: int) -> np.ndarray:
    # NumPy promises that this generator's numbers never change, which an index on disk relies on.
    rng, bits = np.random.RandomState(0), 64 * CODE_WORDS
    rotations = (np.linalg.qr(rng.normal(size=(width, width)))[0] for _ in itertools.count())
    return np.column_stack(list(itertools.islice(rotations, -(-bits // width))))[:, :bits].astype(np.float32)
