"""A trained model, and the folder that holds it. Only safetensors, JSON and NumPy arrays are read."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import torch

from allograph.core.errors import UserError
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Decoder
from allograph.models.config import ModelConfig, read_config, write_config
from allograph.models.decoders import LANGUAGE_MODEL, final_decoder, plain_decoder
from allograph.models.families import tuned_class
from allograph.models.folder import BASE, has_content, is_probe, writing_model
from allograph.models.interface import SpeechModel
from allograph.models.kernels import use_fast_kernels
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.model import Probe
from allograph.models.trained_on import TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings
from allograph.text.spelling import Spelling
from allograph.text.vocabulary import Vocabulary

M = TypeVar("M", bound=SpeechModel)


@dataclass
class SavedModel:
    config: ModelConfig
    model: SpeechModel
    decoder: Decoder
    trained_on: TrainedOn = field(default_factory=TrainedOn)
    search: BeamSearch | None = None
    """Its language model."""
    untrained: SpeechModel | None = None
    """At the end of training, the published model if that is to transcribe in place of `model`."""

    @cached_property
    def spelling(self) -> Spelling:
        return self.config.spelling()

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return self.config.vocabulary()

    def configured(self, **changes: Any) -> "SavedModel":
        """The same network and decoder, with these fields of the configuration changed."""
        return replace(self, config=replace(self.config, **changes))

    def language_for(self, lang: str | None) -> str | None:
        """A model takes a language that it was not trained on for its own, which None stands for."""
        return lang if lang in self.config.langs or self.config.method == "none" else None

    def check_language(self, lang: str | None) -> None:
        known = self.config.langs
        if lang is not None and lang not in known and self.config.method != "none":
            raise UserError(f'This model was not trained on "{lang}". Use one of: {", ".join(known)}.')


def save_model(saved: SavedModel, folder: Path) -> None:
    with writing_model(folder) as scratch:
        write_config(scratch, saved.config)
        saved.model.save(scratch)
        saved.trained_on.save(scratch)
        if saved.untrained:
            # The whole published model also serves as a probe's encoder.
            saved.untrained.save(scratch / BASE)
        elif saved.search:
            saved.search.save(scratch / LANGUAGE_MODEL)


def open_model(folder: Path, device: torch.device) -> SavedModel:
    """The model as `allograph transcribe` uses it, with the decoder that training chose."""
    config = read_config(folder)
    choice = config.decoder
    if choice and choice.name == "untrained":
        base = folder / (BASE if has_content(folder / BASE / "config.json") else "untrained")
        published = open_published(Pretrained.of_folder(base), config.lang, TrainSettings(), device)
        return as_untrained(config, published)
    model = _open_network(folder, config, device)
    search = None
    if choice and model.alphabet and config.method != "none":
        search = BeamSearch.load(folder / LANGUAGE_MODEL, model.alphabet)
    # Format 1 kept no text settings, and wrote a published model's text as it came.
    as_it_comes = config.text is None
    decoder = model.robust_decoder(EvaluateSettings()) if as_it_comes else final_decoder(model, config, search)
    return SavedModel(config, model, decoder, TrainedOn.load(folder), search)


def as_untrained(config: ModelConfig, published: SpeechModel) -> SavedModel:
    _match_case(published, config)
    return SavedModel(config, published, final_decoder(published, config, None))


def open_plain(folder: Path, settings: EvaluateSettings, device: torch.device) -> SavedModel:
    """The trained network with no help from another decoder, which is what `cer` and `wer` score."""
    config = read_config(folder)
    model = _open_network(folder, config, device)
    model.use_padding(settings.padding)
    return SavedModel(config, model, plain_decoder(model, config, settings), TrainedOn.load(folder))


def open_published(pretrained: Pretrained, lang: str, settings: TrainSettings, device: torch.device) -> SpeechModel:
    """In fp32, like stock transformers."""
    return _ready(tuned_class(pretrained).as_published(pretrained, lang, settings), device)


def open_probe(folder: Path, device: torch.device) -> Probe:
    return _ready(Probe.open(folder, device), device)


def _open_network(folder: Path, config: ModelConfig, device: torch.device) -> SpeechModel:
    if is_probe(folder) or config.method == "probe":
        return open_probe(folder, device)
    if not any(folder.glob("model*.safetensors")):
        raise UserError(f"{folder} has no model.safetensors. Copy the whole folder again.")
    settings = TrainSettings(whisper_language=config.settings.get("whisper_language"))
    model = open_published(Pretrained.of_folder(folder), config.lang, settings, device)
    if config.network_script is None:
        _match_case(model, config)
    return model


def _match_case(model: SpeechModel, config: ModelConfig) -> None:
    """A published alphabet of capitals has to be matched with lower-case text, to time its words."""
    if model.alphabet and config.units:
        model.alphabet = model.alphabet.matched_to(config.units)


def _ready(model: M, device: torch.device) -> M:
    use_fast_kernels(model, "fp32", device)
    return model.to(device).eval().requires_grad_(False)
