import pytest

from allograph.study.analysis.curves import CurvePoint, forecast


def curve(rate_at, sizes=(150, 300, 600), margin=0.0):
    return [CurvePoint(size, rate_at(size), rate_at(size) - margin, rate_at(size) + margin) for size in sizes]


def power_law(seconds):
    return 2 * seconds**-0.3


@pytest.mark.parametrize("factor", [2, 4])
def test_a_forecast_promises_less_than_the_power_law_and_more_than_nothing(factor):
    found = forecast(curve(power_law), factor)
    assert found.seconds == 600 * factor
    assert found.low == pytest.approx(power_law(found.seconds))
    assert found.low < found.rate < found.high < power_law(600)


@pytest.mark.parametrize("factor", [2, 4])
@pytest.mark.parametrize("floor", [0.05, 0.15, 0.3])
def test_the_range_holds_a_curve_that_flattens_to_a_floor(factor, floor):
    def flattening(seconds):
        return floor + 4 * seconds**-0.5

    found = forecast(curve(flattening), factor)
    assert found.low < flattening(found.seconds) < found.high
    assert found.rate > 0.99 * flattening(found.seconds)


def test_the_last_interval_is_carried_forward():
    narrow, wide = (forecast(curve(power_law, margin=margin), 2) for margin in (0.01, 0.05))
    assert wide.low < narrow.low < narrow.rate == wide.rate < narrow.high < wide.high


def test_a_rising_curve_promises_nothing_and_a_plunge_is_not_extended():
    assert forecast(curve(lambda seconds: seconds / 1000), 4).rate == 0.6
    plunging = curve({150: 0.95, 300: 0.9, 600: 0.2}.get)
    assert forecast(plunging, 4).low == pytest.approx(0.1)
    assert forecast(curve({150: 0.1, 300: 0.0, 600: 0.0}.get), 2).rate == 0


def test_budgets_beyond_the_corpus_count_once():
    assert forecast(curve(power_law, [150, 300, 600, 600, 600]), 2) == forecast(curve(power_law), 2)
    assert forecast(curve(power_law, [590, 600]), 2) is None
    assert forecast([], 2) is None
