"""What DVC watches in place of the user's own files: for each stage that reads some, a small file of digests.

DVC would miss what a card, a manifest or a link points to, and `dvc exp run` commits what a stage depends on.
"""

import hashlib
import json
import os
import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.import_closure import closure, files_of
from allograph.core.places import locate
from allograph.core.storage import digest, file_digest, plain, read_json, write_json
from allograph.corpus.inputs import corpus_inputs
from allograph.corpus.sources import sources_of
from allograph.project.contents import MOST_RECORDINGS_HASHED, Files, Part, by_kind, files_at, parts_of
from allograph.project.listed import listed_files
from allograph.settings.params import Params
from allograph.settings.run import Paths

FOLDER = Path("fingerprints")

# The settings that may name a file or folder, by the stage that reads it.
STAGES = {
    "download": ("corpus",),
    "train": (
        *("model", "train.start_from", "train.teacher", "train.noise", "train.lm_text"),
        *("train.tokenizer_from", "train.config_from", "train.feature_extractor_from"),
    ),
    "evaluate": (),
}

ALIGNER = "allograph.inference.harvest"

Parts = dict[str, Part]
"""By label. One with no files stands for something that ought to be there, and perhaps is on another machine."""

_NO_FILES = Part.of({})
_ABSENT = {"text": _NO_FILES, "audio": _NO_FILES}


class Recorded(TypedDict):
    value: str
    """A digest of the setting, so that what was recorded for one path never stands for another."""
    parts: Parts


def named_paths(params: Params) -> dict[str, list[Path]]:
    """By setting, each path that it leads to, its own first. A Hub id gives a path that does not exist."""
    named = {}
    for setting in (setting for settings in STAGES.values() for setting in settings):
        if isinstance(value := _value(params.model_dump(), setting), str) and value:
            named[setting] = [locate(value)]
    inputs = corpus_inputs(params.corpus, params.lang, params.data)
    named["corpus"] = list(dict.fromkeys([*named["corpus"], *inputs.cards, *inputs.corpora, *inputs.models]))
    return named


class Fingerprints:
    """Looks at each path once, however many runs name it."""

    def __init__(self) -> None:
        self.listed: set[str] = set()
        """Every file so far that only a manifest or the like led to."""
        self._files: dict[Path, Files] = {}
        self._parts: dict[str, Parts] = {}

    def write(self, stage: str, params: Params, file: Path) -> None:
        """What is absent here keeps the digest that `file` records, so that a clone without it reruns nothing."""
        recorded = {}
        with suppress(UserError):
            recorded = read_json(file, version=1)
        named, content = named_paths(params), {}
        for setting in (setting for setting in STAGES[stage] if setting in named):
            value = _value(params.model_dump(), setting)
            found = self._of_paths(named[setting]) | (self._of_lists(params) if setting == "corpus" else {})
            parts = {label: part for label, part in found.items() if part.files}
            before = recorded.get(setting, {})
            absent = before["parts"].keys() - parts.keys() if before.get("value") == digest(value) else set()
            if named[setting][0].exists():
                # What the card no longer lists, or a folder no longer holds, is gone and not absent.
                absent &= found.keys()
            if absent:
                say(f"Files of {setting} ({value}) are not on this machine, so their recorded fingerprint stands.")
                parts |= {label: Part(**before["parts"][label]) for label in absent}
            if parts:
                content[setting] = Recorded(value=digest(value), parts=dict(sorted(parts.items())))
        if stage == "download":
            content |= self._of_downloads_other_inputs(params)
        if plain(content) != recorded or not file.is_file():
            write_json(file, content, version=1)

    def _of_downloads_other_inputs(self, params: Params) -> dict[str, Recorded]:
        inputs, content = corpus_inputs(params.corpus, params.lang, params.data), {}
        if inputs.frozen:
            content["data.frozen"] = Recorded(value=digest(params.data.frozen), parts=self._of_paths([inputs.frozen]))
        if inputs.models:
            # As a dependency in dvc.yaml, any edit to a model's code would have every corpus read again.
            code = sorted(map(file_digest, closure(files_of(ALIGNER)).files))
            content["align_with"] = Recorded(value=digest(code), parts={})
        return content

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
            ours = [*vars(Paths()).values(), FOLDER]
            self._files[path] = files_at(Path(os.path.abspath(path)), leaving_out=ours)  # noqa: PTH100
        return self._files[path]

    def _of_files(self, files: Files, key: str) -> Parts:
        if key not in self._parts:
            self._parts[key] = parts_of(files, key)
        return self._parts[key]


def changed_in_git(
    params: Mapping[str, object], read: Callable[[str], bytes | None], files: Callable[[str], list[str]]
) -> Iterator[str]:
    """The paths in `params` whose files in a revision are not those that its fingerprints record.

    `files` lists a revision's files at or under a path. What git holds only in part cannot be judged.
    """
    for stage in STAGES:
        recorded = json.loads(read(f"{FOLDER}/{stage}.json") or "{}")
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
                then = Part(**recorded[setting]["parts"].get(f"path 0, {kind}", plain(_NO_FILES)))
                if then.files <= len(chosen) <= MOST_RECORDINGS_HASHED:
                    contents = ((name, read(names[name]) or b"") for name in chosen)
                    digests = {name: _digest_of(content) for name, content in contents}
                    if all(digests.values()) and Part.of(digests) != then:
                        yield path


def _digest_of(content: bytes) -> str:
    """Nothing for a file that Git LFS keeps elsewhere."""
    return "" if content.startswith(b"version https://git-lfs.") else hashlib.sha256(content).hexdigest()[:24]


def _value(params: object, setting: str) -> object:
    for key in setting.split("."):
        params = params.get(key) if isinstance(params, Mapping) else None
    return params
