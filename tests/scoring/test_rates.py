import json
import subprocess
import sys
from pathlib import Path

import jiwer
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import allograph
from allograph import scoring
from allograph.core.errors import UserError
from allograph.scoring.rates import TOKENIZERS, Edits, count_errors

VECTOR_FILE = Path(__file__).parents[1] / "vectors/metrics.jsonl"
VECTORS = list(map(json.loads, VECTOR_FILE.read_text(encoding="utf-8").splitlines()))


@pytest.mark.parametrize("case", VECTORS, ids=lambda case: case["why"])
def test_rates_match_the_vectors(case):
    expected = pytest.approx({name: case[name] for name in TOKENIZERS}, abs=1e-6)
    assert allograph.score([case["ref"]], [case["hyp"]]) == expected


@pytest.mark.slow
def test_the_evaluate_modules_give_each_vector_its_rates():
    from allograph.scoring.metrics import module_edits

    references, hypotheses = ([case[side] for case in VECTORS] for side in ("ref", "hyp"))
    for name in TOKENIZERS:
        rates = [edits.rate for edits in module_edits(references, hypotheses, name)]
        assert rates == pytest.approx([case[name] for case in VECTORS], abs=1e-6)


def test_edits_are_pooled_and_an_empty_reference_adds_its_insertions():
    assert allograph.score(["a b c d", "e", ""], ["a b c d", "x", "y"])["wer"] == pytest.approx(2 / 5)


def test_edits_are_counted_by_kind():
    assert count_errors(["abc", "de", "f"], ["aXc", "d", "fgh"]) == Edits(1, 1, 2, 6)


def test_nothing_is_normalised():
    assert allograph.score(["Ab"], ["ab "])["cer"] == 1


@pytest.mark.parametrize("space", ["\t", "\u3000", "\u00a0", "  "])
def test_any_white_space_separates_words(space):
    rates = allograph.score([f"a{space}b"], ["a b"])
    assert rates["wer"] == rates["cer_no_spaces"] == rates["mixed_er"] == 0


def test_mixed_tokens_keep_kana_runs_and_variation_selectors_whole():
    assert TOKENIZERS["mixed_er"]("葛\U000e0100城へいく ok") == ["葛\U000e0100", "城", "へいく", "ok"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.lists(st.text("abé我", min_size=1), min_size=1).map(" ".join)] * 2), min_size=1))
def test_rates_agree_with_jiwers_own_on_tidy_text(pairs):
    references, hypotheses = map(list, zip(*pairs, strict=True))
    rates = allograph.score(references, hypotheses)
    assert (rates["wer"], rates["cer"]) == (jiwer.wer(references, hypotheses), jiwer.cer(references, hypotheses))


@pytest.mark.parametrize(
    ("references", "hypotheses", "message"),
    [
        ("abc", "abd", "references is a str"),
        (["abc"], "x", "hypotheses is a str"),
        ({"clip": "abc"}, {"clip": "x"}, "references is a dict"),
        (None, [], "references is a NoneType"),
        (["a", "b"], ["a"], "2 references but 1 hypotheses"),
        (["a"], [None], r"hypotheses\[0\] is None"),
        (["", " "], ["a", ""], "undefined"),
        ([], [], "undefined"),
    ],
)
def test_wrong_arguments_are_refused(references, hypotheses, message):
    with pytest.raises(UserError, match=message):
        allograph.score(references, hypotheses)


@pytest.mark.slow
def test_modules_need_no_network_and_no_shared_files_and_hide_no_package(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    script = f"""
import os, sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        os._exit(9)
sys.addaudithook(refuse)
import allograph
allograph.score(["ab"], ["a"])
assert "evaluate" not in sys.modules

from allograph.scoring.metrics import module_edits
assert module_edits(["ab", "c"], ["a", "c d"], "cer") == [(0, 1, 0, 2), (0, 0, 2, 1)]
assert sys.modules["evaluate.evaluator"].TRANSFORMERS_AVAILABLE
assert not os.path.exists(os.environ["HF_HOME"])

import evaluate
module = evaluate.load(os.path.join({scoring.__path__[0]!r}, "metrics.py"), "mixed_er")
assert module.compute(references=["\\u6211 ab"], predictions=["\\u4f60ab"])["mixed_er"] == 0.5
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
