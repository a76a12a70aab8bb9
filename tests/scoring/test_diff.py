import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from allograph.scoring.diff import align, columns, confusions, readable, wrong_words
from allograph.scoring.rates import clip_edits
from allograph.text.measures import usual_letters

TEXTS = st.text("ab \u0301กิकि्\u1100\u1161\u11a8我س", max_size=12)


def test_marks_stay_with_their_letters():
    assert align("กิน", "กน") == [("กิ", "ก"), ("น", "น")]
    assert align("मैं", "मै") == [("मैं", "मै")]


def test_jamo_are_composed_and_strays_stand_alone():
    assert readable(unicodedata.normalize("NFD", "한국") + "\u11a8\u1100\u1100\u1161") == "한국ㄱㄱ가"


def test_other_text_is_not_composed_since_that_would_hide_an_error():
    assert align("é", "e\u0301")[0].wrong


def test_columns_keep_arabic_words_whole_and_split_chinese():
    def stacked(text):
        return ["".join(piece.reference for piece in column) for column in columns(align(text, text))]

    assert stacked("سلام عليكم") == ["سلام ", "عليكم"]
    assert stacked("请发email吧") == ["请", "发", "email", "吧"]


@settings(derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_alignment_loses_nothing_and_confusions_are_the_edits_of_cer(reference, hypothesis):
    pieces = [piece for column in columns(align(reference, hypothesis)) for piece in column]
    assert "".join(piece.reference for piece in pieces) == readable(reference)
    assert "".join(piece.hypothesis for piece in pieces) == readable(hypothesis)
    found, edits = confusions([(reference, hypothesis)]), clip_edits(reference, hypothesis)
    assert sum(count for _, count in found) == edits.errors
    assert sum(count for piece, count in found if not piece.hypothesis) == edits.deletions


def test_confusions_come_most_frequent_first():
    assert confusions([("aab", "xx"), ("c", "c")])[0] == (("a", "x"), 2)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "kinds"),
    [
        ("ari mama", "ari mama", {}),
        ("ari wasiman rin", "ari wasi man rin", {"space": 1}),
        ("ari wasi man rin", "ari wasiman lin", {"space": 2, "misheard": 1}),
        ("mámá rin ma3", "mama rin ma1", {"diacritic": 2}),
        ("ari doktor rin", "ari tuktur", {"foreign": 1, "misheard": 1}),
        ("ari rin", "ari mama mama rin", {"inserted": 2}),
        ("कि", "का", {"foreign": 1}),
    ],
)
def test_each_wrong_word_has_one_kind(reference, hypothesis, kinds):
    assert wrong_words([(reference, hypothesis)], "aimnrsw") == kinds


def test_the_letters_that_few_training_words_have_are_unusual():
    assert usual_letters(["mámá wasi"] * 20 + ["do"]) == "aimsw"
