"""The tone error rate: edits between the tones of the reference and of the transcript, with all else left out.

dvc exp run -S plugin.path=examples/tone_error_rate.py
"""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein


def metrics(references: Sequence[str], hypotheses: Sequence[str], settings: Mapping[str, Any]) -> dict[str, float]:
    # By default the grave, acute, circumflex, macron, double acute, caron and double grave, and IPA's tone letters.
    marks = str(settings.get("marks", "\u0300\u0301\u0302\u0304\u030b\u030c\u030f˥˦˧˨˩"))

    def tones(text: str) -> list[str]:
        return [sign for sign in unicodedata.normalize("NFD", text) if sign in marks]

    edits = sum(map(Levenshtein.distance, map(tones, references), map(tones, hypotheses)))
    total = sum(len(tones(text)) for text in references)
    return {"tone_er": edits / total} if total else {}
