"""CSV, TSV and their kin, however a spreadsheet or a script saved them."""

import csv
import itertools
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from allograph.core.textfiles import MAX_LINE
from allograph.corpus.reading.columns import ColumnFinder
from allograph.corpus.reading.files import is_audio
from allograph.corpus.reading.headerless import guessed_sheet
from allograph.corpus.reading.sheets import TITLE_ROWS, Header, Record, Sheet

_DELIMITERS = "\t,;|"
# Sentences hold commas and semicolons, so without a header the other two are tried first.
_HEADERLESS_DELIMITERS = "\t|;,"
_LINES_IN_A_CELL = 50

Lines = Iterator[tuple[int, str]]


def read_delimited(head: list[tuple[int, str]], rest: Lines, path: Path, finder: ColumnFinder, quoted: bool) -> Sheet:
    """`head` is the first lines, from the first that is not blank."""
    options = [
        (index, delimiter, _quoted_cells(line, delimiter) or line.split(delimiter))
        for index, (_, line) in enumerate(head)
        for delimiter in _DELIMITERS
    ]
    index, delimiter, names = options[finder.likeliest_header([cells for _, _, cells in options], len(_DELIMITERS))]
    is_numbered = all(name.isdecimal() for _, name in finder.card.columns if name)
    if finder.lacking(finder.match(names)) and is_numbered and (sheet := _headerless(head, rest, path, finder)):
        return sheet
    columns = finder.require(names, f"{path}, line {head[index][0]}: the header")
    lines = itertools.chain(head[index + 1 :], rest)
    if quoted:
        rows = _quoted_rows(lines, delimiter, len(names), columns.get("audio"))
    else:
        rows = ((number, line.split(delimiter)) for number, line in lines)
    filled = ((number, cells) for number, cells in rows if cells != names and _holds_data(cells))
    sheet = Sheet()
    sheet.records = _records(filled, Header(sheet, names, columns), len(names), columns.get("text"), delimiter)
    return sheet


def _holds_data(cells: list[str]) -> bool:
    """A table that was copied from Markdown ends in a fence."""
    return any(map(str.strip, cells)) and cells != ["```"]


def _headerless(head: list[tuple[int, str]], rest: Lines, path: Path, finder: ColumnFinder) -> Sheet | None:
    def rows(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[tuple[int, list[str]]]:
        for number, line in lines:
            # Lists with bars come from scripts, which quote nothing.
            cells = (delimiter != "|" and _quoted_cells(line, delimiter)) or line.split(delimiter)
            if _holds_data(cells):
                yield number, cells

    present = [delimiter for delimiter in _HEADERLESS_DELIMITERS if delimiter in head[0][1]] or ["\t"]
    for delimiter in present:
        if guessed_sheet(rows(head, delimiter), path, finder):
            return guessed_sheet(rows(itertools.chain(head, rest), delimiter), path, finder)
    return None


def _records(
    rows: Iterator[tuple[int, list[str]]], header: Header, width: int, text: int | None, delimiter: str
) -> Iterator[Record]:
    """A delimiter in unquoted text shifts the cells after it. Where none follow, the text can be put together again."""
    head = list(itertools.islice(rows, TITLE_ROWS))
    widths = Counter(len(cells) for _, cells in head)
    # Some programs end every row with a delimiter.
    usual_width = max(width, min(widths, key=lambda found: (-widths[found], found), default=0))
    is_spaced = 2 * sum(_goes_on(cells, text) for _, cells in head) > len(head)
    is_punctuation = delimiter in ",;" and text is not None
    for number, cells in itertools.chain(head, rows):
        spills = any(map(str.strip, cells[width:]))
        fault = None
        if text == width - 1 and delimiter != "\t":
            cells[width - 1 :] = [delimiter.join(cells[width - 1 :]) if spills else "".join(cells[width - 1 : width])]
        elif spills or (is_punctuation and len(cells) > usual_width and any(map(str.strip, cells[(text or 0) + 1 :]))):
            fault = f"{len(cells)} cells under {width} headings. Put text that holds {delimiter!r} in quotes."
        elif is_punctuation and not is_spaced and _goes_on(cells, text):
            fault = f"the text seems to go on in the next cell. Put text that holds {delimiter!r} in quotes."
        yield header.record(number, cells, fault)


def _goes_on(cells: Sequence[str], text: int | None) -> bool:
    """Whether the cell after the text starts with a space, as the rest of a sentence would."""
    after = cells[text + 1] if text is not None and text + 1 < len(cells) else ""
    return after.startswith(" ") and any(map(str.isalpha, after))


def _quoted_cells(text: str, delimiter: str) -> list[str] | None:
    """The cells of one properly quoted record, or None if the text is not one."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    try:
        return next(csv.reader([text], delimiter=delimiter, strict=True, skipinitialspace=True))
    except csv.Error:
        return None


def _quoted_rows(lines: Lines, delimiter: str, width: int, audio: int | None) -> Iterator[tuple[int, list[str]]]:
    """Honour quotes where they are a spreadsheet's, and keep them as text where a sentence merely has one."""
    ahead: deque[tuple[int, str]] = deque()

    def names_audio(line: str) -> bool:
        return any(is_audio(cell.strip('" ')) for cell in line.split(delimiter))

    def starts_a_row(line: str, opening: str) -> bool:
        if names_audio(opening):
            return names_audio(line)
        # Where the path follows the text, the line that closes the cell rightly holds it.
        return audio == 0 and line.count(delimiter) >= width - 1 and len(line.split(delimiter)[0].split()) == 1

    while entry := ahead.popleft() if ahead else next(lines, None):
        number, line = entry
        cells = _quoted_cells(line, delimiter) if '"' in line else line.split(delimiter)
        if cells is None:
            ahead.extend(itertools.islice(lines, _LINES_IN_A_CELL - len(ahead)))
            text = line
            for count, (_, more) in enumerate(ahead, 1):
                if starts_a_row(more, line):
                    break
                text += f"\n{more}"
                if '"' in more and (whole := _quoted_cells(text, delimiter)) and len(whole) <= width:
                    cells = whole
                    ahead = deque(itertools.islice(ahead, count, None))
                    break
        yield number, cells or line.split(delimiter)
