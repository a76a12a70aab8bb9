import numpy as np
import pytest

from allograph.scoring.intervals import paired_difference, rate_interval, resampling_groups
from allograph.scoring.rates import Edits
from benchmarks.intervals import DESIGNS, Design, draw, simulate


def clips(count):
    return resampling_groups([None] * count)


@pytest.mark.parametrize("design", ["19 clips", "10 speakers, unequal shares"])
def test_small_test_sets_get_their_stated_coverage_and_about_five_percent_false_verdicts(design):
    found = simulate(DESIGNS[design], trials=800)
    assert 0.925 <= found["coverage"] <= 0.975
    assert 0.02 <= found["false verdicts"] <= 0.07
    assert found["percentile coverage"] < found["coverage"] - 0.02


def test_a_real_improvement_on_19_clips_is_usually_found():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(50):
        _, lengths, before, after = draw(Design(19), random)
        verdicts.append(paired_difference(before, random.binomial(after, 0.6), lengths, clips(19)).verdict)
    assert verdicts.count("better") >= 40
    assert "worse" not in verdicts


def test_speakers_are_resampled_from_ten_on():
    assert resampling_groups([f"s{n % 9}" for n in range(50)]).unit == "clip"
    groups = resampling_groups([*"abcdefghij", "a", None, None])
    assert groups == ("speaker", [*range(10), 0, 10, 11])


def test_two_main_speakers_among_eleven_are_not_enough():
    assert resampling_groups(["big"] * 38 + ["small"] * 37 + [*"abcdefghi"]).unit == "clip"


def test_errors_that_cluster_by_speaker_widen_the_interval():
    speakers = [n // 20 for n in range(200)]
    edits = [Edits(speaker * 2, 0, 0, 40) for speaker in speakers]
    wide, narrow = rate_interval(edits, resampling_groups(speakers)), rate_interval(edits, clips(200))
    assert wide.high - wide.low > 3 * (narrow.high - narrow.low)


def test_a_perfect_score_on_a_few_clips_is_not_certain():
    low, high = rate_interval([Edits(length=10)] * 3, clips(3))
    assert low == pytest.approx(0)
    assert high > 0.1


def test_one_clip_has_no_interval():
    assert rate_interval([Edits(1, 0, 0, 10)], clips(1)) is None
    assert rate_interval([Edits(1, 0, 0, 10), Edits(0, 0, 3, 0)], clips(2)) is None


@pytest.mark.parametrize(("count", "verdict"), [(2, "not distinguishable"), (5, "not distinguishable"), (6, "worse")])
def test_a_verdict_needs_more_changed_clips_than_chance_gives(count, verdict):
    difference = paired_difference([1] * count, [2] * count, [10] * count, clips(count))
    assert difference.verdict == verdict
    assert (difference.interval is None) == (verdict == "not distinguishable")


def test_one_changed_clip_leaves_a_finite_interval_around_zero():
    low, high = paired_difference([0] * 19, [30] + [0] * 18, [40] * 19, clips(19)).interval
    assert -0.2 < low < 0 < high < 0.2
