"""A job as a DVC stage: its command, and what it watches."""

import os
import re
import shlex
from pathlib import Path

from allograph.bundle import full_version
from allograph.core.errors import UserError
from allograph.core.storage import file_digest
from allograph.project.fingerprints import STAGES as FINGERPRINTED
from allograph.settings.run import Paths
from allograph.study.jobs.pipeline import Job
from allograph.study.jobs.template import LIBRARY_VERSION, VARIABLE, Stage, StageEntry
from allograph.study.layering import dotted

FINGERPRINT = "fingerprint.json"
WINDOWS = os.name == "nt"


def command(job: Job, folder: Path) -> str:
    """To be run in the repository's root. `folder` is the study's."""
    values = dotted(job.params.model_dump())
    words = ["--params", (folder / job.name / "params.yaml").as_posix()]
    for name, writer in (job.sources | dict.fromkeys(job.stage.outputs, job)).items():
        words += [f"--{name}-dir", (folder / writer.output(name)).as_posix()]
    start = VARIABLE.sub(lambda found: _quoted(str(values.get(found[1], ""))), job.stage.command)
    return " ".join([start, *map(_quoted, words)])


def stage_entry(job: Job, folder: Path) -> StageEntry:
    stage, root = job.stage, _root_from(folder / job.name)
    values = dotted(job.params.model_dump())
    named = [VARIABLE.sub(lambda found: str(values.get(found[1], "")), dep) for dep in stage.named]
    deps = [f"../../{job.sources[name].name}/{dep}" for name, dep in stage.inputs]
    deps.append(f"../../code/{stage.name}.txt")
    if stage.name in FINGERPRINTED:
        deps.append(FINGERPRINT)
    deps += [(root / dep).as_posix() for dep in named]
    # DVC runs nothing outside its project, and the stage scripts are in the repository's root.
    move = f"cd /d {_quoted(str(root))}" if WINDOWS else f"cd {_quoted(str(root))}"
    return {
        "cmd": _literal(f"{move} && {command(job, folder)}"),
        "params": stage.params,
        "deps": list(map(_literal, deps)),
        "outs": [getattr(Paths, name).as_posix() for name in stage.outputs],
    }


def code_listing(stage: Stage) -> str:
    """One dependency in place of dozens, each of which DVC would check again for every job."""
    lines = []
    for dep in map(Path, stage.code):
        if dep == Path(LIBRARY_VERSION):
            lines.append(f"allograph {full_version()}\n")
            continue
        if not dep.exists():
            raise UserError(f"dvc.yaml: {stage.name} depends on {dep}, which does not exist. Restore or remove it.")
        for file in sorted(dep.rglob("*")) if dep.is_dir() else [dep]:
            if file.is_file() and "__pycache__" not in file.parts:
                lines.append(f"{file_digest(file)} {file.as_posix()}\n")
    return "".join(lines)


def _root_from(folder: Path) -> Path:
    try:
        return Path(os.path.relpath(Path.cwd(), folder.resolve()))
    except ValueError:
        # On Windows, studies/.runs may be a link to another drive.
        return Path.cwd()


def _quoted(word: str) -> str:
    if not WINDOWS:
        return shlex.quote(word)
    # To cmd.exe a single quote is an ordinary character.
    return word if re.fullmatch(r"[\w./\\:-]+", word) else '"' + word.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return text.replace("${", "\\${")
