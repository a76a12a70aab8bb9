"""How a user writes, learnt from their own files, so that drafts look like them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import regex

from allograph.annotation import files
from allograph.annotation.document import Document
from allograph.annotation.provenance import Finder, beside
from allograph.annotation.transcript import Segment, State
from allograph.core.errors import UserError

_WORD = regex.compile(r"(\p{P}*)(.*?)(\p{P}*)", regex.DOTALL)
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…]")
_QUOTES = regex.compile(r"[\p{Pi}\p{Pf}\p{Ps}\p{Pe}\p{Pd}\"']")
_SHORTEST_NAME = 5
_ENDING = 3
_MOST_BYTES = 5_000_000

Clue = tuple[str, str]
_ANYWHERE: Clue = ("", "")


class Punctuator:
    """Puts back the capitals and punctuation that normalising took from a person's transcripts.

    Each choice is the one that they made most of the time in the same place, so what they never do is never done.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._capitals: Counter[bool] = Counter()
        self._forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._pauses: defaultdict[Clue, Counter[str]] = defaultdict(Counter)
        self._endings: defaultdict[Clue, Counter[str]] = defaultdict(Counter)
        self._openings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for text in texts:
            self._learn(text)

    def __call__(self, segment: Segment, bare: Callable[[str], str]) -> Segment:
        """`bare` normalises. Nothing is added that it would not take away again."""
        keys = [word.word.lower() for word in segment.words]
        if not keys or not self._endings:
            return segment
        words = [word.word for word in segment.words]
        if words == keys:
            words = list(map(self._form, keys))
            if self._capitals[True] > self._capitals[False]:
                words[0] = _capitalised(words[0], bare)
        if not any(_parts(word)[2] for word in words):
            for number, (before, after) in enumerate(itertools.pairwise(keys)):
                words[number] += _usual(self._pauses, [("after", before), ("before", after)])
            ending = _usual(self._endings, _clues(keys), self._endings[_ANYWHERE].most_common(1)[0][0])
            words[0] = self._openings[ending].most_common(1)[0][0] + words[0]
            words[-1] += ending
        pairs = zip(segment.words, words, strict=True)
        return segment.with_words(
            [old._replace(word=new) if bare(new) == bare(old.word) else old for old, new in pairs]
        )

    def _learn(self, text: str) -> None:
        words: list[tuple[str, str, str]] = []
        for before, word, after in map(_parts, text.split()):
            if word:
                words.append((before, word, after))
            elif words:
                # French sets a space before some of its marks.
                words[-1] = (*words[-1][:2], words[-1][2] + before)
        if not words:
            return
        keys = [word.lower() for _, word, _ in words]
        if (first := words[0][1][0]).lower() != first.upper():
            self._capitals[first != first.lower()] += 1
        for number, (_, word, _) in enumerate(words[1:], 1):
            pause = _QUOTES.sub("", words[number - 1][2])
            if _SENTENCE_END.search(pause):
                continue
            self._forms[keys[number]][word] += 1
            for clue in (("after", keys[number - 1]), ("before", keys[number])):
                self._pauses[clue][pause] += 1
        ending = _QUOTES.sub("", words[-1][2])
        self._openings[ending][_QUOTES.sub("", words[0][0])] += 1
        for clue in (_ANYWHERE, *_clues(keys)):
            self._endings[clue][ending] += 1

    def _form(self, key: str) -> str:
        """As the word is mostly written inside a sentence. A name keeps its capital when it takes a new suffix."""
        for length in range(len(key), min(_SHORTEST_NAME, len(key)) - 1, -1):
            if forms := self._forms.get(key[:length]):
                return forms.most_common(1)[0][0] + key[length:]
        return key


@dataclass
class Habits:
    punctuator: Punctuator = field(default_factory=Punctuator)
    template: Document | None = None
    """The file whose tiers and types a new draft takes."""
    has_one_speaker: bool = False
    """All of the user's files are of the template's only speaker."""

    @classmethod
    def of(cls, documents: Iterable[Document], texts: Iterable[str] = ()) -> "Habits":
        """`texts` are a person's transcripts from elsewhere, as they were typed."""
        written: list[tuple[Document, list[Segment]]] = []
        for document in documents:
            with suppress(UserError):
                written.append(
                    (document, [s for s in document.segments if s.state == State.CHECKED and s.text.strip()])
                )
        segments = [segment for _, own in written for segment in own]
        # A corrected draft may have kept the model's want of capitals only because that was less work.
        typed = [*texts, *(segment.text for segment in segments if not segment.drafted_by)]
        by_hand = [(sum(not s.drafted_by for s in own), document) for document, own in written if not document.has_cues]
        count, template = max(by_hand, key=lambda each: each[0], default=(0, None))
        punctuator = Punctuator(typed or [segment.text for segment in segments])
        return cls(punctuator, template if count else None, len({segment.speaker for segment in segments}) == 1)

    @classmethod
    def of_files(cls, paths: Sequence[Path], tiers: Sequence[str] = ()) -> "Habits":
        """A file that cannot be read teaches nothing, and is reported by whatever needs it."""

        def documents() -> Iterator[Document]:
            finders: dict[Path, Finder] = {}
            size = 0
            # Those that no model has written to come first.
            for path in sorted(paths, key=lambda path: beside(path).exists()):
                if size > _MOST_BYTES:
                    return
                with suppress(UserError, OSError):
                    size += path.stat().st_size
                    yield files.read(path, tiers, finder=finders.setdefault(path.parent, Finder.in_folder(path.parent)))

        return cls.of(documents())


def _parts(word: str) -> tuple[str, str, str]:
    """The punctuation before it, the word itself, and the punctuation after it."""
    return _WORD.fullmatch(word).groups()


def _clues(keys: Sequence[str]) -> list[Clue]:
    """What may show that a sentence is a question: its first word, or a particle at its end."""
    return [("first", keys[0]), ("last", keys[-1]), ("ending", keys[-1][-_ENDING:])]


def _usual(counts: dict[Clue, Counter[str]], clues: Iterable[Clue], default: str = "") -> str:
    """The mark that goes most surely with one of the clues, if that is more often than not, or else `default`."""
    shares = [
        (count / (seen.total() + 1), mark)
        for clue in clues
        if (seen := counts.get(clue))
        for mark, count in seen.items()
        if mark != default
    ]
    share, mark = max(shares, default=(0, ""))
    return mark if share > 0.5 else default


def _capitalised(word: str, bare: Callable[[str], str]) -> str:
    # Where I is the capital of ı, that of i has a dot.
    return ("İ" if word[0] == "i" and bare("I") != "i" else word[0].title()) + word[1:]
