"""Tell from its transcripts that a model has learnt nothing."""

from collections.abc import Mapping, Sequence
from typing import Any

# CTC on its plateau writes nothing, or a few frequent letters a clip. Below this share, CER is over 0.8 by deletions.
NEARLY_BLANK = 0.2
SENTENCES_TO_TELL_CONSTANT_OUTPUT = 5


def blank_output(predictions: Sequence[Mapping[str, Any]]) -> str | None:
    """A sentence that says why the transcripts show no learning, or None where they show some."""
    references = ["".join(row["reference"].split()) for row in predictions]
    hypotheses = ["".join(row["hypothesis"].split()) for row in predictions]
    expected, written = sum(map(len, references)), sum(map(len, hypotheses))
    if expected and not written:
        return "Every transcript is blank."
    if written < NEARLY_BLANK * expected:
        return f"The transcripts are nearly blank: {written} characters where the references have {expected}."
    if len(set(hypotheses)) == 1 and len(set(references)) >= SENTENCES_TO_TELL_CONSTANT_OUTPUT:
        return "Every clip gets the same transcript."
    return None
