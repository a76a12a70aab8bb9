"""Read an Excel workbook as Excel shows it."""

import zipfile
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from allograph.core.errors import UserError
from allograph.corpus.reading.columns import ColumnFinder, NoManifestError
from allograph.corpus.reading.headerless import guessed_sheet
from allograph.corpus.reading.sheets import TITLE_ROWS, Header, Sheet, cell_text
from allograph.corpus.rows import as_reason

if TYPE_CHECKING:
    from openpyxl.cell.read_only import ReadOnlyCell

MAX_WORKBOOK_BYTES = 1_000_000_000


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
    """7 in the format 000 is 007."""
    text = cell_text(cell.value).replace("_x000D_", "")
    return text.zfill(len(cell.number_format)) if text.isdigit() and set(cell.number_format) == {"0"} else text
