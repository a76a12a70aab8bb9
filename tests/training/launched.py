"""Under torchrun: train in each folder that is named, so that many cases share the cost of starting."""

import contextlib
import json
import os
import signal
import sys
from pathlib import Path

import pytest
import torch
from accelerate import DistributedType, FullyShardedDataParallelPlugin
from accelerate.state import AcceleratorState

from allograph.models.probe import model as probe
from allograph.settings.params import read_params
from allograph.settings.run import Paths, Run
from allograph.training import finishing, stepper, trainer
from allograph.training.checkpoints import checkpoints_of
from allograph.training.loop import Loop
from stages.train import main
from tests.workspace import forget_accelerate

build_accelerator, apply, run_loop = stepper.build_accelerator, stepper.Stepper.apply, Loop.run


def shrink(patch=None):
    """Spare tiny runs what takes most of their time, and is no subject of these tests."""
    patch = patch or pytest.MonkeyPatch()
    patch.setitem(probe.SHAPE, "width", 96)
    patch.setattr(finishing, "LM_WEIGHTS", finishing.LM_WEIGHTS[:1])
    patch.setattr(trainer, "CLIPS_TO_LISTEN_TO", 2)


def build_sharded(recipe):
    """Accelerate offers FSDP on GPUs only, although PyTorch can shard over CPUs."""
    accelerator = build_accelerator(recipe)
    plugin = FullyShardedDataParallelPlugin(fsdp_version=2, auto_wrap_policy="transformer_based_wrap")
    AcceleratorState._shared_state.update(distributed_type=DistributedType.FSDP, fsdp_plugin=plugin)
    return accelerator


def run_twice(loop):
    """The same model again, as a student is trained after its teacher."""
    run_loop(loop)
    old, owner = loop.stepper, loop.processes.is_main
    new = stepper.Stepper(old.inference_model, old.recipe, old.seed, old.processes)
    with checkpoints_of("second", owner) as saved:
        return run_loop(Loop(new, loop.sampler, loop.loader, loop.validate, saved, loop.trackers))


def train(folder, sharded=False, stop_at=None, twice=False):
    steps = []

    def watched(self, lr):
        weight = self.weights[0]
        steps.append(f"{type(self.wrapped).__name__} {type(weight).__name__} {weight.device.type}")
        apply(self, lr)
        if len(steps) == stop_at:
            os.kill(os.getpid(), signal.SIGTERM)

    stepper.Stepper.apply, Loop.run = watched, run_twice if twice else run_loop
    stepper.build_accelerator = build_sharded if sharded else build_accelerator
    forget_accelerate()
    with contextlib.suppress(SystemExit):
        main(Run(read_params(Path(folder) / "params.yaml"), Paths.under(Path(folder))))
    if os.environ["RANK"] == "0":
        (Path(folder) / "steps.json").write_text(json.dumps(steps))


if __name__ == "__main__":
    shrink()
    if os.environ.get("BACKEND") == "gloo":
        # NCCL refuses two processes on one GPU, so they exchange their CUDA tensors through the host.
        os.environ["LOCAL_RANK"] = "0"
        torch.distributed.init_process_group("gloo")
    destroy, torch.distributed.destroy_process_group = torch.distributed.destroy_process_group, lambda: None
    for job in json.loads(sys.argv[1]):
        train(**job)
    destroy()
