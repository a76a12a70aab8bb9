"""Signs of trouble in transcripts: rare and foreign characters, lost signs, and text that cannot fit its audio."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TypedDict

from allograph.core.roles import Role
from allograph.corpus.clips import Clip, grouped
from allograph.corpus.gather import Origin
from allograph.text.languages import base_language
from allograph.text.measures import RARE, by_frequency
from allograph.text.normalizer import TextOptions
from allograph.text.signs import choice_of_signs, removed_characters, signs_by_language
from allograph.text.spelling import Spelling

_LEAST_SHARE_OF_A_SCRIPT = 0.1
_SLOWEST, _FASTEST = 0.25, 3.0
_MOST_CHARACTERS_PER_SECOND = 40
_PLACES = 3
_JAPANESE = {"Hira", "Kana", "Hani"}
_OF_NO_SCRIPT = {"Zyyy", "Zinh"}


class Implausible(TypedDict):
    id: str
    place: str
    characters_per_second: float
    seconds: float
    text: str


class Sign(TypedDict):
    sign: str
    lang: str
    words: int
    example: str


class Inventory(TypedDict):
    """Counts are of the normalised text, which is what a model is trained on."""

    characters: dict[str, int]
    rare: list[str]
    foreign: list[str]
    not_in_train: list[str]
    places: dict[str, list[str]]
    """The first transcripts with each character of those three lists."""
    removed: dict[str, int]
    """What normalising deletes, or turns into a space."""
    signs: list[Sign]
    """Those of them that look like part of the spelling."""
    warnings: list[str]
    characters_per_second: float
    implausible: list[Implausible]


def describe_text(clips: Sequence[Clip], origins: Mapping[str, Origin], options: TextOptions) -> Inventory:
    """Each language is judged by itself: what is foreign or fast in one is usual in another."""
    texts: dict[str, str] = {}
    removed: Counter[str] = Counter()
    foreign: dict[str, set[str]] = {}
    implausible, spelling = [], Spelling("", settings=options)
    for lang, members in grouped(clips, lambda clip: clip.lang or "").items():
        normalize = spelling.normalizer(lang)
        texts |= {clip.id: "".join(normalize(clip.text).split()) for clip in members}
        removed += removed_characters((clip.text for clip in members), normalize)
        foreign[lang] = _foreign(Counter(c for clip in members for c in texts[clip.id]), lang)
        implausible += _implausible(members, texts, origins)
    found = signs_by_language(((clip.text, clip.lang) for clip in clips), spelling)

    characters = Counter(character for text in texts.values() for character in text)
    rare = {character for character, count in characters.items() if count <= RARE}
    not_in_train = characters.keys() - {c for clip in clips if clip.role == Role.TRAIN for c in texts[clip.id]}
    odd = {lang: rare | not_in_train | own for lang, own in foreign.items()}
    places: dict[str, list[str]] = {}
    for clip in clips:
        for character in odd[clip.lang or ""].intersection(texts[clip.id]):
            if len(places.setdefault(character, [])) < _PLACES:
                places[character].append(origins[clip.id].place)
    rates = [len(texts[clip.id]) / clip.seconds for clip in clips]
    return Inventory(
        characters=dict(sorted(characters.items())),
        rare=sorted(rare),
        foreign=sorted(set().union(*foreign.values())),
        not_in_train=sorted(not_in_train),
        places=dict(sorted(places.items())),
        removed=by_frequency(removed),
        signs=[Sign(sign=s.sign, lang=lang, words=s.words, example=s.example) for lang in found for s in found[lang]],
        warnings=[choice_of_signs(found, options.keep)] if found else [],
        characters_per_second=round(statistics.median(rates), 2) if rates else 0.0,
        implausible=sorted(implausible, key=lambda clip: -clip["characters_per_second"]),
    )


def _implausible(clips: Sequence[Clip], texts: Mapping[str, str], origins: Mapping[str, Origin]) -> list[Implausible]:
    rates = [len(texts[clip.id]) / clip.seconds for clip in clips]
    median = statistics.median(rates)
    fastest = min(_FASTEST * median, _MOST_CHARACTERS_PER_SECOND)
    return [
        Implausible(
            id=clip.id,
            place=origins[clip.id].place,
            characters_per_second=round(rate, 2),
            seconds=clip.seconds,
            text=clip.text,
        )
        for clip, rate in zip(clips, rates, strict=True)
        if not _SLOWEST * median <= rate <= fastest
    ]


def _foreign(characters: Counter[str], lang: str) -> set[str]:
    """Digits, symbols, and letters of a script that the corpus hardly uses, such as a Latin `a` among Cyrillic."""
    from fontTools.unicodedata import script

    letters = {character: script(character) for character in characters if character.isalpha()}
    if base_language(lang) == "ja":
        letters = {character: "Jpan" if name in _JAPANESE else name for character, name in letters.items()}
    scripts: Counter[str] = Counter()
    for character, name in letters.items():
        scripts[name] += characters[character]
    usual = {name for name, count in scripts.items() if count >= _LEAST_SHARE_OF_A_SCRIPT * scripts.total()}
    strays = {character for character, name in letters.items() if name not in usual | _OF_NO_SCRIPT}
    return strays | {character for character in characters if unicodedata.category(character)[0] in "NS"}
