"""Teach a probe's Whisper decoder a language that it lacks, by low-rank updates, on the encoder's cached output."""

from collections.abc import Sequence

import numpy as np
import torch
from peft.tuners.lora import LoraLayer
from torch import Tensor, nn

from allograph.core.storage import digest
from allograph.models.devices.hardware import DTYPES, sent
from allograph.models.interface import Batch, Inputs
from allograph.models.kernels import round_linear_weights, use_fast_kernels
from allograph.models.masking import length_mask
from allograph.models.pretrained import loading
from allograph.models.probe.model import Probe
from allograph.models.whisper import passes
from allograph.models.whisper.model import TunedWhisper
from allograph.models.whisper.rescoring import LORA_ALPHA, LORA_RANK
from allograph.settings.train import TrainSettings


class DecoderTuning(TunedWhisper):
    """Its inputs are the probe's features, carried on to the top of the published encoder with no padding."""

    input_hop = 320
    inputs_on_host = False

    def __init__(self, probe: Probe, lang: str) -> None:
        """It goes on from the updates that the probe has."""
        pretrained = probe.parts.pretrained
        super().__init__(pretrained, loading.load_config(pretrained, encoder_layers=0), lang, None)
        self.own_code, self.precision = probe.remainder().own_code, probe.precision
        self.inputs_key = digest(probe.inputs_key, "encoder output")
        self.inputs_code = (*probe.inputs_code, f"{__name__}:DecoderTuning.inputs_from")
        # In a list, so that its weights do not count as this module's.
        self._probe = [probe]
        self._add_adapters(TrainSettings(lora_rank=LORA_RANK, lora_alpha=LORA_ALPHA))
        for name, weight in self._factors().items():
            weight.data.copy_(probe.decoder_updates.get(name, weight.data))
        frozen = [layer.get_base_layer() for layer in self.modules() if isinstance(layer, LoraLayer)]
        round_linear_weights(nn.ModuleList([*frozen, self.network.proj_out]), DTYPES[self.precision])
        use_fast_kernels(self, self.precision, probe.device)

    @property
    def below(self) -> Probe:
        return self._probe[0]

    def updates(self) -> dict[str, Tensor]:
        return {name: weight.detach().to("cpu", copy=True) for name, weight in self._factors().items()}

    def batch_inputs(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        return self.inputs_from(self.below.batch_inputs(waveforms))

    def inputs_from(self, below: Sequence[Inputs]) -> list[Inputs]:
        remainder, dtype = self.below.remainder(), DTYPES[self.precision]
        return [Inputs(remainder(Inputs(clip.frames)).states[0].to("cpu", dtype)) for clip in below]

    def forward(self, batch: Batch) -> Tensor:
        """A plugin's loss is for the probe's own output, and has no part in this."""
        real = sent(length_mask(batch.lengths, batch.inputs.shape[1]), batch.inputs.device)
        encoded = passes.Encoded(batch.inputs, real[:, None, None].to(batch.inputs.dtype).log())
        project, losses = self._scoring(batch)
        return losses(project(self._decode(encoded, batch))).sum()

    def retie(self) -> None:
        """The output layer has a rounded copy of the embeddings, and neither is trained."""

    def _factors(self) -> dict[str, torch.nn.Parameter]:
        named = self.network.model.decoder.named_parameters()
        return {name.removesuffix(".default.weight"): weight for name, weight in named if ".lora_" in name}
