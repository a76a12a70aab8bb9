"""The demo: ten minutes of synthetic speech, from the names of places, languages and dates in Unicode's CLDR."""

import itertools
import random
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import regex

from allograph.core.errors import UserError
from allograph.corpus.card import Request
from allograph.corpus.files import AudioFolder
from allograph.corpus.layouts.synthesis import Utterance, synthesise
from allograph.corpus.rows import Listing, Row
from allograph.text.espeak import phonemes, voice_for
from allograph.text.languages import base_language, subtags
from allograph.text.scripts import converter

_SECONDS = 600
_MOST_CLIPS = 600
_POOL = 160
_FEWEST_WORDS = 12
_WORDS_IN_A_SENTENCE = (3, 6)
_VOICES = {
    "train": ("m1", "m2", "m4", "m6", "m7", "f1", "f3", "f5"),
    "valid": ("m5", "f4"),
    "test": ("m3", "f2"),
}
_TURNS = ("train", "train", "test", "train", "train", "valid", "train", "train", "test", "train")
_NOTE = (
    "The speech is synthetic: espeak reads names of places, languages and dates from a pool of {} words. "
    "Scores on it say nothing about real speech."
)


def read(_path: Path, request: Request) -> Listing:
    variants = {split: itertools.cycle(names) for split, names in _VOICES.items()}
    splits = {name: split for split, names in _VOICES.items() for name in names}
    turns = (next(variants[split]) for split in itertools.cycle(_TURNS))
    spoken, pool = spoken_sentences(request.lang, turns, request.scratch, _SECONDS)
    store = AudioFolder(request.scratch)
    rows = [Row("demo", None, store, file, text, f"espeak-{name}", splits[name]) for file, text, name in spoken]
    return Listing(rows, [_NOTE.format(pool)], synthetic=True)


def spoken_sentences(
    lang: str, variants: Iterable[str], folder: Path, seconds: float
) -> tuple[list[tuple[str, str, str]], int]:
    """Have these variants of espeak's voice speak in turn. Gives each file, text and variant, and the pool's size."""
    voice = voice_for(lang)
    words = _spoken_words(lang, voice) if voice else {}
    if len(words) < _FEWEST_WORDS:
        lack = "espeak can read too few of the words that CLDR has for it" if voice else "espeak has no voice for it"
        raise UserError(
            f'The demo corpus cannot be made for lang "{lang}": {lack}. Use your own recordings '
            "(-S corpus=PATH; see docs/corpora.md), or a language such as en, de, ko or ru."
        )
    generator = random.Random(0)
    clips, utterances = [], []
    for number, variant, sentence in zip(
        range(_MOST_CLIPS), variants, _sentences(list(words), generator), strict=False
    ):
        file = f"demo-{number:03}.wav"
        spoken = " ".join(words[word] for word in sentence)
        rate, pitch = generator.randint(145, 185), generator.randint(35, 65)
        utterances.append(Utterance(file, spoken, f"{voice}+{variant}", rate, pitch))
        clips.append((file, " ".join(sentence), variant))
    return clips[: synthesise(utterances, folder, seconds)], len(words)


def _sentences(words: list[str], generator: random.Random) -> Iterator[list[str]]:
    seen = set()
    while True:
        sentence = generator.sample(words, generator.randint(*_WORDS_IN_A_SENTENCE))
        if (key := "".join(sentence)) not in seen:
            seen.add(key)
            yield sentence


def _spoken_words(lang: str, voice: str) -> dict[str, str]:
    """The pool of words, each with the text from which espeak reads it aloud."""
    # espeak cannot read kanji.
    reading: Callable[[str], str] = converter(lang, "kana") if base_language(lang) == "ja" else str
    words = _written_words(lang)
    random.Random(0).shuffle(words)
    readings = ((word, reading(word)) for word in words)
    return dict(itertools.islice((pair for pair in readings if _is_read_aloud(pair[1], voice)), _POOL))


def _is_read_aloud(text: str, voice: str) -> bool:
    """Where espeak has no rule, it switches to English or spells out the characters' names."""
    sounds = phonemes(text, voice)
    return bool(sounds.strip()) and "(" not in sounds and len(sounds) <= 9 * len(text)


def _written_words(lang: str) -> list[str]:
    from babel import Locale, UnknownLocaleError
    from fontTools.unicodedata import script

    base = base_language(lang)
    for code in ("_".join([base, *subtags(lang)[1:]]), base):
        try:
            locale = Locale.parse(code)
            break
        except (UnknownLocaleError, ValueError):
            continue
    else:
        return []
    names = [
        *locale.territories.values(),
        *(name for code, name in locale.languages.items() if len(code) == 2),
        *locale.months["format"]["wide"].values(),
        *locale.days["format"]["wide"].values(),
    ]
    tokens = {token for name in names for token in unicodedata.normalize("NFC", name).split()}
    # Capitals inside a word mark an abbreviation, which espeak would spell out.
    words = sorted(token for token in tokens if regex.fullmatch(r"\p{L}[\p{Ll}\p{Lo}\p{Lm}\p{M}]+", token))
    if base == "ja":
        return [word for word in words if not regex.search(r"\p{Latin}", word) and len(word) <= 8]
    scripts = Counter(script(word[0]) for word in words)
    main = max(scripts, key=scripts.__getitem__, default=None)
    return [word for word in words if script(word[0]) == main and len(word) <= 14]
