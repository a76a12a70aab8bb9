"""The examples to train on, and which of them make each update.

Updates follow from the seed alone, so any step can be resumed on any hardware. Nothing here opens audio or labels more
than the doubtful texts, so the first step does not wait for a large corpus.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from allograph.audio.augmentation import CLEAN, View
from allograph.audio.files import SAMPLE_RATE
from allograph.corpus.clips import Clip
from allograph.models.interface import SpeechModel
from allograph.settings.train import TrainSettings

T = TypeVar("T")

# In one epoch, no language is heard for longer than this many times the run's own, nor any clip more often than this.
MOST_SHARE = 2.0
MOST_REPEATS = 3.0
# Clips are sorted by a length with this much noise, so that batches differ between epochs. It adds as much padding.
JITTER = 0.06
# A batch ends early where one more clip would pad it by more than this share.
MOST_PADDING = 0.06


class Example(NamedTuple):
    clip: Clip
    text: str
    """What it should be heard as: its reference, or a pseudo-label."""
    repeats: float = 1.0
    """How often an epoch has it, on average."""
    span: tuple[int, int] | None = None
    """The first sample and the end of the part that is used. None is the whole clip."""

    @property
    def samples(self) -> int:
        return self.span[1] - self.span[0] if self.span else self.clip.samples

    @property
    def name(self) -> str:
        """Names its audio."""
        return f"{self.clip.digest}-{self.span[0]}-{self.span[1]}" if self.span else self.clip.digest


class Pick(NamedTuple):
    example: Example
    view: View = CLEAN


def weighted_examples(clips: Sequence[Clip], own_lang: str) -> list[Example]:
    """Each clip with its reference, as often as its source's weight and its language's size say."""
    seconds: dict[str, float] = {}
    for clip in clips:
        seconds[clip.lang] = seconds.get(clip.lang, 0.0) + clip.seconds
    repeats = language_repeats(seconds, own_lang)
    return [Example(clip, clip.reference, clip.weight * repeats[clip.lang]) for clip in clips]


def language_repeats(seconds: Mapping[str, float], own_lang: str) -> dict[str, float]:
    """The run's own language is heard once. Time is shared out by the square root of each language's size."""
    own = seconds.get(own_lang) or max(seconds.values(), default=0)
    heard = {lang: own * min(math.sqrt(size / own), MOST_SHARE) for lang, size in seconds.items()}
    return {lang: min(heard[lang] / size, MOST_REPEATS) for lang, size in seconds.items()}


def epoch_hours(examples: Iterable[Example]) -> float:
    return sum(example.samples * example.repeats for example in examples) / SAMPLE_RATE / 3600


def usable(
    examples: Iterable[Example], model: SpeechModel, settings: TrainSettings
) -> tuple[list[Example], dict[str, int]]:
    """The examples that the model can be trained on, and the number left out for each reason."""
    limited = settings.min_label_length > 1 or settings.max_label_length is not None
    kept, left_out = [], Counter[str]()
    for example in examples:
        sure = example.text and not limited and model.surely_takes(example.samples, example.text)
        if reason := None if sure else _refusal(example, model, settings):
            left_out[reason] += 1
        else:
            kept.append(example)
    return kept, dict(sorted(left_out.items()))


def _refusal(example: Example, model: SpeechModel, settings: TrainSettings) -> str | None:
    labels = model.labels(example.text)
    if len(labels) < settings.min_label_length:
        return "fewer labels than train.min_label_length"
    if len(labels) > (settings.max_label_length or math.inf):
        return "more labels than train.max_label_length"
    return model.refusal(example.samples, labels)


def spread(items: Sequence[T], most: int) -> Sequence[T]:
    """At most this many, evenly from first to last."""
    return items[:: math.ceil(len(items) / most) or 1]


class Sampler:
    """Batches of clips of about one length. Every epoch has the same number of them, of the same sizes."""

    def __init__(
        self,
        examples: Sequence[Example],
        seconds: float,
        clips: int | None,
        seed: int,
        views: Sequence[View] = (CLEAN,),
        fixed_shapes: bool = False,
        draws: float = 0,
    ) -> None:
        """`seconds` or `clips` is the size of a whole update. Epochs take a plugin's `draws` augmentations in turn."""
        self.draws = draws
        self.examples, self.seed, self.views, self.fixed_shapes = examples, seed, views, fixed_shapes
        self._seconds = np.array([example.samples for example in examples]) / SAMPLE_RATE
        repeats = np.array([example.repeats for example in examples])
        # By weight, and then longest first, so that the candidates for a place lie side by side.
        self._order = np.lexsort((-self._seconds, repeats))
        firsts, ends = _places(repeats[self._order])
        longest_first = np.argsort(-self._seconds[self._order[firsts]], kind="stable")
        self._firsts, self._ends = firsts[longest_first], ends[longest_first]
        self.sizes = batch_sizes(self._seconds[self._order[self._firsts]].tolist(), seconds, clips)

    def __len__(self) -> int:
        return len(self.sizes)

    def updates(self, start: int, end: int) -> Iterator[list[Pick]]:
        """Those of these steps, counted from 0. Starting in the middle of an epoch costs nothing more."""
        bounds = np.cumsum([0, *self.sizes])
        for epoch in range(start // len(self), math.ceil(end / len(self))):
            examples, views, batches = self._epoch(epoch)
            heard = [view._replace(draw=int(epoch % self.draws) + 1) if self.draws else view for view in self.views]
            for batch in batches[max(0, start - epoch * len(self)) : end - epoch * len(self)]:
                places = range(bounds[batch], bounds[batch + 1])
                yield [Pick(self.examples[examples[place]], heard[views[place]]) for place in places]

    def _epoch(self, number: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The example and the view in each place, and the order of the batches."""
        rng = np.random.default_rng([self.seed, number])
        examples = self._order[rng.integers(self._firsts, self._ends)]
        views = rng.integers(len(self.views), size=len(examples))
        # With the same batches in every epoch, the first one meets every shape that there will be.
        if not self.fixed_shapes:
            heard = self._seconds[examples] / np.array([view.speed for view in self.views])[views]
            order = np.argsort(-heard * rng.uniform(1 - JITTER, 1 + JITTER, len(heard)), kind="stable")
            examples, views = examples[order], views[order]
        batches = rng.permutation(len(self))
        if number == 0:
            # Training starts with the longest clips, so that running out of memory happens at once.
            batches = np.concatenate([[0], batches[batches > 0]])
        return examples, views, batches


def batch_sizes(seconds: Iterable[float], most_seconds: float, most_clips: int | None = None) -> list[int]:
    """How many clips go in each batch, for lengths in falling order."""
    sizes: list[int] = []
    longest = total = 0.0
    for length in seconds:
        size = sizes[-1] + 1 if sizes else math.inf
        if most_clips:
            fits = size <= most_clips
        else:
            fits = size * longest <= min(most_seconds, (total + length) / (1 - MOST_PADDING))
        if sizes and fits:
            sizes[-1] += 1
            total += length
        else:
            sizes.append(1)
            longest = total = length
    return sizes


def _places(repeats: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each place in an epoch, the first of the examples that may fill it, and their end. `repeats` is sorted.

    Examples that are heard less than once share a place with their neighbours, so that in time every one is heard.
    """
    firsts, ends = [], []
    for weight, first, count in zip(*np.unique(repeats, return_index=True, return_counts=True), strict=True):
        whole, part = divmod(weight, 1)
        own = np.repeat(first + np.arange(count), int(whole))
        shared = math.ceil(part * count)
        bounds = first + np.arange(shared + 1) * count // max(shared, 1)
        firsts += [own, bounds[:-1]]
        ends += [own + 1, bounds[1:]]
    return np.concatenate(firsts), np.concatenate(ends)
