import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from dvc.exceptions import DvcException
from dvc.repo import Repo

from allograph.cli import main
from allograph.core.errors import UserError
from allograph.core.outputs import writing
from tests.project.kit import git, put, watch
from tests.release.kept import unpack
from tests.workspace import ROOT

THEIRS = [
    *("data/audio/story.wav", "data/text/notes.txt", "data/train/wav.scp", "data/train/metadata.jsonl"),
    *("data/corpus/clips/common_voice_cs_1.mp3", "data/corpus/deep/er/a.eaf", "data/vocab/words.csv"),
    *("data/model/notes.docx", "data/eval/text"),
]
ALSO_THEIRS = ["data/corpus/manifest.jsonl", "data/model/config.json", "reports/report.md", "reports/figures/mine.png"]


def tick():
    """File systems count time in steps of some milliseconds."""
    time.sleep(0.02)


@pytest.mark.parametrize("name", THEIRS + ALSO_THEIRS)
def test_a_file_of_the_users_in_any_output_stops_the_pipeline(name):
    put("data/elsewhere/a.wav")
    put("reports/paper.tex")
    put("data/audio/.DS_Store")
    watch()
    put(name)
    with pytest.raises(UserError, match=f"\n  {name}\nMove"):
        watch()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"model": "data/model"}, "model points into data/model.*allograph keep"),
        ({"model": "./data/model/encoder"}, "allograph keep"),
        ({"train": {"start_from": "link"}}, "-S train.start_from=models/NAME"),
        ({"corpus": "data/train"}, "recordings/"),
        ({"corpus": "corpora/mine.yaml"}, "corpus points into data/corpus"),
        ({"train": {"lm_text": "data/text/more.txt"}}, "train.lm_text points into data/text"),
    ],
)
def test_a_setting_may_not_lead_into_an_output(settings, advice):
    Path("link").symlink_to("data/model")
    put("corpora/mine.yaml", "path: ../data/corpus")
    with pytest.raises(UserError, match=advice):
        watch(**settings)


def test_what_a_failed_stage_left_is_ours_and_what_came_before_or_after_is_not():
    moved = put("old.txt")
    tick()
    with pytest.raises(RuntimeError), writing("train"):
        put("data/model/half.safetensors")
        raise RuntimeError
    watch()
    tick()
    moved.rename("data/model/old.txt")
    with pytest.raises(UserError, match=r"these:\n  data/model/old.txt\nMove"):
        watch()


@pytest.mark.slow
def test_what_a_killed_stage_left_is_ours(monkeypatch):
    script = "from allograph.core.outputs import *\nwith writing('download'):\n"
    script += "    import time; time.sleep(1.2); Path('data/corpus/a.wav').touch(); os.kill(os.getpid(), 9)"
    Path("data/corpus").mkdir(parents=True)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode != 0
    assert Path("data/corpus/a.wav").exists()
    watch()


def test_a_stage_says_what_dvc_would_not_store(capsys):
    with writing("evaluate"):
        put("data/eval/metrics.json")
        put("data/eval/attention.png")
    assert capsys.readouterr().err.endswith(".dvcignore: !/data/eval/attention.png\n")


@pytest.mark.slow
def test_outputs_that_dvc_or_git_brought_are_ours(repository):
    unpack("outputs", repository)
    put("reports/report.html")
    shutil.rmtree(".dvc")
    stages = yaml.safe_load(Path("dvc.yaml").read_bytes())["stages"]
    del stages["sources"]
    for stage in stages.values():
        stage.update(deps=[], params=[])
    pipeline = Path("dvc.yaml").read_bytes()
    put("dvc.yaml", yaml.safe_dump({"stages": stages}))
    with Repo.init() as dvc:
        dvc.commit(force=True)
    put("dvc.yaml", pipeline)
    assert "nfiles: 13" in Path("dvc.lock").read_text(), ".dvcignore hides some of data/corpus"
    watch()
    for absent in ("dvc.lock", ".dvc/cache", "data/model/README.md"):
        Path(absent).rename("aside")
        watch()
        Path("aside").rename(absent)
    put("reports/figures/mine.png")
    put("data/audio/story.wav", Path("tones/test0.wav").read_bytes())
    with pytest.raises(UserError, match=r"these:\n  data/audio/story.wav\n  reports/figures/mine.png\nMove"):
        watch()


@pytest.mark.slow
def test_the_checkout_that_starts_an_experiment_spares_the_users_files(tmp_path, monkeypatch, capfd):
    assert main(["init", str(tmp_path / "new")]) == 0
    monkeypatch.chdir(tmp_path / "new")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for who in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{who}_NAME", "Test")
        monkeypatch.setenv(f"GIT_{who}_EMAIL", "test@example.invalid")
    files = [put(name) for name in THEIRS]
    with Repo() as dvc, suppress(DvcException):
        dvc.experiments.run(params=["seed=1"])
    assert "no stage is known to have written these" in capfd.readouterr().err
    assert [file for file in files if not file.exists()] == []


@pytest.mark.parametrize("corpus", ["field [1]", "field [1]/m.tsv", "corpora/here.yaml", "corpora/there.yaml"])
def test_git_ignores_recordings_wherever_they_lie(corpus):
    put("corpora/there.yaml", "path: ../field [1]")
    put("corpora/here.yaml", "path: .")
    git("add", "-A")
    folder = "corpora" if corpus == "corpora/here.yaml" else "field [1]"
    put(f"{folder}/m.tsv", "path\ttext\nsub/a.wav\thello there\n")
    put(f"{folder}/sub/a.wav")
    put("corpora/new.yaml")
    watch(corpus=corpus)
    added = git("add", "-An")
    assert "a.wav" not in added
    assert "new.yaml" in added
    assert git("diff", "--name-only") == ""
