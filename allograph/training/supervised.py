"""Learn from transcribed clips: in one phase, or for a probe its head and then its top layers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import SpeechModel
from allograph.models.probe.model import Probe
from allograph.models.recipe import Recipe
from allograph.training.examples import Example, Target, prepare_examples
from allograph.training.fitting import Fitting, trained_weights
from allograph.training.resume import Progress

CLIPS_TO_CALIBRATE = 1000


@dataclass(frozen=True)
class Fitted:
    examples: list[Example]
    left_out: dict[str, int]
    progress: Progress
    """Of the phase whose weights the model has."""


def fit(fitting: Fitting, model: SpeechModel, targets: Mapping[int, Target], recipe: Recipe, fresh: bool) -> Fitted:
    """`fresh` is false for a model that has been trained before."""
    features = fitting.features(model)
    examples, left_out = prepare_examples(features, targets, recipe, fitting.processes)
    if not examples:
        reasons = "; ".join(f"{count} with {reason}" for reason, count in left_out.items()) or "the split is empty"
        raise UserError(
            f"No training clip can be used ({reasons}). Cut the recordings into shorter clips, check that "
            "transcripts match their audio (`allograph check`), or relax the limits named."
        )
    for reason, count in left_out.items():
        warn(f"Left out of training: {count} of {len(targets)} clips ({reason}).")
    model.use_languages(_labels_by_language(examples, fitting.lang))

    if not (isinstance(model, Probe) and model.top):
        if fresh or not isinstance(model, Probe):
            _calibrate(features, examples)
        return Fitted(examples, left_out, fitting.run(model, examples, recipe))
    if not fresh:
        return Fitted(examples, left_out, fit_again(fitting, model, examples, recipe))

    head = model.head_alone()
    above = fitting.features(head)
    above.fill(fitting.processes.share([(example.index, view) for example in examples for view in example.frames]))
    fitting.processes.wait()
    _calibrate(above, examples)
    first = fitting.run(head, examples, recipe)
    fitting.share_weights(model)
    before = dict(trained_weights(model))
    say(f"Tuning the top {recipe.tuned_layers} layers")
    second = fit_again(fitting, model, examples, recipe)
    by = recipe.settings.best_by
    if first.best_scores and (first.best_scores[by] or 0) < (second.best_scores[by] or 0):
        say(f"Tuning did not lower the valid {by}, so the layers are kept as they were.")
        model.load_state_dict(before, strict=False)
        return Fitted(examples, left_out, first)
    return Fitted(examples, left_out, second)


def fit_again(fitting: Fitting, model: SpeechModel, examples: Sequence[Example], recipe: Recipe) -> Progress:
    """A further phase for a model whose output layer is trained."""
    if isinstance(model, Probe) and model.top:
        recipe = recipe.for_tuning()
        model.top_lr_scale = recipe.tuned_lr / recipe.lr
    return fitting.run(model, examples, recipe)


def _labels_by_language(examples: Sequence[Example], own_lang: str) -> dict[str, set[int]]:
    labels: dict[str, set[int]] = {own_lang: set()}
    for example in examples:
        labels.setdefault(example.lang or own_lang, set()).update(example.labels)
    if not labels[own_lang]:
        # With no text of its own, a language may be written with any other's units.
        labels[own_lang] = set().union(*labels.values())
    return labels


def _calibrate(features: FeatureCache, examples: Sequence[Example]) -> None:
    sample = examples[:: len(examples) // CLIPS_TO_CALIBRATE + 1]
    inputs = (features.get(example.index, next(iter(example.frames))) for example in sample)
    frames = [sum(example.frames.values()) // len(example.frames) for example in examples]
    features.model.calibrate(inputs, frames, [example.labels for example in examples])
