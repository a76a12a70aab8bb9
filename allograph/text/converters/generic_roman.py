"""Any alphabet in Latin letters, from uroman."""

from functools import cache, lru_cache

import regex
from uroman import Uroman

from allograph.text.languages import base_language
from allograph.text.orthographies import JOINED_LETTERS, as_read
from allograph.text.scripts import Pieces, Unconverted, convert_runs

# uroman would read Han characters as Mandarin in every language, so they are left and counted.
_WORD = regex.compile(r"[[\p{L}\p{M}\p{Nd}\u200c\u200d]--\p{Han}]{1,200}", regex.VERSION1)
_ASCII = regex.compile("[ -~]+")
# uroman gives a vowel to Malayalam's chillu letters, which have none.
_CHILLUS = str.maketrans({letter: typed for typed, letter in JOINED_LETTERS.items()})
# The languages for which uroman has rules of their own, by the codes it expects.
_CODES = "ara bel bul deu ell eng fas grc heb kaz kir lav lit mkd oss pnt pus rus srp tur uig ukr yid"


def roman(text: str, lang: str) -> Pieces:
    code = _code(base_language(lang))
    return convert_runs(as_read(text).translate(_CHILLUS), _WORD, lambda word: _pieces(word, code))


@cache
def _code(language: str) -> str | None:
    return next((code for code in _CODES.split() if base_language(code) == language), None)


@cache
def _uroman() -> Uroman:
    return Uroman()


@lru_cache(maxsize=100_000)
def _pieces(word: str, code: str | None) -> list[str]:
    if word.isascii():
        return [word]
    spelt = _uroman().romanize_string(word, lcode=code)
    if not spelt.strip():
        return [Unconverted(word)]
    return list(convert_runs(spelt.lower() if word == word.lower() else spelt, _ASCII, lambda run: [run]))
