"""Three rounds of `allograph update` on a long Kichwa recording: `python -m benchmarks.rounds`.

Each round, the true sentences replace the drafts of two and a half more minutes, as a person's corrections would. The
gain that `update` reports is set beside the word error rate on the last part of the tape, which no round corrects.
"""

import argparse
import csv
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import allograph
from allograph.annotation import files
from allograph.annotation.document import Document
from allograph.annotation.transcript import Segment, State
from benchmarks.corpora import SPEECH
from benchmarks.harness import machine

CORPUS = SPEECH / "qu-killkan-long"
ROUNDS, SECONDS = 3, 150


def correct(path: Path, truth: list[Segment], start: float, end: float) -> None:
    said = [segment for segment in truth if start <= segment.start < end]

    def edit(document: Document) -> None:
        drafts = [s for s in document.segments if s.state == State.DRAFT and s.start < said[-1].end]
        document.replace(drafts, said)

    if path.exists():
        files.change(path, edit)
    else:
        files.create(path, path.with_suffix(".ogg"), said)


def update(folder: Path) -> tuple[dict, float, float]:
    """Return its result, its seconds and its CPU seconds."""
    started, before = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output([sys.executable, "-m", "allograph", "update", folder, "--lang=qu", "--json"])
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return json.loads(printed), time.monotonic() - started, cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="work in this new folder, and keep it")
    with tempfile.TemporaryDirectory() as scratch, (CORPUS / "segments.tsv").open(encoding="utf-8") as table:
        rows = csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE)
        truth = [Segment(float(row["start"]), float(row["end"]), row["text"]) for row in rows]
        (folder := parser.parse_args().keep or Path(scratch, "tapes")).mkdir()
        path = Path(shutil.copy(CORPUS / "clips/ch06.ogg", folder)).with_suffix(".eaf")
        rest = [segment for segment in truth if segment.start >= ROUNDS * SECONDS]
        print(machine())
        for number in range(ROUNDS):
            correct(path, truth, number * SECONDS, (number + 1) * SECONDS)
            result, seconds, cpu = update(folder)
            segments = files.read(path).segments
            kept = {segment.text for segment in segments if segment.state == State.CHECKED}
            lost = [s for s in truth if s.start < (number + 1) * SECONDS and s.text not in kept]
            drafted = [segment for segment in segments if segment.start + segment.end > 2 * rest[0].start]
            texts = ([allograph.normalize(" ".join(s.text for s in some), "qu")] for some in (rest, drafted))
            print("", *result["summary"], sep="\n")
            minutes = (rest[-1].end - rest[0].start) / 60
            print(f"WER on the last {minutes:.1f} min: {allograph.score(*texts)['wer']:.3f}")
            print(f"Corrections lost: {len(lost)}. {seconds:.0f} s, and {cpu:.0f} s of CPU.", flush=True)
        print("\nWith nothing new: {:.1f} s, and {:.1f} s of CPU.".format(*update(folder)[1:]))


if __name__ == "__main__":
    main()
