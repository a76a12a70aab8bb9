"""Each clip's model inputs, kept on disk while there is room and computed again where there is none.

One file holds one clip, and is put in place by a rename: no lock is needed, and a kill loses one clip at most.
"""

import contextlib
import os
import threading
import time
import zlib
from collections.abc import Callable, Container, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load, save

from allograph.audio.store import waveform_digest
from allograph.core import cache as disk_cache
from allograph.core.console import say
from allograph.core.import_closure import own_code_digest
from allograph.core.parallel import SCHEDULER, map_on_workers
from allograph.core.storage import digest, replacing
from allograph.models.interface import Inputs, SpeechModel

KIND = "features"
FORMAT = 2
_LIBRARIES = ("numpy", "onnxruntime", "torch", "transformers")
_CHECKSUM_BYTES = 4
_SECONDS_BETWEEN_LOOKS = 300


def cached_inputs(model: SpeechModel, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
    """For inference, which adds to the cache only while it has room, and so never evicts what training needs."""
    features = FeatureCache(model)
    if not features.folder:
        return model.batch_inputs(waveforms)
    return features.inputs([waveform_digest(waveform) for waveform in waveforms], waveforms)


@cache
def stage_script() -> str | None:
    """A digest of the code in the repository's own train stage, with which its user may have patched anything."""
    found = find_spec("stages") and find_spec("stages.train")
    return own_code_digest(Path(found.origin), ["main", "start"]) if found and found.origin else None


class FeatureCache:
    def __init__(self, model: SpeechModel, training_on: Container[str] | None = None) -> None:
        """`training_on` has the names of the features that a training needs.

        A training stores no padding, and makes room by evicting what belongs to other clips or models.
        """
        self.model, self.training_on = model, training_on
        self.folder = None
        if model.inputs_key:
            code = disk_cache.definitions_digest(model.inputs_code, _LIBRARIES)
            self.folder = disk_cache.entry(KIND, digest(FORMAT, model.inputs_key, code, stage_script()))
        on_cluster = training_on is not None and os.environ.get(SCHEDULER) and model.device.type == "cpu"
        self._remote = model.remote_inputs() if on_cluster else None
        self._below = FeatureCache(model.below, training_on) if model.below else None

    @property
    def uses_cluster(self) -> bool:
        """Whether `encode` shares its clips among a Dask cluster's workers, and so is best given many at once."""
        return self._below.uses_cluster if self._below else self._remote is not None

    def inputs(self, names: Sequence[str], waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        found = [self.lookup(name) for name in names]
        missing = [place for place, stored in enumerate(found) if stored is None]
        made = iter(self.encode([names[place] for place in missing], [waveforms[place] for place in missing]))
        return [stored or next(made) for stored in found]

    def lookup(self, name: str) -> Inputs | None:
        """A power failure can leave a file short, or of full length with zeros for its end."""
        if not (self.folder and name):
            return None
        try:
            stored = (path := _path(self.folder, name)).read_bytes()
            os.utime(path)
            content = stored[:-_CHECKSUM_BYTES]
            return Inputs(**load(content)) if stored[-_CHECKSUM_BYTES:] == _checksum(content) else None
        except (OSError, SafetensorError):
            return None

    def encode(self, names: Sequence[str], waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        """Make the features of clips that `lookup` did not find, and keep the named ones that there is room for."""
        if not waveforms:
            return []
        if self._below:
            made = self.model.inputs_from(self._below.inputs(names, waveforms))
        elif self.folder and self.training_on is not None:
            # Inference may have met a clip first, as it does each one that gets a pseudo-label.
            known = [self.lookup(waveform_digest(waveform)) for waveform in waveforms]
            new = [waveform for waveform, stored in zip(waveforms, known, strict=True) if stored is None]
            computed = iter(self._compute(new) if new else ())
            made = [Inputs((stored or next(computed)).frames) for stored in known]
        else:
            made = self.model.batch_inputs(waveforms)
        if self.folder:
            for name, inputs in zip(names, made, strict=True):
                if name:
                    self._write(_path(self.folder, name), inputs)
        return made

    def _compute(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        return list(map_on_workers(self._remote, waveforms)) if self._remote else self.model.batch_inputs(waveforms)

    def _write(self, path: Path, inputs: Inputs) -> None:
        parts = {name: part.contiguous() for name, part in inputs._asdict().items() if part is not None}
        allowance = _allowance(disk_cache.cache_root(), disk_cache.size_limit())
        if allowance.admits(sum(part.nbytes for part in parts.values()), self._needs if self.training_on else None):
            content = save(parts)
            # Nothing is lost if the disk has filled meanwhile.
            with contextlib.suppress(OSError), replacing(path) as temporary:
                temporary.write_bytes(content + _checksum(content))

    def _needs(self, path: Path) -> bool:
        return path.stem in (self.training_on or ())


class _Allowance:
    """The bytes that this process may write before it measures the cache again, which others may be filling too."""

    def __init__(self, limit: float) -> None:
        self.limit, self.left, self.lock = limit, 0.0, threading.Lock()
        self.found_full: dict[bool, float] = {}
        """When inference (false) and training (true) last found no room."""

    def admits(self, size: int, needed: Callable[[Path], bool] | None) -> bool:
        """With `needed`, other files are evicted to make room."""
        training = needed is not None
        with self.lock:
            last = self.found_full.get(training)
            if size > self.left and (last is None or time.monotonic() - last > _SECONDS_BETWEEN_LOOKS):
                wanted, room = max(size, min(self.limit / 20, 2e9)), disk_cache.room(KIND)
                if room < wanted and needed:
                    disk_cache.evict(KIND, wanted - room, needed)
                    room = disk_cache.room(KIND)
                self.left = min(room, wanted)
                if room < size:
                    self.found_full[training] = time.monotonic()
                if room < size and training and last is None:
                    say(
                        "The feature cache is full, so further clips are encoded at each epoch, to the same result. "
                        f"It is faster with more free disk and a higher ALLOGRAPH_CACHE_GB (now {self.limit / 1e9:g})."
                    )
            if size > self.left:
                return False
            self.left -= size
            return True


@cache
def _allowance(root: Path, limit: float) -> _Allowance:
    return _Allowance(limit)


def _path(folder: Path, name: str) -> Path:
    return folder / name[:2] / f"{name}.features"


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
