"""Apply a function to many items, in order and in bounded memory: in threads, in processes, or on a Dask cluster.

How the work is shared changes no result, so it is set by the environment and not in params.yaml.
"""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from allograph.core.console import say
from allograph.core.errors import UserError

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
R = TypeVar("R")

WORKERS = "ALLOGRAPH_WORKERS"
SCHEDULER = "ALLOGRAPH_SCHEDULER"

_SECONDS_TO_CONNECT = 15
# An adaptive cluster grows with the tasks that wait.
_TASKS_WAITING_ON_DASK = 256


def worker_count() -> int:
    """Every core that this process may use, unless ALLOGRAPH_WORKERS says otherwise."""
    if text := os.environ.get(WORKERS, "").strip():
        if not text.isdecimal() or not int(text):
            raise UserError(f'{WORKERS} is "{text}". Give a whole number from 1, or unset it to use every core.')
        return int(text)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_threads(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """For work that releases the interpreter's lock, as decoders, hashes and NumPy do."""
    count = worker_count()
    with ThreadPoolExecutor(count) as pool:
        yield from _in_order(pool, function, items, 2 * count)


def map_on_workers(function: Callable[[T], R], items: Iterable[T], processes: bool = False) -> Generator[R, None, None]:
    """On the cluster that ALLOGRAPH_SCHEDULER names, or else on this machine's cores.

    The function, items and results must pickle, and paths must be absolute. Processes take half a second to start,
    so ask for them only where there is much work in Python itself.
    """
    count = worker_count()
    if address := os.environ.get(SCHEDULER):
        yield from _on_cluster(address, function, items)
    elif processes and count > 1:
        with ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent) as pool:
            try:
                yield from _in_order(pool, function, items, 2 * count)
            except BrokenExecutor:
                raise UserError(
                    f"A worker was killed, perhaps for lack of memory. Set {WORKERS} below {count}, and run the same "
                    "command to go on."
                ) from None
    else:
        yield from map_in_threads(function, items)


def dask_client(address: str, named_by: str) -> "Client":
    try:
        from distributed import Client, Security
    except ImportError:
        raise UserError(f'{named_by} needs Dask. Install it with: pip install "allograph[dask]"') from None
    if address.startswith("tls://") and not Security().get_tls_config_for_role("client")["ca_file"]:
        raise UserError(f"{named_by} {address} needs the cluster's keys. Set them as docs/study.md shows.")
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(
            f"{named_by} {address}: no Dask scheduler answers ({error}). Give the address that it printed when it "
            "started, such as tcp://HOST:8786."
        ) from None


def _on_cluster(address: str, function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    with dask_client(address, SCHEDULER) as client:
        from distributed import KilledWorker

        if not client.nthreads():
            say("The scheduler has no workers yet. The work waits for them.")
        ahead = max(_TASKS_WAITING_ON_DASK, 2 * sum(client.nthreads().values()))
        try:
            yield from _in_order(client.get_executor(pure=False), function, items, ahead)
        except (CancelledError, KilledWorker, ModuleNotFoundError):
            raise UserError(
                f"The cluster at {address} could not do the work. Its scheduler and workers must be running, in this "
                "Python environment with allograph in it. Then the same command goes on."
            ) from None


def _in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Generator[R, None, None]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > ahead or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()
