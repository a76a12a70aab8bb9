"""Digests of the user's files by content, so that they are the same in every clone."""

import os
import time
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from allograph.core import cache
from allograph.core.console import progress, say
from allograph.core.errors import UserError
from allograph.core.storage import digest, file_digest, read_json, write_json
from allograph.corpus.reading.files import is_audio, walk

MOST_RECORDINGS_HASHED = 50_000

# A file this new could change again without getting another time. FAT counts in steps of two seconds.
_SETTLED_NANOSECONDS = 2 * 10**9

Files = Mapping[str, str]
"""Each file's path on this machine, by a name that is the same on any. Strings, since there may be a million."""


class Part(NamedTuple):
    files: int
    digest: str

    @classmethod
    def of(cls, digests: Mapping[str, str]) -> "Part":
        # macOS may hand out names in another Unicode form.
        named = sorted((unicodedata.normalize("NFC", name), value) for name, value in digests.items())
        return cls(len(named), digest(named))


def files_at(path: Path, leaving_out: Collection[Path] = ()) -> Files:
    """A file, or all that readers can see in a folder, through links too."""
    if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        return {f"file{path.suffix}": str(path)}
    left_out = {os.path.realpath(other) for other in leaving_out}
    files = {}
    for folder, names in walk(path, lambda folder: os.path.realpath(folder) in left_out):
        if os.path.realpath(folder) not in left_out:
            prefix = "".join(f"{part}/" for part in folder.relative_to(path).parts)
            files.update({prefix + name: f"{folder}{os.sep}{name}" for name in names})
    return files


def by_kind(names: Iterable[str]) -> dict[str, list[str]]:
    """Kept apart because git may hold a corpus's text and not its audio."""
    kinds: dict[str, list[str]] = {"text": [], "audio": []}
    for name in names:
        kinds["audio" if is_audio(name) else "text"].append(name)
    return kinds


def parts_of(files: Files, memo_key: str) -> dict[str, Part]:
    """By kind. Files that are not there are left out."""
    parts = {}
    for kind, names in by_kind(files).items():
        chosen = {name: files[name] for name in names}
        if kind == "audio" and len(names) > MOST_RECORDINGS_HASHED:
            say(f"{len(names):,} recordings are too many to hash, so only their names and sizes are watched.")
            parts[kind] = Part.of({name: str(status.st_size) for name, status in _statuses(chosen)})
        elif names:
            parts[kind] = Part.of(_digests(chosen, digest(memo_key, kind)))
    return parts


def recalled(key: str) -> dict[str, Any]:
    with suppress(UserError):
        return read_json(cache.entry("fingerprints", key) / "memo.json", version=1)
    return {}


def remember(key: str, memo: Mapping[str, object]) -> None:
    write_json(cache.entry("fingerprints", key) / "memo.json", memo, version=1)


def _statuses(files: Files) -> Iterable[tuple[str, os.stat_result]]:
    for name, path in files.items():
        try:
            yield name, os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            continue


def _digests(files: Files, memo_key: str) -> dict[str, str]:
    """A file is read again only when its size or times have changed."""
    known = recalled(memo_key).get("digests", {})
    settled = time.time_ns() - _SETTLED_NANOSECONDS
    memo, digests = {}, {}
    for name, status in progress(_statuses(files), "Fingerprinting", len(files), "file"):
        stamp = f"{name!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        digests[name] = known.get(stamp) or _read(Path(files[name]))
        if max(status.st_mtime_ns, status.st_ctime_ns) < settled and digests[name]:
            memo[stamp] = digests[name]
    if memo != known:
        remember(memo_key, {"digests": memo})
    return digests


def _read(path: Path) -> str:
    """What cannot be read is for the stage that needs it to report."""
    try:
        return file_digest(path) if path.is_file() else ""
    except OSError:
        return ""
