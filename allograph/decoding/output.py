"""What a model makes of one clip, and what turns that into text."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from allograph.decoding.alphabet import Alphabet


@dataclass(frozen=True)
class Output:
    frames: int
    frame_seconds: float
    lang: str | None = None
    """None is the model's own language."""
    log_probs: np.ndarray | None = None
    """Frames by the tokens of the model's alphabet, where it has a CTC output layer."""
    encoded: Callable[[], Any] | None = None
    """Gives what Whisper's decoder attends to. A probe computes that only when a decoder asks."""

    @property
    def seconds(self) -> float:
        return self.frames * self.frame_seconds


class Decoder(Protocol):
    def __call__(self, outputs: Sequence[Output], /) -> list[str]:
        """A text for each output, which never depends on the others."""


@dataclass(frozen=True)
class Greedy:
    alphabet: Alphabet

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        return [self.alphabet.decode(ctc_log_probs(output).argmax(-1).tolist()) for output in outputs]


@dataclass(frozen=True)
class Revising(ABC):
    """A decoder that goes over another's texts."""

    decoder: Decoder

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        return list(map(self.revise, self.decoder(outputs), outputs))

    @abstractmethod
    def revise(self, text: str, output: Output) -> str: ...


@dataclass(frozen=True)
class Respelt(Revising):
    """Another decoder's text, treated as the corpus was. A published model has its own capitals and punctuation."""

    write: Callable[[str, str | None], str]

    def revise(self, text: str, output: Output) -> str:
        return self.write(text, output.lang)


@dataclass(frozen=True)
class ByLanguage:
    """A decoder for each language. The first is for the model's own."""

    decoders: dict[str, Decoder]

    def __call__(self, outputs: Sequence[Output]) -> list[str]:
        own = next(iter(self.decoders.values()))
        return [self.decoders.get(output.lang or "", own)([output])[0] for output in outputs]


def ctc_log_probs(output: Output) -> np.ndarray:
    if output.log_probs is None:
        raise TypeError("This decoder needs a model with a CTC output layer.")
    return output.log_probs


def logistic(logits: np.ndarray) -> np.ndarray:
    """SciPy's `expit`, which would add a fifth of a second to every start."""
    return np.exp(-np.logaddexp(0, -logits))
