"""Whisper in the parts that a probe uses: frozen layers, top layers to tune, and the rest of the published model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from transformers.models.whisper import modeling_whisper

from allograph.models.devices.hardware import DTYPES, autocast
from allograph.models.int8 import Int8Linear, quantize
from allograph.models.interface import Inputs, collate
from allograph.models.kernels import pack_weights, round_linear_weights, use_fast_kernels
from allograph.models.pretrained import loading
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.encoder import FrozenEncoder, TopLayers
from allograph.models.probe.source import FrozenLayers
from allograph.models.whisper import passes
from allograph.models.whisper.model import TunedWhisper

# A few frames of the silence after the clip give CTC room for the last label.
SPARE_FRAMES = 5


class WhisperTopLayers(TopLayers):
    def __init__(self, layers: nn.ModuleList) -> None:
        super().__init__()
        self.layers = layers

    def forward(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        bias = None if real is None else real[:, None, None].to(hidden.dtype).log()
        for layer in self.layers:
            hidden = layer(hidden, bias)
        return hidden


class WhisperRemainder:
    """Carries a probe's cached features on to the top of the published encoder, for the published decoder."""

    def __init__(self, pretrained: Pretrained, frozen: FrozenLayers, lang: str, device: torch.device) -> None:
        self.whisper = TunedWhisper(pretrained, loading.load_config(pretrained), lang, None, "auto")
        network = self.whisper.network
        del network.model.encoder.layers[: frozen.layers]
        if frozen.int8:
            quantize(nn.ModuleList([network.model.encoder.layers, network.model.decoder.layers]))
            network.proj_out = Int8Linear(network.proj_out)
        self.whisper.to(device, torch.float32).eval().requires_grad_(False)
        self.whisper.precision = frozen.precision
        round_linear_weights(network, DTYPES[frozen.precision])
        use_fast_kernels(self.whisper, "fp32", device)
        pack_weights(network, device)
        self.padding = passes.sampled_padding(network.config.d_model)

    @torch.no_grad()
    def __call__(self, inputs: Inputs) -> passes.Encoded:
        encoder, device = self.whisper.network.model.encoder, self.whisper.device
        hidden = torch.cat([part for part in inputs if part is not None])[None].to(device, torch.float32)
        bias = passes.attention_bias(hidden.shape[1], self.padding.frames, encoder.max_source_positions)
        with autocast(device, self.whisper.precision):
            return passes.run_layers(encoder, hidden, None if bias is None else bias.to(device))


class FrozenWhisper(FrozenEncoder):
    remainder = WhisperRemainder

    def __init__(self, pretrained: Pretrained, frozen: FrozenLayers, device: torch.device) -> None:
        super().__init__(pretrained, frozen, device)
        self.padding = passes.FORMAT_1_PADDING
        if not frozen.format_1:
            self.padding = passes.sampled_padding(self.network.config.d_model)
            self.most_samples = self.extractor.n_samples

    @classmethod
    def load(cls, pretrained: Pretrained, layers: int, dtype: torch.dtype | str) -> Any:
        config = loading.load_config(pretrained, encoder_layers=layers, decoder_layers=0)
        if config.architectures == ["WhisperEncoder"]:
            return loading.load_network(modeling_whisper.WhisperEncoder, pretrained, config, dtype)
        return loading.load_network(transformers.WhisperModel, pretrained, config, dtype).encoder

    @classmethod
    def top_layers(cls, pretrained: Pretrained, first: int, end: int) -> TopLayers:
        return WhisperTopLayers(cls.load(pretrained, end, "auto").layers[first:]).float()

    @classmethod
    def save_whole(cls, pretrained: Pretrained, folder: Path) -> None:
        TunedWhisper(pretrained, loading.load_config(pretrained), "und", None, "auto").save(folder)

    def _encode(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        mels = [loading.log_mel(self.extractor, waveform) for waveform in waveforms]
        # Clips that keep the same frames of the padding give in a batch what they give alone.
        alike: dict[int, list[int]] = {}
        for place, mel in enumerate(mels):
            alike.setdefault(passes.frames_kept(len(mel)), []).append(place)
        results = {}
        for places in alike.values():
            batch = collate([mels[place] for place in places], [[]] * len(places))
            mel = batch.inputs.to(self.device, self.dtype)
            encoded = passes.encode(self.network, mel, batch.lengths, self.padding)
            for place, states in zip(places, encoded.states.cpu(), strict=True):
                frames = len(waveforms[place]) // self.hop + SPARE_FRAMES
                results[place] = Inputs(states[:frames].clone(), states[frames:].clone())
        return [results[place] for place in range(len(waveforms))]

    def _drop_final_norm(self) -> None:
        self.network.layer_norm = nn.Identity()

    def _quantizable(self) -> nn.Module:
        return self.network.layers
