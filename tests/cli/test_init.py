"""`allograph init`, from copies installed outside the checkout."""

import json
import os
import posixpath
import re
import shutil
import site
import subprocess
import sys
import venv
from types import SimpleNamespace

import pytest

from allograph.cli import main
from allograph.project.repository import repository_files
from tests.reporting.shell import commit, shell, start_repository
from tests.workspace import ROOT


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    for name in ("allograph", "corpora", "stages", "studies", "docs", "tools", ".github"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns(".runs", "__pycache__"))
    rules = (".dvcignore", ".gitignore", ".gitattributes")
    for name in ("dvc.yaml", "requirements.txt", "pyproject.toml", "README.md", "LICENSE", *rules):
        shutil.copy(ROOT / name, folder)
    start_repository(folder)
    commit(folder)
    return folder


class Environment:
    """A new environment that borrows this one's other libraries, which take minutes to install."""

    def __init__(self, folder):
        venv.create(folder)
        self.packages = next(folder.glob("lib/python*/site-packages"))
        (self.packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
        self.variables = os.environ | {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}
        self.variables |= {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        self.variables.pop("PYTHONPATH", None)
        self.folder = folder

    def __call__(self, *command, cwd=None):
        done = subprocess.run(
            command, cwd=cwd or self.folder, env=self.variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(self, what):
        self("python", "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", what)
        assert str(self.packages) in self("python", "-c", "import allograph; print(allograph.__file__)")


@pytest.mark.slow
def test_a_wheel_makes_a_repository_that_runs_and_reruns_after_an_upgrade(source, tmp_path, pretrained):
    shell(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=source)
    run, folder, wheel = Environment(tmp_path / "env"), tmp_path / "my research", next(tmp_path.glob("*.whl"))
    run.install(wheel)
    run("allograph", "init", folder)
    assert run("git", "status", "--porcelain", cwd=folder) == ""
    assert (folder / (folder / "requirements.txt").read_text().split()[0]).read_bytes() == wheel.read_bytes()
    assert str(tmp_path) not in run("git", "log", "-p", cwd=folder)
    for name, content in repository_files().items():
        assert name == "requirements.txt" or (folder / name).read_bytes() == content

    params = (folder / "params.yaml").read_text().replace("openai/whisper-base", str(pretrained("wav2vec2")))
    params = re.sub(r"(train|valid|test)_clips:", r"\1_clips: 6", params).replace("epochs: auto", "epochs: 1")
    (folder / "params.yaml").write_text(params)
    assert run("dvc", "repro", cwd=folder).count("Running stage") == 8
    commit(folder)
    run("allograph", "compare", "HEAD", "HEAD", "--fail-if-stale", cwd=folder)
    assert run("dvc", "repro", cwd=folder).count("didn't change, skipping") == 7

    (run.packages / "allograph/version.py").write_text('__version__ = "99.0"\n')
    run("dvc", "repro", "sources", cwd=folder)
    assert len(json.loads(run("dvc", "status", "--json", cwd=folder))) == 8


@pytest.mark.parametrize(
    ("origin", "line"),
    [
        (
            {"url": "https://example.invalid/a", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "allograph @ git+https://example.invalid/a@abc",
        ),
        ({"url": "https://example.invalid/a.whl"}, "allograph @ https://example.invalid/a.whl"),
        ({"url": "file:///home/me/gone.whl"}, "# Add the wheel"),
        ({"url": "file:///home/me/clone", "vcs_info": {"vcs": "git", "commit_id": "abc"}}, "# Add the wheel"),
    ],
)
def test_the_requirements_name_only_what_another_machine_can_reach(origin, line, monkeypatch):
    installed = SimpleNamespace(read_text=lambda _: json.dumps(origin))
    monkeypatch.setattr("importlib.metadata.distribution", lambda _: installed)
    requirements = repository_files()["requirements.txt"].decode()
    assert requirements.startswith(line)
    assert "/home/me" not in requirements


def test_the_manual_that_is_copied_has_no_broken_link_and_speaks_of_nothing_that_stays_behind():
    files = {name: content.decode(errors="replace") for name, content in repository_files().items()}
    pages = {name: text for name, text in files.items() if name.endswith((".md", ".yml"))}
    anchors = {
        name: {""} | set(map(anchor, re.findall("^#+ (.*)", text, re.MULTILINE))) for name, text in files.items()
    }
    faults = []
    for name, text in pages.items():
        faults += [(name, found) for found in re.findall(r"make (?:test|quick|bench|generated)|benchmarks[./]", text)]
        for path, place in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = posixpath.normpath(posixpath.join(posixpath.dirname(name), path)) if path else name
            if place not in anchors.get(target, ()):
                faults.append((name, f"{path}#{place}"))
    assert faults == []


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def test_line_endings_survive_a_checkout_on_windows(tmp_path):
    (tmp_path / "origin").mkdir()
    files = {".gitattributes": repository_files()[".gitattributes"], "a.py": b"1\n2\n", "b.tsv": b"1\r\n2\r\n"}
    for name, content in files.items():
        (tmp_path / "origin" / name).write_bytes(content)
    start_repository(tmp_path / "origin")
    shell("git", "config", "core.autocrlf", "true", cwd=tmp_path / "origin")
    commit(tmp_path / "origin")
    shell("git", "clone", "-q", "-c", "core.autocrlf=true", "origin", "clone", cwd=tmp_path)
    assert {name: (tmp_path / "clone" / name).read_bytes() for name in files} == files


def test_a_users_files_are_neither_changed_nor_committed(tmp_path):
    own = {"README.md": "mine", ".gitignore": "*.log", "notes.txt": "private", "data/a.wav": "audio"}
    (tmp_path / "data").mkdir()
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    assert main(["init", str(tmp_path)]) == main(["init", str(tmp_path)]) == 0
    assert {name: (tmp_path / name).read_text() for name in own} == own
    tracked = shell("git", "ls-files", cwd=tmp_path).split()
    assert "dvc.yaml" in tracked
    assert not own.keys() & tracked
    assert "data" not in shell("git", "status", "--porcelain", cwd=tmp_path)


def test_a_users_own_pipeline_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "params.yaml").write_text("mine: 1")
    with pytest.raises(SystemExit, match=r"already has its own params\.yaml"):
        main(["init", str(tmp_path)])
    assert [path.name for path in tmp_path.iterdir()] == ["params.yaml"]
