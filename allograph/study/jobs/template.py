"""What a study runs for each stage: its row in the table of stages, and what the user has added to it in dvc.yaml."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.stages import STAGES, Paths, Stage, dependencies, require_current
from allograph.core.storage import read_yaml
from allograph.settings.params import Params

VARIABLE = re.compile(r"\$\{\s*([\w.]+)\s*\}")


@dataclass(frozen=True)
class Step:
    stage: Stage
    command: str
    own_files: tuple[str, ...] = ()
    """The user's further dependencies. They may have a setting in their name, as `lexicons/${lang}.txt` has."""

    @property
    def inputs(self) -> list[tuple[str, str]]:
        """What it reads of earlier jobs, each after the name of its folder."""
        return [(name, path) for path in self.stage.reads if (name := Paths.holding(path))]


def read_steps(path: Path) -> list[Step]:
    declared = read_yaml(path).get("stages") or {}
    require_current(path)
    steps: list[Step] = []
    for name, stage in STAGES.items():
        body = declared.get(name)
        if not isinstance(body, dict) or "cmd" not in body:
            raise UserError(f'{path} has no plain stage "{name}", which a study needs. Restore it from git.')
        settings = body.get("params", [])
        if odd := [key for key in settings if str(key).partition(".")[0] not in Params.model_fields]:
            raise UserError(f"{path}: {name} watches {odd[0]}, but a study follows only params.yaml. Remove it.")
        added = [dep for dep in body.get("deps", []) if dep not in dependencies(stage)]
        reads = [dep for dep in added if Paths.holding(dep)]
        written = {folder for step in steps for folder in step.stage.folders}
        if unknown := [dep for dep in reads if Paths.holding(dep) not in written]:
            raise UserError(f"{path}: {name} reads {unknown[0]}, which no earlier stage writes. Correct it.")
        lines = body["cmd"] if isinstance(body["cmd"], list) else body["cmd"].strip().splitlines()
        changed = replace(stage, settings=tuple(settings), reads=(*stage.reads, *reads))
        steps.append(Step(changed, " && ".join(lines), tuple(dep for dep in added if dep not in reads)))
    return steps
