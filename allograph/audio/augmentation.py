"""Other ways for a training clip to sound: faster or slower, through another microphone, or in a noisy room."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from allograph.audio.files import SAMPLE_RATE, stream_audio
from allograph.core.errors import UserError
from allograph.core.plugin import Plugin, plugin_with
from allograph.core.storage import digest, file_digest

SIGNAL_TO_NOISE_DB = (5.0, 20.0)
REVERBERATION_SECONDS = (0.15, 0.7)
DIRECT_TO_REVERBERANT_DB = (0.0, 12.0)
SHARE_REVERBERANT = 0.5
# A microphone's gain is drawn at this many frequencies, which lie closer together at the low end, as in hearing.
MICROPHONE_BANDS, MICROPHONE_DEVIATION_DB = 8, 4.0
SHARE_OF_COPIES_NOISY = 0.3
COPY_SPEEDS = (0.88, 1.12, 0.94, 1.06, 0.83, 1.17)
# What is held in memory of the user's noise recordings, all together.
MOST_NOISE_SECONDS = 1800


class View(NamedTuple):
    speed: float = 1.0
    noise: int = 0
    """Which of the clip's noisy copies, counted from 1. 0 adds none."""
    draw: int = 0
    """Which of a plugin's augmentations of the clip, counted from 1. 0 is none."""
    microphone: int = 0
    """Through which of the clip's random microphones it is heard, counted from 1. Some of them add noise."""


CLEAN = View()


def perturbed_copies(count: int) -> list[View]:
    return [View(COPY_SPEEDS[number % len(COPY_SPEEDS)], microphone=number + 1) for number in range(count)]


class Augmenter:
    def __init__(self, noise_files: Sequence[Path] = (), seed: int = 0) -> None:
        """Without files, noise is made on the spot. `seed` is for a plugin's augmentation."""
        self.seed, self.plugin = seed, plugin_with("augment")
        self.noises = [_opening(path, MOST_NOISE_SECONDS / len(noise_files)) for path in noise_files]
        self.key = digest([file_digest(path) for path in noise_files])[:8]

    def __call__(self, waveform: np.ndarray, view: View, name: str) -> np.ndarray:
        """The same for the same `name`, which is the clip's digest, so that its features can be cached."""
        if view.speed != 1:
            waveform = soxr.resample(waveform, SAMPLE_RATE * view.speed, SAMPLE_RATE)
        if view.microphone:
            rng = np.random.default_rng([view.microphone, int(name, 16)])
            waveform = _equalized(waveform, rng)
            waveform = self._noisy(waveform, rng) if rng.random() < SHARE_OF_COPIES_NOISY else waveform
        if view.noise:
            waveform = self._noisy(waveform, np.random.default_rng([int(name, 16), view.noise]))
        if view.draw and self.plugin:
            waveform = _by_plugin(self.plugin, waveform, np.random.default_rng([int(name, 16), self.seed, view.draw]))
        return waveform

    def _noisy(self, waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < SHARE_REVERBERANT:
            waveform = _reverberant(waveform, rng)
        noise = self._noise(len(waveform), rng)
        gain = _level(waveform) / _level(noise) * 10 ** (-rng.uniform(*SIGNAL_TO_NOISE_DB) / 20)
        return (waveform + gain * noise).astype(np.float32)

    def _noise(self, samples: int, rng: np.random.Generator) -> np.ndarray:
        if self.noises:
            recorded = self.noises[rng.integers(len(self.noises))]
            return recorded.take(np.arange(samples) + rng.integers(len(recorded)), mode="wrap")
        # Anything from hiss to rumble, and swelling slowly as wind and traffic do.
        frequencies = np.fft.rfftfreq(samples, 1 / SAMPLE_RATE).clip(50)
        spectrum = np.fft.rfft(rng.standard_normal(samples)) / frequencies ** rng.uniform(0, 1)
        turns = np.arange(0, samples + SAMPLE_RATE, SAMPLE_RATE // 2)
        swell = np.interp(np.arange(samples), turns, rng.uniform(0.4, 1, len(turns)))
        return np.fft.irfft(spectrum, samples) * swell


def _by_plugin(plugin: Plugin, waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    changed = plugin.call("augment", np.array(waveform, np.float32), rng)
    wanted = "the samples as one row of finite floats, at 16 kHz"
    if not hasattr(changed, "shape"):
        raise plugin.wrong_result("augment", type(changed).__name__, wanted)
    samples = np.asarray(changed)
    if samples.ndim != 1 or not len(samples) or samples.dtype.kind != "f":
        raise plugin.wrong_result("augment", f"an array of {samples.dtype} of shape {samples.shape}", wanted)
    if not np.isfinite(samples).all():
        raise plugin.wrong_result("augment", "NaN or infinity", wanted)
    return np.ascontiguousarray(samples, np.float32)


def _equalized(waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    size = 1 << len(waveform).bit_length()
    spectrum = np.fft.rfft(waveform, size)
    bands, drawn = np.linspace(0, 1, MICROPHONE_BANDS), rng.normal(0, MICROPHONE_DEVIATION_DB, MICROPHONE_BANDS)
    gains_db = np.interp(np.linspace(0, 1, len(spectrum)) ** 0.5, bands, drawn)
    return np.fft.irfft(spectrum * 10 ** (gains_db / 20), size)[: len(waveform)].astype(np.float32)


def _reverberant(waveform: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The direct sound, followed by noise that falls by 60 dB."""
    length = int(rng.uniform(*REVERBERATION_SECONDS) * SAMPLE_RATE)
    response = rng.standard_normal(length) * np.logspace(0, -3, length)
    response *= 10 ** (-rng.uniform(*DIRECT_TO_REVERBERANT_DB) / 20) / np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(waveform) + length).bit_length()
    heard = np.fft.irfft(np.fft.rfft(waveform, size) * np.fft.rfft(response, size), size)[: len(waveform)]
    return heard * _level(waveform) / _level(heard)


def _level(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples))) + 1e-9)


def _opening(path: Path, seconds: float) -> np.ndarray:
    blocks, samples = [], 0
    for block in stream_audio(path):
        blocks.append(block)
        samples += len(block)
        if samples >= seconds * SAMPLE_RATE:
            break
    if not any(block.any() for block in blocks):
        raise UserError(f"{path} is silent, so it cannot serve as noise. Take it out of the train.noise folder.")
    return np.concatenate(blocks)[: max(1, int(seconds * SAMPLE_RATE))]
