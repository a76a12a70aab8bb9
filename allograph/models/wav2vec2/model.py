"""The wav2vec2 family and w2v-BERT, fine-tuned with CTC."""

import contextlib
import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.core.plugin import plugin_with
from allograph.core.storage import digest
from allograph.decoding.alphabet import UNKNOWN, Alphabet
from allograph.models.ctc import CtcOutputModel, with_more_rows
from allograph.models.devices.hardware import autocast, sent
from allograph.models.fine_tuning import FineTunedModel
from allograph.models.interface import Batch, Inputs
from allograph.models.masking import StaticMaskAssignment, length_mask, span_mask
from allograph.models.plugins import PluginHead, outputs_of, wants_step
from allograph.models.pretrained import loading
from allograph.models.pretrained.coverage import has_ctc_head
from allograph.models.pretrained.finding import Pretrained
from allograph.models.recipe import Recipe
from allograph.settings.train import TrainSettings
from allograph.text.vocabulary import Vocabulary

MASK_SPAN = 10
# The output layer has far to go, while the encoder must not be shaken loose from what it knows.
HEAD_LR_SCALE = 20


class TunedWav2Vec2(CtcOutputModel, FineTunedModel):
    """The stock modules, called one by one so that on a CPU a frozen front end runs once for each clip."""

    def __init__(self, pretrained: Pretrained, config: Any) -> None:
        super().__init__()
        self.extractor = loading.load_feature_extractor(pretrained)
        config.vocab_size = config.vocab_size or 1
        self.network = loading.load_network(transformers.AutoModelForCTC, pretrained, config)
        self.front_end_cached = self.front_end_frozen = True
        self.new_head = False
        adapted = getattr(config, "add_adapter", False)
        # An adapter's convolution sees a frame of the padding.
        self.ignores_padding = not adapted
        if getattr(config, "plugin_head", False):
            self._open_plugin_head(pretrained.weights)
        hop = math.prod(getattr(config, "conv_stride", [320]))
        self.input_hop = hop
        self.frame_seconds = hop * (config.adapter_stride**config.num_adapter_layers if adapted else 1) / SAMPLE_RATE

    @classmethod
    def as_published(cls, pretrained: Pretrained, lang: str, settings: TrainSettings) -> "TunedWav2Vec2":
        if not has_ctc_head(pretrained.read_config()):
            raise UserError(
                f'"{pretrained.name}" has no output layer, so it cannot transcribe until it is trained. '
                "Use -S train.epochs=auto."
            )
        model = cls(pretrained, loading.load_config(pretrained))
        model.alphabet = loading.published_alphabet(pretrained, model.network)
        return model

    @classmethod
    def for_training(cls, pretrained: Pretrained, lang: str, recipe: Recipe, vocabulary: Vocabulary) -> "TunedWav2Vec2":
        config = loading.load_config(
            pretrained,
            num_hidden_layers=recipe.layers,
            attention_dropout=recipe.attention_dropout,
            hidden_dropout=recipe.hidden_dropout,
            feat_proj_dropout=recipe.feat_proj_dropout,
            activation_dropout=recipe.activation_dropout,
            final_dropout=recipe.final_dropout,
            layerdrop=recipe.layerdrop,
            mask_time_prob=recipe.mask_time,
            mask_feature_prob=recipe.mask_feature,
            apply_spec_augment=True,
        )
        model = cls(pretrained, config)
        model.segment = vocabulary.segment
        model.new_head = recipe.settings.vocabulary == "new"
        if model.new_head:
            model.alphabet = Alphabet.of_units(vocabulary.units)
            sizes = model.network.lm_head.in_features, len(model.alphabet.tokens)
            own = PluginHead.of_run(*sizes)
            model.network.lm_head = own or nn.Linear(*sizes)
            model.ignores_padding &= not own
            config.update({"bos_token_id": None, "eos_token_id": None, "plugin_head": bool(own)})
        elif plugin_with("head") and not isinstance(model.network.lm_head, PluginHead):
            raise UserError("The plugin's head takes the place of the output layer. Use -S train.vocabulary=new.")
        else:
            model.alphabet = loading.published_alphabet(pretrained, model.network).extended(vocabulary.units)
            model.network.lm_head = with_more_rows(model.network.lm_head, len(model.alphabet.tokens))
        config.update({"vocab_size": len(model.alphabet.tokens), "pad_token_id": model.alphabet.blank})
        model.network.config.update(config.to_dict())
        settings = recipe.settings
        model.front_end_frozen = settings.freeze_front_end or recipe.freeze_layers > 0 or recipe.method == "lora"
        model.choose_inputs(pretrained, recipe)
        return model

    def _open_plugin_head(self, folder: Path) -> None:
        network = self.network
        network.lm_head = PluginHead.of_model(folder, network.lm_head.in_features, network.config.vocab_size)
        stored = load_file(folder / "model.safetensors")
        network.lm_head.load_state_dict({key: stored[f"lm_head.{key}"] for key in network.lm_head.state_dict()})
        network.unloaded = {key for key in network.unloaded if not key.startswith("lm_head.")}
        self.ignores_padding = False

    def choose_inputs(self, pretrained: Pretrained, recipe: Recipe) -> None:
        """An accelerator runs the front end faster than its output is read, unless group norm must not see padding."""
        padding_counts = recipe.task.fixed_shapes and self.network.config.feat_extract_norm == "group"
        self.front_end_cached = self.front_end_frozen and (recipe.task.on_cpu or padding_counts)
        if self.front_end_cached:
            self.inputs_key, self.inputs_on_host = digest("front end", pretrained.key, recipe.precision), False
            self.inputs_code += ("allograph.models.kernels", f"{__name__}:TunedWav2Vec2.inputs")
        else:
            self.input_hop = 1

    @property
    def body(self) -> Any:
        return self.network.base_model

    def front_end(self) -> list[nn.Module]:
        return [self.body.feature_extractor]

    def below_layers(self) -> list[nn.Module | nn.Parameter]:
        parts = [self.body.feature_projection, getattr(self.body, "masked_spec_embed", None)]
        parts += [getattr(self.body.encoder, "pos_conv_embed", None)]
        if not getattr(self.network.config, "do_stable_layer_norm", True):
            parts.append(self.body.encoder.layer_norm)
        return [part for part in parts if part is not None]

    def encoder_layers(self) -> nn.ModuleList:
        return self.body.encoder.layers

    def always_trained(self) -> list[nn.Module]:
        new_parts = {key.split(".")[1] for key in self.network.unloaded} & {"adapter", "intermediate_ffn"}
        return [self.network.lm_head, *(getattr(self.body, name) for name in sorted(new_parts))]

    def lr_scale(self, parameter_name: str) -> float:
        scale = HEAD_LR_SCALE / (10 if self.adapters else 1)
        return scale if "lm_head." in parameter_name else 1.0

    @torch.no_grad()
    def inputs(self, waveform: np.ndarray) -> Inputs:
        samples = loading.extract(self.extractor, waveform, loading.receptive_field(self.network.config))
        if not self.front_end_cached:
            return Inputs(samples)
        with autocast(self.device, self.precision):
            return Inputs(self.body.feature_extractor(samples[None].to(self.device))[0].T.cpu())

    def output_lengths(self, lengths: Tensor) -> Tensor:
        frames = self._frame_lengths(lengths)
        config = self.network.config
        for _ in range(config.num_adapter_layers if getattr(config, "add_adapter", False) else 0):
            frames = (frames - 1) // config.adapter_stride + 1
        return frames

    def calibrate(self, inputs: Iterable[Tensor], frames: Sequence[int], labels: Sequence[Sequence[int]]) -> None:
        if self.new_head:
            self.start_from_label_frequencies(self.network.lm_head, frames, labels)

    def forward(self, batch: Batch) -> Tensor:
        with outputs_of(self.encoder_layers() if wants_step(self) else ()) as hidden:
            encoded, mask = self._encoded(batch)
        logits = self._output_layer(encoded, mask, batch)
        loss = self.ctc_loss(logits.float().log_softmax(-1), batch)
        if not wants_step(self):
            return loss
        normalizes = getattr(self.network.config, "do_stable_layer_norm", False)

        def output_layer(states: Tensor) -> Tensor:
            with self._below_the_head():
                states = self.body.encoder.layer_norm(states) if normalizes else states
            return self._output_layer(states, mask, batch)

        # Layer drop may have skipped every layer.
        return self.with_plugin_loss(batch, loss, logits, hidden or [encoded], output_layer)

    def logits(self, batch: Batch) -> Tensor:
        return self._output_layer(*self._encoded(batch), batch)

    def _below_the_head(self) -> contextlib.AbstractContextManager[Any]:
        return torch.set_grad_enabled(torch.is_grad_enabled() and (self.fixed_shapes or not self.head_only))

    def _encoded(self, batch: Batch) -> tuple[Tensor, Tensor | None]:
        """Return the encoder's output, and the mask of its frames unless none is padding."""
        with self._below_the_head():
            frames = batch.inputs.float() if self.front_end_cached else self._run_front_end(batch)
            hidden = self.body.feature_projection(frames)
            hidden = hidden[0] if isinstance(hidden, tuple) else hidden
            real = length_mask(self._frame_lengths(batch.lengths), hidden.shape[1])
            mask = sent(real, hidden.device) if self.fixed_shapes or not real.all() else None
            with self._static_masks():
                return self.body.encoder(self._augment(hidden), attention_mask=mask)[0], mask

    def _output_layer(self, hidden: Tensor, mask: Tensor | None, batch: Batch) -> Tensor:
        with self._below_the_head(), self._static_masks():
            hidden = self._adapt(hidden, mask)
        if self.fixed_shapes:
            # Scaling the gradient to nothing lets both phases of training share one compiled program.
            through = torch.tensor([float(not self.head_only)] * 2).to(hidden.device, hidden.dtype)[0]
            hidden = hidden.detach() + through * (hidden - hidden.detach())
        hidden, head = self.network.dropout(hidden), self.network.lm_head
        if isinstance(head, PluginHead):
            return head(hidden, sent(length_mask(self.output_lengths(batch.lengths), hidden.shape[1]), hidden.device))
        return head(hidden)

    def _static_masks(self) -> contextlib.AbstractContextManager[Any]:
        return StaticMaskAssignment() if self.fixed_shapes else contextlib.nullcontext()

    def save(self, folder: Path) -> None:
        self.save_network(folder)
        alphabet = self.alphabet
        ids = {token: id for id, token in enumerate(alphabet.tokens)}
        (folder / "vocab.json").write_text(json.dumps(ids, ensure_ascii=False), encoding="utf-8")
        tokenizer = transformers.Wav2Vec2CTCTokenizer(
            folder / "vocab.json",
            pad_token=alphabet.tokens[alphabet.blank],
            unk_token=next((token for token in (UNKNOWN, "[UNK]") if token in ids), alphabet.tokens[alphabet.blank]),
            word_delimiter_token=alphabet.delimiter,
            bos_token=None,
            eos_token=None,
            do_lower_case=alphabet.upper_case,
            clean_up_tokenization_spaces=False,
        )
        tokenizer.save_pretrained(folder)
        self.extractor.save_pretrained(folder)

    def _frame_lengths(self, lengths: Tensor) -> Tensor:
        if not self.front_end_cached:
            for kernel, stride in zip(self.network.config.conv_kernel, self.network.config.conv_stride, strict=True):
                lengths = (lengths - kernel) // stride + 1
        return lengths

    def _run_front_end(self, batch: Batch) -> Tensor:
        with torch.set_grad_enabled(torch.is_grad_enabled() and not self.front_end_frozen):
            if self.fixed_shapes or self.network.config.feat_extract_norm == "layer":
                return self.body.feature_extractor(batch.inputs).transpose(1, 2)
            # Group norm would see the padding, so each clip goes through alone.
            clips = zip(batch.inputs, batch.lengths.tolist(), strict=True)
            frames = [self.body.feature_extractor(samples[None, :length])[0].T for samples, length in clips]
        return nn.utils.rnn.pad_sequence(frames, batch_first=True)

    def _augment(self, hidden: Tensor) -> Tensor:
        config, (rows, frames, channels) = self.network.config, hidden.shape
        if self.training and config.mask_time_prob:
            hide = sent(span_mask(rows, frames, config.mask_time_prob, MASK_SPAN), hidden.device)
            hidden = torch.where(hide[..., None], self.body.masked_spec_embed.to(hidden.dtype), hidden)
        if self.training and config.mask_feature_prob:
            hide = sent(span_mask(rows, channels, config.mask_feature_prob, MASK_SPAN), hidden.device)
            hidden = hidden.masked_fill(hide[:, None], 0)
        return hidden

    def _adapt(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        adapter = getattr(self.body, "adapter", None)
        return hidden if adapter is None else adapter(hidden)


class TunedW2vBert(TunedWav2Vec2):
    """Filter banks take the place of the convolutional front end."""

    def choose_inputs(self, pretrained: Pretrained, recipe: Recipe) -> None:
        self.inputs_key = digest("filter banks", self.extractor.to_json_string())
        self.inputs_code += (f"{__name__}:TunedW2vBert.inputs",)

    def front_end(self) -> list[nn.Module]:
        return []

    def inputs(self, waveform: np.ndarray) -> Inputs:
        return Inputs(loading.extract(self.extractor, waveform, loading.W2V_BERT_LEAST_SAMPLES))

    def output_lengths(self, lengths: Tensor) -> Tensor:
        return self.network._get_feat_extract_output_lengths(lengths)

    def _frame_lengths(self, lengths: Tensor) -> Tensor:
        return lengths

    def _adapt(self, hidden: Tensor, mask: Tensor | None) -> Tensor:
        body = self.body
        if mask is None and body.adapter is not None:
            mask = hidden.new_ones(hidden.shape[:2], dtype=torch.bool)
        if body.intermediate_ffn is not None:
            hidden = hidden + 0.5 * body.intermediate_ffn(hidden)
        return hidden if body.adapter is None else body.adapter(hidden, attention_mask=mask)
