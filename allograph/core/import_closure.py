"""Which files and libraries some code can reach through its imports, be it allograph's or the user's own."""

import ast
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from allograph.core.storage import digest, file_digest

PACKAGE = Path(__file__).parents[1]

# A module that a table loads by name: `module`, `module:Class`, or any of a package's, as `package.{name}`.
_NAMED_MODULE = re.compile(rb"""["'](allograph(?:\.\w+)+)(\.\{|[:"'])""")
_IMPORT = re.compile(r"^ *(?:from ([\w.]+) import (\([^)]*\)|[\w, ]+)|import ([\w.]+))", re.MULTILINE)
_NAMED_FILE = re.compile(rb"""["']([^\s"'/\\]+\.\w+)["']""")


class Closure(NamedTuple):
    files: frozenset[Path]
    libraries: frozenset[str]


def files_of(name: str) -> list[Path]:
    """The file of one of allograph's modules, or all of a package's."""
    base = PACKAGE.parent.joinpath(*name.split("."))
    if base.is_dir():
        return sorted(base.rglob("*.py"))
    if not base.with_suffix(".py").is_file():
        raise ModuleNotFoundError(f"No module named {name!r}")
    return [base.with_suffix(".py")]


def closure(start: Iterable[Path], leaving_out: Callable[[Path], bool] = lambda _: False) -> Closure:
    """Follow imports, those inside functions too, and the names of data files that lie beside the code.

    The user's code may import from its own folder and from the current one. `allograph/__init__.py` only forwards, so
    it is not followed.
    """
    waiting = {file.absolute() for file in start}
    files: set[Path] = set()
    libraries: set[str] = set()
    while waiting:
        files.add(file := waiting.pop())
        if file.suffix == ".py":
            reached = _reached_from(file, file.read_bytes())
            waiting.update(other for other in reached.files - files if not leaving_out(other))
            libraries |= reached.libraries
    return Closure(frozenset(files), frozenset(libraries))


def own_code_digest(file: Path, functions: Collection[str] | None = None) -> str | None:
    """A digest of a file of the user's and of what it imports beside it. None if there is no such file.

    With `functions`, only what those can run counts: no comment, and no function that they never name. It is then None
    if the file defines none of them.
    """
    if not file.is_file():
        return None
    beside = closure([file], lambda other: other.is_relative_to(PACKAGE)).files - {file.absolute()}
    own = file_digest(file) if functions is None else _code_reached(_parse(file.read_bytes()), set(functions))
    return own and digest(own, sorted(map(file_digest, beside)))


def _code_reached(module: ast.Module, functions: set[str]) -> str | None:
    def names(node: ast.AST) -> set[str]:
        found = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
        return found | {inner.asname or inner.name for inner in ast.walk(node) if isinstance(inner, ast.alias)}

    # A decorator runs on import, and may register its function anywhere.
    idle = [node for node in module.body if isinstance(node, ast.FunctionDef) and not node.decorator_list]
    reached = [node for node in module.body if node not in idle]
    defined = {node.name for node in ast.walk(module) if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    if not functions & (defined | names(module) | ({*functions} if "*" in names(module) else set())):
        return None
    wanted = functions.union(*map(names, reached))
    while called := [node for node in idle if node.name in wanted and node not in reached]:
        reached += called
        wanted.update(*map(names, called))
    return "\n".join(ast.unparse(node) for node in module.body if node in reached)


def _parse(source: bytes) -> ast.Module:
    """Code that does not parse is for the stage that runs it to report. Until then it stands as one string."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError):
        return ast.Module([ast.ImportFrom(source.hex(), [ast.alias("*")], 0)], [])


@cache
def _reached_from(file: Path, source: bytes) -> Closure:
    files: set[Path] = set()
    libraries: set[str] = set()
    is_ours = file.is_relative_to(PACKAGE)
    imports = list(_formatted_imports(source) if is_ours else _imports(_parse(source)))
    for name, ending in _NAMED_MODULE.findall(source):
        imports.append((0, name.decode()))
        if ending == b".{":
            files.update(PACKAGE.parent.joinpath(*name.decode().split(".")).glob("*.py"))
    for level, module in imports:
        top, *parts = module.split(".")
        if level:
            found = list(_loaded(file.parents[level - 1], [top, *parts]))
        elif top == "allograph":
            found = _loaded_from(PACKAGE, *parts)
        else:
            roots = [] if is_ours else [file.parent, Path.cwd()]
            found = [path for root in roots for path in _loaded(root, [top, *parts])]
            if not found and top not in sys.stdlib_module_names:
                libraries.add(top)
        files.update(found)
    beside = (file.parent / os.fsdecode(name) for name in _NAMED_FILE.findall(source))
    files.update(filter(os.path.isfile, beside))
    return Closure(frozenset(files), frozenset(libraries))


def _formatted_imports(source: bytes) -> Iterator[tuple[int, str]]:
    """Parsing would add most of a second to every run, and allograph's own imports all have one of two forms."""
    for module, names, whole in _IMPORT.findall(source.decode()):
        yield from [(0, whole)] if whole else ((0, f"{module}.{name}") for name in re.findall(r"\w+", names))


def _imports(module: ast.Module) -> Iterator[tuple[int, str]]:
    """Each with its number of leading dots."""
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, ".".join(filter(None, [node.module, alias.name]))) for alias in node.names)


@cache
def _loaded_from(package: Path, *parts: str) -> list[Path]:
    return [*_loaded_from(package, *parts[:-1]), *_loaded(package.joinpath(*parts[:-1]), [parts[-1]])] if parts else []


def _loaded(base: Path, parts: list[str]) -> Iterator[Path]:
    for part in parts:
        base /= part
        yield from filter(os.path.isfile, (base.with_suffix(".py"), base / "__init__.py"))
