"""Where the user's own files are, and which commit of a Hub repository the pipeline reads."""

import filecmp
import os
from contextlib import suppress
from pathlib import Path

from allograph.core.storage import digest, write_text


def locate(path: str | Path) -> Path:
    """A path from params.yaml or a card.

    A temporary or queued experiment runs in a copy that holds only what git does: perhaps a manifest, but not its
    audio. So the repository itself is used, except for a file that has changed there since the copy was made.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown ~name)
    root = Path(os.environ.get("DVC_ROOT", "."))
    with suppress(OSError, ValueError):
        original = root / path
        if root.samefile(".") or not original.exists():
            return path
        if not path.is_file() or filecmp.cmp(path, original, shallow=False):
            return original
    return path


def recorded_commit(repository: str, branch: str | None) -> str | None:
    """Return the commit that a stage of this repository first found on a Hub branch, since a branch can move."""
    file = _commit_file(repository, branch)
    return file.read_text(encoding="ascii").strip() if file and file.is_file() else None


def record_commit(repository: str, branch: str | None, commit: str) -> None:
    if branch != commit and (file := _commit_file(repository, branch)) and not file.exists():
        write_text(file, f"{commit}\n")


def _commit_file(repository: str, branch: str | None) -> Path | None:
    """Only the stages of a pipeline have DVC_ROOT."""
    root = os.environ.get("DVC_ROOT")
    return Path(root, "fingerprints/revisions", digest(repository, branch)) if root else None
