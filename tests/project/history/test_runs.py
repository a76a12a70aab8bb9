import csv
import shutil
from pathlib import Path

import pytest

from tests.project.history.project import edit, missing, write_results
from tests.reporting.shell import commit, shell

pytestmark = pytest.mark.slow


def by_name(output):
    return {row["run"]: row for row in csv.DictReader(output.splitlines())}


def test_experiments_and_commits_are_listed_with_the_settings_that_differ_as_resolved(command):
    first = shell("git", "rev-parse", "--short=7", "HEAD")
    Path("notes.md").touch()
    commit()
    lines = command("runs").split("\n\n")[0].splitlines()
    assert lines[0] == "| Run | train.quality | train.layers | test CER | test WER |"
    assert len(lines) == 4
    assert lines[2].startswith("| trial (plain decoding) | good | 6 | 0.052 (0.0")
    assert lines[3].startswith(f"| {first} (plain decoding) | poor | 4 | 0.185 (0.1")


def test_csv_has_numbers_and_latex_a_tabular(command):
    trial = by_name(command("runs", "--format", "csv"))["trial"]
    assert float(trial["test_cer_low"]) < float(trial["test_cer"]) == 0.052 < float(trial["test_cer_high"])
    assert trial["kind"] == "experiment"
    assert r"main (plain decoding) & poor & 4 & 0.185 (" in command("runs", "main", "trial", "--format", "latex")


def test_settings_that_have_not_run_get_no_scores(command):
    edit("params.yaml", "poor", "=unheard")
    workspace = by_name(command("runs", "--format", "csv"))["workspace"]
    assert [workspace[key] for key in ("train.quality", "test_cer", "notes")] == ["'=unheard", "", "stale"]
    assert "A dash (–) means" in command("runs")


def test_runs_on_another_test_set_get_another_letter(command):
    write_results(missing(1)[:9])
    letters = {name: row["test_set"] for name, row in by_name(command("runs", "--format", "csv")).items()}
    assert (letters.pop("workspace"), set(letters.values())) == ("A", {"B"})
    assert "Do not compare them" in command("runs")


def test_a_repository_without_runs_says_how_to_make_one(command):
    shutil.rmtree("../.git")
    shutil.rmtree("reports")
    shell("git", "init", "-q")
    with pytest.raises(SystemExit, match="no run with scores yet"):
        command("runs")


def test_runs_and_compare_name_the_plugin_with_its_settings_and_metrics(command):
    edit("params.yaml", "train:", "plugin:\n  path: idea.py\n  weight: 0.3\ntrain:")
    edit("prepared/good/metrics.json", '"clips": 20,', '"clips": 20, "tone_er": 0.25,')
    shell("dvc", "exp", "run", "-n", "idea", "-S", "train.quality=good", "-f")
    idea, trial = map(by_name(command("runs", "--format", "csv")).get, ["idea", "trial"])
    assert (idea["plugin.path"], idea["plugin.weight"], idea["test_tone_er"]) == ("idea.py", "0.3", "0.25")
    assert (trial["plugin.path"], trial["test_tone_er"]) == ("none", "")
    compared = command("compare", "HEAD", "idea").replace("\\", "")
    assert "The plugin of idea is `idea.py`, with `weight: 0.3`." in compared
    assert "| tone_er | – | 0.250 |" in compared


def test_a_setting_that_is_gone_is_no_difference(command):
    edit("params.yaml", "train:", "evaluate: {lm_order: 6}\ntrain:")
    assert "lm_order" not in command("runs", "main", "workspace") + command("compare", "main")
