"""Keep recordings out of git, wherever in the repository they lie."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path

from allograph.core.console import say
from allograph.corpus.reading.files import is_audio


def keep_out_of_git(paths: Iterable[Path], listed: set[str]) -> None:
    """Ignore what git neither holds nor ignores yet of these corpora, and of the recordings that they list.

    In a folder that git holds a part of, that goes for the recordings only.
    """
    here = Path.cwd()
    absolute = (Path(os.path.normpath(here / path)) for path in paths)
    inside = [path.relative_to(here) for path in absolute if path.is_relative_to(here)]
    if not (inside or listed) or not shutil.which("git"):
        return
    loose = _git_files("--others", "--exclude-standard")
    exposed = [file for file in loose if is_audio(file.name) and str(here / file) in listed]
    rules = set()
    for path in inside:
        if under := [file for file in loose if file.is_relative_to(path)]:
            if path.parts and not _git_files("--", f":(literal){path}"):
                rules.add(_literal(path))
                exposed = [file for file in exposed if not file.is_relative_to(path)]
            else:
                exposed += [file for file in under if is_audio(file.name)]
    rules |= {f"{_literal(file.parent)}/*{file.suffix}" for file in exposed}
    if rules:
        file = ignore_locally(Path(), sorted(rules))
        say(f"git now ignores {', '.join(sorted(rules)[:5])} in this clone ({file}), so that it is not committed.")


def ignore_locally(repository: Path, rules: Sequence[str]) -> Path:
    """Add to git's own list for this clone, which unlike .gitignore is never committed, names and all."""
    file = repository / _git(repository, "rev-parse", "--git-path", "info/exclude").strip()
    # The list is for the top of git's repository, and DVC's may lie below that.
    prefix = _literal(Path(_git(repository, "rev-parse", "--show-prefix").strip()))
    lines = [os.fsencode(re.sub("^!?(?=/)", lambda start: start[0] + prefix, rule)) for rule in rules]
    present = file.read_bytes().splitlines() if file.is_file() else []
    if new := [line for line in lines if line not in present]:
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(b"\n".join([b"", *new, b""]))
    return file


def _literal(path: Path) -> str:
    return "".join("/" + re.sub(r"[][*?\\]| $", r"\\\g<0>", part) for part in path.parts)


def _git_files(*arguments: str) -> list[Path]:
    return [Path(name) for name in _git(Path(), "ls-files", "-z", *arguments).split("\0") if name]


def _git(folder: Path, *arguments: str) -> str:
    """Nothing, where there is no git repository."""
    return os.fsdecode(subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False).stdout)
