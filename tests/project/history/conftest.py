import os
import shutil
import sys
from pathlib import Path

import pytest
from dvc.cli import main as dvc

from allograph.cli import main
from tests.project.history.project import FILES, missing, write_results
from tests.reporting.shell import commit, shell, start_repository


@pytest.fixture(scope="session")
def original(tmp_path_factory):
    """A project in a subfolder of its repository, run by the real DVC, with one experiment and no cache left."""
    top = tmp_path_factory.mktemp("repository")
    project = top / "my project"
    for name, content in FILES.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(content, encoding="utf-8")
    write_results(missing(6), project / "prepared/poor", resolved={"layers": 4, "dropout": 0.1}, quality="poor")
    write_results(missing(1), project / "prepared/good", resolved={"layers": 6, "dropout": 0.1}, quality="good")
    start_repository(top)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(project)
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        assert dvc(["init", "--subdir"]) == dvc(["repro"]) == 0
        commit(top)
        assert dvc(["exp", "run", "-n", "trial", "-S", "train.quality=good"]) == 0
    shell("git", "reset", "-q", "--hard", cwd=top)
    for folder in (".dvc/cache", ".dvc/tmp", "data"):
        shutil.rmtree(project / folder)
    return project


@pytest.fixture
def command(original, tmp_path, monkeypatch, capsys):
    """Runs allograph in a copy of the project."""
    monkeypatch.chdir(shutil.copytree(original.parent, tmp_path / "copy") / original.name)

    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr().out

    return run
