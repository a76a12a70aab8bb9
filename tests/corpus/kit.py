"""Small corpora made of tones."""

import os
import zlib
from pathlib import Path

import av
import numpy as np
import soundfile

from allograph.corpus.gather import gather
from allograph.settings.data import DataSettings

CARDS = Path(__file__).parents[2] / "corpora"


def tone(seconds=0.5, hertz=440, rate=16_000):
    return (0.4 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def pitch(samples):
    return round(np.abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples), -1)


def write(path: Path, content, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def write_tone(path: Path, seconds=0.5, hertz=440, rate=16_000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    # No two files are the same, since a training copy of held-out audio is dropped.
    gain = 1 - zlib.crc32(os.fsencode("/".join(path.parts[-2:]))) % 997 / 20_000
    soundfile.write(path, gain * tone(seconds, hertz, rate), rate, **options)
    return path


def write_scale(path: Path, seconds=6):
    """A recording whose pitch tells the time: 200 Hz in the first second, 300 Hz in the next, and so on."""
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.concatenate([tone(1, 200 + 100 * second) for second in range(seconds)]), 16_000)
    return path


def write_two_channels(path: Path, **options):
    """300 Hz on the first channel and 700 Hz on the second."""
    soundfile.write(path, np.stack([tone(2, 300, 8000), tone(2, 700, 8000)], axis=1), 8000, **options)
    return path


def encode(path: Path, codec, seconds=3.0, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(tone(seconds, rate=48_000)[None], format="flt", layout="mono")
        frame.rate = 48_000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def manifest(folder: Path, count, speakers=0, seconds=0.5, split=lambda _: ""):
    lines = ["path\ttext\tspeaker\tsplit"]
    for n in range(count):
        write_tone(folder / f"clips/{n}.wav", seconds, 200 + 10 * n)
        lines.append(f"clips/{n}.wav\tsentence {n}\t{f's{n % speakers}' if speakers else ''}\t{split(n)}")
    return write(folder / "manifest.tsv", "\n".join(lines) + "\n")


def take(path, out=None, lang="en", **settings):
    corpus = gather(path, lang, DataSettings(**settings), out)
    assert len(corpus.clips) + len(corpus.dropped) == corpus.summary["read"]
    return corpus


def texts(corpus, split=None):
    return sorted(clip.text for clip in corpus.clips if split in (None, clip.split))
