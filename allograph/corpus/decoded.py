"""What download has decoded before, so that it goes on after a kill, and an edit costs only what it changed.

Decoded samples first go to packs in a workspace. Once it is known which clips are kept, they are written to shards and
the packs are deleted. From then on the workspace holds only journals, which say where in the shards each clip lies.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from allograph.audio.files import SAMPLE_RATE
from allograph.audio.store import (
    SHARDS,
    Shard,
    copy_shard,
    intact_copies,
    read_pcm,
    remove_other_shards,
    require_room,
    shard_ranges,
    write_shard,
)
from allograph.core import cache
from allograph.core.console import progress, warn
from allograph.core.parallel import map_in_threads
from allograph.core.storage import digest, replacing
from allograph.corpus.clips import Clip


class Journal(dict[str, Any]):
    """A mapping that is appended to a file as it grows. With no file, it lasts as long as the process."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path and path.exists():
            with path.open("rb") as file:
                for line in file:
                    # A kill can cut a line short.
                    with suppress(ValueError, TypeError):
                        key, value = json.loads(line)
                        self[key] = value

    def add(self, entries: dict[str, Any]) -> None:
        self.update(entries)
        if self._path and entries:
            with self._path.open("a", encoding="ascii") as file:
                file.write("".join(f"\n{json.dumps(entry)}" for entry in entries.items()))

    def rewrite(self, entries: dict[str, Any]) -> None:
        self.clear()
        self.update(entries)
        if self._path:
            with replacing(self._path) as temporary:
                temporary.write_text("\n".join(map(json.dumps, entries.items())), encoding="ascii")


class Decoded:
    def __init__(self, workspace: Path, lasting: bool) -> None:
        self.lasting = lasting
        self.scratch, self.packs = workspace / "scratch", workspace / "packs"
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        self.packs.mkdir(exist_ok=True)
        self.results = Journal(workspace / "results.jsonl" if lasting else None)
        """What decoding gave, by file and stretch."""
        self._packs = Journal(self.packs / "packs.jsonl" if lasting else None)
        self._shards = Journal(workspace / "shards.jsonl" if lasting else None)
        """By a digest of their rows."""
        self._places: dict[str, tuple[str, int]] = {}
        self._copies: dict[str, str | None] = {}
        self._stored_seconds = 0.0
        for shard in (*self._shards.values(), *self._packs.values()):
            self._index(Shard(*shard))

    def add_pack(self, pack: Shard) -> None:
        self._packs.add({pack.path: pack})
        self._copies[pack.path] = pack.path
        self._index(pack)

    def place(self, clip_digest: str) -> tuple[str, int] | None:
        """The file and offset of these samples, if a sound copy is at hand."""
        path, offset = self._places.get(clip_digest, ("", 0))
        copy = path and self._sound_copy(path)
        return (copy, offset) if copy else None

    def require_room(self, seconds: float, folder: Path) -> None:
        """Refuse a job whose audio will not fit. What is new is kept twice: in packs, and later in DVC's cache."""
        folder.mkdir(parents=True, exist_ok=True)
        new = max(seconds - self._stored_seconds, 0)
        way_out = f"take less than these {seconds / 3600:,.1f} hours with data.train_seconds"
        require_room({folder: seconds, self.packs: new}, way_out)

    def store(self, clips: Sequence[Clip], folder: Path) -> None:
        """Write the clips, in their order, to shards in `folder`, and tell each where it now lies."""
        shards = folder.absolute() / SHARDS
        shards.mkdir(parents=True, exist_ok=True)
        ranges = shard_ranges([clip.id for clip in clips], [clip.samples for clip in clips])
        groups = [clips[run.start : run.stop] for run in ranges]
        written = map_in_threads(lambda group: self._write(group, shards), groups)
        stored = dict(progress(written, "Storing audio", len(groups), "shard"))
        for group, shard in zip(groups, stored.values(), strict=True):
            path = f"{SHARDS}/{Path(shard.path).name}"
            for clip, offset in zip(group, shard.offsets(), strict=True):
                clip.folder, clip.path, clip.offset = shards.parent, path, offset
        # A larger budget, or another fold, may want the clips that only earlier shards hold.
        kept = {clip.digest for clip in clips}
        earlier = {key: shard for key, shard in self._shards.items() if not kept.issuperset(Shard(*shard).digests)}
        self._shards.rewrite(earlier | stored)
        remove_other_shards(shards, (Path(shard.path) for shard in stored.values()))
        shutil.rmtree(self.packs, ignore_errors=True)

    def _write(self, clips: Sequence[Clip], folder: Path) -> tuple[str, Shard]:
        ids, splits, digests = [c.id for c in clips], [c.split for c in clips], [c.digest for c in clips]
        key = digest(ids, splits, digests)
        if key in self._shards and (copy := self._sound_copy((earlier := Shard(*self._shards[key])).path)):
            target = folder / Path(earlier.path).name
            copy_shard(Path(copy), target)
            return key, earlier._replace(path=str(target))
        pcm = [read_pcm(Path(clip.path), clip.offset or 0, clip.samples, clip.digest) for clip in clips]
        return key, write_shard(folder, ids, splits, digests, pcm)

    def _index(self, shard: Shard) -> None:
        for name, length, offset in zip(shard.digests, shard.lengths, shard.offsets(), strict=True):
            self._stored_seconds += 0 if name in self._places else length / SAMPLE_RATE
            self._places[name] = shard.path, offset

    def _sound_copy(self, path: str) -> str | None:
        if path not in self._copies:
            copy, damaged = intact_copies(Path(path))
            self._copies[path] = str(copy) if copy else None
            for file in damaged:
                warn(f"{file} is damaged, and is made again.")
                # DVC trusts a file of its cache by its name, and would hand it back in place of the new one.
                with suppress(OSError):
                    file.unlink()
        return self._copies[path]


@contextmanager
def remembered(corpus: Path, lang: str) -> Iterator[Decoded]:
    """In the cache. Runs on one corpus take turns, and each profits from the one before."""
    code = cache.code_digest("allograph.corpus.extraction")
    workspace = cache.entry("decoded", digest(str(corpus.resolve()), lang, code))
    cache.remove_idle("decoded")
    with FileLock(workspace / "lock"):
        decoded = Decoded(workspace, lasting=True)
        try:
            yield decoded
        finally:
            shutil.rmtree(decoded.scratch, ignore_errors=True)


@contextmanager
def temporary() -> Iterator[Decoded]:
    with tempfile.TemporaryDirectory(prefix="allograph-") as workspace:
        yield Decoded(Path(workspace).absolute(), lasting=False)
