"""`allograph keep`: copy a trained model to where the next run cannot replace it."""

import argparse
import os
import shlex
import shutil
import tempfile
from pathlib import Path

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.models.config import read_config
from allograph.settings.run import Paths

KEPT = Path("models")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help=f"the copy is {KEPT}/NAME, which git ignores")
    parser.add_argument("--model", type=Path, default=Paths.model, metavar="DIR", help="default: %(default)s")


def run(arguments: argparse.Namespace) -> int:
    name = Path(arguments.name)
    target = name if name.parent == KEPT else KEPT / name
    if target.parent != KEPT or target.name in ("", ".."):
        raise UserError(f'"{arguments.name}" is a path. Give a plain name, such as monday.')
    read_config(arguments.model)
    if os.path.lexists(target):
        raise UserError(f"{target} exists already, and is left as it is. Choose another name.")
    if KEPT.is_file():
        raise UserError(f"{KEPT} is a file, where a folder is needed. Move it.")
    KEPT.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".keeping-", dir=KEPT) as scratch:
        # DVC's own copy may be read-only, or a link into its cache.
        copy = shutil.copytree(arguments.model, Path(scratch, "model"), copy_function=shutil.copyfile)
        # Its language model holds the corpus's words, and not every repository ignores this folder.
        (copy / ".gitignore").write_bytes(b"*\n")
        copy.rename(target)
    setting = shlex.quote(f"train.start_from={target.as_posix()}")
    say(f"Kept {arguments.model} as {target}. To train on from it:\n\n  dvc exp run -S {setting}")
    return 0
