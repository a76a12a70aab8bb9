"""What training, evaluation and transcription may ask of any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from allograph.decoding.alphabet import Alphabet
from allograph.decoding.output import Decoder, Output
from allograph.models.devices.hardware import sent
from allograph.models.recipe import Recipe
from allograph.settings.evaluate import EvaluateSettings


class Batch:
    """Padded with zeros. A row with no labels only fills the batch, and adds nothing to the loss.

    Lengths and labels stay on the host, where masks are built without waiting for the device. This is neither a
    tuple nor a dataclass because DDP and FSDP would move the contents of those.
    """

    def __init__(
        self, inputs: Tensor, lengths: Tensor, labels: Tensor, label_lengths: Tensor, langs: Sequence[str | None]
    ) -> None:
        self.inputs, self.lengths, self.labels, self.label_lengths = inputs, lengths, labels, label_lengths
        self.langs = langs

    def to(self, device: torch.device) -> "Batch":
        return Batch(sent(self.inputs, device), self.lengths, self.labels, self.label_lengths, self.langs)


def collate(
    inputs: Sequence[Tensor],
    labels: Sequence[Sequence[int]],
    shape: tuple[int, int, int] | None = None,
    langs: Sequence[str | None] = (),
) -> Batch:
    """`shape` is the rows, frames and labels to pad to."""
    rows, frames, most = shape or (len(inputs), max(map(len, inputs)), max(1, *map(len, labels)))
    padded = inputs[0].new_zeros((rows, frames, *inputs[0].shape[1:]))
    targets = torch.zeros((rows, most), dtype=torch.long)
    for row, (clip, ids) in enumerate(zip(inputs, labels, strict=True)):
        padded[row, : len(clip)] = clip
        targets[row, : len(ids)] = torch.tensor(ids, dtype=torch.long)
    filler = rows - len(inputs)
    lengths = torch.tensor([*map(len, inputs)] + [frames] * filler)
    label_lengths = torch.tensor([*map(len, labels)] + [0] * filler)
    return Batch(padded, lengths, targets, label_lengths, [*langs, *[None] * (rows - len(langs))])


class Inputs(NamedTuple):
    frames: Tensor
    """Time first."""
    padding: Tensor | None = None
    """The frames of silence after them, which only Whisper's decoder needs."""


class Phase(NamedTuple):
    """One run of the training loop."""

    model: "SpeechModel"
    """The model itself, or a part that shares its weights."""
    recipe: Recipe
    title: str | None = None


class SpeechModel(nn.Module, ABC):
    """A model in two parts: a fixed one, `inputs`, whose results can be cached, and the one that is trained."""

    inputs_key: str | None = None
    """Names the function that `inputs` computes. None means that it is not worth caching."""
    inputs_code: tuple[str, ...] = ("allograph.models.pretrained.loading",)
    """The modules that it runs, or single definitions as `module:Class.method`. An edit elsewhere keeps the cache."""
    inputs_on_host = True
    """Whether `inputs` uses neither the device nor a random number, so that a loader's workers may call it."""
    input_hop = 320
    """Samples for each frame of `inputs`."""
    keeps_decoder = False
    """Whether it holds the published model's decoder beside its own output layer."""
    max_seconds: float = 60
    """Longer audio is cut at pauses before it is transcribed."""
    alphabet: Alphabet | None = None
    """The rows of its CTC output layer, if it has one."""
    precision = "fp32"
    fixed_shapes = False
    """Whether every tensor's shape in `forward` must follow from the batch's shape alone."""
    head_only = False
    """Whether `forward` should leave all but the output layer without gradients."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def below(self) -> "SpeechModel | None":
        """A model whose inputs, which are cached too, `inputs_from` turns into this one's."""
        return None

    def inputs_from(self, below: Sequence[Inputs]) -> list[Inputs]:
        return list(below)

    @abstractmethod
    def inputs(self, waveform: np.ndarray) -> Inputs:
        """One clip's features, on the host. Several threads may call this at once."""

    def batch_inputs(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        """What `inputs` gives for each, but in a batch where that is faster on an accelerator."""
        return [self.inputs(waveform) for waveform in waveforms]

    def remote_inputs(self) -> Callable[[np.ndarray], Inputs] | None:
        """`inputs` as a small function that pickles, where it costs enough to be worth sending to another machine."""
        return None

    @abstractmethod
    def labels(self, text: str) -> list[int]: ...

    @abstractmethod
    def refusal(self, samples: int, labels: Sequence[int]) -> str | None:
        """Why a clip of this length with these labels cannot be trained on, if it cannot."""

    @abstractmethod
    def surely_takes(self, samples: int, text: str) -> bool:
        """A quick test that spares labelling most of a corpus. False leaves it to `refusal`."""

    @abstractmethod
    def calibrate(self, inputs: Iterable[Tensor], frames: Sequence[int], labels: Sequence[Sequence[int]]) -> None:
        """Set whatever starts from the training data's statistics. All three are samples of it."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """The loss, summed over the batch's labels."""

    @abstractmethod
    def outputs(self, inputs: Sequence[Inputs], langs: Sequence[str | None]) -> list[Output]: ...

    @abstractmethod
    def losses(self, outputs: Sequence[Output], labels: Sequence[Sequence[int]]) -> Sequence[float | None]:
        """Each clip's, summed over its labels. None where they do not fit."""

    @abstractmethod
    def plain_decoder(self, settings: EvaluateSettings) -> Decoder:
        """Greedy CTC, or Whisper's decoder."""

    def robust_decoder(self, settings: EvaluateSettings, forbidden: str | None = None) -> Decoder:
        """The plain decoder with a fallback, if it can loop. Whisper's writes nothing that `forbidden` matches."""
        return self.plain_decoder(settings)

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    def phases(self, recipe: Recipe, fresh: bool) -> Iterator[Phase]:
        """Each is asked for when the one before has ended. `fresh` is false for a model that has been trained."""
        yield Phase(self, recipe)

    def use_texts(self, texts: Mapping[str, Sequence[str]]) -> None:
        """Get ready to write each language's training text. The model's own language is first."""

    def decoder_knows(self, lang: str) -> bool:
        """Whether it keeps a published decoder that can write this language."""
        return False

    def repetition_ban(self, texts: Iterable[str]) -> int | None:
        """For a decoder that can loop: lengthen the run of tokens that it may not repeat until it can write these."""
        return None

    def use_padding(self, padding: str) -> None:
        """`full` or `sampled`, for a model that pads every clip with silence."""

    def lr_scale(self, parameter_name: str) -> float:
        return 1.0

    def retie(self) -> None:
        """Share again the weights that a move to an XLA device made into copies."""
