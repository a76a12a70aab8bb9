"""Each row's error rate against its amount of training audio, and where it may go with more.

Error falls roughly as a power of the amount of training audio, but a curve measured on minutes flattens later, so a
plain power law promises too much. In a forecast each further doubling gains less than the one before.
"""

import math
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from allograph.study.analysis.cells import Cell, Conditions

FACTORS = (2, 4)
# What a doubling keeps of the gain of the one before it: as expected, at best and at worst.
EXPECTED, BEST, WORST = 0.7, 1.0, 0.4
# A steeper fall is a model finding its feet, which does not last.
STEEPEST = 0.5
# Sizes closer than this say more about chance than about a slope.
LEAST_STEP = 1.25
POINTS_FITTED = 3


class CurvePoint(NamedTuple):
    seconds: float
    """Of training audio."""
    rate: float
    low: float
    high: float


def forecast(curve: Iterable[CurvePoint], factor: float) -> CurvePoint | None:
    """The error rate at `factor` times the largest size. None without two sizes that are well apart.

    `low` and `high` carry the last point's interval along the most and the least hopeful slope. They are a plausible
    range, with no stated probability.
    """
    points = _well_apart(curve)[-POINTS_FITTED:]
    if len(points) < 2:
        return None
    last, doublings = points[-1], math.log2(factor)
    fitted, latest = _exponent(points), _exponent(points[-2:])
    return CurvePoint(
        seconds=last.seconds * factor,
        rate=last.rate * _remaining(fitted, EXPECTED, doublings),
        low=last.low * _remaining(max(fitted, latest), BEST, doublings),
        high=last.high * _remaining(min(fitted, latest), WORST, doublings),
    )


def _well_apart(curve: Iterable[CurvePoint]) -> list[CurvePoint]:
    """Smallest first. Budgets beyond the corpus's size all train on the same audio, and count once."""
    kept: list[CurvePoint] = []
    for point in sorted(curve, reverse=True):
        if not kept or point.seconds * LEAST_STEP <= kept[-1].seconds:
            kept.append(point)
    return kept[::-1]


def _exponent(points: Sequence[CurvePoint]) -> float:
    """The b of rate = a / seconds ** b. A curve that rises is taken as flat."""
    if any(point.rate <= 0 for point in points):
        return 0.0
    sizes, rates = [math.log(point.seconds) for point in points], [math.log(point.rate) for point in points]
    return min(max(-statistics.linear_regression(sizes, rates).slope, 0.0), STEEPEST)


def _remaining(exponent: float, kept: float, doublings: float) -> float:
    """The share of today's error that is left: the doublings count for kept, kept squared, and so on."""
    worth = doublings if kept == 1 else kept * (1 - kept**doublings) / (1 - kept)
    return 2 ** (-exponent * worth)


@dataclass(frozen=True)
class Curve:
    metric: str
    measured: list[tuple[Cell, CurvePoint]]
    """One row with one model, at each budget that has a result."""
    forecasts: dict[int, CurvePoint]
    """By the multiple of the largest amount."""

    @property
    def first(self) -> Cell:
        return self.measured[0][0]


def learning_curves(conditions: Conditions) -> Iterator[Curve]:
    """Of CER, and of the final CER where decoding makes that differ."""
    rows: dict[tuple[str | None, str], list[Cell]] = {}
    for condition, cells in conditions.items():
        for cell in cells:
            if condition.budget and cell.seeds:
                rows.setdefault((condition.model, cell.row), []).append(cell)
    differs = any(cell.values("cer_final") not in ([], cell.values("cer")) for cells in rows.values() for cell in cells)
    for metric in ("cer", "cer_final") if differs else ("cer",):
        for cells in rows.values():
            if curve := _curve(cells, metric):
                yield curve


def _curve(cells: Sequence[Cell], metric: str) -> Curve | None:
    measured = [(cell, point) for cell in cells if (point := curve_point(cell, metric))]
    if not measured:
        return None
    # The drop from a run that failed to one that worked is no slope, and a failure at the end leaves nothing to extend.
    usable = [] if measured[-1][0].unlearned else [point for cell, point in measured if not cell.unlearned]
    return Curve(metric, measured, {factor: found for factor in FACTORS if (found := forecast(usable, factor))})


def curve_point(cell: Cell, metric: str) -> CurvePoint | None:
    rate, interval = cell.mean(metric), cell.interval(metric)
    return None if rate is None or interval is None else CurvePoint(cell.train_seconds, rate, *interval)
