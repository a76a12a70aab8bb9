"""The Arrow dataset of decoded audio that preprocess writes, which `datasets.load_from_disk` opens too."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypedDict

import numpy as np
import pyarrow as pa

from allograph.audio.store import as_float, read_pcm, standardized, waveform_digest
from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import digest, read_json, read_jsonl, replacing

_DATA = "data-00000-of-00001.arrow"
__all__ = ["PreparedAudio", "standardized", "waveform_digest", "write_prepared"]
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
        if not (folder / _DATA).exists():
            shard = folder / read_json(folder / "state.json")["_data_files"][0]["filename"]
            self._normalize = shard.parent.parent == folder
            corpus = folder.parent / "corpus" if self._normalize else shard.parent.parent
            self._clips = rows = list(read_jsonl(corpus / "manifest.jsonl"))
            self._corpus = corpus
            self.ids, self.splits, self.digests = ([row[key] for row in rows] for key in ("id", "split", "digest"))
            self.samples = [round(row["seconds"] * 16000) for row in rows]
            return
        self._clips = []
        path = folder / _DATA
        try:
            table = pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        except (OSError, pa.ArrowInvalid):
            raise UserError(f"{path} is missing or damaged. Run `dvc repro preprocess`, or `dvc pull`.") from None
        self._waveforms = table["waveform"]
        self._rows = list(range(len(table)))
        self.ids = table["id"].to_pylist()
        self.splits = table["split"].to_pylist()
        self.samples = table["samples"].to_pylist()
        self.digests = table["digest"].to_pylist()

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        # A worker process maps the file again instead of receiving a copy of all the audio.
        return type(self), (self._folder,)

    def with_role(self, role: Role) -> list[int]:
        return [index for index, split in enumerate(self.splits) if Role.of(split) == role]

    def waveform(self, index: int) -> np.ndarray:
        if self._clips:
            row = self._clips[index]
            found = as_float(read_pcm(self._corpus / row["path"], row["offset"], self.samples[index], row["digest"]))
            return standardized(found) if self._normalize else found
        return np.array(self._waveforms[self._rows[index]].values, dtype=np.float32)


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
