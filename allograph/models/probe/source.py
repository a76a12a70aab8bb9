"""The pretrained model behind a probe. Its parts take seconds to load, so each waits until it is needed."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from allograph.models.devices.hardware import has_bf16
from allograph.models.families import family_of, implementation
from allograph.models.interface import Inputs
from allograph.models.pretrained.finding import Pretrained

_loading = threading.Lock()


@dataclass(frozen=True)
class FrozenLayers:
    """All that decides the cached features, besides the weights."""

    layers: int
    precision: str
    int8: bool = False
    format_1: bool = False
    """That format read the encoder through its last layer norm, and kept less of Whisper's padding."""
    for_decoder: bool = True
    """Whether the published decoder will read them. It needs far more of the padding than a CTC head does."""

    def usable_on(self, device: torch.device) -> "FrozenLayers":
        lacking = self.precision == "bf16" and not has_bf16(device)
        lacking |= self.precision == "fp16" and device.type == "cpu"
        return replace(self, precision="fp32" if lacking else self.precision, int8=self.int8 and device.type == "cpu")


@dataclass
class PretrainedParts:
    pretrained: Pretrained
    frozen: FrozenLayers
    _loaded: dict[str, Any] = field(default_factory=dict)

    def __deepcopy__(self, _: object) -> "PretrainedParts":
        return self

    @property
    def encoder_class(self) -> Any:
        return implementation(family_of(self.pretrained.read_config(), self.pretrained.name).encoder)

    @property
    def has_decoder(self) -> bool:
        config = self.pretrained.read_config()
        return bool(config.get("decoder_layers")) and self.frozen.for_decoder and not self.frozen.format_1

    def encoder(self, device: torch.device) -> Any:
        with _loading:
            if "encoder" not in self._loaded:
                self._loaded["encoder"] = self.encoder_class(self.pretrained, self.frozen, device)
            return self._loaded["encoder"]

    def remote_encoder(self) -> Callable[[np.ndarray], Inputs]:
        """For a worker, which has another current folder, and loads the encoder once for all its clips."""
        paths: dict[str, Any] = {
            name: at.resolve() for name, at in vars(self.pretrained).items() if isinstance(at, Path)
        }
        return partial(_encode_on_worker, replace(self.pretrained, **paths), self.frozen)

    def remainder(self, lang: str, device: torch.device, updates: Mapping[str, torch.Tensor]) -> Any:
        """What lies above the frozen layers in the published model, decoder included, with these updates to it."""
        with _loading:
            if "remainder" not in self._loaded:
                kind = self.encoder_class.remainder
                self._loaded["remainder"] = kind(self.pretrained, self.frozen, lang, device, updates)
            return self._loaded["remainder"]

    def unload(self) -> None:
        self._loaded.clear()

    def save(self, folder: Path, layers: int, with_decoder: bool) -> None:
        if with_decoder:
            self.encoder_class.save_whole(self.pretrained, folder)
        else:
            self.encoder_class.save(self.pretrained, layers, folder)


@lru_cache(maxsize=1)
def _workers_parts(pretrained: Pretrained, frozen: FrozenLayers) -> PretrainedParts:
    return PretrainedParts(pretrained, frozen)


def _encode_on_worker(pretrained: Pretrained, frozen: FrozenLayers, waveform: np.ndarray) -> Inputs:
    # Dask gives each of a worker's threads a clip.
    torch.set_num_threads(1)
    return _workers_parts(pretrained, frozen).encoder(torch.device("cpu"))([waveform])[0]
