"""`allograph cache`: see and clear what is kept between runs."""

import argparse
import re

from allograph.core import cache
from allograph.core.console import say, warn

KINDS = {
    "decoded": "what download has decoded, and where it lies; without it an edit costs a whole download",
    "features": "encoded audio; computed again when needed",
    "transcripts": "untrained models' transcripts; computed again when needed",
    "alignments": "cuts of the recordings that have `align_with`; computed again when needed",
    "search": "the indexes of `allograph find`; made again at the next search",
    "checkpoints": "unfinished training; without them it starts again",
    "datasets": "what was fetched of Hub data sets; fetched again when needed",
    "fingerprints": "digests of your files; computed again when needed",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", nargs="*", choices=list(KINDS), help="delete these kinds, or all if none is named")


def run(arguments: argparse.Namespace) -> int:
    for kind in [] if arguments.clear is None else arguments.clear or KINDS:
        for folder in cache.entries(kind):
            if not cache.remove(folder):
                warn(f"{folder} is kept, because a running process uses it.")
    print(cache.cache_root())
    for kind, meaning in KINDS.items():
        print(f"{kind:<13}{sum(map(cache.size_of, cache.entries(kind))) / 1e6:>10.1f} MB  {meaning}")
    _mention_unmarked()
    return 0


def _mention_unmarked() -> None:
    """The first release named its folders by digests too, but did not mark them."""
    for kind in KINDS:
        folders = set((cache.cache_root() / kind).glob("*/")) - set(cache.entries(kind))
        if old := sorted(folder for folder in folders if re.fullmatch("[0-9a-f]{24}", folder.name)):
            say(
                f"These lack allograph's mark ({sum(map(cache.size_of, old)) / 1e6:.1f} MB), so it neither uses nor "
                "deletes them. If an earlier version left them, you can delete them yourself:"
            )
            say("\n".join(f"  {folder}" for folder in old))
