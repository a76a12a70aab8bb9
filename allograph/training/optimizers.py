"""Optimisers and learning-rate schedules."""

import math
import numbers
from typing import Any

import torch
from torch.optim.adamw import adamw

from allograph.core.plugin import Plugin, plugin_with
from allograph.models.interface import SpeechModel
from allograph.models.recipe import Recipe

# As in wav2vec 2.0's fine-tuning: the share of the run at the peak rate, and the share of that rate at the end.
HELD_SHARE, FINAL_SHARE = 0.4, 0.05


class Bf16AdamW(torch.optim.AdamW):
    """AdamW that computes in fp32, one tensor at a time, and stores its two moments in bf16."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                state = self.state[weight]
                if not state:
                    zeros = {name: torch.zeros_like(weight, dtype=torch.bfloat16) for name in ("exp_avg", "exp_avg_sq")}
                    state.update(zeros, step=torch.tensor(0.0))
                first, second = state["exp_avg"].float(), state["exp_avg_sq"].float()
                adamw(
                    [weight],
                    [weight.grad],
                    [first],
                    [second],
                    [],
                    [state["step"]],
                    foreach=False,
                    amsgrad=False,
                    beta1=group["betas"][0],
                    beta2=group["betas"][1],
                    lr=group["lr"],
                    weight_decay=group["weight_decay"],
                    eps=group["eps"],
                    maximize=False,
                )
                state.update(exp_avg=first.bfloat16(), exp_avg_sq=second.bfloat16())


def build_optimizer(model: SpeechModel, recipe: Recipe, fused: bool) -> torch.optim.Optimizer:
    settings = recipe.settings
    grouped: dict[tuple[bool, float], list[torch.nn.Parameter]] = {}
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            # Biases and norms are vectors, apart from the scale of a weight-normalised convolution.
            decays = weight.ndim > 1 and not name.endswith("weight.original0") and "bias" not in name
            grouped.setdefault((decays, model.lr_scale(name)), []).append(weight)
    groups = [
        {"params": weights, "weight_decay": settings.weight_decay * decays, "lr_scale": scale}
        for (decays, scale), weights in grouped.items()
    ]
    if plugin := plugin_with("optimizer"):
        return _plugins_optimizer(plugin, groups, recipe.lr)
    if settings.optimizer == "adafactor":
        from transformers.optimization import Adafactor

        return Adafactor(groups, recipe.lr, scale_parameter=False, relative_step=False)
    if settings.optimizer_state == "bf16":
        return Bf16AdamW(groups, recipe.lr, (0.9, settings.beta2))
    return torch.optim.AdamW(groups, recipe.lr, (0.9, settings.beta2), fused=fused)


def _plugins_optimizer(plugin: Plugin, groups: list[dict[str, Any]], lr: float) -> torch.optim.Optimizer:
    optimizer = plugin.call("optimizer", groups, lr)
    if not isinstance(optimizer, torch.optim.Optimizer):
        raise plugin.wrong_result("optimizer", type(optimizer).__name__, "a torch.optim.Optimizer")
    for group in optimizer.param_groups:
        # The schedule sets every group's rate, so one that the plugin chose is kept as a share of train.lr.
        group["lr_scale"] = group.get("lr_scale", 1.0) * float(group["lr"]) / lr
    return optimizer


def state_bytes(recipe: Recipe) -> int:
    """The optimiser's memory for each weight."""
    return 0 if recipe.settings.optimizer == "adafactor" else 4 if recipe.settings.optimizer_state == "bf16" else 8


def lr_share(schedule: str, step: int, warmup: int, total: int) -> float:
    """The share of the peak rate at a step, counted from 0. No step has a rate of zero."""
    if plugin := plugin_with("schedule"):
        share = plugin.call("schedule", step, total)
        if not (isinstance(share, numbers.Real) and 0 <= float(share) < math.inf):
            raise plugin.wrong_result(
                "schedule", f"{share!r} at step {step}", "a number from 0 up, to multiply train.lr"
            )
        return float(share)
    if step < warmup:
        return (step + 1) / warmup
    decay_from = warmup + round(HELD_SHARE * total) if schedule == "three-stage" else warmup
    if step <= decay_from or schedule == "constant":
        return 1.0
    done = (step - decay_from) / (total - decay_from)
    if schedule == "cosine":
        return (1 + math.cos(math.pi * done)) / 2
    return FINAL_SHARE**done if schedule == "three-stage" else 1 - done
