"""Japanese in words, kana, romaji and IPA. Sudachi reads the words, and the tables here do the rest."""

import itertools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex
from sudachipy import Dictionary

from allograph.text.converters.generic_ipa import with_english
from allograph.text.converters.japanese_numbers import NUMERAL, read_counted, read_number
from allograph.text.scripts import Pieces, Unconverted, convert_runs

# Sudachi reads a space aloud, and refuses lone surrogates and more than 48 kB.
_CHUNK = regex.compile(r"[^\s\p{Cs}]{1,1000}|\p{Cs}")
_KATAKANA = regex.compile("[ァ-ヺー]+")
# The dictionary's first choice for these is not the one that people say.
_SPOKEN = {("私", "ワタクシ"): "ワタシ", ("日本", "ニッポン"): "ニホン", ("何時", "ナンドキ"): "ナンジ"}
_SPOKEN |= {("時々", "ジジ"): "トキドキ", ("明日", "アス"): "アシタ", ("言う", "ユウ"): "イウ"}
_COUNTER_TAGS = {"助数詞", "助数詞可能", "接尾辞"}
_PARTICLES = {"ハ": "ワ", "ヘ": "エ"}

_ROWS = {
    **{"": "アイウエオ", "k": "カキクケコ", "s": "サシスセソ", "t": "タチツテト", "n": "ナニヌネノ", "h": "ハヒフヘホ"},
    **{
        "m": "マミムメモ",
        "r": "ラリルレロ",
        "g": "ガギグゲゴ",
        "z": "ザジズゼゾ",
        "d": "ダヂヅデド",
        "b": "バビブベボ",
    },
    **{"p": "パピプペポ", "v": "ヷヸヴヹヺ"},
}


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


_KANA = {kana: onset + vowel for onset, row in _ROWS.items() for kana, vowel in zip(row, "aiueo", strict=True)}
_KANA |= {"シ": "shi", "チ": "chi", "ツ": "tsu", "フ": "fu", "ジ": "ji", "ヂ": "ji", "ヅ": "zu", "ヤ": "ya", "ユ": "yu"}
_KANA |= {"ヨ": "yo", "ワ": "wa", "ヰ": "wi", "ヱ": "we", "ヲ": "wo", "ン": "n", "ッ": "q", "ヵ": "ka", "ヶ": "ke"}
_SMALL = {"ァ": "a", "ィ": "i", "ゥ": "u", "ェ": "e", "ォ": "o", "ャ": "ya", "ュ": "yu", "ョ": "yo", "ヮ": "wa"}
_VOWELS = tuple("aiueo")

_IPA_ONSETS = {"sh": "ɕ", "ch": "tɕ", "j": "dʑ", "f": "ɸ", "hy": "ç", "ny": "ɲ", "y": "j", "r": "ɾ", "g": "ɡ"}


def hepburn(kana: str, before: str = "") -> list[str]:
    """One string a mora. `before` is the text so far, whose last vowel a leading ー repeats."""
    morae: list[str] = []
    for character in kana:
        last = morae[-1] if morae and not isinstance(morae[-1], Unconverted) else ""
        if character in _KANA:
            morae.append(_KANA[character])
        elif character in _SMALL and last.endswith(_VOWELS) and _SMALL[character] != last:
            morae[-1] = _with_small(last, _SMALL[character])
        elif character in _SMALL:
            morae.append(_SMALL[character])
        elif character == "ー" and (held := (last if morae else before)[-1:]) in (*_VOWELS, "n"):
            morae.append(held)
        else:
            morae.append(Unconverted(character))
    return morae


def _with_small(mora: str, small: str) -> str:
    onset = mora[:-1] or {"u": "w", "i": "y"}.get(mora, mora)
    return onset + (small.removeprefix("y") if onset.endswith(("sh", "ch", "j", "y")) else small)


def phonemes(morae: list[str], following: str, long_ou: bool) -> Pieces:
    """Broad IPA of one word. `following` is the next word's first mora, whose consonant a final ッ doubles."""
    for index, mora in enumerate(morae):
        previous = morae[index - 1][-1] if index else ""
        if isinstance(mora, Unconverted):
            yield mora
        elif mora == "n":
            yield "ɴ"
        elif mora == "q":
            after = morae[index + 1] if index + 1 < len(morae) else following
            yield _mora(after)[0] if len(after) > 1 else "ʔ"
        elif mora == previous or (mora == "u" and previous == "o" and (long_ou or index < len(morae) - 1)):
            yield "ː"
        else:
            yield _mora(mora)


def _mora(mora: str) -> str:
    onset = {"hi": "hy", "ni": "ny"}.get(mora, mora[:-1])
    if onset in _IPA_ONSETS:
        onset = _IPA_ONSETS[onset]
    else:
        onset = _IPA_ONSETS.get(onset[:1], onset[:1]) + onset[1:].replace("y", "ʲ")
    return onset + mora[-1].replace("u", "ɯ")


def katakana(text: str) -> str:
    """Hiragana as katakana, with the kana repetition marks written out."""
    text = regex.sub("[ぁ-ゖゝゞ]", lambda found: chr(ord(found[0]) + 0x60), text)
    return regex.sub("([ァ-ヺ])([ヽヾ])", lambda found: found[1] + _repeated(found[1], found[2] == "ヾ"), text)


def _repeated(kana: str, voiced: bool) -> str:
    plain = unicodedata.normalize("NFD", kana)[0]
    return unicodedata.normalize("NFC", plain + "\u3099")[0] if voiced else plain
