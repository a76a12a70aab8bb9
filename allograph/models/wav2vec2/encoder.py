"""The wav2vec2 family and w2v-BERT in the parts that a probe uses: frozen layers, and top layers to tune."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn

from allograph.models.interface import Inputs, collate
from allograph.models.masking import length_mask
from allograph.models.pretrained import loading
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.encoder import FrozenEncoder, TopLayers
from allograph.models.probe.source import FrozenLayers

_NO_DROPOUT = ("hidden_dropout", "attention_dropout", "activation_dropout", "conformer_conv_dropout", "layerdrop")


class _NoPositions(nn.Module):
    def forward(self, hidden: Tensor) -> Tensor:
        return hidden.new_zeros(())


class Wav2Vec2TopLayers(TopLayers):
    """The stock encoder, which knows how to call its layers, without what it does below and above them."""

    def __init__(self, encoder: Any, first: int) -> None:
        super().__init__()
        lowest = getattr(encoder.layers[0], "attention", None)
        if lowest is not None and hasattr(lowest, "rel_attn_embed"):
            # WavLM's first layer computes the position bias for all of them.
            encoder.layers[first].attention.rel_attn_embed = lowest.rel_attn_embed
        encoder.layers = encoder.layers[first:]
        if hasattr(encoder, "pos_conv_embed"):
            encoder.pos_conv_embed, encoder.layer_norm = _NoPositions(), nn.Identity()
        self.encoder = encoder

    def forward(self, hidden: Tensor, real: Tensor | None) -> Tensor:
        # Some of these encoders zero the padding in place.
        return self.encoder(hidden.clone(), attention_mask=real)[0]


class FrozenWav2Vec2(FrozenEncoder):
    def __init__(self, pretrained: Pretrained, frozen: FrozenLayers, device: torch.device) -> None:
        self.extractor = loading.load_feature_extractor(pretrained)
        super().__init__(pretrained, frozen, device)
        if hasattr(self.network.config, "conv_stride"):
            self.hop = self.network.config.inputs_to_logits_ratio

    @classmethod
    def load(cls, pretrained: Pretrained, layers: int, dtype: torch.dtype | str) -> Any:
        config = loading.load_config(
            pretrained,
            num_hidden_layers=layers,
            add_adapter=False,
            use_intermediate_ffn_before_adapter=False,
            mask_time_prob=0.0,
            mask_feature_prob=0.0,
            **dict.fromkeys(_NO_DROPOUT, 0.0),
        )
        return loading.load_network(transformers.AutoModel, pretrained, config, dtype)

    @classmethod
    def top_layers(cls, pretrained: Pretrained, first: int, end: int) -> TopLayers:
        return Wav2Vec2TopLayers(cls.load(pretrained, end, "auto").encoder, first).float()

    @classmethod
    def save(cls, pretrained: Pretrained, layers: int, folder: Path) -> None:
        cls.load(pretrained, layers, "auto").save_pretrained(folder)
        loading.load_feature_extractor(pretrained).save_pretrained(folder)

    def _least_samples(self) -> int:
        return loading.receptive_field(self.network.config)

    def _frames(self, lengths: Tensor) -> Tensor:
        return self.network._get_feat_extract_output_lengths(lengths)

    def _encode(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        clips = [loading.extract(self.extractor, waveform, self._least_samples()) for waveform in waveforms]
        # Group norm sees the padding, so these models take one clip at a time.
        if len(clips) < 2 or getattr(self.network.config, "feat_extract_norm", "layer") == "group":
            encoded = (self.network(clip[None].to(self.device, self.dtype)) for clip in clips)
            return [Inputs(found.last_hidden_state[0].cpu()) for found in encoded]
        batch = collate(clips, [[]] * len(clips))
        real = length_mask(batch.lengths, batch.inputs.shape[1]).to(self.device)
        rows = self.network(batch.inputs.to(self.device, self.dtype), real).last_hidden_state.cpu()
        return [Inputs(row[:frames].clone()) for row, frames in zip(rows, self._frames(batch.lengths), strict=True)]

    def _drop_final_norm(self) -> None:
        if getattr(self.network.config, "do_stable_layer_norm", False):
            self.network.encoder.layer_norm = nn.Identity()

    def _quantizable(self) -> nn.Module:
        layers = self.network.encoder.layers
        if self.network.config.model_type == "wavlm":
            return nn.ModuleList(layer.feed_forward for layer in layers)
        return layers


class FrozenW2vBert(FrozenWav2Vec2):
    def _least_samples(self) -> int:
        return loading.W2V_BERT_LEAST_SAMPLES

    def _frames(self, lengths: Tensor) -> Tensor:
        return lengths
