"""Tell a column or a tier of speech from one of numbers, codes or a single repeated value."""

import re
from collections.abc import Iterable

from allograph.audio.suffixes import is_audio

_FEWEST_CODES = 3
_FEWEST_REPEATS = 4
_NEARLY_ALL = 0.9
_NUMBER = re.compile(r"[\d\W_]+")
_DIGITS = re.compile(r"\d+")
# Tones are written with digits too (ma1, kha214), but not with these signs.
_LABEL = re.compile(r"[A-Za-z0-9_./\\:#-]*(?:_|0|[0-9]{4})[A-Za-z0-9_./\\:#-]*")
_DOCUMENTS = (".txt", ".lab", ".eaf", ".textgrid", ".srt", ".vtt", ".docx", ".pdf")
_LONGEST_CODE = 100


def why_not_speech(values: Iterable[str]) -> str | None:
    """`numbers`, `codes`, `file names` or `one repeated value`; None for what may be transcripts, or is too little."""
    filled = [value.strip() for value in values if any(map(str.isalnum, value))]
    if len(filled) < _FEWEST_CODES:
        return None
    enough = _NEARLY_ALL * len(filled)
    short = [value for value in filled if len(value) <= _LONGEST_CODE]
    if sum(bool(_NUMBER.fullmatch(value)) for value in short) >= enough:
        return "numbers"
    if sum(is_audio(value) or value.lower().endswith(_DOCUMENTS) for value in filled) >= enough:
        return "file names"
    numbered = [value for value in short if " " not in value and _DIGITS.search(value)]
    if len(numbered) >= enough:
        patterns = {_DIGITS.sub("", value) for value in numbered}
        if len(patterns) == 1 or sum(bool(_LABEL.fullmatch(value)) for value in numbered) >= enough:
            return "codes"
    if len(filled) >= _FEWEST_REPEATS and len({value.casefold() for value in filled}) == 1:
        return "one repeated value"
    return None
