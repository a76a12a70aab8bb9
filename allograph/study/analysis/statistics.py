"""Paired differences between rows of one language, and correlations over languages.

A correlation's uncertainty counts languages and not rows, since a second script is no new evidence.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from allograph.scoring.intervals import Difference, Interval, paired_difference, resampling_groups
from allograph.scoring.paired import ClipCounts
from allograph.scoring.rates import calibrated_errors
from allograph.study.analysis.cells import ERRORS, MEASURES, Cell, points, seed_margin

_ACROSS_SCRIPTS = ("cer", "cer_native", "errors_per_second")
_WITHIN_A_SCRIPT = ("cer", "cer_final")

FEWEST_ROWS = 3
FEWEST_LANGUAGES = 5

# The variance of Fisher's z for n independent points is this over n - 3.
_VARIANCE = {"pearson": 1.0, "spearman": 1.06}
METHODS = tuple(_VARIANCE)
_ALMOST_ONE = 1 - 1e-12


@dataclass(frozen=True)
class Contrast:
    metric: str
    first: float
    second: float
    difference: Difference


@dataclass(frozen=True)
class Pair:
    first: Cell
    second: Cell
    contrasts: list[Contrast]

    @property
    def differs_otherwise(self) -> bool:
        """Whether a setting besides the script could explain the difference."""
        a, b = (cell.params.model_dump(exclude={"script", "seed"}) for cell in (self.first, self.second))
        return a != b


def script_pairs(cells: Sequence[Cell]) -> Iterator[Pair]:
    for first, second in itertools.combinations([cell for cell in cells if cell.seeds], 2):
        if first.params.script != second.params.script and _test_set(first) == _test_set(second):
            yield _pair(first, second, _ACROSS_SCRIPTS)


def variant_pairs(cells: Sequence[Cell]) -> Iterator[Pair]:
    """Each row with the first one that is marked against the very same references."""
    firsts: dict[object, Cell] = {}
    for cell in cells:
        if cell.seeds:
            references = tuple(clip.reference for clip in cell.seeds[0].clips)
            first = firsts.setdefault((_test_set(cell), cell.params.script, references), cell)
            if first is not cell:
                yield _pair(first, cell, _WITHIN_A_SCRIPT)


def _test_set(cell: Cell) -> tuple[object, ...]:
    return cell.language, *((clip.clip, clip.native) for clip in cell.seeds[0].clips)


def _pair(first: Cell, second: Cell, metrics: Sequence[str]) -> Pair:
    a, b = ([seed.clips for seed in cell.seeds] for cell in (first, second))
    return Pair(first, second, [found for metric in metrics if (found := contrast(a, b, metric))])


def contrast(
    first: Sequence[Sequence[ClipCounts]], second: Sequence[Sequence[ClipCounts]], metric: str
) -> Contrast | None:
    """Second minus first, each a mean over its seeds. None where a seed lacks the metric.

    The margin joins two sources of chance in quadrature: which clips were tested, and which seeds were run.
    """
    found = [[_shares(clips, metric) for clips in side] for side in (first, second)]
    if any(shares is None for side in found for shares in side):
        return None
    a, b = (np.array(side) for side in found)
    seconds = np.array([clip.seconds for clip in first[0]])
    groups = resampling_groups([clip.speaker for clip in first[0]], [clip.recording for clip in first[0]])
    difference = paired_difference(a.mean(0), b.mean(0), seconds, groups)
    rates = [side.sum(1) / seconds.sum() for side in (a, b)]
    if difference.margin is not None:
        difference = difference._replace(
            margin=math.hypot(difference.margin, seed_margin(*(side.tolist() for side in rates)))
        )
    # Every clip's share moves with the overall rate, even where its own counts did not.
    basis = "cer" if metric == "errors_per_second" else metric
    before, after = (np.mean([[clip.metrics[basis] for clip in run] for run in side], 0) for side in (first, second))
    changed = np.count_nonzero(np.bincount(groups.members, (before != after).any(1)))
    return Contrast(metric, float(rates[0].mean()), float(rates[1].mean()), difference._replace(changed=int(changed)))


def _shares(clips: Sequence[ClipCounts], metric: str) -> np.ndarray | None:
    """Each clip's part of the rate times the split's seconds, which two scripts share although their lengths differ."""
    basis = "cer" if metric == "errors_per_second" else metric
    if basis not in clips[0].metrics:
        return None
    errors, lengths = np.array([clip.metrics[basis] for clip in clips], float).T
    if not lengths.any():
        return None
    if metric == "errors_per_second":
        return calibrated_errors(errors, lengths)
    seconds, rate = np.array([clip.seconds for clip in clips]), errors.sum() / lengths.sum()
    return (errors - rate * lengths) * seconds.sum() / lengths.sum() + rate * seconds


@dataclass(frozen=True)
class Correlation:
    r: float
    rows: int
    without: dict[str, float | None]
    """The value with each language left out; None where the rest have none."""
    interval: Interval | None = None
    p: float | None = None


def correlations(cells: Sequence[Cell]) -> dict[tuple[str, str, str], Correlation]:
    """Every correlation that is defined, by error metric, measure and method."""
    found = {}
    for metric, measure, method in itertools.product(ERRORS, MEASURES, METHODS):
        shown = points(cells, measure, metric)
        x, y, languages = [p.x for p in shown], [p.y for p in shown], [p.cell.language for p in shown]
        if correlation := correlate(x, y, languages, method):
            found[metric, measure, method] = correlation
    return found


def correlate(x: Sequence[float], y: Sequence[float], languages: Sequence[str], method: str) -> Correlation | None:
    """None for too few rows, or where one side is constant.

    The standard error of Fisher's z is the delete-one-language jackknife's, but never less than one independent point
    for each language would give. The interval and the two-sided p both come from it, with Student's t.
    """
    xs, ys, groups = np.asarray(x, float), np.asarray(y, float), np.asarray(languages)
    r = _coefficient(xs, ys, method)
    if r is None:
        return None
    without = {name: _coefficient(xs[groups != name], ys[groups != name], method) for name in sorted(set(languages))}
    count, defined = len(without), [value for value in without.values() if value is not None]
    if count < FEWEST_LANGUAGES or len(defined) < count:
        return Correlation(r, len(xs), without)
    z, *others = np.arctanh(np.clip([r, *defined], -_ALMOST_ONE, _ALMOST_ONE))
    error = math.sqrt(max((count - 1) * float(np.var(others)), _VARIANCE[method] / (count - 3)))
    margin = stats.t.ppf(0.975, count - 1) * error
    interval = Interval(math.tanh(z - margin), math.tanh(z + margin))
    return Correlation(r, len(xs), without, interval, float(2 * stats.t.sf(abs(z) / error, count - 1)))


def _coefficient(x: np.ndarray, y: np.ndarray, method: str) -> float | None:
    if len(x) < FEWEST_ROWS or np.allclose(x, x[0], 1e-9, 0) or np.allclose(y, y[0], 1e-9, 0):
        return None
    if method == "spearman":
        x, y = stats.rankdata(x), stats.rankdata(y)
    return float(np.corrcoef(x, y)[0, 1])
