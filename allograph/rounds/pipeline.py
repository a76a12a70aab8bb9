"""The research repository that a folder's rounds are run in, so that each is an ordinary, reproducible run."""

import io
import os
import re
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import psutil

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.stages import dvc_yaml
from allograph.core.storage import write_bytes
from allograph.project.git import commit_staged
from allograph.project.repository import create_repository, reproduce
from allograph.project.upgrade import upgrade_repository
from allograph.settings.params import default_params, with_settings

Progress = Callable[[str, float, float | None], None]
"""Takes the step, the share of it that is done, and the seconds that it may still take."""

LOG = "last-run.log"

_STEPS = {"download": "Reading", "train": "Learning", "evaluate": "Scoring"}
_STAGE = re.compile(r"Running stage '(\w+)'")
_COUNT = re.compile(r"\w[^:]*: (\d+) of (\d+) \w+, about ([\d:]+) left")


def params_with(settings: Mapping[str, object]) -> bytes:
    return with_settings(default_params().encode(), settings)


def prepare(repository: Path) -> None:
    """Make the repository, or bring it up to this version. What `init` tells a researcher is of no use here."""
    if _pipeline_runs_in(repository):
        say("Waiting for the rest of an earlier run to end.")
    while _pipeline_runs_in(repository):
        time.sleep(0.5)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        if not repository.exists():
            # A kill must not leave half a repository under its real name.
            scratch = repository.with_name("new-repository")
            shutil.rmtree(scratch, ignore_errors=True)
            create_repository(scratch)
            scratch.rename(repository)
        elif (repository / "dvc.yaml").read_text(encoding="utf-8") != dvc_yaml() and upgrade_repository(repository):
            commit_staged(repository, "Upgrade allograph")


def _pipeline_runs_in(repository: Path) -> bool:
    """The pipeline of a round that was killed goes on until it next prints, and holds DVC's lock meanwhile."""
    place = str(repository.resolve())
    processes = (process.info for process in psutil.process_iter(["cwd", "cmdline"]))
    words = (word for process in processes if process["cwd"] == place for word in process["cmdline"] or ())
    return any(word == "repro" or word.startswith("stages.") for word in words)


def run(repository: Path, settings: Mapping[str, object], progress: Progress) -> list[str]:
    """Run the pipeline with these settings, and return its warnings. All that it prints goes to a log."""
    write_bytes(repository / "params.yaml", params_with(settings))
    log, (reading, writing) = repository.parent / LOG, os.pipe()
    warnings: list[str] = []
    last: deque[str] = deque(maxlen=40)

    def follow() -> None:
        step = _STEPS["download"]
        with os.fdopen(reading, encoding="utf-8", errors="replace") as lines, log.open("w", encoding="utf-8") as copy:
            for line in lines:
                print(line, end="", file=copy, flush=True)
                last.append(line)
                if stage := _STAGE.match(line):
                    progress(step := _STEPS.get(stage[1], step), 0, None)
                elif count := _COUNT.match(line):
                    seconds = sum(int(part) * 60**place for place, part in enumerate(reversed(count[3].split(":"))))
                    progress(step, int(count[1]) / int(count[2]), seconds)
                elif line.startswith("Warning: "):
                    warnings.append(line.removeprefix("Warning: ").strip())

    (follower := threading.Thread(target=follow, daemon=True)).start()
    try:
        succeeded = reproduce(repository, writing)
    finally:
        os.close(writing)
    follower.join()
    if not succeeded:
        said = re.search(r"^Error: (.*?)(?=^ERROR|\Z)", "".join(last), re.MULTILINE | re.DOTALL)
        cause = said[1].strip() if said else "".join(list(last)[-3:]).strip()
        raise UserError(f"{cause}\nNothing of yours was changed. The whole log is in {log}.")
    return warnings
