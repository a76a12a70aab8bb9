"""`allograph init`: a research repository that uses the installed library."""

import argparse
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import yaml

from allograph.cli.init_files import repository_files
from allograph.cli.init_upgrade import RECORD, upgrade, write_record
from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.storage import write_bytes, write_text
from allograph.project.privacy import ignore_locally
from allograph.settings.run import Paths

# The pipeline cannot work around a user's own file of one of these names.
_ESSENTIAL = ("dvc.yaml", "params.yaml", "stages/", "corpora/demo.yaml")
_RULES = (".gitignore", ".dvcignore", ".gitattributes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, nargs="?", metavar="DIR", help="new or existing; no file of yours is overwritten"
    )
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="update what init wrote in DIR (default: here) and you have not edited, and show how the rest differs",
    )


def run(arguments: argparse.Namespace) -> int:
    if not shutil.which("git"):
        raise UserError("git is not installed, and DVC needs it. Install git, then run this again.")
    if arguments.folder is None and not arguments.upgrade:
        raise UserError("Name the folder: `allograph init my-research`, or `allograph init .` for this one.")
    folder, files = arguments.folder or Path(), repository_files()
    for place in sorted({parent for name in files for parent in (folder / name).parents}):
        if place.exists() and not place.is_dir():
            raise UserError(f"{place} is a file, where a folder is needed. Move it, or name another folder.")
    if arguments.upgrade:
        _upgrade(folder, files)
    else:
        _create(folder, files)
    return 0


def _create(folder: Path, files: dict[str, bytes]) -> None:
    present = [name for name in files if os.path.lexists(folder / name)]
    different = [name for name in present if not _holds(folder / name, files[name])]
    if clashes := [name for name in different if name.startswith(_ESSENTIAL)]:
        way_out = "Move those away, or name another folder."
        if "stages/download.py" in present:
            way_out = "To update a repository that `init` made, add --upgrade."
        raise UserError(f"{folder} already has its own {', '.join(clashes)}, and nothing was changed. {way_out}")

    for name in files.keys() - present:
        write_bytes(folder / name, files[name])
    write_record(folder, files)
    ours = [RECORD, *(name for name in files if name not in different)]
    if not (folder / ".git").exists():
        _call(folder, "git", "init", "--quiet", "--initial-branch=main")
    if not (folder / ".dvc").exists():
        _call(folder, sys.executable, "-m", "dvc", "init", "--quiet")
        write_text(folder / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        ours += [".dvc/config", ".dvc/.gitignore"]
    for name in different:
        warn(
            f"Your own {name} is kept." + (f" Add these lines to it:\n{files[name].decode()}" if name in _RULES else "")
        )
    _commit(folder, [*ours, *_make_safe(folder, files)])
    say(f"Created a research repository. Next:\n\n  cd {shlex.quote(str(folder))}\n  dvc repro")


def _upgrade(folder: Path, files: dict[str, bytes]) -> None:
    changed = upgrade(folder, files)
    if _call(folder, "git", "rev-parse", "--git-dir", check=False):
        changed += _make_safe(folder, files)
        # A temporary or queued experiment sees only the files that git knows of.
        _call(folder, "git", "update-index", "--add", "--remove", "--", *changed)
    say("Review the changes with `git diff --cached`, and commit them." if changed else "Nothing to update.")


def _make_safe(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Returns the new files that are for git."""
    if not os.path.lexists(folder / "recordings"):
        (folder / "recordings").mkdir()
    if not _holds(folder / ".gitignore", files[".gitignore"]):
        ignore_locally(folder, files[".gitignore"].decode().split())
    if os.path.lexists(folder / "dvc.lock"):
        return []
    _lock_as_empty(folder, yaml.safe_load(files["dvc.yaml"])["stages"])
    return ["dvc.lock"]


def _lock_as_empty(folder: Path, stages: dict[str, dict]) -> None:
    """Before any stage runs, `dvc exp run` deletes an output folder that dvc.lock lacks, with all that is in it."""
    listing = b"[]"
    md5 = hashlib.md5(listing, usedforsecurity=False).hexdigest() + ".dir"
    folders = [getattr(Paths, field.name).as_posix() for field in fields(Paths)]
    locked = {}
    for name, stage in stages.items():
        outputs = [output for output in stage["outs"] if output in folders]
        if outputs:
            empty = [{"path": output, "hash": "md5", "md5": md5, "size": 0, "nfiles": 0} for output in outputs]
            locked[name] = {"cmd": stage["cmd"], "outs": empty}
    write_text(folder / "dvc.lock", yaml.safe_dump({"schema": "2.0", "stages": locked}, sort_keys=False))
    write_bytes(folder / ".dvc/cache/files/md5" / md5[:2] / md5[2:], listing)


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def _call(folder: Path, *command: str, check: bool = True) -> str:
    environment = os.environ | {"DVC_NO_ANALYTICS": "1"}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if check and done.returncode:
        cause = (done.stderr or done.stdout).strip()
        raise UserError(f"`{shlex.join(command[:4])}` failed in {folder}: {cause}\nPut that right, and run this again.")
    return done.stdout.strip()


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
