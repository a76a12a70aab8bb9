"""A small CTC head on a pretrained encoder, of which at most the top layers are trained."""

import gc
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from allograph.audio.files import SAMPLE_RATE
from allograph.core.errors import UserError
from allograph.core.storage import digest, read_json, write_json
from allograph.decoding.alphabet import Alphabet
from allograph.decoding.output import Output
from allograph.models.ctc import CtcOutputModel
from allograph.models.devices.hardware import autocast, sent
from allograph.models.families import family_of, width_of
from allograph.models.folder import BASE, TUNED_DECODER, has_content
from allograph.models.interface import Batch, Inputs, Phase
from allograph.models.masking import length_mask
from allograph.models.plugins import PluginHead, wants_step
from allograph.models.pretrained.coverage import whisper_can_write
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.head import ProbeHead
from allograph.models.probe.regularizers import disagreement, masked, stretched
from allograph.models.probe.source import FrozenLayers, PretrainedParts
from allograph.models.recipe import Recipe
from allograph.text.vocabulary import Vocabulary

FORMAT = 3
SHAPE = {"width": 320, "blocks": 2, "kernel": 9, "expansion": 1}
# A student that hears all that its teacher heard has nothing to learn from it.
STUDENT_MASKING = 0.15
_ENCODING: tuple[str, ...] = ("probe.encoder", "pretrained.loading", "pretrained.omnilingual", "int8", "kernels")
_ENCODING += ("whisper.passes", "whisper.network")


class Probe(CtcOutputModel):
    stretch = consistency = 0.0
    top_lr_scale = 1.0
    top_masking = 0.0
    """The share of their input that the top layers do not get in training."""
    inputs_on_host = False

    def __init__(
        self, parts: PretrainedParts, key: str, alphabet: Alphabet, shape: dict[str, int], langs: Sequence[str]
    ) -> None:
        super().__init__()
        self.parts, self.encoder_key, self.alphabet, self.shape = parts, key, alphabet, shape
        config = parts.pretrained.read_config()
        self.input_hop = math.prod(config.get("conv_stride", [320]))
        self.frame_seconds = self.input_hop / SAMPLE_RATE
        encoder = family_of(config, parts.pretrained.name).encoder.partition(":")[0]
        self.inputs_code = (encoder, *(f"allograph.models.{module}" for module in _ENCODING))
        self.head = ProbeHead(width_of(config), len(alphabet.tokens), langs, not parts.frozen.format_1, **shape)
        self.top: Any = None
        self.layers = parts.frozen.layers
        self.decoder_updates: dict[str, Tensor] = {}
        """The low-rank updates of a Whisper decoder that was tuned to rescore its texts."""

    @classmethod
    def for_training(cls, pretrained: Pretrained, lang: str, recipe: Recipe, vocabulary: Vocabulary) -> "Probe":
        layers, for_decoder = recipe.layers - recipe.tuned_layers, recipe.task.decoder_writes_language
        frozen = FrozenLayers(layers, recipe.precision, recipe.int8, for_decoder=for_decoder)
        alphabet = Alphabet.of_units(vocabulary.units)
        probe = cls(PretrainedParts(pretrained, frozen), pretrained.key, alphabet, SHAPE, [lang])
        if own := PluginHead.of_run(len(probe.head.mean), len(alphabet.tokens)):
            probe.use_head(own)
        probe.add_top_layers(recipe.tuned_layers)
        probe.follow(recipe, vocabulary)
        return probe

    @classmethod
    def open(cls, folder: Path, device: torch.device) -> "Probe":
        earlier = not (folder / "config.json").is_file()
        saved = read_json(folder / ("probe.json" if earlier else "config.json"), FORMAT)
        old = FrozenLayers(saved["layers"], saved.get("precision", ""), format_1=True)
        frozen = FrozenLayers(**saved["frozen"]) if "frozen" in saved else old
        base = Pretrained.of_folder(folder / ("encoder" if earlier else BASE))
        parts = PretrainedParts(base, frozen.usable_on(device))
        # Format 1 rounded the weights for storage, so in fp32 they give other features than the original's.
        key = saved["encoder"] if "frozen" in saved else digest(saved["encoder"], frozen.precision)
        alphabet = Alphabet(tuple(saved["tokens"]), 0, saved["delimiter"])
        probe = cls(parts, key, alphabet, saved["head"], saved.get("langs", []))
        if saved.get("plugin_head"):
            probe.use_head(PluginHead.of_model(folder, len(probe.head.mean), len(alphabet.tokens)))
        probe.keeps_decoder = parts.has_decoder
        probe.add_top_layers(saved["layers"] - frozen.layers)
        try:
            probe.load_state_dict(_earlier_weights(folder) if earlier else load_file(folder / "model.safetensors"))
            if has_content(folder / TUNED_DECODER):
                probe.decoder_updates = load_file(folder / TUNED_DECODER)
        except (OSError, SafetensorError, RuntimeError):
            raise UserError(f"{folder}: its weights are missing or damaged. Copy the whole folder again.") from None
        return probe

    @property
    def inputs_key(self) -> str:  # type: ignore[override]
        return digest("probe", self.encoder_key, asdict(self.parts.frozen))

    def use_head(self, own: PluginHead) -> None:
        self.head.replace_layers(own)
        self.ignores_padding = False

    def add_top_layers(self, count: int) -> None:
        if count:
            first, self.layers = self.layers, self.layers + count
            self.top = self.parts.encoder_class.top_layers(self.parts.pretrained, first, self.layers)

    def unfreeze(self, count: int) -> None:
        """Make the last of the frozen layers into top layers."""
        self.layers -= count
        self.parts = PretrainedParts(self.parts.pretrained, replace(self.parts.frozen, layers=self.layers))
        self.add_top_layers(count)

    def follow(self, recipe: Recipe, vocabulary: Vocabulary) -> None:
        """Get ready to train, with rows for any units that are new."""
        self.segment = vocabulary.segment
        self.alphabet = self.alphabet.extended(vocabulary.units, match_case=False)
        self.head.add_rows(len(self.alphabet.tokens))
        self.stretch, self.consistency = recipe.stretch, recipe.consistency
        head = self.head
        head.dropout, head.mask_time, head.mask_feature = recipe.hidden_dropout, recipe.mask_time, recipe.mask_feature

    def phases(self, recipe: Recipe, fresh: bool) -> Iterator[Phase]:
        """A new head first learns by itself, so that its early gradients do not disturb the top layers."""
        self.top_masking = STUDENT_MASKING if recipe.student else 0.0
        if not self.top:
            yield Phase(self, recipe)
            return
        if fresh:
            yield Phase(_HeadAlone(self), recipe)
        # Tuning needs the frozen layers' memory, which cycles keep until gc runs. They load again if a clip needs them.
        self.parts.unload()
        gc.collect()
        tuning = recipe.for_tuning()
        self.top_lr_scale = tuning.tuned_lr / tuning.lr
        yield Phase(self, tuning, f"Tuning the top {recipe.tuned_layers} layers")

    def use_texts(self, texts: Mapping[str, Sequence[str]]) -> None:
        tokens = {lang: {self.alphabet.blank, *self._labels_in(some)} for lang, some in texts.items()}
        if not texts[own := next(iter(texts))]:
            # With no text of its own, a language may be written with any other's units.
            tokens[own] = set().union(*tokens.values())
        self.head.use_languages(tokens)

    def _labels_in(self, texts: Sequence[str]) -> Iterator[int]:
        """Each word is labelled once, and one text with a space gives the delimiter."""
        spaced = next((text for text in texts if " " in text), "")
        for word in {spaced, *(word for text in texts for word in text.split())}:
            yield from self.labels(word)

    def inputs(self, waveform: np.ndarray) -> Inputs:
        return self.batch_inputs([waveform])[0]

    def batch_inputs(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        return self.parts.encoder(self.device)(waveforms)

    def remote_inputs(self) -> Callable[[np.ndarray], Inputs]:
        return self.parts.remote_encoder()

    def calibrate(self, inputs: Iterable[Tensor], frames: Sequence[int], labels: Sequence[Sequence[int]]) -> None:
        self.head.standardize_by(inputs)
        self.start_from_label_frequencies(self.head.output, frames, labels)

    def lr_scale(self, parameter_name: str) -> float:
        return self.top_lr_scale if parameter_name.startswith("top.") else 1.0

    def forward(self, batch: Batch) -> Tensor:
        if self.training and self.stretch:
            batch = stretched(batch, self.stretch, self.fixed_shapes)
        features = self._through_top(batch)
        views = 2 if self.training and self.consistency else 1
        hidden = [self.head.hidden_states(features, batch.lengths, batch.langs) for _ in range(views)]
        output_layer = partial(self.head.output_layer, lengths=batch.lengths, langs=batch.langs)
        logits = [output_layer(states[-1]) for states in hidden]
        log_probs = [view.float().log_softmax(-1) for view in logits]
        loss = torch.stack([self.ctc_loss(view, batch) for view in log_probs]).mean()
        if views == 2:
            penalty = self.consistency * disagreement(log_probs[0], log_probs[1], batch)
            # Only its gradient is added, so that the loss that is shown stays CTC's own.
            loss = loss + penalty - penalty.detach()
        return self.with_plugin_loss(batch, loss, logits[0], hidden[0], output_layer) if wants_step(self) else loss

    def logits(self, batch: Batch) -> Tensor:
        return self.head(self._through_top(batch), batch.lengths, batch.langs)

    def outputs(self, inputs: Sequence[Inputs], langs: Sequence[str | None]) -> list[Output]:
        outputs = super().outputs(inputs, langs)
        if not (self.keeps_decoder or self.decoder_updates):
            return outputs
        # A clip that is too long for Whisper has no padding.
        return [
            output if clip.padding is None else replace(output, encoded=cache(partial(self._encoded, clip)))
            for output, clip in zip(outputs, inputs, strict=True)
        ]

    def decoder_knows(self, lang: str) -> bool:
        return self.keeps_decoder and whisper_can_write(self.parts.pretrained, lang, [])

    def repetition_ban(self, texts: Iterable[str]) -> int | None:
        return self.remainder().repetition_ban(texts) if self.keeps_decoder else None

    def remainder(self) -> Any:
        return self.parts.remainder(self.head.langs[0], self.device, self.decoder_updates)

    def update_decoder(self, updates: dict[str, Tensor]) -> None:
        self.decoder_updates = updates
        self.parts.unload()

    def save(self, folder: Path) -> None:
        self.parts.unload()
        self.parts.save(folder / BASE, self.layers, self.keeps_decoder or bool(self.decoder_updates))
        weights = {key: value.to("cpu", copy=True).contiguous() for key, value in self.state_dict().items()}
        if self.decoder_updates:
            save_file(self.decoder_updates, folder / TUNED_DECODER)
        save_file(weights, folder / "model.safetensors")
        structure = {
            "encoder": self.encoder_key,
            "layers": self.layers,
            "frozen": asdict(self.parts.frozen),
            "head": self.shape,
            "plugin_head": isinstance(self.head.output, PluginHead),
            "langs": self.head.langs,
            "delimiter": self.alphabet.delimiter,
            "tokens": self.alphabet.tokens,
        }
        write_json(folder / "config.json", structure, FORMAT)

    def _encoded(self, inputs: Inputs) -> Any:
        return self.remainder()(Inputs(inputs.frames) if self.decoder_updates else inputs)

    def _through_top(self, batch: Batch) -> Tensor:
        if self.top is None:
            return batch.inputs
        real = length_mask(batch.lengths, batch.inputs.shape[1])
        padded = self.fixed_shapes or not real.all()
        inputs = batch.inputs.float()
        if self.training and self.top_masking:
            inputs = masked(inputs, real, self.top_masking)
        return self.top(inputs, sent(real, batch.inputs.device) if padded else None)


def _earlier_weights(folder: Path) -> dict[str, Tensor]:
    """Formats 1 and 2 have a file for each part."""
    paths = (folder / f"{part}.safetensors" for part in ("head", "top"))
    return {f"{path.stem}.{key}": value for path in paths if path.is_file() for key, value in load_file(path).items()}


class _HeadAlone(Probe):
    """A probe's head on the cached output of its top layers as they were published."""

    def __init__(self, whole: Probe) -> None:
        super().__init__(whole.parts, whole.encoder_key, whole.alphabet, whole.shape, [])
        self.head, self.segment, self.precision = whole.head, whole.segment, whole.precision
        self.stretch, self.consistency = whole.stretch, whole.consistency
        self.ignores_padding = whole.ignores_padding
        self.inputs_code += (f"{__name__}:_HeadAlone.inputs_from",)
        # In a list, so that its weights do not count as this module's.
        self._whole = [whole]

    @property
    def inputs_key(self) -> str:  # type: ignore[override]
        return digest(super().inputs_key, self._whole[0].layers, self.precision)

    @property
    def below(self) -> Probe:
        return self._whole[0]

    def batch_inputs(self, waveforms: Sequence[np.ndarray]) -> list[Inputs]:
        return self.inputs_from(self.below.batch_inputs(waveforms))

    @torch.no_grad()
    def inputs_from(self, below: Sequence[Inputs]) -> list[Inputs]:
        top, device = self.below.top, self.below.device
        with autocast(device, self.precision):
            return [Inputs(top(clip.frames[None].to(device, torch.float32), None)[0].cpu()) for clip in below]
