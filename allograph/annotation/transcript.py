"""What was said in a recording, when, and how sure that is. Times are in seconds from its start."""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

DOUBTFUL = 0.5
"""A word with less confidence is more likely wrong than right."""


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
    speaker: str | None = None

    @classmethod
    def of(cls, start: float, end: float, words: Sequence[Word]) -> "Segment":
        return cls(start, end, "").with_words(words)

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
        def moved(item: Timed) -> Timed:
            return item._replace(start=round(item.start + by, 3), end=round(item.end + by, 3))

        segments = []
        for segment in self.segments:
            words = [moved(word)._replace(units=tuple(map(moved, word.units))) for word in segment.words]
            segments.append(moved(segment)._replace(words=words))
        return Transcript(self.seconds, segments, [(start + by, end + by) for start, end in self.passed_over])
