"""Train on speech as if it were spoken in a room.

dvc exp run -S plugin.path=examples/reverberation.py -S +plugin.seconds=0.4
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.signal import fftconvolve


def augment(samples: np.ndarray, rng: np.random.Generator, settings: Mapping[str, Any]) -> np.ndarray:
    if rng.random() >= settings.get("share", 0.5):
        return samples
    # The echo is noise that fades by 60 dB over the reverberation time, and has a quarter of the direct energy.
    length = int(16_000 * settings.get("seconds", 0.4) * rng.uniform(0.5, 1))
    echo = rng.standard_normal(length) * np.logspace(0, -3, length)
    response = np.concatenate([[1.0], 0.5 * echo / np.linalg.norm(echo)])
    return fftconvolve(samples, response / np.linalg.norm(response))[: len(samples)]
