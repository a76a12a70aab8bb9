"""Signals, full disks and exhausted memory, as messages that say what to change."""

import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil
import torch

from allograph.core.cache import size_of
from allograph.core.errors import DISK_FULL, UserError

_LESS_MEMORY = (
    "Divide train.batch_seconds (or batch_size) by what you multiply train.accumulation by, or set "
    "train.gradient_checkpointing: true: the updates stay the same, so training continues from any checkpoint that "
    "it has saved. Leaving out long clips, or train.method: lora or probe, also saves memory, and starts afresh."
)


@contextmanager
def resource_errors() -> Iterator[None]:
    """torch and safetensors report these faults as errors of their own, sometimes with the real one behind."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            text = str(cause).lower()
            if getattr(cause, "errno", None) in DISK_FULL or "no space left on device" in text:
                written = getattr(cause, "filename2", None) or getattr(cause, "filename", None)
                raise UserError(
                    f"The disk is full{f' while writing {written}' if written else ''}. Free some space (see "
                    "`allograph cache`) and run again: training continues from any checkpoint that it "
                    "has saved. Or move the cache to a larger disk, and name it in ALLOGRAPH_CACHE."
                ) from None
            phrases = ("out of memory", "can't allocate memory", "resource_exhausted")
            if isinstance(cause, MemoryError) or (isinstance(cause, RuntimeError) and any(p in text for p in phrases)):
                raise UserError(f"Out of memory. {_LESS_MEMORY}") from None
            cause = cause.__cause__ or cause.__context__
        raise


def check_memory(model: torch.nn.Module, state_bytes: int) -> None:
    """Refuse what cannot fit in the host's memory, since Linux would kill the process without a word."""
    needed = sum(p.numel() * (4 + (4 + state_bytes) * p.requires_grad) for p in model.parameters())
    if needed > (total := psutil.virtual_memory().total):
        raise UserError(
            f"Out of memory: the weights, gradients and optimiser need {needed / 2**30:.1f} GB, and this machine has "
            f"{total / 2**30:.1f}. Use train.method: lora or probe, train.optimizer: adafactor, or fewer train.layers."
        )


def check_disk(folder: Path, needed: int) -> None:
    """Refuse, before the first step, a training whose checkpoints would not fit in this folder."""
    free = shutil.disk_usage(folder).free + size_of(folder) if folder.is_dir() else needed
    if needed > free:
        raise UserError(
            f"Training needs {needed / 1e9:.1f} GB for its checkpoints in {folder.parent}, and {free / 1e9:.1f} GB is "
            "free. Make room (see `allograph cache`), or name a folder on a larger disk in ALLOGRAPH_CACHE."
        )


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, so that the loop can finish its step and save."""
    received: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, _: received.append(number)) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
