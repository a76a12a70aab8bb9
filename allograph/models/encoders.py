"""Frozen encoders for the probe: audio in, the output of the last layer kept out."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.models.whisper import modeling_whisper

from allograph.corpus.audio import SAMPLE_RATE
from allograph.models import pretrained, whisper_passes
from allograph.models.checkpoint import Checkpoint
from allograph.models.hardware import DTYPES
from allograph.models.kernels import pack_weights, use_fast_kernels

# Whisper's positions end at 30 s, and attention's memory grows with the square of the length.
WINDOW = 25 * SAMPLE_RATE
CONTEXT = 2 * SAMPLE_RATE


class FrozenEncoder(ABC):
    hop = 320
    """Samples per frame."""

    def __init__(self, checkpoint: Checkpoint, layers: int, precision: str, device: torch.device) -> None:
        dtype = DTYPES[precision]
        self.extractor = pretrained.load_feature_extractor(checkpoint)
        self.network = self._load(checkpoint, layers, dtype).to(device).eval()
        self.dtype, self.device = dtype, device
        use_fast_kernels(self.network, precision, device)
        # WavLM's attention reads its layers' weights itself.
        if self.network.config.model_type != "wavlm":
            pack_weights(self.network, device)

    @abstractmethod
    def _load(self, checkpoint: Checkpoint, layers: int, dtype: torch.dtype) -> Any: ...

    @abstractmethod
    def _encode(self, waveform: np.ndarray) -> Tensor: ...

    @torch.no_grad()
    def __call__(self, waveform: np.ndarray) -> Tensor:
        """Frames by channels. Long audio is encoded in windows, each with some context on either side."""
        if len(waveform) <= WINDOW + 2 * CONTEXT:
            return self._encode(waveform).cpu()
        pieces = []
        for start in range(0, len(waveform), WINDOW):
            before = min(start, CONTEXT)
            frames = self._encode(waveform[start - before : start + WINDOW + CONTEXT])
            pieces.append(frames[before // self.hop : (before + WINDOW) // self.hop].cpu())
        return torch.cat(pieces)

    def save(self, folder: Path) -> None:
        self.network.save_pretrained(folder)
        self.extractor.save_pretrained(folder)


class WhisperEncoder(FrozenEncoder):
    def _load(self, checkpoint: Checkpoint, layers: int, dtype: torch.dtype) -> Any:
        config = pretrained.load_config(checkpoint, encoder_layers=layers, decoder_layers=0)
        if config.architectures == ["WhisperEncoder"]:
            return pretrained.load_network(modeling_whisper.WhisperEncoder, checkpoint, config, dtype)
        return pretrained.load_network(transformers.WhisperModel, checkpoint, config, dtype).encoder

    def _encode(self, waveform: np.ndarray) -> Tensor:
        mel = pretrained.log_mel(self.extractor, waveform)[None].to(self.device, self.dtype)
        encoded = whisper_passes.encode(self.network, mel, torch.tensor([mel.shape[1]]), whisper_passes.STAND_INS)
        # A few frames of the silence after the clip give CTC room for the last label.
        return encoded.states[0, : len(waveform) // self.hop + 5]


class Wav2Vec2Encoder(FrozenEncoder):
    def _load(self, checkpoint: Checkpoint, layers: int, dtype: torch.dtype) -> Any:
        config = pretrained.load_config(
            checkpoint,
            num_hidden_layers=layers,
            add_adapter=False,
            use_intermediate_ffn_before_adapter=False,
            mask_time_prob=0.0,
            mask_feature_prob=0.0,
        )
        self.hop = config.inputs_to_logits_ratio if hasattr(config, "conv_stride") else self.hop
        return pretrained.load_network(transformers.AutoModel, checkpoint, config, dtype)

    def _least_samples(self) -> int:
        return pretrained.receptive_field(self.network.config)

    def _encode(self, waveform: np.ndarray) -> Tensor:
        inputs = pretrained.extract(self.extractor, waveform, self._least_samples())
        return self.network(inputs[None].to(self.device, self.dtype)).last_hidden_state[0]


class W2vBertEncoder(Wav2Vec2Encoder):
    def _least_samples(self) -> int:
        return pretrained.W2V_BERT_LEAST_SAMPLES
