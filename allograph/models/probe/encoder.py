"""The pretrained part of a probe: frozen layers whose output is cached, and the top layers that may be tuned."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from allograph.audio.files import SAMPLE_RATE
from allograph.models.devices.hardware import DTYPES
from allograph.models.interface import Inputs
from allograph.models.kernels import pack_weights, use_fast_kernels
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.source import FrozenLayers

# Whisper's positions end at 30 s, and attention's memory grows with the square of the length.
WINDOW = 25 * SAMPLE_RATE
CONTEXT = 2 * SAMPLE_RATE


class TopLayers(nn.Module, ABC):
    """Some encoder layers by themselves, which read the cached output of the layer below them."""

    @abstractmethod
    def forward(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        """`real` is true on each row's own frames. None means that there is no padding."""


class FrozenEncoder(ABC):
    hop = 320
    """Samples per frame."""

    def __init__(self, pretrained: Pretrained, frozen: FrozenLayers, device: torch.device) -> None:
        self.frozen, self.device, self.dtype = frozen, device, DTYPES[frozen.precision]
        self.most_samples = WINDOW + 2 * CONTEXT
        # Quantising from the stored precision, a layer at a time, never holds the whole encoder in fp32.
        self.network = self.load(pretrained, frozen.layers, "auto" if frozen.int8 else self.dtype).eval()
        if not frozen.format_1:
            self._drop_final_norm()
        if frozen.int8:
            from allograph.models.int8 import quantize

            quantize(self._quantizable())
        self.network.to(device, self.dtype)
        use_fast_kernels(self.network, frozen.precision, device)
        # WavLM's attention reads its layers' weights itself.
        if self.network.config.model_type != "wavlm":
            pack_weights(self.network, device)

    @classmethod
    @abstractmethod
    def load(cls, pretrained: Pretrained, layers: int, dtype: torch.dtype | str) -> Any:
        """The encoder, cut to its first layers."""

    @classmethod
    @abstractmethod
    def top_layers(cls, pretrained: Pretrained, first: int, end: int) -> TopLayers: ...

    @classmethod
    @abstractmethod
    def save(cls, pretrained: Pretrained, layers: int, folder: Path) -> None:
        """From the published files, in their own precision."""

    @torch.no_grad()
    def __call__(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        """No clip's result depends on the others."""
        short = iter(self._encode([waveform for waveform in waveforms if len(waveform) <= self.most_samples]))
        return [next(short) if len(clip) <= self.most_samples else self._in_windows(clip) for clip in waveforms]

    def _in_windows(self, waveform: np.ndarray) -> Inputs:
        """Each with some context on either side."""
        pieces = []
        for start in range(0, len(waveform), WINDOW):
            before = min(start, CONTEXT)
            frames = self._encode([waveform[start - before : start + WINDOW + CONTEXT]])[0].frames
            pieces.append(frames[before // self.hop : (before + WINDOW) // self.hop])
        return Inputs(torch.cat(pieces))

    @abstractmethod
    def _encode(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]: ...

    @abstractmethod
    def _drop_final_norm(self) -> None: ...

    @abstractmethod
    def _quantizable(self) -> nn.Module: ...
