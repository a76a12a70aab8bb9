"""Masks for padding and for augmentation. They are built on the host, in shapes that depend on the batch's alone."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """True within each row's length."""
    return torch.arange(size) < lengths[:, None]


def span_mask(rows: int, size: int, share: float, span: int) -> Tensor:
    """True on random spans that cover about `share` of each row. Unlike transformers' own, it takes any size."""
    starts = torch.rand(rows, size + span - 1) < 1 - (1 - share) ** (1 / span)
    return starts.unfold(1, span, 1).any(-1)


class StaticMaskAssignment(TorchFunctionMode):
    """Runs `tensor[mask] = 0` as a masked fill. XLA would compile it anew for each number of true entries."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is Tensor.__setitem__:
            tensor, index, value = args
            is_mask = isinstance(index, Tensor) and index.dtype == torch.bool and index.shape == tensor.shape
            if is_mask and not isinstance(value, Tensor):
                tensor.masked_fill_(index, value)
                return None
        return function(*args, **(kwargs or {}))
