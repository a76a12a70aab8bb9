from pathlib import Path

import pytest

import allograph
from allograph.errors import UserError
from allograph.storage import read_jsonl

VECTORS = list(read_jsonl(Path(__file__).parents[1] / "vectors/corpora.jsonl"))


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["why"])
@pytest.mark.parametrize("recase", [str, str.upper, str.lower])
def test_mark_up_is_removed_in_either_case(case, recase):
    expected = case["expected"] and recase(case["expected"])
    assert allograph.clean(recase(case["text"]), case["corpus"]) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[laughter-lib[rary]-] now", "lib- now"),
        ("[laughter-[pasketti/spaghetti]]", "spaghetti"),
        ("(%hesitation) (yes) [vocalized-noise]", "yes"),
        ("-[th]a[t]-", "-a-"),
    ],
)
def test_switchboard_marks_combine(text, expected):
    assert allograph.clean(text, "switchboard") == expected


def test_an_unknown_corpus_lists_the_known_ones():
    with pytest.raises(UserError, match="common_voice, tedlium"):
        allograph.clean("text", "timit")
