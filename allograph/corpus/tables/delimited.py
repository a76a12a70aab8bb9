"""CSV, TSV and their kin, however a spreadsheet or a script saved them.

In a table with no header row, such as LJSpeech's `name|text|text as spoken`, columns are told by what they hold.
"""

import csv
import itertools
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rapidfuzz import fuzz

from allograph.annotation.codes import why_not_speech
from allograph.core.textfiles import MAX_LINE
from allograph.corpus.files import AudioFolder, is_audio
from allograph.corpus.tables.cells import seconds_in
from allograph.corpus.tables.sheets import TITLE_ROWS, ColumnFinder, Header, NoManifestError, Record, Sheet

_DELIMITERS = "\t,;|"
# Sentences hold commas and semicolons, so without a header the other two are tried first.
_HEADERLESS_DELIMITERS = "\t|;,"
_LINES_IN_A_CELL = 50

Lines = Iterator[tuple[int, str]]

Rows = Iterable[tuple[int, list[str]]]

_MOST_COLUMNS = 20
_ALIKE = 60
_TIME = re.compile(r"[0-9]{1,8}(?:\.[0-9]{1,6})?|[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{1,6}")
_ROUNDING_SECONDS = 0.002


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
        rows = quoted_rows(lines, delimiter, len(names), columns.get("audio"))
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


def quoted_rows(lines: Lines, delimiter: str, width: int, audio: int | None) -> Iterator[tuple[int, list[str]]]:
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


def guessed_sheet(rows: Rows, path: Path, finder: ColumnFinder) -> Sheet | None:
    """The table, if its first row already holds a clip. Its columns are called 1, 2, 3 and so on."""
    rows = iter(rows)
    head = list(itertools.islice(rows, TITLE_ROWS))
    width = len(head[0][1]) if head else 0
    if not finder.card.transcripts + 1 <= width <= _MOST_COLUMNS:
        return None
    values = [[cells[index].strip() if index < len(cells) else "" for _, cells in head] for index in range(width)]
    folder = path.parent / (finder.card.audio_folder or "")
    columns = elan_columns(head[0][1])
    if "audio" not in columns and not (columns and finder.has_recording):
        audio = next((index for index, column in enumerate(values) if _names_audio(column, folder)), None)
        if audio is None:
            return None
        columns = {"audio": audio}
    names = [str(number) for number in range(1, width + 1)]
    columns |= finder.match(names)
    others = {index: column for index, column in enumerate(values) if index not in columns.values() and any(column)}
    if "text" not in columns and finder.card.transcripts:
        columns = _text_and_speaker(others, path) | columns
    if finder.lacking(columns):
        return None
    sheet = Sheet(has_header=False)
    sheet.records = _unheaded_records(itertools.chain(head, rows), Header(sheet, names, columns), width)
    return sheet


def elan_columns(cells: Sequence[str]) -> dict[str, int]:
    """ELAN's plain export: tier, participant, begin, end and duration in up to three forms each, text, file."""
    first = next((index for index in (1, 2) if index < len(cells) and _TIME.fullmatch(cells[index])), len(cells))
    times = list(itertools.takewhile(_TIME.fullmatch, cells[first:-1]))
    if not times or _TIME.fullmatch(cells[0]) or is_audio(cells[0]):
        return {}
    seconds = [int(time) / 1000 if time.isdecimal() else seconds_in(time) or 0 for time in times]
    end = next((index for index, time in enumerate(seconds) if time > seconds[0] + _ROUNDING_SECONDS), None)
    if end is None:
        return {}
    unit, text = "_ms" if times[0].isdecimal() else "", first + len(times)
    columns = {"tier": 0, f"start{unit}": first, f"end{unit}": first + end, "text": text}
    columns |= {"speaker": 1} if first == 2 else {}
    return columns | ({"audio": text + 1} if "".join(cells[text + 1 : text + 2]).lower().endswith(".eaf") else {})


def _names_audio(column: Sequence[str], folder: Path) -> bool:
    return is_audio(column[0]) or (bool(column[0]) and _is_found(column, folder))


def _is_found(names: Sequence[str], folder: Path) -> bool:
    found = AudioFolder(folder, names).find(names[0])
    return found is not None and is_audio(found.name)


def _text_and_speaker(columns: dict[int, list[str]], path: Path) -> dict[str, int]:
    texts = [index for index, column in columns.items() if not why_not_speech(column)]
    speakers = [index for index, column in columns.items() if _holds_names(column)]
    texts = [index for index in texts if index not in speakers] or texts
    texts = [index for index in texts if not all(map(_is_number, columns[index]))]
    found = {"speaker": speakers[0]} if len(speakers) == 1 and speakers[0] not in texts else {}
    if len(texts) == 1:
        return found | {"text": texts[0]}
    if len(texts) == 2 and _are_alike(columns[texts[0]], columns[texts[1]]):
        # LJSpeech's last column spells out numbers and abbreviations, as they were spoken.
        return found | {"text": texts[1], "text_as_written": texts[0]}
    choices = ", ".join(f"{index + 1} ({next(filter(None, column))[:30]})" for index, column in columns.items())
    raise NoManifestError(
        f"{path} has no header row, and it is not clear which column is the transcript. Add a header with `path` and "
        f"`text`, or choose in a card (`columns: {{text: NUMBER}}`) from: {choices or 'none'}."
    )


def _holds_names(column: Sequence[str]) -> bool:
    """Whether the column holds single words that come again, as speakers do."""
    return len(set(column)) < len(column) and all(column) and not any(" " in value for value in column)


def _is_number(value: str) -> bool:
    return not any(map(str.isalpha, value))


def _are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    pairs = [(one[:500].lower(), other[:500].lower()) for one, other in zip(first, second, strict=True) if other]
    return sum(fuzz.ratio(*pair) for pair in pairs) >= _ALIKE * len(pairs)


def _unheaded_records(rows: Rows, header: Header, width: int) -> Iterator[Record]:
    for number, cells in rows:
        too_many = any(map(str.strip, cells[width:]))
        record = header.record(
            number, cells, f"{len(cells)} cells, and the first row has {width}." if too_many else None
        )
        written = record.cells.pop("text_as_written", "")
        record.cells["text"] = record.cells.get("text") or written
        yield record
