"""IPA for every language that espeak can read."""

import itertools
import unicodedata
from functools import cache, lru_cache

import regex
from babel.core import get_global

from allograph.core.errors import UserError
from allograph.text.espeak import phonemes, voice_for
from allograph.text.languages import base_language
from allograph.text.orthographies import as_read, kept_in
from allograph.text.scripts import Pieces, Unconverted, convert_runs

# espeak cuts long words and long clauses short without saying so.
_TOKEN = regex.compile(
    r"\p{Han}{1,15}|(?:(?!\p{Han})[\p{L}\p{Nd}][\p{M}\u200c\u200d]*(?:'(?=\p{L}))?){1,45}|\s+|.", regex.DOTALL
)
_LATIN_WORDS = regex.compile(r"\p{Latin}[\p{Latin}' ]*")
_WORDS_AT_ONCE = 20
_LONGEST_WORD_BYTES = 150
# Language switches such as (en), stress, and the ASCII signs of phonemes that espeak has no IPA for.
_NOT_PHONEMES = regex.compile(r"\([\w-]+\)|[ˈˌ!-/:-@\[-`{-~]")
# espeak writes these languages' tones as digits, and then turns the digit 3 into a vowel.
_TONAL = {"vi", "yue", "hak", "shn"}
_UNICODE_SCRIPTS = {"Kore": "Hang", "Hans": "Hani", "Hant": "Hani"}


def check(lang: str) -> None:
    if voice_for(lang) is None:
        raise UserError(
            f'Script "ipa" needs pronunciation rules, and espeak has none for "{lang}". Use -S script=roman, '
            "or -S script=native with your own letter-to-sound table in text.replace."
        )


def ipa(text: str, lang: str) -> Pieces:
    # espeak reads an apostrophe only inside a word.
    text = regex.sub(rf"(?V1)(?:׳|{kept_in(lang)})(?!\p{{L}})|(?<!\S)(?:{kept_in(lang)})", "", text)
    tokens = [token for token in _TOKEN.findall(as_read(text)) if not token.isspace()]
    for readable, group in itertools.groupby(tokens, lambda token: _is_readable(token, lang)):
        words = list(group)
        if not readable:
            yield Unconverted(f" {' '.join(words)} ")
            continue
        for start in range(0, len(words), _WORDS_AT_ONCE):
            yield f" {_read(' '.join(words[start : start + _WORDS_AT_ONCE]), lang)} "


def with_english(pieces: Pieces) -> Pieces:
    """Read as English the Latin words that a language's own converter left, as in code-switched speech."""
    for is_left, group in itertools.groupby(pieces, lambda piece: isinstance(piece, Unconverted)):
        if is_left:
            yield from convert_runs("".join(group), _LATIN_WORDS, lambda words: ipa(words, "en"))
        else:
            yield from group


def _read(text: str, lang: str) -> str:
    sounds = _NOT_PHONEMES.sub("", phonemes(text.lower(), voice_for(lang) or ""))
    return sounds.replace("ɜ", "3") if base_language(lang) in _TONAL else sounds


@cache
def _alphabet(lang: str) -> regex.Pattern[str]:
    """Words in the language's own script, or in Latin letters, which espeak can always read as English."""
    locale = get_global("likely_subtags").get(base_language(lang), "und_Latn").split("_")
    script = _UNICODE_SCRIPTS.get(locale[1], locale[1])
    return regex.compile(rf"(?=[\p{{L}}\p{{Nd}}])[\p{{scx={script}}}\p{{Latin}}\p{{Inherited}}\u200c\u200d0-9'ʼʻ]+")


@lru_cache(maxsize=100_000)
def _is_readable(word: str, lang: str) -> bool:
    """Where espeak has no rule it says nothing, or names the letters: "Chinese letter", "c cedilla"."""
    if not _alphabet(lang).fullmatch(word) or len(word.encode()) > _LONGEST_WORD_BYTES:
        return False
    sounds = len(regex.findall(r"[\p{Ll}\p{Lo}]", _read(word, lang)))
    may_be_long = word.isascii() or bool(regex.search(r"[\d\p{Han}]", word))
    return sounds > 0 and (may_be_long or sounds <= 3 * len(unicodedata.normalize("NFD", word)) + 4)
