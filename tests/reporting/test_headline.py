import pytest

from allograph.reporting.results import headline

RATES = ["cer_final", "wer_final", "cer", "wer", "cer_untrained", "wer_untrained"]
SCORES = {"clips": 5, "cer_low": 0.1, **dict.fromkeys(sorted(RATES), 0.2), "fingerprint": "abc"}
FACTS = {"lang": "cs", "script": "native", "synthetic": False, "model": "a/b"}


def test_the_test_sets_identity_comes_first_and_then_final_greedy_and_untrained_scores():
    shown = headline(FACTS | {"valid": SCORES, "test": SCORES})
    assert list(shown["test"]) == ["fingerprint", "clips", *RATES]
    assert list(shown["valid"]) == ["cer_final", "wer_final"]
    assert list(headline(FACTS | {"valid": SCORES})["valid"]) == list(shown["test"])


@pytest.mark.parametrize("more", [1, 2, 9])
def test_further_test_sets_never_make_it_more_than_sixteen_values(more):
    shown = headline(FACTS | dict.fromkeys(["valid", "test", *(f"test_{n}" for n in range(more))], SCORES))
    assert sum(len(value) if isinstance(value, dict) else 1 for value in shown.values()) == 16 - (more == 1)
    assert list(shown["test_0"]) == ["fingerprint", "cer_final"]
