from pathlib import Path

import pytest

from allograph.core.errors import UserError
from allograph.study.analysis.cells import published, published_table
from allograph.study.card import read_study
from allograph.text.languages import base_language
from tests.study.made import study
from tests.workspace import ROOT


def test_a_row_wins_over_the_card_and_the_command_line_over_both(tmp_path):
    rows = ["no", {"lang": "de", "settings": {"train": {"lr": 0.5, "epochs": 3}}}]
    found = study(tmp_path, rows, "train.epochs=1", settings={"train": {"lr": 0.1, "epochs": 9, "patience": 2}})
    chosen = [(t.params.lang, t.params.train.lr, t.params.train.epochs, t.params.train.patience) for t in found.trials]
    assert chosen == [("no", 0.1, 1, 2), ("de", 0.5, 1, 2)]


@pytest.mark.parametrize("settings", [{}, {"model": "auto"}])
def test_languages_share_one_model_unless_the_card_says_otherwise(tmp_path, settings):
    found = study(tmp_path, ["cs", "qu"], settings=settings)
    assert {trial.params.model for trial in found.trials} == {"openai/whisper-base"}


def test_every_model_meets_every_budget_and_seed(tmp_path):
    keys = {"models": ["a/b", "c/d"], "budgets": [60, 30], "seeds": [0, 1]}
    trials = study(tmp_path, ["en"], **keys).trials
    assert len({(t.params.model, t.params.data.train_seconds, t.params.seed) for t in trials}) == len(trials) == 8
    trials = study(tmp_path, ["en"], "model=x/y", "data.train_seconds=5", "seeds=[7]", **keys).trials
    assert [(t.params.model, t.params.data.train_seconds, t.params.seed) for t in trials] == [("x/y", 5, 7)]
    trials = study(tmp_path, ["en"], "budgets=[1, 2]", settings={"data": {"train_seconds": 9}}).trials
    assert [trial.params.data.train_seconds for trial in trials] == [1, 2]


def test_every_row_meets_every_plugin(tmp_path):
    plugins = [None, "echo.py", {"path": "ideas/ctc.py", "weight": 1}, {"path": "ideas/ctc.py", "weight": 2}]
    trials = study(tmp_path, ["en", "de"], "+plugin.layer=3", plugins=plugins).trials
    assert [(trial.row, trial.params.plugin.label) for trial in trials[4:]] == [
        ("de", ""),
        ("de+echo", "echo.py (layer=3)"),
        ("de+ctc (3)", "ctc.py (weight=1, layer=3)"),
        ("de+ctc (4)", "ctc.py (weight=2, layer=3)"),
    ]
    assert [trial.row for trial in study(tmp_path, ["en"], "plugin.path=null", plugins=plugins).trials] == ["en"]


def test_a_key_with_nothing_after_it_has_its_default(tmp_path):
    found = study(tmp_path, [{"lang": "en", "script": None}], description=None, settings=None, budgets=None)
    assert found.card == study(tmp_path, ["en"]).card


def test_every_seed_has_every_fold(tmp_path):
    trials = study(tmp_path, ["en"], "folds=3", seeds=[0, 1]).trials
    assert [(t.params.seed, t.params.data.folds, t.fold) for t in trials] == [
        (seed, 3, fold) for seed in (0, 1) for fold in (1, 2, 3)
    ]
    assert study(tmp_path, ["en"], folds="Speakers").trials[0].awaits_folds


def test_corpora_are_found_under_the_root_or_listed_as_missing(tmp_path):
    (tmp_path / "de").mkdir()
    (tmp_path / "card.yaml").write_text("path: '{lang}'", encoding="utf-8")
    for corpus in ("{root}/{lang}", {"path": "{root}/{lang}"}, "{root}/card.yaml", {"sources": ["{root}/{lang}"]}):
        de, fr = study(tmp_path, ["de", "fr"], root=tmp_path, corpus=corpus).trials
        assert (de.corpus.missing, fr.corpus.missing) == (None, f"{tmp_path / 'fr'} does not exist.")
    substituted = study(tmp_path, [{"lang": "de", "corpus": "gone"}], "corpus={root}/{lang}", root=tmp_path)
    assert substituted.trials[0].params.corpus == str(tmp_path / "de")


@pytest.mark.parametrize(
    ("rows", "keys", "overrides", "message"),
    [
        (["en", "en"], {}, [], 'two rows are called "en"'),
        ([{"lang": "en", "script": "jamo"}], {}, [], "row en-jamo: .*for Korean.* Use script: native"),
        ([{"lang": "en", "scrip": "ipa"}], {}, [], 'Did you mean "script"'),
        (["en"], {"seeds": [1, 1]}, [], "1 is listed twice"),
        (["en"], {"settings": {"seed": 1}}, [], "Give it in `seeds`"),
        (["en"], {"settings": {"train": {"epoch": 1}}}, [], 'row en: "train.epoch" is not a setting'),
        (["en"], {"corpus": None}, [], "row en has no corpus"),
        (["en"], {"budgets": [9], "settings": {"data": {"train_seconds": 5}}}, [], "the card varies it"),
        ([{"lang": "en", "settings": {"model": "a"}}], {"models": ["b"]}, [], "the card varies it"),
        (["en"], {"plugins": [None], "settings": {"plugin": {"path": "a.py"}}}, [], "the card varies it"),
        (["en"], {"plugins": [{"weight": 1}]}, [], "has no `path`"),
        (["en"], {}, ["train.epochs"], "write KEY=VALUE"),
        (["en"], {}, ["seed=1"], "from `seeds`"),
        (["en"], {}, ["model=a", "models=[b]"], "contradict"),
        (["en"], {"folds": 1}, [], "folds is 1"),
        (["en"], {"folds": "speaker"}, [], "or 'speakers'"),
        (["en"], {"folds": 5}, ["data.test_seconds=9"], "tests every clip once"),
        (["en"], {"settings": {"data": {"folds": 5}}}, [], "Give it in `folds`"),
        (["en"], {}, ["data.fold=2"], "from `folds`"),
        (["en"], {"folds": 5000, "seeds": [0, 1, 2]}, [], "asks for 15,000 runs"),
        (["en"], {"name": "my study"}, [], "cannot name a study"),
    ],
)
def test_a_wrong_card_is_refused_with_the_way_out(tmp_path, rows, keys, overrides, message):
    with pytest.raises(UserError, match=message):
        study(tmp_path, rows, *overrides, **keys)


def test_paper_has_every_published_row_and_laptop_those_of_fleurs(monkeypatch):
    monkeypatch.chdir(ROOT)
    paper, laptop = (read_study(Path(f"studies/{name}.yaml"), overrides=["seeds=[0]"]) for name in ("paper", "laptop"))
    assert [published(t.params.lang, t.params.script) for t in paper.trials] == list(published_table().values())
    rows = [{(base_language(t.params.lang), t.params.script) for t in found.trials} for found in (paper, laptop)]
    assert {lang for lang, _ in rows[0] ^ rows[1]} == {"ab", "eu", "kab", "tt"}
    assert [trial.corpus.hubs for trial in laptop.trials] == [("google/fleurs",)] * 26
    assert {trial.params.lang for trial in paper.trials if trial.corpus.hubs} == {"ko", "en"}


@pytest.mark.parametrize("path", sorted((ROOT / "studies").glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_cards_name_no_corpus_that_a_clone_lacks(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert [t.row for t in read_study(path).trials if t.corpus.missing and not t.corpus.needs_root] == []
