"""Each row over its folds and seeds, the measures of its writing, and the published figures beside them."""

import csv
import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files

from scipy.special import stdtrit

from allograph.scoring.intervals import Interval
from allograph.settings.params import Params
from allograph.study.analysis.results import Failed, Finished, Outcome, SeedResult, pooled_folds
from allograph.study.trials import Condition
from allograph.text.languages import base_language

CREDIT = (
    "the table in the README of Taguchi and Chiang's repository (github.com/ctaguchi/ASRcomplexity), which is older "
    "than their paper (ACL 2024, arXiv 2406.09202) and may differ from it"
)

_SAME_SCRIPT = {
    ("ja", "native"): "kanji",
    ("ja", "roman"): "romaji",
    ("ko", "native"): "hangul",
    ("zh", "native"): "hanzi",
    ("zh", "roman"): "pinyin",
}


@dataclass(frozen=True)
class Published:
    cer: float | None = None
    """A fraction, like ours."""
    graphemes: float | None = None
    entropy: float | None = None
    logographicity: float | None = None
    phonemes: float | None = None
    note: str = ""


@cache
def published_table() -> dict[tuple[str, str], Published]:
    lines = files("allograph.study").joinpath("published.csv").read_text(encoding="utf-8").splitlines()
    table = {}
    for row in csv.DictReader(line for line in lines if not line.startswith("#")):
        key, note = (row.pop("lang"), row.pop("script")), row.pop("note")
        figures = {name: float(cell) for name, cell in row.items() if cell}
        table[key] = Published(**figures | {"cer": round(figures["cer"] / 100, 4)}, note=note)
    return table


def published(lang: str, script: str) -> Published:
    """The published figures, which are empty where the table has no such row."""
    base = base_language(lang)
    return published_table().get((base, _SAME_SCRIPT.get((base, script), script)), Published())


def seed_margin(*sides: Sequence[float]) -> float:
    """At 95%: Student's for one row's mean, and Welch's for the difference of two.

    The same seed gives two vocabularies unrelated runs, so seeds are not paired.
    """
    parts = [(statistics.variance(side) / len(side), len(side) - 1) for side in sides if len(side) > 1]
    variance = sum(part for part, _ in parts)
    if not variance:
        return 0.0
    freedom = variance**2 / sum(part**2 / own for part, own in parts)
    return float(stdtrit(freedom, 0.975) * math.sqrt(variance))


@dataclass(frozen=True)
class Cell:
    """One row under one condition."""

    row: str
    condition: Condition
    params: Params
    outcomes: list[Outcome]
    seeds: list[SeedResult]
    """Those whose every fold finished: the other folds alone are another test set."""

    @property
    def language(self) -> str:
        return base_language(self.params.lang)

    @property
    def published(self) -> Published:
        return published(self.params.lang, self.params.script)

    @property
    def failed(self) -> int:
        return sum(isinstance(outcome, Failed) for outcome in self.outcomes)

    @property
    def unlearned(self) -> int:
        return sum(isinstance(outcome, Finished) and not outcome.learned for outcome in self.outcomes)

    @property
    def train_seconds(self) -> float:
        return statistics.fmean(run.splits["train"].seconds for run in self.seeds[0].folds)

    def values(self, metric: str) -> list[float]:
        """Empty unless every seed has the metric: a mean of the better seeds alone would flatter."""
        found = [seed.rates[metric] for seed in self.seeds if metric in seed.rates]
        return found if len(found) == len(self.seeds) else []

    def mean(self, metric: str) -> float | None:
        return statistics.fmean(values) if (values := self.values(metric)) else None

    def interval(self, metric: str) -> Interval | None:
        """Joins two sources of chance in quadrature: which clips were tested, and which seeds were run."""
        rate, low, high = (self.mean(metric + end) for end in ("", "_low", "_high"))
        if rate is None or low is None or high is None:
            return None
        seeds = seed_margin(self.values(metric))
        return Interval(max(0.0, rate - math.hypot(rate - low, seeds)), rate + math.hypot(high - rate, seeds))

    def learned_only(self) -> "Cell":
        return replace(self, seeds=[seed for seed in self.seeds if seed.learned])


Conditions = Mapping[Condition, Sequence[Cell]]


def cells_by_condition(outcomes: Iterable[Outcome]) -> Conditions:
    grouped: dict[tuple[Condition, str], list[Outcome]] = {}
    for outcome in outcomes:
        grouped.setdefault((outcome.trial.condition, outcome.trial.row), []).append(outcome)
    conditions: dict[Condition, list[Cell]] = {}
    for (condition, row), own in grouped.items():
        conditions.setdefault(condition, []).append(Cell(row, condition, own[0].trial.params, own, _seeds(own)))
    return conditions


def _seeds(outcomes: Sequence[Outcome]) -> list[SeedResult]:
    incomplete = {outcome.trial.params.seed for outcome in outcomes if isinstance(outcome, Failed)}
    folds: dict[int, list[Finished]] = {}
    for run in outcomes:
        if isinstance(run, Finished) and run.trial.params.seed not in incomplete:
            folds.setdefault(run.trial.params.seed, []).append(run)
    return list(map(pooled_folds, folds.values()))


@dataclass(frozen=True)
class Measure:
    """A property of a row's writing, which is the same for all its seeds."""

    label: str
    of: Callable[[Finished, Published], float | None]
    logarithmic: bool = False
    across_languages: bool = True
    """Of use only where there are several."""


MEASURES: Mapping[str, Measure] = {
    "graphemes": Measure("Graphemes", lambda run, _: run.graphemes, logarithmic=True, across_languages=False),
    "entropy_bits": Measure("Entropy (bits)", lambda run, _: run.entropy_bits, across_languages=False),
    "logographicity": Measure("Logographicity (ours)", lambda run, _: run.logographicity),
    "published_logographicity": Measure("Logographicity (published)", lambda _, table: table.logographicity),
    "published_phonemes": Measure("Phonemes (published)", lambda _, table: table.phonemes),
}
ERRORS = {"cer": "CER", "errors_per_second": "Errors per second"}


def measured(cell: Cell, measure: str) -> float | None:
    """A measure of the row's writing. With folds, it is the first one's."""
    return MEASURES[measure].of(cell.seeds[0].folds[0], cell.published) if cell.seeds else None


@dataclass(frozen=True)
class Point:
    cell: Cell
    x: float
    y: float


def points(cells: Sequence[Cell], measure: str, metric: str) -> list[Point]:
    """The rows that have both values."""
    found = ((cell, measured(cell, measure), cell.mean(metric)) for cell in cells)
    return [Point(cell, x, y) for cell, x, y in found if x is not None and y is not None]
