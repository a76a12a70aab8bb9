"""A repository as `init` writes it, in the current folder, without the seconds that DVC takes to start."""

import json
import subprocess
from pathlib import Path

from allograph.project.repository import repository_files
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from stages import sources


def put(name, content="mine"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], text=True)


def start(folder, monkeypatch):
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name, content in repository_files().items():
        put(name, content)
    Path(".dvc").mkdir()
    git("init", "-q")


def watch(**settings):
    """Run the `sources` stage. Gives what it recorded, by stage."""
    sources.main(Run(Params.model_validate(settings), Paths()))
    return {path.stem: json.loads(path.read_bytes()) for path in Path("fingerprints").iterdir()}
