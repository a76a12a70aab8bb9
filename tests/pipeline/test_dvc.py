"""The real DVC and the real stages, run once: from a wheel, in an upgraded repository, on a private corpus."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from allograph.core.import_closure import closure
from allograph.core.stages import STAGES
from allograph.project.repository import repository_files
from allograph.settings.params import with_settings
from tests import tiny
from tests.release.kept import unpack
from tests.reporting.shell import commit, shell, start_repository
from tests.workspace import ROOT

pytestmark = pytest.mark.slow

NOTE_LOADED_MODULES = """
import atexit, json, os, pathlib, sys

@atexit.register
def note():
    files = {name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())}
    if "DVC_STAGE" in os.environ and "allograph.settings.run" in files and sys.argv[0].endswith(".py"):
        pathlib.Path(__file__).with_name(pathlib.Path(sys.argv[0]).stem + ".json").write_text(json.dumps(files))
"""


def ran(output):
    """Of the seven. `sources` runs every time."""
    return tuple(stage for stage in STAGES if f"Running stage '{stage}'" in output)


def save_private_corpus(folder):
    corpus = tiny.save_corpus(folder)
    (corpus / "test0.wav").rename(corpus / "sentinel-file.wav")
    table = (corpus / "manifest.tsv").read_text(encoding="utf-8").replace("test0.wav", "sentinel-file.wav")
    header, *rows = (line.split("\t") for line in table.splitlines())
    for row in rows:
        row[header.index("text")] += " sentinelword"
        row[header.index("speaker")] += " Sentinel Person"
    lines = ["\t".join(row) for row in [header, *rows, ["sentinel-missing.wav", *rows[0][1:]]]]
    (corpus / "manifest.tsv").write_text("\n".join(lines), encoding="utf-8")


@pytest.fixture(scope="module")
def run(tmp_path_factory, pretrained):
    """A temporary experiment, then the same in the workspace, committed. Tests leave it as they found it."""
    top = tmp_path_factory.mktemp("dvc")
    library, folder = top / "library", unpack("repository", top / "my research", "39a957f")
    shell(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", top, cwd=ROOT)
    with zipfile.ZipFile(next(top.glob("*.whl"))) as wheel:
        wheel.extractall(library)
    (library / "sitecustomize.py").write_text(NOTE_LOADED_MODULES)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = os.environ | {"PATH": path, "PYTHONPATH": str(library), "ALLOGRAPH_CACHE": ""}

    def call(*command, cwd=folder, status=0):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(command, cwd=cwd, env=variables, encoding="utf-8", check=False, **pipes)
        assert done.returncode == status, done.stdout
        return done.stdout

    start_repository(folder)
    commit(folder)
    refusal = call("python", "-m", "stages.sources", status=1)
    call("allograph", "init", "--upgrade")
    shutil.copytree(pretrained("whisper"), folder / "models/tiny")
    save_private_corpus(folder / "fieldwork/tones")
    (folder / "corpora/mine.yaml").write_text("path: ../fieldwork/tones/manifest.tsv\n")
    settings = {"lang": "ko", "script": "jamo", "model": "models/tiny", "train.epochs": 1, "evaluate.untrained": False}
    (folder / "params.yaml").write_bytes(with_settings((folder / "params.yaml").read_bytes(), settings))
    call("git", "add", "corpora", "params.yaml")
    call("git", "commit", "-qm", "Upgrade")

    temporary = call("dvc", "exp", "run", "--temp", "-n", "tones", "-S", "corpus=corpora/mine.yaml")
    left = [path for path in folder.glob("data/*/*") if path.is_file()]
    again = call("dvc", "exp", "run", "-S", "corpus=corpora/mine.yaml")
    commit(folder)
    return SimpleNamespace(
        call=call, folder=folder, library=library, refusal=refusal, temporary=temporary, left=left, again=again
    )


def test_an_earlier_repository_asks_for_the_upgrade_and_then_has_what_init_writes(run):
    assert re.fullmatch(r"Error: dvc.yaml was written for another .* `allograph init --upgrade`\.\n", run.refusal)
    for name, content in repository_files().items():
        assert name in ("requirements.txt", "params.yaml") or (run.folder / name).read_bytes() == content


def test_a_temporary_experiment_runs_every_stage_and_the_workspace_gets_its_outputs_from_the_cache(run):
    assert ran(run.temporary) == tuple(STAGES)
    assert run.left == []
    assert ran(run.again) == ("report",)
    assert "site-packages" not in run.temporary, "a library's warning: see `_NOISE` in console.py"


def test_each_stage_writes_the_files_that_it_declares_and_no_other(run):
    declared = [run.folder / output for stage in STAGES.values() for output in stage.writes]
    written = [path for top in ("data", "reports") for path in (run.folder / top).rglob("*") if path.is_file()]
    assert [path for path in written if not any(map(path.is_relative_to, declared))] == []


@pytest.mark.parametrize("name", ["sources", *STAGES])
def test_every_module_that_a_stage_loads_is_found_by_following_its_imports(run, name):
    modules = json.loads((run.library / f"{name}.json").read_text())
    assert ("torch" in modules) == (name in ("train", "evaluate"))
    ours = [Path(file) for module, file in modules.items() if module.startswith("allograph.") and file]
    found = closure([ROOT / f"stages/{name}.py", ROOT / "allograph/bundle.py"]).files
    assert {ROOT / file.relative_to(run.library) for file in ours} - found == set()


def test_nothing_of_the_recordings_is_in_git(run):
    def git(*arguments, **options):
        return subprocess.check_output(["git", *arguments], cwd=run.folder, **options)

    assert "sentinelword" in (run.folder / "reports/report.html").read_text(encoding="utf-8")
    objects = git("cat-file", "--batch-all-objects", "--batch")
    assert re.findall(rb"(?i).{0,60}sentinel(?:word|-file|-missing| person).{0,60}", objects) == []
    assert (run.folder / "fieldwork/tones/sentinel-file.wav").read_bytes()[:400] not in objects
    # DVC notes its own folder in a stash, which it drops after the run and never pushes.
    reachable = git("rev-list", "--objects", "--no-object-names", "--all")
    assert str(run.folder.parent).encode() not in git("cat-file", "--batch", input=reachable)


def test_a_clone_reviews_the_run_without_the_cache_and_with_it_reruns_nothing(run, tmp_path):
    shell("git", "clone", "-q", run.folder, tmp_path)
    run.call("allograph", "compare", "HEAD", "HEAD", "--fail-if-stale", cwd=tmp_path)
    changes = json.loads(shell("dvc", "metrics", "diff", "HEAD^", "HEAD", "--json", cwd=tmp_path))
    assert changes.keys() == {"reports/scores.json"}
    assert {"test.fingerprint", "test.cer_final"} <= changes["reports/scores.json"].keys()
    assert {"Loss", "Validation error"} <= {*json.loads(shell("dvc", "plots", "show", "--json", cwd=tmp_path))["data"]}
    shutil.copytree(run.folder / ".dvc/cache", tmp_path / ".dvc/cache", dirs_exist_ok=True)
    run.call("dvc", "checkout", cwd=tmp_path)
    assert ran(run.call("dvc", "repro", cwd=tmp_path)) == ()
    assert shell("git", "status", "--porcelain", cwd=tmp_path) == ""


def test_an_edit_that_changes_no_result_stops_at_its_stage(run, tmp_path):
    edited = [run.library / "allograph/settings/params.py", run.library / "allograph/bundled/stages/vocab.py"]
    originals = {file: file.read_bytes() for file in edited}
    try:
        for file, original in originals.items():
            file.write_bytes(original + b"# An edit.\n")
        assert ran(run.call("dvc", "repro")) == ("vocab", "report")
    finally:
        for file, original in originals.items():
            file.write_bytes(original)
        shell("git", "reset", "-q", "--hard", cwd=run.folder)
