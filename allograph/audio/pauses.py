"""Cut long audio into utterances at its pauses, in bounded memory."""

import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from allograph.audio.files import SAMPLE_RATE

AudioSegment = tuple[int, np.ndarray]
"""The index of its first sample in the recording, and its samples."""

LONGEST_SECONDS = 30
FRAME_SECONDS = 0.01
POWER_SECONDS = 0.1
# Lengths below are in frames.
_FRAME = round(SAMPLE_RATE * FRAME_SECONDS)
_SMOOTHING = 10
_PAUSE = 35
_LONG_PAUSE = 120
_SHORT_UTTERANCE = 200
_MARGIN = 30
# Sound this close to the noise floor is silence, in decibels.
_ABOVE_FLOOR = 5
# A pause may hold breaths and echoes, up to this far below the loudest speech.
_BELOW_PEAK = 30
_NO_SOUND = -80
# How far the faintest sound of a word lies below the loudest: at most, and in noise at least.
_WORD_RANGE, _LEAST_RANGE = 35, 12
_WORD_ABOVE_FLOOR = 6


def utterances(blocks: Iterable[np.ndarray], whole_seconds: float = LONGEST_SECONDS) -> Iterator[AudioSegment]:
    """Audio of up to `whole_seconds` as it is; longer audio in disjoint segments that leave out only silence."""
    blocks, opening = iter(blocks), []
    for block in blocks:
        opening.append(block)
        if sum(map(len, opening)) > whole_seconds * SAMPLE_RATE:
            for start, window in _windows(itertools.chain(opening, blocks)):
                yield from ((start + begin, window[begin:end]) for begin, end in _spans(window))
            return
    if opening:
        yield 0, np.concatenate(opening)


def contiguous_segments(blocks: Iterable[np.ndarray]) -> Iterator[AudioSegment]:
    """All the audio with nothing left out, cut in its pauses."""
    for start, window in _windows(blocks):
        cuts = [cut * _FRAME for cut in _cuts(_decibels(window, _SMOOTHING))] if len(window) else []
        yield from ((start + begin, window[begin:end]) for begin, end in itertools.pairwise([*cuts, len(window)]))


def quiet_frames(samples: np.ndarray) -> np.ndarray:
    """Whether each frame of an utterance is too faint to be part of a word."""
    # A median takes out the flicker of noise, and unlike a mean leaves the edges of a word where they are.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(_decibels(samples, 1), 3, "edge"), 7)
    loudness = np.median(around, 1)
    floor, peak = np.percentile(loudness, 10), loudness.max()
    return loudness <= max(_NO_SOUND, peak - _WORD_RANGE, min(floor + _WORD_ABOVE_FLOOR, peak - _LEAST_RANGE))


def stands_out(samples: np.ndarray) -> bool:
    """Whether some sound rises above the rest, as none does in silence, hum or steady noise."""
    loudness = _decibels(samples, 3)
    return bool(loudness.max() > max(_NO_SOUND, loudness.min() + _LEAST_RANGE))


def power_profile(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """The power of each `POWER_SECONDS` of a recording."""
    step = round(SAMPLE_RATE * POWER_SECONDS)
    powers, rest = [np.zeros(0)], np.zeros(0, np.float32)
    for block in blocks:
        samples = np.concatenate([rest, block])
        whole, rest = np.split(samples, [len(samples) // step * step])
        powers.append(whole.reshape(-1, step).var(axis=1))
    return np.concatenate(powers)


def runs(flags: np.ndarray) -> np.ndarray:
    """A row for each run of true values: its first index, and the one after its last."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def _windows(blocks: Iterable[np.ndarray]) -> Iterator[AudioSegment]:
    """All the audio, cut at the quietest moment of each stretch."""
    most = LONGEST_SECONDS * SAMPLE_RATE
    start, held = 0, np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block])
        while len(held) > most:
            # Averaged over a pause's length, so that the closure of a stop consonant does not pass for one.
            loudness = _decibels(held[:most], _PAUSE)
            earliest = len(loudness) // 3
            cut = (earliest + int(loudness[earliest:-_PAUSE].argmin())) * _FRAME
            yield start, held[:cut]
            start, held = start + cut, held[cut:]
    yield start, held


def _decibels(samples: np.ndarray, smoothing: int) -> np.ndarray:
    frames = np.pad(samples, (0, -len(samples) % _FRAME), "edge").reshape(-1, _FRAME)
    power = np.pad(frames.var(axis=1, dtype=np.float64), smoothing // 2, "edge")
    return 10 * np.log10(np.convolve(power, np.ones(smoothing) / smoothing, "valid")[: len(frames)] + 1e-12)


def _silence(loudness: np.ndarray) -> float:
    return max(_NO_SOUND, float(np.percentile(loudness, 2)) + _ABOVE_FLOOR)


def _cuts(loudness: np.ndarray) -> list[int]:
    cuts = [0]
    for begin, end in runs(loudness <= max(_silence(loudness), loudness.max() - _BELOW_PEAK)).tolist():
        # Speech that is merely faint falls under the threshold too, so the cut goes where the stretch is quietest.
        lowest = np.flatnonzero(loudness[begin:end] <= loudness[begin:end].min() + _ABOVE_FLOOR)
        cut = begin + int(lowest[len(lowest) // 2])
        enough_speech = min(begin - cuts[-1], len(loudness) - end) >= _SHORT_UTTERANCE
        if end - begin >= (_PAUSE if enough_speech else _LONG_PAUSE) and begin > 0 and end < len(loudness):
            cuts.append(cut)
    return cuts


def _spans(window: np.ndarray) -> Iterator[tuple[int, int]]:
    loudness = _decibels(window, _SMOOTHING)
    for begin, end in itertools.pairwise([*_cuts(loudness), len(loudness)]):
        if len(sound := begin + np.flatnonzero(loudness[begin:end] > _silence(loudness))):
            first, last = max(begin, int(sound[0]) - _MARGIN), min(end, int(sound[-1]) + 1 + _MARGIN)
            yield first * _FRAME, min(last * _FRAME, len(window))
