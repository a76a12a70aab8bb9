"""Set a study's forecast beside what more data really gives: `python -m benchmarks.forecast [cs] [qu] [--keep DIR]`.

The forecast sees the three budgets up to --known seconds. It is judged at twice and four times that, and on the whole
training set, all on the same test clips. With --keep, finished budgets are not run again, so this can be stopped.
"""

import argparse
import tempfile
from pathlib import Path

from allograph.study.analysis.curves import CurvePoint, forecast
from benchmarks.corpora import SPEECH
from benchmarks.harness import PREPARE, machine, read, run_stages

CORPORA = {"cs": "cs-fillets/all-training.tsv", "qu": "qu-killkan/all-training.tsv"}
METRICS = ("cer", "cer_final")


def measured(root: Path, lang: str, budget: float | None, model: str) -> dict[str, CurvePoint]:
    folder = root / f"{lang}-{Path(model).name}-{budget or 'all'}"
    if not (folder / "data/eval/metrics.json").is_file():
        params = {"lang": lang, "corpus": SPEECH / CORPORA[lang], "model": model}
        params |= {"data": {"train_seconds": budget}, "evaluate": {"untrained": False}}
        run_stages(folder, root / "cache", params, (*PREPARE, "train", "evaluate"))
    test = read(folder / "data/eval/metrics.json")["test"]
    seconds = read(folder / "data/corpus/summary.json")["splits"]["train"]["seconds"]
    return {name: CurvePoint(seconds, test[name], test[f"{name}_low"], test[f"{name}_high"]) for name in METRICS}


def check(root: Path, lang: str, known: float, model: str, whole: bool) -> None:
    curve = [measured(root, lang, known / part, model) for part in (4, 2, 1)]
    for metric in METRICS:
        for point in (points[metric] for points in curve):
            print(f"| {lang} | {metric} | {point.seconds:.0f} | {point.rate:.3f} | | | |", flush=True)
    for budget in (2 * known, 4 * known, None) if whole else (2 * known, 4 * known):
        for metric, real in measured(root, lang, budget, model).items():
            guess = forecast([points[metric] for points in curve], real.seconds / curve[-1][metric].seconds)
            cells = [f"{real.rate:.3f}", f"{guess.rate:.3f}", f"{guess.low:.3f} to {guess.high:.3f}"]
            cells.append(f"{guess.rate - real.rate:+.3f}")
            print(f"| {lang} | {metric} | {real.seconds:.0f} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("languages", nargs="*", default=list(CORPORA), help=", ".join(CORPORA))
    parser.add_argument(
        "--known", type=float, default=600, help="the largest budget that the forecast sees, in seconds"
    )
    parser.add_argument("--model", default="openai/whisper-base")
    parser.add_argument("--not-whole", action="store_true", help="stop at four times the known budget")
    parser.add_argument("--keep", type=Path, help="keep runs and caches here")
    arguments = parser.parse_args()
    header = "| Language | Score | Seconds | Measured | Forecast | Range | Forecast - measured |"
    print(f"{machine()}\n\n{header}\n{'|---' * 7}|")
    with tempfile.TemporaryDirectory() as scratch:
        root = (arguments.keep or Path(scratch)).resolve()
        for lang in arguments.languages:
            check(root, lang, arguments.known, arguments.model, not arguments.not_whole)


if __name__ == "__main__":
    main()
