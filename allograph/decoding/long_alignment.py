"""Align an imperfect text with a long recording, in time and memory that grow linearly.

This is CTC's Viterbi search with one more state between any two words. It takes up speech that the text lacks, and
leads on to the next such state past words that were never spoken. Anchors confine the search to a corridor.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from allograph.decoding.anchors import anchors
from allograph.decoding.forced import frames_in

GAP, ANY, FIRST_UNIT = 0, 1, 2
"""The columns of the scores: a blank or space, the best unit whichever it is, and then the text's own units."""
_BOUND, _IN_WORD, _EXTRA, _UNKNOWN = -4, -3, -2, -1

# Costs are in multiples of what a random unit of the text costs where the model emits something, so that they suit
# both sure and unsure models.
SKIPPED_UNIT = 0.35
EXTRA_UNIT = 0.25
# Of leaving the text or coming back to it: between sentences or in a long pause, and anywhere else.
_AT_BREAK, _MID_SENTENCE = 0.4, 1.2
_AT_UNKNOWN_WORD = 0.05
_WORST = 1.5
_IN_WORD_FRAME, _IN_WORD_PAUSE = 0.002, 0.05
# A word of so few units has little evidence of its own. At a sentence's edge it could as well lie across the pause, on
# the neighbouring sentence. So each frame of a long pause that parts it from its own sentence has a cost.
_SHORT_WORD, _PARTING_PAUSE = 2, 0.02

_BLOCK = 50
# How far the corridor reaches around an anchor, in frames and in states.
_LOOSE_FRAMES, _LOOSE_STATES = 400, 150
# Where there are no anchors, it keeps near a straight line: as far from it as this many cells allow.
_CELLS, _LEAST_STATES = 300_000_000, 1000
# A move is the number of states that it goes forward, or else a skip over one word.
_LEAP, _SKIP = 2, 3


class Placed(NamedTuple):
    frames: np.ndarray
    """The first and last frame of each of the word's units."""
    cost: float
    """How much worse it fits than the model's own reading."""
    extra_before: float
    extra_after: float
    """About how many units were spoken beside it that the text lacks."""


class Found(NamedTuple):
    words: list[Placed | None]
    """None for a word that is not found."""
    cost: float
    """Of the whole path."""


class _States(NamedTuple):
    """Before each word a gap and a state for extra speech, then its units with a blank between each two."""

    columns: np.ndarray
    extra: np.ndarray
    """The index of each state for extra speech."""
    skipped: np.ndarray
    """For each of those, the cost of skipping all the words before it."""
    steps: np.ndarray
    """The cost of coming from one and from two states back; first in speech, then in a long pause."""


def align_words(
    scores: np.ndarray,
    words: Sequence[Sequence[int]],
    opens_sentence: Sequence[bool],
    paused: np.ndarray,
    skip_cost: float = SKIPPED_UNIT,
    unknown_before: Collection[int] = (),
) -> Found:
    """`scores` is frames by columns, each a log-probability less its frame's best. `words` holds columns.

    `paused` tells which frames lie in a long pause. `skip_cost` is for each unit of a word that is left out.
    `unknown_before` are the places between words where the text has one that fits any speech, or none.
    """
    text = np.concatenate(words)
    sounding = np.flatnonzero(scores[:, GAP] < 0)
    if not len(sounding) or (text == ANY).all():
        return Found([None] * len(words), 0.0)
    known = text[text != ANY]
    shares = np.bincount(known, minlength=scores.shape[1]) / len(known)
    scale = max(1.0, -float((scores[sounding[:: len(sounding) // 2000 + 1]] @ shares).mean()))
    read_at, reading = _reading(scores, sounding)
    frames_per_unit = len(sounding) / len(reading)

    def emissions(start: int) -> np.ndarray:
        block = np.maximum(scores[start : start + _BLOCK].astype(np.float32) / scale, -_WORST)
        in_word = block[:, GAP] - np.where(paused[start : start + _BLOCK], _IN_WORD_PAUSE, _IN_WORD_FRAME)
        extra = np.maximum(block[:, GAP], -EXTRA_UNIT / frames_per_unit)
        block[:, ANY] -= EXTRA_UNIT / frames_per_unit
        bound = block[:, GAP] - _PARTING_PAUSE * paused[start : start + _BLOCK]
        return np.column_stack([block, bound, in_word, extra, np.maximum(in_word, block[:, ANY])])

    states = _states(words, opens_sentence, skip_cost, unknown_before)
    unit_states = np.flatnonzero(states.columns >= ANY)
    matches = anchors(reading.tolist(), text.tolist())
    points = [(read_at[match.read], unit_states[match.written]) for match in matches]
    corridor = _corridor(points, len(scores), len(states.columns))
    path, costs, total = _search(emissions, states, corridor, paused)

    spent = np.bincount(path, costs, len(states.columns))
    extra = np.bincount(path[sounding], minlength=len(states.columns))[states.extra] / frames_per_unit
    placed: list[Placed | None] = []
    for index, word in enumerate(words):
        first, gap_after = states.extra[index] + 1, states.extra[index + 1] - 1
        frames = frames_in(path, first + 2 * np.arange(len(word)))
        cost = spent[first:gap_after].sum() + (spent[first - 2] + spent[gap_after]) / 2
        found = frames[0, 1] >= frames[0, 0]
        placed.append(Placed(frames, float(cost), *extra[index : index + 2].tolist()) if found else None)
    return Found(placed, total)


def _reading(scores: np.ndarray, sounding: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The frame and column of each unit that greedy decoding gives."""
    best = np.full(len(scores) + 1, GAP)
    for some in np.array_split(sounding, len(sounding) // 4096 + 1):
        best[some + 1] = scores[some, FIRST_UNIT:].argmax(1) + FIRST_UNIT
    starts = sounding[best[sounding + 1] != best[sounding]]
    return starts, best[starts + 1]


def _states(
    words: Sequence[Sequence[int]], opens_sentence: Sequence[bool], skip_cost: float, unknown_before: Collection[int]
) -> _States:
    columns: list[int] = []
    extra = []
    breaks = [True, *opens_sentence[1:], True]
    for index, word in enumerate([*words, []]):
        # A word of one unit leans on the next wherever it stands, as prepositions and articles do.
        leans_on = len(words[index - 1]) <= (_SHORT_WORD if breaks[index - 1] else 1)
        is_bound = not breaks[index] and (leans_on or (breaks[index + 1] and len(word) <= _SHORT_WORD))
        extra.append(len(columns) + 1)
        columns += [_BOUND if is_bound else GAP, _EXTRA]
        for before, unit in zip([None, *word], word, strict=False):
            # One sign that the model does not know, such as a digit, may stand for many sounds.
            columns += [unit] if before is None else [_UNKNOWN if ANY in (before, unit) else _IN_WORD, unit]
    kinds, at = np.array(columns), np.array(extra)
    steps = np.zeros((2, 2, len(columns) + 1))
    steps[:, 1, :2] = np.inf
    steps[:, 1, 2:-1] = np.where((kinds[2:] >= ANY) & (kinds[2:] != kinds[:-2]), 0, np.inf)
    usual = np.where(breaks, _AT_BREAK, _MID_SENTENCE)
    usual[list(unknown_before)] = _AT_UNKNOWN_WORD
    for table, cost in zip(steps, (usual, np.minimum(usual, _AT_BREAK)), strict=True):
        table[0, at] = table[1, at] = table[0, at + 1] = cost
    return _States(kinds, at, skip_cost * np.cumsum([0, *map(len, words)]), steps)


def _corridor(points: Sequence[tuple[int, int]], frames: int, states: int) -> list[tuple[int, int]]:
    """For each block of frames, the first state that is searched and the one after the last."""
    times, places = np.array([(0, 0), *points, (frames, states)]).T
    times = np.maximum.accumulate(times)
    early = np.arange(0, frames, _BLOCK) - _LOOSE_FRAMES
    late = early + _BLOCK + 2 * _LOOSE_FRAMES
    low = places[np.maximum(np.searchsorted(times, early) - 1, 0)] - _LOOSE_STATES
    high = places[np.minimum(np.searchsorted(times, late), len(times) - 1)] + _LOOSE_STATES
    if (high - low).sum() * _BLOCK > _CELLS:
        slack = max(_LEAST_STATES, _CELLS // frames // 2)
        low = np.maximum(low, np.interp(early, times, places) - slack)
        high = np.minimum(high, np.interp(late, times, places) + slack)
    return list(
        zip(np.maximum(low, 0).astype(int).tolist(), np.minimum(high, states).astype(int).tolist(), strict=True)
    )


def _search(
    emissions: Callable[[int], np.ndarray], states: _States, corridor: Sequence[tuple[int, int]], paused: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The state of each frame on the best path, what the frame costs there, and the cost of the whole path."""
    best = np.full(len(states.columns) + 2, -np.inf)
    best[2] = 0
    starts, trail = range(0, len(paused), _BLOCK), []
    for start, (low, high) in zip(starts, corridor, strict=True):
        block = emissions(start)[:, states.columns[low:high]]
        moves = np.zeros(block.shape, np.int8)
        inside = slice(*np.searchsorted(states.extra, [low, high]))
        extra, skipped = states.extra[inside] - low, states.skipped[inside]
        here, one_back, two_back = best[low + 2 : high + 2], best[low + 1 : high + 1], best[low:high]
        best[low : low + 2] = -np.inf
        for row, emitted, pause in zip(moves, block, paused[start : start + _BLOCK].tolist(), strict=True):
            step_costs, leap_costs = states.steps[int(pause), :, low:high]
            step, leap = one_back - step_costs, two_back - leap_costs
            row[:] = step > here
            np.maximum(here, step, out=here)
            row[leap > here] = _LEAP
            np.maximum(here, leap, out=here)
            here += emitted
            own = here[extra] + skipped
            reached = np.maximum.accumulate(own)
            row[extra[reached > own]] = _SKIP
            here[extra] = reached - skipped
        trail.append(moves)

    state = len(states.columns) - 3 + int(best[-3:].argmax())
    earlier_extra = dict(zip(states.extra[1:].tolist(), states.extra.tolist(), strict=False))
    path, costs = np.zeros(len(paused), int), np.zeros(len(paused))
    for start, (low, _), moves in reversed(list(zip(starts, corridor, trail, strict=True))):
        for frame in reversed(range(len(moves))):
            while (move := int(moves[frame, state - low])) == _SKIP:
                state = earlier_extra[state]
            path[start + frame] = state
            state -= move
        frames = slice(start, start + _BLOCK)
        costs[frames] = -emissions(start)[np.arange(len(moves)), states.columns[path[frames]]]
    return path, costs, -float(best[-3:].max())
