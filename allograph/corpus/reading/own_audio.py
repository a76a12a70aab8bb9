"""See that each transcript of a table gets audio of its own."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.reading.files import exists, is_absolute, path_parts, without_audio_suffix
from allograph.corpus.rows import MALFORMED, MISSING, Row
from allograph.corpus.splitting.keys import sentence_key

_Folder = tuple[str, ...]


def require_own_audio(rows: Sequence[Row]) -> None:
    """Drop rows that would get a namesake's audio, and stop if different texts would get the same."""
    shared = list(_sharing_a_file(rows))
    strangers = {folder for file, group in shared for folder in _other_folders(file, group)}
    for row in rows if strangers else ():
        if is_absolute(row.audio) and _folder(row) in strangers and not exists(Path(row.audio)):
            row.drop(MISSING, f"{row.audio} is not here. Files of that folder's names belong to other rows' folders.")
    for _, group in shared:
        require_times(group)


def _sharing_a_file(rows: Sequence[Row]) -> Iterator[tuple[Path, list[Row]]]:
    """Only rows whose file names agree are looked for on the disk."""
    stems = [without_audio_suffix("".join(path_parts(row.audio)[-1:])) for row in rows]
    counts = Counter(stems)
    files: dict[tuple[object, str], Path] = {}
    groups: dict[Path, list[Row]] = {}
    for row, stem in zip(rows, stems, strict=True):
        if counts[stem] > 1 and not row.reason:
            if (row.store, row.audio) not in files:
                files[row.store, row.audio] = row.store.fetch(row.audio)
            groups.setdefault(files[row.store, row.audio], []).append(row)
    return ((file, group) for file, group in groups.items() if len(group) > 1 and exists(file))


def _folder(row: Row) -> _Folder:
    return tuple(path_parts(row.audio)[:-1])


def _other_folders(file: Path, rows: Sequence[Row]) -> set[_Folder]:
    """Of other machines' folders that lead to one file, only the one that ends most like the file's own is its."""
    here = path_parts(str(file))[:-1]

    def likeness(folder: _Folder) -> int:
        pairs = zip(reversed(folder), reversed(here), strict=False)
        return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

    folders = {_folder(row): likeness(_folder(row)) for row in rows if is_absolute(row.audio)}
    most = max(folders.values(), default=0)
    best = [folder for folder, alike in folders.items() if alike == most]
    if len({sentence_key(row.text) for row in rows}) == 1:
        return set()
    return set(folders) - set(best if len(best) == 1 else ())


def require_times(rows: Iterable[Row]) -> None:
    """For the rows of one recording. Two speakers may share a span, but a row with no end takes in those after it."""
    rows = [row for row in rows if not row.reason and sentence_key(row.text)]
    cut = {row.channel for row in rows if row.end is not None}
    seen: dict[int | None, Row] = {}
    for row in rows:
        if row.end is not None:
            continue
        if row.channel in cut and not row.is_segment:
            row.drop(MALFORMED, "it has no times, though other rows are parts of the same recording. Fill them in.")
            continue
        first = seen.setdefault(row.channel, row)
        if sentence_key(first.text) != sentence_key(row.text):
            lacking = "no end times" if row.is_segment and first.is_segment else "no usable times"
            raise UserError(
                f"{first.place} and {row.place.removeprefix(f'{first.source}, ')} give different texts for one "
                f"recording, {row.audio_name}, and {lacking}. If they are parts of it, call the time columns `start` "
                "and `end`, or name them in a card (`columns: {start: NAME, end: NAME}`). Otherwise correct the path, "
                "or remove one row."
            )
