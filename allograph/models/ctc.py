"""What the probe and the fine-tuned CTC models share: labels, the loss, and decoding."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.output import Decoder, Greedy, Output, ctc_log_probs
from allograph.models.devices.hardware import autocast, map_on_cores, sent
from allograph.models.interface import Batch, Inputs, SpeechModel, collate
from allograph.models.plugins import PluginHead, Step, plugin_loss
from allograph.settings.evaluate import EvaluateSettings

HAS_CTC_KERNEL = ("cuda",)


def frames_needed(labels: Sequence[int]) -> int:
    """One for each label, and a blank between two that are the same."""
    return len(labels) + sum(left == right for left, right in itertools.pairwise(labels))


@torch.no_grad()
def with_more_rows(old: Any, rows: int) -> Any:
    """The mean of the old rows never beats the best of them, so no transcript changes before training."""
    if isinstance(old, PluginHead):
        if rows != old.out_features:
            raise UserError(
                "The corpus has units that the earlier model lacks, and a plugin's head cannot grow. "
                "Train afresh with -S train.start_from=null."
            )
        return old
    new = nn.Linear(old.in_features, rows)
    new.weight[:], new.bias[:] = old.weight.mean(0), old.bias.mean() - 1
    new.weight[: old.out_features], new.bias[: old.out_features] = old.weight, old.bias
    return new


class CtcOutputModel(SpeechModel):
    alphabet: Alphabet
    segment: Callable[[str], list[str]] = list
    """Splits text into the vocabulary's units."""
    frame_seconds = 0.02
    ignores_padding = True
    """Whether a clip gives the same output in a padded batch as alone."""

    @abstractmethod
    def logits(self, batch: Batch) -> Tensor:
        """Rows by frames by tokens."""

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return lengths

    def labels(self, text: str) -> list[int]:
        return self.alphabet.encode(self.segment(text))

    def refusal(self, samples: int, labels: Sequence[int]) -> str | None:
        return "more labels than frames" if frames_needed(labels) > self._least_frames(samples) else None

    def surely_takes(self, samples: int, text: str) -> bool:
        return 2 * len(text) + 1 <= self._least_frames(samples)

    def _least_frames(self, samples: int) -> int:
        """A front end loses at most two frames at a clip's end."""
        return max(1, samples // round(self.frame_seconds * SAMPLE_RATE) - 2)

    def with_plugin_loss(
        self, batch: Batch, loss: Tensor, logits: Tensor, hidden: list[Tensor], layer: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """`layer` is the output layer, for any of `hidden`."""

        def loss_of(logits: Tensor) -> Tensor:
            return self.ctc_loss(logits.float().log_softmax(-1), batch)

        head = next((part.module for part in self.modules() if isinstance(part, PluginHead)), None)
        lengths = self.output_lengths(batch.lengths)
        return plugin_loss(Step(loss, logits, hidden, layer, loss_of, lengths, batch.labels, batch.label_lengths, head))

    def outputs(self, inputs: Sequence[Inputs], langs: Sequence[str | None]) -> list[Output]:
        clips = list(zip(inputs, langs, strict=True))
        if self.device.type != "cpu" and self.ignores_padding and clips:
            return self._outputs(clips)
        # On a CPU each core takes a clip, whose activations then fit in its cache.
        return [found[0] for found in map_on_cores(lambda clip: self._outputs([clip]), clips, self.device)]

    def losses(self, outputs: Sequence[Output], labels: Sequence[Sequence[int]]) -> Sequence[float | None]:
        losses: list[float | None] = []
        for output, ids in zip(outputs, labels, strict=True):
            if not ids or frames_needed(ids) > output.frames:
                losses.append(None)
                continue
            log_probs, targets = torch.from_numpy(ctc_log_probs(output)), torch.tensor(ids)
            lengths = torch.tensor(output.frames), torch.tensor(len(ids))
            losses.append(float(functional.ctc_loss(log_probs, targets, *lengths, self.alphabet.blank, "sum")))
        return losses

    def plain_decoder(self, settings: EvaluateSettings) -> Decoder:
        return Greedy(self.alphabet)

    def start_from_label_frequencies(
        self, layer: nn.Linear, frames: Sequence[int], labels: Sequence[Sequence[int]]
    ) -> None:
        """From a random output layer, CTC often never finds the alignment of long clips. From this one it does."""
        ids = torch.from_numpy(np.fromiter(itertools.chain.from_iterable(labels), np.int64))
        counts = torch.bincount(ids, minlength=len(self.alphabet.tokens)).double()
        counts[self.alphabet.blank] = max(1, int(self.output_lengths(torch.tensor(frames)).sum()) - len(ids))
        prior = (counts.clamp(min=0.01) / counts.sum()).log()
        with torch.no_grad():
            layer.weight.zero_()
            layer.bias.copy_(prior.repeat(len(layer.bias) // len(prior)))

    @torch.no_grad()
    def _outputs(self, clips: Sequence[tuple[Inputs, str | None]]) -> list[Output]:
        langs = [lang for _, lang in clips]
        batch = collate([inputs.frames for inputs, _ in clips], [[]] * len(clips), langs=langs).to(self.device)
        with autocast(self.device, self.precision):
            log_probs = self.logits(batch).float().log_softmax(-1).cpu().numpy()
        lengths = self.output_lengths(batch.lengths).tolist()
        return [
            Output(frames, self.frame_seconds, lang, row[:frames])
            for row, frames, lang in zip(log_probs, lengths, langs, strict=True)
        ]

    def ctc_loss(self, log_probs: Tensor, batch: Batch) -> Tensor:
        device = log_probs.device
        if device.type not in HAS_CTC_KERNEL:
            # On the host, its varying lengths cause no XLA compilations.
            if device.type == "xla":
                import torch_xla

                torch_xla.sync()
            log_probs = log_probs.cpu()
        losses = functional.ctc_loss(
            log_probs.transpose(0, 1),
            sent(batch.labels, log_probs.device),
            self.output_lengths(batch.lengths),
            batch.label_lengths,
            blank=self.alphabet.blank,
            reduction="none",
        )
        return (losses * sent(batch.label_lengths > 0, losses.device)).sum().to(device)
