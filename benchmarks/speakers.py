"""How much speech `transcribe --speakers` names right, in conversations put together from clips.

Each speaker has five named clips. Their other clips follow each other with pauses of 0.25 s, with a stranger's among
them and some stretches in which two speak at once. The thresholds were chosen with `--development`, which takes other
speakers or, for the two fish, other clips.
"""

import argparse
import csv
import random
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from allograph.audio.files import SAMPLE_RATE, read_audio
from allograph.audio.pauses import quiet_frames
from allograph.inference.segmentation import pieces
from allograph.inference.speakers import Voices
from benchmarks.corpora import SPEECH

NAMED, TURNS_EACH, PAUSE, NOISE_DECIBELS = 5, 4, 0.25, 15
FISH = ["small", "big"]
CASES = [("cs-fillets", 2), ("cs-fillets", 4), ("en-an4", 2), ("en-an4", 4), ("en-an4", 6)]

Turn = tuple[str, str | None, np.ndarray]
"""Its kind, the right name, and its samples."""


def speakers(corpus: str, development: bool) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    with (SPEECH / corpus / "manifest.tsv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            even = zlib.crc32(row["path" if row["speaker"] in FISH else "speaker"].encode()) % 2 == 0
            if row["speaker"] and development == (row["split"] == "train" if "split" in row else even):
                found.setdefault(row["speaker"], []).append(SPEECH / corpus / row["path"])
    return {name: clips for name, clips in found.items() if len(clips) >= NAMED + 3}


@cache
def trimmed(path: Path) -> np.ndarray:
    """Without the silence at its ends, so that the pauses are as short as they are said to be."""
    samples = read_audio(path)
    sound = np.flatnonzero(~quiet_frames(samples)) * SAMPLE_RATE // 100
    return samples[sound[0] : sound[-1] + SAMPLE_RATE // 100]


def conversation(corpus: dict[str, list[Path]], count: int, rng: random.Random) -> tuple[Voices, list[Turn]]:
    fish = [name for name in FISH if name in corpus]
    *names, stranger = fish + rng.sample(sorted(corpus.keys() - set(fish)), count + 1 - len(fish))
    clips = {
        name: list(map(trimmed, rng.sample(corpus[name], min(len(corpus[name]), 10)))) for name in (*names, stranger)
    }
    turns: list[Turn] = [("known", name, clip) for name in names for clip in clips[name][NAMED:][:TURNS_EACH]]
    turns += [("stranger", None, clip) for clip in clips[stranger][:2]]
    one, other = (clips[name][-1] for name in rng.sample(names, 2))
    length = min(len(one), len(other))
    turns.append(("overlap", None, one[:length] + other[:length] * one.std() / other.std()))
    rng.shuffle(turns)
    return Voices.of((name, clip) for name in names for clip in clips[name][:NAMED]), turns


def outcomes(voices: Voices, turns: list[Turn], noisy: bool) -> Iterator[tuple[str, str]]:
    """For each 10 ms of speech, its kind and what became of it."""
    starts = np.cumsum([0] + [len(clip) + round(PAUSE * SAMPLE_RATE) for *_, clip in turns])
    recording = np.concatenate([np.pad(clip, (0, round(PAUSE * SAMPLE_RATE))) for *_, clip in turns])
    if noisy:
        level = recording.std() * 10 ** (-NOISE_DECIBELS / 20)
        recording += np.random.default_rng(0).normal(0, level, len(recording)).astype(np.float32)
    given = np.full(len(recording), "missed", object)
    for start, samples in pieces([recording], "speech"):
        for turn in voices.turns(samples):
            given[start + turn.start : start + turn.end] = turn.speaker
    for start, (kind, name, clip) in zip(starts, turns, strict=False):
        for found in given[start + np.flatnonzero(~quiet_frames(clip)) * SAMPLE_RATE // 100]:
            yield kind, "right" if found == name else "unnamed" if found in (None, "missed") else "wrong"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--conversations", type=int, default=8)
    arguments = parser.parse_args()
    print("| Corpus | Speakers | Noise | Named right | Named wrong | Strangers named | Overlap named |")
    for name, count in CASES:
        corpus, rng = speakers(name, arguments.development), random.Random(0)
        talks = [conversation(corpus, count, rng) for _ in range(arguments.conversations)]
        for noisy in (False, True):
            counts = Counter(outcome for talk in talks for outcome in outcomes(*talk, noisy))
            cells = [("known", "right"), ("known", "wrong"), ("stranger", "wrong"), ("overlap", "wrong")]
            shares = [counts[cell] / sum(n for key, n in counts.items() if key[0] == cell[0]) for cell in cells]
            noise = f"{NOISE_DECIBELS} dB" if noisy else "None"
            print(f"| {name} | {count} | {noise} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
