"""Runs that are killed, interrupted or starved, and then run again."""

import errno
import os
import shutil
import signal
import time
from types import SimpleNamespace

import pytest
import torch

from allograph.core import cache
from allograph.core.errors import UserError
from allograph.training import checkpoints, loop, stepper
from tests.training.test_processes import assert_same_training
from tests.workspace import finished

pytestmark = pytest.mark.slow

NOISY = {"epochs": 3, "batch_size": 4, "hidden_dropout": 0.1, "mask_time": 0.1, "speeds": [0.9, 1.0], "save_steps": 2}

# The real stage, killed while it writes the state of its second save.
KILLED = """
import os, signal, torch
from allograph.settings.run import run_stage
from stages.train import main
from tests.training.launched import shrink

def save(content, file, real=torch.save):
    if content.get("steps") == [4]:
        file.write(b"half a file")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    real(content, file)

torch.save = save
shrink()
run_stage(main)
"""


def assert_same_result(left, right):
    assert left.curve() == right.curve()
    torch.testing.assert_close(left.weights(), right.weights(), rtol=0, atol=0)


def before_step(monkeypatch, step, action):
    real = stepper.Stepper.gradients

    def gradients(self, number, update):
        if number == step:
            action()
        return real(self, number, update)

    monkeypatch.setattr(stepper.Stepper, "gradients", gradients)


def run_out_of_memory(run, step, error=None):
    def fail():
        raise error or MemoryError()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match="Out of memory"):
        before_step(patch, step, fail)
        run.run("train")


def saved_files(tmp_path):
    return sorted(path.name for path in tmp_path.glob("cache/checkpoints/*/*") if path.suffix in (".pt", ".tmp"))


@pytest.fixture
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def test_kills_and_signals_at_any_moment_end_with_the_same_weights(workspace, tmp_path, one_thread, capsys):
    run = workspace("wav2vec2", **NOISY)
    killed = run.start("-c", KILLED)
    output = killed.communicate(timeout=300)[0]
    assert killed.returncode == -signal.SIGKILL, output
    for step, number, resumed_at in (5, signal.SIGTERM, 2), (6, signal.SIGINT, 6):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match=str(128 + number)):
            before_step(patch, step, lambda number=number: os.kill(os.getpid(), number))
            run.run("train")
        assert f"Continuing from step {resumed_at} " in capsys.readouterr().err
        # At a new best the weights are written once.
        assert saved_files(tmp_path) == ["state.pt", *sorted({"weights-6.pt", f"weights-{step + 1}.pt"})]
    assert_same_result(run.run("train"), workspace("wav2vec2", **NOISY).run("train"))
    assert len(saved_files(tmp_path)) == 2


def test_another_text_for_the_language_model_trains_nothing_but_a_repeat_trains_again(workspace, tmp_path, monkeypatch):
    first = workspace("whisper", method="probe", epochs=2, tuned_layers=1, tuned_epochs=1).run("train")
    weights, before = first.weights(), (first.paths.model / "lm.json").read_bytes()
    (tmp_path / "more.txt").write_text("bad cab dace bead\n")
    before_step(monkeypatch, 0, lambda: pytest.fail("It trained."))
    first.set(train={"lm_text": tmp_path / "more.txt"}).run("train")
    assert all(torch.equal(weight, weights[name]) for name, weight in first.weights().items())
    assert (first.paths.model / "lm.json").read_bytes() != before
    with pytest.raises(pytest.fail.Exception, match="It trained"):
        first.run("train")


def test_only_the_last_few_finished_phases_keep_their_weights(tmp_path):
    for number in range(checkpoints.FINISHED_KEPT + 2):
        with checkpoints.checkpoints_of(f"phase{number}", owner=True):
            pass
    assert len(list(tmp_path.glob("cache/checkpoints/*/finished.txt"))) == checkpoints.FINISHED_KEPT


def test_a_large_model_is_saved_by_time_and_keeps_its_best_weights_between_saves(workspace, monkeypatch, tmp_path):
    # A rate that leaps after the first epoch leaves the best weights far behind.
    monkeypatch.setattr(loop, "lr_share", lambda name, step, *_: 1 if step < 6 else 300)
    train = NOISY | {"save_steps": None, "best_by": "loss"}
    unbroken = workspace("wav2vec2", **train).run("train")
    assert unbroken.summary()["best_step"] == 6
    monkeypatch.setattr(loop, "MOST_WEIGHTS_SAVED_OFTEN", 0)
    assert_same_result(workspace("wav2vec2", **train).run("train"), unbroken)
    run = workspace("wav2vec2", **train)
    run_out_of_memory(run, 13)
    assert not saved_files(tmp_path)
    with monkeypatch.context() as patch:
        before_step(patch, 11, lambda: patch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0))
        run_out_of_memory(run, 13)
    assert saved_files(tmp_path) == ["state.pt", "weights-13.pt", "weights-6.pt"]
    assert_same_result(run.run("train"), unbroken)


def test_a_failure_after_the_last_step_repeats_no_training(workspace, monkeypatch):
    from allograph.models import saved

    unbroken, run = workspace("wav2vec2", **NOISY).run("train"), workspace("wav2vec2", **NOISY)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(saved, "save_model", lambda *_: 1 / 0)
        run.run("train")
    monkeypatch.delattr(stepper.Stepper, "gradients")
    assert_same_result(run.run("train"), unbroken)


@pytest.mark.parametrize(
    ("kind", "train"),
    [
        ("wav2vec2", {"method": "full", "head_steps": 3, "layerdrop": 0.3, "optimizer_state": "bf16"}),
        ("w2v-bert", {"method": "lora", "head_steps": 0, "precision": "bf16", "gradient_checkpointing": True}),
        ("whisper", {"method": "full", "optimizer": "adafactor", "accumulation": 2, "gradient_checkpointing": True}),
    ],
)
def test_a_run_out_of_memory_says_so_and_resumes_to_the_same_weights(kind, train, workspace, capsys):
    unbroken = workspace(kind, **NOISY, **train, steps=7).run("train")
    run = workspace(kind, **NOISY, **train, steps=7)
    run_out_of_memory(run, 5, torch.OutOfMemoryError("CUDA out of memory."))
    run.run("train")
    assert "Continuing from step 4 " in capsys.readouterr().err
    assert_same_result(run, unbroken)


def test_the_changes_that_are_advised_for_memory_keep_the_checkpoint(workspace, capsys):
    train = NOISY | {"method": "full", "hidden_dropout": 0.0, "mask_time": 0.0, "final_dropout": 0.0, "epochs": 1}
    unbroken, run = workspace("wav2vec2", **train).run("train"), workspace("wav2vec2", **train)
    run_out_of_memory(run, 3)
    run.set(train={"gradient_checkpointing": True, "batch_size": 2, "accumulation": 2}).run("train")
    assert "Continuing from step 2 " in capsys.readouterr().err
    assert_same_training(run, unbroken)


def test_a_real_failed_allocation_is_recognised(workspace, monkeypatch):
    monkeypatch.setattr(stepper.Stepper, "clip", lambda _: torch.empty(2**60, dtype=torch.uint8))
    with pytest.raises(UserError, match="Out of memory"):
        workspace("wav2vec2").run("train")


@pytest.mark.parametrize("change", ["seed", "lr", "text", "code"])
def test_a_checkpoint_of_another_run_is_never_picked_up(change, workspace, monkeypatch, capsys):
    run = workspace("wav2vec2", **NOISY, steps=4)
    run_out_of_memory(run, 3)
    if change == "code":
        monkeypatch.setattr(cache, "code_digest", lambda *_: "edited")
    elif change == "text":
        run.set(text={"remove": "a"}).run("convert", "vocab")
    else:
        run.set(**({"seed": 1} if change == "seed" else {"train": {"lr": 1e-3}}))
    run.run("train")
    assert "Continuing" not in capsys.readouterr().err


def test_a_full_disk_leaves_the_last_checkpoint_usable(workspace, monkeypatch, capsys):
    run, real = workspace("wav2vec2", **NOISY), torch.save

    class Full:
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

        def flush(self):
            pass

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", lambda state, file: real(state, Full() if state.get("steps") == [4] else file))
        with pytest.raises(UserError, match="The disk is full"):
            run.run("train")
    run.run("train")
    assert "Continuing from step 2 " in capsys.readouterr().err


def test_a_disk_too_small_for_the_checkpoints_is_refused_before_the_first_step(workspace, monkeypatch):
    run = workspace("wav2vec2", method="full")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100_000))
    monkeypatch.delattr(stepper.Stepper, "gradients")
    with pytest.raises(UserError, match=r"needs [\d.]+ GB for its checkpoints"):
        run.run("train")


def test_the_best_checkpoints_are_averaged_and_outlast_a_stop(workspace, monkeypatch):
    seen, validate = {}, loop.Loop._validate

    def watched(self):
        seen[self.progress.step] = self.stepper.trained_weights(copied=True)
        return validate(self)

    monkeypatch.setattr(loop.Loop, "_validate", watched)
    monkeypatch.setattr(loop, "MOST_WEIGHTS_SAVED_OFTEN", 0)
    run = workspace("wav2vec2", epochs=4, batch_size=4, average=3, best_by="loss", save_steps=14)
    run_out_of_memory(run, 19)
    curve = run.run("train").curve()
    best = [int(point["step"]) for point in sorted(curve, key=lambda point: point["valid_loss"])[:3]]
    mean = sum(seen[step]["head.output.weight"] for step in best) / 3
    torch.testing.assert_close(run.weights()["head.output.weight"], mean)
    assert run.summary()["validation"]["loss"] != pytest.approx(min(point["valid_loss"] for point in curve), rel=1e-3)


def test_a_non_finite_loss_stops_training_and_keeps_finite_weights(workspace, tmp_path):
    run = workspace("wav2vec2", **NOISY).set(train={"lr": 1e30, "warmup_steps": 0, "save_steps": 1})
    with pytest.raises(UserError, match=r"not finite at step \d+.*Lower train.lr.*starts afresh"):
        run.run("train")
    weights = torch.load(next(tmp_path.glob("cache/checkpoints/*/weights-*.pt")))
    assert all(weight.isfinite().all() for weight in weights.values())
    assert not run.paths.model.exists()


def test_only_our_own_abandoned_checkpoints_are_removed(tmp_path):
    old, recent, users = (tmp_path / "cache" / "checkpoints" / name for name in ("old", "recent", "thesis"))
    for folder in old / cache.MARK, recent / cache.MARK, users:
        folder.mkdir(parents=True)
    for folder in old, old / cache.MARK, users:
        os.utime(folder, (time.time() - 20 * 86400,) * 2)
    with checkpoints.checkpoints_of("new", owner=True):
        assert (old.exists(), recent.exists(), users.exists()) == (False, True, True)


def test_two_experiments_at_once_share_a_cold_cache(workspace, tmp_path, monkeypatch, one_thread):
    runs = [workspace("whisper", **NOISY) for _ in range(2)]
    other = runs[0].start("-c", KILLED.replace("torch.save = save", ""))
    # Its first line comes when it has imported what this process has already.
    other.stdout.readline()
    runs[1].run("train")
    finished(other)
    monkeypatch.setenv("ALLOGRAPH_CACHE", str(tmp_path / "other"))
    alone = workspace("whisper", **NOISY).run("train")
    for run in runs:
        assert_same_result(run, alone)
        encoder = "base/model.safetensors"
        assert (run.paths.model / encoder).read_bytes() == (alone.paths.model / encoder).read_bytes()
