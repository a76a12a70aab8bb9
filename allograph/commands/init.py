"""`allograph init`: a research repository that uses the installed library."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from allograph.commands.init_files import IGNORED, repository_files
from allograph.console import say, warn
from allograph.errors import UserError
from allograph.storage import write_text

# The pipeline cannot work around a user's own file of one of these names.
_ESSENTIAL = ("dvc.yaml", "params.yaml", "stages/", "corpora/demo.yaml", "allograph.version")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="new or existing; no file in it is overwritten")


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if not shutil.which("git"):
        raise UserError("git is not installed, and DVC needs it. Install git, then run this again.")
    files = repository_files()
    for place in sorted({parent for name in files for parent in (folder / name).parents}):
        if place.exists() and not place.is_dir():
            raise UserError(f"{place} is a file, where a folder is needed. Move it, or name another folder.")
    present = [name for name in files if os.path.lexists(folder / name)]
    different = [name for name in present if not _holds(folder / name, files[name])]
    if clashes := [name for name in different if name.startswith(_ESSENTIAL)]:
        raise UserError(
            f"{folder} already has its own {', '.join(clashes)}, and nothing was changed. Move those away, "
            "or name another folder."
        )

    for name in files.keys() - present:
        write_text(folder / name, files[name])
    ours = [name for name in files if name not in different]
    if not (folder / ".git").exists():
        _call(folder, "git", "init", "--quiet", "--initial-branch=main")
    if not (folder / ".dvc").exists():
        _call(folder, sys.executable, "-m", "dvc", "init", "--quiet")
        for option in ("core.analytics", "core.check_update"):
            _call(folder, sys.executable, "-m", "dvc", "config", option, "false")
        ours += [".dvc/config", ".dvc/.gitignore"]
    for name in different:
        warn(f"Your own {name} is kept." + (f" Add these lines to it: {' '.join(IGNORED)}" * (name == ".gitignore")))
    if ".gitignore" in different:
        _ignore_locally(folder)
    _commit(folder, ours)
    say(f"Created a research repository. Next:\n\n  cd {shlex.quote(str(folder))}\n  dvc repro")
    return 0


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _call(folder: Path, *command: str, check: bool = True) -> str:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if check and done.returncode:
        cause = (done.stderr or done.stdout).strip()
        raise UserError(f"`{shlex.join(command[:4])}` failed in {folder}: {cause}\nPut that right, and run this again.")
    return done.stdout.strip()


def _ignore_locally(folder: Path) -> None:
    """Until the user adds the rules, this keeps experiments from committing recordings under data/."""
    path = folder / _call(folder, "git", "rev-parse", "--git-path", "info/exclude")
    before = path.read_text(encoding="utf-8").splitlines() if path.is_file() else []
    write_text(path, "\n".join([*before, *(rule for rule in IGNORED if rule not in before), ""]))


def _commit(folder: Path, names: list[str]) -> None:
    """Only our own files: nothing of the user's is staged or committed."""
    _call(folder, "git", "add", "--force", "--", *names)
    if not _call(folder, "git", "diff", "--cached", "--name-only", "--", *names):
        return
    identity = []
    for key, stand_in in (("user.name", "allograph"), ("user.email", "allograph@localhost")):
        if not _call(folder, "git", "config", key, check=False):
            identity += ["-c", f"{key}={stand_in}"]
            warn(f"git has no {key}, which `dvc exp run` needs. Set it with `git config --global {key} ...`.")
    _call(folder, "git", *identity, "commit", "--quiet", "-m", "Start an allograph research repository", "--", *names)
