"""Ways to get more from few clips without another pass of the encoder."""

import math

import torch
from torch import Tensor

from allograph.models.devices.hardware import sent
from allograph.models.interface import Batch
from allograph.models.masking import length_mask, span_mask

MASKED_FRAMES = 4


def stretched(batch: Batch, most: float, fixed_shapes: bool) -> Batch:
    """Each row made up to `most` longer or shorter by repeating or skipping frames, but never too short for CTC."""
    rows, frames, channels = batch.inputs.shape
    repeats = (batch.labels[:, 1:] == batch.labels[:, :-1]) & length_mask(
        batch.label_lengths - 1, batch.labels.shape[1] - 1
    )
    wanted = (batch.lengths * (1 + most * (2 * torch.rand(rows) - 1))).round().long()
    lengths = torch.maximum(wanted, batch.label_lengths + repeats.sum(1)).clamp(min=1)
    size = math.ceil(frames * (1 + most)) if fixed_shapes else int(lengths.max())
    places = (torch.arange(size) + torch.rand(rows, 1)) * (batch.lengths / lengths)[:, None]
    places = torch.minimum(places.long(), batch.lengths[:, None] - 1)
    flat = sent((places + frames * torch.arange(rows)[:, None]).flatten(), batch.inputs.device)
    inputs = batch.inputs.flatten(0, 1).index_select(0, flat).view(rows, size, channels)
    return Batch(inputs, lengths, batch.labels, batch.label_lengths, batch.langs)


def disagreement(first: Tensor, second: Tensor, batch: Batch) -> Tensor:
    """The KL divergence between two views' log-probabilities, summed over frames. Each is the other's fixed target."""
    real = length_mask(batch.lengths, first.shape[1]) & (batch.label_lengths > 0)[:, None]
    towards_first = first.detach().exp() * (first.detach() - second)
    towards_second = second.detach().exp() * (second.detach() - first)
    return ((towards_first + towards_second).sum(-1) * sent(real, first.device)).sum() / 2


def masked(features: Tensor, real: Tensor, share: float) -> Tensor:
    """With this share of each clip's frames, and of its channels, set to the clip's mean."""
    rows, frames, channels = features.shape
    weights = sent((real / real.sum(1, keepdim=True).clamp(min=1))[..., None], features.device)
    hidden = (torch.rand(rows, 1, channels) < share) | span_mask(rows, frames, share, MASKED_FRAMES)[..., None]
    return torch.where(sent(hidden, features.device), (features * weights).sum(1, keepdim=True), features)
