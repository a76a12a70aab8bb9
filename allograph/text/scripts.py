"""Which scripts each language has. Every stage's settings check imports this, so converters load on demand."""

import difflib
import importlib
import threading
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import regex

from allograph.core.errors import UserError
from allograph.core.plugin import SCRIPT
from allograph.text.languages import base_language

Pieces = Iterator[str]

ANY = "any"


class Unconverted(str):
    """A piece that stays as it was. It is kept in the text, and its letters, marks and digits are counted."""


def convert_runs(text: str, pattern: regex.Pattern[str], convert: Callable[[str], Iterable[str]]) -> Pieces:
    """Convert each match of `pattern`, and pass on what lies between."""
    end = 0
    for found in pattern.finditer(text):
        yield Unconverted(text[end : found.start()])
        yield from convert(found[0])
        end = found.end()
    yield Unconverted(text[end:])


@dataclass(frozen=True)
class Script:
    name: str
    language: str
    function: str | None
    """`module.function` in allograph/text/converters; None leaves the text alone."""
    undone_by: str | None = None
    """The script whose converter gives the native text back exactly."""
    check: str | None = None
    """`module.function` that is given the language and raises UserError if something it needs is missing."""


# The first row that fits is used, so a language's own converter comes before the generic one.
SCRIPTS = [
    Script("native", ANY, None),
    Script("kanji", "ja", "japanese.kanji"),
    Script("kana", "ja", "japanese.kana"),
    Script("romaji", "ja", "japanese.romaji"),
    Script("roman", "ja", "japanese.romaji"),
    Script("ipa", "ja", "japanese.ipa"),
    Script("hangul", "ko", "korean.hangul"),
    Script("jamo", "ko", "korean.jamo", undone_by="hangul"),
    Script("hanzi", "zh", None),
    Script("pinyin", "zh", "chinese.pinyin"),
    Script("zhuyin", "zh", "chinese.zhuyin"),
    Script("roman", "zh", "chinese.pinyin"),
    Script("ipa", "zh", "chinese.ipa"),
    Script("hanzi", "yue", None),
    Script("latin", "tt", "tatar.latin"),
    Script("roman", "tt", "tatar.latin"),
    Script("latin", "th", "thai.latin"),
    Script("roman", "th", "thai.latin"),
    Script("ipa", "th", "thai_ipa.ipa", check="thai_ipa.check"),
    Script("roman", ANY, "generic_roman.roman"),
    Script("ipa", ANY, "generic_ipa.ipa", check="generic_ipa.check"),
    Script(SCRIPT, ANY, "plugin.convert"),
]

LANGUAGE_NAMES = {"ja": "Japanese", "ko": "Korean", "zh": "Mandarin", "yue": "Cantonese", "tt": "Tatar", "th": "Thai"}

# Decoders spell on several threads, and the engines behind converters, such as Sudachi and espeak, serve one at a time.
_converting = threading.RLock()


class Converter:
    """Writes normalised text in one script, and counts in `unconverted` what it had to leave as it was."""

    def __init__(self, lang: str, function: str | None) -> None:
        self.unconverted: Counter[str] = Counter()
        self._lang = lang
        self._convert: Callable[[str, str], Iterable[str]] | None = _load(function) if function else None

    def __call__(self, text: str) -> str:
        if self._convert is None:
            return text
        with _converting:
            pieces = list(self._convert(text, self._lang))
        left = "".join(piece for piece in pieces if isinstance(piece, Unconverted))
        self.unconverted.update(character for character in left if unicodedata.category(character)[0] in "LMNS")
        return " ".join("".join(pieces).split())


def check_script(lang: str, script: str) -> None:
    """Raise UserError, with the choices, unless `lang` can be written in `script` on this installation."""
    if check := _find(lang, script).check:
        _load(check)(lang)


def converter(lang: str, script: str) -> Converter:
    check_script(lang, script)
    return Converter(lang, _find(lang, script).function)


def inverse(lang: str, script: str) -> Converter | None:
    """The way back to the native script, or None where there was no conversion or it cannot be undone."""
    back = _find(lang, script).undone_by
    return converter(lang, back) if back else None


def _load(function: str) -> Any:
    module, name = function.split(".")
    return getattr(importlib.import_module(f"allograph.text.converters.{module}"), name)


def _find(lang: str, script: str) -> Script:
    fitting = [row for row in SCRIPTS if row.language in (ANY, base_language(lang))]
    for row in fitting:
        if row.name == script:
            return row
    choices = list(dict.fromkeys(row.name for row in fitting if row.name != SCRIPT))
    way_out = f"Use -S script=native, or one of: {', '.join(choices[1:])}."
    if owners := [LANGUAGE_NAMES[row.language] for row in SCRIPTS if row.name == script]:
        raise UserError(f'Script "{script}" is for {" and ".join(owners)}, but lang is "{lang}". {way_out}')
    close = difflib.get_close_matches(script.lower(), choices, 1)
    hint = f' Did you mean "{close[0]}"?' if close else ""
    raise UserError(f'There is no script "{script}".{hint} {way_out}')
