"""What a killed run continues from. It lives in the cache, because DVC deletes a stage's outputs before it runs."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import torch
from filelock import FileLock, Timeout

from allograph.core import cache
from allograph.core.console import say, warn
from allograph.core.storage import digest, replacing
from allograph.models.feature_cache import stage_script
from allograph.models.log import Validated

KIND = "checkpoints"
_STATE = "state.pt"
_FINISHED = "finished.txt"
# Two runs of two phases each.
FINISHED_KEPT = 4
_NOT_DECIDING = ("gradient_checkpointing", "save_steps", "trackers", "track_transcripts", "lm_text", "accumulation")

Weights = dict[str, torch.Tensor]


class CurvePoint(TypedDict):
    step: int
    epoch: float
    lr: float
    train_loss: float
    valid_loss: NotRequired[float]
    valid_cer: NotRequired[float]
    valid_wer: NotRequired[float]


@dataclass
class Progress:
    """All that a checkpoint holds besides weights and the optimiser."""

    step: int = 0
    loss_sum: float = 0.0
    labels_seen: int = 0
    curve: list[CurvePoint] = field(default_factory=list)
    best: list[tuple[list[float], int]] = field(default_factory=list)
    """The rank and step of each validation whose weights are kept, the best first."""
    best_scores: Validated = field(default_factory=Validated)
    best_hypotheses: list[str] = field(default_factory=list)
    validations_since_best: int = 0

    @property
    def kept_steps(self) -> list[int]:
        """The steps whose weights make the model if training ends now. With no validation, that is the last."""
        return [step for _, step in self.best] or [self.step]


class OptimizerState(TypedDict):
    moments: dict[int, dict[str, Any]]
    scaler: dict[str, Any] | None


class Checkpoint(NamedTuple):
    progress: Progress
    weights: dict[int, Weights]
    """By step: the latest and the best."""
    optimizer: OptimizerState | None
    """None once training has ended, when only the weights that it chose are kept."""


def fingerprint(*parts: Any) -> str:
    """A name for a run's data and settings, and for the code that trains on them."""
    code = cache.code_digest("allograph.training.phases", "allograph.training.start")
    return digest(parts, code, stage_script())


def deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The resolved settings that decide the updates. A run in which only others have changed keeps its checkpoint."""
    kept = {name: value for name, value in settings.items() if name not in _NOT_DECIDING}
    for size in ("batch_seconds", "batch_size"):
        kept[size] = kept[size] and float(kept[size] * settings["accumulation"])
    if kept["batch_size"]:
        del kept["batch_seconds"]
    return kept


class Checkpoints:
    """One state, and the files of weights that it names. Each file is replaced whole or not at all."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def load(self) -> Checkpoint | None:
        if not (self.folder / _STATE).is_file():
            return None
        try:
            state = self._read(_STATE)
            weights = {step: self.weights(step) for step in state["steps"]}
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
            warn(f"The checkpoint in {self.folder} is damaged, so training starts again.")
            return None
        return Checkpoint(Progress(**state["progress"]), weights, state["optimizer"])

    def save(self, progress: Progress, new: Mapping[int, Weights], optimizer: OptimizerState | None) -> None:
        """`new` has the weights that are not on disk yet, by step."""
        steps = sorted({*progress.kept_steps, progress.step} if optimizer else progress.kept_steps)
        for step, weights in new.items():
            self._write(_weights_file(step), weights)
        self._write(_STATE, {"progress": asdict(progress), "steps": steps, "optimizer": optimizer})
        for path in [*self.folder.glob(_weights_file("*")), *self.folder.glob(".*.tmp")]:
            if path.name not in map(_weights_file, steps):
                # Windows keeps a file that is still mapped. A later save takes it.
                with suppress(PermissionError):
                    path.unlink()

    def weights(self, step: int) -> Weights:
        return self._read(_weights_file(step))

    def mean_weights(self, steps: Sequence[int]) -> Weights:
        saved = [self.weights(step) for step in steps]
        return {name: torch.stack([one[name] for one in saved]).mean(0) for name in saved[0]} if saved[1:] else saved[0]

    def _read(self, name: str) -> dict[str, Any]:
        return torch.load(self.folder / name, map_location="cpu", weights_only=True, mmap=True)

    def _write(self, name: str, content: Mapping[str, Any]) -> None:
        with replacing(self.folder / name) as temporary, temporary.open("wb") as file:
            torch.save(content, file)
            file.flush()
            os.fsync(file.fileno())


def _weights_file(step: int | str) -> str:
    return f"weights-{step}.pt"


@contextmanager
def checkpoints_of(name: str, owner: bool, lm_text: str = "") -> Iterator[Checkpoints]:
    """The checkpoints of one phase. `owner` is the one process that writes, and `lm_text` a digest of that text.

    The weights of the last few finished phases stay, so that another text for the language model trains nothing.
    Any other repeat trains again, since whoever forces one wants to see that it gives the same.
    """
    root = cache.cache_root() / KIND
    if not owner:
        yield Checkpoints(root / name)
        return
    root.mkdir(parents=True, exist_ok=True)
    lock = FileLock(root / f"{name}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        say("The same training is running elsewhere. Waiting for it to end.")
        lock.acquire()
    try:
        finished = root / name / _FINISHED
        if finished.is_file() and finished.read_text(encoding="utf-8") == lm_text:
            cache.remove(root / name)
        folder = cache.entry(KIND, name)
        cache.remove_idle(KIND)
        yield Checkpoints(folder)
        finished.write_text(lm_text, encoding="utf-8")
        # Another run may be removing some of these.
        with suppress(FileNotFoundError):
            for old in sorted(root.glob(f"*/{_FINISHED}"), key=os.path.getmtime)[:-FINISHED_KEPT]:
                cache.remove(old.parent)
    finally:
        lock.release()
