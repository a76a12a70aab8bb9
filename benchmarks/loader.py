"""How fast one core feeds an accelerator, and how the first step's wait grows: `python -m benchmarks.loader [ROWS]`.

The corpus is ten minutes of Czech whose training rows are repeated, so its audio is in the page cache. The models are
tiny, since neither figure depends on their size. Times are CPU seconds.
"""

import argparse
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from allograph.core.console import quiet_libraries
from allograph.core.storage import read_jsonl, write_jsonl
from allograph.settings.run import Paths
from benchmarks.corpora import SPEECH
from benchmarks.harness import PREPARE, ROOT, machine, measure, run_stages
from tests import tiny

UNTIL_THE_FIRST_STEP = """
import os
from allograph.settings.run import run_stage
from allograph.training.stepper import Stepper
from stages.train import main

Stepper.apply = lambda *_: os._exit(0)
run_stage(main)
"""
UPDATES, BATCH_SECONDS = 8, 500


def repeat_rows(paths: Paths, rows: int) -> None:
    files = [paths.corpus / "manifest.jsonl", paths.text / "references.jsonl"]
    for path in files:
        stored = list(read_jsonl(path))
        training = itertools.cycle(row for row in stored if row["split"] == "train")
        write_jsonl(path, [*stored, *({**next(training), "id": f"copy-{n}"} for n in range(rows - len(stored)))])


def throughput(paths: Paths, model: Path, speeds: list[float]) -> str:
    import torch

    from allograph.audio.augmentation import Augmenter, View
    from allograph.core.roles import Role
    from allograph.corpus.clips import open_clips, with_role
    from allograph.models.pretrained.finding import find_pretrained
    from allograph.models.recipe import Task, resolve_recipe
    from allograph.settings.train import TrainSettings
    from allograph.text.vocabulary import Vocabulary
    from allograph.training.loader import Loader, Share
    from allograph.training.sampler import Sampler, weighted_examples
    from allograph.training.start import build_model

    settings, cpu = TrainSettings(method="full"), torch.device("cpu")
    source = find_pretrained(str(model), settings)
    recipe = resolve_recipe(settings, source, "fp32", Task(on_cpu=False, device_bytes=8e10))
    built = build_model(source, "en", recipe, Vocabulary.load(paths.vocab), cpu)
    examples = weighted_examples(with_role(open_clips(paths, "cs"), Role.TRAIN), "cs")
    loader = Loader(built, examples, Augmenter(), False, cpu)
    loader.workers = 1
    sampler = Sampler(examples, BATCH_SECONDS, None, 0, [View(speed) for speed in speeds])
    seconds = frames = padded = 0.0
    started = time.process_time()
    for update in loader.updates(sampler, 0, UPDATES, Share()):
        seconds += sum(pick.example.clip.seconds / pick.view.speed for pick in update.picks)
        frames += sum(int(batch.lengths.sum()) for batch in update.batches)
        padded += sum(batch.inputs.shape[:2].numel() for batch in update.batches)
    return f"{seconds / (time.process_time() - started):,.0f} s of audio a second, {1 - frames / padded:.1%} padding"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[20_000, 500_000])
    sizes = sorted(parser.parse_args().rows)
    quiet_libraries()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        folder, cache = Path(scratch) / "run", Path(scratch) / "cache"
        models = {kind: tiny.save_tiny_model(kind, Path(scratch) / kind) for kind in ("xls-r", "whisper", "w2v-bert")}
        params = {"lang": "cs", "corpus": SPEECH / "cs-fillets/split.tsv", "model": models["xls-r"]}
        params |= {"train": {"method": "full", "batch_seconds": 60.0}}
        run_stages(folder, cache, params, PREPARE)
        os.environ |= {"ALLOGRAPH_CACHE": str(cache), "ALLOGRAPH_CACHE_GB": "0"}
        for rows in sizes:
            repeat_rows(paths := Paths.under(folder), rows)
            cost = measure([sys.executable, "-c", UNTIL_THE_FIRST_STEP], folder, PYTHONPATH=str(ROOT))
            print(f"{rows:,} rows: the first step after {cost.cpu_seconds:.1f} s, in {cost.peak_gb:.2f} GB", flush=True)
            if rows == sizes[0]:
                for kind, speeds in [*((kind, [1.0]) for kind in models), ("xls-r", [0.9, 1.0, 1.1])]:
                    print(f"  {kind} at speeds {json.dumps(speeds)}: {throughput(paths, models[kind], speeds)}")


if __name__ == "__main__":
    main()
