"""What the evaluate stage wrote, as the report and a study read it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from allograph.core.storage import read_json, read_jsonl
from allograph.scoring.blank import blank_output
from allograph.scoring.clips import Prediction, by_split, edits_by_metric, final_text
from allograph.scoring.diff import WordError, wrong_words
from allograph.scoring.rates import Edits
from allograph.scoring.summary import Scores, leading

PREDICTIONS, SCORES = "predictions.jsonl", "metrics.json"


@dataclass(frozen=True)
class Split:
    name: str
    rows: list[Prediction]
    edits: dict[str, list[Edits]]
    """By metric, in the order of `rows`."""
    scores: Scores

    @property
    def final_metric(self) -> str:
        """The name of the CER that a user of the model gets."""
        return leading("cer", self.edits)

    @property
    def final_edits(self) -> list[Edits]:
        return self.edits[self.final_metric]

    def wrong_words(self, usual_letters: str | None = None) -> Counter[WordError]:
        """The wrong words of the final transcripts, by kind."""
        return wrong_words(((row["reference"], final_text(row)) for row in self.rows), usual_letters)


@dataclass(frozen=True)
class Evaluation:
    splits: dict[str, Split]
    blank: str | None
    """Why the trained network's transcripts show no learning, if they show none."""

    def learned(self, train_summary: Mapping[str, object]) -> bool:
        return bool(train_summary["learned"]) and self.blank is None


def read_evaluation(folder: Path, lang: str, script: str) -> Evaluation:
    predictions = cast(list[Prediction], list(read_jsonl(folder / PREDICTIONS)))
    scores = read_json(folder / SCORES, version=1)
    splits = {
        name: Split(name, rows, edits_by_metric(rows, lang, script), scores[name])
        for name, rows in by_split(predictions).items()
    }
    return Evaluation(splits, blank_output(predictions))
