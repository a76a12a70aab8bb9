import json
import math
import random
import unicodedata

import pytest

from allograph.scoring.blank import blank_output
from allograph.scoring.per_second import calibrated_errors
from allograph.scoring.summary import summarise


def rows(*pairs, **extra):
    return [
        {"id": f"c{n}", "split": "test", "speaker": None, "seconds": 2.0}
        | {"reference": reference, "native": reference, "hypothesis": hypothesis, **extra}
        for n, (reference, hypothesis) in enumerate(pairs)
    ]


def test_scores_of_a_split():
    scores = summarise(rows(("ab cd", "ab xd"), ("ef gh", "ef g"), ("ij kl", "ij kll")), "en", "native")["test"]
    expected = {"clips": 3, "cer": 0.2, "wer": 0.5, "cer_no_spaces": 0.25, "mixed_er": 0.5, "cer_native": 0.2}
    expected |= {"substitutions": 1, "deletions": 1, "insertions": 1, "characters": 15, "interval_unit": "clip"}
    assert expected.items() <= scores.items()
    assert scores["cer_low"] < 0.2 < scores["cer_high"]
    assert scores["wer_low"] < 0.5 < scores["wer_high"]
    assert scores["errors_per_second"] == round(-math.log(1 - 0.2) / (6 / 15), 4)


def test_one_clip_has_the_widest_interval():
    scores = summarise(rows(("abcd", "abc")), "en", "native")["test"]
    assert (scores["cer_low"], scores["cer"], scores["cer_high"]) == (0, 0.25, 1)


def test_jamo_is_composed_for_the_native_rate():
    pair = [unicodedata.normalize("NFD", text) for text in ("한국", "한구")]
    scores = summarise(rows(pair, native="한국"), "ko", "jamo")["test"]
    assert (scores["cer"], scores["cer_native"]) == (0.1667, 0.5)


def test_a_conversion_that_cannot_be_undone_has_no_native_rate():
    assert "cer_native" not in summarise(rows(("mā", "mā"), native="妈"), "zh-CN", "pinyin")["test"]


def test_undefined_scores_are_left_out():
    assert "errors_per_second" not in summarise(rows(("ab", "")), "en", "native")["test"]
    empty = summarise(rows(("", "ab"), ("", "")), "en", "native")["test"]
    assert empty == {"clips": 2, "substitutions": 0, "deletions": 0, "insertions": 2, "characters": 0}


def test_untrained_and_language_model_scores_need_every_clip():
    predictions = rows(("ab", "ab"), ("cd", "cd"), untrained="", hypothesis_lm="ab")
    scores = summarise(predictions, "en", "native")["test"]
    assert [scores[key] for key in ("cer", "cer_untrained", "wer_untrained", "cer_lm", "wer_lm")] == [0, 1, 1, 0.5, 0.5]
    del predictions[0]["untrained"]
    assert "cer_untrained" not in summarise(predictions, "en", "native")["test"]


def test_the_order_of_predictions_changes_nothing():
    predictions = rows(*(("abcdefgh" * (n % 3 + 1), "abcdefgh"[: n % 7]) for n in range(30)))
    for n, row in enumerate(predictions):
        row["split"] = ["test_other", "test", "valid"][n // 10]
    first = summarise(predictions, "en", "native")
    random.Random(0).shuffle(predictions)
    assert json.dumps(summarise(predictions, "en", "native")) == json.dumps(first)
    assert list(first) == ["valid", "test", "test_other"]


def test_calibrated_parts_add_up_to_the_formula():
    assert calibrated_errors([1, 9, 0], [10, 5, 25]).sum() == pytest.approx(-math.log(0.75) * 40)


@pytest.mark.parametrize(
    ("hypothesis", "reason"), [(" ", "is blank"), ("e", "nearly blank"), ("thank you", "same transcript")]
)
def test_output_that_shows_no_learning_is_named(hypothesis, reason):
    assert reason in blank_output(rows(*((f"sentence {n}", hypothesis) for n in range(5))))


def test_poor_output_is_not_blank():
    assert blank_output(rows(*((f"sentence {n}", f"se {n}") for n in range(5)))) is None
    assert blank_output([]) is None
