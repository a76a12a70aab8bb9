"""Manifests: CSV, TSV, JSON Lines (NeMo, WeNet) and Excel tables, LJSpeech lists, and ELAN's and Praat's exports."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from allograph.corpus.card import Card, Request
from allograph.corpus.files import AudioFolder, recording_of_name, split_among, split_of_folder
from allograph.corpus.rows import Listing, Unread
from allograph.corpus.splitting.split_names import split_named
from allograph.corpus.tables.formats import read_table, table_stem
from allograph.corpus.tables.rows import require_own_audio, sheet_rows
from allograph.corpus.tables.sheets import Record, Sheet

USUAL_STEMS = ("manifest", "metadata")

_EXAMPLES = 100
_ANNOTATION_FILE = re.compile(r"(?i)\.(eaf|textgrid)$")


def read(tables: Sequence[Path], root: Path, request: Request) -> Listing:
    """`root` is the folder in which they were found, or the one table itself."""
    whole = Listing([])
    stems = {table_stem(table.name) for table in tables}
    for table in tables:
        by_name = None if table == root or recording_of(table) else split_among(table_stem(table.name), stems)
        whole.add(read_one(table, request, split_of_folder(table.parent, root) or by_name))
    require_own_audio(list(whole.rows))
    if len(tables) > 1:
        more = f" and {len(tables) - 10:,} more" if len(tables) > 10 else ""
        whole.private_notes.insert(0, f"The manifests read are {', '.join(map(request.name, tables[:10]))}{more}.")
    return whole


def read_apart(tables: Sequence[Path], root: Path, request: Request) -> Listing:
    """For tables that were not made together, and may be about the same recordings."""
    whole = Listing([])
    for table in tables:
        whole.add(read([table], root, request))
    return whole


def read_one(
    path: Path,
    request: Request,
    split: str | None = None,
    quoted: bool = True,
    revise: Callable[[Iterable[Record]], Iterable[Record]] = iter,
) -> Listing:
    whole = Listing([])
    sheets = open_table(path, request.card, quoted)
    names = [sheet.name or "" for sheet in sheets if not sheet.refusal]
    for sheet in sheets:
        source = request.name(path) + (f", sheet {sheet.name}" if sheet.name else "")
        if sheet.refusal:
            whole.unread.append(Unread(source, sheet.refusal))
            continue
        store = _store(sheet, request.audio_folder(path.parent))
        sheet.records = revise(sheet.records)
        part = sheet_rows(sheet, source, store, split_among(sheet.name or "", names) or split, request)
        if not sheet.has_header:
            part.private_notes.append(_guess_note(source, sheet, path))
        if may_be_printed(sheet, path):
            for row in part.rows:
                row.maybe_draft = True
        whole.add(part)
    return whole


def open_table(path: Path, card: Card, quoted: bool = True) -> list[Sheet]:
    """The table's sheets, with an audio cell in every record."""
    recording = recording_of(path)
    sheets = read_table(path, card, quoted, has_recording=recording is not None)
    for sheet in sheets:
        sheet.records = _with_recordings(sheet.records, None if "audio" in sheet.headings else recording)
    return sheets


def recording_of(table: Path) -> str | None:
    """The recording that has the table's name. An export of ELAN or Praat does not say which is its."""
    return recording_of_name(table.parent, table_stem(table.name))


def may_be_printed(sheet: Sheet, path: Path) -> bool:
    """Whether the table may be what `transcribe` prints: a path, a tab and the text."""
    stem = table_stem(path.name).lower()
    is_pair = sheet.headings == {"audio": "1", "text": "2"}
    return not sheet.has_header and is_pair and stem not in USUAL_STEMS and not split_named(stem)


def _store(sheet: Sheet, folder: Path) -> AudioFolder:
    records = iter(sheet.records)
    head = list(itertools.islice(records, _EXAMPLES))
    sheet.records = itertools.chain(head, records)
    return AudioFolder(folder, filter(None, (record.cells.get("audio") for record in head)))


def _with_recordings(records: Iterable[Record], recording: str | None) -> Iterator[Record]:
    for record in records:
        # ELAN's File column names the annotation file. Its recording is then found in any format.
        record.cells["audio"] = recording or _ANNOTATION_FILE.sub(".wav", record.cells.get("audio", ""))
        yield record


def _guess_note(source: str, sheet: Sheet, path: Path) -> str:
    roles = [role for role in ("audio", "text", "speaker", "start", "end") if role in sheet.headings]
    taken = ", ".join(f"{sheet.headings[role]} for the {role}" for role in roles)
    note = f"{source} has no header row. Of its columns, these were taken: {taken}."
    if may_be_printed(sheet, path):
        note += " If `allograph transcribe` printed this list, correct it first: a model's output is no reference."
    return note
