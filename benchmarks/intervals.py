"""How often the intervals hold the true rate, and how often two equal systems get a verdict, by simulation.

Run: python -m benchmarks.intervals
"""

from typing import NamedTuple

import numpy as np

from allograph.scoring.intervals import RESAMPLES, paired_difference, rate_interval, resampling_groups
from allograph.scoring.rates import Edits

TRIALS = 4000


class Design(NamedTuple):
    speakers: int
    clips_each: int = 1
    imbalance: float = 0
    """The standard deviation of the logarithm of a speaker's number of clips."""
    runaway: float = 0
    """The share of clips on which a system repeats itself, adding twice the reference's length."""


DESIGNS = {
    "8 clips": Design(8),
    "19 clips": Design(19),
    "200 clips": Design(200),
    "10 speakers, 8 clips each": Design(10, 8),
    "10 speakers, unequal shares": Design(10, 8, imbalance=1),
    "40 speakers, unequal shares": Design(40, 5, imbalance=1),
    "19 clips, 3% runaway outputs": Design(19, runaway=0.03),
}


def draw(design: Design, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Each clip's speaker, length, and errors under two equally good systems that suit different speakers."""
    sizes = np.maximum(1, np.round(design.clips_each * random.lognormal(0, design.imbalance, design.speakers)))
    speakers = np.repeat(np.arange(design.speakers), sizes.astype(int))
    lengths = np.maximum(3, random.lognormal(3.7, 0.5, len(speakers))).astype(int)
    difficulty = random.normal(-1.5, 0.5, design.speakers)[speakers] + random.normal(0, 0.4, len(speakers))

    def errors() -> np.ndarray:
        chance = 1 / (1 + np.exp(-difficulty - random.normal(0, 0.15, design.speakers)[speakers]))
        return random.binomial(lengths, chance) + 2 * lengths * (random.random(len(speakers)) < design.runaway)

    return speakers, lengths, errors(), errors()


def simulate(design: Design, trials: int) -> dict[str, float]:
    random = np.random.default_rng(1)
    _, lengths, errors, _ = draw(design._replace(speakers=100_000), random)
    truth = errors.sum() / lengths.sum()
    outcomes = []
    while len(outcomes) < trials:
        speakers, lengths, before, after = draw(design, random)
        groups = resampling_groups(speakers.tolist() if design.clips_each > 1 else [None] * len(speakers))
        if design.clips_each > 1 and groups.unit == "clip":
            # Such an interval is for the speakers at hand, so the population's rate is not its target.
            continue
        interval = rate_interval([Edits(e, 0, 0, n) for e, n in zip(before, lengths, strict=True)], groups)
        assert interval is not None
        verdict = paired_difference(before, after, lengths, groups).verdict

        picks = random.integers(design.speakers, size=(RESAMPLES // 4, design.speakers))
        wrong, change, size = (np.bincount(speakers, each)[picks].sum(1) for each in (before, after - before, lengths))
        (low, high), (least, most) = np.quantile([wrong / size, change / size], [0.025, 0.975], axis=1).T
        outcomes.append(
            [
                interval.low <= truth <= interval.high,
                verdict != "not distinguishable",
                low <= truth <= high,
                least * most > 0,
            ]
        )
    names = ["coverage", "false verdicts", "percentile coverage", "percentile false verdicts"]
    return dict(zip(names, np.mean(outcomes, axis=0), strict=True))


if __name__ == "__main__":
    for name, design in DESIGNS.items():
        print(
            f"{name}:", ", ".join(f"{what} {share:.1%}" for what, share in simulate(design, TRIALS).items()), flush=True
        )
