"""The store of decoded audio."""

import hashlib

import numpy as np


def as_pcm(samples: np.ndarray) -> np.ndarray:
    """As 16-bit integers, scaled down if they would clip."""
    peak = float(max(samples.max(), -samples.min()))
    scaled = samples * (32768 / max(peak, 1))
    return np.rint(scaled, out=scaled).clip(-32768, 32767, out=scaled).astype("<i2")


def pcm_digest(pcm: np.ndarray) -> str:
    return hashlib.sha256(pcm.data).hexdigest()[:24]
