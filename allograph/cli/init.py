"""`allograph init`: a research repository that uses the installed library."""

import argparse
import shlex
from pathlib import Path

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.project.git import missing_identity
from allograph.project.repository import create_repository
from allograph.project.upgrade import upgrade_repository


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, nargs="?", metavar="DIR", help="new or existing; no file of yours is overwritten"
    )
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="bring the repository in DIR (default: here) up to this version, keeping your settings and edits",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.upgrade:
        changed = upgrade_repository(arguments.folder or Path())
        say("Review the changes with `git diff --cached`, and commit them." if changed else "Nothing to update.")
        return 0
    if arguments.folder is None:
        raise UserError("Name the folder: `allograph init my-research`, or `allograph init .` for this one.")
    create_repository(arguments.folder)
    for key in missing_identity(arguments.folder):
        warn(f"git has no {key}, which `dvc exp run` needs. Set it with `git config --global {key} ...`.")
    say(f"Created a research repository. Next:\n\n  cd {shlex.quote(str(arguments.folder))}\n  dvc repro")
    return 0
