"""The Arrow dataset of decoded audio that preprocess writes, which `datasets.load_from_disk` opens too."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import digest, read_json, replacing, write_json

_DATA = "data-00000-of-00001.arrow"
_VIEW = "view.json"
_SAMPLES_PER_BATCH = 1 << 22
_SCHEMA = pa.schema(
    {"id": "string", "split": "string", "samples": "int64", "digest": "string", "waveform": pa.list_(pa.float32())}
)


class _Stored(TypedDict):
    id: str
    split: str
    samples: int
    digest: str
    waveform: np.ndarray


class PreparedAudio:
    """Every clip as float32 samples at 16 kHz, memory-mapped. The four lists share one order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder = Path(folder)
        view = read_json(folder / _VIEW, version=1) if (folder / _VIEW).is_file() else None
        path = (folder / view["pool"] if view else folder) / _DATA
        try:
            table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        except (OSError, pa.ArrowInvalid):
            raise UserError(f"{path} is missing or damaged. Run `dvc repro preprocess`, or `dvc pull`.") from None
        self._waveforms = table["waveform"]
        self._rows = list(range(len(table)))
        self.ids: list[str] = table["id"].to_pylist()
        self.splits: list[str] = table["split"].to_pylist()
        self.samples: list[int] = table["samples"].to_pylist()
        self.digests: list[str] = table["digest"].to_pylist()
        if view:
            self._restrict(view["clips"])

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        # A worker process maps the file again instead of receiving a copy of all the audio.
        return type(self), (self._folder,)

    def with_role(self, role: Role) -> list[int]:
        return [index for index, split in enumerate(self.splits) if Role.of(split) == role]

    def waveform(self, index: int) -> np.ndarray:
        return np.array(self._waveforms[self._rows[index]].values, dtype=np.float32)

    def _restrict(self, clips: list[list[str]]) -> None:
        rows = {key: row for row, key in enumerate(zip(self.ids, self.digests, strict=True))}
        if any((name, content) not in rows for name, _, content in clips):
            raise UserError(f"{self._folder} refers to audio that has changed since. Run the study again.")
        self._rows = [rows[name, content] for name, _, content in clips]
        self.ids, self.splits, self.digests = ([clip[column] for clip in clips] for column in range(3))
        self.samples = [self.samples[row] for row in self._rows]


def waveform_digest(waveform: np.ndarray) -> str:
    return hashlib.sha256(waveform.tobytes()).hexdigest()[:24]


def standardized(waveform: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance, as wav2vec2's feature extractor does it."""
    return ((waveform - waveform.mean()) / np.sqrt(waveform.var() + 1e-7)).astype(np.float32)


def write_prepared(folder: Path, clips: Iterable[tuple[str, str, np.ndarray]]) -> None:
    """Write (id, split, waveform) triples as they come."""
    # This takes a second to import, which those that only read need not pay.
    import datasets

    features = datasets.Features.from_arrow_schema(_SCHEMA)
    fingerprint = ""
    with replacing(folder / _DATA) as temporary:
        with temporary.open("wb") as file, datasets.arrow_writer.ArrowWriter(features=features, stream=file) as writer:
            for rows in _batches(clips):
                writer.write_table(pa.Table.from_pylist(rows, _SCHEMA))
                fingerprint = digest(fingerprint, [[row["id"], row["split"], row["digest"]] for row in rows])
            writer.finalize(close_stream=False)
        # Saving the full dataset would write all the audio a second time, so it takes the place of an empty one's rows.
        info = datasets.DatasetInfo(description="Mono speech at 16 kHz.", features=features)
        empty = datasets.Dataset(_SCHEMA.empty_table(), info, fingerprint=digest(fingerprint)[:16])
        (folder / _DATA).unlink(missing_ok=True)
        empty.save_to_disk(folder, num_shards=1)
    (folder / _VIEW).unlink(missing_ok=True)


def write_view(folder: Path, pool: Path, splits: Mapping[str, str]) -> None:
    """Stand for some clips of the audio in `pool`, each with a new split, without storing them again."""
    stored = PreparedAudio(pool)
    digests = dict(zip(stored.ids, stored.digests, strict=True))
    if absent := [name for name in splits if name not in digests]:
        raise UserError(f"{pool} has no clip {absent[0]}, so the corpus has changed since. Run the study again.")
    place = Path(os.path.relpath(pool.resolve(), folder.resolve())).as_posix()
    clips = [[name, split, digests[name]] for name, split in splits.items()]
    write_json(folder / _VIEW, {"pool": place, "clips": clips}, version=1)


def _batches(clips: Iterable[tuple[str, str, np.ndarray]]) -> Iterator[list[_Stored]]:
    rows: list[_Stored] = []
    samples = 0
    for name, split, waveform in clips:
        content = waveform_digest(waveform)
        rows.append(_Stored(id=name, split=split, samples=len(waveform), digest=content, waveform=waveform))
        samples += len(waveform)
        if samples >= _SAMPLES_PER_BATCH:
            yield rows
            rows, samples = [], 0
    if rows:
        yield rows
