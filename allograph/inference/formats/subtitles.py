"""SubRip and WebVTT, in cues that can be read while they are shown."""

import itertools
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from allograph.annotation.transcript import Segment, Sentence, Unplaced, Word
from allograph.corpus.reading.provenance import Written

# The usual limits of broadcasters: two lines of 42 columns, for at most seven seconds.
COLUMNS, SECONDS = 42, 7.0
# How much a cut prefers a pause, in columns for each second of it.
_PAUSE_WORTH = 60


class _Item(NamedTuple):
    """What a line never breaks: a word with the space before it, or one character of a script without spaces."""

    text: str
    start: float
    end: float


def cues(segments: Sequence[Segment | Sentence]) -> list[Written]:
    found = []
    for segment in segments:
        if segment.start is None or segment.end is None or not segment.words:
            continue
        groups = list(_groups(list(_items(segment.words, segment.start))))
        edges = [segment.start, *(group[0].start for group in groups[1:]), segment.end]
        for group, (start, end) in zip(groups, itertools.pairwise(edges), strict=True):
            start = max(start, min(group[0].start, group[-1].end - SECONDS), group[0].start - 1)
            end = max(min(end, max(start + SECONDS, group[-1].end)), start + 0.001)
            found.append(Written(round(start, 3), round(end, 3), "\n".join(_lines(group))))
    return found


def subtitle_text(shown: Sequence[Written], separator: str, escape: Callable[[str], str]) -> str:
    return "".join(
        f"{number}\n{_clock(start, separator)} --> {_clock(end, separator)}\n{escape(text)}\n\n"
        for number, (start, end, text) in enumerate(shown, 1)
    )


def _items(words: Sequence[Word | Unplaced], reached: float) -> Iterator[_Item]:
    for word in words:
        start, reached = (word.start, word.end) if isinstance(word, Word) else (reached, reached)
        pieces = regex.findall(r"\X\p{P}*", word.word) if _width(word.word) > COLUMNS else [word.word]
        edges = [start + (reached - start) * index / len(pieces) for index in range(len(pieces))]
        if word.units:
            edges = [word.units[index * len(word.units) // len(pieces)].start for index in range(len(pieces))]
        for index, (piece, span) in enumerate(zip(pieces, itertools.pairwise([*edges, reached]), strict=True)):
            yield _Item(piece if index else f" {piece}", *span)


def _groups(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    fits = items[-1].end - items[0].start <= SECONDS and all(_width(line) <= COLUMNS for line in _lines(items))
    if fits or len(items) == 1:
        yield items
        return
    cut = _best_cut(items, _PAUSE_WORTH)
    yield from _groups(items[:cut])
    yield from _groups(items[cut:])


def _lines(items: Sequence[_Item]) -> list[str]:
    whole = "".join(item.text for item in items).strip()
    if _width(whole) <= COLUMNS or len(items) == 1:
        return [whole]
    cut = _best_cut(items, 0)
    return ["".join(item.text for item in part).strip() for part in (items[:cut], items[cut:])]


def _best_cut(items: Sequence[_Item], pause_worth: float) -> int:
    """Near the middle."""
    before = list(itertools.accumulate(_width(item.text) for item in items))
    return min(
        range(1, len(items)),
        key=lambda at: abs(before[at - 1] - before[-1] / 2) - pause_worth * (items[at].start - items[at - 1].end),
    )


def _width(text: str) -> int:
    spacing = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing)


def _clock(seconds: float, separator: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{separator}{milliseconds:03}"
