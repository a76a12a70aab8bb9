"""Everything that the earlier stages found out about a run, read once."""

import csv
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from allograph.core.errors import UserError
from allograph.core.roles import Role
from allograph.core.storage import read_json
from allograph.corpus.summary import CorpusSummary, read_summary
from allograph.models.config import ModelConfig
from allograph.models.log import TrainingLog, read_training
from allograph.reporting.wording import without_folders
from allograph.scoring.summary import Evaluation, Split, plugin_metrics, read_evaluation
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from allograph.text.measures import TextSummary, VocabStats

CURVES = "curves.csv"
MOST_HEADLINE_VALUES = 16


@dataclass(frozen=True)
class Results:
    params: Params
    paths: Paths
    corpus: CorpusSummary
    text: TextSummary
    vocab: VocabStats
    model: ModelConfig
    log: TrainingLog
    curves: list[dict[str, str]]
    evaluation: Evaluation

    @classmethod
    def read(cls, run: Run) -> "Results":
        params, paths = run.params, run.paths
        evaluation = read_evaluation(paths.eval, params.lang, params.script)
        model, training_log = read_training(paths.train, params.lang, params.script)
        try:
            with (paths.train / CURVES).open(encoding="utf-8", newline="") as file:
                curves = list(csv.DictReader(file))
        except FileNotFoundError:
            raise UserError(f"{paths.train / CURVES} does not exist. Run `dvc repro`, or `dvc pull`.") from None
        return cls(
            params=params,
            paths=paths,
            corpus=read_summary(paths.corpus),
            text=cast(TextSummary, read_json(paths.text / "summary.json", version=1)),
            vocab=cast(VocabStats, read_json(paths.vocab / "stats.json", version=1)),
            model=model,
            log=training_log,
            curves=curves,
            evaluation=evaluation,
        )

    @property
    def splits(self) -> list[Split]:
        return list(self.evaluation.splits.values())

    @property
    def test_splits(self) -> list[Split]:
        return [split for split in self.splits if Role.of(split.name) == Role.TEST]

    @property
    def final_splits(self) -> list[Split]:
        """The test sets, or valid where the corpus gave none."""
        return self.test_splits or self.splits

    @property
    def learned(self) -> bool:
        return self.log.learned and self.evaluation.blank is None

    @property
    def undertrained(self) -> bool:
        return self.log.undertrained

    def resolved_settings(self) -> dict[str, object]:
        """The `train` section with what each `auto` came to, fit for git."""
        settings = self.model.settings.items()
        return {key: without_folders(value) if isinstance(value, str) else value for key, value in settings}

    def metrics(self) -> dict[str, object]:
        """The content of reports/metrics.json."""
        facts: dict[str, object] = {
            "lang": self.params.lang,
            "script": self.params.script,
            "model": without_folders(self.model.model),
            "revision": self.model.revision,
            "method": self.model.method,
            "synthetic": self.corpus["synthetic"],
            "learned": self.learned,
            "graphemes": self.vocab["graphemes"],
            "entropy_bits": round(self.vocab["entropy_bits"], 4),
            "graphemes_per_second": round(self.vocab["graphemes_per_second"], 4),
        }
        if choice := self.model.decoder:
            facts["decoder"] = choice.name
        if self.undertrained:
            facts["undertrained"] = True
        return facts | {split.name: split.scores for split in self.splits}


def headline(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The few values of reports/metrics.json that DVC shows: what the test set is, then the scores that matter most."""
    splits = [name for name, scores in metrics.items() if isinstance(scores, Mapping) and "clips" in scores]
    shown = {key: metrics[key] for key in ("lang", "script", "synthetic")}
    if not splits:
        return shown
    main, *others = sorted(splits, key=lambda name: (name != "test", Role.of(name) != Role.TEST, name))
    rates = [f"{rate}{kind}" for kind in ("_final", "", "_untrained") for rate in ("cer", "wer")]
    wanted = [[(main, key) for key in ("fingerprint", "clips", *rates)]]
    # A further test set's score comes with its fingerprint or not at all.
    wanted += [[("valid", "cer_final")]] if "valid" in others else []
    wanted += [[(split, "fingerprint"), (split, "cer_final")] for split in others if split != "valid"]
    wanted += [[(main, name)] for name in plugin_metrics(metrics[main])]
    wanted += [[("valid", "wer_final")]] if "valid" in others else []
    room = MOST_HEADLINE_VALUES - len(shown)
    for group in wanted:
        present = [(split, key) for split, key in group if key in metrics[split]]
        if len(present) <= room:
            room -= len(present)
            for split, key in present:
                shown.setdefault(split, {})[key] = metrics[split][key]
    return shown
