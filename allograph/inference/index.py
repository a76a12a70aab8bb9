"""The index that `allograph find` searches: what a model made of each recording, kept in the cache in parts."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.core import cache
from allograph.core.errors import UserError
from allograph.core.storage import file_digest, plain, write_bytes
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.spotting import CODE, CODE_SECONDS, EMISSION, Tape, compact_codes, compact_emissions
from allograph.inference.segmentation import Segmentation, pieces
from allograph.models.config import read_config
from allograph.models.folder import BASE, CARD, CONFIG, has_content, model_files
from allograph.settings.params import BASE_MODEL

if TYPE_CHECKING:
    from allograph.inference.engine import Utterance
    from allograph.models.pretrained.finding import Pretrained
    from allograph.models.saved import SavedModel

KIND = "search"
FORMAT = 1

# A kill loses at most this much of the work on a recording.
PART_SECONDS = 300
# Recordings are searched together up to this many frames, which bounds the memory that a query takes.
_TAPE_FRAMES = 1_000_000

OnProgress = Callable[[float, Path], None]
"""Is told the seconds of audio that have been indexed so far, and the recording at hand."""


@dataclass
class _Part:
    file: Path
    is_stored: bool
    frames: list[np.ndarray] = field(default_factory=list)
    is_last: bool = False
    is_spoilt: bool = False


class Index(ABC):
    """A recording is known by its content, so one that is moved or renamed is not indexed again."""

    dtype: np.dtype

    def __init__(self, root: Path | None, segmentation: Segmentation, *key: object) -> None:
        self._root, self._segmentation = root, segmentation
        self._facts = cache.Memo(KIND, FORMAT, self.dtype.names, *key, root=root)
        self._names: dict[Path, str] = {}
        self.failed: dict[Path, str] = {}
        """The recordings that could not be read, each with the cause."""
        self.tapes: list[tuple[list[Path], Tape]] = []

    def update(self, paths: Sequence[Path], on_progress: OnProgress | None = None) -> None:
        """Index what is new or has changed, and make `tapes` hold these recordings."""
        names, failed = {}, {}
        for path in paths:
            try:
                names[path] = remembered_digest(path, self._root)
            except OSError as error:
                failed[path] = f"{path} cannot be read ({error.strerror}). Check the path."
        if names == self._names:
            self.failed = {path: cause for path, cause in self.failed.items() if path in names} | failed
            return
        self.failed = failed
        with FileLock(self._facts.folder / "lock"):
            stored = {path: self._read(name) for path, name in names.items()}
            if missing := {path: names[path] for path, frames in stored.items() if frames is None}:
                self._add(missing, on_progress)
                stored |= {path: self._read(name) for path, name in missing.items()}
        self.tapes, self._names = list(_taped(stored)), names

    def stored_bytes(self, path: Path) -> int:
        first = self._file(self._names[path], 0)
        return sum(file.stat().st_size for file in first.parent.glob(f"{self._names[path]}-*.part"))

    @abstractmethod
    def _compact(self, utterances: Iterable["Utterance"]) -> Iterator[tuple["Utterance", np.ndarray]]: ...

    def _file(self, name: str, number: int) -> Path:
        return self._facts.folder / name[:2] / f"{name}-{number}.part"

    def _read(self, name: str) -> np.ndarray | None:
        parts: list[np.ndarray] = []
        while found := self._read_part(self._file(name, len(parts))):
            parts.append(found[0])
            if found[1]:
                return np.concatenate(parts)
        return None

    def _read_part(self, file: Path) -> tuple[np.ndarray, bool] | None:
        """Its frames, and whether it is the recording's last. None if it is missing or damaged."""
        with suppress(FileNotFoundError, zlib.error):
            content = zlib.decompress(file.read_bytes())
            columns = np.frombuffer(content, np.uint8, offset=1).reshape(self.dtype.itemsize, -1)
            return columns.T.copy().reshape(-1).view(self.dtype), bool(content[0])
        return None

    def _write_part(self, part: _Part) -> None:
        if not (part.is_spoilt or (part.is_stored and not part.is_last)):
            stored = self._read_part(part.file) if part.is_stored else None
            frames = np.concatenate([np.zeros(0, self.dtype), *(stored[:1] if stored else part.frames)])
            # Like bytes side by side compress far better.
            columns = frames.view(np.uint8).reshape(-1, self.dtype.itemsize).T
            write_bytes(part.file, zlib.compress(bytes([part.is_last]) + columns.tobytes()))

    def _add(self, names: dict[Path, str], on_progress: OnProgress | None) -> None:
        from allograph.inference.engine import Utterance

        waiting: list[_Part] = []

        def utterances() -> Iterator[Utterance]:
            for path, name in names.items():
                parts = map(partial(self._new_part, name), range(1 << 30))
                waiting.append(part := next(parts))
                begun = 0
                try:
                    for start, samples in pieces(stream_audio(path), self._segmentation):
                        while start >= begun + PART_SECONDS * SAMPLE_RATE:
                            waiting.append(part := next(parts))
                            begun += PART_SECONDS * SAMPLE_RATE
                        if not part.is_stored:
                            yield Utterance(samples, None, start, (path, part))
                    part.is_last = True
                except UserError as error:
                    self.failed[path], part.is_spoilt = str(error), True

        seconds = 0.0
        for utterance, frames in self._compact(utterances()):
            path, part = utterance.owner
            while waiting[0] is not part:
                self._write_part(waiting.pop(0))
            part.frames.append(frames)
            seconds += utterance.seconds
            if on_progress:
                on_progress(seconds, path)
        for part in waiting:
            self._write_part(part)

    def _new_part(self, name: str, number: int) -> _Part:
        return _Part(file := self._file(name, number), self._read_part(file) is not None)


class EmissionIndex(Index):
    """A trained model's CTC output, for typed queries."""

    dtype = EMISSION

    def __init__(self, model: Path, lang: str | None, root: Path | None) -> None:
        self.config = read_config(model)
        self._model, self._lang, self.key = model, lang, model_key(model, root)
        super().__init__(root, self.config.segmentation, self.key, lang or self.config.lang)

    @cached_property
    def alphabet(self) -> Alphabet:
        """Kept with the index, so that a search of indexed recordings need not load the model."""
        stored = self._facts.get("alphabet")
        if stored is None:
            self._saved.check_language(self._lang)
            if self._saved.model.alphabet is None:
                raise UserError(
                    f"{self._model} has no CTC output to search. Train one with -S train.method=probe, "
                    "or search by a spoken example with --like FILE START END."
                )
            stored = self._facts.put("alphabet", plain(self._saved.model.alphabet))
        return Alphabet(**stored | {"tokens": tuple(stored["tokens"])})

    @cached_property
    def _saved(self) -> "SavedModel":
        from allograph.models.devices.hardware import best_device
        from allograph.models.saved import open_model, open_plain
        from allograph.settings.evaluate import EvaluateSettings

        if self.config.decoder and self.config.decoder.name == "untrained" and self.config.method == "probe":
            return open_plain(self._model, EvaluateSettings(), best_device())
        return open_model(self._model, best_device())

    def _compact(self, utterances: Iterable["Utterance"]) -> Iterator[tuple["Utterance", np.ndarray]]:
        from allograph.inference.engine import Engine

        def work(batch: Sequence["Utterance"], outputs: Sequence[Any]) -> Iterator[np.ndarray]:
            for one, output in zip(batch, outputs, strict=True):
                yield compact_emissions(output.log_probs, self.alphabet, one.start / SAMPLE_RATE, output.frame_seconds)

        return Engine.of(self._saved).map(work, (one._replace(lang=self._lang) for one in utterances))


class SoundIndex(Index):
    """A middle layer of a published encoder, for spoken examples. `model` is a trained one's folder, or a Hub id."""

    dtype = CODE

    def __init__(self, model: Path | None, root: Path | None) -> None:
        self._model = model or Path(BASE_MODEL)
        self._root, self._is_trained = root, (self._model / CONFIG).is_file()
        self.key = self.current_key()
        super().__init__(root, read_config(self._model).segmentation if self._is_trained else "speech", self.key)

    def current_key(self) -> list[str]:
        """A probe that is trained again keeps its published encoder, and so its index."""
        if not self._is_trained:
            return [self._pretrained.key]
        return [remembered_digest(path, self._root) for path in sorted(self._encoder_folder.glob("model*.safetensors"))]

    def codes(self, samples: np.ndarray) -> np.ndarray:
        """For any audio, once some recording has been indexed."""
        return compact_codes(self._features([samples])[0], self._facts.get("statistics"), 0)

    @property
    def _encoder_folder(self) -> Path:
        published = (self._model / name for name in (BASE, "encoder", "untrained"))
        return next((folder for folder in published if has_content(folder / "config.json")), self._model)

    @cached_property
    def _pretrained(self) -> "Pretrained":
        from allograph.models.pretrained.finding import Pretrained, find_pretrained
        from allograph.settings.train import TrainSettings

        if self._is_trained:
            return Pretrained.of_folder(self._encoder_folder)
        return find_pretrained(self._model.as_posix(), TrainSettings())

    @cached_property
    def _encoder(self) -> Any:
        from allograph.models.devices.hardware import best_device, resolve_precision
        from allograph.models.probe.source import FrozenLayers, PretrainedParts

        config, device = self._pretrained.read_config(), best_device()
        # Lower layers hold more of the voice, and higher ones more of the languages that the encoder knows.
        layers = max(1, round(2 / 3 * (config.get("encoder_layers") or config["num_hidden_layers"])))
        frozen = FrozenLayers(layers, resolve_precision("auto", device))
        return PretrainedParts(self._pretrained, frozen).encoder(device)

    def _features(self, waveforms: Sequence[np.ndarray]) -> list[np.ndarray]:
        from allograph.inference.engine import on_device

        pooled, size = [], round(CODE_SECONDS * SAMPLE_RATE)
        for waveform, inputs in zip(waveforms, on_device(self._encoder, waveforms, self._encoder.device), strict=True):
            frames, together = inputs.frames.float().numpy(), size // self._encoder.hop
            rows = min(len(waveform) // size, len(frames) // together)
            pooled.append(frames[: rows * together].reshape(rows, together, frames.shape[1]).mean(1))
        return pooled

    def _compact(self, utterances: Iterable["Utterance"]) -> Iterator[tuple["Utterance", np.ndarray]]:
        from allograph.inference.engine import windows

        for batch in windows(utterances, self._encoder.device):
            features = self._features([one.samples for one in batch])
            # The first few utterances say well enough where the middle of the features lies.
            if (statistics := self._facts.get("statistics")) is None:
                frames = np.concatenate([*features, np.zeros((1, features[0].shape[1]))])
                statistics = self._facts.put("statistics", [frames.mean(0).tolist(), (frames.std(0) + 1e-6).tolist()])
            for one, own in zip(batch, features, strict=True):
                yield one, compact_codes(own, statistics, one.start / SAMPLE_RATE)


def model_key(model: Path, root: Path | None) -> list[str]:
    return [remembered_digest(model / name, root) for name in model_files(model) if name != CARD]


_digests: dict[object, str] = {}


def remembered_digest(path: Path, root: Path | None) -> str:
    """A digest of a file's content, which is read again only after it has been written to."""
    status = path.stat()
    name = str(path.absolute()), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    if name not in _digests:
        memo = cache.Memo(KIND, "digests", root=root)
        _digests[name] = memo.get(name) or memo.put(name, file_digest(path))
    return _digests[name]


def _taped(stored: dict[Path, np.ndarray | None]) -> Iterator[tuple[list[Path], Tape]]:
    held: dict[Path, np.ndarray] = {}
    count = 0
    for path, frames in stored.items():
        if frames is not None and len(frames):
            held[path], count = frames, count + len(frames)
        if count >= _TAPE_FRAMES:
            yield list(held), Tape(list(held.values()))
            held, count = {}, 0
    if held:
        yield list(held), Tape(list(held.values()))
