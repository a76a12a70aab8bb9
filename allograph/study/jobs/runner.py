"""Run the jobs that DVC finds out of date, each as soon as those before it are done."""

import os
import signal
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from filelock import FileLock, Timeout

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.study.jobs.pipeline import Job
from allograph.study.jobs.project import Project
from allograph.study.jobs.task import LOG, Task, attempt, was_killed


class Workers(Protocol):
    slots: float
    """How many tasks to have under way."""
    shows_output: bool

    def start(self, task: Task) -> Future[int]:
        """The future gives the stage's exit status."""


class ThisProcess:
    """One job at a time."""

    slots: float = 1
    shows_output = True

    def start(self, task: Task) -> Future[int]:
        ended: Future[int] = Future()
        ended.set_result(attempt(task, os.environ, _show))
        return ended


@dataclass(frozen=True)
class Failure:
    why: str
    """In our own words alone: what a stage says can name the user's files, speakers and sentences."""
    log: Path


@contextmanager
def only_one_running(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / "study.lock").acquire(blocking=False)
    except Timeout:
        raise UserError(f"This study is already running in {folder}. Wait for it, or give --name.") from None
    with held:
        yield


def run_jobs(project: Project, jobs: Sequence[Job], workers: Workers) -> dict[Job, Failure]:
    """Go on past any job that fails, and leave out the jobs that need it."""
    waiting, unfinished, started = list(jobs), set(jobs), 0
    running: dict[Future[int], Job] = {}
    failures = {}
    with _ticket(project.folder) as ticket:
        while True:
            ready = [job for job in waiting if unfinished.isdisjoint(job.sources.values())]
            if ready and len(running) < workers.slots:
                job = _least_alike(ready, list(running.values()))
                waiting.remove(job)
                # A job before it may have run again and written the same.
                if project.is_up_to_date(job):
                    unfinished.remove(job)
                else:
                    started += 1
                    say(f"[{started}/{len(jobs)}] {job.label}")
                    running[workers.start(project.task(job, ticket))] = job
            elif running:
                # Windows does not interrupt a wait that has no time limit.
                for ended in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    job = running.pop(ended)
                    if failure := _finish(project, job, ended.result(), workers):
                        failures[job] = failure
                    else:
                        unfinished.remove(job)
            else:
                return failures


def log_lines(log: Path) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines() if log.is_file() else []


def _least_alike(ready: Sequence[Job], running: Sequence[Job]) -> Job:
    """Two jobs on the same speech would each encode it, so other speech goes first."""
    busy = [job.speech for job in running]
    return min(ready, key=lambda job: busy.count(job.speech))


def _finish(project: Project, job: Job, status: int, workers: Workers) -> Failure | None:
    log = project.folder / job.name / LOG
    if not workers.shows_output:
        say(f"{'Failed' if status else 'Finished'}: {job.label}")
        for line in log_lines(log):
            _show(line)
    if was_killed(status):
        return Failure(f"{job.stage.name} was killed, as happens when memory runs out.", log)
    if status:
        return Failure(f"{job.stage.name} failed with exit status {status}.", log)
    if not project.record(job):
        return Failure(f"{job.stage.name} ended, but a file that dvc.yaml lists for it is missing.", log)
    return None


def _show(line: str) -> None:
    say(f"    {line}")


@contextmanager
def _ticket(folder: Path) -> Iterator[Path]:
    """Dask cannot stop a task that has begun, so stages on any machine watch this file."""
    for left_by_a_kill in folder.glob("ticket-*"):
        left_by_a_kill.unlink()
    ticket = folder / f"ticket-{uuid.uuid4().hex}"
    ticket.touch()
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield ticket
    finally:
        signal.signal(signal.SIGTERM, usual)
        ticket.unlink(missing_ok=True)
