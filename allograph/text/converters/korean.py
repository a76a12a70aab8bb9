"""Korean syllable blocks and their letters."""

import unicodedata

import regex

from allograph.text.scripts import Pieces, convert_runs

_HANGUL = regex.compile(r"[\uac00-\ud7a3\u1100-\u11ff]+")


def jamo(text: str, lang: str) -> Pieces:
    return convert_runs(text, _HANGUL, lambda run: [unicodedata.normalize("NFD", run)])


def hangul(text: str, lang: str) -> Pieces:
    yield _HANGUL.sub(lambda run: unicodedata.normalize("NFC", run[0]), text)
