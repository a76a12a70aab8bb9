"""Japanese words and their readings, from Sudachi. Every script has the same words between its spaces."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex
from sudachipy import Dictionary

from allograph.text.converters.generic_ipa import with_english
from allograph.text.converters.japanese_numbers import NUMERAL, read_counted, read_number
from allograph.text.converters.japanese_sounds import hepburn, katakana, phonemes
from allograph.text.pieces import Pieces, convert_runs

# Sudachi reads a space aloud, and refuses lone surrogates and more than 48 kB.
_CHUNK = regex.compile(r"[^\s\p{Cs}]{1,1000}|\p{Cs}")
_KATAKANA = regex.compile("[ァ-ヺー]+")
# The dictionary's first choice for these is not the one that people say.
_SPOKEN = {("私", "ワタクシ"): "ワタシ", ("日本", "ニッポン"): "ニホン", ("何時", "ナンドキ"): "ナンジ"}
_SPOKEN |= {("時々", "ジジ"): "トキドキ", ("明日", "アス"): "アシタ", ("言う", "ユウ"): "イウ"}
_COUNTER_TAGS = {"助数詞", "助数詞可能", "接尾辞"}
_PARTICLES = {"ハ": "ワ", "ヘ": "エ"}


@dataclass
class _Word:
    surface: str
    reading: str
    """Katakana, apart from characters that have no known reading."""
    tags: tuple[str, ...] = ()


def kanji(text: str, lang: str) -> Pieces:
    yield " ".join(word.surface for word in _words(text))


def kana(text: str, lang: str) -> Pieces:
    for word in _words(text):
        yield " "
        yield from convert_runs(word.reading, _KATAKANA, lambda run: [run])


def romaji(text: str, lang: str) -> Pieces:
    before = ""
    for word in _words(text):
        morae = hepburn(word.reading, before)
        before = morae[-1]
        yield from [" ", *morae]


def ipa(text: str, lang: str) -> Pieces:
    return with_english(_sounds(text))


def _sounds(text: str) -> Pieces:
    words = _words(text)
    spoken: list[list[str]] = []
    for word in words:
        reading = word.reading.replace("ヲ", "オ")
        if {"助詞", "接続詞"}.intersection(word.tags) or reading in ("コンニチハ", "コンバンハ"):
            reading = reading[:-1] + _PARTICLES.get(reading[-1], reading[-1])
        spoken.append(hepburn(reading, spoken[-1][-1] if spoken else ""))
    for index, word in enumerate(words):
        following = spoken[index + 1][0] if index + 1 < len(words) else ""
        # The う that ends a verb such as 思う is a vowel of its own.
        plain_verb = "動詞" in word.tags and not word.tags[-1].startswith("意志推量形")
        yield " "
        yield from phonemes(spoken[index], following, long_ou=not plain_verb)


@cache
def _tokenizer() -> Any:
    return Dictionary().tokenizer()


def _words(text: str) -> list[_Word]:
    words = [word for chunk in _CHUNK.findall(text) for word in _tokenize(chunk)]
    for word, after in itertools.pairwise([*words, _Word("", "")]):
        if word.surface == "何" and after.surface in ("が", "を", "も", "か", "から", "より"):
            word.reading = "ナニ"
        elif "数詞" in word.tags and NUMERAL.fullmatch(word.surface):
            if _COUNTER_TAGS.intersection(after.tags):
                word.reading, after.reading = read_counted(word.surface, after.surface, after.reading)
            else:
                word.reading = read_number(word.surface)
    return words


def _tokenize(chunk: str) -> Iterator[_Word]:
    if regex.match(r"\p{Cs}", chunk):
        yield _Word(chunk, chunk)
        return
    for morpheme in _tokenizer().tokenize(chunk):
        surface, reading = morpheme.surface(), morpheme.reading_form()
        if not surface:
            continue
        tags = tuple(morpheme.part_of_speech())
        # Kana are read as they are spelt, and the dictionary reads any symbol as キゴウ.
        is_symbol = "補助記号" in tags or (reading == "キゴウ" and not regex.fullmatch(r"\p{Han}{2}", surface))
        if is_symbol or not _KATAKANA.fullmatch(reading) or not regex.search(r"[\p{Han}\p{Latin}]", surface):
            reading = katakana(surface)
        yield _Word(surface, _SPOKEN.get((surface, reading), reading), tags)
