"""Train a network through its phases, each a resumable run of the loop, and keep the weights that valid prefers."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from torch import Tensor

from allograph.audio.augmentation import Augmenter, View, perturbed_copies
from allograph.core.console import say, warn
from allograph.corpus.clips import Clip
from allograph.inference.engine import Engine
from allograph.models.devices.processes import Processes
from allograph.models.interface import SpeechModel
from allograph.models.log import Validated
from allograph.models.recipe import Recipe
from allograph.training.checkpoints import checkpoints_of, deciding, fingerprint
from allograph.training.loader import Loader
from allograph.training.loop import Loop, rank
from allograph.training.sampler import Example, Sampler, spread
from allograph.training.stepper import Stepper
from allograph.training.trackers import Trackers
from allograph.training.validation import Validator, sure_gain, validation_clips

# A new output layer starts from the statistics of this many clips' features, and of this many texts.
CLIPS_TO_CALIBRATE, TEXTS_TO_CALIBRATE = 48, 2000


class Outcome(NamedTuple):
    """Of the phase whose weights the model has."""

    best_step: int
    scores: Validated
    hypotheses: list[str]
    """For the clips that training validates on."""
    losses: list[float]
    """The training loss per label up to each validation."""


@dataclass
class Training:
    """What the phases of one run share. Their checkpoints stay until `kept` closes, so a kill repeats none of them."""

    clips: Sequence[Clip]
    """The whole corpus."""
    valid: Sequence[Clip]
    """The valid clips that no ancestor of the model trained on."""
    lang: str
    seed: int
    normalize: bool
    augment: Augmenter
    processes: Processes
    kept: ExitStack
    key: str
    """Names all that has been done to the weights so far."""
    public: bool = False
    """Whether anyone can get the corpus."""
    lm_text: str = ""
    """A digest of the language model's further text."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    steps: int = 0
    epochs: float = 0.0

    def fit(self, model: SpeechModel, examples: Sequence[Example], recipe: Recipe, fresh: bool) -> Outcome:
        """Leave the best weights on every process. `fresh` is false for a model that has been trained before."""
        by = recipe.settings.best_by
        best: Outcome | None = None
        for phase in self.ready(model).phases(recipe, fresh):
            loader = Loader(self.ready(phase.model), examples, self.augment, self.normalize, self.processes.device)
            loader.draws_recur = not recipe.fine_tunes
            if fresh and not best:
                _calibrate(loader, examples)
            before = dict(trained_weights(model)) if best else {}
            if phase.title:
                say(phase.title)
            outcome = self._run(loader, examples, phase.recipe)
            if best and best.scores and self._did_harm(best, outcome, by):
                say("That did worse on valid, so the weights are kept as they were before it.")
                model.load_state_dict(before, strict=False)
            else:
                best = outcome
        assert best
        return best

    def ready(self, model: SpeechModel) -> SpeechModel:
        """The model, where and as it has to be to transcribe."""
        return model.to(self.processes.inference_device).eval()

    def engine(self, model: SpeechModel) -> Engine:
        return Engine(self.ready(model), self.normalize, cache=True)

    def sampler(self, examples: Sequence[Example], recipe: Recipe) -> Sampler:
        settings = recipe.settings
        seconds = recipe.batch_seconds * settings.accumulation
        clips = settings.batch_size and settings.batch_size * settings.accumulation
        views = [View(speed, noise) for speed in recipe.speeds for noise in range(2 if settings.noise else 1)]
        views += perturbed_copies(recipe.copies)
        # Each draw costs a probe a pass of its encoder, which is most of its work.
        draws = 0 if not self.augment.plugin else math.inf if recipe.fine_tunes else settings.augment_draws
        return Sampler(examples, seconds, clips, self.seed, views, self.processes.fixed_shapes, draws)

    def _did_harm(self, before: Outcome, after: Outcome, by: str) -> bool:
        """A later phase is nearly always the better, so a small valid split must be clear that it is not."""
        if by == "loss" or before.scores.get(by) == after.scores.get(by):
            return rank(before.scores, by) < rank(after.scores, by)
        references = [clip.reference for clip in validation_clips(self.valid, self.lang)]
        return sure_gain(references, after.hypotheses, before.hypotheses, [by]) > 0

    def _run(self, loader: Loader, examples: Sequence[Example], recipe: Recipe) -> Outcome:
        """One phase. Steps and epochs are counted on from the last."""
        model, processes, sampler = loader.model, self.processes, self.sampler(examples, recipe)
        if max(sampler.sizes) < processes.count:
            warn(f"No batch has a clip for each of the {processes.count} processes. Raise train.batch_seconds.")
        recipe = recipe.scheduled_for(len(sampler))
        settings = recipe.resolved()
        size = f"{settings['batch_size']} clips" if settings["batch_size"] else f"up to {recipe.batch_seconds:g} s"
        say(f"{recipe.total_steps(len(sampler)):,} updates, with batches of {size} and a peak rate of {recipe.lr:.2g}")
        self.key = fingerprint(
            [self.key, self.lang, self.seed, self.normalize, self.augment.key, deciding(settings)],
            _digest(f"{example.name} {example.clip.lang} {example.repeats} {example.text}" for example in examples),
            _digest(f"{clip.digest} {clip.lang} {clip.reference}" for clip in self.valid),
        )
        checkpoints = self.kept.enter_context(checkpoints_of(self.key, processes.is_main, self.lm_text))
        validate = Validator(self.engine(model), validation_clips(self.valid, self.lang), processes)
        stepper = Stepper(model, recipe, self.seed + self.steps, processes)
        trackers = Trackers(stepper.accelerator, f"{self.lang}-{recipe.method}-{self.key[:8]}", settings, self.public)
        try:
            done = Loop(stepper, sampler, loader, validate, checkpoints, trackers).run()
        finally:
            trackers.close()
        self._share_weights(self.ready(model))

        scores, hypotheses = done.best_scores, done.best_hypotheses
        if len(done.kept_steps) > 1:
            scores, _, hypotheses = validate()
            say(f"The mean of the {len(done.kept_steps)} best checkpoints has a valid CER of {scores['cer']:.3f}.")
        outcome = Outcome(self.steps + done.kept_steps[0], scores, hypotheses, [at["train_loss"] for at in done.curve])
        for point in done.curve:
            self.curve.append({**point, "step": self.steps + point["step"], "epoch": self.epochs + point["epoch"]})
        self.steps, self.epochs = self.steps + done.step, self.epochs + done.step / len(sampler)
        return outcome

    def _share_weights(self, model: SpeechModel) -> None:
        """Give every process the main one's, a tensor at a time to bound the memory that takes."""
        for name, weight in trained_weights(model) if self.processes.count > 1 else ():
            shared = self.processes.gather([weight] if self.processes.is_main else [])[0]
            model.get_parameter(name).data.copy_(shared)


def trained_weights(model: SpeechModel) -> Iterator[tuple[str, Tensor]]:
    """Copies, on the host."""
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            yield name, weight.detach().to("cpu", copy=True)


def _calibrate(loader: Loader, examples: Sequence[Example]) -> None:
    def inputs() -> Iterator[Tensor]:
        yield from loader.frames(spread(examples, CLIPS_TO_CALIBRATE))

    model, sample = loader.model, spread(examples, TEXTS_TO_CALIBRATE)
    frames = [example.samples // model.input_hop for example in sample]
    model.calibrate(inputs(), frames, [model.labels(example.text) for example in sample])


def _digest(lines: Iterable[str]) -> str:
    hashed = hashlib.sha256()
    for line in lines:
        hashed.update(f"{line}\n".encode())
    return hashed.hexdigest()
