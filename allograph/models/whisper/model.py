"""Whisper, fine-tuned as a sequence-to-sequence model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.plugin import plugin_with
from allograph.core.storage import digest
from allograph.decoding.output import Output
from allograph.models.devices.hardware import DTYPES, autocast, map_on_cores, sent
from allograph.models.fine_tuning import FineTunedModel
from allograph.models.interface import Batch, Inputs, collate
from allograph.models.kernels import pack_weights, round_linear_weights, use_fast_kernels
from allograph.models.masking import length_mask, span_mask
from allograph.models.plugins import Step, outputs_of, plugin_loss, wants_step
from allograph.models.pretrained import loading
from allograph.models.pretrained.coverage import (
    whisper_can_write,
    whisper_code,
    whisper_languages,
    whisper_own_language,
)
from allograph.models.pretrained.finding import Pretrained
from allograph.models.recipe import Recipe
from allograph.models.whisper import passes
from allograph.models.whisper.decoder import NO_REPEAT, WhisperWriter, encoded_together
from allograph.models.whisper.network import log_mel
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary

FRAME_SECONDS = 0.02
_IGNORED = -100
_MASK_SPAN = 10


class TunedWhisper(WhisperWriter, FineTunedModel):
    max_seconds = 30
    input_hop = 160
    inputs_code: tuple[str, ...] = ("allograph.models.whisper.network:log_mel", f"{__name__}:TunedWhisper.inputs")

    def __init__(
        self,
        pretrained: Pretrained,
        config: Any,
        lang: str,
        asked: str | None,
        dtype: torch.dtype | str = torch.float32,
    ) -> None:
        super().__init__()
        self.extractor = loading.load_feature_extractor(pretrained)
        way_out = "Set train.tokenizer_from to the Whisper checkpoint that it was trained from."
        with loading.reading(pretrained, "tokenizer", way_out):
            self.tokenizer = transformers.WhisperTokenizer.from_pretrained(pretrained.tokenizer)
        if "<|notimestamps|>" not in self.tokenizer.get_added_vocab():
            raise UserError(f'"{pretrained.name}" has no Whisper tokenizer. {way_out}')
        config._attn_implementation = "sdpa"
        self.network = loading.load_network(transformers.WhisperForConditionalGeneration, pretrained, config, dtype)
        self.masking = (0.0, 0.0)
        self.padding: passes.SampledPadding | None = None
        self.lang, self.known = lang, whisper_languages(pretrained)
        self.multilingual: bool = getattr(self.network.generation_config, "is_multilingual", False)
        self.own_code = self._set_language(lang, asked, whisper_own_language(pretrained))
        self.most_labels = config.max_target_positions - len(self.prefix())
        rules = self.network.generation_config
        rules.no_repeat_ngram_size = rules.no_repeat_ngram_size or NO_REPEAT

    @classmethod
    def as_published(cls, pretrained: Pretrained, lang: str, settings: TrainSettings) -> "TunedWhisper":
        return cls(pretrained, loading.load_config(pretrained), lang, settings.whisper_language)

    @classmethod
    def rounded(cls, pretrained: Pretrained, lang: str, precision: str, device: torch.device) -> "TunedWhisper":
        """As published, to transcribe only. Its linear layers are never held in fp32, which would take gigabytes."""
        model = cls(pretrained, loading.load_config(pretrained), lang, None, "auto").eval().requires_grad_(False)
        model.precision = precision
        round_linear_weights(model, DTYPES[precision])
        for layer in model.modules():
            if isinstance(layer, nn.Embedding | nn.LayerNorm | nn.Conv1d):
                layer.float()
        use_fast_kernels(model, "fp32", device)
        pack_weights(model.to(device), device)
        return model

    @classmethod
    def for_training(cls, pretrained: Pretrained, lang: str, recipe: Recipe, vocabulary: Vocabulary) -> "TunedWhisper":
        config = loading.load_config(
            pretrained,
            encoder_layers=recipe.layers,
            attention_dropout=recipe.attention_dropout,
            dropout=recipe.hidden_dropout,
            activation_dropout=recipe.activation_dropout,
            encoder_layerdrop=recipe.layerdrop,
        )
        if plugin_with("head"):
            raise UserError("A plugin's head is for CTC, which Whisper has only as a probe. Use -S train.method=probe.")
        asked = recipe.settings.whisper_language
        if asked is None and not whisper_can_write(pretrained, lang, []):
            say(f'Whisper has no token for "{lang}", so another stands in. Choose it with train.whisper_language.')
        model = cls(pretrained, config, lang, asked)
        model.network.model.encoder.embed_positions.requires_grad_(False)
        model.use_padding(recipe.settings.whisper_padding)
        model.masking = (recipe.mask_time, recipe.mask_feature)
        model.inputs_key = digest("mel", model.extractor.to_json_string())
        return model

    def front_end(self) -> list[nn.Module]:
        return [self.network.model.encoder.conv1, self.network.model.encoder.conv2]

    def encoder_layers(self) -> nn.ModuleList:
        return self.network.model.encoder.layers

    def inputs(self, waveform: np.ndarray) -> Inputs:
        return Inputs(log_mel(waveform, self.extractor.feature_size))

    def refusal(self, samples: int, labels: Sequence[int]) -> str | None:
        if samples > self.extractor.n_samples:
            return "longer than Whisper's 30 s"
        return "more tokens than Whisper can write" if len(labels) > self.most_labels else None

    def surely_takes(self, samples: int, text: str) -> bool:
        # At worst each byte is a token, and the leading space and the end are two more.
        return samples <= self.extractor.n_samples and len(text.encode()) + 2 <= self.most_labels

    def use_texts(self, texts: Mapping[str, Sequence[str]]) -> None:
        """Whisper never writes some symbols, such as the colon, which an orthography may use as letters."""
        self.allow_signs({character for some in texts.values() for text in some for character in text})

    def calibrate(self, inputs: Iterable[Tensor], frames: Sequence[int], labels: Sequence[Sequence[int]]) -> None:
        self._ban_for(labels)

    def forward(self, batch: Batch) -> Tensor:
        with outputs_of(self.network.model.decoder.layers if wants_step(self) else ()) as hidden:
            decoded = self._decode(self._encode(batch.inputs, batch.lengths), batch)
        project, losses = self._scoring(batch)
        logits = project(decoded)
        loss = losses(logits).sum()
        if not wants_step(self):
            return loss
        norm, lengths = self.network.model.decoder.layer_norm, batch.label_lengths
        output_layer, loss_of = (lambda states: project(norm(states))), (lambda logits: losses(logits).sum())
        return plugin_loss(Step(loss, logits, hidden, output_layer, loss_of, lengths, batch.labels, lengths))

    def outputs(self, inputs: Sequence[Inputs], langs: Sequence[str | None]) -> list[Output]:
        @torch.no_grad()
        def encode(clips: Sequence[Inputs]) -> list[passes.Encoded]:
            batch = collate([clip.frames for clip in clips], [[]] * len(clips)).to(self.device)
            with autocast(self.device, self.precision):
                states, bias = self._encode(batch.inputs, batch.lengths)
            return [passes.Encoded(row[None], bias) for row in states]

        if self.device.type != "cpu" and self.padding is None and inputs:
            rows = encode(inputs)
        else:
            # Which silent frames are kept depends on the longest clip. On a CPU, one at a time is also faster.
            rows = list(map_on_cores(lambda clip: encode([clip])[0], inputs, self.device))
        return [
            Output(len(clip.frames) // 2, FRAME_SECONDS, lang, encoded=partial(passes.Encoded, *row))
            for clip, lang, row in zip(inputs, langs, rows, strict=True)
        ]

    @torch.no_grad()
    def losses(self, outputs: Sequence[Output], labels: Sequence[Sequence[int]]) -> Sequence[float | None]:
        fitting = [ids if len(ids) <= self.most_labels else [] for ids in labels]
        if not any(fitting):
            return [None] * len(fitting)
        batch = collate([torch.zeros(1)] * len(fitting), fitting, langs=[output.lang for output in outputs])
        with autocast(self.device, self.precision):
            project, of_logits = self._scoring(batch)
            losses = of_logits(project(self._decode(encoded_together(outputs, self.device), batch))).tolist()
        return [loss if ids else None for loss, ids in zip(losses, fitting, strict=True)]

    def use_padding(self, padding: str) -> None:
        self.padding = passes.sampled_padding(self.network.config.d_model) if padding == "sampled" else None

    def save(self, folder: Path) -> None:
        self.save_network(folder)
        self.tokenizer.clean_up_tokenization_spaces = False
        self.tokenizer.save_pretrained(folder)
        self.extractor.save_pretrained(folder)

    def _set_language(self, lang: str, asked: str | None, own: str | None) -> str:
        """Fix the language and task for the tokenizer and for generation, and return the language's code."""
        rules, known = self.network.generation_config, self.known
        if asked is not None and whisper_code(asked) not in known:
            raise UserError(f'train.whisper_language is "{asked}". Use one of: {", ".join(sorted(known))}.')
        wishes = [asked, lang, TO_LANGUAGE_CODE.get(own or "", own), "en", *known]
        code = next(whisper_code(wish) for wish in wishes if wish and whisper_code(wish) in known)
        rules.forced_decoder_ids = self.network.config.forced_decoder_ids = None
        # The stock pipeline would otherwise use five beams and stop at 256 tokens.
        rules.num_beams, rules.max_length = 1, self.network.config.max_target_positions
        if self.multilingual:
            rules.language, rules.task = code, "transcribe"
            self.tokenizer.set_prefix_tokens(language=code, task="transcribe")
            self.tokenizer.init_kwargs.update(language=code, task="transcribe")
        return code

    def _encode(self, mel: Tensor, lengths: Tensor) -> passes.Encoded:
        time_share, feature_share = self.masking
        if self.training and (time_share or feature_share):
            rows, frames, bins = mel.shape
            times = span_mask(rows, frames, time_share, _MASK_SPAN)[..., None]
            channels = span_mask(rows, bins, feature_share, _MASK_SPAN)[:, None]
            hide = (times | channels) & length_mask(lengths - 1, frames)[..., None]
            mel = mel.masked_fill(sent(hide, mel.device), 0)
        return passes.encode(self.network.model.encoder, mel, lengths, self.padding)

    def _decode(self, encoded: passes.Encoded, batch: Batch) -> Tensor:
        labels = batch.labels[:, : self.most_labels]
        tokens = torch.cat([torch.tensor([self.prefix(lang) for lang in batch.langs]), labels[:, :-1]], 1)
        return passes.decode(self.network.model.decoder, sent(tokens, encoded.states.device), encoded)

    def _scoring(self, batch: Batch) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """Return the functions from the decoder's output to the labels' logits, and from those to each clip's loss."""
        labels, device = batch.labels[:, : self.most_labels], self.device
        real = length_mask(batch.label_lengths, labels.shape[1]).flatten()
        # Each position costs a row of some 50,000 logits, so padding is skipped where shapes may vary.
        scored = torch.arange(len(real)) if self.fixed_shapes else real.nonzero()[:, 0]
        targets = sent(labels.flatten().masked_fill(~real, _IGNORED)[scored], device)

        def project(hidden: Tensor) -> Tensor:
            hidden = hidden[:, len(self.prefix()) - 1 :].flatten(0, 1)
            return self.network.proj_out(hidden.index_select(0, sent(scored, device)))

        def losses(logits: Tensor) -> Tensor:
            each = functional.cross_entropy(logits.float(), targets, ignore_index=_IGNORED, reduction="none")
            return each.new_zeros(len(labels)).index_add(0, sent(scored // labels.shape[1], device), each)

        return project, losses
