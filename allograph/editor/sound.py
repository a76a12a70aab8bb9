"""A recording as the page needs it: its peaks for the waveform, and any stretch of it as a small WAV file."""

import io
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import soundfile

from allograph.audio.decoders import open_with_libsndfile, read_header
from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.core.storage import digest, replacing, write_bytes
from allograph.editor.tasks import Progress

PEAKS_A_SECOND = 100
LONGEST_STRETCH = 120
_FRAME = SAMPLE_RATE // PEAKS_A_SECOND
_COPIES_BYTES = 2e9
# Faint recordings are made louder, but not so much that a pause roars.
_PEAK, _MOST_GAIN = 0.7, 8


class Sound:
    """A PCM file is read where it lies. Seeking in others is slow or inexact, so they are decoded once, to FLAC."""

    def __init__(self, path: Path, name: str, cache: Path) -> None:
        status = path.stat()
        key = digest(name, status.st_size, status.st_mtime_ns)
        self.path, self.peaks, self._copy = path, cache / f"{key}.peaks", cache / f"{key}.flac"

    @property
    def is_ready(self) -> bool:
        return self.peaks.is_file() and (self._copy.is_file() or self._is_seekable)

    @property
    def _is_seekable(self) -> bool:
        if (sound := open_with_libsndfile(self.path)) is None:
            return False
        with sound:
            is_pcm = sound.subtype.startswith("PCM") or sound.subtype == "FLOAT"
            return is_pcm and sound.channels <= 2 and 8000 <= sound.samplerate <= 192_000 and 0 < sound.frames < 2**62

    @property
    def seconds(self) -> float:
        """From the peaks, or until they are made from the file's header, which may say 0."""
        if self.peaks.is_file():
            return self.peaks.stat().st_size / PEAKS_A_SECOND
        return read_header(self.path).seconds

    def prepare(self, progress: Progress) -> None:
        if self.is_ready:
            return
        blocks = self.blocks(progress)
        write_bytes(self.peaks, b"".join(_peaks(blocks if self._is_seekable else self._copied(blocks))))

    def blocks(self, progress: Progress) -> Iterator[np.ndarray]:
        total, read = (self.seconds or np.inf) * SAMPLE_RATE, 0
        for block in stream_audio(self.path):
            read += len(block)
            progress(min(read / total, 1))
            yield block

    def _copied(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        copies = sorted(self._copy.parent.glob("*.flac"), key=os.path.getmtime)
        while sum(map(os.path.getsize, copies)) > _COPIES_BYTES:
            copies.pop(0).unlink()
        with (
            replacing(self._copy) as temporary,
            temporary.open("wb") as file,
            soundfile.SoundFile(file, "w", SAMPLE_RATE, 1, "PCM_16", format="FLAC") as copy,
        ):
            for block in blocks:
                copy.write(block.clip(-1, 1))
                yield block

    def stretch(self, start: float, end: float) -> bytes:
        with (self._copy if self._copy.is_file() else self.path).open("rb") as file, soundfile.SoundFile(file) as sound:
            rate = sound.samplerate
            first = sound.seek(min(round(start * rate), sound.frames))
            samples = sound.read(max(0, round(min(end, start + LONGEST_STRETCH) * rate) - first), dtype="float32")
        peak = float(np.abs(samples).max(initial=1e-6))
        gain = 1 / peak if peak > 1 else min(max(_PEAK / peak, 1), _MOST_GAIN)
        content = io.BytesIO()
        soundfile.write(content, samples * gain, rate, "PCM_16", format="WAV")
        return content.getvalue()


def _peaks(blocks: Iterable[np.ndarray]) -> Iterator[bytes]:
    """A byte for each frame: its loudest sample in quarters of a decibel, with 255 at full scale."""

    def as_bytes(frames: np.ndarray) -> bytes:
        decibels = 20 * np.log10(np.abs(frames).max(axis=1, initial=1e-6))
        return (255 + 4 * decibels).clip(0, 255).astype(np.uint8).tobytes()

    rest = np.zeros(0, np.float32)
    for block in blocks:
        whole, rest = np.split(np.concatenate([rest, block]), [(len(rest) + len(block)) // _FRAME * _FRAME])
        yield as_bytes(whole.reshape(-1, _FRAME))
    if len(rest):
        yield as_bytes(rest[None])
