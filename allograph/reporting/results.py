"""Everything that the earlier stages found out about a run, read once."""

import csv
from dataclasses import dataclass
from typing import Any

from allograph.errors import UserError
from allograph.run import Run
from allograph.scoring.blank import blank_output
from allograph.scoring.clips import Prediction, by_split, edits_by_metric
from allograph.scoring.rates import Edits
from allograph.settings.params import Params
from allograph.storage import read_json, read_jsonl

CURVES = "curves.csv"


@dataclass(frozen=True)
class Split:
    name: str
    rows: list[Prediction]
    edits: dict[str, list[Edits]]
    scores: dict[str, Any]


@dataclass(frozen=True)
class Results:
    params: Params
    corpus: dict[str, Any]
    text: dict[str, Any]
    vocab: dict[str, Any]
    train: dict[str, Any]
    curves: list[dict[str, str]]
    splits: list[Split]
    blank: str | None
    """Why the transcripts show no learning, if they show none."""

    @classmethod
    def read(cls, run: Run) -> "Results":
        params, paths = run.params, run.paths
        predictions = list(read_jsonl(paths.eval / "predictions.jsonl"))
        scores = read_json(paths.eval / "metrics.json", version=1)
        train = read_json(paths.train / "summary.json", version=1)
        try:
            with (paths.train / CURVES).open(encoding="utf-8", newline="") as file:
                curves = list(csv.DictReader(file))
        except FileNotFoundError:
            raise UserError(f"{paths.train / CURVES} does not exist. Run `dvc repro`, or `dvc pull`.") from None
        return cls(
            params=params,
            corpus=read_json(paths.corpus / "summary.json", version=1),
            text=read_json(paths.text / "summary.json", version=1),
            vocab=read_json(paths.vocab / "stats.json", version=1),
            train=train,
            curves=curves,
            splits=[
                Split(name, rows, edits_by_metric(rows, params.lang, params.script), scores[name])
                for name, rows in by_split(predictions).items()
            ],
            blank=blank_output(predictions),
        )

    @property
    def learned(self) -> bool:
        return bool(self.train["learned"]) and self.blank is None

    @property
    def final_splits(self) -> list[Split]:
        """The test sets, or valid where the corpus gave none."""
        return [split for split in self.splits if split.name != "valid"] or self.splits

    def metrics(self) -> dict[str, Any]:
        """The content of reports/metrics.json."""
        return {
            "lang": self.params.lang,
            "script": self.params.script,
            **{key: self.train[key] for key in ("model", "revision", "method")},
            "synthetic": self.corpus["synthetic"],
            "learned": self.learned,
            **{key: round(self.vocab[key], 4) for key in ("graphemes", "entropy_bits", "graphemes_per_second")},
            **{split.name: split.scores for split in self.splits},
        }
