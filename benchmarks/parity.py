"""Whether our shorter Whisper pass costs accuracy: `python -m benchmarks.parity`.

Each seed fine-tunes with our trainer and with transformers' Trainer. Both models are scored with 30 s padding.
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scipy import stats

from benchmarks.harness import machine
from benchmarks.speed import CZECH, SIDES, score_both, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--precision", default="bf16", choices=["fp32", "bf16"])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--jobs", type=int, default=1, help="seeds to run at once")
    arguments = parser.parse_args()
    print(machine())
    recipe = {"method": "full", "epochs": 3, "batch_size": 8, "precision": arguments.precision}

    def one(seed: int) -> dict[str, float]:
        params = CZECH | {"model": arguments.model, "seed": seed, "train": recipe}
        with tempfile.TemporaryDirectory() as scratch:
            for side in SIDES:
                train(Path(scratch) / "run", params, side)
            scores = {side: found["test"]["cer"] for side, found in score_both(Path(scratch) / "run", params).items()}
        print(f"seed {seed}: test CER {scores['ours']:.3f} against {scores['stock']:.3f}", flush=True)
        return scores

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(one, range(arguments.seeds)))
    ours, stock = ([scores[side] for scores in results] for side in ("ours", "stock"))
    low, high = stats.ttest_ind(ours, stock, equal_var=False).confidence_interval()
    print(
        f"mean {statistics.mean(ours):.3f} against {statistics.mean(stock):.3f}; "
        f"95% interval of the difference over seeds: {low:+.3f} to {high:+.3f}"
    )


if __name__ == "__main__":
    main()
