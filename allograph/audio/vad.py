"""Voice activity detection with Silero's model, which cuts audio into utterances in bounded memory."""

import itertools
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import AudioSegment, runs

Span = tuple[int, int]
"""In samples."""

_FRAME, _CONTEXT = 512, 64
# Speech must reach the first probability somewhere, and lasts while it stays above the second.
_SPEECH, _STILL_SPEECH = 0.4, 0.15
# The detector misses faint speech, so it is amplified, but not so much that hiss becomes a voice.
_PEAK, _MOST_GAIN = 0.5, 300
# The gain follows the loudest sound this many frames away, so that a quiet speaker gets their own beside a loud one.
_GAIN_REACH = 10
_SHORTEST = 0.15
_WINDOW = 60 * SAMPLE_RATE

PAUSE, LONG_PAUSE = 0.25, 0.6
"""A pause ends an utterance that has lasted for `SHORT_UTTERANCE`, and a long pause ends any. In seconds."""
SHORT_UTTERANCE, LONG_UTTERANCE = 1.0, 15.0
MARGIN = 0.25


def spoken_utterances(blocks: Iterable[np.ndarray]) -> Iterator[AudioSegment]:
    """Segments that never overlap. Music, noise and silence between them are left out."""
    start, held = 0, np.zeros(0, np.float32)
    for block in blocks:
        held = np.concatenate([held, block]) if len(held) else block
        while len(held) > _WINDOW:
            # What is near the window's end may go on, and is looked at again with what follows.
            spans = utterance_spans(held[:_WINDOW])
            settled = _WINDOW - round(2 * LONG_PAUSE * SAMPLE_RATE)
            resume = min([settled, *(begin for begin, end in spans if end > settled)])
            yield from ((start + begin, held[begin:end]) for begin, end in spans if end <= resume)
            start, held = start + resume, held[resume:]
    yield from ((start + begin, held[begin:end]) for begin, end in utterance_spans(held))


def utterance_spans(samples: np.ndarray) -> list[Span]:
    """Each with a margin of what is around it."""
    probabilities = _probabilities(samples)
    heard = [run for run in runs(probabilities > _STILL_SPEECH).tolist() if probabilities[slice(*run)].max() > _SPEECH]
    joined: list[list[int]] = []
    for begin, end in heard:
        pause = _seconds(begin - joined[-1][1]) if joined else LONG_PAUSE
        if pause >= LONG_PAUSE or (pause >= PAUSE and _seconds(joined[-1][1] - joined[-1][0]) >= SHORT_UTTERANCE):
            joined.append([begin, end])
        joined[-1][1] = end
    # The start of any sound can pass for speech for a moment.
    joined = [run for run in joined if _seconds(int((probabilities[slice(*run)] > _SPEECH).sum())) >= _SHORTEST]
    spans = [(begin * _FRAME, end * _FRAME) for run in joined for begin, end in _shortened(probabilities, *run)]
    middles = [0, *((left[1] + right[0]) // 2 for left, right in itertools.pairwise(spans)), len(samples)]
    margin = round(MARGIN * SAMPLE_RATE)
    return [
        (max(begin - margin, middles[index]), min(end + margin, middles[index + 1]))
        for index, (begin, end) in enumerate(spans)
    ]


def _shortened(probabilities: np.ndarray, begin: int, end: int) -> list[tuple[int, int]]:
    """Speech with no pause is cut where it is least like speech."""
    if _seconds(end - begin) <= LONG_UTTERANCE:
        return [(begin, end)]
    edge = (end - begin) // 5
    smooth = np.convolve(probabilities[begin:end], np.ones(3), "same")
    cut = begin + edge + int(smooth[edge:-edge].argmin())
    return _shortened(probabilities, begin, cut) + _shortened(probabilities, cut, end)


def _seconds(frames: int) -> float:
    return frames * _FRAME / SAMPLE_RATE


def _probabilities(samples: np.ndarray) -> np.ndarray:
    if not len(samples):
        return np.zeros(0, np.float32)
    padded = np.pad(_levelled(samples), (_CONTEXT, 0)).astype(np.float32)
    frames = sliding_window_view(padded, _CONTEXT + _FRAME)[::_FRAME]
    state = np.zeros((1, 1, 128), np.float32)
    return _session().run(["speech_probs"], {"input": frames.copy(), "h": state, "c": state})[0].reshape(-1)


def _levelled(samples: np.ndarray) -> np.ndarray:
    """After automatic gain control, in whole frames."""
    frames = np.pad(samples, (0, -len(samples) % _FRAME), "edge").reshape(-1, _FRAME)
    # A recorder's constant offset would hold the gain down.
    frames = frames - np.median(frames.mean(1))
    peaks = np.abs(frames).max(1)
    for reach, summary in ((_GAIN_REACH, np.max), (_GAIN_REACH // 2, np.mean)):
        peaks = summary(sliding_window_view(np.pad(peaks, reach, "edge"), 2 * reach + 1), axis=1)
    return (frames * (_PEAK / peaks.clip(_PEAK / _MOST_GAIN, _PEAK))[:, None]).ravel()


@cache
def _session() -> Any:
    import onnxruntime

    # Importing silero_vad would load torch and set it to one thread for the whole process.
    weights = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k_sequence.onnx")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
