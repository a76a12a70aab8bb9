"""A plugin's loss and head, as the models call them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from allograph.core.errors import UserError
from allograph.core.plugin import Plugin, plugin_with
from allograph.models.config import read_config


@dataclass(frozen=True)
class Step:
    """One batch after its forward pass, as a plugin's `loss` gets it."""

    loss: Tensor
    """The usual loss, summed over the batch."""
    logits: Tensor
    """Clips by frames by tokens. Whisper's decoder has one row for each label of the batch."""
    hidden: list[Tensor]
    """The output of each layer below the output layer, as clips by frames by channels."""
    output_layer: Callable[[Tensor], Tensor]
    """Turns any of `hidden` into logits."""
    loss_of: Callable[[Tensor], Tensor]
    """The CTC loss of any logits, or for Whisper's decoder their cross-entropy, summed over the batch."""
    lengths: Tensor
    """Each clip's number of frames in `logits`. The rest is padding. This and the labels are on the CPU."""
    labels: Tensor
    label_lengths: Tensor
    head: nn.Module | None = None
    """What the plugin's `head` returned."""


def plugin_loss(step: Step) -> Tensor:
    """Return a loss with the plugin's gradient and the usual value, so that curves compare across runs."""
    plugin = plugin_with("loss")
    assert plugin
    loss = plugin.call("loss", step)
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise plugin.wrong_result("loss", _described(loss), "one number as a tensor, summed over the batch")
    if not loss.requires_grad:
        raise plugin.wrong_result("loss", "a tensor with no gradient", "one that is computed from the step's tensors")
    loss = loss.reshape(())
    return loss - loss.detach() + step.loss.detach()


def wants_step(model: nn.Module) -> bool:
    return model.training and torch.is_grad_enabled() and plugin_with("loss") is not None


@contextmanager
def outputs_of(layers: Iterable[nn.Module]) -> Iterator[list[Tensor]]:
    """Collect what these layers give while the block runs."""
    found: list[Tensor] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, output: found.append(output[0] if type(output) is tuple else output))
        for layer in layers
    ]
    try:
        yield found
    finally:
        for hook in hooks:
            hook.remove()


class PluginHead(nn.Module):
    """The module that a plugin's `head` makes, in place of a CTC output layer."""

    def __init__(self, plugin: Plugin, width: int, tokens: int) -> None:
        super().__init__()
        self.plugin, self.in_features, self.out_features = plugin, width, tokens
        self.module = plugin.call("head", width, tokens)
        if not isinstance(self.module, nn.Module):
            raise plugin.wrong_result("head", _described(self.module), "a torch.nn.Module")
        # It starts from the labels' frequencies, as the usual output layer does.
        self.bias = nn.Parameter(torch.zeros(tokens))
        # Its shape makes stock transformers refuse the saved model, and not go on with a random output layer.
        self.register_buffer("weight", torch.zeros(1))

    @classmethod
    def of_run(cls, width: int, tokens: int) -> "PluginHead | None":
        return cls(plugin, width, tokens) if (plugin := plugin_with("head")) else None

    @classmethod
    def of_model(cls, folder: Path, width: int, tokens: int) -> "PluginHead":
        """Make a saved model's head, with no weights yet. That takes the user's trust."""
        saved = read_config(folder).plugin
        if saved is None:
            raise UserError(f"{folder}/allograph.json lacks the plugin of its head. Copy the whole folder again.")
        return cls(saved.open("head", folder), width, tokens)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        with self.plugin.running("its head's forward(features, mask)"):
            logits = self.module(features, mask)
        wanted = (*features.shape[:2], self.out_features)
        if not isinstance(logits, Tensor) or logits.shape != wanted:
            shape = f"logits of shape {wanted}: clips by frames by tokens"
            raise self.plugin.wrong_result("head", f"a module that returns {_described(logits)}", shape)
        return logits + self.bias


def _described(value: object) -> str:
    return f"a tensor of shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
