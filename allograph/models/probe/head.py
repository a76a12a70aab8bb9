"""The small network that a probe trains on the encoder's features."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from allograph.models.ctc import with_more_rows
from allograph.models.devices.hardware import sent
from allograph.models.kernels import depthwise, dropout
from allograph.models.masking import length_mask, span_mask
from allograph.models.plugins import PluginHead

MASK_SPAN = 3
# Taken off the logits of other languages' units. It is finite, so that a valid text which has one keeps a finite loss.
FOREIGN_PENALTY = 12.0


class Block(nn.Module):
    def __init__(self, width: int, kernel: int, expansion: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.context = nn.Parameter(torch.empty(width, kernel).uniform_(-(kernel**-0.5), kernel**-0.5))
        self.up = nn.Linear(width, width * expansion)
        self.down = nn.Linear(width * expansion, width)

    def forward(self, hidden: Tensor, real: Tensor) -> Tensor:
        return self.down(functional.gelu(self.up(depthwise(self.norm(hidden) * real, self.context))))


class ProbeHead(nn.Module):
    mean: Tensor
    scale: Tensor
    writable: Tensor
    """Languages by tokens: true for those that the language's training text has."""

    def __init__(
        self,
        channels: int,
        tokens: int,
        langs: Sequence[str],
        normalizes: bool,
        width: int,
        blocks: int,
        kernel: int,
        expansion: int,
    ) -> None:
        """Format 1 has no `langs`, and its features are normalised already."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        self.normalizes = normalizes
        self.width = width
        self.project: nn.Module = nn.Linear(channels, width)
        self.blocks = nn.ModuleList(Block(width, kernel, expansion) for _ in range(blocks))
        self.norm: nn.Module = nn.LayerNorm(width)
        self.output: Any = nn.Linear(width, tokens)
        self.dropout = self.mask_time = self.mask_feature = 0.0
        self.langs: list[str] = []
        if langs:
            self.use_languages(dict.fromkeys(langs, ()))

    def replace_layers(self, own: PluginHead) -> None:
        """Keep only the standardising and masking of the features, and the languages."""
        self.width, self.output = own.in_features, own
        self.project, self.blocks, self.norm = nn.Identity(), nn.ModuleList(), nn.Identity()
        langs, self.langs = self.langs, []
        self.use_languages(dict.fromkeys(langs, ()))

    def standardize_by(self, clips: Iterable[Tensor]) -> None:
        count, total, squares = 0, torch.zeros(()).double(), torch.zeros(()).double()
        for clip in clips:
            features = self._normalized(clip).double()
            count, total, squares = count + len(features), total + features.sum(0), squares + features.square().sum(0)
        mean = total / count
        variance = (squares / count - mean**2).clamp(min=0)
        self.mean.copy_(mean)
        self.scale.copy_((variance + 1e-6).rsqrt())

    def use_languages(self, tokens: Mapping[str, Collection[int]]) -> None:
        """Each gets an offset of its own, and writes only its own tokens. A language it had keeps what it learnt."""
        offsets = torch.zeros(len(tokens), self.width)
        writable = torch.zeros(len(tokens), self.output.out_features, dtype=torch.bool)
        for row, (lang, ids) in enumerate(tokens.items()):
            if lang in self.langs:
                before = self.langs.index(lang)
                offsets[row], writable[row] = self.language_bias[before].detach(), self.writable[before]
            elif self.langs:
                offsets[row] = self.language_bias.detach().mean(0)
            writable[row, list(ids)] = True
        self.langs = list(tokens)
        self.language_bias: nn.Parameter = nn.Parameter(offsets.to(self.mean.device))
        self.register_buffer("writable", writable.to(self.mean.device))

    def add_rows(self, tokens: int) -> None:
        added = tokens - self.output.out_features
        if added:
            self.output = with_more_rows(self.output, tokens)
            if self.langs:
                self.writable = functional.pad(self.writable, (0, added))

    def forward(self, features: Tensor, lengths: Tensor, langs: Sequence[str | None]) -> Tensor:
        return self.output_layer(self.hidden_states(features, lengths, langs)[-1], lengths, langs)

    def hidden_states(self, features: Tensor, lengths: Tensor, langs: Sequence[str | None]) -> list[Tensor]:
        """Return each block's output. With a plugin's head there are no blocks, and this is what the head reads."""
        features = self._normalized(features)
        # Each new length costs the CPU's libraries a compilation, so lengths are rounded up.
        features = functional.pad(features, (0, 0, 0, -features.shape[1] % 32 if self.blocks else 0))
        rows, frames, channels = features.shape
        real = sent(length_mask(lengths, frames)[..., None], features.device)
        scale = self.scale
        if self.training and self.mask_feature:
            kept = torch.rand(rows, 1, channels) >= self.mask_feature
            scale = scale * sent(kept / (1 - self.mask_feature), features.device)
        features = (features - self.mean).mul_(scale)
        if self.training and self.mask_time:
            features.mul_(sent(~span_mask(rows, frames, self.mask_time, MASK_SPAN)[..., None], features.device))
        hidden = self.project(features).float()
        if self.langs:
            hidden = hidden + self.language_bias.index_select(0, self._rows(langs))[:, None]
        states = []
        for block in self.blocks:
            states.append(hidden := hidden + dropout(block(hidden, real), self.dropout, self.training))
        return states or [hidden]

    def output_layer(self, hidden: Tensor, lengths: Tensor, langs: Sequence[str | None]) -> Tensor:
        if isinstance(self.output, PluginHead):
            logits = self.output(hidden, sent(length_mask(lengths, hidden.shape[1]), hidden.device))
        else:
            logits = self.output(self.norm(hidden))
        if not self.langs:
            return logits
        return logits - FOREIGN_PENALTY * ~self.writable.index_select(0, self._rows(langs))[:, None]

    def _rows(self, langs: Sequence[str | None]) -> Tensor:
        rows = torch.tensor([self.langs.index(lang) if lang in self.langs else 0 for lang in langs])
        return sent(rows, self.mean.device)

    def _normalized(self, features: Tensor) -> Tensor:
        return functional.layer_norm(features.float(), features.shape[-1:]) if self.normalizes else features
