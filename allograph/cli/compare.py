"""`allograph compare REV [REV]`: tell whether a change helped, as Markdown for a review."""

import argparse
import sys
from pathlib import Path

from allograph.core.console import say
from allograph.project.history import WORKSPACE, Repository
from allograph.project.runs import read_run
from allograph.reporting.runs import comparison_blocks
from allograph.reporting.writers import to_markdown


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("before", metavar="REV", help="the baseline: a commit, branch, tag or DVC experiment")
    parser.add_argument("after", metavar="REV", nargs="?", default=WORKSPACE, help="the change (default: %(default)s)")
    parser.add_argument(
        "--fail-if-stale",
        action="store_true",
        help="exit with status 1 if the change's metrics do not come from its own settings and code",
    )


def run(arguments: argparse.Namespace) -> int:
    repository = Repository(Path.cwd())
    before, after = (read_run(repository.snapshot(name)) for name in (arguments.before, arguments.after))
    # Markdown is UTF-8 whatever the terminal's encoding.
    sys.stdout.buffer.write(to_markdown(comparison_blocks(before, after)).encode(errors="replace"))
    sys.stdout.flush()
    if arguments.fail_if_stale and after.stale_because:
        say(f"Error: The metrics of {after.name} are stale. Run `dvc repro`, then commit dvc.lock and reports/.")
        return 1
    return 0
