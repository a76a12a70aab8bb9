import random
from collections import Counter

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from allograph.core.errors import UserError
from allograph.corpus.rows import Row
from allograph.corpus.splitting.holdout import assign_splits
from allograph.settings.data import DataSettings


def rows_of(speakers, sentences=None, splits=None):
    return [
        Row("m.tsv", n + 2, None, f"{n}.wav", f"Text {sentences[n] if sentences else n}", speaker, id=str(n))
        if not splits
        else Row("m.tsv", n + 2, None, f"{n}.wav", f"Text {n}", speaker, splits[n], id=str(n))
        for n, speaker in enumerate(speakers)
    ]


def split(rows, transcribed=True, **values):
    assign_splits(rows, DataSettings(**values), transcribed)
    return Counter(row.split for row in rows if not row.reason)


def shared(rows, attribute, other="test"):
    train, held = ({getattr(r, attribute) for r in rows if r.split == s and not r.reason} for s in ("train", other))
    return train & held - {None}


def speakers_with(*counts):
    return [f"s{number}" for number, count in enumerate(counts) for _ in range(count)]


@pytest.mark.parametrize(
    "speakers",
    [
        [None] * 20,
        speakers_with(20),
        speakers_with(50, 50),
        speakers_with(20, 20, 20),
        speakers_with(25, 25, 25, 25),
        speakers_with(97, 2, 1),
        speakers_with(80, 12, 8),
        speakers_with(60) + [None] * 5,
    ],
)
def test_small_corpora_get_sensible_sizes(speakers):
    sizes = split(rows_of(speakers))
    assert sizes["train"] >= 0.6 * len(speakers)
    assert all(0.05 <= sizes[name] / len(speakers) <= 0.26 for name in ("valid", "test"))


@seed(0)
@settings(max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(st.none() | st.sampled_from("abcdefghijkl"), st.integers(0, 60)), min_size=3, max_size=120))
def test_any_corpus_gets_three_splits_whatever_the_order_of_its_rows(pairs):
    rows, shuffled = (rows_of(*zip(*pairs, strict=True)) for _ in range(2))
    random.Random(0).shuffle(shuffled)
    sizes = split(rows)
    split(shuffled)
    assert set(sizes) == {"train", "valid", "test"}
    assert sizes["train"] >= max(sizes["valid"], sizes["test"])
    assert len(rows) - sizes.total() <= max(2, 0.1 * len(rows))
    assert {(row.id, row.split, row.reason) for row in rows} == {(row.id, row.split, row.reason) for row in shuffled}


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(st.lists(st.integers(1, 6), min_size=20, max_size=40), st.integers(0, 99))
def test_many_speakers_are_never_shared(counts, data_seed):
    rows = rows_of(speakers_with(*counts))
    assert split(rows, seed=data_seed).total() == len(rows)
    assert not shared(rows, "speaker") | shared(rows, "speaker", "valid")


def test_repeated_sentences_stay_together_where_speakers_cannot():
    rows = rows_of(speakers_with(40, 40), sentences=[n % 40 for n in range(80)])
    rows[0].text = "TEXT, 0!"
    assert split(rows)["test"] == 8
    assert not shared(rows, "text")
    assert rows[0].split == rows[40].split


def test_a_few_linking_sentences_are_given_up_to_separate_both():
    rows = rows_of(speakers_with(*[20] * 10), sentences=[n + 1 if n % 20 == 19 else n for n in range(200)])
    assert 192 <= split(rows).total() < 200
    assert not shared(rows, "speaker") | shared(rows, "text")


def test_a_word_list_read_by_everyone_keeps_its_clips_and_separates_speakers():
    rows = rows_of(speakers_with(*[10] * 10), sentences=[n % 10 for n in range(100)])
    assert split(rows) == {"train": 80, "valid": 10, "test": 10}
    assert not shared(rows, "speaker")


def test_given_splits_are_kept_under_any_usual_name():
    names = ["Training", "dev", "test-clean", "test_other", "train.100"]
    rows = rows_of(["a"] * 5, splits=names)
    split(rows)
    assert [row.split for row in rows] == ["train", "valid", "test", "test_other", "train"]


def test_a_missing_split_comes_out_of_train_alone():
    rows = rows_of([None] * 60, splits=["train"] * 50 + ["test"] * 10)
    assert split(rows) == {"train": 45, "valid": 5, "test": 10}
    assert {row.split for row in rows[50:]} == {"test"}


def test_an_unknown_split_names_its_line():
    with pytest.raises(UserError, match='line 3: "tset" is not a split'):
        split(rows_of(["a", "a"], splits=["train", "tset"]))


def test_fractions_and_seed_are_settable():
    first, second = rows_of([None] * 100), rows_of([None] * 100)
    assert split(first, valid_fraction=0.2, test_fraction=0.3) == {"train": 50, "valid": 20, "test": 30}
    split(second, valid_fraction=0.2, test_fraction=0.3, seed=1)
    assert [row.split for row in first] != [row.split for row in second]


def test_large_corpora_hold_out_a_bounded_number_and_untranscribed_ones_a_twentieth():
    assert split(rows_of([None] * 12_000)) == {"train": 10_000, "valid": 1000, "test": 1000}
    assert split(rows_of([None] * 200), transcribed=False) == {"train": 190, "valid": 10}


def segments_of(recordings, each):
    places = [(f"{n // each}.wav", n % each) for n in range(recordings * each)]
    return [
        Row("m.tsv", n + 2, None, audio, f"Text {n}", start=start, end=start + 1, id=str(n))
        for n, (audio, start) in enumerate(places)
    ]


def test_without_speakers_a_recordings_segments_stay_together():
    rows = segments_of(recordings=8, each=10)
    assert split(rows) == {"train": 60, "valid": 10, "test": 10}
    assert not shared(rows, "audio") | shared(rows, "audio", "valid")
    assert split(segments_of(recordings=1, each=20)) == {"train": 16, "valid": 2, "test": 2}
