import json
import os
import sys
from pathlib import Path

import pytest
from dvc.cli import main as dvc

from allograph.core.errors import UserError
from allograph.core.stages import STAGES
from allograph.project.repository import create_repository
from tests.project.kit import git, put, watch
from tests.release.kept import unpack

pytestmark = pytest.mark.usefixtures("repository")

PLANTED = [
    *("data/audio/story.wav", "data/text/notes.txt", "data/train/wav.scp", "data/train/metadata.jsonl"),
    *("data/corpus/deep/er/a.eaf", "data/vocab/words.csv", "data/eval/text", "data/eval/mine.json"),
    *("data/model/speakers.json", "data/model/notes.docx", "data/model/encoder/mine.txt", "data/model/base/mine.txt"),
    *("data/corpus/clips/a-0123456789.eaf", "data/corpus/clips/interview-1710496800.wav", "reports/figures/mine.png"),
]

# Writes each output with the settings as its content, in the hundredth of the time that the real stage takes.
STAND_IN = """
import pathlib
for path in map(pathlib.Path, {outputs}):
    path = path if path.suffix else path / "ours.bin"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text('{{"seed": %d}}' % pathlib.Path("params.yaml").read_text().count("seed: 1"))
"""


@pytest.mark.slow
def test_no_dvc_command_deletes_a_file_of_the_users_or_a_corpus_added_to_dvc(tmp_path, monkeypatch, caplog):
    create_repository(tmp_path / "new")
    monkeypatch.chdir(tmp_path / "new")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.invalid")
    for stage in STAGES.values():
        put(stage.script, STAND_IN.format(outputs=stage.writes))
    put("stages/sources.py", STAND_IN.format(outputs=[str(stage.fingerprint) for stage in STAGES.values()]))
    corrected = put("recordings/done/story.eaf", "draft")
    assert dvc(["add", "recordings/done"]) == dvc(["remote", "add", "-d", "shared", str(tmp_path / "remote")]) == 0
    git("add", "-A")
    git("commit", "-qm", "Start")
    files = [put(name) for name in PLANTED] + [put(corrected)]
    for command in (
        *("exp run -n first", "exp run -S seed=1", "exp apply first", "repro -f -s train download"),
        *("repro -f --downstream convert", "commit -f", "push", "checkout --force", "pull --force"),
    ):
        assert dvc(command.split()) == 0, command
        assert [file for file in files if not file.is_file() or file.read_text() != "mine"] == [], command
    assert "No file hash info" not in caplog.text
    assert b"mine" in {path.read_bytes() for path in (tmp_path / "remote").rglob("*") if path.is_file()}
    assert json.loads(Path("data/model/allograph.json").read_bytes()) == {"seed": 0}


@pytest.mark.parametrize("name", ["data/corpus/manifest.jsonl", "data/model/config.json", "reports/report.md"])
def test_a_namesake_of_an_output_stops_the_pipeline_until_its_stage_has_run_here(name):
    for other in PLANTED:
        put(other)
    watch()
    put(name)
    with pytest.raises(UserError, match=f"these:\n  {name}\nMove"):
        watch()
    put(next(stage.mark for stage in STAGES.values() if name in stage.writes))
    watch()


def test_outputs_are_ours_once_the_pipeline_has_run_to_its_end():
    put("data/model/config.json")
    put(STAGES["report"].mark)
    watch()


def test_outputs_that_dvc_lock_records_are_ours(repository):
    unpack("outputs", repository, "39a957f")
    watch()


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"model": "data/model"}, "model points into data/model.*allograph keep"),
        ({"model": "./data/model/base"}, "allograph keep"),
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


@pytest.mark.parametrize("corpus", ["field [1]", "field [1]/m.tsv", "corpora/here.yaml", "corpora/there.yaml"])
def test_git_ignores_a_corpus_and_further_text_wherever_they_lie(corpus):
    put("corpora/there.yaml", "path: ../field [1]")
    put("corpora/here.yaml", "path: .")
    git("add", "-A")
    folder = "corpora" if corpus == "corpora/here.yaml" else "field [1]"
    put(f"{folder}/m.tsv", "path\ttext\nsub/a.wav\thello there\n")
    put(f"{folder}/sub/a.wav")
    put("corpora/new.yaml")
    watch(corpus=corpus, train={"lm_text": str(put("corpora/stories.txt"))})
    added = git("add", "-An")
    assert "a.wav" not in added
    assert "stories" not in added
    assert "field" not in added
    assert "new.yaml" in added
    assert git("diff", "--name-only") == ""


def test_git_ignores_a_recording_and_its_drafts_that_no_setting_names():
    git("add", "-A")
    for name in ("interview.m4a", "interview.eaf", "interview.eaf.provenance", "ZOOM01.WAV", "a/b.TextGrid", "b.srt"):
        put(name)
    put("idea.py")
    assert git("add", "-An") == "add 'idea.py'\n"
