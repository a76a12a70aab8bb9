import json
import re
from dataclasses import replace

import pytest

from allograph.reporting.blocks import Figure
from allograph.scoring.summary import split_scores
from allograph.study.analysis.results import Failed
from allograph.study.report.writing import write_report
from tests.study.made import finished, study
from tests.study.repositories import lines_of, published_bytes

LANGUAGES = ["cs", "de", "en", "fr", "it", "pl"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_drawing(monkeypatch):
    for name in ("languages.scatter_figure", "learning.budget_figure"):
        monkeypatch.setattr(f"allograph.study.report.{name}", lambda *given: Figure(f"{given[-1]}.png", "", b"", b""))


def written(made, runs):
    return write_report(made, runs).read_text(encoding="utf-8")


def test_correlations_are_given_with_and_without_runs_that_did_not_learn(tmp_path, no_drawing):
    made = study(tmp_path, LANGUAGES, seeds=[0, 1])
    runs = [finished(t, 0.1 + 0.05 * (n // 2), graphemes=30 + n // 2) for n, t in enumerate(made.trials)]
    runs[0] = finished(made.trials[0], 1.0, graphemes=30, learned=False)
    report = write_report(made, runs)
    text = report.read_text(encoding="utf-8")
    assert re.search(r"\| cs \| 1 of 2 did not learn \| 0.550 ± 0.636 \|.* 0.192 \|\n", text)
    assert "Without the runs that did not learn" in text
    assert "README of Taguchi and Chiang's repository" in text
    wanted = {"score": "cer", "measure": "graphemes", "method": "pearson"}.items()
    lines = [line for line in lines_of(report.with_name("correlations.csv")) if wanted <= line.items()]
    r = {(line["runs"], line["left_out"]): float(line["r"]) for line in lines}
    assert r["all", ""] < 0
    assert r["all", "cs"] == r["learned", ""] == 1
    assert [line["status"] for line in lines_of(report.with_name("results.csv"))[:2]] == ["did not learn", "ok"]


def test_one_language_has_no_correlation_logographicity_or_published_cer(tmp_path):
    made = study(tmp_path, [{"lang": "ja", "script": script} for script in ("kanji", "kana", "romaji")])
    report = write_report(made, [finished(t, 0.2 + n / 10, 30 + n, learned=n < 2) for n, t in enumerate(made.trials)])
    text = report.read_text(encoding="utf-8").lower()
    assert "scripts of one language" in text
    assert not re.search("correlation|logographicity|published|taguchi", text)
    assert b"0.786" not in published_bytes(report.parent)
    assert lines_of(report.with_name("correlations.csv")) == []


def test_a_report_says_what_makes_rows_unequal(tmp_path, no_drawing):
    made = study(tmp_path, ["de", "fr"], settings={"data": {"train_seconds": 180}})
    leaky = finished(made.trials[1], 0.3, seconds=120, shared={"speaker": 2})
    text = written(
        made, [finished(made.trials[0], 0.2, seconds=176), replace(leaky, rates=leaky.rates | {"trained_on": 3})]
    )
    assert "**Not every row fills its training budget.** fr has 120 s of 180 s." in text
    assert "fr: Train and test share 2 speakers." in text
    assert "own training data.** In fr," in text
    assert "very little audio" in text
    assert "One seed." in text
    assert "not trained alike" not in text

    made = study(tmp_path, ["de", {"lang": "fr", "settings": {"train": {"lr": 0.5}}}])
    runs = [finished(made.trials[0], 0.2, seconds=9000), finished(made.trials[1], 0.3, seconds=4000)]
    assert "differ in train.lr, the amount of training audio," in written(made, runs)


def test_a_report_says_where_auto_came_to_different_values(tmp_path, no_drawing):
    made = study(tmp_path, ["de", "qu"])
    runs = [
        replace(finished(trial, 0.2), resolved={"tuned_layers": 3 * place, "warmup_steps": 20 + place})
        for place, trial in enumerate(made.trials)
    ]
    assert "differ in train.tuned_layers, which" in written(made, runs)


def test_only_rows_of_one_language_are_paired(tmp_path, no_drawing):
    rows = ["de", {"lang": "ko", "script": "hangul"}, {"lang": "ko", "script": "jamo", "settings": {"model": "a/b"}}]
    rows.append({"lang": "de", "name": "idea", "settings": {"train": {"lr": 0.5}}})
    made = study(tmp_path, rows, seeds=[0, 1])
    runs = [
        finished(t, 0.2 if t.row == "ko-jamo" else 0.4, final=0.3 if t.row == "idea" else 0.35) for t in made.trials
    ]
    text = written(made, runs)
    lines = [line for line in text.splitlines() if "differ too" in line]
    assert len(lines) == 3
    assert lines[1].startswith(
        "| ko-hangul | ko-jamo | Native CER | better (other settings differ too) | 0.400 | 0.200"
    )
    assert "on another scale" in lines[0]
    assert "| de | idea | CER | not distinguishable |" in text
    assert "| de | idea | Final CER | better | 0.350 | 0.300 |" in text


def test_folds_are_pooled_by_their_clips_and_are_not_seeds(tmp_path):
    made = study(tmp_path, ["de"], folds=2)
    runs = [finished(made.trials[0], 0.1, pairs=15), finished(made.trials[1], 0.5, pairs=5)]
    report = write_report(made, runs)
    (row,) = lines_of(report.with_name("rows.csv"))
    once = split_scores(sorted(runs[0].clips + runs[1].clips, key=lambda clip: clip["id"]), "de", "native")
    assert [float(row[name]) for name in ("cer", "cer_low", "cer_high")] == [0.2, once["cer_low"], once["cer_high"]]
    assert [(line["fold"], line["cer"]) for line in lines_of(report.with_name("results.csv"))] == [
        ("1", "0.1"),
        ("2", "0.5"),
    ]
    assert json.loads(report.with_name("metrics.json").read_bytes())["cer"] == {"de": 0.2}
    assert "±" not in report.read_text(encoding="utf-8")

    write_report(made, [runs[0], Failed(made.trials[1], "No.")])
    assert lines_of(report.with_name("rows.csv"))[0]["cer"] == ""


def test_an_interval_widens_with_seeds_that_disagree(tmp_path):
    made = study(tmp_path, ["de"], seeds=[0, 1, 2])
    intervals = []
    for rates in ([0.3, 0.3, 0.3], [0.28, 0.3, 0.32]):
        report = write_report(made, list(map(finished, made.trials, rates)))
        (row,) = lines_of(report.with_name("rows.csv"))
        intervals.append((float(row["cer_low"]), float(row["cer_high"])))
    # Student's margin for these three is 4.303 * 0.02 / sqrt(3) = 0.0497, beside 0.03 for the clips.
    assert intervals == [(0.27, 0.33), (0.242, 0.358)]


def test_nothing_of_the_users_paths_or_words_reaches_the_report(tmp_path):
    private = tmp_path / "sentinel"
    settings = {"text": {"replace": {"sentinel": "b"}}, "vocab": {"multigraphs": ["sentinel"]}}
    settings |= {"train": {"lm_text": "sentinel.txt", "method": "lora", "start_from": str(private)}}
    overrides = [f"model={private}/tiny", f"corpus={private}/sentinel.tsv", "text={remove: sentinel}", "train.lr=0.5"]
    made = study(tmp_path, ["de"], *overrides, settings=settings)
    report = write_report(made, [finished(made.trials[0], 0.2)])
    assert b"sentinel" not in published_bytes(report.parent)
    assert str(tmp_path).encode() not in published_bytes(report.parent)
    text = report.read_text(encoding="utf-8")
    for shown in ("train.lr: 0.5", 'train.method: "lora"', "model: tiny at", "train.lm_text: (not shown)"):
        assert f"- {shown}" in text


def test_a_rows_name_stays_text_in_every_file(tmp_path):
    made = study(tmp_path, ["=1+1|<b>_%"])
    report = write_report(made, [Failed(made.trials[0], "No.")])
    (line,) = lines_of(report.with_name("results.csv"))
    assert (line["row"], line["status"], line["cer"]) == ("'=1+1|<b>_%", "failed", "")
    assert "| =1+1\\|&lt;b&gt;\\_% | failed |" in report.read_text(encoding="utf-8")
    assert r"b\textgreater{}\_\% & failed" in (report.parent / "tables/scores.tex").read_text(encoding="utf-8")


def test_a_forecast_leaves_out_runs_that_did_not_learn(tmp_path, no_drawing):
    made = study(tmp_path, ["xx"], budgets=[60, 120, 240])

    def forecasts(*learned):
        runs = [finished(t, 0.4 if own else 0.99, learned=own) for t, own in zip(made.trials, learned, strict=True)]
        lines = lines_of(write_report(made, runs).with_name("forecast.csv"))
        return [(line["train_seconds"], line["rate"]) for line in lines]

    assert forecasts(False, True, True) == [("480", "0.4"), ("960", "0.4")]
    assert forecasts(False, False, True) == forecasts(True, True, False) == []


@pytest.mark.slow
def test_budgets_get_a_curve_for_a_paper_and_only_our_own_files_are_removed(tmp_path, monkeypatch):
    made = study(tmp_path, ["xx"], budgets=[60, 120])
    runs = [finished(trial, 24 / trial.params.data.train_seconds) for trial in made.trials]
    folder = write_report(made, runs).parent
    assert r"120 s & xx & 1 & 0.200 & 0.170 to 0.230 \\" in (folder / "tables/scores.tex").read_text(encoding="utf-8")
    # 0.2 / 2 ** (0.5 * 0.7): the steepest slope that is believed, and the share of it that a doubling keeps.
    assert "| forecast for twice that | 4.0 min | 0.157 |" in (folder / "report.md").read_text(encoding="utf-8")
    metrics = json.loads((folder / "metrics.json").read_bytes())
    assert (metrics["60 s"]["cer"]["xx"], metrics["120 s"]["cer"]["xx"]) == (0.4, 0.2)
    assert (folder / "figures/budget-1.png").read_bytes().startswith(b"\x89PNG")
    pdf = (folder / "figures/budget-1.pdf").read_bytes()
    assert (pdf[:4], b"Type3" in pdf, b"Date" in pdf) == (b"%PDF", False, False)

    before = published_bytes(folder)
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1")
    write_report(made, runs)
    assert published_bytes(folder) == before

    (folder / "figures/mine.pdf").touch()
    (folder / "tables/mine.tex").write_bytes((folder / "tables/forecast.tex").read_bytes())
    write_report(made, [Failed(trial, "No.") for trial in made.trials])
    assert sorted(path.name for path in folder.glob("*/*")) == ["mine.pdf", "mine.tex", "scores.tex"]


def test_a_plugin_and_its_metrics_are_columns_and_its_row_gets_a_verdict(tmp_path):
    idea = {
        "lang": "cs",
        "name": "idea",
        "settings": {"plugin": {"path": "ideas/tones.py", "weight": 0.3, "list": "/home/me/a.txt"}},
    }
    made = study(tmp_path, ["cs", idea], seeds=[0, 1])
    runs = [finished(trial, 0.3 if trial.row == "cs" else 0.1) for trial in made.trials]
    runs[2:] = [replace(run, rates=run.rates | {"tone_er": 0.25}) for run in runs[2:]]
    report = write_report(made, runs)
    text = report.read_text(encoding="utf-8").replace("\\", "")
    assert re.search(r"\| Row \| Plugin \|.* tone_er \|\n", text)
    assert re.search(r"\| idea \| tones.py \(weight=0.3, list=a.txt\) \|.* 0.250 ± 0.000 \|\n", text)
    assert "| cs | idea | CER | better |" in text
    assert [line["plugin_tone_er"] for line in lines_of(report.with_name("results.csv"))] == ["", "", "0.25", "0.25"]
