"""Recordings of tones, which the small saved models read, with known times."""

import random
from pathlib import Path

import numpy as np
import soundfile

from tests import tiny

SAVED = Path(__file__).parents[1] / "saved_models" / "format-1"
PROBE = str(SAVED / "probe")


def sentence(chance):
    return " ".join("".join(chance.choices(tiny.LETTERS, k=4)) for _ in range(4))


def long_recording(path, sentences=30, pauses=(0.6, 1, 9)):
    """Returns each sentence with its start and end."""
    chance, parts, spoken = random.Random(1), [], []
    for _ in range(sentences):
        text = sentence(chance)
        start = sum(map(len, parts)) / 16000
        parts += [tiny.tones(text), np.zeros(int(16000 * chance.choice(pauses)), np.float32)]
        spoken.append((text, start, start + len(parts[-2]) / 16000))
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.concatenate(parts), 16000)
    return spoken
