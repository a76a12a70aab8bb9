"""`allograph keep`: copy a trained model to where the next run cannot replace it."""

import argparse
import os
import shlex
from pathlib import Path

from filelock import FileLock

from allograph.core.cache import cache_root
from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.stages import Paths
from allograph.models.config import read_config
from allograph.models.folder import copy_model
from allograph.settings.params import override

KEPT = Path("models")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", help=f"the copy is {KEPT}/NAME, which git ignores")
    parser.add_argument(
        "--model", type=Path, default=Paths.model, metavar="DIR", help="the model (default: %(default)s)"
    )


def run(arguments: argparse.Namespace) -> int:
    name = Path(arguments.name)
    target = name if name.parent == KEPT else KEPT / name
    if target.parent != KEPT or target.name in ("", ".."):
        raise UserError(f'"{arguments.name}" is a path. Give a plain name, such as monday.')
    read_config(arguments.model)
    if KEPT.is_file():
        raise UserError(f"{KEPT} is a file, where a folder is needed. Move it.")
    KEPT.mkdir(exist_ok=True)
    with FileLock(cache_root() / "keep.lock"):
        if os.path.lexists(target):
            raise UserError(f"{target} exists already, and is left as it is. Choose another name.")
        copy_model(arguments.model, target)
    setting = shlex.quote(override("train.start_from", target.as_posix()))
    say(f"Kept {arguments.model} as {target}. To train on from it:\n\n  dvc exp run -S {setting}")
    return 0
