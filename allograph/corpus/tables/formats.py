"""Turn a CSV, TSV, JSON or Excel file into sheets of records. A workbook is read as Excel shows it."""

import itertools
import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from allograph.core.errors import UserError
from allograph.core.textfiles import read_document, read_lines
from allograph.corpus.card import Card
from allograph.corpus.rows import as_reason
from allograph.corpus.tables.delimited import guessed_sheet, read_delimited
from allograph.corpus.tables.sheets import TITLE_ROWS, ColumnFinder, Header, NoManifestError, Record, Sheet, cell_text

_TEXT_SUFFIXES = (".tsv", ".csv", ".jsonl", ".ndjson", ".json", ".list", ".tab", ".psv", ".table")
# In order of preference, for a manifest that is there in several.
TABLE_SUFFIXES = (
    *_TEXT_SUFFIXES[:5],
    *(".xlsx", ".xlsm"),
    *_TEXT_SUFFIXES[5:],
    *(f"{suffix}.gz" for suffix in _TEXT_SUFFIXES),
)

_ASIDE = re.compile(r"\s*(#|//|```|$)")

Items = Iterator[tuple[int, object]]

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_WORKBOOK_BYTES = 1_000_000_000


def table_stem(name: str) -> str:
    """`train` for train.tsv and for train.jsonl.gz."""
    return Path(re.sub(r"(?i)\.gz$", "", name)).stem


def read_table(path: Path, card: Card, quoted: bool = True, has_recording: bool = False) -> list[Sheet]:
    """Records are the rows below the header that are not blank. With `quoted` off, quotation marks are text."""
    finder = ColumnFinder(card, has_recording)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PK\x03\x04":
        return read_workbook(path, finder)
    if magic == b"\xd0\xcf\x11\xe0":
        raise UserError(f"{path} is an old or password-protected Excel file. Save it as .xlsx or as CSV UTF-8.")
    lines = read_lines(path, card.encoding)
    head = list(itertools.islice(itertools.dropwhile(lambda entry: not entry[1].strip(), lines), TITLE_ROWS))
    if not head:
        raise NoManifestError(
            f"{path} is empty. A manifest has a header row with `path` and `text`, then a row per clip."
        )
    first = next((line.lstrip() for _, line in head if not _ASIDE.match(line)), "")
    kind = path.name.lower().removeprefix(table_stem(path.name).lower())
    if first.startswith("{") or kind.startswith((".jsonl", ".ndjson")) or (first.startswith("[") and "json" in kind):
        return [_objects(read_json_items(path, card.encoding), path, finder)]
    return [read_delimited(head, lines, path, finder, quoted)]


def read_json_items(path: Path, encoding: str | None) -> Items:
    """The items of a JSON array, or of JSON Lines, with None for a line that is not JSON. Numbers are strings."""
    lines = ((number, line) for number, line in read_lines(path, encoding) if not _ASIDE.match(line))
    head = list(itertools.islice(lines, 1))
    if not head or not head[0][1].lstrip().startswith("["):
        return ((number, _json(line)) for number, line in itertools.chain(head, lines))
    items = _json(read_document(path, encoding))
    if not isinstance(items, list):
        raise UserError(f"{path} is not valid JSON. Repair it, or write one object on each line.")
    return enumerate(items, 1)


def _json(text: str) -> object:
    text = re.sub(r",\s*}$", "}", text.strip().removesuffix(","))
    try:
        # Numbers stay as they were written, since a transcript or a speaker may look like one. NaN is an empty cell.
        return json.loads(text, parse_int=str, parse_float=str, parse_constant=_constant, strict=False)
    except (ValueError, RecursionError):
        return None


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


def _objects(items: Items, path: Path, finder: ColumnFinder) -> Sheet:
    head = list(itertools.islice(items, TITLE_ROWS))
    keys = dict.fromkeys(key for _, item in head if isinstance(item, dict) for key in item)
    finder.require(list(keys), str(path))
    sheet = Sheet()
    sheet.records = _object_records(itertools.chain(head, items), sheet, finder)
    return sheet


def _object_records(items: Iterable[tuple[int, object]], sheet: Sheet, finder: ColumnFinder) -> Iterator[Record]:
    known: dict[tuple[str, ...], tuple[Header, dict[str, int]]] = {}
    for number, item in items:
        if not isinstance(item, dict):
            yield Record(number, {}, "not a JSON object. Write one complete object on each line.")
            continue
        if (names := tuple(item)) not in known:
            columns = finder.match(names)
            known[names] = Header(sheet, names, columns), columns
        header, columns = known[names]
        values = [value.get("path") if isinstance(value, dict) else value for value in item.values()]
        record = header.record(number, [cell_text(value) for value in values])
        lists = {role for role, index in columns.items() if isinstance(values[index], list)}
        if lists - {"channel", "second_text", "lang", "tier", "votes"}:
            record.fault = "a list stands where one value belongs. Write one object for each clip."
        record.is_draft = is_printed_draft(item)
        yield record


def is_printed_draft(line: Mapping[str, object]) -> bool:
    """Whether a line of JSON Lines is as `transcribe` printed it: its `text` is still that of its `segments`."""
    segments = line.get("segments")
    if "path" not in line or not isinstance(segments, list) or not all(isinstance(s, dict) for s in segments):
        return False
    words = [word for segment in segments for word in str(segment.get("text", "")).split()]
    return bool(words) and words == str(line.get("text", "")).split()


class _Grid(NamedTuple):
    name: str
    visible: bool
    rows: list[tuple[int, list[str]]]
    """Those that are not blank, with their numbers."""


def read_workbook(path: Path, finder: ColumnFinder) -> list[Sheet]:
    grids = _grids(path)
    sheets, errors = [], []
    for grid in grids:
        if not grid.visible:
            sheets.append(Sheet(grid.name, refusal="the sheet is hidden"))
            continue
        try:
            sheets.append(_sheet(grid, path, finder))
        except NoManifestError as error:
            errors.append(error)
            sheets.append(Sheet(grid.name, refusal=as_reason(error, f"{path}, sheet {grid.name}")))
    usable = [sheet for sheet in sheets if not sheet.refusal]
    if not usable:
        raise errors[0] if errors else NoManifestError(f"{path} has no visible sheet with anything on it.")
    if len(usable) == 1:
        usable[0].name = None
    return sheets


def _sheet(grid: _Grid, path: Path, finder: ColumnFinder) -> Sheet:
    first = finder.likeliest_header([cells for _, cells in grid.rows[:TITLE_ROWS]])
    names = grid.rows[first][1]
    if finder.lacking(finder.match(names)) and (sheet := guessed_sheet(grid.rows, path, finder)):
        sheet.name = grid.name
        return sheet
    names = names + [""] * (max(len(cells) for _, cells in grid.rows) - len(names))
    sheet = Sheet(grid.name)
    header = Header(sheet, names, finder.require(names, f"{path}, sheet {grid.name}"))
    sheet.records = [header.record(*row) for row in grid.rows[first + 1 :] if row[1] != grid.rows[first][1]]
    return sheet


def _grids(path: Path) -> list[_Grid]:
    import openpyxl

    grids = []
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise UserError(f"{path} unpacks to more than the limit of 1 GB. Save it as CSV UTF-8.")
        with path.open("rb") as file:
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                # Some programs state a sheet's size wrongly, and openpyxl would stop there.
                sheet.reset_dimensions()
                texts = ([_shown(cell) for cell in row] for row in sheet.iter_rows())
                rows = [(number, cells) for number, cells in enumerate(texts, 1) if any(map(str.strip, cells))]
                if rows:
                    grids.append(_Grid(sheet.title, sheet.sheet_state == "visible", rows))
    except UserError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise UserError(f"{path} is not a readable Excel workbook ({error}). Save it as .xlsx or CSV UTF-8.") from None
    return grids


def _shown(cell: "ReadOnlyCell") -> str:
    """The cell's text as Excel shows it: 7 in the format 000 is 007."""
    text = cell_text(cell.value).replace("_x000D_", "")
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format) == {"0"} else text
