"""Run a study's tasks on Dask: on workers started here, or on a cluster that shares this file system."""

import logging
import math
import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.parallel import WORKERS, dask_client
from allograph.study.jobs.task import Task, attempt, was_killed

try:
    import dask
    from dask.system import CPU_COUNT
    from distributed import Client, KilledWorker, LocalCluster, Reschedule, get_worker
except ImportError:
    raise UserError(
        '--jobs and --scheduler need Dask. Install it with: pip install "allograph[dask]" (or "dask[distributed]").'
    ) from None

_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", WORKERS)
_LOCAL_CONFIG = {
    # Dask would put its own thread counts into this process's environment.
    "distributed.nanny.pre-spawn-environ": {},
    # Watching itself many times a second would take a few per cent of each core from the stages.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.admin.system-monitor.interval": "5s",
}
_KILLED = 137
_ONE_AT_A_TIME = threading.Lock()


class StageKilledError(Exception):
    """Raised so that Dask tries again: a batch system that ends a worker may end its stage first."""


@dataclass(frozen=True)
class Share:
    """What each job may use."""

    threads: str | None
    """None is as many as its worker has."""
    gpus: Sequence[str] = ()
    """Dealt out by the workers' numbers."""

    def variables(self, worker: int, worker_threads: int) -> dict[str, str]:
        found = dict.fromkeys(_THREAD_COUNTS, self.threads or str(worker_threads))
        if self.gpus:
            found["CUDA_VISIBLE_DEVICES"] = self.gpus[worker % len(self.gpus)]
        return found


class DaskWorkers:
    shows_output = False

    def __init__(self, client: Client, slots: float, share: Share) -> None:
        self.slots, self._share = slots, share
        self._executor = client.get_executor(pure=False, retries=1)

    def start(self, task: Task) -> Future[int]:
        ended: Future[int] = Future()
        self._executor.submit(_on_worker, task, self._share).add_done_callback(lambda done: _pass_on(done, ended))
        return ended


@contextmanager
def local_workers(count: int) -> Iterator[DaskWorkers]:
    share = Share(os.environ.get("OMP_NUM_THREADS") or str(max(1, CPU_COUNT // count)), visible_gpus())
    if 0 < len(share.gpus) < count:
        warn(f"{count} jobs share {len(share.gpus)} GPU(s). If memory runs out, give --jobs {len(share.gpus)}.")
    with (
        dask.config.set(_LOCAL_CONFIG),
        LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address=None,
            # Dask serves its health pages even without a dashboard, by default on a fixed port.
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            # Without a key, anyone else on this machine could run commands as the user.
            security=True,
            silence_logs=logging.CRITICAL,
            # Ctrl-C reaches every process of a terminal. This one ends the workers, which spares a traceback from each.
            preload=["import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"],
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield DaskWorkers(client, count, share)


@contextmanager
def cluster_workers(address: str) -> Iterator[DaskWorkers]:
    with dask_client(address, "--scheduler") as client:
        if not client.nthreads():
            say("The scheduler has no workers yet. Jobs wait for them.")
        # An adaptive cluster grows with the tasks that wait, so it is given all that are ready.
        yield DaskWorkers(client, math.inf, Share(os.environ.get("OMP_NUM_THREADS")))


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. Asking torch would take seconds."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named is None and (program := shutil.which("nvidia-smi")):
        query = [program, "--query-gpu=uuid", "--format=csv,noheader"]
        found = subprocess.run(query, capture_output=True, text=True, check=False)
        return [] if found.returncode else found.stdout.split()
    return [name.strip() for name in (named or "").split(",") if name.strip() not in ("", "-1")]


def _on_worker(task: Task, share: Share) -> int:
    if not (task.root / task.ticket).exists():
        raise UserError(
            f"A Dask worker cannot see {task.root / task.folder}. Run the study in a folder that every worker has "
            "under the same path."
        )
    # A stage uses all of its worker's cores, or its GPU.
    if not _ONE_AT_A_TIME.acquire(timeout=1):
        raise Reschedule
    try:
        worker = get_worker()
        # Dask sets this for its own sake, and it makes training give memory back after every step.
        environment = {name: value for name, value in os.environ.items() if name != "MALLOC_TRIM_THRESHOLD_"}
        status = attempt(task, environment | share.variables(worker.name, worker.state.nthreads))
    finally:
        _ONE_AT_A_TIME.release()
    if was_killed(status):
        raise StageKilledError
    return status


def _pass_on(done: Future[int], ended: Future[int]) -> None:
    try:
        ended.set_result(done.result())
    except (StageKilledError, KilledWorker):
        ended.set_result(_KILLED)
    except CancelledError:
        ended.set_exception(UserError("The Dask scheduler has gone. Once it is back, the same command continues."))
    except UserError as error:
        ended.set_exception(error)
    except Exception as error:
        advice = "The scheduler and every worker need this Python environment, with allograph in it."
        ended.set_exception(UserError(f"Dask could not run a job ({error!r}). {advice}"))
