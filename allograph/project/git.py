"""Calls to git, and the rules that keep a user's recordings and words out of it."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from allograph.audio.suffixes import AUDIO_SUFFIXES
from allograph.core.console import say
from allograph.core.errors import UserError

_TRANSCRIPT_SUFFIXES = (".eaf", ".pfsx", ".textgrid", ".srt", ".vtt", ".flextext", ".cha", ".trs", ".provenance")
# These are more often source code.
_AMBIGUOUS_SUFFIXES = (".ts", ".mts", ".mod")

_FOLDER_RULES = """\
/.venv*/
/.cache/
/data/*
# With /recordings/* DVC would take the folder itself for ignored, and never read the .dvc files in it.
/recordings/?*
!/recordings/*.dvc
/models/
/dvc_plots/
/logs/
/reports/report.html
/studies/.runs/
__pycache__/
"""
_MEDIA_HEADING = "\n# Recordings and their transcripts, wherever they lie. `git add --force` adds one all the same.\n"


def gitignore() -> str:
    return _FOLDER_RULES + media_rules()


def media_rules() -> str:
    suffixes = [suffix for suffix in (*_TRANSCRIPT_SUFFIXES, *AUDIO_SUFFIXES) if suffix not in _AMBIGUOUS_SUFFIXES]
    in_any_case = (re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", each) for each in suffixes)
    return _MEDIA_HEADING + "".join(f"*{pattern}\n" for pattern in in_any_case)


def git(folder: Path, *arguments: str, check: bool = True) -> str:
    """Return what git prints. Without `check`, a failure prints nothing."""
    if not shutil.which("git"):
        raise UserError("git is not installed, and DVC needs it. Install git, then run this again.")
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    if check and done.returncode:
        command, cause = shlex.join(["git", *arguments[:3]]), os.fsdecode(done.stderr or done.stdout).strip()
        raise UserError(f"`{command}` failed in {folder}: {cause}\nPut that right, and run this again.")
    return os.fsdecode(done.stdout).rstrip("\n")


def missing_identity(folder: Path) -> dict[str, str]:
    """Return a stand-in for each part of the author that git does not know."""
    stand_ins = {"user.name": "allograph", "user.email": "allograph@localhost"}
    return {key: value for key, value in stand_ins.items() if not git(folder, "config", key, check=False)}


def commit(folder: Path, message: str, names: Sequence[str]) -> None:
    """Commit these paths alone, if they have changed. Nothing else of the user's is staged or committed."""
    git(folder, "add", "--force", "--", *names)
    if git(folder, "diff", "--cached", "--name-only", "--", *names):
        commit_staged(folder, message, names)


def commit_staged(folder: Path, message: str, names: Sequence[str] = ()) -> None:
    """Commit all that is staged, or only these paths. It needs no git identity."""
    identity = [word for key, value in missing_identity(folder).items() for word in ("-c", f"{key}={value}")]
    git(folder, *identity, "commit", "--quiet", "-m", message, "--", *names)


def keep_out_of_git(paths: Iterable[Path]) -> None:
    """Ignore each of these files and folders that lies in the repository, unless git holds some of it already."""
    if not shutil.which("git"):
        return
    here, rules = Path.cwd(), set()
    for path in (Path(os.path.normpath(here / path)) for path in paths):
        if here in path.parents:
            listing = ("ls-files", "--directory", "--no-empty-directory", "--exclude-standard")
            only = ("--", f":(literal){path.relative_to(here)}")
            if git(here, *listing, "--others", *only, check=False) and not git(here, "ls-files", *only):
                rules.add(_literal(path.relative_to(here)))
    if rules:
        file = ignore_locally(Path(), sorted(rules))
        say(f"git now ignores {', '.join(sorted(rules)[:5])} in this clone ({file}), so that it is not committed.")


def local_rules(repository: Path) -> Path:
    """Return git's own list for this clone, which unlike .gitignore is never committed, names and all."""
    return repository / git(repository, "rev-parse", "--git-path", "info/exclude")


def ignore_locally(repository: Path, rules: Sequence[str]) -> Path:
    file = local_rules(repository)
    # The list is for the top of git's repository, and DVC's may lie below that.
    prefix = _literal(Path(git(repository, "rev-parse", "--show-prefix")))
    lines = [os.fsencode(re.sub("^!?(?=/)", lambda start: start[0] + prefix, rule)) for rule in rules]
    present = file.read_bytes().splitlines() if file.is_file() else []
    if new := [line for line in lines if line not in present]:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(b"\n".join([b"", *new, b""]))
    return file


def _literal(path: Path) -> str:
    return "".join("/" + re.sub(r"[][*?\\]| $", r"\\\g<0>", part) for part in path.parts)
