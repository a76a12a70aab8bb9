"""Whisper in the parts that a probe uses: frozen layers, top layers to tune, and the rest of the published model."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from allograph.models.devices.hardware import DTYPES, autocast
from allograph.models.interface import Inputs, collate
from allograph.models.kernels import pack_weights, round_linear_weights, use_fast_kernels
from allograph.models.pretrained.coverage import whisper_code, whisper_languages, whisper_rules
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.encoder import FrozenEncoder, TopLayers
from allograph.models.probe.source import FrozenLayers
from allograph.models.whisper import passes
from allograph.models.whisper.decoder import NO_REPEAT, WhisperWriter
from allograph.models.whisper.network import WINDOW_SAMPLES, PlainTokenizer, load_encoder, load_network, log_mel
from allograph.models.whisper.rescoring import merge_updates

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


class WhisperRemainder(WhisperWriter):
    """What lies above a probe's frozen layers in the published model: the rest of the encoder, and the decoder."""

    def __init__(
        self,
        pretrained: Pretrained,
        frozen: FrozenLayers,
        lang: str,
        device: torch.device,
        updates: Mapping[str, Tensor],
    ) -> None:
        """`updates` are those of a tuned decoder, if there are any."""
        self.network = network = load_network(
            pretrained, range(frozen.layers, pretrained.read_config()["encoder_layers"])
        )
        self.tokenizer, self.precision = PlainTokenizer(pretrained), frozen.precision
        self.lang, self.known = lang, whisper_languages(pretrained)
        self.own_code = next(code for code in (whisper_code(lang), "en", *self.known) if code in self.known)
        self.multilingual = whisper_rules(pretrained)["is_multilingual"]
        self.most_labels = network.config.max_target_positions - len(self.prefix())
        rules = network.generation_config
        rules.no_repeat_ngram_size = rules.no_repeat_ngram_size or NO_REPEAT
        merge_updates(network.model.decoder, updates)
        if frozen.int8:
            from allograph.models.int8 import Int8Linear, quantize

            quantize(nn.ModuleList([network.model.encoder.layers, network.model.decoder.layers]))
            network.proj_out = Int8Linear(network.proj_out)
        network.to(device, torch.float32).eval().requires_grad_(False)
        round_linear_weights(network, DTYPES[frozen.precision])
        use_fast_kernels(network, "fp32", device)
        pack_weights(network, device)
        self.padding = passes.sampled_padding(network.config.d_model)

    @torch.no_grad()
    def __call__(self, inputs: Inputs) -> passes.Encoded:
        """Carry a probe's cached features on to the top of the encoder."""
        encoder, device = self.network.model.encoder, self.device
        hidden = torch.cat([part for part in inputs if part is not None])[None].to(device, torch.float32)
        bias = None
        if inputs.padding is not None:
            bias = passes.attention_bias(hidden.shape[1], self.padding.frames, encoder.max_source_positions)
        with autocast(device, self.precision):
            return passes.run_layers(encoder, hidden, None if bias is None else bias.to(device))


class FrozenWhisper(FrozenEncoder):
    remainder = WhisperRemainder

    def __init__(self, pretrained: Pretrained, frozen: FrozenLayers, device: torch.device) -> None:
        super().__init__(pretrained, frozen, device)
        self.padding = passes.FORMAT_1_PADDING
        if not frozen.format_1:
            width = self.network.config.d_model
            self.padding = passes.sampled_padding(width) if frozen.for_decoder else passes.PADDING_FOR_CTC
            self.most_samples = WINDOW_SAMPLES

    @classmethod
    def load(cls, pretrained: Pretrained, layers: int, dtype: torch.dtype | str) -> Any:
        encoder = load_encoder(pretrained, range(layers))
        return encoder if isinstance(dtype, str) else encoder.to(dtype)

    @classmethod
    def top_layers(cls, pretrained: Pretrained, first: int, end: int) -> TopLayers:
        top = WhisperTopLayers(load_encoder(pretrained, range(first, end)).layers)
        # Training must not write to the published file's memory map.
        return copy.deepcopy(top).float()

    @classmethod
    def save(cls, pretrained: Pretrained, layers: int, folder: Path) -> None:
        from allograph.models.pretrained import loading

        loading.load_whisper_part(pretrained, "encoder", layers).save_pretrained(folder)
        loading.load_feature_extractor(pretrained).save_pretrained(folder)

    @classmethod
    def save_whole(cls, pretrained: Pretrained, folder: Path) -> None:
        from allograph.models.pretrained import loading
        from allograph.models.whisper.model import TunedWhisper

        whole = TunedWhisper(pretrained, loading.load_config(pretrained), "und", None, "auto")
        # Most Whispers were trained in fp16 and published in fp32, at twice the size that they need.
        if all(weight.equal(weight.half().to(weight.dtype)) for weight in whole.parameters()):
            whole.half()
        whole.save(folder)

    def _encode(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        mels = [log_mel(waveform, self.network.config.num_mel_bins) for waveform in waveforms]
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
