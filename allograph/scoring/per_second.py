"""Calibrated errors per second: an error rate that does not depend on how many characters a script spends."""

import math

import numpy as np
from numpy.typing import ArrayLike


def calibrated_errors_per_second(cer: float, characters: int, seconds: float) -> float | None:
    """-ln(1 - CER) / (seconds per reference character), or None at CER >= 1."""
    return abs(math.log1p(-cer)) * characters / seconds if cer < 1 and seconds > 0 else None


def calibrated_errors(errors: ArrayLike, characters: ArrayLike) -> np.ndarray | None:
    """Each clip's part of the split's -ln(1 - CER) * characters, for resampling. The parts add up to it exactly.

    They are its two partial derivatives times the clip's counts, so their spread is right to first order.
    """
    wrong, total = np.asarray(errors, dtype=float), np.asarray(characters, dtype=float)
    if wrong.sum() >= total.sum():
        return None
    cer = wrong.sum() / total.sum()
    return (wrong - cer * total) / (1 - cer) - math.log1p(-cer) * total
