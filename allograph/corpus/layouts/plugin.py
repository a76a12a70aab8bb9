"""The layout that a plugin reads."""

import numbers
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from allograph.core.plugin import Plugin, plugin_with
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder
from allograph.corpus.rows import Listing, Row

_KINDS: dict[str, Any] = {"path": str | os.PathLike, "text": str, "start": numbers.Real, "end": numbers.Real}
_KINDS |= {"speaker": str | int, "split": str, "lang": str, "id": str | int, "channel": int}


def read(path: Path, request: Request) -> Listing | None:
    """Return None where there is no such plugin, or it leaves this corpus to the usual layouts."""
    plugin = plugin_with("read_corpus")
    found = plugin.call("read_corpus", path.absolute()) if plugin else None
    if plugin is None or found is None:
        return None
    if not isinstance(found, Iterable) or isinstance(found, str | Mapping):
        raise plugin.wrong_result("read_corpus", type(found).__name__, "a dictionary for each clip, or None")
    with plugin.running("read_corpus()"):
        clips = list(found)
    store = AudioFolder(request.audio_folder(request.root))
    rows = [_row(plugin, clip, number, store) for number, clip in enumerate(clips, 1)]
    # A generator that returns at once yields nothing.
    return Listing(rows) if rows else None


def _row(plugin: Plugin, clip: Any, number: int, store: AudioFolder) -> Row:
    wanted = f"dictionaries with path and text, and any of {', '.join(list(_KINDS)[2:])}"
    if not isinstance(clip, Mapping):
        raise plugin.wrong_result("read_corpus", f"{type(clip).__name__} for clip {number}", wanted)
    given = {key: value for key, value in clip.items() if value is not None}
    if missing := sorted({"path", "text"} - given.keys()):
        raise plugin.wrong_result("read_corpus", f"clip {number} with no {missing[0]}", wanted)
    for key, value in given.items():
        if not isinstance(value, _KINDS.get(key, ())):
            raise plugin.wrong_result("read_corpus", f"clip {number} with {key!r} as {type(value).__name__}", wanted)
    given |= {key: float(given[key]) for key in ("start", "end") if key in given}
    given |= {key: str(given[key]) for key in ("speaker", "id") if key in given}
    return Row(f"{plugin.path.name}'s clips", number, store, os.fspath(given.pop("path")), **given)
