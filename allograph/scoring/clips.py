"""What was written for each held-out clip: its edits under every metric, and how well its confidences hold."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np

from allograph.core.roles import Role
from allograph.scoring.intervals import Groups, resampling_groups
from allograph.scoring.rates import TOKENIZERS, Edits, edits_of_each, matched
from allograph.text.scripts import inverse

BINS = 10

# CTC on its plateau writes nothing, or a few frequent letters a clip. Below this share, CER is over 0.8 by deletions.
NEARLY_BLANK = 0.2
SENTENCES_TO_TELL_CONSTANT_OUTPUT = 5


class ScoredWord(TypedDict):
    word: str
    confidence: float


class Prediction(TypedDict):
    """A line of predictions.jsonl. Texts are normalised, and all but `native` are in the run's script."""

    id: str
    split: str
    speaker: str | None
    seconds: float
    reference: str
    native: str
    hypothesis: str
    """The network's own, decoded plainly."""
    untrained: NotRequired[str]
    # The first release stored none of the keys below.
    hypothesis_final: NotRequired[str]
    """What `allograph transcribe` writes."""
    words: NotRequired[list[ScoredWord]]
    """Those of `hypothesis_final`."""
    lang: NotRequired[str]
    source: NotRequired[str | None]
    """Such as `source 2`, since a source's name is private."""
    recording: NotRequired[str | None]
    digest: NotRequired[str | None]
    """Of its audio."""
    trained_on: NotRequired[bool]
    """Whether the model or an ancestor learnt from this audio."""
    edits: NotRequired[dict[str, list[int]]]
    """The fields of `Edits`, by metric."""


EditCounter = Callable[[Sequence[str], Sequence[str], str], list[Edits]]

_OTHER_TRANSCRIPTS = {"final": "hypothesis_final", "untrained": "untrained"}


def final_text(row: Prediction) -> str:
    return row.get("hypothesis_final", row["hypothesis"])


def by_split(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    """Valid first, then the test sets. Clips are sorted, so that no result depends on their order in the file."""
    splits: dict[str, list[Prediction]] = {}
    for row in sorted(predictions, key=lambda row: (Role.of(row["split"]) != Role.VALID, row["split"], row["id"])):
        splits.setdefault(row["split"], []).append(row)
    return splits


def groups_of(rows: Sequence[Prediction]) -> Groups:
    return resampling_groups([row.get("speaker") for row in rows], [row.get("recording") for row in rows])


def add_edits(predictions: Sequence[Prediction], lang: str, script: str, count: EditCounter = edits_of_each) -> None:
    """Store each clip's edits in it, so that nothing that reads it has to count them again."""
    for rows in by_split(predictions).values():
        found = _count(rows, lang, script, count)
        for index, row in enumerate(rows):
            row["edits"] = {metric: list(edits[index]) for metric, edits in found.items()}


def edits_by_metric(rows: Sequence[Prediction], lang: str, script: str) -> dict[str, list[Edits]]:
    """A metric is left out unless every clip has it: a rate over some clips would not be comparable."""
    if not rows or not all("edits" in row for row in rows):
        return _count(rows, lang, script, edits_of_each)
    shared = [metric for metric in rows[0]["edits"] if all(metric in row["edits"] for row in rows)]
    return {metric: [Edits(*row["edits"][metric]) for row in rows] for metric in shared}


def _count(rows: Sequence[Prediction], lang: str, script: str, count: EditCounter) -> dict[str, list[Edits]]:
    references, natives = [row["reference"] for row in rows], [row["native"] for row in rows]
    hypotheses = [row["hypothesis"] for row in rows]
    found = {metric: count(references, hypotheses, metric) for metric in TOKENIZERS}
    if to_native := inverse(lang, script):
        found["cer_native"] = count(natives, list(map(to_native, hypotheses)), "cer")
    elif references == natives:
        found["cer_native"] = found["cer"]
    for suffix, key in _OTHER_TRANSCRIPTS.items():
        texts = [text for row in rows if isinstance(text := row.get(key), str)]
        if len(texts) == len(rows):
            for metric in ("cer", "wer"):
                found[f"{metric}_{suffix}"] = found[metric] if texts == hypotheses else count(references, texts, metric)
    return found


class Bin(NamedTuple):
    words: int
    confidence: float
    right: float
    """The share of its words that are right."""


class Calibration(NamedTuple):
    bins: list[Bin]
    """Of equal width, leaving out the empty ones."""
    auc: float | None
    """The area under the ROC curve. None where the words are all right, or all wrong."""

    @property
    def words(self) -> int:
        return sum(each.words for each in self.bins)

    @property
    def ece(self) -> float:
        """The expected calibration error."""
        return sum(each.words * abs(each.right - each.confidence) for each in self.bins) / self.words


def calibration_of(rows: Sequence[Prediction]) -> Calibration | None:
    """The calibration of the rows' words, or None where no word has a confidence."""
    confidences, outcomes = [], []
    for row in rows:
        words = row.get("words", [])
        confidences += [word["confidence"] for word in words]
        outcomes += matched(row["reference"].split(), [word["word"] for word in words])
    if not confidences:
        return None
    confidence, right = np.array(confidences), np.array(outcomes)
    places = np.minimum((confidence * BINS).astype(int), BINS - 1)
    members = [places == place for place in np.unique(places)]
    bins = [Bin(int(inside.sum()), float(confidence[inside].mean()), float(right[inside].mean())) for inside in members]
    return Calibration(bins, _area_under_roc(confidence[right], confidence[~right]))


def _area_under_roc(right: np.ndarray, wrong: np.ndarray) -> float | None:
    """The chance that a right word has more confidence than a wrong one. A tie counts half."""
    if not len(right) or not len(wrong):
        return None
    wrong = np.sort(wrong)
    below, up_to = np.searchsorted(wrong, right, "left"), np.searchsorted(wrong, right, "right")
    return float((below + up_to).mean() / 2 / len(wrong))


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
