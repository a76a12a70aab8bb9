"""`allograph cache`: see and clear what is kept between runs."""

import argparse
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from allograph.console import warn
from allograph.storage import cache_root

KINDS = {
    "features": "encoded audio; computed again when needed",
    "transcripts": "untrained models' transcripts; computed again when needed",
    "checkpoints": "unfinished training; without them it starts again",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clear", nargs="*", choices=list(KINDS), help="delete these kinds, or all if none is named")


def run(arguments: argparse.Namespace) -> int:
    root = cache_root()
    for kind in [] if arguments.clear is None else arguments.clear or KINDS:
        for folder in sorted(path for path in (root / kind).glob("*") if path.is_dir()):
            _remove(folder)
    print(root)
    for kind, meaning in KINDS.items():
        size = sum(path.stat().st_size for path in (root / kind).rglob("*") if path.is_file())
        print(f"{kind:<12}{size / 1e6:>10.1f} MB  {meaning}")
    return 0


def _remove(folder: Path) -> None:
    try:
        with FileLock(folder.with_suffix(".lock"), timeout=0):
            shutil.rmtree(folder)
    except Timeout:
        warn(f"{folder} is kept, because a running training uses it.")
