"""How download and preprocess scale: `python -m benchmarks.corpus_scale [hours] [table] [recording] [tape]`.

Each case runs the real stage in a process of its own. To spare the disk, the audio is a steady level that FLAC packs
into almost nothing, preprocess's Arrow stream is discarded instead of stored, and one file stands in for every clip
of the large table. CPU time is reported because other work on the machine hardly changes it.
"""

import argparse
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pyarrow as pa
import soundfile

from allograph.audio.files import read_audio
from allograph.core.storage import read_json
from allograph.corpus import extraction
from allograph.corpus.reading.files import AudioFolder
from allograph.corpus.splitting import selection
from allograph.settings.params import Params
from allograph.settings.run import Paths, Run
from benchmarks.corpora import SPEECH
from stages import download, preprocess

RATE = 16_000
CLIP_SECONDS = 15
TABLE_ROWS = 1_000_000


def write_level(path: Path, seconds: int) -> Path:
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(seconds):
            file.write(np.full(RATE, 1000, np.int16))
    return path


def _measure(stage: str, corpus: Path, root: Path, data: dict[str, Any], stand_in: Path | None) -> dict[str, float]:
    figures = {"opened": 0.0, "decoding": 0.0}
    stream, extract, new_stream = extraction.stream_audio, selection.extract, pa.RecordBatchStreamWriter

    def counting(*arguments: Any) -> Any:
        figures["opened"] += 1
        return stream(*arguments)

    def timed(*arguments: Any) -> Any:
        started = time.process_time()
        result = extract(*arguments)
        figures["decoding"] += time.process_time() - started
        return result

    def discarded(_file: object, schema: pa.Schema) -> Any:
        return new_stream(pa.MockOutputStream(), schema)

    mock.patch.object(extraction, "stream_audio", counting).start()
    mock.patch.object(selection, "extract", timed).start()
    mock.patch.object(pa, "RecordBatchStreamWriter", discarded).start()
    if stand_in:
        mock.patch.object(AudioFolder, "fetch", lambda *_: stand_in).start()
    run = Run(Params.model_validate({"corpus": str(corpus), "data": data}), Paths.under(root))
    wall, cpu = time.monotonic(), time.process_time()
    {"download": download, "preprocess": preprocess}[stage].main(run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    kept = read_json(run.paths.corpus / "summary.json")["kept"]
    return figures | {"wall": time.monotonic() - wall, "cpu": time.process_time() - cpu, "mb": peak, "kept": kept}


def measure(stage: str, corpus: Path, root: Path, stand_in: Path | None = None, **data: Any) -> dict[str, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure, stage, corpus, root, data, stand_in).result()


def cost(figures: dict[str, float]) -> str:
    return f"{figures['cpu']:.1f} CPU s, {figures['wall']:.1f} s, {figures['mb']:.0f} MB"


def hours(root: Path) -> None:
    clip = write_level(root / "clip.flac", CLIP_SECONDS)
    first: dict[str, float] = {}
    for size in (1, 10, 100):
        folder = root / f"{size}h"
        folder.mkdir()
        count = size * 3600 // CLIP_SECONDS
        for number in range(count):
            os.link(clip, folder / f"{number}.flac")
        rows = "".join(f"{n}.flac\tsentence number {n}\ts{n % 50}\n" for n in range(count))
        (folder / "manifest.tsv").write_text(f"path\ttext\tspeaker\n{rows}", encoding="utf-8")
        for stage in ("download", "preprocess"):
            figures = measure(stage, folder, root / f"out{size}")
            ratio = figures["cpu"] / size / first.setdefault(stage, figures["cpu"])
            print(f"{stage}, {size} h: {cost(figures)}; CPU per hour is {ratio:.2f} times that of 1 h", flush=True)


def table(root: Path) -> None:
    clip = write_level(root / "clip.flac", 5)
    folder = root / "release"
    folder.mkdir()
    with (folder / "validated.tsv").open("w", encoding="utf-8") as file:
        file.write("client_id\tpath\tsentence\tup_votes\tdown_votes\tage\tgender\taccent\n")
        for n in range(TABLE_ROWS):
            sentence = f"Příliš žluťoučký kůň úpěl ďábelské ódy, a to už po {n % 999_983}. za sebou."
            file.write(f"{n % 20_011:0128x}\tcommon_voice_cs_{20_000_000 + n}.mp3\t{sentence}\t2\t0\t\t\t\n")
    figures = measure("download", folder, root / "out", clip, train_seconds=10_000.0)
    print(
        f"10,000 s from {TABLE_ROWS:,} unsplit rows: {cost(figures)}, of which {figures['decoding']:.1f} CPU s decode; "
        f"{figures['opened']:,.0f} clips opened for {figures['kept']:,} kept",
        flush=True,
    )


def recording(root: Path) -> None:
    write_level(root / "long.flac", 7200)
    results = {}
    for step in (600, 5):
        rows = "".join(f"long.flac,part {start},{start - 4},{start}\n" for start in range(step, 7201, step))
        (root / "parts.csv").write_text(f"path,text,start,end\n{rows}", encoding="utf-8")
        results[step] = figures = measure("download", root / "parts.csv", root / f"out{step}")
        print(f"2 h recording, {figures['kept']:,} segments: {cost(figures)}; decoded {figures['opened']:.0f} time(s)")
    print(f"120 times the segments take {results[5]['cpu'] / results[600]['cpu']:.1f} times the CPU", flush=True)


def tape(root: Path) -> None:
    """Real speech, since cutting and matching do more work on it. The tape repeats one story."""
    story = read_audio(SPEECH / "qu-killkan-long/clips/ch06.ogg")
    sources = [{"path": str(SPEECH / "qu-killkan/ten-minutes.tsv")}, {"path": "tape.wav", "role": "unlabelled"}]
    (root / "card.yaml").write_text(json.dumps({"sources": sources}), encoding="utf-8")
    first = 0.0
    for size in (1, 10):
        with soundfile.SoundFile(root / "tape.wav", "w", RATE, 1) as file:
            while (left := size * 3600 * RATE - file.frames) > 0:
                file.write(story[:left])
        figures = measure("download", root / "card.yaml", root / "out")
        first = first or figures["cpu"]
        ratio = figures["cpu"] / size / first
        print(f"One unlabelled tape of {size} h: {cost(figures)}; CPU per hour is {ratio:.2f} times that of 1 h")


def main() -> None:
    cases: dict[str, Callable[[Path], None]] = {"hours": hours, "table": table, "recording": recording, "tape": tape}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    names = parser.parse_args().cases or list(cases)
    if unknown := set(names) - set(cases):
        parser.error(f"unknown case {unknown.pop()}")
    for name in names:
        with tempfile.TemporaryDirectory(prefix="corpus-scale-") as folder:
            cases[name](Path(folder))


if __name__ == "__main__":
    main()
