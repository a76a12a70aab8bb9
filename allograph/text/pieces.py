"""What a converter yields: pieces of text, with those it could not convert marked."""

from collections.abc import Callable, Iterable, Iterator

import regex

Pieces = Iterator[str]


class Unconverted(str):
    """A piece that stays as it was. It is kept in the text, and its letters, marks and digits are counted."""


def convert_runs(text: str, pattern: regex.Pattern[str], convert: Callable[[str], Iterable[str]]) -> Pieces:
    """Convert each match of `pattern`, and pass on what lies between."""
    end = 0
    for found in pattern.finditer(text):
        yield Unconverted(text[end : found.start()])
        yield from convert(found[0])
        end = found.end()
    yield Unconverted(text[end:])
