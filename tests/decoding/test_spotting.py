import numpy as np
import pytest

from allograph.decoding.alphabet import Alphabet
from allograph.decoding.spotting import Tape, compact_codes, compact_emissions, missing_letters

LETTERS = Alphabet.of_units(list("abcl "))


def emitted(frames, alphabet=LETTERS, start=0.0, doubts=None):
    """`frames` has a token for each frame, with _ for the blank. `doubts` gives some frames a rival token."""
    probabilities = np.full((len(frames), len(alphabet.tokens)), 1e-7)
    for frame, token in enumerate(frames):
        probabilities[frame, alphabet.blank if token == "_" else alphabet.encode([token])[0]] = 1
    for frame, token in (doubts or {}).items():
        probabilities[frame, alphabet.encode([token])[0]] = 0.5
    return compact_emissions(np.log(probabilities / probabilities.sum(1, keepdims=True)), alphabet, start, 0.02)


def sure(tape, text, alphabet=LETTERS):
    """The first and last time of each likely match."""
    found = tape.typed(text, alphabet)
    likely = found.scores > 0.3
    return list(zip(tape.times[found.first[likely]].tolist(), tape.times[found.last[likely]].tolist(), strict=True))


def test_a_stem_or_a_phrase_is_found_wherever_the_model_put_spaces():
    tape = Tape([emitted("__ca_bb_ c__a_b____")])
    assert sure(tape, "abca") == sure(tape, "ab ca") == [(6, 24)]
    assert sure(tape, "cabcab") == [(4, 28)]
    assert sure(tape, "cbac") == []


def test_what_the_model_heard_as_second_best_is_found():
    assert sure(Tape([emitted("_a_b_c_a_b_", doubts={5: "l"})]), "ablab") == [(2, 18)]


def test_a_double_letter_needs_two_spikes():
    assert sure(Tape([emitted("_cal_lab_")]), "callab")
    assert not sure(Tape([emitted("_callab_")]), "callab")


def test_a_match_spans_neither_two_recordings_nor_a_long_pause():
    assert not sure(Tape([emitted("_cab"), emitted("cab_")]), "cabcab")
    assert sure(Tape([np.concatenate([emitted("_cab_"), emitted("_cab_", start=0.5)])]), "cab cab")
    assert not sure(Tape([np.concatenate([emitted("_cab_"), emitted("_cab_", start=9)])]), "cab cab")


def test_subwords_match_however_the_query_would_be_cut_into_them():
    subwords = Alphabet.of_units(["a", "b", "c", "l", "lab", "ca", "bal", " "])
    tape = Tape([emitted(["_", "lab", "_", "ca", "_", "bal", "_"], subwords)])
    assert sure(tape, "abcaba", subwords) == [(2, 10)]
    assert missing_letters("abx <", subwords) == ["<", "x"]


def test_silence_takes_no_room_and_the_words_around_a_match_are_whole():
    frames = emitted("ab_ cal " + "_" * 5000 + "cab ba_c" + "_" * 100 + " lab")
    assert len(frames) < 30
    tape = Tape([frames])
    found = tape.typed("bac", LETTERS)
    best = found.scores.argmax()
    assert tape.reading(found.first[best], found.last[best], LETTERS, 1) == "cab bac"


@pytest.mark.parametrize("pace", [0.6, 1, 1.8])
def test_an_example_is_found_when_it_is_said_faster_or_slower(pace):
    rng, statistics = np.random.default_rng(0), [np.zeros(64), np.ones(64)]
    word = np.repeat(rng.normal(size=(8, 64)), 2, 0)
    said = word[np.linspace(0, 15, round(16 * pace)).round().astype(int)]
    features = np.concatenate([rng.normal(size=(100, 64)), said + 0.3 * rng.normal(size=said.shape), word[::-1]])
    found = Tape([compact_codes(features, statistics, 0)]).like(compact_codes(word, statistics, 0))
    best = found.scores.argmax()
    assert (found.first[best], found.last[best]) == pytest.approx((100, 99 + len(said)), abs=3)
