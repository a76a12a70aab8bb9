import html
import json
import re
import runpy
import warnings

import matplotlib
import pytest

from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from tests.reporting.runs import CURVES, predictions, write_report
from tests.workspace import ROOT

pytestmark = pytest.mark.slow

PAIRS = [(f"zebra quagga {n}", f"zebra quagga {n}"[n % 4 :]) for n in range(12)]


def text(reports, name="report.md"):
    return (reports / name).read_text(encoding="utf-8")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def ordinary_run(root):
    rows = predictions(PAIRS, untrained="zebra") + predictions(PAIRS[:3], "valid")
    for n, row in enumerate(rows):
        row["speaker"] = f"voice{n % 2}"
    audit = [{"splits": ["train", "test"], "speakers": 2, "sentences": 0, "audio": 1}]
    return write_report(root, rows, corpus={"audit": audit, "notes": ["No sentence is shared."]})


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return ordinary_run(tmp_path_factory.mktemp("run"))


def test_metrics_are_shallow_scalars(reports):
    metrics = json.loads(text(reports, "metrics.json"))
    splits = [metrics.pop("valid"), metrics.pop("test")]
    assert metrics == {
        **{"format": 1, "lang": "en", "script": "native", "model": "org/model", "revision": "abc", "method": "probe"},
        **{"synthetic": False, "learned": True, "graphemes": 26, "entropy_bits": 4.1235, "graphemes_per_second": 11.5},
    }
    for split in splits:
        assert {"cer", "wer", "cer_low", "cer_high", "clips"} <= set(split)
        assert all(isinstance(value, int | float | str) for value in split.values())
    assert text(reports, "curves.csv") == CURVES


def test_the_page_gives_scores_breakdowns_and_figures_that_exist(reports):
    page = text(reports)
    assert "On test, CER is 0.106 (" in page
    assert "Training helped: the untrained model scores 0.647" in page
    assert "| voice1 | 6 | 3 s | 0.141 |" in page
    assert "| z | (nothing) | 9 | 50.0% |" in page
    assert "| **Worst** | <b>zeb</b>ra quagga 3 |" in page
    assert "| no audio | 2 |" in page
    assert set(re.findall(r"]\(figures/(.*)\)", page)) == set(files(reports / "figures"))
    assert "synthetic" not in page
    assert "learnt nothing" not in page


def test_the_audit_is_shown_and_a_leak_comes_before_the_scores(reports):
    page = text(reports)
    assert "| train and test | 2 | 0 | 1 |" in page
    assert "- No sentence is shared." in page
    assert page.index("The same audio is in two splits") < page.index("## Scores")


def test_every_file_is_the_same_in_another_folder_and_under_other_matplotlib_settings(reports, tmp_path):
    with matplotlib.rc_context({"font.size": 30, "savefig.facecolor": "red"}):
        assert files(ordinary_run(tmp_path)) == files(reports)


def test_error_counts_add_up_to_the_metrics_and_name_nothing(reports):
    stored = text(reports, "errors.json")
    assert not re.search("zebra|voice|-clip-", stored)
    table = json.loads(stored)["splits"]["test"]
    errors, lengths = zip(*(row[table["columns"].index("cer")] for row in table["rows"]), strict=True)
    assert round(sum(errors) / sum(lengths), 4) == json.loads(text(reports, "metrics.json"))["test"]["cer"]


def private_run(root, transcripts):
    rows = predictions([("ѣѣ secret", "ѳ secret")] * 3, speaker="informant", source="source 1")
    rows[0]["source"] = "source 2"
    size = {"test": {"clips": 1, "seconds": 1, "speakers": 1}}
    sources = [
        {"name": f"village{n}", "label": f"source {n}", "lang": "en", "weight": 1, "splits": size} for n in (1, 2)
    ]
    return write_report(
        root,
        rows,
        {"corpus": "/home/owner/corpus", "report": {"transcripts": transcripts}},
        corpus={"public": False, "private_notes": ["Tiers read: tx@Elder"], "sources": sources},
        vocab={"unseen": {"test": {"ѣ": 6}}, "rare": {"ѵ": 1}},
        text={"unconverted": {"ѯ": 1}, "notes": ["Not converted: ѱ (1)."]},
        train={"model": "/home/owner/model", "settings": {"start_from": "~owner/old"}},
    )


PRIVATE = ["ѣ", "ѳ", "ѵ", "ѯ", "ѱ", "U+0463", "secret", "informant", "test-clip-00", "Elder", "village1"]


def test_by_default_no_text_name_or_home_folder_reaches_git(tmp_path, capsys):
    reports = private_run(tmp_path, Params().report.transcripts)
    tracked = "".join(text(reports, name) for name in ("report.md", "metrics.json", "errors.json", "curves.csv"))
    assert [word for word in [*PRIVATE, "owner"] if word in tracked] == []
    assert [word for word in PRIVATE if word not in text(reports, "report.html")] == []
    assert "| test | source 2 | 1 | 0.222 |" in text(reports)
    assert "Warning" not in capsys.readouterr().err


def test_asking_for_transcripts_of_a_local_corpus_gives_them_with_a_warning(tmp_path, capsys):
    assert "informant" in text(private_run(tmp_path, True))
    assert "Warning: report.transcripts is true" in capsys.readouterr().err


def test_false_withholds_even_a_public_corpus_and_the_notes_of_older_outputs_are_private(tmp_path):
    reports = write_report(tmp_path, predictions(PAIRS[:1]), {"report": {"transcripts": False}})
    assert "quagga" not in text(reports)
    old = json.loads((summary := tmp_path / "data/corpus/summary.json").read_bytes())
    del old["public"], old["private_notes"]
    summary.write_text(json.dumps(old | {"notes": ["Tiers read: tx@Elder"]}))
    runpy.run_path(str(ROOT / "stages/report.py"))["main"](Run(Params(), Paths.under(tmp_path)))
    assert not re.search("quagga|Elder", text(reports))


def test_the_report_is_about_what_the_saved_model_writes_and_says_how_it_came_about(tmp_path):
    rows = predictions([(reference, "zebra") for reference, _ in PAIRS], untrained="zebra quag", lang="en")
    for row in rows:
        row["hypothesis_final"] = row["reference"].replace("z", "s")
        row["words"] = [
            {"word": w, "confidence": 0.2 if w == "sebra" else 0.9} for w in row["hypothesis_final"].split()
        ]
    rows[0] |= {"trained_on": True, "lang": "de"}
    train = {
        "decoder": {"name": "lm", "valid_cer": {"greedy": 0.5, "lm": 0.25}, "reason": "It did best on valid."},
        "parent": {"name": "monday", "digest": "0123"},
        "calibration": {"bias": 1},
        "self_training": {"teacher": "itself", "clips": 9, "used": 4, "kept": False}
        | {"valid_cer_before": 0.25, "valid_cer_after": 0.3},
    }
    page = text(write_report(tmp_path, rows, train=train))
    for expected in (
        "On test, CER is 0.071 (",
        "Training helped: the untrained model scores 0.294",
        "| CER with plain decoding | 0.647 (",
        "| z | s | 12 | 100.0% |",
        "transcribes with CTC with the language model. It did best on valid.",
        "| greedy CTC | 0.500 |",
        "the earlier model `monday`",
        "was 0.250 without them and 0.300 with them. The model trained without them was kept.",
        "learnt from 1 of the 12 clips of test",
        "| test | de | 1 | 0.071 (",
        "| test | 36 | 0.133 | 1.000 |",
        "figures/confidence.png",
    ):
        assert expected in page


def test_an_undertrained_run_is_not_said_to_have_learnt_nothing(tmp_path):
    page = text(write_report(tmp_path, predictions([("zebra", "")]), train={"learned": False, "undertrained": True}))
    assert "This model is undertrained." in page
    assert "learnt nothing" not in page


def test_synthetic_speech_is_announced_with_the_command_for_real_data(tmp_path):
    reports = write_report(tmp_path, predictions(PAIRS[:2]), corpus={"synthetic": True})
    assert json.loads(text(reports, "metrics.json"))["synthetic"] is True
    for page in (text(reports), html.unescape(text(reports, "report.html"))):
        assert "The speech is synthetic." in page
        assert "dvc exp run -S corpus=" in page


@pytest.mark.parametrize(("hypothesis", "learned"), [("", True), ("zebra", False)])
def test_a_run_that_learnt_nothing_is_flagged(tmp_path, hypothesis, learned):
    reports = write_report(tmp_path, predictions([("zebra", hypothesis)] * 3), train={"learned": learned})
    assert json.loads(text(reports, "metrics.json"))["learned"] is False
    assert "This model has learnt nothing." in text(reports)


def test_an_untrained_model_on_one_valid_clip_gets_an_honest_page(tmp_path):
    rows = predictions([("ab", "wrong")], "valid", untrained="wrong")
    page = text(write_report(tmp_path, rows, train={"steps": 0, "best_step": 0}))
    for expected in ("with no training", "There is no test set.", "No better than writing nothing."):
        assert expected in page
    assert "curves.png" not in page
    assert "effect of training" not in page


@pytest.mark.parametrize("rows", [[], predictions([("", "ab"), ("", "")])])
def test_nothing_to_score_gives_no_number(tmp_path, rows):
    reports = write_report(tmp_path, rows)
    assert "cer" not in text(reports, "metrics.json")
    assert "CER is" not in text(reports)


def test_each_test_set_gets_figures_with_no_missing_glyph(tmp_path):
    rows = predictions([("한국 กิน", "한 कि")] * 2, "test_서울") + predictions([("我们", "我")] * 2, r"test_$\x$")
    for row, speaker in zip(rows, ["김", "สม", "王", "علي"], strict=True):
        row["speaker"] = speaker
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*(Glyph|font).*")
        reports = write_report(tmp_path, rows)
    assert set(files(reports / "figures")) == {"curves.png", "scores.png", "errors.png", "errors-2.png"}


@pytest.mark.parametrize(("untrained", "same"), [("zebra", True), ("zebra quag", False)])
def test_final_scores_are_called_the_untrained_ones_only_where_they_are(untrained, same, tmp_path):
    rows = predictions(PAIRS, hypothesis_final="zebra", untrained=untrained)
    train = {"decoder": {"name": "attention"}, "learned": False, "undertrained": True}
    page = (write_report(tmp_path, rows, train=train) / "report.md").read_text()
    assert ("the final scores are that model's" in page) == same
    assert ("only by how it is decoded" in page) != same


def test_wrong_words_are_counted_by_kind(tmp_path):
    rows = predictions([("wasi man", "wasiman"), ("doktor wasi", "tuktur wasi"), ("mámá", "mama")])
    page = text(write_report(tmp_path, rows, text={"usual_letters": "aimnsw"}))
    for row in ("misplaced | 2 | 50%", "differs | 1 | 25%", "in training | 1 | 25%", "missed | 0 | 0%"):
        assert row in page
