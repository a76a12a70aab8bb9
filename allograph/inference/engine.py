"""The one way to run a model on audio: in batches of like lengths, shared among processes, and remembered on disk."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import torch

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.pauses import AudioSegment, utterances
from allograph.audio.store import standardized
from allograph.core.cache import Memo
from allograph.core.console import progress
from allograph.corpus.clips import Clip
from allograph.decoding.output import Decoder, Output
from allograph.models.devices.hardware import best_device, map_on_cores
from allograph.models.feature_cache import cached_inputs
from allograph.models.interface import SpeechModel
from allograph.models.saved import SavedModel

if TYPE_CHECKING:
    from allograph.models.devices.processes import Processes

T = TypeVar("T")
R = TypeVar("R")


class _Limits(NamedTuple):
    utterances: int
    padded_seconds: float
    batches_ahead: int
    """How much of a stream is read before it is sorted by length."""


# A CPU encodes each utterance by itself, and gains from a batch only in Whisper's decoder.
_CPU, _ACCELERATOR = _Limits(16, 240, 1), _Limits(64, 480, 4)


class Utterance(NamedTuple):
    """At most the model's `max_seconds` of audio, at the level at which it was recorded."""

    samples: np.ndarray
    lang: str | None = None
    start: int = 0
    """The index of its first sample in its recording or clip."""
    owner: Any = None
    """Whatever the caller needs to find its place again. `map_clips` puts the clip here."""
    whole: bool = False
    """Whether it is all of its clip."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


Work = Callable[[Sequence[Utterance], Sequence[Output]], Iterable[R]]
"""Makes a result for each utterance of a batch from the model's outputs, which are then let go."""


class Decoded(NamedTuple):
    text: str
    loss: float | None = None
    """Summed over the clip's labels, where they were given and fit."""


@dataclass(frozen=True)
class Engine:
    model: SpeechModel
    normalize: bool = False
    """Whether the model was trained on audio of zero mean and unit variance."""
    cache: bool = False
    """Whether features go through the feature cache, which changes no result."""
    language: Callable[[str], str | None] = str
    """Gives the language that the model is told for a clip's."""

    @classmethod
    def of(cls, saved: SavedModel, cache: bool = False) -> "Engine":
        return cls(saved.model, saved.config.normalize_audio, cache, saved.language_for)

    def map(self, work: Work[R], stream: Iterable[Utterance]) -> Iterator[tuple[Utterance, R]]:
        """Each utterance with its result, in their order. Memory does not grow with the stream."""
        for window in windows(stream, self.model.device):
            results = self.in_batches(lambda batch: work(batch, self._forward(batch)), window, attrgetter("seconds"))
            yield from zip(window, results, strict=True)

    def outputs(self, waveforms: Iterable[np.ndarray], lang: str | None = None) -> list[Output]:
        """For so few utterances that all their outputs fit in memory."""
        stream = (Utterance(waveform, lang) for waveform in waveforms)
        return [output for _, output in self.map(lambda _, outputs: outputs, stream)]

    def map_clips(
        self,
        work: Work[R],
        clips: Sequence[Clip],
        cut: Callable[[list[np.ndarray]], Iterable[AudioSegment]] | None = None,
    ) -> list[list[R]]:
        """The results of each clip's utterances. Without `cut`, only a clip too long for the model is cut."""
        cut = cut or partial(utterances, whole_seconds=self.model.max_seconds)
        results: dict[int, list[R]] = {id(clip): [] for clip in clips}

        def stream() -> Iterator[Utterance]:
            for clip in clips:
                waveform = clip.waveform()
                for start, samples in cut([waveform]):
                    lang = self.language(clip.lang) or None
                    yield Utterance(samples, lang, start, clip, len(samples) == len(waveform))

        for utterance, result in self.map(work, stream()):
            results[id(utterance.owner)].append(result)
        return [results[id(clip)] for clip in clips]

    def decode(self, decoder: Decoder, clips: Sequence[Clip], with_loss: bool = False) -> list[Decoded]:
        """Each clip's text, and with `with_loss` the loss on its reference if it did not have to be cut."""

        def work(batch: Sequence[Utterance], outputs: Sequence[Output]) -> Iterable[Decoded]:
            if not with_loss:
                return map(Decoded, decoder(outputs))
            labels = [self.model.labels(one.owner.reference) if one.whole else [] for one in batch]
            return map(Decoded, decoder(outputs), self.model.losses(outputs, labels))

        return [
            Decoded(" ".join(part.text for part in parts if part.text), parts[0].loss if parts else None)
            for parts in self.map_clips(work, clips)
        ]

    def in_batches(
        self, work: Callable[[list[T]], Iterable[R]], items: Sequence[T], seconds: Callable[[T], float], what: str = ""
    ) -> list[R]:
        """A result for each item, in their order. The longest go first, so that memory runs out at once or never."""
        limits, batches = _limits(self.model.device), []
        # A Whisper with no CTC layer pads every utterance to its whole window.
        least = 1 if self.model.alphabet else self.model.max_seconds
        waiting = sorted(range(len(items)), key=lambda place: -seconds(items[place]))
        while waiting:
            size = min(limits.utterances, int(limits.padded_seconds / max(seconds(items[waiting[0]]), least))) or 1
            batches.append(waiting[:size])
            del waiting[:size]
        results: dict[int, R] = {}
        for batch in progress(batches, what, unit="batch") if what else batches:
            results.update(zip(batch, work([items[place] for place in batch]), strict=True))
        return [results[place] for place in range(len(items))]

    def _forward(self, batch: Sequence[Utterance]) -> list[Output]:
        compute = partial(cached_inputs, self.model) if self.cache else self.model.batch_inputs
        waveforms = [standardized(one.samples) if self.normalize else one.samples for one in batch]
        return self.model.outputs(on_device(compute, waveforms, self.model.device), [one.lang for one in batch])


def windows(stream: Iterable[Utterance], device: torch.device) -> Iterator[list[Utterance]]:
    """A stream in as many utterances at a time as are worth sorting into batches."""
    count, seconds, ahead = _limits(device)
    window, held = [], 0.0
    for utterance in stream:
        window.append(utterance)
        held += utterance.seconds
        if len(window) >= ahead * count or held >= ahead * seconds:
            yield window
            window, held = [], 0.0
    if window:
        yield window


def on_device(compute: Callable[[Sequence[T]], list[R]], items: Sequence[T], device: torch.device) -> list[R]:
    """On a CPU each core takes an item. Elsewhere they go together."""
    size = 1 if device.type == "cpu" else _ACCELERATOR.utterances
    parts = [items[at : at + size] for at in range(0, len(items), size)]
    return list(itertools.chain.from_iterable(map_on_cores(compute, parts, device)))


def over_clips(
    work: Callable[[list[Clip]], Iterable[R]],
    clips: Sequence[Clip],
    what: str,
    processes: "Processes | None" = None,
    memo: Memo | None = None,
) -> list[R]:
    """A result for each clip, on every process. The groups that `work` gets do not depend on how many there are.

    With `memo`, results are values of JSON, each kept as it is made. `work` gets only the clips that it lacks.
    """
    device = processes.inference_device if processes else best_device()
    order, size = sorted(range(len(clips)), key=lambda place: -clips[place].seconds), _limits(device).utterances
    groups = [order[at : at + size] for at in range(0, len(order), size)]
    results: dict[int, Any] = {}
    for group in progress(processes.share(groups) if processes else groups, what, unit="batch"):
        names = {place: (clips[place].digest, clips[place].lang) for place in group}
        if memo:
            results |= {place: found for place, name in names.items() if (found := memo.get(name)) is not None}
        if missing := [place for place in group if place not in results]:
            for place, result in zip(missing, work([clips[place] for place in missing]), strict=True):
                results[place] = memo.put(names[place], result) if memo else result
    if processes:
        results = dict(processes.gather(list(results.items())))
    return [results[place] for place in range(len(clips))]


def _limits(device: torch.device) -> _Limits:
    return _CPU if device.type == "cpu" else _ACCELERATOR
