"""Test scores of the default settings on fixed splits of real speech: `python -m benchmarks.accuracy [CASE ...]`."""

import argparse
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.corpora import SPEECH
from benchmarks.harness import PREPARE, machine, read, run_stages

CZECH = {"lang": "cs", "corpus": "cs-fillets/split.tsv"}
KOREAN = {"lang": "ko", "corpus": "ko-zeroth/split.tsv"}
KICHWA = {"lang": "qu", "corpus": "qu-killkan/ten-minutes.tsv"}
TUSOM = {"lang": "und", "corpus": "tusom-tusom2021/ten-minutes.tsv"}
AN4 = {"lang": "en", "corpus": "en-an4/manifest.tsv"}
BASE = {"model": "openai/whisper-base"}
TURBO = {"model": "openai/whisper-large-v3-turbo"}
W2V_BERT = {"model": "facebook/w2v-bert-2.0"}
CASES: dict[str, dict[str, Any]] = {
    "cs": CZECH,
    "cs-turbo": CZECH | TURBO,
    "ko-turbo": KOREAN | TURBO,
    "qu": KICHWA,
    "qu-turbo": KICHWA | TURBO,
    "tusom": TUSOM,
    "tusom-turbo": TUSOM | TURBO,
    "an4": AN4,
}
# Run only when named.
OTHER_METHODS: dict[str, dict[str, Any]] = {
    "cs-base": CZECH | BASE,
    "cs-whisper-full": CZECH | BASE | {"train": {"method": "full"}},
    "cs-whisper-lora": CZECH | BASE | {"train": {"method": "lora"}},
    "cs-wav2vec2-full": CZECH | {"model": "facebook/wav2vec2-base-960h", "train": {"method": "full", "epochs": 4}},
    "qu-w2v-bert": KICHWA | W2V_BERT,
    "tusom-w2v-bert": TUSOM | W2V_BERT,
    "qu-w2v-bert-full": KICHWA | W2V_BERT | {"train": {"method": "full"}},
}
COLUMNS = ["Case", "`cer_final`", "`wer_final`", "By seed", "`cer`", "Untrained", "Decoder", "Minutes", "Of CPU", "GB"]


def row(name: str, params: dict[str, Any], seeds: int, root: Path) -> list[str]:
    """Means over the seeds. The costs are those of the first, which starts from raw audio."""
    folder, tests, decoders, cold = root / name, [], set(), []
    for seed in range(seeds):
        stages = (*(() if seed else PREPARE), "train", "evaluate")
        costs = run_stages(folder, root / "cache", params | {"seed": seed}, stages)
        cold = cold or list(costs.values())
        tests.append(read(folder / "data/eval/metrics.json")["test"])
        decoders.add(read(folder / "data/train/summary.json")["decoder"]["name"])

    def mean(key: str) -> str:
        return f"{statistics.mean(test[key] for test in tests):.3f}" if key in tests[0] else ""

    by_seed = ", ".join(f"{test['cer_final']:.3f}" for test in tests)
    scores = [mean("cer_final"), mean("wer_final"), by_seed, mean("cer"), mean("cer_untrained")]
    minutes = [sum(cost.seconds for cost in cold) / 60, sum(cost.cpu_seconds for cost in cold) / 60]
    costs_shown = [f"{value:.1f}" for value in (*minutes, max(cost.peak_gb for cost in cold))]
    return [name, *scores, ", ".join(sorted(decoders)), *costs_shown]


def main() -> None:
    known = CASES | OTHER_METHODS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(known))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep runs and caches here; otherwise every case starts cold")
    arguments = parser.parse_args()
    print(f"{machine()}\n\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as scratch:
            params = known[name] | {"corpus": SPEECH / known[name]["corpus"]}
            cells = row(name, params, arguments.seeds, (arguments.keep or Path(scratch)).resolve())
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
