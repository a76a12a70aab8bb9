"""The real DVC, driven as a reviewer would, on a copy of this repository with tiny models."""

import json
import re
import shutil
import subprocess

import pytest

from allograph.core.stages import STAGES
from allograph.settings.params import default_params
from tests import tiny
from tests.reporting.shell import commit, shell, start_repository
from tests.workspace import ROOT

pytestmark = pytest.mark.slow


def ran(output):
    """Of the seven. `sources` runs every time."""
    return tuple(stage for stage in STAGES if f"Running stage '{stage}'" in output)


def metrics(folder):
    return json.loads((folder / "reports/metrics.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def first_run(tmp_path_factory, pretrained):
    """A committed run on a small version of the demo. The tests share its run cache."""
    folder = tmp_path_factory.mktemp("dvc") / "repository"
    for name in ("allograph", "corpora", "stages"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("dvc.yaml", "requirements.txt", ".gitignore", ".dvcignore"):
        shutil.copy(ROOT / name, folder)
    shutil.copytree(pretrained("wav2vec2"), folder / "models/tiny")
    params = default_params().replace("openai/whisper-base", "models/tiny")
    params = re.sub(r"(train|valid|test)_clips:", r"\1_clips: 8", params).replace("epochs: auto", "epochs: 2")
    (folder / "params.yaml").write_text(params, encoding="utf-8")
    start_repository(folder)
    shell("dvc", "init", cwd=folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ALLOGRAPH_CACHE", str(folder / ".cache"))
        assert ran(shell("dvc", "repro", cwd=folder)) == tuple(STAGES)
    commit(folder)
    return folder


@pytest.fixture
def repository(first_run, monkeypatch, own_cache):
    monkeypatch.delenv("ALLOGRAPH_CACHE")
    if shell("git", "status", "--porcelain", "-uno", cwd=first_run):
        shell("git", "reset", "-q", "--hard", cwd=first_run)
        shell("dvc", "checkout", "--force", cwd=first_run)
    return first_run


def test_nothing_reruns_and_the_report_says_that_the_speech_is_synthetic(repository):
    assert ran(shell("dvc", "repro", cwd=repository)) == ()
    report = (repository / "reports/report.md").read_text(encoding="utf-8")
    assert "synthetic" in report
    assert "-S corpus=" in report
    plots = json.loads(shell("dvc", "plots", "show", "--json", cwd=repository))
    assert {"Loss", "Validation error"} <= set(plots["data"])
    assert shell("git", "status", "--porcelain", cwd=repository) == ""


def test_a_clone_without_the_model_trains_nothing(repository, tmp_path):
    shell("git", "clone", "-q", repository, tmp_path / "clone")
    shutil.copytree(repository / ".dvc/cache", tmp_path / "clone/.dvc/cache")
    shell("dvc", "checkout", cwd=tmp_path / "clone")
    assert ran(shell("dvc", "repro", cwd=tmp_path / "clone")) == ()


def test_a_temporary_experiment_finds_the_recordings_and_leaves_nothing_of_them_in_git(repository):
    corpus = tiny.save_corpus(repository / "fieldwork/tones")
    (corpus / "test0.wav").rename(corpus / "sentinel-file.wav")
    table = (corpus / "manifest.tsv").read_text(encoding="utf-8").replace("test0.wav", "sentinel-file.wav")
    header, *rows = (line.split("\t") for line in table.splitlines())
    for row in rows:
        row[header.index("text")] += " sentinelword"
        row[header.index("speaker")] += " Sentinel Person"
    lines = ["\t".join(row) for row in [header, *rows, ["sentinel-missing.wav", *rows[0][1:]]]]
    (corpus / "manifest.tsv").write_text("\n".join(lines), encoding="utf-8")
    (repository / "corpora/mine.yaml").write_text("path: ../fieldwork/tones/manifest.tsv\n")
    shell("git", "add", "corpora", cwd=repository)

    before, cached = metrics(repository), len(list(repository.glob(".cache/features/*/*/*.*")))
    mine = ["-S", "corpus=corpora/mine.yaml"]
    assert ran(shell("dvc", "exp", "run", "--temp", "-n", "tones", *mine, cwd=repository)) == tuple(STAGES)
    assert metrics(repository) == before
    assert len(list(repository.glob(".cache/features/*/*/*.*"))) > cached
    assert re.search(r"synthetic +True +False", shell("dvc", "metrics", "diff", "HEAD", "tones", cwd=repository))
    assert ran(shell("dvc", "exp", "run", *mine, cwd=repository)) == ("report",)
    assert "sentinelword" in (repository / "reports/report.html").read_text(encoding="utf-8")

    shell("git", "add", "-A", cwd=repository)
    objects = subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=repository)
    assert re.findall(rb"(?i).{0,60}sentinel(?:word|-file|-missing| person).{0,60}", objects) == []
    assert (corpus / "sentinel-file.wav").read_bytes()[:400] not in objects
    # DVC notes its own folder in a stash, which it drops after the run and never pushes.
    reachable = subprocess.check_output(["git", "rev-list", "--objects", "--no-object-names", "--all"], cwd=repository)
    kept = subprocess.check_output(["git", "cat-file", "--batch"], input=reachable, cwd=repository)
    assert str(repository).encode() not in kept

    (corpus / "manifest.tsv").write_text("\n".join(lines[:-2]), encoding="utf-8")
    assert ran(shell("dvc", "repro", "download", cwd=repository)) == ("download",)


def test_a_new_script_spares_the_audio_going_back_does_not_train_and_a_bare_clone_sees_the_difference(
    repository, tmp_path
):
    before = metrics(repository)
    rerun = ran(shell("dvc", "exp", "run", "-S", "script=ipa", cwd=repository))
    assert rerun == ("convert", "vocab", "train", "evaluate", "report")
    commit(repository)
    shell("git", "clone", "-q", repository, tmp_path / "clone")
    assert ran(shell("dvc", "exp", "run", "-S", "script=native", cwd=repository)) == ("report",)
    assert metrics(repository) == before
    shell("git", "reset", "-q", "--soft", "HEAD^", cwd=repository)

    changes = json.loads(shell("dvc", "metrics", "diff", "HEAD^", "HEAD", "--json", cwd=tmp_path / "clone"))
    assert not list(tmp_path.glob("clone/.dvc/cache/files/*"))
    assert changes["reports/scores.json"]["script"] == {"old": "native", "new": "ipa"}
    assert changes.keys() == {"reports/scores.json"}
    assert "test.fingerprint" in changes["reports/scores.json"]


def test_an_edit_that_changes_no_result_stops_at_its_stage_and_an_edited_model_retrains(repository):
    for name in ("corpus/splitting/splits.py", "reporting/wording.py"):
        with (repository / "allograph" / name).open("a", encoding="utf-8") as file:
            file.write("# An edit.\n")
    assert ran(shell("dvc", "repro", cwd=repository)) == ("download", "report")
    with (repository / "models/tiny/config.json").open("a", encoding="utf-8") as file:
        file.write("\n")
    shell("dvc", "repro", "sources", cwd=repository)
    assert json.loads(shell("dvc", "status", "--json", cwd=repository)).keys() == {"sources", "train"}
