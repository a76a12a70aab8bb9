import itertools
import tracemalloc

import numpy as np
import pytest

from allograph.decoding.forced import label_frames
from allograph.decoding.long_alignment import ANY, FIRST_UNIT, GAP, align_words

UNITS = 20


@pytest.mark.parametrize("labels", [[1], [1, 1], [2, 1, 2], [1, 1, 2]])
def test_forced_alignment_is_the_best_of_all_paths(labels):
    log_probs = np.random.default_rng(len(labels)).normal(size=(6, 3))
    paths = [p for p in itertools.product(range(3), repeat=6) if [i for i, _ in itertools.groupby(p) if i] == labels]
    path = np.zeros(6, int)
    for label, (first, last) in zip(labels, label_frames(log_probs, labels, 0), strict=True):
        path[first : last + 1] = label
    assert tuple(path) == max(paths, key=lambda path: log_probs[range(6), path].sum())
    assert label_frames(log_probs[:2], [1, 1], 0) is None


def some_words(count, seed):
    return np.random.default_rng(seed).integers(FIRST_UNIT, FIRST_UNIT + UNITS, (count, 5)).tolist()


def heard(words, error_rate):
    """Each unit is emitted in every second frame. Where it is misheard, it is the second choice."""
    chance, units = np.random.default_rng(0), np.concatenate(words)
    scores = np.full((2 * len(units), FIRST_UNIT + UNITS), -8, np.float16)
    frames = 2 * np.arange(len(units))
    misheard = np.where(chance.random(len(units)) < error_rate, chance.permutation(units), units)
    scores[frames + 1, GAP] = scores[frames, ANY] = 0
    scores[frames, units] = -2
    scores[frames, misheard] = 0
    return scores


def first_frames(scores, words):
    found = align_words(scores, words, [at % 8 == 0 for at in range(len(words))], np.zeros(len(scores), bool))
    return [place and int(place.frames[0, 0]) for place in found.words]


@pytest.mark.parametrize("error_rate", [0.1, 0.7])
def test_pages_that_were_skipped_or_never_spoken_do_not_lose_the_way(error_rate):
    refrain = some_words(40, 0)
    spoken = refrain + some_words(200, 1) + refrain + some_words(80, 2) + refrain
    text = refrain + spoken[240:320] + some_words(200, 3) + spoken[320:]
    expected = [*range(0, 400, 10), *range(2400, 3200, 10), *[None] * 200, *range(3200, 4000, 10)]
    found = first_frames(heard(spoken, error_rate), text)
    assert np.mean([place == right for place, right in zip(found, expected, strict=True)]) > 0.98


@pytest.mark.slow
def test_memory_grows_with_the_length_and_not_its_square():
    peaks = []
    for count in (300, 900):
        words = some_words(count, 0)
        scores = heard(words, 0.1)
        tracemalloc.start()
        assert first_frames(scores, words) == list(range(0, 10 * count, 10))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 4.5 * peaks[0]


def test_a_short_word_that_the_model_missed_stays_on_its_own_side_of_a_pause():
    first, second = some_words(4, 0), some_words(4, 1)
    pause = np.full((60, FIRST_UNIT + UNITS), -8, np.float16)
    pause[:, GAP] = 0
    scores = np.concatenate([heard(first, 0), pause, heard(second, 0)])
    # The sentence before happens to end a little like the missed word.
    scores[41, FIRST_UNIT] = -3
    paused = np.isin(np.arange(len(scores)), range(44, 98))
    found = align_words(scores, [*first, [FIRST_UNIT], *second], [at in (0, 4) for at in range(9)], paused)
    assert found.words[4] is None or found.words[4].frames[0, 0] >= 90
