import json
import math
import random
import unicodedata

import pytest

from allograph.core.storage import write_json, write_jsonl
from allograph.scoring.clips import add_edits, blank_output
from allograph.scoring.rates import calibrated_errors
from allograph.scoring.summary import read_evaluation, summarise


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
    del empty["fingerprint"]
    assert empty == {"clips": 2, "substitutions": 0, "deletions": 0, "insertions": 2, "characters": 0}


def test_untrained_scores_need_every_clip():
    predictions = rows(("ab", "ab"), ("cd", "cd"), untrained="")
    scores = summarise(predictions, "en", "native")["test"]
    assert [scores[key] for key in ("cer", "cer_untrained", "wer_untrained")] == [0, 1, 1]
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


def test_stored_edits_are_read_and_not_counted_again(tmp_path):
    predictions = rows(("abcd", "abc"), ("efgh", "efgh"), hypothesis_final="abcd")
    add_edits(predictions, "en", "native")
    write_json(tmp_path / "metrics.json", summarise(predictions, "en", "native"), version=1)
    write_jsonl(tmp_path / "predictions.jsonl", [row | {"hypothesis": "unread"} for row in predictions])
    edits = read_evaluation(tmp_path, "en", "native").splits["test"].edits
    assert (edits["cer"], edits["cer_final"]) == ([(0, 1, 0, 4), (0, 0, 0, 4)], [(0, 0, 0, 4), (4, 0, 0, 4)])


def test_the_final_transcripts_have_rates_and_intervals_of_their_own():
    predictions = rows(*[("ab cd", "")] * 4, hypothesis_final="ab cx")
    scores = summarise(predictions, "en", "native")["test"]
    assert (scores["cer"], scores["cer_final"], scores["wer_final"]) == (1, 0.2, 0.5)
    assert scores["cer_final_low"] < 0.2 < scores["cer_final_high"] < 1
    assert scores["wer_final_low"] < 0.5 < scores["wer_final_high"]


def test_sources_and_languages_are_scored_apart_only_where_there_are_several():
    predictions = rows(("abcd", "abcd"), ("abcd", "ab"), ("abcd", "abc"), lang="cs", source="source 10")
    assert not {"sources", "languages"} & set(summarise(predictions, "cs", "native")["test"])
    predictions[1] |= {"lang": "pl"}
    predictions[2] |= {"source": "source 2"}
    scores = summarise(predictions, "cs", "native")["test"]
    assert {name: part["cer"] for name, part in scores["languages"].items()} == {"cs": 0.125, "pl": 0.5}
    assert [(name, part["clips"]) for name, part in scores["sources"].items()] == [("source_2", 1), ("source_10", 2)]


def test_the_fingerprint_follows_audio_and_references_and_nothing_else():
    def fingerprint(reference="ab", hypothesis="ab", **extra):
        return summarise(rows((reference, hypothesis), **{"digest": "1"} | extra), "en", "native")["test"][
            "fingerprint"
        ]

    assert fingerprint() == fingerprint(hypothesis="x") == fingerprint(id="renamed")
    assert len({fingerprint(), fingerprint("ac"), fingerprint(digest="2")}) == 3


def test_segments_of_one_recording_are_resampled_together_where_nobody_is_named():
    predictions = rows(*(("abcdefgh", "abcdefgh"[: n // 10]) for n in range(80)))
    by_clip = summarise(predictions, "en", "native")["test"]
    for n, row in enumerate(predictions):
        row["recording"] = f"tape {n // 10}"
    by_recording = summarise(predictions, "en", "native")["test"]
    assert (by_clip["interval_unit"], by_recording["interval_unit"]) == ("clip", "recording")
    assert by_recording["cer_high"] - by_recording["cer"] > 3 * (by_clip["cer_high"] - by_clip["cer"])
    assert summarise(predictions[:20], "en", "native")["test"]["interval_unit"] == "clip"


def test_confidence_is_scored_against_the_words_that_are_right():
    words = [{"word": word, "confidence": p} for word, p in [("a", 0.95), ("x", 0.95), ("c", 1.0), ("y", 0.15)]]
    scores = summarise(rows(("a b c", "a x c y"), words=words), "en", "native")["test"]
    assert scores["confidence_ece"] == pytest.approx((2.9 - 2 + 0.15) / 4)
    assert scores["confidence_auc"] == 3.5 / 4
    assert "confidence_auc" not in summarise(rows(("a", "a"), words=words[:1]), "en", "native")["test"]
