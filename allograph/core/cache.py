"""What outlives a stage: features, transcripts, checkpoints. Only this module deletes there, and only what it marked.

An entry is a folder, `ROOT/KIND/KEY`. Its mark is a folder inside it, which holds a file for each process that uses it.
"""

import ast
import atexit
import math
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from filelock import FileLock

from allograph.core.errors import UserError
from allograph.core.import_closure import closure, files_of
from allograph.core.storage import digest, file_digest, plain, read_json, write_json

MARK = ".allograph-cache"
IDLE_DAYS = 14
DEFAULT_LIMIT_GB = 20

_DAY = 86400
# Checkpoints and the model still have to fit.
_DISK_LEFT_FREE = 2e9
# A process on another machine cannot be asked whether it lives. One that ends well takes its file away.
_OTHER_MACHINE_DAYS = 7


class _Evictable(NamedTuple):
    used: float
    size: int
    path: Path


def cache_root() -> Path:
    """DVC sets DVC_ROOT to the real repository even when an experiment runs in a temporary copy."""
    named = os.path.expanduser(os.environ.get("ALLOGRAPH_CACHE") or ".cache")  # noqa: PTH111 (see `locate`)
    return Path(os.environ.get("DVC_ROOT", "."), named).resolve()


@cache
def code_digest(*modules: str) -> str:
    """Changes with these modules or packages, with all of ours that they import, and with those files' libraries."""
    reached = closure(file for module in modules for file in files_of(module))
    versions = {}
    for library in reached.libraries:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return digest(sorted(map(file_digest, reached.files)), versions)


@cache
def definitions_digest(names: tuple[str, ...], libraries: tuple[str, ...]) -> str:
    """Changes with the code of these modules or `module:Class.method`s alone, and not with their comments."""
    sources = []
    for name in names:
        module, _, definition = name.partition(":")
        node: Any = ast.parse(files_of(module)[0].read_bytes())
        for part in filter(None, definition.split(".")):
            (node,) = (inner for inner in node.body if getattr(inner, "name", None) == part)
        for inner in ast.walk(node):
            if isinstance(inner, ast.Expr) and isinstance(inner.value, ast.Constant):
                inner.value.value = ""
        sources.append(ast.unparse(node))
    return digest(sources, [metadata.version(library) for library in libraries])


def entry(kind: str, key: str, root: Path | None = None) -> Path:
    """The folder for this digest, made if need be. No other process deletes it while this one runs."""
    folder = (root or cache_root()) / kind / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    user = folder / MARK / _this_process()
    with _lock(folder):
        if not user.exists():
            user.parent.mkdir(parents=True, exist_ok=True)
            # The cache may lie anywhere in a repository, and what it holds is made from the user's recordings.
            (folder / ".gitignore").write_bytes(b"*\n")
            user.touch()
            atexit.register(user.unlink, missing_ok=True)
        os.utime(user.parent)
    return folder


class Memo:
    """Results that took a model to make, kept as JSON. `key` must name all that decides them but their own names."""

    def __init__(self, kind: str, *key: object, root: Path | None = None) -> None:
        self.folder = entry(kind, digest(*key), root)

    def get(self, name: object) -> Any:
        """None if it is missing or damaged."""
        with suppress(UserError):
            return read_json(self._path(name))["result"]
        return None

    def put(self, name: object, result: object) -> Any:
        """Return the result as `get` will give it."""
        write_json(self._path(name), {"result": result})
        return plain(result)

    def _path(self, name: object) -> Path:
        stem = digest(name)
        return self.folder / stem[:2] / f"{stem}.json"


def entries(kind: str) -> list[Path]:
    return sorted(folder for folder in (cache_root() / kind).glob("*") if _is_marked(folder))


def size_of(folder: Path) -> int:
    return sum(file.size for file in _files(folder, "*"))


def remove(folder: Path) -> bool:
    """Delete an entry, unless it lacks the mark or another running process uses it. Tells whether it is gone."""
    if not _is_marked(folder):
        return not folder.exists()
    with _lock(folder):
        if _users(folder).keys() - {_this_process()}:
            return False
        # The mark goes last, so that a deletion that was cut short can be finished.
        for path in sorted(folder.glob("*"), key=lambda path: path.name == MARK):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
            else:
                with suppress(OSError):
                    path.unlink()
        with suppress(OSError):
            folder.rmdir()
    return not folder.exists()


def remove_idle(kind: str) -> None:
    for folder in entries(kind):
        with suppress(FileNotFoundError):
            last = max(path.stat().st_mtime for path in (folder, folder / MARK))
            if time.time() - last > IDLE_DAYS * _DAY and not _users(folder):
                remove(folder)


def size_limit() -> float:
    """In bytes, for each kind that has a limit."""
    text = os.environ.get("ALLOGRAPH_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    try:
        gigabytes = float(text)
    except ValueError:
        gigabytes = math.nan
    if not gigabytes >= 0:
        raise UserError(f'ALLOGRAPH_CACHE_GB is "{text}". Give a number of gigabytes, such as 20 or 0.5, or inf.')
    return gigabytes * 1e9


def room(kind: str) -> float:
    """The bytes that may still be written. It is negative where the kind is over its limit."""
    used = sum(map(size_of, entries(kind)))
    return min(size_limit() - used, shutil.disk_usage(cache_root()).free - _DISK_LEFT_FREE)


def trim(kind: str) -> None:
    """Evict down to the size limit."""
    evict(kind, sum(map(size_of, entries(kind))) - size_limit(), lambda _: False)


def evict(kind: str, size: float, needed: Callable[[Path], bool]) -> None:
    """Delete about `size` bytes, the least recently used first.

    An entry that no running process uses goes whole. One in use loses only the `*.features` files that are not
    `needed`, and that none of its users has read or written.
    """
    candidates: list[_Evictable] = []
    for folder in entries(kind):
        if users := _users(folder):
            since = min(users.values())
            candidates += [file for file in _files(folder, "*.features") if file.used < since and not needed(file.path)]
        else:
            with suppress(FileNotFoundError):
                candidates.append(_Evictable((folder / MARK).stat().st_mtime, size_of(folder), folder))
    for used, freed, path in sorted(candidates):
        if size <= 0:
            return
        with suppress(OSError):
            if path.is_dir():
                size -= freed if remove(path) else 0
            elif path.stat().st_mtime == used:
                path.unlink()
                size -= freed


def _is_marked(folder: Path) -> bool:
    return (folder / MARK).is_dir() and not folder.is_symlink()


def _lock(folder: Path) -> FileLock:
    return FileLock(folder.parent / f"{MARK}.lock")


def _this_process() -> str:
    return f"{os.getpid()}@{socket.gethostname()}"


def _users(folder: Path) -> dict[str, float]:
    """The running processes that use an entry, and since when."""
    users = {}
    for path in (folder / MARK).glob("[0-9]*@*"):
        pid, _, machine = path.name.partition("@")
        with suppress(FileNotFoundError):
            since = path.stat().st_mtime
            if machine == socket.gethostname():
                running = psutil.pid_exists(int(pid))
            else:
                running = time.time() - since < _OTHER_MACHINE_DAYS * _DAY
            if running:
                users[path.name] = since
    return users


def _files(folder: Path, pattern: str) -> Iterator[_Evictable]:
    # Another process may rename or delete a file at any moment.
    for path in folder.rglob(pattern):
        with suppress(FileNotFoundError):
            if path.is_file():
                status = path.lstat()
                yield _Evictable(status.st_mtime, status.st_size, path)
