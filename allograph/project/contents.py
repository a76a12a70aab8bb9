"""Which files a corpus or a model consists of, and digests of their content that are the same in every clone."""

import io
import json
import os
import tempfile
import time
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

from allograph.core import cache
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.plugin import plugin_key
from allograph.core.stages import LOCAL_STATE
from allograph.core.storage import digest, file_digest, read_json, write_json, write_text
from allograph.corpus.files import is_audio, walk
from allograph.corpus.sources import Source

MOST_RECORDINGS_HASHED = 50_000

# A file this new could change again without getting another time. FAT counts in steps of two seconds.
_SETTLED_NANOSECONDS = 2 * 10**9
_READERS = "allograph.corpus.discovery.survey"

Files = Mapping[str, str]
"""Each file's path on this machine, by a name that is the same on any. Strings, since there may be a million."""


class Contents(NamedTuple):
    files: int
    digest: str

    @classmethod
    def of(cls, digests: Mapping[str, str]) -> "Contents":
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


def parts_of(files: Files, memo_key: str) -> dict[str, Contents]:
    """By kind. Files that are not there are left out."""
    parts = {}
    for kind, names in by_kind(files).items():
        chosen = {name: files[name] for name in names}
        key = digest(memo_key, kind)
        if kind == "audio" and len(names) > MOST_RECORDINGS_HASHED:
            parts[kind] = Contents.of(_sizes_and_edits(chosen, key))
        elif names:
            parts[kind] = Contents.of(_digests(chosen, key))
    return parts


def first_noted(key: str, value: str | None = None) -> str | None:
    """Return what this clone first noted under a key, noting `value` if that is nothing. It outlives the cache."""
    root = Path(os.environ.get("DVC_ROOT", ".")).resolve()
    file = root / LOCAL_STATE / "seen" / digest(str(root), key)
    if file.is_file():
        return file.read_text(encoding="ascii")
    if value is not None and (root / ".dvc").is_dir():
        write_text(file, value)
    return value


def _recalled(key: str) -> dict[str, Any]:
    with suppress(UserError):
        return read_json(cache.entry("fingerprints", key) / "memo.json", version=1)
    return {}


def _remember(key: str, memo: Mapping[str, object]) -> None:
    write_json(cache.entry("fingerprints", key) / "memo.json", memo, version=1)


def _statuses(files: Files) -> Iterable[tuple[str, os.stat_result]]:
    for name, path in files.items():
        try:
            yield name, os.stat(path)  # noqa: PTH116
        except (OSError, ValueError):
            continue


def _changed_at(status: os.stat_result) -> int:
    """An archive or a copy can set any mtime, but not the ctime. On Windows that is the time of creation."""
    return max(status.st_mtime_ns, status.st_ctime_ns) if os.name == "nt" else status.st_ctime_ns


def _sizes_and_edits(files: Files, memo_key: str) -> dict[str, str]:
    """For a huge corpus: sizes, and digests of only what has changed since this clone first saw it."""
    sizes, times = {}, {}
    for name, status in _statuses(files):
        sizes[name], times[name] = str(status.st_size), _changed_at(status)
    if not times:
        return {}
    since = int(first_noted(memo_key, str(max(times.values()))) or 0)
    return sizes | _digests({name: files[name] for name, time_ns in times.items() if time_ns > since}, memo_key)


def _digests(files: Files, memo_key: str) -> dict[str, str]:
    """A file is read again only when its size or times have changed."""
    known = _recalled(memo_key).get("digests", {})
    settled = time.time_ns() - _SETTLED_NANOSECONDS
    memo, digests = {}, {}
    for name, status in progress(_statuses(files), "Fingerprinting", len(files), "file"):
        stamp = f"{name!a} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        digests[name] = known.get(stamp) or _read(Path(files[name]))
        if max(status.st_mtime_ns, status.st_ctime_ns) < settled and digests[name]:
            memo[stamp] = digests[name]
    if memo != known:
        _remember(memo_key, {"digests": memo})
    return digests


def _read(path: Path) -> str:
    """What cannot be read is for the stage that needs it to report."""
    try:
        return file_digest(path) if path.is_file() else ""
    except OSError:
        return ""


def listed_files(source: Source, known: set[str], state: str) -> Files:
    """What a corpus's lists lead to beyond the `known` paths, such as a lone manifest's audio or Kaldi's.

    The lists are read again when `state`, a digest of them, changes.
    """
    key = digest("listed", str(source.path.absolute()), source.card.model_dump(), source.lang)
    state = digest(state, cache.code_digest(_READERS), plugin_key("read_corpus"))
    memo = _recalled(key)
    paths = json.loads(memo.get("paths", "[]"))
    if memo.get("state") != digest(state, _folder_times(paths)):
        paths = [path for path in _read_lists(source) if path not in known]
        # As ASCII, since a file's name may not be Unicode.
        _remember(key, {"state": digest(state, _folder_times(paths)), "paths": json.dumps(paths)})
    # The list may hold absolute paths, which differ between machines.
    return {f"{number} {path.rpartition(os.sep)[2]}": path for number, path in enumerate(paths)}


def _folder_times(paths: list[str]) -> list[int]:
    """A missing recording that turns up may be found in another format or folder."""
    folders = {path.rpartition(os.sep)[0] for path in paths}
    times = []
    for folder in sorted(folders):
        with suppress(OSError, ValueError):
            times.append(Path(folder).stat().st_mtime_ns)
    return times


def _read_lists(source: Source) -> list[str]:
    from allograph.corpus.discovery.survey import open_source
    from allograph.corpus.layouts.known import LISTS, list_layout

    root = source.path if source.path.is_dir() else source.path.parent
    paths: dict[Path, None] = {}
    if source.path.is_file():
        # A layout's other lists, such as Kaldi's `text`, and what stands beside a draft.
        layout = list_layout(root, [source.path.name])
        companions = LISTS[layout].companions if layout else None
        for path in sorted(root.iterdir()):
            if path.name.startswith(source.path.name) or (companions and companions.fullmatch(path.name)):
                paths[path] = None
    # Download says what is wrong with a corpus.
    with tempfile.TemporaryDirectory() as scratch, redirect_stderr(io.StringIO()), suppress(UserError):
        tables = set()
        for row in open_source(source.card, source.place, source.lang, Path(scratch))[1].rows:
            tables.add(row.file)
            if row.block is None and row.audio:
                with suppress(UserError):
                    paths[row.store.fetch(row.audio)] = None
        paths |= dict.fromkeys(root / table for table in sorted(tables))
    absolute = (os.path.abspath(path) for path in paths)  # noqa: PTH100 (`resolve` would follow links)
    return [path for path in dict.fromkeys(absolute) if not path.startswith(scratch)]
