"""Read from the repository's dvc.yaml what each of the seven stages runs, watches and writes."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NotRequired, TypedDict

from allograph.core.errors import UserError
from allograph.core.yaml12 import read_yaml
from allograph.settings.params import Params
from allograph.settings.run import Paths

STAGES = ("download", "convert", "vocab", "preprocess", "train", "evaluate", "report")
VARIABLE = re.compile(r"\$\{\s*([\w.]+)\s*\}")
LIBRARY_VERSION = "allograph.version"

_FOLDERS = {field.name: getattr(Paths, field.name) for field in fields(Paths)}
# These watch what the repository's own params.yaml names. Each job has a fingerprint of its own in their place.
_SOURCES = re.compile(r"fingerprints/.*|\$\{\s*(corpus|evaluate\.lm_text)\s*\}")


class StageEntry(TypedDict):
    """A stage as dvc.yaml has it."""

    cmd: str | list[str]
    params: NotRequired[list[str]]
    deps: NotRequired[list[str]]
    outs: NotRequired[list[str]]
    metrics: NotRequired[list[str]]
    plots: NotRequired[list[str]]


@dataclass(frozen=True)
class Stage:
    name: str
    command: str
    params: list[str]
    inputs: list[tuple[str, str]]
    """What it reads of earlier stages' outputs: the field of `Paths`, and the path as dvc.yaml has it."""
    named: list[str]
    """Dependencies with a setting in their name, such as `lexicons/${lang}.txt`."""
    code: list[str]
    """Every other dependency."""
    outputs: list[str]
    """Fields of `Paths`."""


@dataclass(frozen=True)
class Template:
    stages: list[Stage]
    refreshers: list[str]
    """Commands of the user's own always-changed stages that write one of the code dependencies."""


def read_template(path: Path) -> Template:
    defined = read_yaml(path).get("stages")
    if not isinstance(defined, dict):
        raise UserError(f"{path} has no stages. Run the study from the root of an allograph repository.")
    stages = [_stage(name, defined.get(name), path) for name in STAGES]
    written: set[str] = set()
    for stage in stages:
        if unknown := [dep for folder, dep in stage.inputs if folder not in written]:
            raise UserError(f"{path}: {stage.name} reads {unknown[0]}, which no earlier stage writes. Correct it.")
        written.update(stage.outputs)
    code = {dep for stage in stages for dep in stage.code} - {LIBRARY_VERSION}
    others = [body for name, body in defined.items() if name not in STAGES and body]
    refreshers = [_command(body) for body in others if body.get("always_changed") and code & set(_outputs(body))]
    return Template(stages, refreshers)


def _folder_of(path: str) -> str | None:
    return next((name for name, folder in _FOLDERS.items() if Path(path).is_relative_to(folder)), None)


def _stage(name: str, body: StageEntry | None, path: Path) -> Stage:
    if not isinstance(body, dict) or "cmd" not in body:
        raise UserError(f'{path} has no plain stage "{name}", which a study needs. Restore it from git.')
    params = body.get("params", [])
    if odd := [key for key in params if not isinstance(key, str) or key.partition(".")[0] not in Params.model_fields]:
        raise UserError(f"{path}: {name} watches {odd[0]}, but a study can follow only keys of params.yaml. Remove it.")
    deps = [dep for dep in body.get("deps", []) if not _SOURCES.fullmatch(dep)]
    return Stage(
        name=name,
        command=_command(body),
        params=params,
        inputs=[(folder, dep) for dep in deps if (folder := _folder_of(dep))],
        named=[dep for dep in deps if VARIABLE.search(dep)],
        code=[dep for dep in deps if not VARIABLE.search(dep) and not _folder_of(dep)],
        outputs=list(dict.fromkeys(filter(None, map(_folder_of, _outputs(body))))),
    )


def _command(body: StageEntry) -> str:
    command = body["cmd"]
    return " && ".join(command if isinstance(command, list) else command.strip().splitlines())


def _outputs(body: StageEntry) -> Iterable[str]:
    for entry in [*body.get("outs", []), *body.get("metrics", []), *body.get("plots", [])]:
        # An output with options is a mapping from its path.
        yield from [entry] if isinstance(entry, str) else entry
