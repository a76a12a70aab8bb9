"""Tables with no header row, such as LJSpeech's `name|text|text as spoken`. Columns are told by what they hold."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rapidfuzz import fuzz

from allograph.annotation.codes import why_not_speech
from allograph.corpus.reading.columns import ColumnFinder, NoManifestError
from allograph.corpus.reading.files import AudioFolder, is_audio
from allograph.corpus.reading.sheets import TITLE_ROWS, Header, Record, Sheet
from allograph.corpus.reading.times import seconds_in

Rows = Iterable[tuple[int, list[str]]]

_MOST_COLUMNS = 20
_ALIKE = 60
_TIME = re.compile(r"[0-9]{1,8}(?:\.[0-9]{1,6})?|[0-9]{2}:[0-9]{2}:[0-9]{2}\.[0-9]{1,6}")
_ROUNDING_SECONDS = 0.002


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
    sheet.records = _records(itertools.chain(head, rows), Header(sheet, names, columns), width)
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
    """Single words that come again."""
    return len(set(column)) < len(column) and all(column) and not any(" " in value for value in column)


def _is_number(value: str) -> bool:
    return not any(map(str.isalpha, value))


def _are_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    pairs = [(one[:500].lower(), other[:500].lower()) for one, other in zip(first, second, strict=True) if other]
    return sum(fuzz.ratio(*pair) for pair in pairs) >= _ALIKE * len(pairs)


def _records(rows: Rows, header: Header, width: int) -> Iterator[Record]:
    for number, cells in rows:
        too_many = any(map(str.strip, cells[width:]))
        record = header.record(
            number, cells, f"{len(cells)} cells, and the first row has {width}." if too_many else None
        )
        written = record.cells.pop("text_as_written", "")
        record.cells["text"] = record.cells.get("text") or written
        yield record
