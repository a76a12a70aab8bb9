"""A probe's frozen encoder in int8 beside fp32, on the same clips: `python -m benchmarks.encoding`."""

import csv
import time

import numpy as np
import torch

from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.core.console import quiet_libraries
from allograph.models.devices.hardware import keep_freed_memory, map_on_cores
from allograph.models.pretrained.finding import find_pretrained
from allograph.models.probe.source import FrozenLayers, PretrainedParts
from allograph.settings.train import TrainSettings
from benchmarks.corpora import SPEECH
from benchmarks.harness import machine

CPU = torch.device("cpu")
# The model, the layers that a probe reads, and how many clips.
ENCODERS = [("openai/whisper-base", 6, 24), ("facebook/w2v-bert-2.0", 16, 4), ("openai/whisper-large-v3-turbo", 27, 2)]


def encode(name: str, frozen: FrozenLayers, clips: list[np.ndarray]) -> tuple[torch.Tensor, float]:
    """All the frames, and the CPU's seconds."""
    encoder = PretrainedParts(find_pretrained(name, TrainSettings()), frozen).encoder(CPU)
    encoder([clips[0][: SAMPLE_RATE // 4]])
    started = time.process_time()
    frames = list(map_on_cores(lambda clip: encoder([clip])[0].frames, clips, CPU))
    return torch.cat(frames), time.process_time() - started


def main() -> None:
    quiet_libraries()
    keep_freed_memory()
    with (SPEECH / "cs-fillets/split.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE) if row["split"] == "train"]
    print(f"{machine()}\n\n| Encoder | CPU seconds a second, fp32 | int8 | Ratio | Relative error |\n{'|---' * 5}|")
    for name, layers, count in ENCODERS:
        clips = [read_audio(SPEECH / "cs-fillets" / row["path"]) for row in rows[:count]]
        audio = sum(map(len, clips)) / SAMPLE_RATE
        (exact, slow), (rounded, fast) = (
            encode(name, FrozenLayers(layers, "fp32", int8), clips) for int8 in (False, True)
        )
        error = (rounded - exact).norm() / exact.norm()
        print(f"| {name} | {slow / audio:.3f} | {fast / audio:.3f} | {slow / fast:.2f} | {error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
