"""How download and preprocess scale, under DVC in a new repository: `python -m benchmarks.corpus_scale CASE`.

`hours 10 100` stores that many hours, runs again with nothing changed, and again with one row dropped. It needs 400 MB
of disk an hour. `rows 500000` does so with clips of a tenth of a second. `tape 1 10` cuts one unlabelled recording.
The first two use noise, which costs the same to decode and store as speech.
"""

import argparse
import io
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import soundfile

from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.settings.params import with_settings
from benchmarks.corpora import SPEECH
from benchmarks.harness import ROOT, Cost, measure, run_stages

REPRO = ["dvc", "repro", "preprocess"]
CLIP_SECONDS = 5
_MP3_FRAME_BYTES, _MP3_FRAME_SECONDS = 192, 0.024


def wav_files(seconds: float, rng: np.random.Generator) -> Iterator[bytes]:
    samples, empty = round(seconds * SAMPLE_RATE), io.BytesIO()
    soundfile.write(empty, np.zeros(samples), SAMPLE_RATE, format="WAV")
    while True:
        yield empty.getvalue()[: -2 * samples] + rng.integers(-3000, 3000, samples, "<i2").tobytes()


def mp3_files(seconds: float, rng: np.random.Generator) -> Iterator[bytes]:
    """At 48 kHz and 64 kbit/s, as in Common Voice. Each is its own choice of frames, since encoding all is slow."""
    encoded = io.BytesIO()
    with av.open(encoded, "w", format="mp3", options={"write_xing": "0", "id3v2_version": "0"}) as container:
        stream = container.add_stream("libmp3lame", rate=48_000, layout="mono", options={"reservoir": "0"})
        stream.bit_rate = 64_000
        noise = rng.uniform(-0.1, 0.1, (1, 480_000)).astype(np.float32)
        frame = av.AudioFrame.from_ndarray(noise, format="flt", layout="mono")
        frame.rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    frames = np.frombuffer(encoded.getvalue(), np.uint8).reshape(-1, _MP3_FRAME_BYTES)
    while True:
        yield rng.choice(frames, round(seconds / _MP3_FRAME_SECONDS)).tobytes()


def write_corpus(folder: Path, rows: int, seconds: float, suffix: str, rows_per_file: int) -> None:
    contents = {"wav": wav_files, "mp3": mp3_files}[suffix](seconds * rows_per_file, np.random.default_rng(0))
    (folder / "clips").mkdir(parents=True)
    with (folder / "manifest.tsv").open("w", encoding="utf-8") as manifest:
        manifest.write("path\ttext\tspeaker" + ("\tstart\tend\n" if rows_per_file > 1 else "\n"))
        for row in range(rows):
            number, place = divmod(row, rows_per_file)
            if not place:
                (folder / f"clips/{number}.{suffix}").write_bytes(next(contents))
            times = f"\t{place * seconds:.2f}\t{(place + 1) * seconds:.2f}" if rows_per_file > 1 else ""
            text = f"Příliš žluťoučký kůň úpěl ďábelské ódy, a to už po {row}. za sebou."
            manifest.write(f"clips/{number}.{suffix}\t{text}\tspeaker {number % 997}{times}\n")
    # Files that are newer than two seconds are always hashed again.
    time.sleep(2)


def megabytes(*folders: Path) -> float:
    return sum(path.stat().st_size for folder in folders for path in folder.rglob("*") if path.is_file()) / 1e6


def described(cost: Cost) -> str:
    return f"{cost.cpu_seconds:.1f} CPU s, {cost.seconds:.1f} s, {cost.peak_gb:.2f} GB of memory"


def store(repository: Path, rows: int, seconds: float, suffix: str, rows_per_file: int) -> None:
    def run(command: list[str]) -> Cost:
        return measure(command, repository, PYTHONPATH=str(ROOT), ALLOGRAPH_CACHE=str(repository / ".cache"))

    run([sys.executable, "-m", "allograph", "init", str(repository)])
    write_corpus(repository / "recordings/corpus", rows, seconds, suffix, rows_per_file)
    params = repository / "params.yaml"
    params.write_bytes(with_settings(params.read_bytes(), {"corpus": "recordings/corpus", "lang": "cs"}))
    hours, stored = rows * seconds / 3600, [repository / name for name in ("data", ".dvc/cache", ".cache")]
    print(f"{hours:,.1f} hours in {rows:,} rows and {rows // rows_per_file:,} {suffix} files", flush=True)

    first, size = run(REPRO), megabytes(*stored)
    files = sum(path.is_file() for path in (repository / "data").rglob("*"))
    print(f"  First run: {described(first)}; {size / hours:,.0f} MB an hour in all; {files:,} files in DVC", flush=True)
    # DVC hashes again what it has only just written.
    run(REPRO)
    print(f"  Idle: {described(run(REPRO))}", flush=True)
    print(f"  Of which `sources`: {described(run([sys.executable, '-m', 'stages.sources']))}", flush=True)

    manifest = repository / "recordings/corpus/manifest.tsv"
    lines = manifest.read_bytes().splitlines(keepends=True)
    manifest.write_bytes(b"".join(lines[: rows // 2] + lines[rows // 2 + 1 :]))
    again = run(REPRO)
    share, more = again.cpu_seconds / first.cpu_seconds, megabytes(*stored) - size
    print(f"  One row dropped: {described(again)}; {share:.2f} of the first run's CPU; {more:,.1f} MB more", flush=True)


def tape(folder: Path, hours: float) -> None:
    """Real speech, since cutting and matching do more work on it. The tape repeats one story."""
    story = read_audio(SPEECH / "qu-killkan-long/clips/ch06.ogg")
    with soundfile.SoundFile(folder / "tape.wav", "w", SAMPLE_RATE, 1) as file:
        while (left := round(hours * 3600 * SAMPLE_RATE) - file.frames) > 0:
            file.write(story[:left])
    sources = [{"path": str(SPEECH / "qu-killkan/ten-minutes.tsv")}, {"path": "tape.wav", "role": "unlabelled"}]
    (folder / "card.yaml").write_text(json.dumps({"sources": sources}), encoding="utf-8")
    cost = run_stages(folder, folder / "cache", {"corpus": "card.yaml", "lang": "qu"}, ["download"])["download"]
    print(f"One unlabelled tape of {hours:g} hours: {described(cost)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", nargs="?", choices=["hours", "rows", "tape"], default="hours")
    parser.add_argument("sizes", type=float, nargs="*")
    parser.add_argument("--format", choices=["mp3", "wav"], help="default: mp3 for hours, wav for rows")
    parser.add_argument("--rows-per-file", type=int, default=1, help="above 1, rows are segments of recordings")
    arguments = parser.parse_args()
    for size in arguments.sizes or {"hours": [10, 100], "rows": [500_000], "tape": [1, 10]}[arguments.case]:
        with tempfile.TemporaryDirectory(prefix="corpus-scale-") as scratch:
            folder = Path(scratch, "repository")
            folder.mkdir()
            if arguments.case == "tape":
                tape(folder, size)
            elif arguments.case == "rows":
                store(folder, int(size), 0.1, arguments.format or "wav", arguments.rows_per_file)
            else:
                rows = round(size * 3600 / CLIP_SECONDS)
                store(folder, rows, CLIP_SECONDS, arguments.format or "mp3", arguments.rows_per_file)


if __name__ == "__main__":
    main()
