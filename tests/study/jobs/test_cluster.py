import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from allograph.cli import main
from allograph.core.errors import UserError
from tests.study.made import card
from tests.study.repositories import released_repository, started
from tests.workspace import PREPARE, ROOT, Workspace

distributed = pytest.importorskip("distributed")

from allograph.study.jobs import cluster  # noqa: E402
from allograph.study.jobs.task import Task  # noqa: E402

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def listening(processes):
    found = (link for process in processes for link in process.net_connections())
    return {link.laddr.ip for link in found if link.status == psutil.CONN_LISTEN}


@pytest.fixture
def two_workers(monkeypatch):
    """A scheduler's address, and its worker processes. Nothing restarts one that is killed."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    with ExitStack() as stack:
        scheduler = stack.enter_context(distributed.LocalCluster(n_workers=0, processes=True, **LOOPBACK))
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler.scheduler_address, "--no-nanny"]
        command += ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0", "--nthreads=2"]
        workers = [stack.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL)) for _ in range(2)]
        stack.callback(lambda: [worker.kill() for worker in workers if worker.poll() is None])
        scheduler.wait_for_workers(2, timeout=120)
        yield scheduler.scheduler_address, workers


@pytest.mark.slow
def test_a_job_whose_worker_is_killed_resumes_elsewhere_and_equals_a_serial_run(
    tmp_path, monkeypatch, capsys, two_workers, tone_corpus, pretrained
):
    import torch

    address, workers = two_workers
    assert listening([psutil.Process(), *workers]) == {"127.0.0.1"}
    repository = released_repository(tmp_path / "repository", stand_ins=["evaluate"])
    monkeypatch.chdir(repository)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    settings = {"model": str(pretrained("xls-r"))}
    settings["train"] = {"steps": 21, "save_steps": 2, "precision": "fp32"}
    command = ["study", str(card(repository, ["en"], corpus=tone_corpus, settings=settings))]

    ended, orphans = threading.Event(), []

    def kill_the_worker_that_trains():
        while not any(tmp_path.glob("cache/checkpoints/*/state.pt")):
            if ended.wait(0.02):
                return
        (training,) = [worker for worker in workers if worker.children()]
        orphans.extend(training.children(recursive=True))
        training.kill()

    killer = threading.Thread(target=kill_the_worker_that_trains)
    killer.start()
    try:
        assert main([*command, "--scheduler", address]) == 0
    finally:
        ended.set()
        killer.join()
    assert "Continuing from step" in capsys.readouterr().err
    assert orphans
    assert not any(orphan.is_running() and orphan.status() != "zombie" for orphan in orphans)

    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "serial cache"))
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        serial = Workspace(tmp_path / "serial", corpus=tone_corpus, **settings).run(*PREPARE, "train")
    finally:
        torch.set_num_threads(threads)
    (weights,) = Path("studies/.runs/trial").glob("train/*/data/model/model.safetensors")
    assert weights.read_bytes() == (serial.paths.model / weights.name).read_bytes()

    capsys.readouterr()
    assert main(command) == 0
    assert started(capsys.readouterr().err) == []


@pytest.mark.slow
def test_a_worker_runs_one_job_at_a_time_with_all_its_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    ticket = tmp_path / "ticket"
    ticket.touch()

    def task(name, command):
        (tmp_path / name).mkdir()
        return Task(tmp_path, Path(name), ticket, command, [], {})

    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=3, processes=False, protocol="tcp", **LOOPBACK) as own,
        cluster.cluster_workers(own.scheduler_address) as workers,
    ):
        alone = "mkdir busy && sleep 1.2 && rmdir busy && exit $OMP_NUM_THREADS"
        assert [ended.result(60) for ended in [workers.start(task(name, alone)) for name in "ab"]] == [3, 3]
        assert workers.start(task("killed", "kill -9 $$")).result(60) == 137

        # Dask cannot stop a task, so an interrupted study takes its ticket away.
        endless = workers.start(task("endless", "touch begun && sleep 100"))
        while not (tmp_path / "begun").exists():
            time.sleep(0.05)
        ticket.unlink()
        with pytest.raises(UserError, match="worker cannot see"):
            endless.result(60)


def test_local_workers_are_dealt_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, 7")
    share = cluster.Share("4", cluster.visible_gpus())
    assert [share.variables(worker, 1)["CUDA_VISIBLE_DEVICES"] for worker in range(3)] == ["2", "7", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" not in cluster.Share("4", cluster.visible_gpus()).variables(0, 1)


def test_without_dask_the_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, cluster.__name__)
    with pytest.raises(SystemExit, match=r'pip install "allograph\[dask\]"'):
        main(["study", str(card(tmp_path, ["en"])), "--jobs", "2"])
