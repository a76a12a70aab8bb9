"""Read another system's transcripts, in either form that `allograph transcribe` prints."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from allograph.core.errors import UserError
from allograph.core.textfiles import read_lines

_FORMS = 'Each line should be a recording\'s path, a tab and its text, or a JSON object with "path" and "text".'


class TimedText(NamedTuple):
    middle: float
    text: str


class Line(NamedTuple):
    number: int
    name: str
    text: str
    timed: list[TimedText] | None = None
    """Its words, or failing that its segments, in order of time."""


def read_transcripts(path: Path) -> list[Line]:
    lines = [(number, line.rstrip("\r\n")) for number, line in read_lines(path) if line.strip()]
    if not lines:
        raise UserError(f"{path} is empty. {_FORMS}")
    if all(line.lstrip().startswith("{") for _, line in lines[:2]) and '"' in lines[0][1]:
        return [_from_json(path, *line) for line in lines]
    if not any("\t" in line for _, line in lines):
        raise UserError(f"{path}, line {lines[0][0]}: there is no tab. {_FORMS}")
    return [_from_text(path, *line) for line in lines]


def _from_text(path: Path, number: int, line: str) -> Line:
    # An editor may have removed the tab before an empty transcript, and a spreadsheet may have added more.
    name, _, text = line.rstrip("\t").partition("\t")
    if "\t" in text:
        raise UserError(f"{path}, line {number}: there are more than two columns. {_FORMS}")
    return Line(number, name.strip(), text)


def _from_json(path: Path, number: int, line: str) -> Line:
    try:
        entry = json.loads(line)
        segments = entry.get("segments")
        timed = None if segments is None else sorted(_timed(segments), key=lambda part: part.middle)
        return Line(number, _string(entry["path"]), _string(entry["text"]), timed)
    except KeyError as error:
        raise UserError(f"{path}, line {number}: there is no {error}. {_FORMS}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path}, line {number}: {error}. {_FORMS}") from None


def _timed(segments: Any) -> Iterator[TimedText]:
    for segment in segments:
        words = segment.get("words")
        if words and all(word.get("start") is not None for word in words):
            yield from (TimedText(_middle(word), _string(word["word"])) for word in words)
        else:
            yield TimedText(_middle(segment), _string(segment["text"]))


def _middle(part: Any) -> float:
    middle = (float(part["start"]) + float(part["end"])) / 2
    if not math.isfinite(middle):
        raise ValueError("a time is not a number")
    return middle


def _string(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{json.dumps(value)[:40]} should be a string")
    return value
