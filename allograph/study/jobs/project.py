"""A study's own DVC project, which the repository's `dvc` never loads.

DVC says which jobs are up to date and stores what they write, but does not start them: its locks tell processes apart
by their ids, which means nothing across machines. Each job has its own dvc.yaml, because DVC rewrites a pipeline's
whole lock file after every stage.
"""

import json
import logging
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from pathlib import Path

from dvc.dependency.base import DependencyDoesNotExistError
from dvc.exceptions import DvcException
from dvc.output import OutputDoesNotExistError
from dvc.repo import Repo
from dvc.utils.strictyaml import YAMLSyntaxError, YAMLValidationError

from allograph.core.errors import UserError
from allograph.core.storage import write_text
from allograph.project.fingerprints import Fingerprints
from allograph.study.jobs.pipeline import FINGERPRINT, RUNS, Job, Pipeline, command, stage_entry
from allograph.study.jobs.task import LOG, Task

_CONFIG = """\
[core]
    no_scm = true
    analytics = false
    check_update = false
[cache]
    type = {}
"""


class Project:
    def __init__(self, pipeline: Pipeline) -> None:
        self.folder, self._pipeline = pipeline.folder, pipeline
        _update(RUNS / ".gitignore", "*\n")
        _update(self.folder / ".dvc" / "config", _CONFIG.format(_link_type(self.folder)))
        self._fingerprints = Fingerprints()
        logging.getLogger("dvc").setLevel(logging.CRITICAL)
        self._repo = Repo(str(self.folder.resolve()))

    def close(self) -> None:
        self._repo.close()

    def outstanding(self) -> list[Job]:
        """Write out the pipeline, and give the jobs that are not up to date, with all that come after them."""
        self._write()
        stale: dict[Job, None] = {}
        for job in self._pipeline.jobs.values():
            if any(source in stale for source in job.sources.values()) or not self.is_up_to_date(job):
                stale[job] = None
        return list(stale)

    def is_up_to_date(self, job: Job) -> bool:
        if not (self.folder / job.name / "dvc.lock").is_file():
            return False
        with self._as_target(job) as target:
            try:
                return not self._repo.status([target])
            except (YAMLSyntaxError, YAMLValidationError):
                # DVC writes a lock file in place, so an interruption can leave half of one.
                return False

    def task(self, job: Job, ticket: Path) -> Task:
        """From here on the job counts as never run, so that nothing half written can pass for a result."""
        here = self.folder / job.name
        for name in ("dvc.lock", LOG):
            (here / name).unlink(missing_ok=True)
        variables = {"DVC_STAGE": f"{job.name}/dvc.yaml:{job.stage.name}"}
        if cache := os.environ.get("ALLOGRAPH_CACHE"):
            # A job can resume on another worker only if both keep checkpoints in one place.
            variables["ALLOGRAPH_CACHE"] = cache
        outputs = [self.folder / job.output(name) for name in job.stage.folders]
        return Task(Path.cwd(), here, ticket, command(job, self.folder), outputs, variables)

    def record(self, job: Job) -> bool:
        """Have DVC store a finished job. False if one of its inputs or outputs is missing."""
        with self._as_target(job) as target:
            try:
                self._repo.commit(target, force=True)
            except (OutputDoesNotExistError, DependencyDoesNotExistError):
                return False
        return True

    def _write(self) -> None:
        jobs = self._pipeline.jobs.values()
        for trial in self._pipeline.chains:
            if trial.corpus.inline:
                _update(self._pipeline.inline_card(trial), trial.corpus.inline)
        for job in jobs:
            here = self.folder / job.name
            _update(here / "params.yaml", _as_yaml(job.params.model_dump()))
            _update(here / "dvc.yaml", _as_yaml({"stages": {job.stage.name: stage_entry(job, self.folder)}}))
            self._fingerprints.write(job.stage, job.params, here / FINGERPRINT)

    @contextmanager
    def _as_target(self, job: Job) -> Iterator[str]:
        """DVC works only from inside its project."""
        try:
            with chdir(self.folder):
                yield f"{job.name}/dvc.yaml"
        except DvcException as error:
            raise UserError(
                f"DVC cannot use {self.folder / job.name}: {error}\nDelete that folder, and run the study again."
            ) from None


def _as_yaml(content: Mapping[str, object]) -> str:
    """JSON is YAML 1.2, in which `no` stays a language."""
    return json.dumps(content, ensure_ascii=False, indent=2) + "\n"


def _link_type(folder: Path) -> str:
    """Hard links store a probe's frozen encoder once for all runs. Given a fallback, DVC would keep the copies."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "file").touch()
        try:
            Path(scratch, "link").hardlink_to(Path(scratch, "file"))
        except OSError:
            return "copy"
    return "hardlink"


def _update(path: Path, text: str) -> None:
    """DVC hashes again whatever has a new date."""
    if not path.is_file() or path.read_bytes() != text.encode():
        write_text(path, text)
