"""A job as a DVC stage: its command, and what it watches."""

import os
import re
import shlex
from pathlib import Path

from allograph.core.stages import Paths
from allograph.study.jobs.pipeline import Job
from allograph.study.jobs.template import VARIABLE
from allograph.study.layering import dotted

FINGERPRINT = "fingerprint.json"
WINDOWS = os.name == "nt"


def command(job: Job, folder: Path) -> str:
    """To be run in the repository's root. `folder` is the study's."""
    values = dotted(job.params.model_dump())
    words = ["--params", (folder / job.name / "params.yaml").as_posix()]
    for name, writer in (job.sources | dict.fromkeys(job.stage.folders, job)).items():
        words += [f"--{name}-dir", (folder / writer.output(name)).as_posix()]
    start = VARIABLE.sub(lambda found: _quoted(str(values.get(found[1], ""))), job.step.command)
    return " ".join([start, *map(_quoted, words)])


def stage_entry(job: Job, folder: Path) -> dict[str, object]:
    stage, root = job.stage, _root_from(folder / job.name)
    values = dotted(job.params.model_dump())
    own = [VARIABLE.sub(lambda found: str(values.get(found[1], "")), dep) for dep in job.step.own_files]
    deps = [f"../../{job.sources[name].name}/{dep}" for name, dep in job.step.inputs]
    deps += [FINGERPRINT, *((root / dep).as_posix() for dep in ["requirements.txt", *own])]
    # DVC runs nothing outside its project, and the stage scripts are in the repository's root.
    move = f"cd /d {_quoted(str(root))}" if WINDOWS else f"cd {_quoted(str(root))}"
    return {
        "cmd": _literal(f"{move} && {command(job, folder)}"),
        "params": stage.settings,
        "deps": list(map(_literal, deps)),
        "outs": [getattr(Paths, name).as_posix() for name in stage.folders],
    }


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
