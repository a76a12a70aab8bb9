"""Let a tuned Whisper decoder choose among the best texts that CTC and the language model find.

In a language that is new to it, the decoder writes far worse than CTC does. But it errs in other places, and knows
the words that were borrowed from languages that it has heard.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Output, ctc_log_probs
from allograph.models.devices.hardware import autocast, map_on_cores
from allograph.models.whisper import passes
from allograph.models.whisper.decoder import WhisperWriter

# Saved models have updates of this rank and scale.
LORA_RANK, LORA_ALPHA = 8, 16
BEAMS, CANDIDATES = 48, 12
# A text this many nats behind the search's best is not worth the decoder's time.
MARGIN = 10.0


def merge_updates(decoder: nn.Module, updates: Mapping[str, Tensor]) -> None:
    """`updates` has the two factors of each linear layer's, as `LAYER.lora_A` and `LAYER.lora_B`."""
    for name in (name.removesuffix(".lora_A") for name in updates if name.endswith(".lora_A")):
        layer: Any = decoder.get_submodule(name)
        update = updates[f"{name}.lora_B"] @ updates[f"{name}.lora_A"] * (LORA_ALPHA / LORA_RANK)
        layer.weight = nn.Parameter(update.add_(layer.weight.detach()), requires_grad=False)


@dataclass(frozen=True)
class Rescorer:
    whisper: Callable[[], WhisperWriter]
    """Gives the tuned decoder, which is loaded at the first use."""
    search: BeamSearch
    ctc_weight: float
    """The search's share of each text's score."""

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        whisper, search = self.whisper(), replace(self.search, beams=BEAMS)
        clips = []
        for output in outputs:
            ranked = search.best_texts(ctc_log_probs(output), output.lang)[:CANDIDATES]
            close = [(text, score) for text, score in ranked if score >= ranked[0][1] - MARGIN]
            # A tokenizer may not be shared by threads.
            labels = [whisper.labels(text) or [whisper.network.config.eos_token_id] for text, _ in close]
            clips.append((output, close, whisper.prefix(output.lang), labels))
        return list(map_on_cores(lambda clip: self._best(*clip), clips, whisper.device))

    def _best(self, output: Output, ranked: list[tuple[str, float]], prefix: list[int], labels: list[list[int]]) -> str:
        whisper = self.whisper()
        if len(ranked) == 1 or not output.encoded or max(map(len, labels)) > whisper.most_labels:
            return ranked[0][0]
        weight, log_probs = self.ctc_weight, log_probs_of(whisper, output.encoded(), prefix, labels)
        totals = [weight * score + (1 - weight) * own for (_, score), own in zip(ranked, log_probs, strict=True)]
        return ranked[totals.index(max(totals))][0]


@torch.no_grad()
def log_probs_of(
    whisper: WhisperWriter, encoded: passes.Encoded, prefix: Sequence[int], labels: Sequence[Sequence[int]]
) -> list[float]:
    """Of several texts for one clip. They run as one tree of tokens, in which a shared beginning is there once."""
    nodes: dict[tuple[int, int], int] = {}
    paths = []
    for own in labels:
        path = [-1]
        for token in (*prefix, *own[:-1]):
            path.append(nodes.setdefault((path[-1], token), len(nodes)))
        paths.append(path[1:])
    sees = torch.zeros(len(nodes), len(nodes), dtype=torch.bool)
    for node, (parent, _) in enumerate(nodes):
        if parent >= 0:
            sees[node] = sees[parent]
        sees[node, node] = True

    decoder, sees = whisper.network.model.decoder, sees.to(whisper.device)
    tokens = torch.tensor([[token for _, token in nodes]], device=whisper.device)
    with autocast(whisper.device, whisper.precision):
        hidden = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[sees.sum(1) - 1]
        for layer in decoder.layers:
            own_attention, cross, normed = layer.self_attn, layer.encoder_attn, layer.self_attn_layer_norm(hidden)
            memory = passes.keys_and_values(own_attention, normed)
            hidden = hidden + passes.attend(own_attention, normed, memory, attn_mask=sees)
            normed, memory = layer.encoder_attn_layer_norm(hidden), passes.keys_and_values(cross, encoded.states)
            hidden = passes.feed_forward(layer, hidden + passes.attend(cross, normed, memory, attn_mask=encoded.bias))
        log_probs = whisper.network.proj_out(decoder.layer_norm(hidden[0])).float().log_softmax(-1)
    return [float(log_probs[path[len(prefix) - 1 :], own].sum()) for path, own in zip(paths, labels, strict=True)]
