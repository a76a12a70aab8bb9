"""Whisper's features, layers and tokens for a probe, without transformers, which takes seconds to import.

The layers have the names that transformers gives them, so that `passes` and the decoders run either kind.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.core.storage import read_json
from allograph.models import kernels
from allograph.models.folder import has_content
from allograph.models.pretrained.finding import Pretrained
from allograph.models.whisper import passes

WINDOW_SAMPLES = 30 * SAMPLE_RATE
_FFT, _HOP = 400, 160


def log_mel(waveform: np.ndarray, bins: int) -> Tensor:
    """Whisper's features, frames by bins: the clip, and just enough silence that the last frame holds nothing else."""
    samples = ((len(waveform) + _FFT) // _HOP + 1) * _HOP
    if len(waveform) <= WINDOW_SAMPLES:
        samples = min(samples, WINDOW_SAMPLES)
    padded = torch.from_numpy(np.pad(waveform, (0, samples - len(waveform)))).float()
    spectrum = torch.stft(padded, _FFT, _HOP, window=torch.hann_window(_FFT), return_complex=True)
    decades = (_mel_filters(bins).T @ (spectrum[:, :-1].abs() ** 2).contiguous()).clamp(min=1e-10).log10()
    return ((torch.maximum(decades, decades.max() - 8) + 4) / 4).T.contiguous()


@cache
def _mel_filters(bins: int) -> Tensor:
    """Slaney's: triangles of equal area, spaced evenly below 1 kHz and logarithmically above."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bins + 2)
    edges = np.where(mels < 15, 200 * mels / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(_FFT, 1 / SAMPLE_RATE)
    triangles = [np.interp(hertz, edges[at : at + 3], [0, 2 / (edges[at + 2] - edges[at]), 0]) for at in range(bins)]
    return torch.from_numpy(np.column_stack(triangles)).float()


class EncoderLayer(nn.Module):
    def forward(self, hidden: Tensor, bias: Tensor | None) -> Tensor:
        return passes.encoder_layer(self, hidden, bias, kernels.trained_attention)


def load_encoder(pretrained: Pretrained, layers: range) -> Any:
    """The encoder with these layers alone, in the precision in which it is stored."""
    config = pretrained.read_config()
    width, wanted = config["d_model"], _layer_shapes(config, "encoder", layers)
    wanted |= {"conv1": (width, config["num_mel_bins"], 3), "conv2": (width, width, 3), "layer_norm": (width,)}
    wanted["embed_positions"] = (config["max_source_positions"], width)
    encoder = _built(_weights(pretrained, "encoder", wanted), EncoderLayer, config["encoder_attention_heads"])
    encoder.config, encoder.max_source_positions = SimpleNamespace(**config), config["max_source_positions"]
    encoder.dropout = encoder.layerdrop = 0.0
    return encoder


def load_network(pretrained: Pretrained, encoder_layers: range) -> Any:
    """The whole model, with these of its encoder's layers."""
    config = pretrained.read_config()
    width, wanted = config["d_model"], _layer_shapes(config, "decoder", range(config["decoder_layers"]))
    wanted |= {"embed_tokens": (config["vocab_size"], width), "layer_norm": (width,)}
    wanted["embed_positions"] = (config["max_target_positions"], width)
    weights = _weights(pretrained, "decoder", wanted)
    network: Any = nn.Module()
    network.model = nn.Module()
    network.model.encoder = load_encoder(pretrained, encoder_layers)
    network.model.decoder = _built(weights, nn.Module, config["decoder_attention_heads"])
    network.proj_out = _layer("proj_out", weights["embed_tokens.weight"], None)
    rules = pretrained.weights / "generation_config.json"
    stored = read_json(rules) if has_content(rules) else config
    names = ("suppress_tokens", "begin_suppress_tokens", "no_repeat_ngram_size")
    network.config = SimpleNamespace(**config)
    network.generation_config = SimpleNamespace(**{name: stored.get(name) for name in names})
    return network


class PlainTokenizer:
    """As much of transformers' WhisperTokenizer as decoding takes."""

    def __init__(self, pretrained: Pretrained) -> None:
        self._backend: Any
        path = pretrained.tokenizer / "tokenizer.json"
        if has_content(path):
            try:
                self._backend = Tokenizer.from_file(str(path))
            except Exception as error:
                # The library raises nothing more specific.
                raise UserError(f"{path} is damaged ({error}). Download or copy it again.") from None
        else:
            from transformers import WhisperTokenizer

            self._backend = WhisperTokenizer.from_pretrained(pretrained.tokenizer).backend_tokenizer
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True
        self._end = self._backend.token_to_id("<|endoftext|>")

    def encode(self, text: str, **_: bool) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids

    def decode(self, ids: Sequence[int]) -> str:
        return self._backend.decode([id for id in ids if id < self._end])

    def batch_decode(self, rows: Iterable[Sequence[int]], **_: bool) -> list[str]:
        return list(map(self.decode, rows))

    def convert_tokens_to_ids(self, tokens: Iterable[str]) -> list[int]:
        return list(map(self._backend.token_to_id, tokens))

    def convert_ids_to_tokens(self, ids: Iterable[int]) -> list[str]:
        return list(map(self._backend.id_to_token, ids))


def _layer_shapes(config: Mapping[str, Any], part: str, layers: range) -> dict[str, tuple[int, ...]]:
    width, inner = config["d_model"], config[f"{part}_ffn_dim"]
    shapes: dict[str, tuple[int, ...]] = {"fc1": (inner, width), "fc2": (width, inner), "final_layer_norm": (width,)}
    for attention in ("self_attn", "encoder_attn") if part == "decoder" else ("self_attn",):
        shapes |= {f"{attention}.{name}_proj": (width, width) for name in ("k", "v", "q", "out")}
        shapes[f"{attention}_layer_norm"] = (width,)
    return {f"layers.{layer}.{name}": shape for layer in layers for name, shape in shapes.items()}


def _weights(pretrained: Pretrained, part: str, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Tensor]:
    """The encoder's or the decoder's. Any file but one of safetensors that fits is left to transformers."""
    unbiased = ("k_proj", "embed_positions", "embed_tokens")
    wanted = {f"{name}.weight": shape for name, shape in shapes.items()}
    wanted |= {f"{name}.bias": shape[:1] for name, shape in shapes.items() if not name.endswith(unbiased)}
    with suppress(OSError, SafetensorError), safe_open(pretrained.weights / "model.safetensors", "pt") as file:
        stored = set(file.keys())
        for prefix in (f"model.{part}.", f"{part}.", ""):
            if all(prefix + name in stored for name in wanted):
                weights = {name: file.get_tensor(prefix + name) for name in wanted}
                if all(weights[name].shape == shape for name, shape in wanted.items()):
                    return weights
    from allograph.models.pretrained import loading

    loaded = loading.load_whisper_part(pretrained, part).state_dict()
    return {name: loaded[name] for name in wanted}


def _built(weights: Mapping[str, Tensor], layer_class: type[nn.Module], heads: int) -> Any:
    root: Any = nn.Module()
    layers: dict[str, Any] = {}
    for key, weight in weights.items():
        *path, name, kind = key.split(".")
        if kind == "weight":
            parent = layers.setdefault(path[1], layer_class()) if path else root
            for attention in path[2:]:
                if not hasattr(parent, attention):
                    parent.add_module(attention, nn.Module())
                parent = getattr(parent, attention)
                parent.num_heads = heads
            parent.add_module(name, _layer(name, weight, weights.get(f"{key.removesuffix(kind)}bias")))
    for layer in layers.values():
        layer.activation_fn = functional.gelu
    root.layers = nn.ModuleList(layers.values())
    return root


def _layer(name: str, weight: Tensor, bias: Tensor | None) -> nn.Module:
    """Made tiny and then given its weights, since drawing random ones of full size would take longer than loading."""
    layer: Any
    with torch.random.fork_rng(devices=[]):
        if name.startswith("embed"):
            layer = nn.Embedding(1, 1)
        elif weight.ndim == 1:
            layer = nn.LayerNorm(len(weight))
        elif weight.ndim == 2:
            layer = nn.Linear(1, 1, bias is not None)
            layer.out_features, layer.in_features = weight.shape
        else:
            layer = nn.Conv1d(1, 1, 3, stride=2 if name == "conv2" else 1, padding=1)
            layer.out_channels, layer.in_channels = weight.shape[:2]
    layer.weight = nn.Parameter(weight)
    if bias is not None:
        layer.bias = nn.Parameter(bias)
    return layer
