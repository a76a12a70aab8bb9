"""When Whisper's decoder attends to each word of a text, and how likely it finds the word's tokens."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.ndimage import median_filter
from torch import Tensor

from allograph.decoding.output import Output
from allograph.models.devices.hardware import autocast
from allograph.models.whisper import passes
from allograph.models.whisper.decoder import encoded_together
from allograph.models.whisper.model import TunedWhisper

_SMOOTHING_FRAMES = 7


class Attended(NamedTuple):
    start: int
    end: int
    """In frames. Pauses are counted with the words beside them."""
    log_probs: np.ndarray
    """Of each of its tokens, and then of the token after it, which says that the word ends there."""


@torch.no_grad()
def attended_words(whisper: TunedWhisper, output: Output, words: Sequence[str]) -> list[Attended] | None:
    """None if the decoder cannot hold so many tokens."""
    first = whisper.labels(words[0])
    later = [whisper.tokenizer(f" {word}", add_special_tokens=False, split_special_tokens=True) for word in words[1:]]
    spelt = [first[:-1], *(encoding["input_ids"] for encoding in later)]
    labels = [*(token for tokens in spelt for token in tokens), first[-1]]
    if len(labels) > whisper.most_labels + 1:
        return None
    with autocast(whisper.device, whisper.precision):
        log_probs, attention = _teacher_forced(whisper, output, labels)
    starts = _first_frames(attention)
    edges = np.cumsum([0, *map(len, spelt)])
    return [
        Attended(int(starts[begin]), int(starts[end]), log_probs[begin : end + 1])
        for begin, end in itertools.pairwise(edges)
    ]


def _teacher_forced(whisper: TunedWhisper, output: Output, labels: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """Each label's log-probability, and the cross-attention that predicts it, as heads by labels by frames."""
    network, encoded, prefix = whisper.network, encoded_together([output], whisper.device), whisper.prefix(output.lang)
    layers = network.model.decoder.layers
    heads = getattr(network.generation_config, "alignment_heads", None) or [
        (layer, head)
        for layer in range(len(layers) // 2, len(layers))
        for head in range(network.config.decoder_attention_heads)
    ]
    tokens = torch.tensor([prefix + labels[:-1]], device=whisper.device)
    hidden = network.model.decoder.embed_tokens(tokens) + network.model.decoder.embed_positions(tokens)
    weights: list[Tensor] = []
    for index, layer in enumerate(layers):
        normed = layer.self_attn_layer_norm(hidden)
        memory = passes.keys_and_values(layer.self_attn, normed)
        hidden = hidden + passes.attend(layer.self_attn, normed, memory, is_causal=True)

        normed, cross = layer.encoder_attn_layer_norm(hidden), layer.encoder_attn
        memory = passes.keys_and_values(cross, encoded.states)
        queries = cross.q_proj(normed)[0, len(prefix) - 1 :].unflatten(-1, (cross.num_heads, -1))
        keys = memory[0, 0, :, : max(output.frames, 1)]
        weights += [queries[:, head] @ keys[head].T * cross.scaling for place, head in heads if place == index]
        hidden = passes.feed_forward(layer, hidden + passes.attend(cross, normed, memory, attn_mask=encoded.bias))

    logits = network.proj_out(network.model.decoder.layer_norm(hidden[0, len(prefix) - 1 :]))
    log_probs = logits.float().log_softmax(-1)[range(len(labels)), labels]
    return log_probs.cpu().numpy(), torch.stack(weights).float().softmax(-1).cpu().numpy()


def _first_frames(attention: np.ndarray) -> np.ndarray:
    """Where each label starts on the monotonic path that gathers the most attention."""
    standard = (attention - attention.mean(1, keepdims=True)) / (attention.std(1, keepdims=True) + 1e-9)
    gains = median_filter(standard, (1, 1, _SMOOTHING_FRAMES)).mean(0)
    before = np.pad(gains.cumsum(1), ((0, 0), (1, 0)))
    # best[label, frame] is the most that all earlier labels can gather if this one starts at this frame.
    best = np.full(before.shape, -np.inf)
    best[0, 0] = 0
    for label in range(1, len(gains)):
        best[label] = before[label - 1] + np.maximum.accumulate(best[label - 1] - before[label - 1])
    starts = [gains.shape[1]]
    for label in reversed(range(len(gains))):
        starts.append(int((best[label] - before[label])[: starts[-1] + 1].argmax()))
    return np.array(starts[:0:-1])
