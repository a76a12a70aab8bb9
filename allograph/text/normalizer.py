"""From a transcript as it was typed to the text that is learnt and scored."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

import regex

from allograph.text.languages import base_language
from allograph.text.orthographies import LETTER_SIGNS, kept_in, respeller

_DOTLESS_I_LANGUAGES = {"tr", "az", "crh", "gag"}
_DOTLESS_I = str.maketrans("Iİ", "ıi")
# The third is Mongolian's vowel separator.
_JOINERS = "\u200c\u200d\u180e"
# Cherokee is written in what Unicode later made its capitals, and Unicode's case folding keeps them.
_SMALL_CHEROKEE = regex.compile("[\uab70-\uabbf\u13f8-\u13fd]+")
# What lower-casing leaves of İ. Under an accent, the dot is Lithuanian spelling.
_SECOND_DOT = regex.compile(r"(?<=i)\u0307+(?!\p{M})")
# Armenian writes its stress, exclamation and question marks over a vowel inside the word.
_ARMENIAN_MARKS = "\u055b\u055c\u055e"


class TextOptions(Protocol):
    """The `text` settings."""

    @property
    def keep_case(self) -> bool: ...
    @property
    def keep_punctuation(self) -> bool: ...
    @property
    def keep(self) -> str: ...
    @property
    def remove(self) -> str: ...
    @property
    def replace(self) -> Mapping[str, str]: ...


class Normalizer:
    """Lower case, no punctuation and NFC, unless `options` says otherwise. docs/scripts.md lists the steps."""

    def __init__(self, lang: str, options: TextOptions | None = None) -> None:
        self.lang = lang
        self._dotless_i = base_language(lang) in _DOTLESS_I_LANGUAGES
        self._keep_case = bool(options and options.keep_case)
        self._keep_punctuation = bool(options and options.keep_punctuation)
        keep = _nfc(options.keep) if options else ""
        kept = _escaped(keep)
        letter = rf"[\p{{L}}\p{{M}}{kept}]"

        self._invisible = _pattern(rf"[[\p{{Cf}}\p{{Cc}}\p{{Cs}}]--[\s\x1c-\x1f{_JOINERS}{kept}]]")
        self._wide = _pattern(rf"[[\uff00-\uffef]--[ {kept}]]+")
        joiner = rf"[[{_JOINERS}]--[ {kept}]]"
        # After a virama, a joiner chooses the consonant's form even at the end of a word.
        stray = rf"(?<!{letter}){joiner}|(?!(?<=\p{{ccc=Virama}})\u200d){joiner}++(?!{letter})"
        self._stray_joiner = _pattern(stray)
        self._respell = respeller(lang, keep)
        self._armenian = _pattern(rf"[[{_ARMENIAN_MARKS}]--[ {kept}]]")
        spelling = rf"(?<={letter})'(?={letter})|(?<=[lL])·(?=[lL])|{LETTER_SIGNS}|{kept_in(lang)}"
        self._curly = _pattern(_curly_apostrophes(keep, letter))
        self._punctuation = _pattern(rf"(?!{spelling})[[\p{{P}}|]--[ {kept}]]")

        self._remove = dict.fromkeys(map(ord, self._lower(self._fold(options.remove)) if options else ""))
        self._remove |= dict.fromkeys(map(ord, _nfc(options.remove) if options else ""))
        self._remove_marks = {code: None for code in self._remove if unicodedata.category(chr(code)) == "Mn"}
        table = options.replace if options else {}
        self._table = {self._fold(old) or old: self._lower(new) for old, new in sorted(table.items())}
        self._capital_keys = _any_of(old for old in self._table if old != self._lower(old))
        self._plain_keys = _any_of(old for old in self._table if old == self._lower(old))

    def __call__(self, text: str) -> str:
        text = self.with_punctuation(text)
        if not self._keep_punctuation:
            text = self._punctuation.sub(" ", text)
        return _nfc(" ".join(text.split()))

    def punctuation(self, text: str) -> Iterator[regex.Match[str]]:
        """The signs that become spaces, in a text from `with_punctuation`."""
        return iter(()) if self._keep_punctuation else self._punctuation.finditer(text)

    def removed(self, text: str) -> list[str]:
        """Each character of the text that is deleted or becomes a space."""
        found = [sign[0] for sign in self.punctuation(self.with_punctuation(text))] + self._invisible.findall(text)
        text = self._respell(self._lower(self._fold(text)))
        found += "".join(self._stray_joiner.findall(text))
        if not self._keep_punctuation:
            found += self._armenian.findall(text)
        if self._remove:
            found += [c for c in text if ord(c) in self._remove and ord(c) not in self._remove_marks]
            found += [c for c in unicodedata.normalize("NFD", text) if ord(c) in self._remove_marks]
        return found

    def with_punctuation(self, text: str) -> str:
        """The text before the last step, in which punctuation becomes spaces."""
        text = self._fold(text)
        text = self._lower_and_replace(text) if self._table else self._lower(text)
        if self._remove:
            text = _nfc(text).translate(self._remove)
        if self._remove_marks:
            text = unicodedata.normalize("NFD", text).translate(self._remove_marks)
        if not self._keep_punctuation:
            text = self._armenian.sub("", text)
        text = _nfc(self._stray_joiner.sub("", self._respell(text)))
        return self._curly.sub("'", text)

    def _fold(self, text: str) -> str:
        text = self._invisible.sub("", text)
        text = self._wide.sub(lambda found: unicodedata.normalize("NFKC", found[0]), text)
        return _nfc(regex.sub(r"\s+", " ", text))

    def _lower(self, text: str) -> str:
        if self._keep_case:
            return text
        text = (text.translate(_DOTLESS_I) if self._dotless_i else text.replace("İ", "i")).lower()
        text = _SMALL_CHEROKEE.sub(lambda found: found[0].upper(), text)
        return _nfc(_SECOND_DOT.sub("", text))

    def _lower_and_replace(self, text: str) -> str:
        """Keys with a capital see the text before it loses its case. No replacement is replaced again."""
        parts = self._capital_keys.split(text)
        parts[1::2] = [self._table[key] for key in parts[1::2]]
        parts[::2] = [self._plain_keys.sub(lambda key: self._table[key[0]], self._lower(part)) for part in parts[::2]]
        return "".join(parts)


def _curly_apostrophes(keep: str, letter: str) -> str:
    """Editors curl a typed apostrophe: ‘ at the start of a word, ’ elsewhere, and now and then the wrong way."""
    if "’" in keep:
        return "(?!)"
    # In scripts without spaces, an opening quotation mark stands between letters too.
    spaced = r"[\p{Latin}\p{Cyrillic}\p{Greek}\p{Inherited}]"
    turned = "(?!)" if "‘" in keep else "‘" if "'" in keep else rf"(?<={spaced})‘(?={spaced})"
    return f"’|{turned}" if "'" in keep else rf"(?<={letter})’(?={letter})|{turned}"


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _escaped(characters: str) -> str:
    return "".join(rf"\U{ord(character):08x}" for character in characters if not character.isspace())


def _pattern(source: str) -> regex.Pattern[str]:
    return regex.compile(source, regex.VERSION1)


def _any_of(keys: Iterable[str]) -> regex.Pattern[str]:
    """Longest first, so that the table's order, which DVC does not see, cannot matter."""
    return _pattern(f"({'|'.join(map(regex.escape, sorted(keys, key=len, reverse=True))) or '(?!)'})")
