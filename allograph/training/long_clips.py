"""Cut training clips that are too long to fine-tune on, at pauses that a forced alignment finds in their text.

The aligner is a probe on the same pretrained encoder, which takes clips of any length and is trained here for the
purpose. Only training clips and their texts go into it.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from allograph.audio.augmentation import Augmenter
from allograph.audio.files import SAMPLE_RATE
from allograph.core.console import counted, say
from allograph.core.plugin import without_plugin
from allograph.corpus.clips import Clip
from allograph.decoding.forced import label_frames
from allograph.decoding.output import Output, ctc_log_probs
from allograph.inference.engine import over_clips
from allograph.models.interface import SpeechModel
from allograph.models.recipe import resolve_recipe
from allograph.scoring.rates import count_errors
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary
from allograph.training.phases import Training
from allograph.training.sampler import Example, epoch_hours, spread, usable
from allograph.training.start import Start, build_model

# Aligning a clip whole takes memory that grows with the square of its length.
LONGEST_SECONDS = 300
ALIGNER_HOURS = 0.5
# Where the aligner's own reading of a clip is further from its text than this, its word times cannot be trusted.
WORST_CER = 0.5

Piece = tuple[str, int, int]
"""Its text, its first sample and its end."""


def with_long_clips_cut(training: Training, start: Start, examples: Sequence[Example]) -> Sequence[Example]:
    """A clip that cannot be aligned stays whole, for the model to take or to refuse."""
    model = start.model
    long = [
        example
        for example in examples
        if example.clip.seconds <= LONGEST_SECONDS and not _fits(model, example.text, example.samples)
    ]
    if not long:
        return examples
    say(f"Training an aligner to cut {counted(len(long), 'long clip')}")
    with without_plugin():
        aligner = _train_aligner(training, start, examples)
    if not aligner:
        return examples
    engine = training.engine(aligner)

    def cut(clips: list[Clip]) -> Iterator[list[Piece]]:
        for clip in clips:
            (output,) = engine.outputs([clip.waveform()], clip.lang)
            yield _pieces(model, aligner, clip, output)

    found = over_clips(cut, [example.clip for example in long], "Cutting long clips", training.processes)
    pieces = {
        example.clip: [example._replace(text=text, span=(first, end)) for text, first, end in parts]
        for example, parts in zip(long, found, strict=True)
        if parts
    }
    say(f"Cut {len(pieces):,} of them into {counted(sum(map(len, pieces.values())), 'piece')}.")
    return [piece for example in examples for piece in pieces.get(example.clip, [example])]


def _fits(model: SpeechModel, text: str, samples: int) -> bool:
    """A CTC model's refusal is of too much text for the audio, which no cut mends."""
    if samples > model.max_seconds * SAMPLE_RATE:
        return False
    return bool(model.alphabet) or model.surely_takes(samples, text) or not model.refusal(samples, model.labels(text))


def _train_aligner(training: Training, start: Start, examples: Sequence[Example]) -> SpeechModel | None:
    processes, given = training.processes, start.recipe
    offered = [Example(one.clip, one.text) for one in examples if one.clip.seconds <= LONGEST_SECONDS]
    sample = spread(offered, max(1, int(len(offered) * ALIGNER_HOURS / epoch_hours(offered))))
    settings = TrainSettings(method="probe", tuned_layers=0, precision=given.settings.precision)
    task = replace(given.task, hours=epoch_hours(sample), continuing=False)
    recipe = resolve_recipe(settings, start.pretrained, given.precision, task)
    letters = Vocabulary(sorted(set().union(*(example.text for example in offered))))
    torch.manual_seed(training.seed)
    built = replace(recipe, precision=processes.inference_precision(recipe.precision))
    aligner = build_model(start.pretrained, training.lang, built, letters, processes.device)
    sample, _ = usable(sample, aligner, settings)
    if not sample:
        return None
    aligner.use_texts({training.lang: letters.units})
    replace(training, valid=[], curve=[], augment=Augmenter()).fit(aligner, sample, recipe, fresh=True)
    aligner.max_seconds = LONGEST_SECONDS
    return aligner


def _pieces(model: SpeechModel, aligner: SpeechModel, clip: Clip, output: Output) -> list[Piece]:
    assert aligner.alphabet
    text, log_probs = clip.reference, ctc_log_probs(output)
    reading = aligner.alphabet.decode(log_probs.argmax(-1).tolist())
    if (count_errors([text], [reading]).rate or 0.0) > WORST_CER:
        return []
    frames = label_frames(log_probs, aligner.labels(text), aligner.alphabet.blank)
    if frames is None or len(frames) != len(text):
        return []
    times = np.rint((frames + np.array([0, 1])) * output.frame_seconds * SAMPLE_RATE).astype(int).tolist()

    def split(first: int, end: int, start: int, stop: int) -> Iterator[Piece]:
        """Of the letters from `first` to `end`, in the samples from `start` to `stop`."""
        places = [] if _fits(model, text[first:end], stop - start) else _cutting_places(text, first, end)
        if not places:
            yield text[first:end], start, stop
            return

        def merit(place: tuple[int, int]) -> tuple[bool, int]:
            pause_start, pause_end = times[place[0] - 1][1], times[place[1]][0]
            return abs(pause_start + pause_end - start - stop) < (stop - start) / 2, pause_end - pause_start

        before, after = max(places, key=merit)
        middle = (times[before - 1][1] + times[after][0]) // 2
        yield from split(first, before, start, middle)
        yield from split(after, end, middle, stop)

    return list(split(0, len(text), 0, clip.samples))


def _cutting_places(text: str, first: int, end: int) -> list[tuple[int, int]]:
    """Where one piece may end and the next begin: at spaces, or where there are none before any letter."""
    inside = range(first + 1, end)
    spaces = [(at, at + 1) for at in inside if text[at] == " "]
    return spaces or [(at, at) for at in inside if not unicodedata.category(text[at]).startswith("M")]
