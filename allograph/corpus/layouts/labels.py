"""What a text file beside a recording holds: a transcript, perhaps with times in it, or Audacity's labels."""

import re
from pathlib import Path
from typing import NamedTuple

from allograph.core.textfiles import read_document
from allograph.corpus.reading.files import is_audio

_TIME = r"\d{1,12}(?::\d\d){0,2}(?:[.,]\d{1,12})?"
_TIMED = re.compile(rf"\s*\[?({_TIME})(\s*-+>?\s*|\s+)({_TIME})\]?(?:\s+(.*))?")
_STAMPED = re.compile(r"\s*\[?\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?\]?(?:\s+|$)")
_LEAST_SHARE = 0.6
# No label is this many seconds long, and no utterance has fewer samples or milliseconds.
_FEWEST_SAMPLES = 1000
_LATEST_YEAR = 3000


class Label(NamedTuple):
    line: int
    text: str
    start: float | None = None
    end: float | None = None


class TextFile(NamedTuple):
    text: str
    """All of it, with its line breaks but without times."""
    labels: list[Label]
    """Its lines, if it has times in seconds. A line that lacks them has None."""
    had_times: bool = False
    is_printed: bool = False
    """Each line starts with a recording's path, as `transcribe` prints it."""


def read_transcript(path: Path, encoding: str | None = None) -> str:
    return read_text_file(path, encoding).text


def read_text_file(path: Path, encoding: str | None = None) -> TextFile:
    document = read_document(path, encoding)
    # Under a label that has a range of frequencies, Audacity writes them after a backslash.
    lines = {n: line for n, line in enumerate(document.split("\n"), 1) if line.strip() and not line.startswith("\\\t")}
    if lines and all("\t" in line and is_audio(line.partition("\t")[0]) for line in lines.values()):
        return TextFile("\n".join(line.partition("\t")[2] for line in lines.values()), [], is_printed=True)
    timed = {number: found for number, line in lines.items() if (found := _TIMED.fullmatch(line))}
    unit = _unit(list(timed.values())) if timed and len(timed) >= _LEAST_SHARE * len(lines) else None
    if unit:
        labels = [_label(number, line, timed.get(number)) for number, line in lines.items()]
        text = "\n".join(label.text for label in labels if label.text)
        return TextFile(text, labels if unit == "seconds" else [], had_times=True)
    if sum(bool(_STAMPED.match(line)) for line in lines.values()) >= max(2, len(lines) // 2):
        texts = [line[stamp.end() :] if (stamp := _STAMPED.match(line)) else line for line in lines.values()]
        return TextFile("\n".join(filter(None, texts)), [], had_times=True)
    return TextFile(document, [])


def _unit(lines: list[re.Match[str]]) -> str | None:
    """`seconds` or `samples`; None where the numbers may have been spoken, as in "1914 1918 was the war"."""
    spans = [(_seconds(line[1]), _seconds(line[3])) for line in lines]
    if sum(start <= end for start, end in spans) < _LEAST_SHARE * len(spans):
        return None
    has_tabs = all("\t" in line[2] for line in lines)
    if all(line[1].isdigit() and line[3].isdigit() for line in lines):
        is_long = max(end - start for start, end in spans) >= _FEWEST_SAMPLES
        if is_long and (spans[0][0] == 0 or spans[-1][1] > _LATEST_YEAR):
            return "samples"
        return "seconds" if has_tabs else None
    is_exact = all(re.search(r"[.,]\d\d", line[3]) for line in lines) and spans[0][0] < 1
    return "seconds" if has_tabs or is_exact or len(lines) > 1 or ">" in lines[0][2] else None


def _label(number: int, line: str, timed: re.Match[str] | None) -> Label:
    if timed is None:
        return Label(number, line.strip())
    return Label(number, (timed[4] or "").strip(), _seconds(timed[1]), _seconds(timed[3]))


def _seconds(time: str) -> float:
    parts = time.replace(",", ".").split(":")
    return float(sum(float(part) * 60**place for place, part in enumerate(reversed(parts))))
