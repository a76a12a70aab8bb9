"""The error rates: how each splits text into tokens, the edits that jiwer counts, and calibrated errors per second."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jiwer
import numpy as np
import regex
from numpy.typing import ArrayLike
from rapidfuzz.distance import Levenshtein

from allograph.core.errors import UserError

# A variation selector or a tone mark belongs to the Han character before it.
_MIXED_TOKEN = regex.compile(r"\p{Script=Han}\p{M}*|\P{Script=Han}+")

TOKENIZERS: dict[str, Callable[[str], list[str]]] = {
    "cer": list,
    "wer": str.split,
    "cer_no_spaces": lambda text: list("".join(text.split())),
    "mixed_er": lambda text: [token for word in text.split() for token in _MIXED_TOKEN.findall(word)],
}


class Edits(NamedTuple):
    """What turns a reference of `length` tokens into its hypothesis."""

    substitutions: int = 0
    deletions: int = 0
    insertions: int = 0
    length: int = 0

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float | None:
        """Errors per reference token, or None where there is no token."""
        return self.errors / self.length if self.length else None


def pooled(edits: Iterable[Edits]) -> Edits:
    return Edits(*map(sum, zip(*edits, strict=True)))


def clip_edits(reference: str, hypothesis: str, metric: str = "cer") -> Edits:
    tokenize = TOKENIZERS[metric]

    # jiwer's own transforms strip the text, and split words at U+0020 only.
    def transform(texts: list[str]) -> list[list[str]]:
        return [tokenize(text) for text in texts]

    found = jiwer.process_words([reference], [hypothesis], transform, transform)  # type: ignore[arg-type]
    return Edits(found.substitutions, found.deletions, found.insertions, len(found.references[0]))


def edits_of_each(references: Iterable[str], hypotheses: Iterable[str], metric: str = "cer") -> list[Edits]:
    return [clip_edits(*pair, metric) for pair in zip(references, hypotheses, strict=True)]


def count_errors(references: Iterable[str], hypotheses: Iterable[str], metric: str = "cer") -> Edits:
    """The edits of all pairs together. `metric` is a key of TOKENIZERS."""
    return pooled(edits_of_each(references, hypotheses, metric))


def matched(reference: Sequence[str], written: Sequence[str]) -> list[bool]:
    """Whether each written token is right, when the two are aligned as for an error rate."""
    right = [False] * len(written)
    for block in Levenshtein.opcodes(reference, written).as_matching_blocks():
        right[block.b : block.b + block.size] = [True] * block.size
    return right


def error_rates(references: Iterable[str], hypotheses: Iterable[str]) -> dict[str, float]:
    """All four rates, each as the edits of all pairs over the length of all references."""
    references, hypotheses = _texts(references, "references"), _texts(hypotheses, "hypotheses")
    if len(references) != len(hypotheses):
        raise UserError(
            f"There are {len(references)} references but {len(hypotheses)} hypotheses. Give one hypothesis for each "
            'reference, with "" where nothing was recognised.'
        )
    if not any(reference.strip() for reference in references):
        raise UserError("Error rates are undefined when no reference has any text. Give at least one that has.")
    totals = {metric: count_errors(references, hypotheses, metric) for metric in TOKENIZERS}
    return {metric: edits.errors / edits.length for metric, edits in totals.items()}


def _texts(values: Iterable[str], name: str) -> list[str]:
    # A mapping would be scored by its keys, and a set in no fixed order.
    if isinstance(values, str | bytes | dict | set | frozenset) or not isinstance(values, Iterable):
        raise UserError(f'{name} is a {type(values).__name__}, but should be a list of strings, such as ["one clip"].')
    texts = list(values)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f'{name}[{index}] is {text!r}, but should be a string. Use "" for an empty transcript.')
    return texts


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
