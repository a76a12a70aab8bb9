"""The blocks that reports of runs, comparisons and studies are made of. writers.py and page.py write them.

Every string is plain text, and the writers escape it. In sentences, and only there, `backticks` mark code.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypedDict

from allograph.reporting.wording import ABSENT
from allograph.scoring.diff import Piece


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notice:
    """Something that a reader must know before trusting a number."""

    title: str
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    labels: int = 1
    """How many columns hold words. The rest hold numbers, and are aligned right."""
    name: str | None = None
    """With a name, it is also written as a LaTeX file, for a paper."""

    def without_empty_columns(self) -> "Table":
        columns = range(len(self.header))
        kept = [c for c in columns if c < self.labels or any(row[c] != ABSENT for row in self.rows)]
        return replace(self, header=[self.header[c] for c in kept], rows=[[row[c] for c in kept] for row in self.rows])


@dataclass(frozen=True)
class Figure:
    name: str
    description: str
    png: bytes
    pdf: bytes | None = None


@dataclass(frozen=True)
class AlignedClip:
    kind: str
    clip: str
    caption: str
    pieces: Sequence[Piece]


@dataclass(frozen=True)
class AlignedClips:
    clips: Sequence[AlignedClip]


class ListedClip(TypedDict):
    """A clip of the list, as browser.js reads it."""

    id: str
    split: str
    speaker: str
    lang: str
    source: str
    seconds: float
    cer: float | None
    wer: float | None
    confidence: float | None
    trained_on: bool
    reference: list[str]
    hypothesis: list[str]
    """Each text in stretches that are right and wrong by turns, starting with a right one."""


@dataclass(frozen=True)
class ClipBrowser:
    """Only the HTML page has it, and asks for no more clips than it has room for."""

    count: int
    worst_first: Callable[[], Iterator[ListedClip]]


Block = Heading | Paragraph | Notice | Bullets | Table | Figure | AlignedClips | ClipBrowser


@dataclass(frozen=True)
class Private:
    """Blocks that hold the corpus's text or names, and what stands in their place where those may not appear."""

    blocks: Sequence[Block]
    instead: Sequence[Block] = ()


def disclosed(parts: Iterable[Block | Private], private: bool | Literal["auto"]) -> list[Block]:
    """`auto` withholds too: the report of a public corpus has no private parts by then."""
    blocks: list[Block] = []
    for part in parts:
        if isinstance(part, Private):
            blocks += part.blocks if private is True else part.instead
        else:
            blocks.append(part)
    return blocks


def spans(sentence: str) -> Iterator[tuple[str, bool]]:
    """The parts of a sentence, each with whether it is code."""
    for index, part in enumerate(re.split(r"(?<!`)`([^`\r\n]+)`(?!`)", sentence)):
        yield part, index % 2 == 1
