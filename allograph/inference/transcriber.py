"""From recordings to timed words. `allograph transcribe`, `allograph.load` and `cer_final` all take this path."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from allograph.annotation.transcript import Segment, Transcript, Word
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.audio.pauses import AudioSegment, quiet_frames
from allograph.core.console import progress
from allograph.corpus.clips import Clip
from allograph.decoding.output import Output
from allograph.inference import word_times
from allograph.inference.confidence import Evidence, unit_confidences, weighed_words, word_confidences
from allograph.inference.engine import Engine, Utterance
from allograph.inference.segmentation import Loudness, Segmentation, divided, excerpts, pieces
from allograph.inference.speakers import Voices
from allograph.inference.word_times import Span
from allograph.models.saved import SavedModel


@dataclass
class _Recording:
    loudness: Loudness = field(default_factory=Loudness)
    heard: list[Span] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=list)


class Transcriber:
    """With `voices`, recordings are also cut where the speaker changes, and segments name their speaker."""

    def __init__(
        self,
        saved: SavedModel,
        segmentation: Segmentation | None = None,
        cache: bool = False,
        voices: Voices | None = None,
    ) -> None:
        self.saved, self.engine, self.voices = saved, Engine.of(saved, cache), voices
        self.segmentation = segmentation or saved.config.segmentation

    def file(self, audio: Path, lang: str | None = None, channel: int | None = None) -> Transcript:
        """A recording of any length. Channels are averaged unless one is chosen, counting from 0."""
        return next(self.streams([stream_audio(audio, channel)], lang, f"Transcribing {audio.name}"))

    def spans(
        self, audio: Path, spans: Sequence[Span], lang: str | None = None, channel: int | None = None
    ) -> list[Transcript]:
        """A transcript for each span of a recording, in seconds, timed from the start of the recording."""
        order = sorted(spans)
        clips = ([clip] for clip in excerpts(stream_audio(audio, channel), order))
        found = dict(zip(order, self.streams(clips, lang, f"Transcribing {audio.name}"), strict=True))
        return [found[span].shifted(max(span[0], 0)) for span in spans]

    def clips(self, clips: Sequence[Clip]) -> list[Transcript]:
        """Each in its own language, if the model has it."""
        found = self.engine.map_clips(self.segments, clips, self.cut)
        return [
            Transcript(clip.seconds, list(itertools.chain(*parts))) for clip, parts in zip(clips, found, strict=True)
        ]

    def streams(
        self, streams: Iterable[Iterable[np.ndarray]], lang: str | None = None, what: str | None = None
    ) -> Iterator[Transcript]:
        """Recordings, each in blocks of samples. Short ones share batches. With `what`, progress is shown."""
        self.saved.check_language(lang)
        waiting: list[_Recording] = []

        def utterances() -> Iterator[Utterance]:
            for blocks in streams:
                waiting.append(recording := _Recording())
                for start, samples in self.cut(recording.loudness.measuring(blocks)):
                    for first, end, speaker in self.voices.turns(samples) if self.voices else [(0, len(samples), None)]:
                        yield Utterance(samples[first:end], lang, start + first, (recording, speaker))

        results = self.engine.map(self.segments, utterances())
        for utterance, segments in progress(results, what, unit="utterance") if what else results:
            recording, speaker = utterance.owner
            while waiting[0] is not recording:
                yield self._transcript(waiting.pop(0))
            start = utterance.start / SAMPLE_RATE
            recording.heard.append((start, start + utterance.seconds))
            recording.segments += (segment._replace(speaker=speaker) for segment in segments)
        yield from map(self._transcript, waiting)

    def cut(self, blocks: Iterable[np.ndarray]) -> Iterator[AudioSegment]:
        return pieces(blocks, self.segmentation)

    def segments(
        self, batch: Sequence[Utterance], outputs: Sequence[Output], texts: Sequence[str] | None = None
    ) -> list[list[Segment]]:
        """Each utterance's segments. `texts` is what the model's decoder wrote, if it has run already."""
        segments = []
        weighed = weighed_words(self.saved, outputs, self.saved.decoder(outputs) if texts is None else texts)
        for utterance, found in zip(batch, weighed, strict=True):
            start, end = utterance.start / SAMPLE_RATE, (utterance.start + len(utterance.samples)) / SAMPLE_RATE
            words = timed_words((utterance.start, utterance.samples), found, self.saved.config.calibration)
            by_speech = self.segmentation == "speech"
            segments.append(divided(start, end, words) if by_speech else [Segment.of(start, end, words)])
        return segments

    def _transcript(self, recording: _Recording) -> Transcript:
        passed_over = recording.loudness.sound_outside(recording.heard) if self.segmentation == "speech" else []
        return Transcript(recording.loudness.seconds, recording.segments, passed_over)


def timed_words(piece: AudioSegment, found: Sequence[Evidence], calibration: Mapping[str, float]) -> list[Word]:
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
