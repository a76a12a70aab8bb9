"""A saved model's configuration: how its audio and text are prepared, and how it decodes. It imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from allograph.core.errors import UserError
from allograph.core.plugin import SavedPlugin
from allograph.core.storage import read_json, write_json
from allograph.models.folder import CONFIG
from allograph.settings.text import TextSettings
from allograph.text.spelling import Spelling
from allograph.text.vocabulary import Vocabulary

FORMAT = 3

DecoderName = Literal["greedy", "lm", "rescored", "attention", "joint", "untrained"]
DECODERS: dict[DecoderName, str] = {
    "greedy": "greedy CTC",
    "lm": "CTC with the language model",
    "rescored": "CTC with the language model and the tuned decoder",
    "attention": "Whisper's decoder",
    "joint": "Whisper's decoder together with CTC",
    "untrained": "the model as it was before training",
}


@dataclass(frozen=True)
class DecoderChoice:
    name: DecoderName
    valid_cer: Mapping[DecoderName, float] = field(default_factory=dict)
    """Each candidate's CER. Empty where there was no choice to make, or nothing to make it on."""
    reason: str = ""
    lm_weight: float = 0.0
    lm_bonus: float = 0.0
    ctc_weight: float = 0.0
    forbidden: str = ""
    """Kinds of character that the corpus never has, as a regular expression, which Whisper's decoder may not write."""
    beams: int = 1
    """The beam size of a published Whisper's decoder."""
    hanzi: str = ""
    """The OpenCC conversion that puts a published model's text in the corpus's variant of Chinese characters."""


@dataclass(frozen=True)
class Parent:
    name: str
    digest: str


@dataclass(frozen=True)
class ModelConfig:
    """Format 1 stored nothing below `settings`. The defaults there make it transcribe as it always did."""

    lang: str
    script: str
    method: str
    model: str = ""
    """The published model that it, or its first ancestor, started from."""
    revision: str = ""
    licence: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The `train` section, with what each `auto` resolved to."""
    langs: tuple[str, ...] = ()
    """Every language that it was trained on, its own first."""
    normalize_audio: bool = False
    text: TextSettings | None = None
    """The settings that its transcripts were normalised with. None where they were not recorded."""
    units: tuple[str, ...] = ()
    clusters: bool = False
    network_script: str | None = None
    """The script that the network itself writes. None is a published model's own way, with capitals and punctuation."""
    decoder: DecoderChoice | None = None
    """None decodes plainly: greedy CTC, or Whisper's decoder."""
    other_decoders: Mapping[str, DecoderChoice] = field(default_factory=dict)
    """The decoders of its other languages."""
    no_repeat_ngram: int | None = None
    """The repetition ban that still lets Whisper's decoder write all the training text. None is the model's own."""
    calibration: Mapping[str, float] = field(default_factory=dict)
    """Turns a word's raw score into the probability that it is right. Empty where there was no validation text."""
    segmentation: Literal["loudness", "speech"] = "loudness"
    """How a recording is cut into utterances, unless the user says otherwise."""
    parent: Parent | None = None
    plugin: SavedPlugin | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ModelConfig":
        """Take any format. Formats 1 and 2 hold the training log too, which is passed over."""
        network_script = None if stored.get("method") == "none" else stored.get("script")
        return _JSON.validate_python({"langs": [stored.get("lang")], "network_script": network_script, **stored})

    def to_json(self) -> dict[str, Any]:
        return _JSON.dump_python(self, mode="json")

    def spelling(self) -> Spelling:
        """Return what writes any text as the model's training text was written."""
        return Spelling(self.lang, self.script, self.text or TextSettings())

    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.units, self.clusters)

    @property
    def has_plugin_head(self) -> bool:
        return bool(self.plugin and "head" in self.plugin.keys)

    @property
    def falls_back(self) -> bool:
        """Whether it writes every language as the published model does. A probe never trains Whisper's decoder."""
        published = {"untrained", "attention"} if self.method == "probe" else {"untrained"}
        choices = [self.decoder, *self.other_decoders.values()]
        return all(choice is not None and choice.name in published for choice in choices)


_JSON = TypeAdapter(ModelConfig)


def read_config(folder: Path) -> ModelConfig:
    path = folder / CONFIG
    if not path.is_file():
        raise UserError(
            f"{folder} is not a trained model: it has no {CONFIG}. Name a folder that the train stage wrote, "
            "such as data/model (`dvc repro` makes it and `dvc pull` fetches it)."
        )
    try:
        config = ModelConfig.from_json(read_json(path, FORMAT))
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        raise UserError(f"{path} is damaged: its {key} is missing or wrong. Copy the whole folder again.") from None
    if config.plugin:
        config.plugin.offer_script(folder)
    return config


def write_config(folder: Path, config: ModelConfig) -> None:
    write_json(folder / CONFIG, config.to_json(), FORMAT)
