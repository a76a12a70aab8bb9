"""Signs of trouble in transcripts: rare and foreign characters, and text that cannot fit its audio."""

import statistics
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from allograph.corpus.clips import Clip
from allograph.text.languages import base_language
from allograph.text.measures import RARE
from allograph.text.normalizer import Normalizer

_LEAST_SHARE_OF_A_SCRIPT = 0.1
_SLOWEST, _FASTEST = 0.25, 3.0
_MOST_CHARACTERS_PER_SECOND = 40
_ONE_SYSTEM = {"HIRAGANA": "CJK", "KATAKANA": "CJK", "KATAKANA-HIRAGANA": "CJK", "IDEOGRAPHIC": "CJK"}


def describe_text(clips: Sequence[Clip], lang: str) -> dict[str, Any]:
    """Counts are of the normalised text, which is what a model is trained on."""
    normalize = Normalizer(lang)
    texts = ["".join(normalize(clip.text).split()) for clip in clips]
    characters: Counter[str] = Counter()
    trained: set[str] = set()
    for clip, text in zip(clips, texts, strict=True):
        characters.update(text)
        trained.update(text if clip.split == "train" else "")
    rates = [len(text) / clip.seconds for clip, text in zip(clips, texts, strict=True)]
    median = statistics.median(rates) if rates else 0.0
    fastest = min(_FASTEST * median, _MOST_CHARACTERS_PER_SECOND)
    return {
        "characters": dict(sorted(characters.items())),
        "rare": sorted(character for character, count in characters.items() if count <= RARE),
        "foreign": _foreign(characters, lang),
        "not_in_train": sorted(characters.keys() - trained),
        "characters_per_second": round(median, 2),
        "implausible": [
            {"id": clip.id, "characters_per_second": round(rate, 2), "seconds": clip.seconds, "text": clip.text}
            for clip, rate in sorted(zip(clips, rates, strict=True), key=lambda pair: -pair[1])
            if not _SLOWEST * median <= rate <= fastest
        ],
    }


def _foreign(characters: Counter[str], lang: str) -> list[str]:
    """Digits, symbols, and letters of a script that the corpus hardly uses, such as a Latin `a` among Cyrillic."""

    def script(character: str) -> str:
        name = unicodedata.name(character, "").partition(" ")[0]
        return _ONE_SYSTEM.get(name, name) if base_language(lang) == "ja" else name

    letters = {character: script(character) for character in characters if character.isalpha()}
    scripts: Counter[str] = Counter()
    for character, name in letters.items():
        scripts[name] += characters[character]
    usual = {name for name, count in scripts.items() if count >= _LEAST_SHARE_OF_A_SCRIPT * scripts.total()}
    return sorted(
        character
        for character in characters
        if unicodedata.category(character)[0] in "NS"
        or (character in letters and letters[character] not in (*usual, "MODIFIER"))
    )
