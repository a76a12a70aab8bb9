"""Thai in IPA, with a tone digit after each syllable, by TLTK's pronunciation engine without the rest of TLTK.

The package pins a scikit-learn that does not work with NumPy 2, for taggers that pronunciation never uses. So it is
installed with no dependencies, and its one module is run with those imports left unfilled.
"""

import builtins
import importlib.metadata
import importlib.util
import re
import shlex
import sys
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import regex

from allograph.core.errors import UserError
from allograph.text.converters.generic_ipa import with_english
from allograph.text.converters.thai import convert_thai, tokenizers
from allograph.text.scripts import Pieces, Unconverted

_SYLLABLES = regex.compile("(?:[a-zNOU@?]+[0-4])+")
_SYMBOLS = str.maketrans({**dict(zip("Ox@N?U01234", "ɔɛɤŋʔɯ12345", strict=True)), "c": "tɕ"})

VERSION = "1.11"
_UNUSED = {"nltk", "pandas", "sklearn", "sklearn_crfsuite"}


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


class _Unfilled:
    def __getattr__(self, name: str) -> None:
        return None


class _Patterns:
    """`re` with a larger cache. The engine tries more patterns than `re` keeps, and compiles them for each word."""

    _compile = staticmethod(cache(re.compile))

    def match(self, pattern: str, text: str) -> re.Match[str] | None:
        return self._compile(pattern).match(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(re, name)


def check(lang: str) -> None:
    try:
        installed = importlib.metadata.version("tltk")
    except importlib.metadata.PackageNotFoundError:
        installed = None
    if installed != VERSION:
        command = shlex.join([sys.executable, "-m", "pip", "install", "--no-deps", f"tltk=={VERSION}"])
        raise UserError(f'Script "ipa" for Thai needs TLTK {VERSION}, a 20 MB download. Install it with:\n  {command}')


@cache
def engine() -> Callable[[str], str]:
    """TLTK's `g2p`, which gives `wo~rd|word<tr/>sou~nd|sound|<s/>`."""
    path = str(importlib.metadata.distribution("tltk").locate_file("tltk/nlp.py"))
    spec = importlib.util.spec_from_file_location("tltk_nlp", path)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        spec.loader.exec_module(module)
    vars(module)["re"] = _Patterns()
    return module.g2p


def _import(name: str, *arguments: Any) -> Any:
    return _Unfilled() if name.partition(".")[0] in _UNUSED else builtins.__import__(name, *arguments)
