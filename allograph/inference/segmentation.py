"""Segmentation: which stretches of a recording the model is given, and which of its words make a segment."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from allograph.annotation.transcript import Segment, Word
from allograph.audio import vad
from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import AudioSegment, quiet_frames, runs, stands_out, utterances
from allograph.inference.word_times import Span

Segmentation = Literal["loudness", "speech"]

# In seconds. A clip of one sentence is given to the model whole, as it was in training.
_SENTENCE = 22
_PAUSE_IN_SENTENCE = 0.75
_OTHER_SOUND = 1.5
# The detector can miss a word that is brief, faint or sung.
_SINGLE_WORD = 3
# It also hears speech go on for a moment after a word has ended.
_LINGERING = 0.1
_HEARD_SHARE = 0.7
_LOUDNESS_FRAME = SAMPLE_RATE // 20
# In decibels: how far sound must rise above a minute's background to be worth an ear, and where nothing can be heard.
_ABOVE_NOISE, _INAUDIBLE = 10, -75
_MOMENT = 0.6


class Loudness:
    """A recording's loudness, measured as it streams by, to tell afterwards what sound was not transcribed."""

    def __init__(self) -> None:
        self._samples, self._rest = 0, np.zeros(0, np.float32)
        self._powers = [np.zeros(0, np.float32)]

    @property
    def seconds(self) -> float:
        return self._samples / SAMPLE_RATE

    def measuring(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        for block in blocks:
            self._samples += len(block)
            held = np.concatenate([self._rest, block])
            whole = len(held) - len(held) % _LOUDNESS_FRAME
            self._powers.append(held[:whole].reshape(-1, _LOUDNESS_FRAME).var(1))
            self._rest = held[whole:]
            yield block

    def sound_outside(self, spans: Sequence[Span]) -> list[Span]:
        """The stretches outside these spans in which sound stands out from the background for more than a moment."""
        decibels, step = 10 * np.log10(np.concatenate(self._powers) + 1e-12), _LOUDNESS_FRAME / SAMPLE_RATE
        if not len(decibels):
            return []
        minutes = np.array_split(decibels, max(1, round(self.seconds / 60)))
        sound = np.concatenate([part > max(np.percentile(part, 5) + _ABOVE_NOISE, _INAUDIBLE) for part in minutes])
        heard = np.zeros(len(sound), bool)
        for start, end in spans:
            heard[int(start / step) : math.ceil(end / step)] = True
        sound &= ~heard
        joined = sound.copy()
        for begin, end in runs(~sound).tolist():
            joined[begin:end] = 0 < begin < end < len(sound) and (end - begin) * step < 1 and not heard[begin:end].any()
        return [
            (round(begin * step, 3), round(end * step, 3))
            for begin, end in runs(joined).tolist()
            if sound[begin:end].sum() * step >= _MOMENT
        ]


def excerpts(blocks: Iterator[np.ndarray], spans: Iterable[Span]) -> Iterator[np.ndarray]:
    """The samples of spans that come in the order of their starts. No more of the recording is held than they need."""
    offset, held = 0, np.zeros(0, np.float32)
    for start, end in spans:
        first, last = (round(max(time, 0) * SAMPLE_RATE) for time in (start, end))
        parts, reached = [held], offset + len(held)
        while reached < last and (block := next(blocks, None)) is not None:
            if reached <= first:
                parts, offset = [], reached
            parts.append(block)
            reached += len(block)
        held = np.concatenate(parts)[first - offset :]
        offset = reached - len(held)
        yield held[: last - first]


def pieces(blocks: Iterable[np.ndarray], segmentation: Segmentation) -> Iterator[AudioSegment]:
    if segmentation == "loudness":
        yield from utterances(blocks)
        return
    blocks, opening = iter(blocks), []
    for block in blocks:
        opening.append(block)
        if sum(map(len, opening)) > _SENTENCE * SAMPLE_RATE:
            yield from vad.spoken_utterances(itertools.chain(opening, blocks))
            return
    if not any(map(len, opening)):
        return
    clip = np.concatenate(opening)
    brief = len(clip) <= _SINGLE_WORD * SAMPLE_RATE and stands_out(clip)
    if brief or _is_one_sentence(clip, spans := vad.utterance_spans(clip)):
        yield 0, clip
    else:
        yield from ((begin, clip[begin:end]) for begin, end in spans)


def divided(start: float, end: float, words: Sequence[Word]) -> list[Segment]:
    """One piece's words as segments, parted at the pauses between them."""
    if not words:
        return [Segment.of(start, end, words)]
    groups = [[words[0]]]
    for before, word in itertools.pairwise(words):
        pause = word.start - before.end - _LINGERING
        enough_speech = min(before.end - groups[-1][0].start, words[-1].end - word.start) >= vad.SHORT_UTTERANCE
        if pause >= (vad.PAUSE if enough_speech else vad.LONG_PAUSE):
            groups.append([])
        groups[-1].append(word)
    spans = padded([(group[0].start, group[-1].end) for group in groups], vad.MARGIN, start, end)
    return [Segment.of(*span, group) for span, group in zip(spans, groups, strict=True)]


def padded(spans: Sequence[tuple[float, float]], margin: float, start: float, end: float) -> list[tuple[float, float]]:
    """Each span with a margin, as far as half way to the next."""
    limits = [start, *((left[1] + right[0]) / 2 for left, right in itertools.pairwise(spans)), end]
    return [
        (round(max(first - margin, limits[index]), 3), round(min(last + margin, limits[index + 1]), 3))
        for index, (first, last) in enumerate(spans)
    ]


def segmentation_for(waveforms: Iterable[np.ndarray]) -> Segmentation:
    """For a model trained on such clips. The detector would silence a model of song or of whistled speech."""
    heard = sound = 0.0
    for waveform in waveforms:
        heard += sum(end - begin for begin, end in vad.utterance_spans(waveform))
        sound += len(waveform) * float(np.mean(~quiet_frames(waveform)))
    return "speech" if heard >= _HEARD_SHARE * sound else "loudness"


def _is_one_sentence(clip: np.ndarray, spans: Sequence[vad.Span]) -> bool:
    if not spans or any(
        right[0] - left[1] > _PAUSE_IN_SENTENCE * SAMPLE_RATE for left, right in itertools.pairwise(spans)
    ):
        return False
    sound = ~quiet_frames(clip)
    frame = len(clip) / len(sound)
    other = sound[: int(spans[0][0] / frame)].sum() + sound[int(spans[-1][1] / frame) :].sum()
    return other * frame <= _OTHER_SOUND * SAMPLE_RATE
