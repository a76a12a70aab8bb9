"""Reviewing and sharing, as in docs/experiments.md, on the real pipeline, with a tiny model."""

import shutil
from pathlib import Path

import pytest
import yaml

from allograph.settings.params import Params
from tests.reporting.shell import commit, shell, start_repository

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_second_clone_can_review_with_git_alone_and_retrains_nothing_after_a_pull(tmp_path, tone_corpus, pretrained):
    first, second = tmp_path / "first", tmp_path / "second"
    for folder in ("allograph", "corpora", "stages"):
        shutil.copytree(ROOT / folder, first / folder)
    for file in ("dvc.yaml", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / file, first)
    (first / "requirements.txt").touch()
    params = Params().model_dump()
    params |= {"corpus": str(tone_corpus), "model": str(pretrained("wav2vec2"))}
    params["train"] |= {"method": "probe", "epochs": 1}
    (first / "params.yaml").write_text(yaml.safe_dump(params), encoding="utf-8")
    start_repository(first)
    for command in (["init"], ["remote", "add", "-d", "shared", str(tmp_path / "store")], ["repro"], ["push"]):
        shell("dvc", *command, cwd=first)
    commit(first)

    shell("git", "clone", "-q", first, second)
    assert "Verdict on test" in shell("allograph", "compare", "HEAD", "HEAD", "--fail-if-stale", cwd=second)
    assert not (second / "reports/report.html").exists()

    shell("dvc", "pull", cwd=second)
    assert shell("dvc", "repro", cwd=second).count("didn't change, skipping") == 7
    assert (second / "reports/report.html").read_bytes() == (first / "reports/report.html").read_bytes()
    assert shell("git", "status", "--porcelain", cwd=second) == ""
