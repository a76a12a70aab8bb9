"""The command with the real DVC, in a repository of the first release, with stand-ins for the stages."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from dvc.repo import Repo

from allograph.cli import main
from tests.study.made import card
from tests.study.repositories import lines_of, published_bytes, released_repository, started
from tests.workspace import ROOT

pytestmark = pytest.mark.slow
REPORT = Path("reports/studies/trial")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.chdir(released_repository(tmp_path / "a repository"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setattr("allograph.study.report.languages.scatter_section", lambda _: [])
    return Path.cwd()


def stages_run(command, capsys, status=0):
    capsys.readouterr()
    assert main(command) == status
    return [label.split()[0] for label in started(capsys.readouterr().err)]


def test_a_study_goes_on_past_failed_rows_and_later_runs_only_what_is_new(repository, capsys):
    root = repository.parent / "it's ${here}"
    shutil.copytree("released/tones", root / "tones")
    rows = ["no", {"lang": "no", "name": "gone", "corpus": "{root}/gone"}]
    command = ["study", str(card(Path("studies"), rows, corpus={"path": "{root}/tones"}))]
    with pytest.raises(SystemExit, match="--corpus-root DIR"):
        main(command)
    command += ["--corpus-root", str(root)]

    assert main([*command, "--dry-run"]) == 0
    listed = capsys.readouterr().out
    assert "  train no, seed 0\n" in listed
    assert f"  gone: {root / 'gone'} does not exist." in listed
    assert not Path("studies/.runs").exists()

    assert len(stages_run([*command, "--pages"], capsys, status=1)) == 7
    assert len(list(Path("studies/.runs/trial").glob("report/*/reports/report.md"))) == 1
    finished, failed = lines_of(REPORT / "results.csv")
    released = json.loads(Path("released/data/eval/metrics.json").read_bytes())["test"]
    assert (float(finished["cer"]), finished["cer_final"]) == (released["cer"], "")
    assert (failed["status"], failed["error"]) == ("failed", "The corpus is missing.")

    card(Path("studies"), [{"lang": "no", "script": "roman"}, "no"], corpus={"path": "{root}/tones"})
    assert stages_run(command, capsys) == ["convert", "evaluate", "train", "vocab"]
    assert lines_of(REPORT / "results.csv")[1] == finished
    first, second = Path("studies/.runs/trial").glob("train/*/data/model/encoder/model.safetensors")
    assert first.samefile(second)

    subprocess.run(["git", "init", "-q"], check=True)
    untracked = subprocess.run(["git", "status", "-uall", "--porcelain"], capture_output=True, text=True, check=True)
    assert "reports/studies/trial/metrics.json" in untracked.stdout
    assert ".runs" not in untracked.stdout
    with Repo() as own:
        assert {stage.path for stage in own.index.stages} == {str(repository / "dvc.yaml")}
        assert own.metrics.show()[""]["data"]["reports/studies/trial/metrics.json"]["data"]["runs_failed"] == 0


def test_an_edit_behind_a_card_a_manifest_a_link_or_a_local_model_is_noticed(repository, capsys):
    tones, corpus = repository / "released/tones", repository.parent / "corpus"
    corpus.mkdir()
    (corpus / "clips").symlink_to(tones)
    (corpus / "list.tsv").write_text("path\ttext\nclips/train0.wav\tab\n", encoding="utf-8")
    Path("corpora/own.yaml").write_text(f"path: {corpus / 'list.tsv'}", encoding="utf-8")
    command = ["study", str(card(Path("studies"), ["de"], corpus="corpora/own.yaml", models=["released/tiny-whisper"]))]
    assert len(stages_run(command, capsys)) == 6
    assert stages_run(command, capsys) == []

    # The stand-ins write the same again, so the stages after them are rightly left alone.
    (corpus / "list.tsv").write_text("path\ttext\nclips/train0.wav\tcorrected\n", encoding="utf-8")
    assert stages_run(command, capsys) == ["download"]
    shutil.copy(tones / "train1.wav", tones / "train0.wav")
    assert stages_run(command, capsys) == ["download"]
    Path("released/tiny-whisper/model.safetensors").write_bytes(b"other weights")
    assert stages_run(command, capsys) == ["train"]

    (lock,) = Path("studies/.runs/trial").glob("vocab/*/dvc.lock")
    lock.write_bytes(lock.read_bytes().partition(b"md5:")[0] + b"md")
    assert stages_run(command, capsys) == ["vocab"]


def test_a_failure_leaves_no_old_result_and_its_message_stays_out_of_git(repository, capsys):
    command = ["study", str(card(Path("studies"), ["de"], corpus="corpora/demo.yaml"))]
    assert main(command) == 0
    with Path("stages/train.py").open("a", encoding="utf-8") as code:
        code.write("\n")
    Path("fail-train").write_text("/home/sentinel/sentinel.wav, spoken by Sentinel", encoding="utf-8")
    capsys.readouterr()
    assert main(command) == 1
    assert capsys.readouterr().err.endswith("spoken by Sentinel\n")
    (line,) = lines_of(REPORT / "results.csv")
    assert (line["cer"], line["error"]) == ("", "train failed with exit status 1.")
    assert b"sentinel" not in published_bytes(REPORT).lower()

    Path("stages/train.py").write_text("", encoding="utf-8")
    assert main(command) == 1
    assert "a file that dvc.yaml lists for it is missing" in lines_of(REPORT / "results.csv")[0]["error"]


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_an_interrupted_study_leaves_nothing_running_and_continues(repository, capsys, ending, status):
    command = ["study", str(card(Path("studies"), ["de"], corpus="corpora/demo.yaml"))]
    Path("wait-convert").touch()
    # What a script starts in the background ignores Ctrl-C, and passes that on to its children.
    as_in_a_terminal = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([sys.executable, "-m", "allograph", *command], **as_in_a_terminal) as process:
        try:
            while not any(repository.glob("waiting-*")):
                assert process.poll() is None
                time.sleep(0.1)
            with pytest.raises(SystemExit, match="already running"):
                main(command)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            os.kill(process.pid, ending)
        assert process.wait(60) == status
    deadline = time.monotonic() + 30
    while any(member.is_running() and member.status() != "zombie" for member in family):
        assert time.monotonic() < deadline
        time.sleep(0.1)

    Path("wait-convert").unlink()
    assert stages_run(command, capsys) == ["convert", "evaluate", "preprocess", "train", "vocab"]
