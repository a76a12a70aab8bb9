"""What normalising takes from a corpus, and which of those signs look like letters of its orthography."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import regex

from allograph.text.languages import base_language
from allograph.text.normalizer import Normalizer
from allograph.text.spelling import Spelling

_LEAST_SHARE_OF_WORDS = 0.005
# Abbreviations, addresses and a forgotten space put these inside words in any language.
_ORDINARY_SIGNS, _LEAST_SHARE_IF_ORDINARY = ".,;/&_", 0.05
# In these languages an apostrophe at a word's edge marks a possessive, an elision or a quotation, and is no letter.
_NO_APOSTROPHE_LETTER = "en de nl af fr it es pt ca ro sv da no nb nn fi et cs sk pl hu hr sl sr ru el tr id"

_LETTER = r"[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}\p{Tibetan}ー]]"
# Dashes, brackets, quotation marks and a script's own stops are meant to divide words.
_SIGN = r"[[\p{P}|]--[\p{Pd}\p{Ps}\p{Pe}\p{Quotation_Mark}¿¡…[\p{Terminal_Punctuation}--\p{ASCII}]]||['‘’]]"
_WORD = regex.compile(rf"(?V1)(?<!{_SIGN}){_SIGN}*+{_LETTER}(?:{_LETTER}|{_SIGN})*+")
_QUOTATION = regex.compile(r"(?<![\p{L}\p{M}])['‘](\S[^'‘’]{0,200}?(?:\b['’]\b[^'‘’]{0,200}?)*)['’](?![\p{L}\p{M}])")


@dataclass(frozen=True)
class SpellingSign:
    sign: str
    words: int
    """How many words it stands inside or at the start of."""
    transcripts: int
    example: str
    """One such word. It is the user's text, so it is for the terminal and not for notes that reach git."""


def removed_characters(texts: Iterable[str], normalize: Normalizer) -> Counter[str]:
    """How often each character is deleted or becomes a space."""
    return Counter(character for text in texts for character in normalize.removed(text))


def spelling_signs(texts: Iterable[str], normalize: Normalizer) -> list[SpellingSign]:
    """The signs that normalising removes although they often stand inside or at the start of words, commonest first."""
    words: Counter[str] = Counter()
    transcripts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    total = 0
    for text in texts:
        total += len(text.split())
        found = list(_signs_in_words(normalize.with_punctuation(text), normalize))
        words.update(sign for sign, _ in found)
        transcripts.update({sign for sign, _ in found})
        examples = dict(reversed(found)) | examples
    if base_language(normalize.lang) in _NO_APOSTROPHE_LETTER.split():
        del words["'"]
    return [
        SpellingSign(sign, count, transcripts[sign], examples[sign])
        for sign, count in words.most_common()
        if count >= max(2, total * (_LEAST_SHARE_IF_ORDINARY if sign in _ORDINARY_SIGNS else _LEAST_SHARE_OF_WORDS))
    ]


def signs_by_language(texts: Iterable[tuple[str, str | None]], spelling: Spelling) -> dict[str, list[SpellingSign]]:
    """For texts with their languages. A language in which no sign looks like a letter is left out."""
    languages: dict[str, list[str]] = {}
    for text, lang in texts:
        languages.setdefault(lang or spelling.lang, []).append(text)
    found = {lang: spelling_signs(own, spelling.normalizer(lang)) for lang, own in sorted(languages.items())}
    return {lang: signs for lang, signs in found.items() if signs}


def keep_option(signs: Iterable[str], keep: str = "") -> str:
    """The -S option that adds these signs to `keep`, the present value of text.keep, quoted for DVC and the shell."""
    kept = "".join(dict.fromkeys([*keep, *signs]))
    return "-S " + shlex.quote(f"text.keep={json.dumps(kept, ensure_ascii=False)}")


def choice_of_signs(found: Mapping[str, Sequence[SpellingSign]], keep: str = "") -> str:
    """The message that asks whether these signs are letters. It quotes no word of the corpus."""
    signs = [sign for own in found.values() for sign in own]
    listed = ", ".join(f'"{sign.sign}" in {sign.words:,} words' for sign in signs)
    option = keep_option((sign.sign for sign in signs), keep)
    spaces = json.dumps({sign.sign: " " for sign in signs}, ensure_ascii=False)
    return (
        f"In {', '.join(found)}, some punctuation stands inside or at the start of words, as letters do: {listed}. "
        f"Training waits for your choice. If it is spelling, add {option}. If it only divides words, set text.replace "
        f"to {spaces}."
    )


def _signs_in_words(text: str, normalize: Normalizer) -> Iterator[tuple[str, str]]:
    """Each sign that a word would lose, with the word."""
    text = _QUOTATION.sub(r" \1 ", text.replace("..", "  "))
    removed = {sign.start() for sign in normalize.punctuation(text)}
    for word in _WORD.finditer(text) if removed else ():
        signs = [place for place in range(*word.span()) if place in removed]
        last_letter = max((place for place in range(*word.span()) if place not in removed), default=0)
        # An apostrophe that closes no quotation belongs to its word, at the end too.
        inside = [text[place] for place in signs if place < last_letter or text[place] in "'’"]
        # With ' in `keep`, the curly ones are kept too.
        for sign in dict.fromkeys("'" if sign in "‘’" else sign for sign in inside):
            yield sign, word[0][:40]
