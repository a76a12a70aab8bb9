"""Each clip's model inputs, computed once and kept on disk, so that corpus size does not bound memory."""

import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from allograph.audio.augmentation import CLEAN, Augmenter, View
from allograph.audio.prepared import PreparedAudio, waveform_digest
from allograph.core import cache as disk_cache
from allograph.core.console import progress
from allograph.core.storage import digest, replacing
from allograph.models.devices.hardware import map_on_cores
from allograph.models.interface import Inputs, SpeechModel

CLIPS_AT_ONCE_OFF_CPU = 16
_CHECKSUM_BYTES = 4


@cache
def inference_code() -> str:
    """Names the code that turns audio into features."""
    return disk_cache.code_digest("allograph.models.feature_cache", "allograph.models.building")


def cached_inputs(model: SpeechModel, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
    folder = _folder(model)
    paths = [folder and _path(folder, waveform_digest(waveform)) for waveform in waveforms]
    return _through_cache(model, paths, waveforms.__getitem__)


class FeatureCache:
    """One file per clip, each put in place by a rename: no lock is needed, and a kill loses one clip at most."""

    def __init__(self, model: SpeechModel, audio: PreparedAudio, augment: Augmenter | None = None) -> None:
        self.model, self.audio, self.augment = model, audio, augment or Augmenter()
        self.folder = _folder(model)

    def fill(self, clips: Sequence[tuple[int, View]], what: str = "Encoding") -> int:
        """Compute what is missing of these views of these clips, and return how many that was."""
        missing = [clip for clip in clips if (path := self._path(*clip)) and not path.exists()]
        if missing:
            missing.sort(key=lambda clip: -self.audio.samples[clip[0]])
            size = 1 if self.model.device.type == "cpu" else CLIPS_AT_ONCE_OFF_CPU
            batches = [missing[at : at + size] for at in range(0, len(missing), size)]
            # The first one loads the encoder, and fails at once if the longest clips do not fit in memory.
            self._inputs(batches[0])
            done = map_on_cores(lambda batch: len(self._inputs(batch)), batches[1:], self.model.device)
            for _ in progress(done, what, len(batches) - 1, "clip" if size == 1 else "batch"):
                pass
        disk_cache.trim("features", [path for clip in clips if (path := self._path(*clip))])
        return len(missing)

    def inputs(self, index: int, view: View = CLEAN) -> Inputs:
        return self._inputs([(index, view)])[0]

    def get(self, index: int, view: View = CLEAN) -> Tensor:
        """The frames alone, which is all that training takes."""
        return self.inputs(index, view).frames

    def _inputs(self, clips: Sequence[tuple[int, View]]) -> list[Inputs]:
        def waveform(place: int) -> np.ndarray:
            index, view = clips[place]
            return self.augment(self.audio.waveform(index), view, self.audio.digests[index])

        return _through_cache(self.model, [self._path(*clip) for clip in clips], waveform)

    def _path(self, index: int, view: View) -> Path | None:
        return self.folder and _path(self.folder, self.audio.digests[index] + self.augment.suffix(view))


def _folder(model: SpeechModel) -> Path | None:
    return disk_cache.entry("features", digest(model.inputs_key, inference_code())) if model.inputs_key else None


def _path(folder: Path, name: str) -> Path:
    return folder / name[:2] / f"{name}.features"


def _through_cache(
    model: SpeechModel, paths: Sequence[Path | None], waveform: Callable[[int], np.ndarray]
) -> list[Inputs]:
    """`waveform` gives the audio for a place in `paths`."""
    found = {place: stored for place, path in enumerate(paths) if path and (stored := _read(path))}
    if missing := [place for place in range(len(paths)) if place not in found]:
        for place, inputs in zip(missing, model.batch_inputs(list(map(waveform, missing))), strict=True):
            found[place] = inputs
            if path := paths[place]:
                _write(path, inputs)
    return [found[place] for place in range(len(paths))]


def _write(path: Path, inputs: Inputs) -> None:
    content = save({name: part.contiguous() for name, part in inputs._asdict().items() if part is not None})
    with replacing(path) as temporary:
        temporary.write_bytes(content + _checksum(content))


def _read(path: Path) -> Inputs | None:
    """A power failure can leave a file short, or of full length with zeros for its end."""
    try:
        stored = path.read_bytes()
        content = stored[:-_CHECKSUM_BYTES]
        return Inputs(**load(content)) if stored[-_CHECKSUM_BYTES:] == _checksum(content) else None
    except (FileNotFoundError, SafetensorError):
        return None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
