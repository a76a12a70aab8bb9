"""What was said in a recording, when, and how sure that is. Times are in seconds from its start."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from statistics import fmean
from typing import Generic, NamedTuple, Protocol, TypeVar

DOUBTFUL = 0.5
"""A word with less confidence is more likely wrong than right."""


class State(StrEnum):
    """Who stands behind a segment's text."""

    DRAFT = "draft"
    """As a model wrote it. Only this is ever drafted again."""
    EDITED = "edited"
    """A draft that a person has touched without vouching for its words."""
    UNSURE = "unsure"
    CHECKED = "checked"
    """Typed, corrected or approved by a person. Only this is ever a reference."""
    ALIGNED = "aligned"
    """A person's text at times that the aligner chose."""
    EMPTY = "empty"
    CLEARED = "cleared"
    """Emptied on purpose, so it is not filled again."""


class Unit(NamedTuple):
    unit: str
    start: float
    end: float
    confidence: float


class Word(NamedTuple):
    word: str
    start: float
    end: float
    confidence: float
    units: tuple[Unit, ...] = ()
    """In the model's script. Only a model with a CTC output layer gives them."""

    def shifted(self, by: float) -> "Word":
        return _moved(self, by)._replace(units=tuple(_moved(unit, by) for unit in self.units))


class Unplaced(NamedTuple):
    """A word of a given text that was not found in the recording."""

    word: str
    start: None = None
    end: None = None
    confidence: float = 0.0
    units: tuple[Unit, ...] = ()


class Segment(NamedTuple):
    start: float
    end: float
    text: str
    confidence: float = 1.0
    """The mean over its words."""
    words: Sequence[Word] = ()
    """As they were last timed. A correction of the text leaves them as they are."""
    speaker: str | None = None
    state: State = State.CHECKED
    drafted_by: str | None = None
    """The name of the model whose draft this is, or was corrected from."""
    guessed: bool = False
    """A model chose the speaker."""
    realigned: bool = False
    """Its words are a given text that the aligner timed, and not what a model heard."""
    tier: str = ""
    id: str = ""
    """What the file's format finds it by."""

    @classmethod
    def of(cls, start: float, end: float, words: Sequence[Word]) -> "Segment":
        return cls(start, end, "", state=State.DRAFT).with_words(words)

    def with_words(self, words: Sequence[Word]) -> "Segment":
        confidence = fmean(word.confidence for word in words) if words else 0.0
        return self._replace(text=" ".join(word.word for word in words), confidence=confidence, words=words)


class Sentence(NamedTuple):
    """A sentence of a given text. It has no times if none of its words was found."""

    start: float | None
    end: float | None
    text: str
    confidence: float
    words: Sequence[Word | Unplaced]


Timed = TypeVar("Timed", Unit, Word, Segment)


def _moved(item: Timed, by: float) -> Timed:
    return item._replace(start=round(item.start + by, 3), end=round(item.end + by, 3))


class Transcript(NamedTuple):
    seconds: float
    segments: Sequence[Segment]
    passed_over: Sequence[tuple[float, float]] = ()
    """Loud sound that was not taken for speech."""

    @property
    def text(self) -> str:
        return " ".join(segment.text for segment in self.segments if segment.text)

    @property
    def words(self) -> list[Word]:
        return [word for segment in self.segments for word in segment.words]

    def rewritten(self, rewrite: Callable[[str], str]) -> "Transcript":
        segments = [
            segment.with_words([word._replace(word=rewrite(word.word)) for word in segment.words])
            for segment in self.segments
        ]
        return self._replace(segments=segments)

    def shifted(self, by: float) -> "Transcript":
        segments = [_moved(s, by)._replace(words=[word.shifted(by) for word in s.words]) for s in self.segments]
        return Transcript(self.seconds, segments, [(start + by, end + by) for start, end in self.passed_over])


class Stretch(Protocol):
    @property
    def start(self) -> float: ...
    @property
    def end(self) -> float: ...


class Span(NamedTuple):
    start: float
    end: float


def shared(one: Stretch, other: Stretch) -> float:
    """The seconds that both cover. It is negative where a gap parts them."""
    return min(one.end, other.end) - max(one.start, other.start)


def milliseconds(stretch: Stretch) -> tuple[int, int]:
    """Its start and end as precisely as files store them."""
    return round(stretch.start * 1000), round(stretch.end * 1000)


Item = TypeVar("Item", bound=Stretch)


class Timeline(Generic[Item]):
    """Stretches of a recording, which may overlap, looked up by time."""

    def __init__(self, items: Iterable[Item]) -> None:
        self.items = sorted(items, key=lambda item: (item.start, item.end))
        self._starts = [item.start for item in self.items]
        self._reached = list(itertools.accumulate((item.end for item in self.items), max))

    def overlapping(self, stretch: Stretch, margin: float = -0.0005) -> list[Item]:
        """By default, what only touches the stretch at the precision of a millisecond is left out."""
        start, end = stretch.start - margin, stretch.end + margin
        found = self.items[bisect.bisect_right(self._reached, start) : bisect.bisect_left(self._starts, end)]
        return [item for item in found if item.end > start]

    def centred_in(self, stretch: Stretch) -> list[Item]:
        return [
            item for item in self.overlapping(stretch) if stretch.start <= (item.start + item.end) / 2 < stretch.end
        ]
