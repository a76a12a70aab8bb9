"""How uncertain a script's spelling is once the sound is known, after Sproat and Gutkin (2021)."""

import unicodedata
from collections.abc import Iterable, Iterator

import regex

from allograph.core.errors import UserError
from allograph.core.storage import digest
from allograph.text.languages import base_language
from allograph.text.normalizer import Normalizer
from allograph.text.scripts import Converter, converter
from allograph.text.spelling_model import Word, can_align, spelling_bits

FEWEST_PHONEMES = 300
_LONGEST_WORD = 40
_PHONEME = regex.compile(r"\S[\p{M}\p{Lm}]*")


def logographicity(lang: str, script: str, texts: Iterable[str], max_phonemes: int = 20_000) -> float | None:
    """Bits per phoneme that it takes to spell `texts` in `script`, given their pronunciation.

    `texts` are sentences in the native script, normalised or not. The value falls as the text grows, so give rows that
    are to be compared the same `max_phonemes`, and enough text to reach it. None where the language has no phonemiser
    on this installation, or where there are fewer than 300 phonemes to measure.
    """
    try:
        to_sound = converter(lang, "ipa")
    except UserError:
        return None
    to_script = converter(lang, script)
    sentences, phonemes = [], 0
    # Ordering by hash takes the same fair sample for every script. A repeated sentence would predict itself.
    for text in sorted(set(map(Normalizer(lang), texts)), key=digest):
        sentences.append(list(_spoken_words(text, lang, to_script, to_sound)))
        phonemes += sum(len(word.sounds) for word in sentences[-1])
        if phonemes >= max_phonemes:
            break
    if phonemes < FEWEST_PHONEMES or sum(map(bool, sentences)) < 2:
        return None
    return spelling_bits(sentences) / phonemes


def _spoken_words(text: str, lang: str, to_script: Converter, to_sound: Converter) -> Iterator[Word]:
    words = _split(text, lang)
    sounds, spellings = _by_word(to_sound, text, words), _by_word(to_script, text, words)
    for native, sound, spelling in zip(words, sounds, spellings, strict=True):
        # Decomposed, a hangul block or a vowel with a tone mark is its parts, and not one more sign to learn.
        word = Word(tuple(_PHONEME.findall(sound)), unicodedata.normalize("NFD", spelling.replace(" ", "")))
        if can_align(word) and len(word.sounds) <= _LONGEST_WORD and _is_read(native, to_sound):
            yield word


def _is_read(word: str, to_sound: Converter) -> bool:
    """Digits are logograms in every script, and a word that was passed through has no known sound."""
    to_sound.unconverted.clear()
    to_sound(word)
    return not to_sound.unconverted and not regex.search(r"\d", word)


def _by_word(convert: Converter, text: str, words: list[str]) -> list[str]:
    """Convert in context where the result can be paired with the words, and otherwise a word at a time."""
    in_context = convert(text).split()
    return in_context if len(in_context) == len(words) else [convert(word) for word in words]


def _split(text: str, lang: str) -> list[str]:
    match base_language(lang):
        case "ja":
            return converter(lang, "kanji")(text).split()
        case "th":
            from allograph.text.converters.thai import words

            return words(text)
        case _:
            return regex.findall(r"\p{Han}|[^\p{Han}\s]+", text)
