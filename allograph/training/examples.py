"""The clips to train on, with their labels, and a count of those that the model cannot take."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from allograph.audio.augmentation import CLEAN, View
from allograph.audio.files import SAMPLE_RATE
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import SpeechModel
from allograph.models.recipe import Recipe


class Target(NamedTuple):
    """What a clip should be heard as."""

    text: str
    lang: str
    repeats: float = 1.0
    """How often an epoch has the clip, on average."""


@dataclass(frozen=True, slots=True)
class Example:
    index: int
    """The clip's place in the prepared audio."""
    seconds: float
    labels: list[int]
    frames: dict[View, int]
    """The length of its inputs in each view that can be trained on."""
    lang: str | None = None
    repeats: float = 1.0


def views_of(recipe: Recipe) -> list[View]:
    return [View(speed, noise) for speed in recipe.speeds for noise in range(2 if recipe.settings.noise else 1)]


def prepare_examples(
    features: FeatureCache, targets: Mapping[int, Target], recipe: Recipe, processes: Processes
) -> tuple[list[Example], dict[str, int]]:
    """`targets` are by place in the prepared audio. Also gives the number of clips left out for each reason."""
    model, audio, settings = features.model, features.audio, recipe.settings
    left_out: Counter[str] = Counter()
    labelled = {}
    for index, target in targets.items():
        labels = model.labels(target.text)
        if len(labels) < settings.min_label_length:
            left_out["fewer labels than train.min_label_length"] += 1
        elif settings.max_label_length and len(labels) > settings.max_label_length:
            left_out["more labels than train.max_label_length"] += 1
        else:
            labelled[index] = labels

    views = views_of(recipe)
    features.fill(processes.share([(index, view) for index in labelled for view in views]))
    processes.wait()

    examples = []
    for index, labels in labelled.items():
        frames = {view: len(features.get(index, view)) for view in views}
        if reason := _refusal(model, frames, labels):
            left_out[reason] += 1
            continue
        usable = {view: length for view, length in frames.items() if not model.refusal(length, labels)}
        target = targets[index]
        examples.append(Example(index, audio.samples[index] / SAMPLE_RATE, labels, usable, target.lang, target.repeats))
    return examples, dict(sorted(left_out.items()))


def _refusal(model: SpeechModel, frames: Mapping[View, int], labels: list[int]) -> str | None:
    """A clip is judged at its own speed where that is used, so that perturbation does not change which clips are."""
    if CLEAN in frames:
        return model.refusal(frames[CLEAN], labels)
    reasons = [model.refusal(length, labels) for length in frames.values()]
    return reasons[0] if all(reasons) else None
