"""The store of decoded audio: Arrow shards of 16-bit samples, each named by the MD5 of its bytes.

A shard's `waveform` column is dictionary-encoded. Its indices are the samples, and its values the 65,536 floats that
they stand for, so it takes two bytes a sample and any Arrow reader sees float32. We read the indices by their offset.
"""

import hashlib
import itertools
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.core.storage import digest, replacing, write_bytes, write_json

SHARDS = ".shards"
"""Hidden, because DVC deletes the whole folder before the stage runs again."""
SHARD_SAMPLES = 7_000_000
"""The most that a shard holds, unless one clip is longer. That is 14 MB, or seven minutes."""

# With the dictionaries.
_BYTES_PER_SECOND = 2.08 * SAMPLE_RATE
_FULL_SCALE = 32768


class Shard(NamedTuple):
    """Where some clips' samples lie, one after another."""

    path: str
    offset: int
    """Of the first sample, in bytes."""
    digests: list[str]
    lengths: list[int]

    def offsets(self) -> Iterator[int]:
        return itertools.accumulate((2 * length for length in self.lengths[:-1]), initial=self.offset)


def as_pcm(samples: np.ndarray) -> np.ndarray:
    """As 16-bit integers, scaled down if they would clip."""
    peak = float(max(samples.max(), -samples.min()))
    scaled = samples * (_FULL_SCALE / max(peak, 1))
    return np.rint(scaled, out=scaled).clip(-_FULL_SCALE, _FULL_SCALE - 1, out=scaled).astype("<i2")


def as_float(pcm: np.ndarray) -> np.ndarray:
    return np.multiply(pcm, 1 / _FULL_SCALE, dtype=np.float32)


def pcm_digest(pcm: np.ndarray) -> str:
    return hashlib.sha256(pcm.data).hexdigest()[:24]


def waveform_digest(waveform: np.ndarray) -> str:
    return hashlib.sha256(waveform.tobytes()).hexdigest()[:24]


def standardized(waveform: np.ndarray) -> np.ndarray:
    """Zero mean and unit variance, as wav2vec2's feature extractor does it."""
    return ((waveform - waveform.mean()) / np.sqrt(waveform.var() + 1e-7)).astype(np.float32)


def read_pcm(path: Path, offset: int, length: int, expected_digest: str) -> np.ndarray:
    pcm = np.empty(length, "<i2")
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        if file.readinto(pcm.data) == pcm.nbytes and pcm_digest(_flip_sign_bit(pcm)) == expected_digest:
            return pcm
    raise damaged_shard(path)


def damaged_shard(path: Path) -> UserError:
    if not path.exists():
        return UserError(f"{path} is missing. Run `dvc pull`, or `dvc repro` to make it again.")
    return UserError(f"{path} is damaged. Run `dvc repro --force download` to make it again, and then `dvc repro`.")


def is_intact(path: Path, name: str | None = None) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, _md5).hexdigest() == (name or path.stem)
    return False


def shard_ranges(ids: Sequence[str], lengths: Sequence[int]) -> list[range]:
    """Divide clips, in their order, into shards.

    A run that is too long is cut before the clip whose id has the least hash. Whether a cut is made thus depends only
    on the clips within a shard's length of it, and an added or dropped clip leaves all other shards as they were.
    """
    hashes = np.fromiter((int(_md5(name.encode()).hexdigest()[:15], 16) for name in ids), np.int64, len(ids))
    ends = np.concatenate([[0], np.cumsum(lengths)])
    waiting, ranges = [range(len(ids))] if ids else [], []
    while waiting:
        run = waiting.pop()
        if len(run) == 1 or ends[run.stop] - ends[run.start] <= SHARD_SAMPLES:
            ranges.append(run)
        else:
            cut = run.start + 1 + int(hashes[run.start + 1 : run.stop].argmin())
            waiting += [range(cut, run.stop), range(run.start, cut)]
    return ranges


def write_shard(folder: Path, ids: list[str], splits: list[str], digests: list[str], clips: list[np.ndarray]) -> Shard:
    """Store 16-bit clips. Float ones are stored as they are, for `datasets` alone to read."""
    import pyarrow as pa

    lengths, samples = [len(clip) for clip in clips], np.concatenate(clips)
    is_pcm = samples.dtype == np.int16
    if is_pcm:
        floats = as_float(np.arange(-_FULL_SCALE, _FULL_SCALE))
        values = pa.DictionaryArray.from_arrays(_flip_sign_bit(samples).view("<u2"), floats, safe=False)
    else:
        values = pa.array(samples)
    waveforms = pa.ListArray.from_arrays(np.cumsum([0, *lengths], dtype=np.int32), values)
    batch = pa.record_batch({"id": ids, "split": splits, "samples": lengths, "digest": digests, "waveform": waveforms})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    content = sink.getvalue()
    stored = pa.ipc.open_stream(content).read_next_batch()["waveform"].values
    offset = (stored.indices if is_pcm else stored).buffers()[1].address - content.address
    return Shard(_write_by_content(folder, memoryview(content), ".arrow"), offset, digests, lengths)


def write_pack(folder: Path, digests: list[str], clips: list[np.ndarray]) -> Shard:
    """Keep 16-bit clips until it is known which shards they belong in."""
    content = _flip_sign_bit(np.concatenate(clips)).data
    return Shard(_write_by_content(folder, content, ".pcm"), 0, digests, [len(clip) for clip in clips])


def require_room(seconds: Mapping[Path, float], way_out: str) -> None:
    """Refuse a job that needs room for more seconds of 16-bit audio in these folders than their disks have."""
    disks: dict[int, list[Path]] = {}
    for folder in seconds:
        disks.setdefault(folder.stat().st_dev, []).append(folder)
    for folders in disks.values():
        needed, free = (
            sum(seconds[folder] for folder in folders) * _BYTES_PER_SECOND,
            shutil.disk_usage(folders[0]).free,
        )
        if needed > free:
            raise UserError(
                f"The audio needs about {_in_words(needed)} on the disk of {folders[0]}, which has {_in_words(free)} "
                f"free. Free some space, work on a larger disk, or {way_out}."
            )


def copy_shard(source: Path, target: Path) -> None:
    if source != target:
        with replacing(target) as temporary:
            shutil.copyfile(source, temporary)


def remove_other_shards(folder: Path, kept: Iterable[Path]) -> None:
    """Clear what an earlier run by hand left, or one that was killed."""
    names = {path.name for path in kept}
    for path in (*folder.glob("[0-9a-f]" * 32 + ".arrow"), *folder.glob(".*.tmp")):
        if path.name not in names:
            path.unlink()


def intact_copies(path: Path) -> tuple[Path | None, list[Path]]:
    """A sound copy of a shard, and the damaged ones that were met first.

    DVC deletes a stage's outputs before it runs, but its cache still has them, under the same MD5.
    """
    name = path.stem
    damaged: list[Path] = []
    in_dvc = (folder / "files/md5" / name[:2] / name[2:] for folder in _dvc_caches(path.parent))
    for copy in itertools.chain([path], in_dvc):
        if is_intact(copy, name):
            return copy, damaged
        if copy.exists():
            damaged.append(copy)
    return None, damaged


def write_dataset(folder: Path, shards: Sequence[str]) -> None:
    """The two files by which `datasets.load_from_disk` opens shards, whose paths are relative to `folder`."""
    columns = {"id": "string", "split": "string", "samples": "int64", "digest": "string"}
    features: dict[str, object] = {name: {"dtype": dtype, "_type": "Value"} for name, dtype in columns.items()}
    features["waveform"] = {"feature": {"dtype": "float32", "_type": "Value"}, "_type": "List"}
    write_json(folder / "dataset_info.json", {"description": "Mono speech at 16 kHz.", "features": features})
    state: dict[str, object] = {
        "_data_files": [{"filename": shard} for shard in shards],
        "_fingerprint": digest([Path(shard).name for shard in shards])[:16],
        "_format_columns": None,
        "_format_kwargs": {},
        "_format_type": None,
        "_output_all_columns": False,
        "_split": None,
    }
    write_json(folder / "state.json", state)


def _flip_sign_bit(pcm: np.ndarray) -> np.ndarray:
    """In place. This turns a signed sample into its index in the dictionary, and back."""
    pcm ^= np.int16(-_FULL_SCALE)
    return pcm


def _in_words(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _md5(content: bytes | memoryview = b"") -> "hashlib._Hash":
    return hashlib.md5(content, usedforsecurity=False)


def _write_by_content(folder: Path, content: memoryview, suffix: str) -> str:
    path = folder / (_md5(content).hexdigest() + suffix)
    write_bytes(path, content.tobytes())
    return str(path)


@cache
def _dvc_cache(root: Path) -> Path:
    from dvc.config import Config

    return Path(Config(str(root / ".dvc"))["cache"].get("dir") or root / ".dvc/cache")


def _dvc_caches(folder: Path) -> Iterator[Path]:
    """A study is a DVC project inside the repository, and so is a temporary experiment."""
    return (_dvc_cache(root) for root in folder.parents if (root / ".dvc").is_dir())
