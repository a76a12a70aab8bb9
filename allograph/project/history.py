"""A project's files at a commit, at a DVC experiment or in the workspace. None of it needs DVC's cache."""

import posixpath
import re
import stat
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from scmrepo.exceptions import SCMError
from scmrepo.git import Git

from allograph.core.errors import UserError
from allograph.core.storage import parse_yaml

WORKSPACE = "workspace"

# DVC keeps an experiment under the hash of the commit that it started from.
_EXPERIMENT = re.compile(r"refs/exps/([0-9a-f]{2})/([0-9a-f]+)/(.+)")


class Experiment(NamedTuple):
    name: str
    commit: str
    baseline: str


class Repository:
    """The git repository around the nearest project folder, which need not be its top."""

    def __init__(self, folder: Path) -> None:
        folder = folder.resolve()
        try:
            self.git = Git(str(folder))
        except SCMError:
            raise UserError(
                f"{folder} is not in a git repository that git will open. Run this in your project."
            ) from None
        self.top = Path(self.git.root_dir).resolve()
        inside = (place for place in (folder, *folder.parents) if place.is_relative_to(self.top))
        self.root = next((place for place in inside if (place / "params.yaml").is_file()), folder)

    def snapshot(self, name: str) -> "Snapshot":
        return Snapshot(self, name) if name == WORKSPACE else Commit(self, name, self._resolve(name))

    def ignores(self, path: str) -> bool:
        return bool(self.git.is_ignored(str(self.root / path)))

    def from_top(self, path: str) -> str:
        return posixpath.normpath(posixpath.join(self.root.relative_to(self.top).as_posix(), path))

    def from_root(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.from_top('.')}")

    def experiments(self) -> list[Experiment]:
        matches = filter(None, map(_EXPERIMENT.fullmatch, sorted(self.git.iter_refs("refs/exps/"))))
        return [Experiment(match[3], self.git.get_ref(match[0]), match[1] + match[2]) for match in matches]

    def history(self, path: str) -> Iterator[tuple[str, bool]]:
        """This branch's commits, newest first, each with whether it wrote this file."""
        name = self.from_top(path)
        commit = self.git.pygit2.repo[head] if (head := self.commit_of("HEAD")) else None
        while commit is not None:
            parent = next(iter(commit.parents), None)
            now, before = (each.tree[name].id if each and name in each.tree else None for each in (commit, parent))
            yield str(commit.id), now not in (None, before)
            commit = parent

    def commit_of(self, name: str) -> str | None:
        try:
            return str(self.git.pygit2.resolve_commit(name).hexsha)
        except (SCMError, ValueError):
            return None

    def _resolve(self, name: str) -> str:
        if commit := self.commit_of(name):
            return commit
        by_baseline = {each.baseline: each.commit for each in self.experiments() if each.name == name}
        if commit := by_baseline.get(self.commit_of("HEAD") or ""):
            return commit
        if len(by_baseline) == 1:
            return next(iter(by_baseline.values()))
        if by_baseline:
            commits = ", ".join(commit[:10] for commit in by_baseline.values())
            raise UserError(f'Several experiments are named "{name}". Give the commit of one: {commits}.')
        if self.commit_of(f"origin/{name}"):
            raise UserError(f'There is no local branch "{name}". Use origin/{name}.')
        raise UserError(
            f'"{name}" is not a commit, branch, tag or experiment here. See `git branch -a` and `dvc exp list -A`; '
            "a shallow clone needs `git fetch --unshallow`."
        )


class Snapshot:
    """The workspace. Paths are relative to the project's root, with forward slashes."""

    def __init__(self, repository: Repository, name: str) -> None:
        self.repository, self.name = repository, name
        self._parsed: dict[str, dict[str, Any]] = {}

    def files(self, path: str) -> list[str]:
        """The file of this name, or the files in this folder. A folder that git knows nothing of has none."""
        root = self.repository.root
        if (root / path).is_file():
            return [path]
        tracked, untracked = ([name for name in names if name.startswith(f"{path}/")] for names in self._listing)
        return sorted(name for name in {*tracked, *untracked} if (root / name).is_file()) if tracked else []

    def read(self, path: str) -> bytes | None:
        file = self.repository.root / path
        return file.read_bytes() if file.is_file() else None

    def yaml(self, path: str) -> dict[str, Any]:
        """An absent file is empty."""
        if path not in self._parsed:
            self._parsed[path] = parse_yaml(self.read(path) or b"", self.place(path))
        return self._parsed[path]

    def place(self, path: str) -> str:
        return f"{path} at {self.name}"

    @cached_property
    def _listing(self) -> tuple[list[str], list[str]]:
        backend, from_root = self.repository.git.pygit2, self.repository.from_root
        _, _, untracked = backend.status(untracked_files="all")
        return [from_root(entry.path) for entry in backend.repo.index], list(map(from_root, untracked))


class Commit(Snapshot):
    def __init__(self, repository: Repository, name: str, commit: str) -> None:
        super().__init__(repository, name)
        self.commit = commit
        self._system = repository.git.get_fs(commit)

    def files(self, path: str) -> list[str]:
        return [path] if path in self._names else sorted(name for name in self._names if name.startswith(f"{path}/"))

    def read(self, path: str) -> bytes | None:
        if path not in self._names:
            return None
        try:
            # Raw, or a file in Git LFS would be fetched.
            with self._system.open(self._names[path], "rb", raw=True) as file:
                return bytes(file.read())
        except (SCMError, OSError):
            raise UserError(f"git cannot read {self.place(path)}. Run `git fetch`, or `git fsck`.") from None

    @cached_property
    def _names(self) -> dict[str, str]:
        """Regular files only: git does not have what a link or a submodule points to."""
        found = self._system.find("/", detail=True).items()
        return {self.repository.from_root(name.lstrip("/")): name for name, info in found if stat.S_ISREG(info["mode"])}
