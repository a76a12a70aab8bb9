"""A training's phases, each a resumable run of the loop, and what they leave in the model."""

import csv
import gc
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torch import Tensor

from allograph.audio.augmentation import CLEAN, Augmenter
from allograph.audio.prepared import PreparedAudio
from allograph.core.console import warn
from allograph.core.roles import Role
from allograph.core.storage import write_text
from allograph.corpus.clips import Clip
from allograph.inference.engine import Engine
from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import SpeechModel
from allograph.models.probe.model import Probe
from allograph.models.recipe import Recipe
from allograph.text.references import Reference
from allograph.training.batching import Plan
from allograph.training.examples import Example
from allograph.training.loop import Loop
from allograph.training.resume import Progress, checkpoints_of, deciding, fingerprint
from allograph.training.stepper import Stepper
from allograph.training.trackers import Trackers
from allograph.training.validation import Validator, validation_texts

CURVE_COLUMNS = ["step", "epoch", "train_loss", "valid_loss", "valid_cer", "valid_wer", "lr"]


class Fitting:
    """Every phase's checkpoints stay until `kept` closes, so a kill in a later one does not repeat the earlier."""

    def __init__(
        self,
        audio: PreparedAudio,
        references: Mapping[str, Reference],
        augment: Augmenter,
        processes: Processes,
        kept: ExitStack,
        lang: str,
        seed: int,
        start_key: str,
        clips: Sequence[Clip],
        normalize: bool,
    ) -> None:
        self.clips, self.normalize = clips, normalize
        """The clips are in the order of `audio`."""
        self.audio, self.references, self.augment, self.processes = audio, references, augment, processes
        self.kept, self.lang, self.seed = kept, lang, seed
        self.key = start_key
        """Names all that has been done to the weights so far."""
        self.curve: list[dict[str, Any]] = []
        self.steps, self.epochs = 0, 0.0

    def features(self, model: SpeechModel) -> FeatureCache:
        return FeatureCache(model.to(self.processes.inference_device).eval(), self.audio, self.augment)

    def engine(self, model: SpeechModel) -> Engine:
        return Engine(model.to(self.processes.inference_device).eval(), self.normalize, cache=True)

    def plan(self, examples: Sequence[Example], recipe: Recipe) -> Plan:
        settings = recipe.settings
        clips = settings.batch_size and settings.batch_size * settings.accumulation
        return Plan(examples, recipe.batch_seconds * settings.accumulation, clips, self.seed, self.processes.is_xla)

    def run(self, model: SpeechModel, examples: Sequence[Example], recipe: Recipe) -> Progress:
        """Train, and leave the best weights in the main process's model. Steps are counted on from the last phase."""
        audio, processes = self.audio, self.processes
        features, plan = self.features(model), self.plan(examples, recipe)
        if max(plan.sizes) < processes.count:
            warn(f"No batch has a clip for each of the {processes.count} processes. Raise train.batch_seconds.")
        recipe = recipe.scheduled_for(len(plan))
        features.fill(processes.share([(index, CLEAN) for index in audio.with_role(Role.SELECT)]))
        processes.wait()
        if isinstance(model, Probe) and model.top:
            # Every clip is cached by now, and tuning needs the frozen layers' memory. Cycles keep them until gc runs.
            model.parts.unload()
            gc.collect()
        valid = validation_texts(audio, self.references, self.lang)
        validate = Validator(self.engine(model), [self.clips[index] for index in valid], processes)
        settings = recipe.resolved()
        self.key = fingerprint(
            [self.key, self.lang, self.seed, self.augment.key, deciding(settings)],
            [(audio.digests[example.index], example.labels, example.lang, example.repeats) for example in examples],
            [(audio.digests[index], text) for index, text in valid.items()],
        )
        checkpoints = self.kept.enter_context(checkpoints_of(self.key, processes.is_main))
        most_labels = max(len(example.labels) for example in examples)
        stepper = Stepper(features, recipe, self.seed + self.steps, most_labels, processes)
        trackers = Trackers(stepper.accelerator, f"{self.lang}-{recipe.method}-{self.key[:8]}", settings)
        try:
            done = Loop(stepper, plan, validate, checkpoints, trackers).run()
        finally:
            trackers.close()
        model.to(processes.inference_device).eval()

        for row in done.curve:
            self.curve.append({**row, "step": self.steps + row["step"], "epoch": self.epochs + row["epoch"]})
        done.best_step = self.steps + (done.best_step or done.step)
        self.steps, self.epochs = self.steps + done.step, self.epochs + done.step / len(plan)
        return done

    def share_weights(self, model: SpeechModel) -> None:
        """Give every process the main one's, a tensor at a time to bound the memory that takes."""
        for name, weight in trained_weights(model) if self.processes.count > 1 else ():
            shared = self.processes.gather([weight] if self.processes.is_main else [])[0]
            model.get_parameter(name).data.copy_(shared)


def trained_weights(model: SpeechModel) -> Iterator[tuple[str, Tensor]]:
    """Copies, on the host."""
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            yield name, weight.detach().to("cpu", copy=True)


def write_curve(path: Path, curve: Sequence[Mapping[str, Any]]) -> None:
    table = io.StringIO()
    writer = csv.DictWriter(table, CURVE_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for row in curve:
        writer.writerow({name: value if name == "step" else f"{value:.5g}" for name, value in row.items()})
    write_text(path, table.getvalue())
