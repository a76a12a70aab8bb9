"""Whisper's own decoder, a token at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from allograph.decoding.output import Output
from allograph.models.devices.hardware import autocast
from allograph.models.whisper import passes
from allograph.settings.evaluate import EvaluateSettings

if TYPE_CHECKING:
    from allograph.models.whisper.model import TunedWhisper


class DecoderSteps:
    """Runs the decoder over a KV cache. Rows may be several clips, or several beams of one clip."""

    def __init__(self, network: Any, encoded: passes.Encoded, forbidden: Sequence[int] = ()) -> None:
        self.network, self.bias, self.position = network, encoded.bias, 0
        self.layers = network.model.decoder.layers
        self.cross_cache = [passes.keys_and_values(layer.encoder_attn, encoded.states) for layer in self.layers]
        self.self_cache: list[Tensor] = []
        never = [*(network.generation_config.suppress_tokens or []), *forbidden]
        self.never = torch.tensor(never, dtype=torch.long, device=encoded.states.device)

    def __call__(self, tokens: Tensor) -> Tensor:
        """The logits of each row's next token, given its tokens since the last call."""
        decoder, first = self.network.model.decoder, not self.position
        positions = decoder.embed_positions.weight[self.position : self.position + tokens.shape[1]]
        hidden = decoder.embed_tokens(tokens) + positions
        cache = []
        for index, layer in enumerate(self.layers):
            normed = layer.self_attn_layer_norm(hidden)
            new = passes.keys_and_values(layer.self_attn, normed)
            cache.append(new if first else torch.cat([self.self_cache[index], new], 3))
            hidden = hidden + passes.attend(layer.self_attn, normed, cache[-1], is_causal=first)
            # Beams of one clip attend to it as if they were one longer row.
            clips = self.cross_cache[index].shape[1]
            normed = layer.encoder_attn_layer_norm(hidden).view(clips, -1, hidden.shape[2])
            mixed = passes.attend(layer.encoder_attn, normed, self.cross_cache[index], attn_mask=self.bias)
            hidden = passes.feed_forward(layer, hidden + mixed.view(hidden.shape))
        self.self_cache, self.position = cache, self.position + tokens.shape[1]
        logits = self.network.proj_out(decoder.layer_norm(hidden[:, -1])).index_fill_(1, self.never, -math.inf)
        if first:
            logits[:, self.network.generation_config.begin_suppress_tokens or []] = -math.inf
        return logits

    def keep_beams(self, rows: list[int]) -> None:
        self.self_cache = [cached[:, rows] for cached in self.self_cache]

    def keep_clips(self, rows: list[int]) -> None:
        self.keep_beams(rows)
        self.cross_cache = [cached[:, rows] for cached in self.cross_cache]
        self.bias = None if self.bias is None else self.bias[rows]


@dataclass(frozen=True)
class AttentionDecoder:
    whisper: "TunedWhisper"
    settings: EvaluateSettings

    @torch.no_grad()
    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        if not outputs:
            return []
        whisper, settings = self.whisper, self.settings
        max_tokens = min(settings.max_tokens or whisper.most_labels, whisper.most_labels)
        no_repeat = settings.no_repeat_ngram
        if no_repeat is None:
            no_repeat = whisper.network.generation_config.no_repeat_ngram_size
        encoded = encoded_together(outputs)
        with autocast(whisper.device, whisper.precision):
            if settings.beams == 1:
                prefixes = [whisper.prefix(output.lang) for output in outputs]
                rows = _greedy(whisper.network, encoded, prefixes, max_tokens, no_repeat)
            else:
                languages = [whisper.code(output.lang) for output in outputs]
                rows = whisper.network.generate(
                    encoder_outputs=transformers.modeling_outputs.BaseModelOutput(encoded.states),
                    language=languages if whisper.multilingual else None,
                    num_beams=settings.beams,
                    length_penalty=settings.length_penalty,
                    max_new_tokens=max_tokens,
                    no_repeat_ngram_size=no_repeat,
                    force_unique_generate_call=True,
                ).tolist()
        texts = whisper.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [" ".join(text.split()) for text in texts]


def encoded_together(outputs: Sequence[Output]) -> passes.Encoded:
    """One batch, in which attention gives no weight to the padding of the shorter rows."""
    rows: list[passes.Encoded] = [output.encoded() for output in outputs if output.encoded]
    if all(row.bias is None for row in rows):
        return passes.Encoded(torch.cat([row.states for row in rows]), None)
    longest = max(row.states.shape[1] for row in rows)
    states, biases = [], []
    for row in rows:
        frames = row.states.shape[1]
        bias = row.states.new_zeros(1, 1, 1, frames) if row.bias is None else row.bias
        states.append(functional.pad(row.states, (0, 0, 0, longest - frames)))
        biases.append(functional.pad(bias, (0, longest - frames), value=-math.inf))
    return passes.Encoded(torch.cat(states), torch.cat(biases))


def _greedy(
    network: Any, encoded: passes.Encoded, prefixes: Sequence[list[int]], max_tokens: int, no_repeat: int
) -> list[list[int]]:
    """What `generate` gives with one beam, but finished rows leave the batch, so a looping clip costs one row."""
    step, device = DecoderSteps(network, encoded), encoded.states.device
    rows = list(range(len(prefixes)))
    results: list[list[int]] = [[] for _ in rows]
    tokens = torch.tensor(prefixes, device=device)
    for _ in range(max_tokens):
        logits = step(tokens)
        if no_repeat:
            written = torch.tensor([[*prefixes[row], *results[row]] for row in rows], device=device)
            logits = transformers.NoRepeatNGramLogitsProcessor(no_repeat)(written, logits)
        tokens = logits.argmax(-1, keepdim=True)
        chosen = tokens[:, 0].tolist()
        going = [index for index, token in enumerate(chosen) if token != network.config.eos_token_id]
        for index in going:
            results[rows[index]].append(chosen[index])
        if not going:
            break
        if len(going) < len(rows):
            rows, tokens = [rows[index] for index in going], tokens[going]
            step.keep_clips(going)
    return results
