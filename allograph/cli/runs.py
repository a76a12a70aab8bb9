"""`allograph runs`: a short table of experiments and commits."""

import argparse
import sys
from pathlib import Path

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.project.history import Repository
from allograph.project.runs import named_runs, recent_runs
from allograph.reporting.blocks import Bullets
from allograph.reporting.runs import RunsTable
from allograph.reporting.writers import to_csv, to_latex, to_markdown

COMMITS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "revisions",
        metavar="REV",
        nargs="*",
        help=f"commits, branches, tags, experiments or `workspace` (default: the last {COMMITS} commits that changed "
        "the scores, the experiments since, and the workspace if it differs)",
    )
    parser.add_argument("--format", choices=["md", "csv", "latex"], default="md", help="default: %(default)s")
    parser.add_argument("--all", action="store_true", help="every such commit of this branch, and every experiment")
    parser.add_argument("--all-settings", action="store_true", help="every setting that differs, however many")


def run(arguments: argparse.Namespace) -> int:
    repository = Repository(Path.cwd())
    if arguments.revisions:
        listed = named_runs(repository, arguments.revisions)
    else:
        listed = recent_runs(repository, None if arguments.all else COMMITS)
    if not listed:
        raise UserError(f"{repository.root} has no run with scores yet. Make one with `dvc repro` or `dvc exp run`.")
    table = RunsTable(listed, every_setting=arguments.all_settings or arguments.format == "csv")
    explanations = list(table.explanations())
    if arguments.format == "md":
        text = to_markdown([table.to_read(), Bullets(explanations)])
    elif arguments.format == "latex":
        text = to_latex(table.to_read())
        say("\n".join(explanations))
    else:
        text = to_csv(table.to_compute_with())
    # These files are UTF-8 whatever the terminal's encoding.
    sys.stdout.buffer.write(text.encode(errors="replace"))
    return 0
