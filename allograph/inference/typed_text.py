"""A text as a person typed it: its sentences, and each word in the units that a model knows."""

import unicodedata
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import regex

from allograph.text.marks import WELL_KNOWN
from allograph.text.scripts import converter

if TYPE_CHECKING:
    from allograph.models.saved import SavedModel

_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}…;][\p{Pe}\p{Pf}\p{Pi}\"']*$")
# Where a script has no spaces, a whole paragraph may be one word. Its clauses are aligned one by one.
_CLAUSE_END = regex.compile(r"(?<=[。！？；，、][\p{Pe}\p{Pf}]*)(?=[\p{L}\p{N}\p{Ps}\p{Pi}])")
_SPOKEN = regex.compile(r"[\p{L}\p{N}\p{Sc}%&+=]")


class Typed(NamedTuple):
    word: str
    opens_sentence: bool
    units: tuple[tuple[str, str | None], ...]
    """Each as the model's script has it, and the model's nearest, if any. Marks such as [laughs] have none."""
    continues: bool = False
    """No space stands between it and the one before."""


def typed_words(text: str, saved: "SavedModel", lang: str | None) -> list[Typed]:
    """Its words, or their clauses. A sentence ends at its punctuation, or with its line."""
    nearest = _nearest_units(saved, lang or saved.config.lang)

    @cache
    def units(word: str) -> tuple[tuple[str, str | None], ...]:
        spelt = saved.spelling.segment(saved.spelling(word, lang)) if word else []
        return tuple((unit, near) for unit in spelt if not unit.isspace() for near in nearest(unit))

    typed = []
    for line in text.splitlines():
        unmarked = WELL_KNOWN.sub(lambda mark: " " * len(mark[0]), line)
        ended, indent = True, len(line) - len(line.lstrip())
        for word in regex.finditer(r"[^\s\x1c-\x1f]+", line):
            start = word.start()
            for clause in _CLAUSE_END.split(word[0]):
                spoken = units(unmarked[start : start + len(clause)].strip())
                # A closing quotation mark or a dash that stands alone stays with the sentence before it.
                opens = ended and (bool(spoken) or start == indent)
                typed.append(Typed(clause, opens, spoken, start > word.start()))
                ended = bool(_SENTENCE_END.search(clause)) or (ended and not opens)
                start += len(clause)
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
