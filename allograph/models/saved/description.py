"""The file that marks a folder as a trained model, and says how it was made and how to use it."""

from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict, cast

from allograph.core.errors import UserError
from allograph.core.storage import read_json

DESCRIPTION = "allograph.json"
FORMAT = 2

DecoderName = Literal["greedy", "lm", "attention", "joint", "untrained"]
DECODERS: dict[DecoderName, str] = {
    "greedy": "greedy CTC",
    "lm": "CTC with the language model",
    "attention": "Whisper's decoder",
    "joint": "Whisper's decoder together with CTC",
    "untrained": "the model as it was before training",
}


class DecoderChoice(TypedDict):
    name: DecoderName
    valid_cer: dict[DecoderName, float]
    """Of each candidate. Empty where there was no choice to make, or nothing to make it on."""
    reason: str
    lm_weight: NotRequired[float]
    lm_bonus: NotRequired[float]
    ctc_weight: NotRequired[float]
    forbidden: NotRequired[str]
    """Kinds of character that the corpus never has, as a regular expression, which Whisper's decoder may not write."""


class Parent(TypedDict):
    name: str
    digest: str


class SelfTraining(TypedDict):
    teacher: str
    """`itself`, or the name of the folder in train.teacher."""
    clips: int
    used: int
    """Unlabelled clips in all, and those whose transcript was confident enough to learn from."""
    valid_cer_before: float | None
    valid_cer_after: float | None
    kept: bool
    """Whether the saved model is the student."""


class Validated(TypedDict, total=False):
    loss: float | None
    cer: float | None
    wer: float | None


class Description(TypedDict):
    """Also the train stage's summary."""

    lang: str
    script: str
    corpus: str
    model: str
    revision: str
    licence: str | None
    method: str
    seed: int
    settings: dict[str, Any]
    """The `train` section, with what each `auto` resolved to."""
    clips: int
    left_out: dict[str, int]
    steps: int
    best_step: int
    validation: Validated
    learned: bool
    undertrained: NotRequired[bool]
    """Where it has not learned: whether its loss was still falling."""
    warnings: list[str]
    # Format 2 adds the rest. The defaults that `read_description` gives make format 1 transcribe as it always did.
    langs: list[str]
    """Every language that it was trained on, its own first."""
    normalize_audio: bool
    text: dict[str, Any] | None
    """The `text` settings that its transcripts were normalised with. None where they were not recorded."""
    units: list[str]
    clusters: bool
    network_script: str | None
    """The script that the network itself writes. None is a published model's own way, with capitals and punctuation."""
    decoder: DecoderChoice | None
    """None decodes plainly: greedy CTC, or Whisper's decoder."""
    other_decoders: dict[str, DecoderChoice]
    """For its other languages."""
    no_repeat_ngram: int | None
    """The guard against loops that lets Whisper's decoder write all the training text. None is the model's own."""
    calibration: dict[str, float]
    """Turns a word's raw score into the chance that it is right. Empty where there was no validation text."""
    segmentation: Literal["loudness", "speech"]
    """How a recording is cut into utterances, unless the user says otherwise."""
    parent: Parent | None
    self_training: SelfTraining | None


def read_description(folder: Path) -> Description:
    if not (folder / DESCRIPTION).is_file():
        raise UserError(
            f"{folder} is not a trained model: it has no {DESCRIPTION}. Name a folder that the train stage wrote, "
            "such as data/model (`dvc repro` makes it and `dvc pull` fetches it)."
        )
    stored = read_json(folder / DESCRIPTION, FORMAT)
    if missing := sorted({"lang", "script", "method", "settings"} - stored.keys()):
        raise UserError(f"{folder / DESCRIPTION} is damaged: it lacks {missing[0]}. Copy the whole folder again.")
    return completed(stored)


def falls_back(description: Description) -> bool:
    """Whether it transcribes every language as the published model does. A probe never trains Whisper's decoder."""
    published = {"untrained", "attention"} if description["method"] == "probe" else {"untrained"}
    choices = [description["decoder"], *description["other_decoders"].values()]
    return all(choice is not None and choice["name"] in published for choice in choices)


def completed(stored: dict[str, Any]) -> Description:
    """A description or train summary of any format, with every key of the newest."""
    defaults: dict[str, Any] = {
        "langs": [stored["lang"]],
        "normalize_audio": False,
        "text": None,
        "units": [],
        "clusters": False,
        "network_script": None if stored["method"] == "none" else stored["script"],
        "decoder": None,
        "other_decoders": {},
        "no_repeat_ngram": None,
        "calibration": {},
        "segmentation": "loudness",
        "parent": None,
        "self_training": None,
    }
    return cast(Description, stored | {key: value for key, value in defaults.items() if key not in stored})
