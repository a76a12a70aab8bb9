"""The training loop: updates, validations and checkpoints, from wherever the last run stopped."""

import math
import signal
import sys
import time
from contextlib import closing
from typing import Any, NamedTuple, NoReturn, cast

from torch import Tensor

from allograph.core.console import progress, say
from allograph.core.errors import UserError
from allograph.models.devices.faults import check_disk, deferred_signals
from allograph.models.log import Validated
from allograph.training.checkpoints import Checkpoints, CurvePoint, Progress, Weights
from allograph.training.loader import Loader, Update
from allograph.training.optimizers import lr_share, state_bytes
from allograph.training.sampler import Sampler
from allograph.training.stepper import Stepper
from allograph.training.trackers import Trackers
from allograph.training.validation import Validator

SECONDS_BETWEEN_SAVES = 300
# On a CPU, saving this many trained weights costs less than an update, so it is also done at every validation.
MOST_WEIGHTS_SAVED_OFTEN = 5_000_000
# The best weights wait in the host's memory for the next save, unless there are more of them than this.
MOST_WEIGHTS_HELD = 400_000_000
# Reading a loss makes the host wait for a GPU, which then idles while the next step is queued.
STEPS_BETWEEN_READS = {"cuda": 10, "xpu": 10}


class _Unread(NamedTuple):
    """A step whose loss and gradient norm are still on the device."""

    loss: Tensor
    norm: Tensor
    labels: int
    clips: str


class Loop:
    def __init__(
        self,
        stepper: Stepper,
        sampler: Sampler,
        loader: Loader,
        validate: Validator,
        saved: Checkpoints,
        trackers: Trackers,
    ) -> None:
        self.stepper, self.sampler, self.loader = stepper, sampler, loader
        self.validate, self.saved, self.trackers = validate, saved, trackers
        self.recipe, self.settings, self.processes = stepper.recipe, stepper.recipe.settings, stepper.processes
        self.total = self.recipe.total_steps(len(sampler))
        self.progress = Progress()
        self.weight_count = sum(weight.numel() for weight in stepper.weights)
        self.unsaved: dict[int, Weights] = {}
        self.unread: list[_Unread] = []
        self.last_save = time.monotonic()

    def run(self) -> Progress:
        """Train to the end, and leave the kept weights in the main process's model, which may be trained again."""
        with closing(self.stepper):
            self._resume()
            if not self._finished():
                # A new checkpoint is whole before the old one goes.
                per_weight = 4 * (self.settings.average + 2) + 2 * state_bytes(self.recipe)
                check_disk(self.saved.folder, per_weight * self.weight_count)
                self._train()
            if self.processes.is_main:
                kept = self.saved.mean_weights(self.progress.kept_steps)
                self.stepper.inference_model.load_state_dict(kept, strict=False)
        if self.progress.step < self.total:
            say(f"Stopped early: no better {self.settings.best_by} in {self.recipe.patience} validations.")
        return self.progress

    def _resume(self) -> None:
        self.processes.wait()
        if checkpoint := self.saved.load():
            self.progress = checkpoint.progress
        if len(set(self.processes.gather([self.progress.step]))) > 1:
            raise UserError("Only some machines can see the checkpoint. Point ALLOGRAPH_CACHE at a folder they share.")
        if checkpoint:
            if checkpoint.optimizer:
                self.stepper.restore(checkpoint.weights[self.progress.step], checkpoint.optimizer)
            say(f"Continuing from step {self.progress.step} of {self.total}")

    def _train(self) -> None:
        state = self.progress
        updates = self.loader.updates(self.sampler, state.step, self.total, self.stepper.share)
        with deferred_signals() as signals, closing(updates):
            for update in progress(updates, "Training", self.total - state.step, "step"):
                stop_signal, overdue = self._step(update, signals)
                if validates := self._validation_is_due():
                    self._record()
                if stop_signal or overdue or self._finished() or self._save_is_due(validates):
                    self._save()
                elif validates and self.validate and state.step in state.kept_steps:
                    self._hold_weights()
                if stop_signal:
                    say(f"Stopped at step {state.step} of {self.total}, and saved. Run the same command to continue.")
                    sys.exit(128 + stop_signal)
                if self._finished():
                    break

    def _step(self, update: Update, signals: list[int]) -> tuple[int, bool]:
        """Returns the signal that any process got, and whether any finds a save overdue, so that all act together."""
        state, lr = self.progress, self._lr(self.progress.step)
        loss = self.stepper.gradients(state.step, update)
        clips = ", ".join(pick.example.clip.id for pick in update.picks[:4])
        self.unread.append(_Unread(loss, self.stepper.clip(), update.labels, clips))
        state.step += 1
        logs, stop, overdue = self.trackers.wants(state.step), False, False
        # Whatever is validated or saved has been checked first.
        due = logs or self._validation_is_due() or self._save_is_due(False)
        if due or len(self.unread) >= STEPS_BETWEEN_READS.get(self.processes.device.type, 1):
            per_label, norm, stop, overdue = self._read(bool(signals))
            if logs:
                values = {"train/loss": per_label, "train/lr": lr, "train/norm_before_clipping": norm}
                self.trackers.log_step(state.step, self.stepper.model, values)
        self.stepper.apply(lr)
        return (max(signals, default=signal.SIGTERM) if stop else 0), overdue

    def _read(self, signalled: bool) -> tuple[float, float, bool, bool]:
        """Check and count the unread steps. Gives the last one's loss per label and norm, and the two shared flags."""
        state, unread, self.unread = self.progress, self.unread, []
        overdue = time.monotonic() - self.last_save > SECONDS_BETWEEN_SAVES
        on_device = [value for step in unread for value in (step.loss, step.norm)]
        *values, stop, late = self.stepper.totals(on_device, [signalled, overdue])
        numbers = range(state.step - len(unread) + 1, state.step + 1)
        for number, step, loss, norm in zip(numbers, unread, values[::2], values[1::2], strict=True):
            # fp16 overflows now and then by design, and its loss scaler skips that step.
            if not math.isfinite(loss) or not (math.isfinite(norm) or self.recipe.precision == "fp16"):
                self._diverged(f"The loss or its gradient is not finite at step {number} (clips: {step.clips}).")
            state.loss_sum += loss
            state.labels_seen += step.labels
        return values[-2] / max(1, unread[-1].labels), values[-1] / self.processes.count, bool(stop), bool(late)

    def _lr(self, step: int) -> float:
        return self.recipe.lr * lr_share(self.settings.schedule, step, self.recipe.warmup_steps, self.total)

    def _diverged(self, cause: str) -> NoReturn:
        precision = "" if self.recipe.precision == "fp32" else ", or use train.precision: fp32"
        raise UserError(
            f"{cause} Lower train.lr (now {self.recipe.lr:g}), or raise train.warmup_steps{precision}. "
            "Training then starts afresh, since its updates change."
        )

    def _finished(self) -> bool:
        patience = self.recipe.patience or math.inf
        return self.progress.step >= self.total or self.progress.validations_since_best >= patience

    def _validation_is_due(self) -> bool:
        step = self.progress.step
        return step % (self.recipe.eval_steps or len(self.sampler)) == 0 or step == self.total

    def _record(self) -> None:
        state = self.progress
        epoch, loss = state.step / len(self.sampler), state.loss_sum / max(1, state.labels_seen)
        point = CurvePoint(step=state.step, epoch=epoch, lr=self._lr(state.step - 1), train_loss=loss)
        state.loss_sum, state.labels_seen = 0.0, 0
        line = f"Epoch {epoch:.3g} of {self.total / len(self.sampler):.3g}: loss {loss:.3f}"
        if self.validate:
            scores = self._validate()
            point |= cast(Any, {f"valid_{name}": value for name, value in scores.items() if value is not None})
            line += f", valid CER {scores['cer']:.3f}, WER {scores['wer']:.3f}"
        state.curve.append(point)
        say(line)

    def _validate(self) -> Validated:
        state = self.progress
        with self.stepper.inference():
            validation = self.validate()
        scores = validation.scores
        if not math.isfinite(scores["loss"] or 0):
            self._diverged(f"The validation loss is not finite at step {state.step}.")
        self.trackers.log_validation(state.step, validation)
        state.best = sorted([*state.best, (rank(scores, self.settings.best_by), state.step)])[: self.settings.average]
        state.validations_since_best += 1
        if state.kept_steps[0] == state.step:
            state.best_scores, state.best_hypotheses, state.validations_since_best = scores, validation.hypotheses, 0
        self.unsaved = {step: weights for step, weights in self.unsaved.items() if step in state.kept_steps}
        return scores

    def _save_is_due(self, validated: bool) -> bool:
        state, every = self.progress, self.settings.save_steps
        if every and state.step % every == 0:
            return True
        if validated and self.processes.device.type == "cpu" and self.weight_count <= MOST_WEIGHTS_SAVED_OFTEN:
            return True
        too_many = self.weight_count * self.settings.average > MOST_WEIGHTS_HELD
        return validated and too_many and state.step in state.kept_steps

    def _hold_weights(self) -> None:
        """Every process has to ask for sharded weights, and the main one keeps them."""
        weights = self.stepper.trained_weights(copied=True)
        if self.processes.is_main:
            self.unsaved[self.progress.step] = weights

    def _save(self) -> None:
        """The last save keeps only the chosen weights, so that a kill in what follows training repeats none of it."""
        state, ended = self.progress, self._finished()
        new, self.unsaved = self.unsaved, {}
        if not ended or state.step in state.kept_steps:
            new[state.step] = self.stepper.trained_weights()
        optimizer = None if ended else self.stepper.optimizer_state()
        if self.processes.is_main:
            self.saved.save(state, new, optimizer)
        self.processes.wait()
        self.last_save = time.monotonic()


def rank(scores: Validated, by: str) -> list[float]:
    """Ties go to the lower CER and then loss: WER stays at 1 in unspaced scripts, and CER does while CTC is blank."""
    values = (cast(float | None, scores.get(name)) for name in (by, "cer", "loss"))
    return [math.inf if value is None else value for value in values]
