"""A Common Voice release folder of any year, of read sentences or of Spontaneous Speech."""

import itertools
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.textfiles import read_lines
from allograph.corpus.card import Request
from allograph.corpus.files import walk
from allograph.corpus.layouts.manifest import read_one
from allograph.corpus.rows import Listing
from allograph.corpus.tables.sheets import Record
from allograph.text.languages import base_language

NOT_VALIDATED = "not validated"
COMPANIONS = re.compile(r"(reported|clip_durations|(un)?validated_sentences|ss-reported-audios-.*)\.tsv|.*\.json")

_SPLITS = {"train.tsv": "train", "dev.tsv": "valid", "test.tsv": "test"}
_VALIDATED = "validated.tsv"
_INVALIDATED = "invalidated.tsv"
_TABLES = (*_SPLITS, _VALIDATED, _INVALIDATED, "other.tsv")
_SPONTANEOUS = re.compile(r"ss-corpus-(.+)\.tsv")
_UNASSIGNED = "unassigned"


def recognises(folder: Path, names: list[str]) -> bool:
    tables = (folder / name for name in names if name in _TABLES)
    has_sentences = any("".join(_first_lines(table)[:1]).startswith("client_id\tpath\t") for table in tables)
    return has_sentences or any(map(_SPONTANEOUS.fullmatch, names))


def clip_folders(folder: Path, names: list[str]) -> tuple[str, ...]:
    """These hold a million files, which are not worth listing."""
    return ("clips", "audios") if recognises(folder, names) else ()


def read(path: Path, request: Request) -> Listing:
    if path.name == _INVALIDATED:
        raise UserError(f"{path} lists clips that listeners rejected. Use {_VALIDATED}, or the release's folder.")
    release = path if path.is_file() else _release(path, request.lang)
    if _SPONTANEOUS.fullmatch(release.name):
        listing = _spontaneous(release, request)
    elif release.is_file():
        listing = read_one(release, request, quoted=False)
    else:
        listing = _read_sentences(release, request)
    # A release's columns are always the same, and those that are left say nothing that was spoken.
    listing.unread.clear()
    listing.cleanup = "common_voice"
    return listing


def _read_sentences(folder: Path, request: Request) -> Listing:
    tables = {folder / name: split for name, split in _SPLITS.items() if len(_first_lines(folder / name)) > 1}
    whole = Listing([])
    for table, split in tables.items():
        whole.add(read_one(table, request, split, quoted=False))
    if "train" in tables.values() or len(_first_lines(folder / _VALIDATED)) < 2:
        note = f"Common Voice's own splits were read; clips that are only in {_VALIDATED} or other.tsv were not."
    else:
        note = f"The release has no training table, so {_VALIDATED} was read."
        taken = {row.audio for row in whole.rows}
        rest = read_one(folder / _VALIDATED, request, "train" if tables else None, quoted=False)
        rest.rows = [row for row in rest.rows if row.audio not in taken]
        whole.add(rest)
    whole.notes.insert(0, note)
    return whole


def _spontaneous(table: Path, request: Request) -> Listing:
    listing = read_one(table, request, quoted=False, revise=_marking_unvalidated)
    for row in listing.rows:
        if row.split == _UNASSIGNED:
            row.split = None
            row.drop(NOT_VALIDATED, "no listener has confirmed the transcript. To use it, put train in its split cell.")
    return listing


def _marking_unvalidated(records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        split = record.cells.get("split", "").lower()
        if split == _UNASSIGNED or (not split and record.cells.get("votes") == "0"):
            record.cells["split"] = _UNASSIGNED
        yield record


def _release(path: Path, lang: str) -> Path:
    """The folder of read sentences, or the table of spontaneous speech, for this language."""
    locales: dict[Path, str] = {}
    for folder, names in walk(path, skipped=clip_folders):
        if not set(names).isdisjoint(_TABLES):
            locales[folder] = folder.name
        else:
            locales |= {folder / name: found[1] for name in names if (found := _SPONTANEOUS.fullmatch(name))}
    exact = [release for release, locale in locales.items() if locale.lower() == lang.lower().replace("_", "-")]
    related = [release for release, locale in locales.items() if base_language(locale) == base_language(lang)]
    chosen = [path] if path in locales else exact or related or list(locales)
    if len(chosen) != 1:
        found_names = ", ".join(str(release.relative_to(path)) for release in chosen) or "none"
        raise UserError(
            f'{path} should hold one Common Voice release for "{lang}", but has: {found_names}. Give its path.'
        )
    return chosen[0]


def _first_lines(table: Path) -> list[str]:
    """The header and the first row, as far as there are any. Reading the table says what is wrong with it."""
    lines: list[str] = []
    with suppress(UserError):
        lines += itertools.islice((line for _, line in read_lines(table) if line.strip()), 2)
        return lines
    return [*lines, ""] if lines else []
