"""What a user waits for, in a fresh clone of HEAD with the model already downloaded: `make benchmark`."""

import subprocess
import tempfile
from pathlib import Path

from benchmarks.harness import ROOT, machine, measure, read

STEPS = {
    "first run": "dvc repro",
    "nothing changed": "dvc repro",
    "second seed": "dvc exp run -S seed=1",
    "back to the first": "dvc exp run -S seed=0",
    "Korean": "dvc exp run -S lang=ko",
    "second script": "dvc exp run -S script=jamo",
    "convert alone": "python -m stages.convert",
    "vocab alone": "python -m stages.vocab",
}


def main() -> None:
    print(f"{machine()}\n\n| Step | Command | Seconds | Share of the first run | Peak GB | Test CER |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as scratch:
        clone = Path(scratch) / "clone"
        subprocess.run(["git", "clone", "-q", ROOT, clone], check=True)
        identity = {f"GIT_{who}_{what}": "benchmark" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
        first = None
        for step, command in STEPS.items():
            cost = measure(command.split(), clone, **identity)
            first = first or cost.seconds
            cells = [f"{cost.seconds:.1f}", f"{cost.seconds / first:.2f}", f"{cost.peak_gb:.1f}"]
            cer = read(clone / "reports/metrics.json")["test"]["cer"]
            print(f"| {step} | `{command}` | {' | '.join(cells)} | {cer:.3f} |", flush=True)


if __name__ == "__main__":
    main()
