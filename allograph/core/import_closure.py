"""Which of allograph's files, and which libraries, some code can reach through its imports."""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

PACKAGE = Path(__file__).parents[1]

# A module that a table loads by name, as `module` or `module:Class`.
_NAMED = re.compile(r"(allograph(?:\.\w+)+)(?::\w+)?")


class Closure(NamedTuple):
    files: frozenset[Path]
    libraries: frozenset[str]


def files_of(name: str) -> list[Path]:
    """A module's file, or all of a package's."""
    base = PACKAGE.parent.joinpath(*name.split("."))
    if base.is_dir():
        return sorted(base.rglob("*.py"))
    if not base.with_suffix(".py").is_file():
        raise ModuleNotFoundError(f"No module named {name!r}")
    return [base.with_suffix(".py")]


def closure(start: Iterable[Path]) -> Closure:
    """Imports inside functions count too. The package's own `__init__.py` does not: it only forwards."""
    waiting = set(start)
    files: set[Path] = set()
    libraries: set[str] = set()
    while waiting:
        files.add(file := waiting.pop())
        reached = _reached_from(file)
        waiting |= reached.files - files
        libraries |= reached.libraries
    return Closure(frozenset(files), frozenset(libraries))


@cache
def _reached_from(file: Path) -> Closure:
    if file.suffix != ".py":
        return Closure(frozenset(), frozenset())
    data_files = {path.name: path for path in file.parent.glob("*.*") if path.suffix != ".py"}
    files: set[Path] = set()
    modules: set[str] = set()
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            modules.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            modules.update(f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            if node.value in data_files:
                files.add(data_files[node.value])
            elif named := _NAMED.fullmatch(node.value):
                modules.add(named[1])
    for module in modules:
        files.update(_loaded_by(module))
    libraries = {module.partition(".")[0] for module in modules} - {"allograph", *sys.stdlib_module_names}
    return Closure(frozenset(files), frozenset(libraries))


def _loaded_by(module: str) -> Iterator[Path]:
    top, *parts = module.split(".")
    base = PACKAGE
    for part in parts if top == "allograph" else []:
        base /= part
        yield from (path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file())
