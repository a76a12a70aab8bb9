"""Thai in IPA, with a tone digit after each syllable."""

from functools import lru_cache

import regex

from allograph.text.converters.generic_ipa import with_english
from allograph.text.converters.thai import convert_thai, tokenizers
from allograph.text.converters.thai_engine import engine
from allograph.text.pieces import Pieces, Unconverted

_SYLLABLES = regex.compile("(?:[a-zNOU@?]+[0-4])+")
_SYMBOLS = str.maketrans({**dict(zip("Ox@N?U01234", "ɔɛɤŋʔɯ12345", strict=True)), "c": "tɕ"})


def ipa(text: str, lang: str) -> Pieces:
    return with_english(convert_thai(text, _read))


def _read(word: str) -> str:
    if whole := _pronounce(word):
        return whole
    syllables = [_pronounce(syllable) for syllable in tokenizers().syllable_tokenize(word, engine="dict")]
    return "".join(syllables) if syllables and all(syllables) else Unconverted(word)


@lru_cache(maxsize=100_000)
def _pronounce(word: str) -> str:
    """Empty unless every syllable was read. Given more than a word, the engine adds linking vowels that nobody says."""
    g2p = engine()
    # A tone mark that only confirms the tone of a short syllable, as in the particle อ่ะ, is not in its rules.
    plain = regex.sub("(?<=[กจดตบปอ])่(?=ะ)", "", word)
    try:
        spelt, _, sounds = g2p(plain).removesuffix("|<s/>").partition("<tr/>")
    except (IndexError, KeyError, ValueError):
        return ""
    sounds = regex.sub("['^]", "", sounds)
    if regex.sub("[|~]", "", spelt) != plain or not all(map(_SYLLABLES.fullmatch, regex.split("[|~]", sounds))):
        return ""
    sounds = regex.sub(r"([aeiouUxO@])\1", r"\1ː", regex.sub("[|~]", "", sounds))
    return regex.sub("(?<=[ptkc])h", "ʰ", sounds).translate(_SYMBOLS)
