"""Optional logging to TensorBoard and Weights & Biases, through Accelerate."""

import html
import importlib.util
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from allograph.core.cache import cache_root
from allograph.core.errors import UserError
from allograph.models.devices.processes import unsharded
from allograph.training.validation import Validation

STEPS_BETWEEN_LOGS = 10
PREDICTIONS_SHOWN = 50


def tracker_options(names: Sequence[str]) -> dict[str, Any]:
    """The arguments that make an Accelerator log. Accelerate itself would skip a missing tracker in silence."""
    for name in names:
        if importlib.util.find_spec(name) is None:
            raise UserError(f"train.trackers has {name}, which is not installed. Run `pip install {name}`.")
    return {"log_with": list(names), "project_dir": str(cache_root().parent / "logs")} if names else {}


class Trackers:
    def __init__(self, accelerator: Any, name: str, settings: Mapping[str, Any], public: bool) -> None:
        self.accelerator = accelerator
        self.shows_transcripts = public or settings["track_transcripts"]
        self.names = settings["trackers"]
        if self.names:
            flat = {key: value if isinstance(value, int | float) else str(value) for key, value in settings.items()}
            # One id for one fingerprint, so that a resumed run continues its curves.
            wandb = {"dir": accelerator.project_dir, "name": name, "id": name, "resume": "allow"}
            Path(accelerator.project_dir).mkdir(parents=True, exist_ok=True)
            accelerator.project_configuration.logging_dir = f"{accelerator.project_dir}/{name}"
            accelerator.init_trackers("allograph", flat, {"wandb": wandb})

    def wants(self, step: int) -> bool:
        return bool(self.names) and (step == 1 or step % STEPS_BETWEEN_LOGS == 0)

    def log_step(self, step: int, model: torch.nn.Module, values: Mapping[str, float]) -> None:
        """Call while the gradients are still there."""
        weights = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        gradients = {name: weight.grad for name, weight in weights.items() if weight.grad is not None}
        self.accelerator.log(
            {**values, **_norms("parameter_norm", weights), **_norms("gradient_norm", gradients)}, step
        )

    def log_validation(self, step: int, validation: Validation) -> None:
        if not self.names:
            return
        scores = {f"valid/{name}": value for name, value in validation.scores.items() if value is not None}
        self.accelerator.log(scores, step)
        if not self.shows_transcripts:
            return
        rows = list(map(list, zip(validation.references, validation.hypotheses, strict=True)))[:PREDICTIONS_SHOWN]
        for tracker in self.accelerator.trackers if self.accelerator.is_main_process else []:
            if tracker.name == "wandb":
                tracker.log_table("predictions", columns=["reference", "hypothesis"], data=rows, step=step)
            else:
                cells = (
                    "|".join(re.sub(r"([|*_`\[\]\\])", r"\\\1", html.escape(text)) for text in row) for row in rows
                )
                tracker.writer.add_text("predictions", "\n".join(["reference|hypothesis", "-|-", *cells]), step)

    def close(self) -> None:
        for tracker in self.accelerator.trackers:
            tracker.finish()


def _norms(kind: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, float]:
    squares: dict[str, float] = {}
    for name, tensor in tensors.items():
        layer = re.match(r".*?\.\d+(?=\.)|.*(?=\.)|.*", name.removeprefix("network."))
        value = float(unsharded(tensor.detach().float().norm())) ** 2
        for key in (f"{kind}/all", f"{kind}/{layer[0] if layer else name}"):
            squares[key] = squares.get(key, 0.0) + value
    return {key: value**0.5 for key, value in squares.items()}
