"""The real train stage, which also writes timings.json as the baseline does."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from allograph.core.console import quiet_libraries
from allograph.settings.run import run_stage
from stages.train import main

if __name__ == "__main__":
    quiet_libraries()
    import torch

    from allograph.training.loader import Loader
    from allograph.training.loop import Loop

    timings: dict[str, Any] = {"step_seconds": 0.0, "feature_seconds": 0.0, "validations": []}

    def timed(function: Callable[..., None], total: str, sign: int = 1) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            started = time.perf_counter()
            function(*arguments)
            timings[total] += sign * (time.perf_counter() - started)

        return call

    def record(loop: Loop, real: Callable[[Loop], None] = Loop._record) -> None:
        real(loop)
        timings["validations"].append({"at": time.time(), "cer": loop.progress.curve[-1]["valid_cer"]})

    # Reading and encoding are part of training's cost on both sides. Validating and saving are not.
    Loop._train, Loader._encode = timed(Loop._train, "step_seconds"), timed(Loader._encode, "feature_seconds")
    Loop._record, Loop._save = timed(record, "step_seconds", -1), timed(Loop._save, "step_seconds", -1)
    run_stage(main)
    timings["gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
    Path("timings.json").write_text(json.dumps(timings), encoding="utf-8")
