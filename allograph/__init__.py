"""Reproducible speech recognition research in any language and writing system.

The five functions here are the whole public Python interface. Every submodule is internal.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from allograph.version import __version__

if TYPE_CHECKING:
    from allograph.inference.recognizer import Recognizer

__all__ = ["__version__", "clean", "convert", "load", "normalize", "score"]

# OpenMP's threads otherwise spin for long while they wait, which makes torch many times slower beside a busy program.
# A hundredth of that spin still bridges the gaps between small operations, where waking a thread costs more than the
# work. Both are read once, when torch loads.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "passive"
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
# oneDNN and torch each keep compiled kernels for 1,024 shapes. Clips' lengths seldom recur, and they fill gigabytes.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "128")


def normalize(text: str, lang: str) -> str:
    """Apply the default normaliser: lower case, no punctuation, NFC."""
    from allograph.text.normalizer import Normalizer

    return Normalizer(lang)(text)


def convert(text: str, lang: str, script: str) -> str:
    """Write normalised text in another script of its language."""
    from allograph.text.scripts import converter

    return converter(lang, script)(text)


def clean(text: str, corpus: str) -> str | None:
    """Remove a corpus's mark-up from a transcript. None means that the row should be dropped."""
    from allograph.corpus.cleanup import clean_transcript

    return clean_transcript(text, corpus)


def score(references: Sequence[str], hypotheses: Sequence[str]) -> dict[str, float]:
    """Return `wer`, `cer`, `cer_no_spaces` and `mixed_er`, pooled over the pairs. Nothing is normalised."""
    from allograph.scoring.rates import error_rates

    return error_rates(references, hypotheses)


def load(folder: str | os.PathLike[str], *, trust_plugin: bool = False) -> Recognizer:
    """Open a trained model, such as `data/model`. It has `transcribe`, `segments` and `align`.

    No code from the folder is run, unless `trust_plugin` allows that for a model with a head or script of its own.
    """
    from allograph.core.plugin import trusting
    from allograph.inference.recognizer import Recognizer

    with trusting(trust_plugin):
        return Recognizer(folder)
