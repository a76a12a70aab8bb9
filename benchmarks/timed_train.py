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

    from allograph.models.feature_cache import FeatureCache
    from allograph.training.loop import Loop

    timings: dict[str, Any] = {"step_seconds": 0.0, "feature_seconds": 0.0, "validations": []}

    def timed(function: Callable[..., Any], *totals: str) -> Callable[..., Any]:
        def call(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments, **options)
            for total in totals:
                timings[total] += time.perf_counter() - started
            return result

        return call

    def record(loop: Loop, real: Callable[[Loop], None] = Loop._record) -> None:
        real(loop)
        timings["validations"].append({"at": time.time(), "cer": loop.progress.curve[-1]["valid_cer"]})

    # Computing features is part of training's cost on both sides, although ours is done once.
    FeatureCache.fill = timed(FeatureCache.fill, "step_seconds", "feature_seconds")
    Loop._step, Loop._record = timed(Loop._step, "step_seconds"), record
    run_stage(main)
    timings["gpu_gb"] = torch.cuda.max_memory_allocated() / 1e9
    Path("timings.json").write_text(json.dumps(timings), encoding="utf-8")
