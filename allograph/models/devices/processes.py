"""The processes that share a stage's work."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from allograph.core.errors import UserError
from allograph.models.devices.hardware import best_device, keep_freed_memory, resolve_precision

T = TypeVar("T")

# One process may encode or save for a long time while the others wait.
TIMEOUT = timedelta(hours=6)


def use_cpu() -> bool:
    if os.environ.get("ACCELERATE_USE_CPU", "").lower() in ("1", "true"):
        return True
    # Accelerate would take a GPU that we turned down, and leave CPU processes from torchrun each on its own.
    return best_device().type == "cpu" and (torch.accelerator.is_available() or "LOCAL_RANK" in os.environ)


def unsharded(tensor: torch.Tensor) -> torch.Tensor:
    """The whole of a tensor that FSDP may have divided. Every process has to ask."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


class Processes:
    def __init__(self) -> None:
        # With these a TPU stores the weights in bf16, where most updates are too small to change them.
        for name in ("XLA_USE_BF16", "XLA_DOWNCAST_BF16"):
            os.environ.pop(name, None)
        if not use_cpu() and (chosen := best_device()).index is not None:
            if "LOCAL_RANK" in os.environ:
                raise UserError(f"Several processes cannot share {chosen}. Choose theirs with CUDA_VISIBLE_DEVICES.")
            os.environ["ACCELERATE_TORCH_DEVICE"] = str(chosen)
            torch.accelerator.set_device_index(chosen.index)
        self.state: Any = PartialState(cpu=use_cpu(), timeout=TIMEOUT)
        self.rank: int = self.state.process_index
        self.count: int = self.state.num_processes
        self.is_main = self.rank == 0
        device = self.state.device
        self.device: torch.device = torch.device("cpu") if device.type == "cpu" else device
        self.is_xla = self.device.type == "xla"
        # XLA compiles a program for each shape, and MPS keeps one in memory for good.
        self.fixed_shapes = self.device.type in ("xla", "mps")
        # Inference has a new shape for every clip, and XLA would compile each one.
        self.inference_device = torch.device("cpu") if self.is_xla else self.device
        if self.is_xla:
            os.environ["RANK"] = str(self.rank)

    def inference_precision(self, precision: str) -> str:
        """Beside a TPU that trains in bf16, the host has that precision only if its own hardware does."""
        return resolve_precision("auto", self.inference_device) if self.is_xla and precision != "fp32" else precision

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This process's items. None is repeated to even out the shares."""
        return items[self.rank :: self.count]

    def gather(self, items: list[T]) -> list[T]:
        """Every process's items, on every process."""
        if self.count == 1:
            return items
        if self.is_xla:
            import pickle

            import torch_xla.core.xla_model as xm

            return [item for part in xm.rendezvous("gather", pickle.dumps(items)) for item in pickle.loads(part)]
        return gather_object(items)

    def wait(self) -> None:
        self.state.wait_for_everyone()


@contextmanager
def started() -> Iterator[Processes]:
    keep_freed_memory()
    processes = Processes()
    yield processes
    processes.wait()
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
