"""Write and open the folder that holds a trained model. Only safetensors, JSON and NumPy arrays are read."""

import shutil
from pathlib import Path
from typing import TypeVar

import torch

from allograph.core.errors import UserError
from allograph.core.storage import write_json
from allograph.decoding.beam_search import BeamSearch
from allograph.decoding.output import Respelt
from allograph.models.families import tuned_class
from allograph.models.interface import SpeechModel
from allograph.models.kernels import use_fast_kernels
from allograph.models.pretrained.finding import Pretrained
from allograph.models.probe.model import PROBE, Probe
from allograph.models.saved.decoders import LANGUAGE_MODEL, final_decoder, plain_decoder
from allograph.models.saved.description import DESCRIPTION, FORMAT, Description, read_description
from allograph.models.saved.model import SavedModel
from allograph.models.saved.spelling import Spelling
from allograph.models.saved.trained_on import TrainedOn
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.train import TrainSettings

UNTRAINED = "untrained"

M = TypeVar("M", bound=SpeechModel)


def save_model(saved: SavedModel, folder: Path, description: Description) -> None:
    if folder.is_dir() and any(folder.iterdir()):
        if not (folder / DESCRIPTION).is_file():
            raise UserError(f"{folder} holds files that are not a model of allograph's. Move them, or name another.")
        shutil.rmtree(folder)
    # Written first, so that a folder left half-written by a kill is known to be ours to replace.
    write_json(folder / DESCRIPTION, description, FORMAT)
    saved.model.save(folder)
    saved.trained_on.save(folder)
    if saved.untrained:
        saved.untrained.save(folder / UNTRAINED)
    elif saved.search:
        saved.search.save(folder / LANGUAGE_MODEL)


def open_model(folder: Path, device: torch.device) -> SavedModel:
    """The model as `allograph transcribe` uses it, with the decoder that training chose."""
    description = read_description(folder)
    choice = description["decoder"]
    if choice and choice["name"] == "untrained":
        published = open_published(
            Pretrained.of_folder(folder / UNTRAINED), description["lang"], TrainSettings(), device
        )
        return as_untrained(description, published)
    model = _open_network(folder, description, device)
    search = None
    if choice and model.alphabet and description["method"] != "none":
        search = BeamSearch.load(folder / LANGUAGE_MODEL, model.alphabet)
    # Format 1 kept no text settings, and wrote a published model's text as it came.
    as_it_comes = description["text"] is None
    decoder = model.plain_decoder(EvaluateSettings()) if as_it_comes else final_decoder(model, description, search)
    return SavedModel(description, model, decoder, TrainedOn.load(folder), search)


def as_untrained(description: Description, published: SpeechModel) -> SavedModel:
    _match_case(published, description)
    decoder = published.plain_decoder(EvaluateSettings(no_repeat_ngram=description["no_repeat_ngram"]))
    return SavedModel(description, published, Respelt(decoder, Spelling(description)))


def open_plain(folder: Path, settings: EvaluateSettings, device: torch.device) -> SavedModel:
    """The trained network with no help from another decoder, which is what `cer` and `wer` score."""
    description = read_description(folder)
    model = _open_network(folder, description, device)
    model.use_padding(settings.padding)
    return SavedModel(description, model, plain_decoder(model, description, settings), TrainedOn.load(folder))


def open_published(pretrained: Pretrained, lang: str, settings: TrainSettings, device: torch.device) -> SpeechModel:
    """In fp32, like stock transformers."""
    return _ready(tuned_class(pretrained).as_published(pretrained, lang, settings), device)


def open_probe(folder: Path, device: torch.device) -> Probe:
    return _ready(Probe.open(folder, device), device)


def _open_network(folder: Path, description: Description, device: torch.device) -> SpeechModel:
    if (folder / PROBE).is_file() or description["method"] == "probe":
        return open_probe(folder, device)
    if not any(folder.glob("model*.safetensors")):
        raise UserError(f"{folder} has no model.safetensors. Copy the whole folder again.")
    settings = TrainSettings(whisper_language=description["settings"]["whisper_language"])
    model = open_published(Pretrained.of_folder(folder), description["lang"], settings, device)
    if description["network_script"] is None:
        _match_case(model, description)
    return model


def _match_case(model: SpeechModel, description: Description) -> None:
    """A published alphabet of capitals has to be matched with lower-case text, to time its words."""
    if model.alphabet and description["units"]:
        model.alphabet = model.alphabet.matched_to(description["units"])


def _ready(model: M, device: torch.device) -> M:
    use_fast_kernels(model, "fp32", device)
    return model.to(device).eval().requires_grad_(False)
