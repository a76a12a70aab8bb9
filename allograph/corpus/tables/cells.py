"""What a table's cells mean: times, and the empty values, languages and channels that take a whole column to tell."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache

from allograph.text.languages import base_language

# What pandas, R, SQL and spreadsheets write for an empty cell. NA is a word, and initials, too often to be here.
_EMPTY = frozenset({"NaN", "NAN", "<NA>", "<na>", "N/A", "n/a", "\\N", "NaT", "(null)", "<null>"})
_EMPTY_OR_A_WORD = frozenset({"nan", "None", "null", "NULL"})
# A formula's error, in Excel of any language and in LibreOffice: #NAME?, #DIV/0!, #NV, #WERT!, Err:502.
_ERROR = re.compile(r"#[^\s#]{2,20}[!?]|#(?:N/A|N/D|NV|N/B|Н/Д|I/T|SAKNAS|YOK|NENÍ_K_DISPOZICI)|#{3,}|Err:\d+")
_LANGUAGE_CODE = re.compile(r"(?ai)[a-z]{2,3}(?:[-_][a-z0-9]{1,8}){0,3}")
_SIDES = {"a": 0, "l": 0, "left": 0, "b": 1, "r": 1, "right": 1}
_ALL_CHANNELS = ("", "average", "mix", "mixed", "both", "all", "mono", "stereo", "[0, 1]", "['0', '1']")
_SENTENCE_CHARACTERS = 12

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*")
_THREE_DECIMALS = re.compile(r"(?:0|\d{4,})[.,]\d{3}")
_NO_VALUE = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-")
_LONGEST_SECONDS = 1e9
_SHORTEST_CLIP_MS = 100


def is_error(cell: str) -> bool:
    return bool(_ERROR.fullmatch(cell)) and not cell.islower()


def label_in(cell: str) -> str | None:
    """A speaker's or a split's name, or None for an empty cell."""
    if not cell or cell in _EMPTY or cell in _EMPTY_OR_A_WORD or is_error(cell):
        return None
    # pandas writes the whole numbers of a column with gaps as 12.0.
    return cell[:-2] if cell.endswith(".0") and cell[:-2].isdecimal() else cell


def empty_values(texts: Sequence[str]) -> frozenset[str]:
    """What stands for an empty cell in this column. `nan` and `null` are words, unless they recur among sentences."""
    counts = Counter(text for text in texts if text in _EMPTY_OR_A_WORD)
    sentences = sum(len(text) > _SENTENCE_CHARACTERS for text in texts)
    if 2 * sentences <= len(texts) - counts.total():
        return _EMPTY
    return _EMPTY | {text for text, count in counts.items() if count > 1}


def language_in(cell: str) -> str | None:
    """The code that a cell gives, as a code or as the language's English name."""
    if cell in _EMPTY or cell == "NA":
        return None
    cell = unicodedata.normalize("NFKC", cell).strip(". ")
    # Yi, Ga and Ewe are names that have the form of a code.
    named = _codes_by_name().get(cell.casefold()) if len(cell) > 3 or cell.istitle() else None
    return named or (cell[:3].lower() + cell[3:] if _LANGUAGE_CODE.fullmatch(cell) else None)


def is_empty_language(cell: str) -> bool:
    """Whether the cell names no language. `nan` is the code of Min Nan."""
    return cell != "nan" and (cell == "NA" or label_in(cell) is None)


def same_language(code: str, other: str) -> bool:
    return base_language(code) == base_language(other)


def channels_in(cells: Collection[str], counts_from_zero: bool) -> dict[str, int | None] | None:
    """The channel, counting from 0, that each of a column's values names; None if they are something else."""
    numbers = {cell: int(found[1]) for cell in cells if (found := re.fullmatch(r"\W*(\d{1,2})(?:\.0)?\W*", cell))}
    first = 0 if counts_from_zero or 0 in numbers.values() else 1
    channels: dict[str, int | None] = {cell: number - first for cell, number in numbers.items()}
    for cell in set(cells) - set(numbers):
        if cell.lower() not in (*_SIDES, *_ALL_CHANNELS) and label_in(cell):
            return None
        channels[cell] = _SIDES.get(cell.lower())
    return channels


@cache
def _codes_by_name() -> dict[str, str]:
    from babel import Locale

    return {name.casefold(): code for code, name in Locale("en").languages.items()}


def time_span(cells: dict[str, str]) -> tuple[float | None, float | None]:
    """The start and end that a row's cells give, in seconds. Raises ValueError with a message for the user."""
    grouped = _groups_thousands(cells)

    def time(role: str) -> float | None:
        seconds = seconds_in(cells.get(role, ""))
        return _from_milliseconds(cells.get(f"{role}_ms", ""), grouped) if seconds is None else seconds

    start, end, offset = time("start"), time("end"), time("offset")
    if start is None:
        start = offset
    elif end is None:
        # Phoneticians pair `onset` with `offset`; NeMo pairs `offset` with `duration`.
        end = offset
    if start is not None and end is None and (duration := time("duration")) is not None:
        end = start + duration
    if (start is None) != (end is None) and not cells.keys().isdisjoint(("end", "end_ms")):
        raise ValueError(f"the {'end' if end is None else 'start'} is missing. Give both times, or neither.")
    return start, end


def seconds_in(cell: str) -> float | None:
    """Read `12.5`, `12,5`, `1,234.5`, `1.234,5`, `12.5 s` or `0:00:12.5`."""
    text = _compact(cell)
    if text in _NO_VALUE:
        return None
    text = text.removesuffix("s")
    text = text.replace(".", "").replace(",", ".") if text.rfind(",") > text.rfind(".") else text.replace(",", "")
    try:
        clock = _CLOCK.fullmatch(text)
        seconds = int(clock[1] or 0) * 3600 + int(clock[2]) * 60 + float(clock[3]) if clock else float(text)
    except (ValueError, OverflowError):
        seconds = math.nan
    if not 0 <= seconds < _LONGEST_SECONDS:
        raise ValueError(f'"{cell[:40]}" is not a time. Write seconds, such as 12.5, or 0:00:12.5.')
    return seconds


def _from_milliseconds(cell: str, grouped: bool) -> float | None:
    text = _compact(cell).removesuffix("ms")
    if ":" in text:
        return seconds_in(text)
    if (thousands := _THOUSANDS.fullmatch(text)) and grouped:
        text = text.replace(thousands[1], "")
    try:
        milliseconds = seconds_in(text)
    except ValueError:
        raise ValueError(f'"{cell[:40]}" is not a time. Write milliseconds, such as 12500.') from None
    return milliseconds and milliseconds / 1000


def _groups_thousands(cells: dict[str, str]) -> bool:
    """Whether 2,100 and 2.100 are 2100 ms. They are not where the row shows that its numbers have three decimals."""
    texts = [_compact(cell).removesuffix("ms") for role, cell in cells.items() if role.endswith("_ms")]
    return not any(_THREE_DECIMALS.fullmatch(text) for text in texts) and not _is_short_clip(cells)


def _is_short_clip(cells: dict[str, str]) -> bool:
    """Whether the times are like 200.000 to 900.000 ms, which lasts 0.7 s and not 700."""
    start, end = (re.fullmatch(r"(\d{1,3})[.,]000", cells.get(role, "")) for role in ("start_ms", "end_ms"))
    return bool(start and end and int(end[1]) - int(start[1]) >= _SHORTEST_CLIP_MS)


def _compact(cell: str) -> str:
    return "".join(unicodedata.normalize("NFKC", cell).lower().split()).replace("'", "").replace("\u2019", "")
