"""The training loop: updates, validations and checkpoints, from wherever the last run stopped."""

import itertools
import math
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any, NoReturn, cast

from allograph.core.console import progress, say
from allograph.core.errors import UserError
from allograph.models.devices.faults import deferred_signals
from allograph.models.log import Validated
from allograph.training.batching import Pick, Plan
from allograph.training.optimizers import linear_schedule
from allograph.training.resume import Checkpoints, CurvePoint, Progress, Weights
from allograph.training.stepper import Stepper
from allograph.training.trackers import Trackers
from allograph.training.validation import Validator

SECONDS_BETWEEN_SAVES = 300
# On a CPU, saving this many trained weights costs less than an update, so it is also done at every validation.
MOST_WEIGHTS_SAVED_OFTEN = 5_000_000
# The best weights wait in the host's memory for the next save, unless there are more of them than this.
MOST_WEIGHTS_HELD = 400_000_000


class Loop:
    def __init__(
        self, stepper: Stepper, plan: Plan, validate: Validator, saved: Checkpoints, trackers: Trackers
    ) -> None:
        self.stepper, self.plan, self.validate, self.saved, self.trackers = stepper, plan, validate, saved, trackers
        self.recipe, self.settings, self.processes = stepper.recipe, stepper.recipe.settings, stepper.processes
        self.total, self.warmup = self.recipe.total_steps(len(plan)), self.recipe.warmup_steps
        self.progress = Progress()
        self.weight_count = sum(weight.numel() for weight in stepper.weights)
        self.unsaved_best: dict[int, Weights] = {}

    def run(self) -> Progress:
        """Train to the end, and leave the best weights in the main process's model, which may then be trained again."""
        with closing(self.stepper):
            self._resume()
            if not self._finished():
                self._train()
            if self.processes.is_main:
                chosen = self.saved.weights(self.progress.best_step or self.progress.step)
                self.stepper.inference_model.load_state_dict(chosen, strict=False)
        if self.progress.step < self.total:
            say(f"Stopped early: no better {self.settings.best_by} in {self.recipe.patience} validations.")
        return self.progress

    def _train(self) -> None:
        state, last_save = self.progress, time.monotonic()
        updates = self.stepper.prefetching(self._updates())
        with deferred_signals() as signals:
            for update in progress(updates, "Training", self.total - state.step, "step"):
                overdue = time.monotonic() - last_save > SECONDS_BETWEEN_SAVES
                stop_signal, overdue = self._step(update, signals, overdue)
                validates = state.step % (self.recipe.eval_steps or len(self.plan)) == 0 or state.step == self.total
                if validates:
                    self._record()
                if stop_signal or overdue or self._finished() or self._save_is_due(validates):
                    self._save()
                    last_save = time.monotonic()
                elif state.best_step == state.step:
                    best = self.stepper.trained_weights(copied=True)
                    self.unsaved_best = {state.step: best} if self.processes.is_main else {}
                if stop_signal:
                    say(f"Stopped at step {state.step} of {self.total}, and saved. Run the same command to continue.")
                    sys.exit(128 + stop_signal)
                if self._finished():
                    break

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

    def _finished(self) -> bool:
        patience = self.recipe.patience or math.inf
        return self.progress.step >= self.total or self.progress.validations_since_best >= patience

    def _updates(self) -> Iterator[list[Pick]]:
        epoch, done = divmod(self.progress.step, len(self.plan))
        updates = itertools.chain.from_iterable(map(self.plan.epoch, itertools.count(epoch)))
        return itertools.islice(updates, done, done + self.total - self.progress.step)

    def _lr(self, step: int) -> float:
        return self.recipe.lr * linear_schedule(step, self.warmup, self.total)

    def _step(self, update: list[Pick], signals: list[int], overdue: bool) -> tuple[int, bool]:
        """Returns the signal that any process got, and whether any finds a save overdue, so that all act together."""
        state = self.progress
        own_loss = self.stepper.gradients(state.step, update)
        norm = self.stepper.clip()
        loss, stop_signal, late = self.stepper.totals([own_loss, max(signals, default=0), overdue])
        labels = sum(len(pick.example.labels) for pick in update)
        # fp16 overflows now and then by design, and its loss scaler skips that step.
        if not math.isfinite(loss) or not (math.isfinite(norm) or self.recipe.precision == "fp16"):
            clips = ", ".join(self.stepper.features.audio.ids[pick.example.index] for pick in update[:4])
            self._diverged(f"The loss or its gradient is not finite at step {state.step + 1} (clips: {clips}).")
        lr = self._lr(state.step)
        state.step += 1
        state.loss_sum += loss
        state.labels_seen += labels
        if self.trackers.wants(state.step):
            values = {"train/loss": loss / labels, "train/lr": lr, "train/norm_before_clipping": norm}
            self.trackers.log_step(state.step, self.stepper.model, values)
        self.stepper.apply(lr)
        return (max(signals, default=signal.SIGTERM) if stop_signal else 0), bool(late)

    def _diverged(self, cause: str) -> NoReturn:
        precision = "" if self.recipe.precision == "fp32" else ", or use train.precision: fp32"
        raise UserError(
            f"{cause} Lower train.lr (now {self.recipe.lr:g}), or raise train.warmup_steps{precision}. "
            "Training then starts afresh, since its updates change."
        )

    def _record(self) -> None:
        state = self.progress
        epoch, loss = state.step / len(self.plan), state.loss_sum / state.labels_seen
        point = CurvePoint(step=state.step, epoch=epoch, lr=self._lr(state.step - 1), train_loss=loss)
        state.loss_sum, state.labels_seen = 0.0, 0
        line = f"Epoch {epoch:.3g} of {self.total / len(self.plan):.3g}: loss {loss:.3f}"
        if self.validate:
            scores = self._validate()
            point |= cast(Any, {f"valid_{name}": value for name, value in scores.items() if value is not None})
            line += f", valid CER {scores['cer']:.3f}, WER {scores['wer']:.3f}"
        state.curve.append(point)
        say(line)

    def _validate(self) -> Validated:
        state, by = self.progress, self.settings.best_by
        with self.stepper.inference():
            validation = self.validate()
        scores = cast(Validated, validation.scores)
        if not math.isfinite(scores["loss"] or 0):
            self._diverged(f"The validation loss is not finite at step {state.step}.")
        self.trackers.log_validation(state.step, validation)
        state.validations_since_best += 1
        if not state.best_step or _rank(scores, by) < _rank(state.best_scores, by):
            state.best_step, state.best_scores, state.validations_since_best = state.step, scores, 0
            state.best_hypotheses, self.unsaved_best = validation.hypotheses, {}
        return scores

    def _save_is_due(self, validated: bool) -> bool:
        state, every = self.progress, self.settings.save_steps
        if every and state.step % every == 0:
            return True
        if validated and self.processes.device.type == "cpu" and self.weight_count <= MOST_WEIGHTS_SAVED_OFTEN:
            return True
        return state.best_step == state.step and self.weight_count > MOST_WEIGHTS_HELD

    def _save(self) -> None:
        """The last save keeps only the chosen weights, so that a kill in what follows training repeats none of it."""
        state, ended = self.progress, self._finished()
        new, self.unsaved_best = self.unsaved_best, {}
        if not ended or state.best_step in (0, state.step):
            new[state.step] = self.stepper.trained_weights()
        optimizer = None if ended else self.stepper.optimizer_state()
        if self.processes.is_main:
            self.saved.save(state, new, optimizer)
        self.processes.wait()


def _rank(scores: Validated, by: str) -> list[float]:
    """Ties go to the lower CER and then loss: WER stays at 1 in unspaced scripts, and CER does while CTC is blank."""
    values = (cast(float | None, scores.get(name)) for name in (by, "cer", "loss"))
    return [math.inf if value is None else value for value in values]
