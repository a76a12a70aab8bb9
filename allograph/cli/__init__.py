"""The `allograph` command. Each subcommand is a module of this package with `add_arguments` and `run`."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from allograph.bundle import full_version
from allograph.core.console import print_any_script, quiet_libraries
from allograph.core.errors import plain_errors
from allograph.settings.run import collect_less_garbage

COMMANDS = {
    "init": "create a research repository, or upgrade one",
    "check": "describe a corpus and its problems before any training",
    "update": "learn from the corrections in a folder of recordings, and draft the rest again",
    "freeze": "pin the valid and test clips, so that new material only joins train",
    "edit": "correct transcripts in the browser, and let the model learn",
    "transcribe": "transcribe recordings with a trained model",
    "align": "find when each word of a known text is spoken",
    "find": "find where a word is said in untranscribed recordings",
    "evaluate": "score a model, or another system's transcripts, on a corpus",
    "keep": "copy the trained model to where no run replaces it",
    "approve": "accept corrected drafts as they now stand",
    "export": "write a transcript for FLEx, as subtitles, or as a TextGrid or plain text",
    "compare": "tell whether a change helped, as Markdown for a review",
    "runs": "list experiments and commits with their settings and scores",
    "study": "run many languages, scripts and seeds from one card",
    "push": "upload a trained model to the Hugging Face Hub",
    "cache": "show or clear cached features, transcripts and checkpoints",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    quiet_libraries()
    print_any_script()
    parser = argparse.ArgumentParser(prog="allograph", description="Reproducible speech recognition research.")
    version = f"allograph {full_version()}" if "--version" in argv else ""
    parser.add_argument("--version", action="version", version=version)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        # Importing only the chosen command keeps the others' libraries out of its start-up time.
        if argv and argv[0] == name:
            collect_less_garbage()
            command = importlib.import_module(f"allograph.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    with plain_errors():
        return int(arguments.run(arguments))
