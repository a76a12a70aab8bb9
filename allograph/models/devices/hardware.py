"""What this machine is good at, found from its capabilities and never from timings, which would vary between runs."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

import psutil
import torch

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.models.devices.device_choice import VARIABLE, asked_device
from allograph.models.devices.nvidia import cuda_problem

T = TypeVar("T")
R = TypeVar("R")

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
QUEUED_COPIES = ("cuda",)


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 is in the hardware. PyTorch emulates it elsewhere, many times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type == "cpu":
        checks = (getattr(torch.cpu, name, None) for name in ("_is_avx512_bf16_supported", "_is_amx_tile_supported"))
        return any(check() for check in checks if check)
    return device.type == "xla" and os.environ.get("PJRT_DEVICE", "TPU") == "TPU"


def memory_of(device: torch.device) -> float:
    """In bytes. A TPU does not say, and the smallest in use has 16 GB."""
    if device.type in ("cuda", "xpu"):
        return getattr(torch, device.type).get_device_properties(device).total_memory
    return 16e9 if device.type == "xla" else psutil.virtual_memory().total / (2 if device.type == "mps" else 1)


def resolve_precision(asked: str, device: torch.device) -> str:
    if asked == "auto":
        return "bf16" if has_bf16(device) else "fp16" if device.type == "cuda" else "fp32"
    if asked == "fp16" and device.type in ("cpu", "xla"):
        raise UserError(f"train.precision: fp16 needs a GPU, but the device is {device.type}. Use auto, bf16 or fp32.")
    return asked


def best_device() -> torch.device:
    """The device that ALLOGRAPH_DEVICE names, or else a GPU that works, or else the CPU."""
    return _device(asked_device())


@cache
def _device(asked: str) -> torch.device:
    if asked == "cpu":
        return torch.device("cpu")
    found = torch.accelerator.current_accelerator(check_available=True)
    if asked != "auto":
        return _checked(torch.device(asked), found)
    if problem := cuda_problem():
        warn(f"Using the CPU. {problem}")
    elif found and found.type == "mps":
        say(f"Using the CPU. {VARIABLE}=mps uses the Apple GPU, on which allograph is untested.")
    elif found and found.type != "xla":
        return found
    return torch.device("cpu")


def _checked(device: torch.device, found: torch.device | None) -> torch.device:
    count = torch.accelerator.device_count() if found and found.type == device.type else 0
    index = device.index or 0
    problem = cuda_problem(index) if device.type == "cuda" and (index < count or not count) else None
    if problem or index >= count:
        cause = problem or f"PyTorch finds {count or 'none'} of that kind here. Use auto or cpu."
        raise UserError(f"The device is {device} (--device or {VARIABLE}). {cause}")
    return device


def release_memory(device: torch.device) -> None:
    """MPS keeps freed buffers of every size that it has met, in memory that the whole machine shares."""
    if device.type == "mps":
        torch.mps.empty_cache()


def sent(tensor: torch.Tensor, device: torch.device) -> torch.Tensor:
    """A host's tensor on the device. A plain copy to CUDA would first wait for all the work that is queued there."""
    return tensor.to(device, non_blocking=device.type in QUEUED_COPIES)


def autocast(device: torch.device, precision: str) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if precision == "fp32" else torch.autocast(device.type, DTYPES[precision])


def keep_freed_memory() -> None:
    """Stop glibc from handing each large tensor back to the kernel, to be faulted in again at the next step."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_max = -1, -4
        mallopt(trim_threshold, 2**31 - 1)
        mallopt(mmap_max, 0)


def map_on_cores(function: Callable[[T], R], items: Iterable[T], device: torch.device) -> Iterator[R]:
    """Map in order. On a CPU each core takes whole items: a clip's matrices are too small to share out well."""
    cores = torch.get_num_threads()
    if device.type != "cpu" or cores == 1:
        yield from map(function, items)
        release_memory(device)
        return
    pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)
