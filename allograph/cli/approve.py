"""`allograph approve`: say that a person has checked the whole of a draft."""

import argparse
from pathlib import Path

from allograph.annotation import files
from allograph.annotation.transcript import State
from allograph.core.console import counted, say
from allograph.core.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", type=Path, nargs="+", metavar="FILE", help="drafts that you have checked to the end")


def run(arguments: argparse.Namespace) -> int:
    for file in arguments.files:
        if file.is_dir():
            raise UserError(f"{file} is a folder. Name the drafts that you have checked, as in {file / '*.eaf'}.")
        if not file.is_file():
            raise UserError(f"{file} does not exist. Check the path.")
        if file.suffix.lower() not in (*files.FORMATS, ".txt"):
            raise UserError(f"{file} is not a draft. Name an ELAN, TextGrid, subtitle or .txt file.")
    for file in arguments.files:
        document = files.approve(file)
        tiers = document.own_tiers if document else []
        unsure = sum(segment.state == State.UNSURE for tier in tiers for segment in tier.segments)
        exception = f", but for {counted(unsure, 'annotation')} marked as unsure" if unsure else ""
        say(f"Approved {file}: all of its text now counts as a person's{exception}.")
    return 0
