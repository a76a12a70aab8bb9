"""For each stage, a small file of digests that DVC watches in place of its code and of the user's files.

DVC would miss what a card, a manifest, a link or an import leads to, and `dvc exp run` commits any dependency.
"""

import hashlib
import inspect
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from allograph.bundle import bundle_root
from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.import_closure import PACKAGE, closure
from allograph.core.plugin import activate
from allograph.core.stages import FINGERPRINTS, STAGES, Paths, Stage
from allograph.core.storage import digest, file_digest, locate, plain, read_json, write_json
from allograph.corpus.sources import corpus_inputs, sources_of
from allograph.project.contents import (
    MOST_RECORDINGS_HASHED,
    Contents,
    Files,
    by_kind,
    files_at,
    first_noted,
    listed_files,
    parts_of,
)
from allograph.settings.params import Params
from allograph.settings.section import Section

# Comments and messages there change no result, and every stage imports all settings in order to check them.
_NO_STAGES_CODE = ("settings", "core/console.py", "core/errors.py", "core/stages.py")
# download runs these only for a card that names a model to align with.
_MODEL_CODE = ("inference", "models", "decoding")

INSTALLED = "the installed allograph"

Parts = dict[str, Contents]
"""By label. One with no files stands for something that ought to be there, and perhaps is on another machine."""

_NO_FILES = Contents.of({})
_ABSENT = {"text": _NO_FILES, "audio": _NO_FILES}


class Recorded(TypedDict):
    value: str
    """A digest of the setting, so that what was recorded for one path never stands for another."""
    parts: Parts


def named_paths(params: Params) -> dict[str, list[Path]]:
    """By setting, each path that it leads to, its own first. A Hub id gives a path that does not exist."""
    named = {}
    for setting in (setting for stage in STAGES.values() for setting in stage.path_settings):
        if isinstance(value := _value(params.model_dump(), setting), str) and value:
            named[setting] = [locate(value)]
    inputs = corpus_inputs(params.corpus, params.lang, params.data)
    named["corpus"] = list(dict.fromkeys([*named["corpus"], *inputs.cards, *inputs.corpora, *inputs.models]))
    return named


def stage_code(stage: Stage, params: Params) -> frozenset[Path]:
    """The script, the bundled one that it may stand for, all that they import, and the stage's own settings classes."""
    unused = list(_NO_STAGES_CODE)
    if stage.name == "download" and not corpus_inputs(params.corpus, params.lang, params.data).models:
        unused += _MODEL_CODE
    prefixes = tuple(str(PACKAGE / name) for name in unused)
    scripts = [script for script in (stage.script, bundle_root() / stage.script) if script.is_file()]
    sections = [value for name, value in params if name in stage.settings and isinstance(value, Section)]
    own_settings = {Path(inspect.getfile(type(section))) for section in sections}
    return closure(scripts, lambda file: str(file).startswith(prefixes)).files | own_settings


def _code_digests(files: frozenset[Path]) -> dict[str, str]:
    """By path for the repository's own files, so that a review can name them. An installed library counts as one."""
    here = Path.cwd()
    is_installed = PACKAGE.parent != here
    own = {file for file in files if file.is_relative_to(here) and not (is_installed and file.is_relative_to(PACKAGE))}
    digests = dict(sorted((file.relative_to(here).as_posix(), file_digest(file)) for file in own))
    if files - own:
        digests[INSTALLED] = digest(sorted(map(file_digest, files - own)))
    return digests


def _shown(file: Path, plugin: Path, setting: str) -> str:
    """Return a plugin's file by its path in the repository, or by its name alone if it lies outside."""
    path = posixpath.normpath(Path(setting).parent / os.path.relpath(file, plugin.absolute().parent))
    return file.name if Path(path).is_absolute() or path.startswith(("..", "~")) else Path(path).as_posix()


class Fingerprints:
    """Looks at each path once, however many runs name it."""

    def __init__(self) -> None:
        self.listed: set[str] = set()
        """Every file so far that only a manifest or the like led to."""
        self._files: dict[Path, Files] = {}
        self._parts: dict[str, Parts] = {}

    def write(self, stage: Stage, params: Params, file: Path) -> None:
        recorded = {}
        with suppress(UserError):
            recorded = read_json(file, version=1)
        plugin = params.plugin.find()
        activate(plugin)
        named = named_paths(params)
        content: dict[str, object] = {}
        for setting in (setting for setting in stage.path_settings if setting in named):
            if (entry := self._of_setting(setting, named[setting], params, recorded.get(setting, {})))["parts"]:
                content[setting] = entry
        if stage.name == "download" and (frozen := corpus_inputs(params.corpus, params.lang, params.data).frozen):
            content["data.frozen"] = Recorded(value=digest(params.data.frozen), parts=self._of_paths([frozen]))
        code = content["code"] = _code_digests(stage_code(stage, params))
        if plugin and stage.name == "report":
            # The plugin whole and its files by name, so that a review can say what changed.
            code |= {_shown(own, plugin.path, params.plugin.path or ""): file_digest(own) for own in plugin.files()}
            content["plugin"] = Recorded(value=digest(params.plugin.model_dump()), parts={})
        elif plugin and (key := plugin.key(*stage.hooks)):
            content["plugin"] = Recorded(value=key, parts={})
        if plain(content) != recorded or not file.is_file():
            write_json(file, content, version=1)

    def _of_setting(self, setting: str, paths: list[Path], params: Params, before: Mapping[str, Any]) -> Recorded:
        """What this clone has never had keeps its digest from `before`, so that a colleague reruns nothing.

        What it has had and lost was deleted, perhaps because a speaker withdrew, and must not stay in use.
        """
        value = _value(params.model_dump(), setting)
        found = self._of_paths(paths) | (self._of_lists(params) if setting == "corpus" else {})
        parts = {label: part for label, part in found.items() if part.files}
        for label in parts:
            first_noted(digest(value, label), "here")
        absent = before["parts"].keys() - parts.keys() if before.get("value") == digest(value) else set()
        if paths[0].exists():
            # What the card no longer lists, or a folder no longer holds, is gone and not absent.
            absent &= found.keys()
        if any(first_noted(digest(value, label)) for label in absent):
            say(f"Files of {setting} ({value}) that were here before are gone, so what was made from them is outdated.")
        elif absent:
            say(f"Files of {setting} ({value}) have never been in this clone, so their recorded fingerprint stands.")
            parts |= {label: Contents(**before["parts"][label]) for label in absent}
        return Recorded(value=digest(value), parts=dict(sorted(parts.items())))

    def _of_paths(self, paths: list[Path]) -> Parts:
        parts: Parts = {}
        for number, path in enumerate(paths):
            expected = _ABSENT if not path.exists() else {"audio": _NO_FILES} if path.is_dir() else {}
            found = expected | self._of_files(self._at(path), str(path.absolute()))
            parts |= {f"path {number}, {kind}": part for kind, part in found.items()}
        return parts

    def _of_lists(self, params: Params) -> Parts:
        parts: Parts = {}
        paths = corpus_inputs(params.corpus, params.lang, params.data).corpora
        for number, source in enumerate(sources_of(Path(params.corpus), params.lang)):
            if source.is_remote or source.card.layout == "demo":
                continue
            own = [path for path in paths if path.is_relative_to(source.path)] or paths
            known = {file for path in own for file in self._at(path).values()}
            files: Files = {}
            # A folder that large holds its own audio, and reading its lists takes long.
            if 0 < len(known) <= MOST_RECORDINGS_HASHED:
                files = listed_files(source, known, digest(self._of_paths(own)))
            self.listed.update(files.values())
            found = self._of_files(files, digest(str(source.path.absolute()), source.card.model_dump(), source.lang))
            if found.get("audio") == _NO_FILES or not all(path.exists() for path in own):
                found = _ABSENT | found
            parts |= {f"listed {number}, {kind}": part for kind, part in found.items()}
        return parts

    def _at(self, path: Path) -> Files:
        if path not in self._files:
            # The corpus may be a folder that holds some of the pipeline's own.
            ours = [*vars(Paths()).values(), FINGERPRINTS]
            self._files[path] = files_at(Path(os.path.abspath(path)), leaving_out=ours)  # noqa: PTH100
        return self._files[path]

    def _of_files(self, files: Files, key: str) -> Parts:
        if key not in self._parts:
            self._parts[key] = parts_of(files, key)
        return self._parts[key]


def changed_in_git(
    params: Mapping[str, object], read: Callable[[str], bytes | None], files: Callable[[str], list[str]]
) -> Iterator[str]:
    """The code, and the paths in `params`, whose files in a revision are not those that its fingerprints record.

    `files` lists a revision's files at or under a path. What git holds only in part cannot be judged.
    """
    for stage in STAGES.values():
        recorded = json.loads(read(stage.fingerprint.as_posix()) or "{}")
        for path, then in recorded.pop("code", {}).items():
            if files(path) and _digest_of(read(path) or b"") != then:
                yield path
        plugin = digest(params["plugin"]) if _value(params, "plugin.path") else None
        if stage.name == "report" and recorded and recorded.get("plugin", {}).get("value") != plugin:
            yield "plugin"
        for setting in recorded.keys() - {"format"}:
            value = _value(params, setting)
            if not isinstance(value, str) or recorded[setting]["value"] != digest(value):
                continue
            path = posixpath.normpath(value)
            names = {name.removeprefix(f"{path}/"): name for name in files(path)}
            if path in names:
                names = {f"file{Path(path).suffix}": path}
            visible = [name for name in names if not any(part.startswith((".", "~$")) for part in name.split("/"))]
            for kind, chosen in by_kind(visible).items():
                part = Contents(**recorded[setting]["parts"].get(f"path 0, {kind}", plain(_NO_FILES)))
                if part.files <= len(chosen) <= MOST_RECORDINGS_HASHED:
                    contents = ((name, read(names[name]) or b"") for name in chosen)
                    digests = {name: _digest_of(content) for name, content in contents}
                    if all(digests.values()) and Contents.of(digests) != part:
                        yield path


def _digest_of(content: bytes) -> str:
    """Nothing for a file that Git LFS keeps elsewhere."""
    return "" if content.startswith(b"version https://git-lfs.") else hashlib.sha256(content).hexdigest()[:24]


def _value(params: object, setting: str) -> object:
    for key in setting.split("."):
        params = params.get(key) if isinstance(params, Mapping) else None
    return params
