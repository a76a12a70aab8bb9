"""From where a model emits a word to where the word starts and ends."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from allograph.annotation.transcript import Unit
from allograph.audio.pauses import FRAME_SECONDS, runs

LAG = 0.06
"""A CTC model emits a unit about this long after its sound begins."""
# The closure of a stop consonant is shorter than a pause.
_PAUSE = 0.1
# How far a word's sound can reach before its first spike, and after its last.
_LEAD, _TAIL = 0.25, 0.35
# Where noise hides the end of a word.
_USUAL_TAIL = 0.08
_SHORTEST = 0.01

Span = tuple[float, float]


class Spike(NamedTuple):
    """The frames in which a CTC model emits a unit."""

    unit: str
    start: float
    end: float
    probability: float


def spans_from_spikes(words: Sequence[Sequence[Spike]], quiet: np.ndarray, seconds: float) -> list[Span]:
    """Words that follow each other share a boundary. Beside a pause, it is where the sound stops or starts."""
    starts, ends = [], []
    for before, after in zip([None, *words], [*words, None], strict=True):
        last = before[-1].end if before else 0.0
        first = after[0].start if after else seconds
        # A first or last unit is sometimes emitted in the pause itself.
        earliest = before[max(0, len(before) - 2)].end if before else 0.0
        latest = after[min(1, len(after) - 1)].start if after else seconds
        shortest = _PAUSE if before and after else _SHORTEST
        pauses = [(begin, end) for begin, end in _pauses(quiet, earliest, latest, shortest) if end > last - LAG]
        pauses = [(begin, end) for begin, end in pauses if begin < first]
        end, start = last + _USUAL_TAIL, first - LAG
        if pauses and pauses[0][0] <= last + _TAIL:
            end = pauses[0][0]
        elif first - last < _TAIL:
            end = start if after else seconds
        if pauses and pauses[-1][1] >= first - _LEAD:
            start = pauses[-1][1]
        ends.append(min(end, start) if after else end)
        starts.append(start)
    return _in_order(list(zip(starts[:-1], ends[1:], strict=True)), seconds)


def spans_without_pauses(spans: Sequence[Span], quiet: np.ndarray, seconds: float) -> list[Span]:
    """For words that fill all the time between them: each keeps its longest stretch of sound."""
    trimmed = []
    for start, end in spans:
        edges = [start, *(edge for pause in _pauses(quiet, start, end, 2 * _PAUSE) for edge in pause), end]
        sounds = list(zip(edges[::2], edges[1::2], strict=True))
        trimmed.append(max(sounds, key=lambda sound: sound[1] - sound[0]))
    return _in_order(trimmed, seconds)


def timed_units(spikes: Sequence[Spike], confidences: Sequence[float], span: Span) -> tuple[Unit, ...]:
    """A word's units fill its span, each lasting until the next begins."""
    start, end = span
    shortest = min(_SHORTEST, (end - start) / max(len(spikes), 1))
    edges = [start]
    for index, spike in enumerate(spikes[1:], 1):
        edges.append(min(max(spike.start - LAG, edges[-1] + shortest), end - (len(spikes) - index) * shortest))
    edges = [round(edge, 3) for edge in [*edges, end]]
    return tuple(
        Unit(spike.unit, edges[index], edges[index + 1], confidence)
        for index, (spike, confidence) in enumerate(zip(spikes, confidences, strict=True))
    )


def _pauses(quiet: np.ndarray, start: float, end: float, shortest: float) -> list[Span]:
    first = round(start / FRAME_SECONDS)
    found = (first + runs(quiet[first : round(end / FRAME_SECONDS)])) * FRAME_SECONDS
    return [(begin, stop) for begin, stop in found.tolist() if stop - begin > shortest - 1e-6]


def _in_order(spans: Sequence[Span], seconds: float) -> list[Span]:
    """Inside the recording, none empty and none overlapping, as annotation tools require."""
    shortest = min(_SHORTEST, seconds / max(len(spans), 1))
    ordered, reached = [], 0.0
    for index, (start, end) in enumerate(spans):
        limit = seconds - (len(spans) - 1 - index) * shortest
        start = min(max(start, reached), limit - shortest)
        reached = min(max(end, start + shortest), limit)
        ordered.append((start, reached))
    return ordered
