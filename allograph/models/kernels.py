"""Faster CPU versions of stock layers. They keep the parameters' names, so saved weights are unaffected.

ALLOGRAPH_STOCK_KERNELS=1 turns off those that use torch's private operators.
"""

import os
import types
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_TYPICAL_FRAMES = 256
# Plain products keep a score for every pair of frames.
_MOST_PLAIN_FRAMES = 1000


@cache
def _has_private_operators() -> bool:
    """They are no part of torch's interface, so any release may drop or change them. This tries each one out."""
    try:
        weight = torch.ops.mkldnn._reorder_linear_weight(torch.eye(2), _TYPICAL_FRAMES)
        return _product(torch.eye(2), weight).equal(weight.to_dense()) and hasattr(nn.Conv1d, "_conv_forward")
    except (AttributeError, RuntimeError, TypeError):
        return False


def _may_use_private_operators() -> bool:
    return os.environ.get("ALLOGRAPH_STOCK_KERNELS", "0") in ("", "0") and _has_private_operators()


def _has_avx512() -> bool:
    """Whether products go to oneDNN."""
    return torch.backends.cpu.get_cpu_capability() == "AVX512" and _may_use_private_operators()


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """left @ right.T + bias"""
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _OneDnnProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        return _product(inputs, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight = ctx.saved_tensors
        for_inputs, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if for_inputs else None,
            _product(gradient.T, inputs.T) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """PyTorch sends fp32 products to MKL, which leaves AVX-512 unused on some processors. oneDNN uses it."""
    plain_fp32 = inputs.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if plain_fp32 and inputs.is_cpu and inputs.numel() and _has_avx512():
        rows = inputs.reshape(-1, inputs.shape[-1])
        return _OneDnnProduct.apply(rows, weight, bias).view(*inputs.shape[:-1], len(weight))
    return functional.linear(inputs, weight, bias)


class OneDnnLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        return _linear(inputs, self.weight, self.bias)


class PackedLinear(nn.Module):
    """A frozen linear layer or pointwise convolution, put in oneDNN's layout once instead of at every product."""

    def __init__(self, layer: nn.Linear | nn.Conv1d) -> None:
        super().__init__()
        self.shape, self.bias = layer.weight.shape, layer.bias
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach().flatten(1), _TYPICAL_FRAMES)

    def forward(self, inputs: Tensor) -> Tensor:
        # Autocast does not know this operator.
        inputs = inputs.to(self.packed.dtype)
        if len(self.shape) == 3:
            return _product(inputs.mT, self.packed, self.bias).mT
        return _product(inputs, self.packed, self.bias)

    def _save_to_state_dict(self, destination: dict[str, Tensor], prefix: str, keep_vars: bool) -> None:
        destination[f"{prefix}weight"] = self.packed.to_dense().reshape(self.shape)
        super()._save_to_state_dict(destination, prefix, keep_vars)


class _Depthwise(torch.autograd.Function):
    """The stock backward pass of a depthwise convolution is several times slower than these shifted products."""

    @staticmethod
    def forward(ctx: Any, frames: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(frames, weight)
        return _stock_depthwise(frames, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        frames, weight = ctx.saved_tensors
        gradient, size, length = gradient.contiguous(), weight.shape[1], frames.shape[1]
        padded = functional.pad(frames, (0, 0, size // 2, size // 2))
        taps = torch.stack([(padded[:, tap : tap + length] * gradient).sum((0, 1)) for tap in range(size)])
        return _stock_depthwise(gradient, weight.flip(1)), taps.T


def _stock_depthwise(frames: Tensor, weight: Tensor) -> Tensor:
    channels, size = weight.shape
    image = functional.conv2d(frames.mT[:, :, None], weight[:, None, None], padding=(0, size // 2), groups=channels)
    return image[:, :, 0].mT


def depthwise(frames: Tensor, weight: Tensor) -> Tensor:
    """Convolve each channel of rows by frames by channels with its own row of `weight`, keeping the length."""
    if not frames.is_cpu:
        return _stock_depthwise(frames, weight)
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else frames.dtype
    return _Depthwise.apply(frames.to(dtype), weight.to(dtype))


def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """Inference over rows by heads by frames by channels, with one `bias` for each key."""
    onednn = queries.dtype == torch.float32 and _has_avx512()
    if not (queries.is_cpu and (onednn or queries.dtype == torch.bfloat16)):
        return functional.scaled_dot_product_attention(queries, keys, values, bias)
    product = _product if onednn else functional.linear
    flat_bias = None if bias is None else bias.flatten().to(queries.dtype)
    scaled = queries * queries.shape[-1] ** -0.5
    # One head's scores stay in the processor's cache between the two products.
    heads = zip(*(part.flatten(0, 1).contiguous() for part in (scaled, keys, values.mT)), strict=True)
    mixed = [product(product(query, key, flat_bias).softmax(-1), value) for query, key, value in heads]
    return torch.stack(mixed).view(queries.shape)


def trained_attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
    """In bf16 on a CPU, the fused kernel's backward pass takes three times as long as plain products do."""
    if not (queries.is_cpu and queries.dtype == torch.bfloat16 and queries.shape[2] <= _MOST_PLAIN_FRAMES):
        return functional.scaled_dot_product_attention(queries, keys, values, bias)
    scores = (queries * queries.shape[-1] ** -0.5) @ keys.mT
    return (scores if bias is None else scores + bias.to(scores.dtype)).softmax(-1) @ values


def dropout(hidden: Tensor, share: float, training: bool) -> Tensor:
    """On a CPU, drawing the random numbers is most of dropout's cost. This gets four from each draw."""
    if not (training and share and hidden.is_cpu):
        return functional.dropout(hidden, share, training)
    draws = torch.empty((hidden.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    numbers = draws.view(torch.int16)[: hidden.numel()].view(hidden.shape)
    # Comparing into integers and casting those is three times as fast as a mask of booleans.
    kept = torch.ge(numbers, int(share * 2**16) - 2**15, out=numbers).to(hidden.dtype)
    return (hidden * kept).mul_(1 / (1 - share))


class CheapDropout(nn.Dropout):
    def forward(self, inputs: Tensor) -> Tensor:
        return dropout(inputs, self.p, self.training)


def _is_pointwise(layer: nn.Conv1d) -> bool:
    return (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1,), (1,), (0,), 1)


def _convolve(layer: nn.Conv1d, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Transformers keep channels last, which oneDNN prefers, but conv1d would copy them to the other order."""
    if not inputs.is_cpu or inputs.ndim != 3 or layer.padding_mode != "zeros" or isinstance(layer.padding, str):
        return nn.Conv1d._conv_forward(layer, inputs, weight, bias)
    if _is_pointwise(layer):
        return _linear(inputs.mT, weight[:, :, 0], bias).mT
    geometry = (1, *layer.stride), (0, *layer.padding), (1, *layer.dilation), layer.groups
    return functional.conv2d(inputs[:, :, None], weight[:, :, None], bias, *geometry)[:, :, 0]


def use_fast_kernels(model: nn.Module, precision: str, device: torch.device) -> None:
    if device.type != "cpu":
        return
    for module in model.modules():
        if type(module) is nn.Linear and _has_avx512():
            module.__class__ = OneDnnLinear
        elif type(module) is nn.Dropout:
            module.__class__ = CheapDropout
        elif isinstance(module, nn.Conv1d) and _may_use_private_operators():
            module._conv_forward = types.MethodType(_convolve, module)  # type: ignore[method-assign]
        elif precision == "bf16" and hasattr(module, "set_attn_implementation"):
            # The fused CPU attention gains little from bf16, while plain matrix products gain a lot.
            module.config._attn_implementation = "eager"  # type: ignore[union-attr]


def round_linear_weights(network: nn.Module, dtype: torch.dtype) -> None:
    """Autocast rounds a frozen weight again at each use, which for a decoder is at every token. This does it once."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            # New parameters, so that an embedding that is tied to one stays as it is.
            for name, weight in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(weight.detach().to(dtype), requires_grad=False))


def pack_weights(network: nn.Module, device: torch.device) -> None:
    """For a network that will never be trained, moved or cast again."""
    if device.type != "cpu" or not _has_avx512():
        return
    for name in [name for name, _ in network.named_modules()]:
        layer = network.get_submodule(name)
        if isinstance(layer, nn.Linear) or (isinstance(layer, nn.Conv1d) and _is_pointwise(layer)):
            network.set_submodule(name, PackedLinear(layer))
