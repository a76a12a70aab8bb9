"""From recordings to timed words. `allograph transcribe`, `allograph.load` and `cer_final` all take this path."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from allograph.annotation.transcript import Segment, Transcript, Word
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.audio.pauses import Piece, quiet_frames
from allograph.core.console import progress
from allograph.inference import cutting, word_times
from allograph.inference.calibration import unit_confidences, word_confidences
from allograph.inference.evidence import Evidence, weighed_words
from allograph.models.saved import SavedModel

UTTERANCES_AT_ONCE = 8


@dataclass
class _Recording:
    blocks: Iterable[np.ndarray]
    samples: int = 0
    segments: list[Segment] = field(default_factory=list)

    def stream(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            self.samples += len(block)
            yield block


class Transcriber:
    def __init__(self, saved: SavedModel, segmentation: cutting.Segmentation | None = None) -> None:
        self.saved = saved
        self.segmentation = segmentation or saved.config.segmentation

    def file(self, audio: Path, lang: str | None = None) -> Transcript:
        """A recording of any length, read as a stream."""
        return self._transcribe([_Recording(stream_audio(audio))], lang, False, audio.name)[0]

    def waveforms(
        self, waveforms: Iterable[np.ndarray], lang: str | None = None, cache: bool = False
    ) -> Iterator[Transcript]:
        """With `cache`, features go through the feature cache, which changes no result."""
        return self.streams(([waveform] for waveform in waveforms), lang, cache)

    def streams(
        self, streams: Iterable[Iterable[np.ndarray]], lang: str | None = None, cache: bool = False
    ) -> Iterator[Transcript]:
        """Recordings, each in blocks. Short ones are taken together, so that every core has one."""
        recordings = map(_Recording, streams)
        while some := list(itertools.islice(recordings, 2 * UTTERANCES_AT_ONCE)):
            yield from self._transcribe(some, lang, cache)

    def _transcribe(
        self, recordings: Sequence[_Recording], lang: str | None, cache: bool, name: str | None = None
    ) -> list[Transcript]:
        self.saved.check_language(lang)
        pieces: Iterator[tuple[_Recording, Piece]] = (
            (recording, piece)
            for recording in recordings
            for piece in cutting.pieces(recording.stream(), self.segmentation)
        )
        if name:
            pieces = progress(pieces, f"Transcribing {name}", unit="utterance")
        while batch := list(itertools.islice(pieces, UTTERANCES_AT_ONCE)):
            outputs = self.saved.outputs([samples for _, (_, samples) in batch], lang, cache)
            weighed = weighed_words(self.saved, outputs, self.saved.decoder(outputs))
            for (recording, piece), found in zip(batch, weighed, strict=True):
                start, end = piece[0] / SAMPLE_RATE, (piece[0] + len(piece[1])) / SAMPLE_RATE
                words = timed_words(piece, found, self.saved.config.calibration)
                if self.segmentation == "speech":
                    recording.segments += cutting.divided(start, end, words)
                else:
                    recording.segments.append(Segment.of(start, end, words))
        return [Transcript(recording.samples / SAMPLE_RATE, recording.segments) for recording in recordings]


def timed_words(piece: Piece, found: Sequence[Evidence], calibration: Mapping[str, float]) -> list[Word]:
    """The words that were written for this piece, timed from the start of its recording."""
    if not found:
        return []
    offset, seconds, quiet = piece[0] / SAMPLE_RATE, len(piece[1]) / SAMPLE_RATE, quiet_frames(piece[1])
    if found[0].spikes:
        spans = word_times.spans_from_spikes([word.spikes for word in found], quiet, seconds)
    else:
        spans = word_times.spans_without_pauses([(word.start, word.end) for word in found], quiet, seconds)
    words = []
    for word, (start, end), confidence in zip(found, spans, word_confidences(found, calibration), strict=True):
        spikes = [spike._replace(start=offset + spike.start, end=offset + spike.end) for spike in word.spikes]
        span = round(offset + start, 3), round(offset + end, 3)
        units = word_times.timed_units(spikes, unit_confidences(word, calibration), span)
        words.append(Word(word.word, *span, confidence, units))
    return words
