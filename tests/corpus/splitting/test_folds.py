from collections import Counter

import pytest

from allograph.core.errors import UserError
from allograph.corpus.splitting.holdout import assign_fold
from allograph.settings.data import DataSettings
from tests.corpus.kit import take, texts, write
from tests.corpus.speechlike import corpus, save, utterance
from tests.corpus.splitting.test_splits import rows_of, segments_of, shared, speakers_with


def folds_of(make, folds):
    count = assign_fold(make(), DataSettings(folds=folds, fold=None))
    for fold in range(1, count + 1):
        rows = make()
        assign_fold(rows, DataSettings(folds=folds, fold=fold))
        yield rows


@pytest.mark.parametrize(
    ("make", "folds", "count", "apart"),
    [
        (lambda: rows_of(speakers_with(30, 20, 15, 10, 10, 5, 5)), 5, 5, ["speaker", "text"]),
        (lambda: rows_of(speakers_with(30, 20, 1)), "speakers", 3, ["speaker", "text"]),
        (lambda: rows_of(speakers_with(20, 20), [n % 20 for n in range(40)]), 4, 4, ["text"]),
        (lambda: rows_of(speakers_with(*[10] * 6), [n % 10 for n in range(60)]), 3, 3, ["speaker"]),
        (
            lambda: rows_of(speakers_with(20, 20, 20), [n + (n % 20 == 19) for n in range(60)]),
            3,
            3,
            ["speaker", "text"],
        ),
        (lambda: segments_of(recordings=6, each=8), 3, 3, ["audio"]),
        (lambda: rows_of(["a"] * 9, [0] * 9, None), 3, 3, []),
    ],
)
def test_every_row_is_tested_once_and_apart_from_train(make, folds, count, apart):
    all_folds = list(folds_of(make, folds))
    tested = Counter(row.id for rows in all_folds for row in rows if row.split == "test" and not row.reason)
    assert len(all_folds) == count and tested == Counter(row.id for row in make())
    for rows in all_folds:
        assert {row.split for row in rows if not row.reason} == {"train", "valid", "test"}
        assert not any(shared(rows, attribute) for attribute in apart)


@pytest.mark.parametrize(
    ("speakers", "settings", "message"),
    [
        (["a", "b"], {"folds": 3}, "only 2 clips"),
        (["a", "A."], {"folds": "speakers"}, "fewer than two"),
        (["a", "b", None], {"folds": "speakers"}, "no speaker in 1 row, such as m.tsv, line 4"),
        (["a", "b"], {"folds": "speakers", "fold": 3}, "Use 1 to 2"),
    ],
)
def test_impossible_folds_say_why(speakers, settings, message):
    with pytest.raises(UserError, match=message):
        assign_fold(rows_of(speakers), DataSettings(**settings))


def test_the_undivided_corpus_holds_every_folds_clips_and_budgets_leave_the_folds_alone(tmp_path):
    corpus(tmp_path / "main", range(18), split=lambda n: "test" if n < 3 else "train")
    save(tmp_path / "main/7.wav", utterance(7, 3))
    corpus(tmp_path / "helper", range(20, 23))
    card = write(tmp_path / "card.yaml", "sources: [main, {path: helper, role: train}]")
    pool = take(card, folds=3, fold=None, max_seconds=2.0)
    folds = [take(card, folds=3, fold=fold, max_seconds=2.0) for fold in (1, 2, 3)]
    assert (pool.summary["folds"], pool.refusal, len(pool.clips)) == (3, None, 21)
    assert sorted(text for fold in folds for text in texts(fold, "test")) == sorted(f"sentence {n}" for n in range(18))
    small = take(card, folds=3, fold=2, max_seconds=2.0, train_clips=2)
    assert [texts(small, split) for split in ("valid", "test")] == [texts(folds[1], s) for s in ("valid", "test")]
    assert set(texts(small, "train")) < set(texts(folds[1], "train"))
