"""A researcher's own Python file: the hooks that it defines, what each depends on, and calls to them.

What a plugin defines and reads is found from its source, so that fingerprints and cache keys never run it.
"""

import ast
import atexit
import difflib
import inspect
import os
import shutil
import sys
import tempfile
import threading
import traceback
import types
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.import_closure import PACKAGE, closure, own_code_digest
from allograph.core.storage import digest, file_digest, locate, write_text

HOOKS = {
    "read_corpus": ("path",),
    "convert": ("text", "lang"),
    "augment": ("samples", "rng"),
    "head": ("width", "tokens"),
    "loss": ("step",),
    "optimizer": ("groups", "lr"),
    "schedule": ("step", "steps"),
    "metrics": ("references", "hypotheses"),
}
"""Each hook's arguments before the last, which is always `settings`."""
SCRIPT = "plugin"
"""The value of `script` that stands for the plugin's `convert`."""
TRAINING_HOOKS = ("augment", "head", "loss", "optimizer", "schedule")
TRUST = "ALLOGRAPH_TRUST_PLUGIN"

_PART_OF_A_MODEL = ("head", "convert")
_SYNONYMS = {"augmentation": "augment", "converter": "convert", "lr_schedule": "schedule", "compute_metrics": "metrics"}
_importing = threading.RLock()
_imported: dict[tuple[Path, str], types.ModuleType] = {}
_helper_modules: set[str] = set()


@dataclass(frozen=True)
class Plugin:
    path: Path
    settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def at(cls, path: str, settings: Mapping[str, Any]) -> "Plugin":
        """Find and check the file that `plugin.path` names, without running it."""
        plugin = cls(_find(path), settings)
        if not plugin.path.is_file() or plugin.path.suffix != ".py":
            raise UserError(f"plugin.path is {path}, which is no Python file. Check it, or use -S plugin.path=null.")
        plugin._check_names()
        return plugin

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path, "settings": self.settings, "_version": self._version}

    @cached_property
    def hooks(self) -> frozenset[str]:
        defined = {name for statement in self._tree.body for name in _names_bound(statement)}
        return frozenset(defined & HOOKS.keys())

    def files(self) -> list[Path]:
        """Return the file, what it imports beside it, and the data files beside it that it names."""
        return sorted(closure([self.path], lambda file: file.is_relative_to(PACKAGE)).files)

    def settings_of(self, *hooks: str) -> dict[str, Any]:
        """Return the settings that these hooks can read. One that passes `settings` on can read them all."""
        read = [self._keys_read(hook) for hook in self.hooks.intersection(hooks)]
        return {key: self.settings[key] for key in sorted(self.settings) if any(k is None or key in k for k in read)}

    def key(self, *hooks: str) -> str | None:
        """Name all that decides what these hooks do. It is None if the plugin has none of them."""
        defined = sorted(self.hooks.intersection(hooks))
        if not defined:
            return None
        settings = {key: self._settings_with_files[key] for key in self.settings_of(*defined)}
        return digest(defined, own_code_digest(self.path, defined), settings)

    def warn_of_unread_settings(self) -> None:
        known = sorted(set().union(*(self._keys_read(hook) or () for hook in self.hooks)))
        for key in sorted(self.settings.keys() - self.settings_of(*HOOKS).keys()):
            reads = f"It reads: {', '.join(known)}." if known else "It reads no setting."
            warn(f"plugin.{key} changes nothing, since {self.path.name} never reads it. {reads}")

    def call(self, hook: str, *arguments: Any) -> Any:
        function = getattr(self._module, hook)
        with self.running(f"{hook}()"):
            return function(*arguments, _Settings(self.settings))

    @contextmanager
    def running(self, what: str) -> Iterator[None]:
        """Turn an error in the user's code into a message with their own traceback."""
        try:
            yield
        except Exception as error:
            # Training answers a lack of memory with smaller passes.
            if isinstance(error, UserError) or type(error).__name__.endswith("MemoryError"):
                raise
            shown = traceback.TracebackException.from_exception(error)
            theirs = {str(file) for file in self.files()}
            first = next((at for at, frame in enumerate(shown.stack) if frame.filename in theirs), len(shown.stack))
            shown.stack[:] = [frame for frame in shown.stack[first:] if frame.filename != __file__]
            raise UserError(f"The plugin {self.path.name} failed in {what}.\n{''.join(shown.format())}") from None

    def wrong_result(self, hook: str, found: str, wanted: str) -> UserError:
        return UserError(f"{self.path.name}: {hook}() gave {found}, but must give {wanted}. See docs/plugins.md.")

    @cached_property
    def _settings_with_files(self) -> dict[str, Any]:
        """A setting that names a file, as in `plugin.lexicon`, also stands for the file's content."""
        files = {key: locate(value) for key, value in self.settings.items() if isinstance(value, str)}
        read = {key: file_digest(file) for key, file in files.items() if os.path.isfile(file)}  # noqa: PTH113
        return {key: [value, read[key]] if key in read else value for key, value in self.settings.items()}

    @cached_property
    def _version(self) -> str:
        return own_code_digest(self.path) or ""

    @cached_property
    def _tree(self) -> ast.Module:
        with self.running("its syntax"):
            return ast.parse(self.path.read_bytes(), str(self.path))

    @cached_property
    def _module(self) -> types.ModuleType:
        with _importing:
            name = self.path.absolute(), self._version
            if name not in _imported:
                if own_code_digest(self.path) != self._version:
                    raise UserError(f"{self.path} was edited while this ran. Run it again.")
                _imported[name] = self._import()
            return _imported[name]

    def _import(self) -> types.ModuleType:
        path = self.path.absolute()
        module = sys.modules["allograph_plugin"] = types.ModuleType("allograph_plugin")
        module.__file__ = str(path)
        for name in _helper_modules:
            sys.modules.pop(name, None)
        sys.path[:] = [str(path.parent), *(entry for entry in sys.path if entry != str(path.parent))]
        # Python would take a helper's cached bytecode for current after an edit within the same second.
        writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            with self.running("its import"):
                exec(compile(self._tree, str(path), "exec"), vars(module))
        finally:
            sys.dont_write_bytecode = writes_bytecode
            theirs = {str(file) for file in self.files()}
            loaded = {name: getattr(each, "__dict__", {}).get("__file__") for name, each in list(sys.modules.items())}
            _helper_modules.update(name for name, file in loaded.items() if file in theirs and file != str(path))
        for hook in self.hooks:
            wanted = [*HOOKS[hook], "settings"]
            try:
                inspect.signature(getattr(module, hook, None)).bind(*wanted)  # type: ignore[arg-type]
            except TypeError:
                raise UserError(
                    f"{self.path.name}: `{hook}` is the name of a hook, so it must be a function "
                    f"{hook}({', '.join(wanted)}). Change it, or give it another name."
                ) from None
        return module

    def _check_names(self) -> None:
        """Refuse a function that nothing calls and whose name is nearly a hook's, which would silently do nothing."""
        if not self._version:
            return
        used = {node.id for node in ast.walk(self._tree) if isinstance(node, ast.Name)}
        functions = [node for node in self._tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
        lacking = {name: hook for name, hook in ({h: h for h in HOOKS} | _SYNONYMS).items() if hook not in self.hooks}
        for node in functions:
            close = difflib.get_close_matches(node.name.lower(), lacking, 1, 0.72)
            if close and node.name not in used | self.hooks and not node.name.startswith("_"):
                raise UserError(
                    f"{self.path}, line {node.lineno}: nothing would call `{node.name}`. "
                    f"Did you mean `{lacking[close[0]]}`? If not, start its name with an underscore."
                )
        if not self.hooks:
            raise UserError(f"{self.path} defines no hook. Define one of: {', '.join(HOOKS)}. See docs/plugins.md.")

    def _keys_read(self, hook: str) -> set[str] | None:
        """Return the keys that a hook looks up by name, or None if it uses its settings in any other way."""
        (function, *others) = [statement for statement in self._tree.body if hook in _names_bound(statement)]
        if others or not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return None
        names = [argument.arg for argument in [*function.args.posonlyargs, *function.args.args]]
        if len(names) <= len(HOOKS[hook]):
            return None
        name, keys = names[len(HOOKS[hook])], []
        for node in ast.walk(function):
            match node:
                case ast.Subscript(ast.Name(owner), ast.Constant(str(key))) | ast.Call(
                    ast.Attribute(ast.Name(owner), "get"), [ast.Constant(str(key)), *_]
                ) if owner == name:
                    keys.append(key)
        uses = sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(function))
        return set(keys) if len(keys) == uses else None


@dataclass(frozen=True)
class SavedPlugin:
    """What a model records of the plugin that it was trained with."""

    name: str
    keys: Mapping[str, str]
    """For each hook that had a part in training, `Plugin.key`."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    code: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The lines of each Python file, where the model cannot be used without a hook. Only trust runs them."""

    @classmethod
    def of_run(cls, script: str) -> "SavedPlugin | None":
        wanted = [*TRAINING_HOOKS, "convert"] if script == SCRIPT else TRAINING_HOOKS
        hooks = sorted(_active.hooks.intersection(wanted)) if _active else []
        if not (_active and hooks):
            return None
        code = {}
        for file in _active.files() if set(hooks).intersection(_PART_OF_A_MODEL) else ():
            root = next((at for at in (_active.path.absolute().parent, Path.cwd()) if file.is_relative_to(at)), None)
            if root and file.suffix == ".py":
                code[file.relative_to(root).as_posix()] = tuple(file.read_text(encoding="utf-8").split("\n"))
        keys = {hook: _active.key(hook) or "" for hook in hooks}
        return cls(_active.path.name, keys, _active.settings_of(*hooks), code)

    def is_the_runs(self, hook: str) -> bool:
        return plugin_key(hook) == self.keys.get(hook)

    def open(self, hook: str, folder: Path) -> Plugin:
        """Return the run's own plugin if its hook is the same, and otherwise the stored code, if that is trusted."""
        if _active and self.is_the_runs(hook):
            return _active
        if not is_trusted():
            raise UserError(
                f"{folder} has a {hook} of its own, from the plugin {self.name}, so using it would run Python code "
                "that came with it. That code is under `plugin` in its allograph.json. If you trust it, give "
                f"--trust-plugin, or `trust_plugin=True` to `allograph.load`, or set {TRUST}=1."
            )
        names = list(map(PurePosixPath, self.code))
        if self.name not in self.code or any(at.is_absolute() or ".." in at.parts or "\\" in str(at) for at in names):
            raise UserError(f"The plugin in {folder}/allograph.json is damaged. Copy the whole folder again.")
        scratch = Path(tempfile.mkdtemp(prefix="allograph-plugin-"))
        atexit.register(shutil.rmtree, scratch, ignore_errors=True)
        for name, lines in self.code.items():
            write_text(scratch / name, "\n".join(lines))
        return Plugin(scratch / self.name, self.settings)

    def offer_script(self, folder: Path) -> None:
        """Let this process write text in the model's own script, where that is trusted. Transcribing needs none."""
        global _trusted
        if "convert" not in self.keys or self.is_the_runs("convert"):
            return
        if plugin_key("convert") or (_trusted and _trusted[0] != self.keys["convert"]):
            raise UserError(f"{folder} writes the script of its plugin {self.name}, but another is in use here.")
        if is_trusted() and not _trusted:
            _trusted = self.keys["convert"], self.open("convert", folder)


class _Settings(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise UserError(f"The plugin needs the setting plugin.{key}. Give it, as in -S +plugin.{key}=VALUE.")


def _names_bound(statement: ast.AST) -> Iterator[str]:
    """Yield the names that a statement defines in its own scope."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        yield statement.name
    elif isinstance(statement, ast.alias):
        yield statement.asname or statement.name
    elif isinstance(statement, ast.Assign | ast.AnnAssign):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        yield from (target.id for target in targets if isinstance(target, ast.Name))
    elif not isinstance(statement, ast.expr | ast.Import) and "__main__" not in _condition(statement):
        for inner in ast.iter_child_nodes(statement):
            yield from _names_bound(inner)


def _condition(statement: ast.AST) -> str:
    return ast.unparse(statement.test) if isinstance(statement, ast.If) else ""


def _find(path: str) -> Path:
    """A temporary or queued experiment runs its own copy, as it was when queued, if git gave it all the files."""
    here, original = Path(os.path.expanduser(path)), Path(os.environ.get("DVC_ROOT", "."), path)  # noqa: PTH111
    if not (here.is_file() and original.is_file()) or here.samefile(original):
        return locate(path)
    folder = original.absolute().parent
    beside = [file.relative_to(folder) for file in Plugin(original).files() if file.is_relative_to(folder)]
    return here if all((here.parent / name).is_file() for name in beside) else locate(path)


_active: Plugin | None = None
_trusted: tuple[str, Plugin] | None = None
"""The key and the code of a trusted model's `convert`."""
_trusting = ContextVar("trusting", default=False)


def activate(plugin: Plugin | None) -> None:
    """Make this the plugin of the run that this process works on."""
    global _active, _trusted
    _active, _trusted = plugin, None


@contextmanager
def without_plugin() -> Iterator[None]:
    """For a helper model, which the user's hooks were not written for."""
    global _active
    before, _active = _active, None
    try:
        yield
    finally:
        _active = before


def is_trusted() -> bool:
    return _trusting.get() or os.environ.get(TRUST) == "1"


@contextmanager
def trusting(trust: bool) -> Iterator[None]:
    """Say whether a model that is opened in this block may run the code that it holds."""
    token = _trusting.set(trust)
    try:
        yield
    finally:
        _trusting.reset(token)


def plugin_with(hook: str) -> Plugin | None:
    """Return the run's plugin, if it defines this hook."""
    if _active and hook in _active.hooks:
        return _active
    return _trusted[1] if _trusted and hook == "convert" else None


def plugin_key(*hooks: str) -> str | None:
    """Return the part of a cache's key that stands for these hooks of the run's plugin."""
    return _active.key(*hooks) if _active else None
