"""Where the user's own files are."""

import filecmp
import os
from contextlib import suppress
from pathlib import Path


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
