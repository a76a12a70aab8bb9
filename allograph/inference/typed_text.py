"""A text as a person typed it: its sentences, and each word in the units that a model knows."""

import unicodedata
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex

from allograph.text.marks import WELL_KNOWN, SpeakerLabels, blanked
from allograph.text.scripts import converter

if TYPE_CHECKING:
    from allograph.models.saved import SavedModel

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…;][\p{Pe}\p{Pf}\p{Pi}\"']*$")
# Where a script has no spaces, a whole paragraph may be one word. Its clauses are aligned one by one.
_CLAUSE_END = regex.compile(r"(?<=[。！？；，、][\p{Pe}\p{Pf}]*)(?=[\p{L}\p{N}\p{Ps}\p{Pi}])")
_SPOKEN = regex.compile(r"[\p{L}\p{N}\p{Sc}%&+=]")
# A verse number that is raised, or that touches its verse's capital.
_UNSPOKEN = regex.compile(r"(?<!\S)(?:[⁰¹²³⁴-⁹]+|\d{1,3}(?=\p{Lu}\p{Ll}))")
_NUMBER = regex.compile(r"\p{Ps}?(?:\d{1,3}[:.])?(\d{1,4})[\p{Pe}.:]?")
# An ordinal, an initial, `e.g.`, a word with no vowel, or a title that stands before a name.
_ABBREVIATION = regex.compile(
    r"(?i)\p{P}*(?:\d+|(?:\p{L}{1,2}\.)*\p{L}|[b-df-hj-np-tv-xz]{2,4}|ing|prof|doc|dott|sig|dra|sra|srta|mme|rev)\."
)


class Typed(NamedTuple):
    word: str
    opens_sentence: bool
    units: tuple[tuple[str, str | None], ...]
    """Each as the model's script has it, and the model's nearest, if any. Marks such as [laughs] have none."""
    continues: bool = False
    """No space stands between it and the one before."""
    opens_after_pause: bool = False
    """The stop before it may be an abbreviation's or an ordinal's, so only a pause makes it open a sentence."""
    is_numbering: bool = False
    """It counts verses or lines, and most readers do not say it."""

    @property
    def as_said(self) -> str:
        """The word without a verse number that touches it."""
        return _UNSPOKEN.sub("", self.word)

    @property
    def is_unknown(self) -> bool:
        """Whether the model can spell nothing of it, as with digits. Any speech would fit it."""
        return self.is_numbering or (bool(self.units) and not any(near for _, near in self.units))


def typed_words(text: str, saved: "SavedModel", lang: str | None) -> list[Typed]:
    """Its words, or their clauses. A sentence ends at its punctuation, or with its line."""
    nearest = _nearest_units(saved, lang or saved.config.lang)

    @cache
    def units(word: str) -> tuple[tuple[str, str | None], ...]:
        spelt = saved.vocabulary.segment(saved.spelling(word, lang)) if word else []
        return tuple((unit, near) for unit in spelt if not unit.isspace() for near in nearest(unit))

    typed = []
    labels, has_capitals = SpeakerLabels([text], is_running=True), _has_capitals(text)
    for line in text.splitlines():
        unspoken = [*(span for span, _ in labels.find(line)), *(found.span() for found in _UNSPOKEN.finditer(line))]
        unmarked = blanked(line, [*unspoken, *(mark.span() for mark in WELL_KNOWN.finditer(line))])
        ended, indent, before = True, len(line) - len(line.lstrip()), ""
        for word in regex.finditer(r"[^\s\x1c-\x1f]+", line):
            start = word.start()
            for clause in _CLAUSE_END.split(word[0]):
                spoken = units(unmarked[start : start + len(clause)].strip())
                # A closing quotation mark or a dash that stands alone stays with the sentence before it.
                opens = ended and (any(map(str.isalnum, clause)) or start == indent)
                in_doubt = opens and _may_run_on(before, clause, has_capitals)
                typed.append(Typed(clause, opens and not in_doubt, spoken, start > word.start(), in_doubt))
                ended = bool(_SENTENCE_END.search(clause)) or (ended and not opens)
                start, before = start + len(clause), clause
    return _with_numbering(typed)


def _has_capitals(text: str) -> bool:
    """Whether its sentences start with a capital."""
    initials = regex.findall(r"(?m)(?:^|\p{Sentence_Terminal}\s)\P{L}{0,9}(\p{L})", text)
    return 4 * sum(map(str.isupper, initials)) >= len(initials)


def _may_run_on(before: str, word: str, has_capitals: bool) -> bool:
    if not regex.search(r"[.!?]\p{P}*$", before):
        return False
    return bool(_ABBREVIATION.fullmatch(before) or (has_capitals and regex.match(r"\p{P}*\p{Ll}", word)))


def _with_numbering(typed: list[Typed]) -> list[Typed]:
    """Mark the numbers that count up through the text, if there are two or more in a row."""
    numbers = [(at, int(found[1])) for at, word in enumerate(typed) if (found := _NUMBER.fullmatch(word.word))]
    latest: dict[int, int] = {}
    for at, number in numbers:
        before = latest.get(number - 1)
        latest[number] = at
        # Numbers side by side are somebody counting.
        if before is not None and at - before > 1 and (typed[before].opens_sentence or typed[at].opens_sentence):
            for index in (before, at):
                typed[index] = typed[index]._replace(is_numbering=True)
    for at, word in enumerate(typed[:-1]):
        if word.is_numbering and typed[at + 1].opens_after_pause:
            typed[at + 1] = typed[at + 1]._replace(opens_after_pause=False)
    return typed


def _nearest_units(saved: "SavedModel", lang: str) -> Callable[[str], list[str | None]]:
    alphabet = saved.model.alphabet

    def known(unit: str) -> bool:
        if alphabet:
            return bool(alphabet.encode([unit]))
        return unit in saved.config.units or not saved.config.units

    @cache
    def nearest(unit: str) -> list[str | None]:
        """The unit itself, or without its accents, or in Latin letters. A sign that is not spoken has nothing."""
        if known(unit):
            return [unit]
        letters = [letter for letter in unicodedata.normalize("NFKD", unit).lower() if _SPOKEN.match(letter)]
        if any(not known(letter) and not letter.isascii() for letter in letters) and known("a"):
            letters = _SPOKEN.findall(converter(lang, "roman")(unit.lower())) or letters
        return [letter if known(letter) else None for letter in letters]

    return nearest
