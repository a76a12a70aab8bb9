"""All that needs a GPU, in 8 minutes and with no download: `python -m benchmarks.gpu [SHAPE ...]`.

First training speed beside transformers' Trainer, then the GPU tests. The models have published shapes and random
weights, and the clips are tones, since a step takes as long as with real ones. `--rehearse` tries it on a CPU.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import soundfile
import torch
import transformers

from allograph.core.console import quiet_libraries
from allograph.core.errors import plain_errors
from allograph.models.devices.hardware import best_device, resolve_precision
from benchmarks.harness import ROOT, machine
from benchmarks.speed import side_by_side
from tests import tiny

MINUTES = 8
WHISPER_TOKENS = 51865


class Shape(NamedTuple):
    width: int
    layers: int
    heads: int
    target: float | None = None
    """How many times as fast as the Trainer."""


SHAPES = {
    "whisper-base": Shape(512, 6, 8),
    "whisper-small": Shape(768, 12, 12, 4.0),
    "whisper-medium": Shape(1024, 24, 16),
    "wav2vec2-base": Shape(768, 12, 12),
    "xls-r-300m": Shape(1024, 24, 16, 2.0),
    "w2v-bert-2.0": Shape(1024, 24, 16, 2.0),
}


def save_random_whisper(shape: Shape, folder: Path) -> None:
    """With a tokenizer of bytes, but an output layer of the published size."""
    tiny.save_tiny_model("whisper", folder)
    sizes = {"layers": shape.layers, "attention_heads": shape.heads, "ffn_dim": 4 * shape.width}
    sizes = {f"{part}_{name}": size for part in ("encoder", "decoder") for name, size in sizes.items()}
    config = transformers.WhisperConfig.from_pretrained(folder, d_model=shape.width, max_target_positions=448, **sizes)
    rules = transformers.GenerationConfig.from_pretrained(folder)
    rules.suppress_tokens += range(config.vocab_size, WHISPER_TOKENS)
    config.vocab_size = WHISPER_TOKENS
    with best_device():
        model = transformers.WhisperForConditionalGeneration(config)
    model.generation_config = rules
    model.save_pretrained(folder)


def save_random_wav2vec2(shape: Shape, folder: Path, stable: bool) -> None:
    config = transformers.Wav2Vec2Config(
        hidden_size=shape.width,
        num_hidden_layers=shape.layers,
        num_attention_heads=shape.heads,
        intermediate_size=4 * shape.width,
        conv_dim=[min(512, shape.width)] * 7,
        do_stable_layer_norm=stable,
        conv_bias=stable,
        feat_extract_norm="layer" if stable else "group",
    )
    with best_device():
        transformers.Wav2Vec2Model(config).save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor(return_attention_mask=stable).save_pretrained(folder)


def save_random_w2v_bert(shape: Shape, folder: Path) -> None:
    sizes = {"hidden_size": shape.width, "num_hidden_layers": shape.layers, "num_attention_heads": shape.heads}
    with best_device():
        model = transformers.Wav2Vec2BertModel(
            transformers.Wav2Vec2BertConfig(**sizes, intermediate_size=4 * shape.width)
        )
    model.save_pretrained(folder)
    transformers.SeamlessM4TFeatureExtractor(padding_value=1).save_pretrained(folder)


def useful_flops(name: str, shape: Shape) -> float:
    """For a second of speech: the linear layers' products, forward and backward, on frames that are not padding."""
    per_frame = (23 if name.startswith("w2v-bert") else 14 if name.startswith("whisper") else 12) * shape.width**2
    per_token = (14 * shape.width * shape.layers + WHISPER_TOKENS) * shape.width if name.startswith("whisper") else 0
    return 6 * (50 * per_frame * shape.layers + 7 * per_token)


def save_corpus(folder: Path, clips: int) -> Path:
    """Clips of 2 to 6 s with seven labels a second, which is about what read sentences are."""
    chance, lines = random.Random(0), ["path\ttext\tspeaker\tsplit"]
    folder.mkdir()
    for number, split in enumerate(["train"] * clips + ["valid", "test"] * 2):
        text = " ".join("".join(chance.choices(tiny.LETTERS, k=4)) for _ in range(chance.randint(3, 9)))
        soundfile.write(folder / f"{number}.wav", tiny.tones(text), 16000)
        lines.append(f"{number}.wav\t{text}\t{split}\t{split}")
    (folder / "manifest.tsv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return folder


def compare(name: str, scratch: Path, clips: int, batch_size: int, epochs: int, rehearse: bool, peak: float) -> None:
    shape, model = Shape(32, 1, 2) if rehearse else SHAPES[name], scratch / name
    if name.startswith("whisper"):
        save_random_whisper(shape, model)
    elif name.startswith("w2v-bert"):
        save_random_w2v_bert(shape, model)
    else:
        save_random_wav2vec2(shape, model, stable=name.startswith("xls-r"))
    torch.cuda.empty_cache()
    train = {"method": "full", "precision": resolve_precision("auto", best_device()), "head_steps": 0}
    # Both sides validate and save once, at the end.
    train |= {"epochs": epochs, "batch_size": batch_size, "eval_steps": epochs * -(-clips // batch_size)}
    params = {"lang": "en", "corpus": scratch / "corpus", "model": model, "train": train}
    stock, ours = side_by_side(scratch / "run", params)
    teraflops = useful_flops(name, shape) * ours["audio_seconds"] * epochs / ours["step_seconds"] / 1e12
    print(f"  {teraflops:.3g} useful TFLOP/s, {teraflops / peak:.1%} of a peak of {peak:g}")
    if shape.target:
        reached = stock["step_seconds"] / ours["step_seconds"] >= shape.target
        print(f"  the target is {shape.target}x: {'met' if reached else 'MISSED'}", flush=True)


def run_tests(seconds: float, rehearse: bool) -> int:
    how = ["--collect-only"] if rehearse else ["--gpu", "-n", str(min(8, os.cpu_count() or 1))]
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", *how, "tests/training/test_gpu.py"]
    try:
        return subprocess.run(command, cwd=ROOT, env=os.environ | {"OMP_NUM_THREADS": "1"}, timeout=seconds).returncode
    except subprocess.TimeoutExpired:
        print(f"\nThe tests were stopped at the limit of {MINUTES} minutes. `make test-gpu` runs them alone.")
        return 1


def main() -> int:
    started = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    targeted = [name for name, shape in SHAPES.items() if shape.target]
    parser.add_argument("shapes", nargs="*", default=targeted, help=", ".join(SHAPES))
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--peak", type=float, default=989, help="the GPU's dense bf16 TFLOP/s (default: an H100's)")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--rehearse", action="store_true", help="tiny shapes on any device; tests are only collected")
    arguments = parser.parse_args()
    os.environ |= {"HF_HUB_OFFLINE": "1", "ALLOGRAPH_LAUNCHED": "1"}
    quiet_libraries()
    if best_device().type != "cuda" and not arguments.rehearse:
        parser.error("There is no CUDA device. Use --rehearse, or benchmarks.speed for a CPU.")
    print(machine(), flush=True)
    clips, batch_size, epochs = (8, 4, 1) if arguments.rehearse else (384, arguments.batch_size, arguments.epochs)
    status = 0
    with tempfile.TemporaryDirectory() as scratch:
        save_corpus(Path(scratch) / "corpus", clips)
        for name in arguments.shapes:
            try:
                compare(name, Path(scratch), clips, batch_size, epochs, arguments.rehearse, arguments.peak)
            except SystemExit as failure:
                # Time on a borrowed GPU is short, so the rest still runs.
                print(failure, flush=True)
                status = 1
    if not arguments.no_tests:
        status |= run_tests(max(1.0, 60 * MINUTES - 20 - (time.monotonic() - started)), arguments.rehearse)
    return status


if __name__ == "__main__":
    with plain_errors():
        sys.exit(main())
