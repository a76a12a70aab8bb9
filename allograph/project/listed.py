"""The files that a corpus's own lists lead to, outside its folder: a lone manifest's audio, or Kaldi's."""

import io
import json
import os
import tempfile
from contextlib import redirect_stderr, suppress
from pathlib import Path

from allograph.core.cache import code_digest
from allograph.core.errors import UserError
from allograph.core.plugin import plugin_key
from allograph.core.storage import digest
from allograph.corpus.sources import Source
from allograph.project.contents import Files, recalled, remember

_READERS = "allograph.corpus.reading.detection"


def listed_files(source: Source, known: set[str], state: str) -> Files:
    """Those not among the `known` paths. The lists are read again when `state`, a digest of them, changes."""
    key = digest("listed", str(source.path.absolute()), source.card.model_dump(), source.lang)
    state = digest(state, code_digest(_READERS), plugin_key("read_corpus"))
    memo = recalled(key)
    paths = json.loads(memo.get("paths", "[]"))
    if memo.get("state") != digest(state, _folder_times(paths)):
        paths = [path for path in _read_lists(source) if path not in known]
        # As ASCII, since a file's name may not be Unicode.
        remember(key, {"state": digest(state, _folder_times(paths)), "paths": json.dumps(paths)})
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
    from allograph.corpus.layouts.known import LISTS, list_layout
    from allograph.corpus.reading.detection import open_source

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
