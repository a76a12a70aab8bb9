import shutil
import unicodedata
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.project.history.project import SENTENCES, edit, missing, write_results
from tests.reporting.shell import commit, shell

pytestmark = pytest.mark.slow


@pytest.fixture
def compare(command):
    return partial(command, "compare")


def test_an_unchanged_workspace_is_current_and_not_distinguishable(compare):
    page = compare("main", "--fail-if-stale")
    assert "**Verdict on test: not distinguishable.**" in page
    assert "stale" not in page


def test_an_experiment_is_found_by_name_and_compared_both_ways(compare):
    page = compare("main", "trial", "--fail-if-stale")
    assert "**Verdict on test: better.**" in page
    assert "| train.quality | poor | good |" in page
    assert "| CER | 0.185 | 0.052 | -0.133 | -0.1" in page
    assert "train.lr" not in page
    assert "not training seeds" in page
    assert "**Verdict on test: worse.**" in compare("trial")


def test_it_works_from_a_folder_inside_the_project(compare, monkeypatch):
    expected = compare("main", "trial")
    monkeypatch.chdir("code/a")
    assert compare("main", "trial") == expected


STALE = {
    "setting": (lambda: edit("params.yaml", "1e-05", "2e-05"), "`train.lr` is 2e-05 in `params.yaml`, but was 1e-05"),
    "new setting": (lambda: edit("params.yaml", "  lr", "  epochs: 3\n  lr"), "but was unset"),
    "removed setting": (lambda: edit("params.yaml", "  lr: 1e-05\n", ""), "`train.lr` is unset"),
    "file": (lambda: edit("requirements.txt", "4", "5"), "`requirements.txt` has changed"),
    "deleted file": (lambda: Path("requirements.txt").unlink(), "`requirements.txt` has changed"),
    "file in a folder": (lambda: edit("code/a/é.py", "1", "2"), "`code` has changed"),
    "new file in a folder": (lambda: Path("code/new.py").touch(), "`code` has changed"),
    "deleted file in a folder": (lambda: Path("code/a.py").unlink(), "`code` has changed"),
    "metrics": (lambda: edit("reports/metrics.json", "poor", "fine"), "`reports/metrics.json` is not the file"),
    "command": (lambda: edit("dvc.yaml", "mkdir -p", "mkdir"), "command of the `evaluate` stage"),
    "no lock": (lambda: Path("dvc.lock").unlink(), "has no record"),
}


@pytest.mark.parametrize("kind", STALE)
def test_stale_metrics_are_found_in_the_workspace_and_in_a_commit(compare, kind):
    change, reason = STALE[kind]
    change()
    assert reason in compare("main", "--fail-if-stale", status=1)
    commit()
    assert reason in compare("HEAD~", "HEAD", "--fail-if-stale", status=1)
    assert "from stale metrics" in compare("HEAD~", "HEAD")


def test_a_pipeline_that_stopped_half_way_is_stale(compare):
    edit("params.yaml", "1e-05", "2e-05")
    shell("dvc", "repro", "evaluate")
    assert "The `report` stage has not run since `data/eval` changed" in compare("main", "--fail-if-stale", status=1)


def test_a_change_that_repairs_a_stale_base_passes(compare):
    edit("requirements.txt", "4", "5")
    commit()
    edit("requirements.txt", "5", "4")
    assert "The metrics of HEAD are stale" in compare("HEAD", "--fail-if-stale")


def test_comments_ignored_files_line_endings_and_absent_audio_are_not_stale(compare):
    edit("params.yaml", "1e-05", "0.00001  # a comment")
    Path("code/other.skip").touch()
    Path("requirements.txt").write_bytes(b"jiwer==4\r\n")
    shutil.rmtree("corpus")
    assert "stale" not in compare("main")


def test_a_corpus_added_to_dvc_is_checked_by_its_dvc_file(compare):
    dependencies = yaml.safe_load(Path("dvc.lock").read_text(encoding="utf-8"))["stages"]["evaluate"]["deps"]
    recorded = next(dependency for dependency in dependencies if dependency["path"] == "corpus")
    Path("corpus.dvc").write_text(yaml.safe_dump({"outs": [recorded]}), encoding="utf-8")
    assert "stale" not in compare("main")
    edit("corpus.dvc", recorded["md5"], "f" * 32 + ".dir")
    assert "`corpus` has changed" in compare("main")


def test_test_sets_that_differ_are_compared_on_their_shared_clips(compare):
    write_results(missing(6)[:12])
    page = compare("main")
    assert "The test sets differ: 20 clips at main, 12 at workspace, 12 in both." in page
    assert "no clip's error count changed" in page


def test_another_corpus_with_the_same_file_names_is_not_comparable(compare):
    write_results(missing(0, seconds=9.0))
    page = compare("main")
    assert "not comparable.** The runs share no clip" in page
    assert "better" not in page


def test_easier_references_are_not_an_improvement(compare):
    write_results(missing(0, [text.upper() for text in SENTENCES]))
    page = compare("main")
    assert "The references differ in 20 clips" in page
    assert "better" not in page


def test_jamo_is_compared_with_hangul_in_hangul(compare):
    rows = missing(1, ["한국어음성 인식기" + "가" * n for n in range(20)])
    write_results(rows, lang="ko")
    commit()
    for row in rows:
        row |= {key: unicodedata.normalize("NFD", row[key]) for key in ("reference", "hypothesis")}
    write_results(rows, lang="ko", script="jamo")
    page = compare("HEAD")
    assert "The scripts differ: `native` and `jamo`." in page
    assert "not distinguishable.** CER in the native script went from 0.105 to 0.105" in page
    assert next(line for line in page.splitlines() if line.startswith("| CER |")).endswith("| not comparable |")


def test_a_script_with_no_way_back_is_compared_by_errors_per_second(compare):
    rows = missing(0, [text.upper() for text in SENTENCES])
    write_results([row | {"native": text} for row, text in zip(rows, SENTENCES, strict=True)], script="roman")
    assert "better.** Calibrated errors per second went from" in compare("main")


def test_the_verdict_rests_on_what_transcribe_writes(compare):
    rows = missing(1)
    write_results([row | {"hypothesis_final": row["reference"][6:]} for row in rows])
    commit()
    write_results([row | {"hypothesis_final": row["reference"]} for row in rows])
    assert "better.** Final CER went from 0.160 to 0.000" in compare("HEAD")


def test_every_dash_is_explained(compare):
    rows = missing(6, hypothesis_final="x", untrained="x") + missing(99, split="valid")
    for row in rows[:5]:
        row["hypothesis"] = ""
    write_results(rows)
    page = compare("main")
    tables = page.split("### ")[2:]
    for table in tables:
        dashed = [line.split(" | ")[0][2:] for line in table.splitlines() if "| – |" in line]
        notes = "".join(line for line in table.splitlines() if line.startswith("- Dashes in"))
        assert dashed
        assert [label for label in dashed if label not in notes] == []
    for reason in ("before allograph had final", "`evaluate.untrained`", "main has no such split"):
        assert reason in page
    assert "fewer than 6 clips changed" in page


def test_other_audio_under_the_same_names_and_a_model_that_trained_on_it_are_pointed_out(compare):
    write_results(missing(1, digest="noisy", trained_on=True))
    page = compare("main")
    assert "different fingerprints" in page
    assert "trained on 20 clips of test" in page


def test_clips_of_one_recording_change_together(compare):
    write_results([row | {"recording": f"tape {n // 2}"} for n, row in enumerate(missing(1))])
    assert "resamples recordings on test" in compare("main")
    assert "tape" not in Path("reports/errors.json").read_text(encoding="utf-8")


def test_failed_runs_and_synthetic_speech_are_pointed_out(compare):
    write_results(missing(99), learned=False, synthetic=True)
    page = compare("main")
    assert "The model of workspace has learnt nothing" in page
    assert "synthetic speech" in page


@pytest.mark.parametrize(
    ("change", "revision", "message"),
    [
        (lambda: None, "mian", '"mian" is not a commit'),
        (lambda: shell("git", "update-ref", "refs/remotes/origin/dev", "HEAD"), "dev", "Use origin/dev"),
        (lambda: shutil.rmtree("reports"), "main", "There is no reports/metrics.json at workspace"),
        (lambda: edit("reports/errors.json", "]}", "<<<<<<<"), "main", "errors.json at workspace is damaged"),
        (lambda: edit("reports/errors.json", '"format": 1', '"format": 2'), "main", "Upgrade allograph"),
        (lambda: shutil.rmtree("../.git"), "main", "not in a git repository"),
    ],
)
def test_what_cannot_be_compared_gets_a_plain_message(compare, change, revision, message):
    change()
    with pytest.raises(SystemExit, match=message):
        compare(revision)


def test_the_workflow_summarises_a_pull_request_and_fails_it_when_stale(compare, tmp_path, monkeypatch):
    workflow = Path(__file__).parents[3] / ".github/workflows/review.yml"
    steps = yaml.safe_load(workflow.read_text(encoding="utf-8"))["jobs"]["review"]["steps"]
    summarise, check = (["bash", "-eo", "pipefail", "-c", s["run"]] for s in steps if "allograph" in s.get("run", ""))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    shell(
        "git",
        "merge",
        "--no-ff",
        "-m",
        "Merge",
        shell("git", "for-each-ref", "--format=%(refname)", "refs/exps/*/*/trial"),
    )

    shell(*summarise)
    shell(*check)
    verdict, settings, metrics = (tmp_path / "summary.md").read_text(encoding="utf-8").split("\n## dvc ")
    assert "Verdict on test: better." in verdict
    assert "train.quality" in settings
    assert "good" in metrics

    edit("code/a.py", "1", "2")
    commit()
    with pytest.raises(AssertionError, match="HEAD are stale"):
        shell(*check)
