"""Whisper's encoder and decoder, run with a sample of the silence that pads every clip to 30 s.

Most of a stock pass is spent on that silence, whose frames differ only in their position. Dropping it changes
what attention sees, and a model trained so does worse when it is padded again. Instead a few evenly spread
silent frames are kept, and attention weighs each as all the frames that it stands for.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from allograph.models import kernels
from allograph.models.devices.hardware import sent

# Silent frames straight after the speech tell the model where it ends, so they are kept as they are.
MARGIN = 12
TINY_WIDTH, BASE_WIDTH = 384, 512


class SampledPadding(NamedTuple):
    frames: int
    run: int
    """How many of them stand side by side."""


FORMAT_1_PADDING, PADDING_FOR_CTC = SampledPadding(31, 1), SampledPadding(32, 4)


def sampled_padding(width: int) -> SampledPadding:
    """Silent frames need neighbours, and large models need many: large-v3-turbo loops on 128 single ones, or on 64."""
    return SampledPadding(192, 6) if width == TINY_WIDTH or width > BASE_WIDTH else SampledPadding(64, 4)


class Encoded(NamedTuple):
    states: Tensor
    bias: Tensor | None
    """Added to attention scores: the log of the number of frames that each one stands for."""


def frames_kept(mel_frames: int) -> int:
    """The clip and its margin, rounded up so that few shapes occur."""
    return (mel_frames // 2 + MARGIN + 15) // 16 * 16


def attention_bias(frames: int, padding: int, total: int) -> Tensor | None:
    """`frames` are the kept ones, the sampled padding and the window's last. If that is all `total`, it is None."""
    if frames == total:
        return None
    kept = frames - padding - 1
    bias = torch.zeros(1, 1, 1, frames)
    bias[..., kept:-1] = math.log((total - 1 - kept) / padding)
    return bias


def encode(encoder: Any, mel: Tensor, lengths: Tensor, padding: SampledPadding | None) -> Encoded:
    """`mel` is rows by frames by bins, each row's last frame being silence. None for `padding` is the stock pass."""
    total = encoder.max_source_positions
    kept = frames_kept(mel.shape[1])
    # Two more frames give the convolutions' output inside the silence, and at its very end.
    computed = total if padding is None or kept + padding.frames + 2 >= total else kept + 2
    frames = sent(torch.minimum(torch.arange(2 * computed), lengths[:, None] - 1), mel.device)
    mel = mel.gather(1, frames[..., None].expand(-1, -1, mel.shape[2])).transpose(1, 2)
    hidden = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(mel)))).transpose(1, 2)

    positions, bias = torch.arange(total), None
    if padding is not None and computed < total:
        positions = torch.cat([positions[:kept], _sample(kept, total - 1, padding, encoder.training), positions[-1:]])
        silence = hidden[:, kept, None].expand(-1, padding.frames, -1)
        hidden = torch.cat([hidden[:, :kept], silence, hidden[:, -1:]], 1)
        bias = attention_bias(len(positions), padding.frames, total)
    hidden = (hidden + encoder.embed_positions(sent(positions, hidden.device))).contiguous()
    hidden = functional.dropout(hidden, encoder.dropout, encoder.training)
    return run_layers(encoder, hidden, None if bias is None else sent(bias.to(hidden.dtype), hidden.device))


def _sample(start: int, end: int, padding: SampledPadding, at_random: bool) -> Tensor:
    """Evenly spread runs of positions."""
    runs, spare = padding.frames // padding.run, padding.run - 1
    stride = (end - start) / runs
    offsets = torch.rand(runs) if at_random else torch.full((runs,), 0.5)
    firsts = (start + (torch.arange(runs) + offsets * (1 - spare / stride)) * stride).long()
    return (firsts[:, None] + torch.arange(padding.run)).flatten()


def run_layers(encoder: Any, hidden: Tensor, bias: Tensor | None) -> Encoded:
    for layer in encoder.layers:
        if not (encoder.training or torch.is_grad_enabled()):
            hidden = encoder_layer(layer, hidden, bias, kernels.attention)
        elif not (encoder.training and encoder.layerdrop and torch.rand(()) < encoder.layerdrop):
            hidden = layer(hidden, bias)
    return Encoded(encoder.layer_norm(hidden), bias)


def decode(decoder: Any, tokens: Tensor, encoded: Encoded) -> Tensor:
    """The decoder's output at every position, given the right tokens before it."""
    hidden = decoder.embed_tokens(tokens) + decoder.embed_positions(tokens)
    hidden = functional.dropout(hidden, decoder.dropout, decoder.training)
    future = hidden.new_full((tokens.shape[1],) * 2, -math.inf).triu(1)[None, None]
    for layer in decoder.layers:
        hidden = layer(hidden, future, encoded.states, encoded.bias)
    return decoder.layer_norm(hidden)


def encoder_layer(layer: Any, hidden: Tensor, bias: Tensor | None, kernel: Callable[..., Tensor]) -> Tensor:
    attention, normed = layer.self_attn, layer.self_attn_layer_norm(hidden)
    keys, values = (_heads(attention, project(normed)) for project in (attention.k_proj, attention.v_proj))
    mixed = kernel(_heads(attention, attention.q_proj(normed)), keys, values, bias)
    return feed_forward(layer, hidden + attention.out_proj(mixed.transpose(1, 2).flatten(2)))


def feed_forward(layer: Any, hidden: Tensor) -> Tensor:
    return hidden + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(hidden))))


def _heads(attention: Any, projected: Tensor) -> Tensor:
    return projected.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)


def keys_and_values(attention: Any, states: Tensor) -> Tensor:
    return torch.stack([_heads(attention, attention.k_proj(states)), _heads(attention, attention.v_proj(states))])


def attend(attention: Any, states: Tensor, memory: Tensor, **options: Any) -> Tensor:
    mixed = functional.scaled_dot_product_attention(_heads(attention, attention.q_proj(states)), *memory, **options)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))
