import csv
import math

import numpy as np
import pytest
from scipy import stats

from allograph.study.analysis.cells import published, published_table
from allograph.study.analysis.statistics import METHODS, contrast, correlate
from tests.study.made import clips


def on_the_published_table(measure, method="pearson", without=()):
    rows = [
        (getattr(row, measure), row.cer, lang)
        for (lang, script), row in published_table().items()
        if getattr(row, measure) is not None and script not in without
    ]
    return correlate(*zip(*rows, strict=True), method)


@pytest.mark.parametrize(
    ("measure", "r", "rows"), [("graphemes", 0.869, 30), ("logographicity", 0.946, 12), ("phonemes", -0.241, 25)]
)
def test_pearson_matches_the_published_table(measure, r, rows):
    found = on_the_published_table(measure)
    assert (round(found.r, 3), found.rows) == (r, rows)


def test_the_published_correlation_with_graphemes_rests_on_kanji_and_hanzi():
    assert round(on_the_published_table("graphemes", without=("kanji", "hanzi")).r, 2) == 0.29


def test_the_shipped_table_has_the_published_figures(speech):
    with (speech.parent / "reference" / "taguchi-chiang.csv").open(encoding="utf-8") as file:
        for theirs, ours in zip(csv.DictReader(file), published_table().values(), strict=True):
            assert ours.cer == pytest.approx(float(theirs["cer"]) / 100)
            for name in ("graphemes", "entropy", "logographicity", "phonemes"):
                misprint = (theirs["lang"], name) == ("Swedish", "entropy")
                assert getattr(ours, name) == (float(theirs[name]) if theirs[name] and not misprint else None)


def test_published_rows_are_found_under_any_name_of_the_language_and_script():
    assert published("zh-CN", "native") == published("cmn", "hanzi")
    assert (published("zh-CN", "roman").cer, published("sv-SE", "native").cer) == (0.1249, 0.2317)
    assert published("de", "ipa").cer is None
    assert published("zh-HK", "native").cer is None


def test_spearman_gives_ties_their_mean_rank():
    x, y = [1, 2, 2, 3, 5, 5], [0.3, 0.1, 0.4, 0.4, 0.9, 0.6]
    assert correlate(x, y, list("abcdef"), "spearman").r == pytest.approx(stats.spearmanr(x, y).statistic)


@pytest.mark.parametrize("method", METHODS)
def test_more_scripts_of_the_same_languages_add_no_certainty(method):
    x, y, languages = [1, 2, 3, 4, 5, 6, 7], [2, 1, 4, 3, 7, 5, 4.5], list("abcdefg")
    once, thrice = correlate(x, y, languages, method), correlate(x * 3, y * 3, languages * 3, method)
    assert (thrice.p, *thrice.interval) == pytest.approx((once.p, *once.interval))


def test_leaving_out_a_language_leaves_out_all_its_rows():
    x, y = [1, 2, 3, 4, 50, 60], [4, 3, 2, 1, 50, 60]
    found = correlate(x, y, ["a", "b", "c", "d", "zh", "zh"], "pearson")
    assert found.r > 0.99
    assert found.without["zh"] == pytest.approx(-1)
    assert found.p > 0.05
    assert found.interval.low < 0


def test_unrelated_measures_are_rarely_significant_although_rows_of_a_language_agree():
    chance = np.random.default_rng(0)
    languages = np.repeat(np.arange(11), [3, 3, 2, *[1] * 8])
    ours = naive = 0
    for _ in range(200):
        x, y = (chance.normal(size=11)[languages] + 0.2 * chance.normal(size=16) for _ in range(2))
        ours += correlate(x, y, list(map(str, languages)), "pearson").p < 0.05
        naive += stats.pearsonr(x, y).pvalue < 0.05
    assert ours <= 10 < naive


def test_a_real_relation_is_found():
    found = on_the_published_table("graphemes")
    assert found.p < 0.05
    assert 0 < found.interval.low < found.r < found.interval.high < 1


def test_too_little_data_gives_no_number():
    assert correlate([1, 2], [1, 2], ["a", "b"], "pearson") is None
    assert correlate([1, 2, 3], [0.1 + 0.2, 0.3, 0.3], list("abc"), "spearman") is None
    few = correlate([1, 2, 3, 4, 5], [1, 3, 2, 5, 4], list("aabcd"), "pearson")
    assert (few.r, few.interval, few.p) == (pytest.approx(0.8), None, None)


ERRORS = [4, 12, 8, 20, 6, 15, 9, 3, 18, 11]


def test_a_steady_gain_shows_although_clips_differ_far_more():
    found = contrast([clips(ERRORS)], [clips([count - 2 for count in ERRORS])], "cer_native")
    assert (found.difference.value, found.difference.verdict) == (pytest.approx(-0.05), "better")


def test_seeds_that_disagree_remove_the_verdict():
    second = [clips([count + shift for count in ERRORS]) for shift in (-3, -3, 1)]
    found = contrast([clips(ERRORS)] * 3, second, "cer_native")
    assert found.difference.value == pytest.approx(-5 / 120)
    assert found.difference.verdict == "not distinguishable"


def test_each_script_is_scored_over_its_own_length():
    first, second = [clips(ERRORS, 40)], [clips(ERRORS, 100, native=False)]
    rates = contrast(first, second, "cer")
    assert (rates.first, rates.second, rates.difference.value) == pytest.approx((0.265, 0.106, -0.159))
    assert contrast(first, second, "errors_per_second").second == pytest.approx(-math.log(1 - 0.106) * 1000 / 40)
    assert contrast(first, second, "cer_native") is None


def test_errors_per_second_are_undefined_if_one_seed_gets_everything_wrong():
    assert contrast([clips(ERRORS)], [clips(ERRORS), clips([40] * 10)], "errors_per_second") is None
