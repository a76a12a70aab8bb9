"""The model families that allograph can train. A new one is a line here and the classes that the line names."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from allograph.core.errors import UserError
from allograph.models.pretrained import omnilingual
from allograph.models.pretrained.coverage import ctc_can_write, whisper_can_write
from allograph.models.pretrained.finding import Pretrained


@dataclass(frozen=True)
class Family:
    objective: str
    """`ctc` or `seq2seq`: how the family is fine-tuned, which picks its default recipe."""
    model: str
    """Its `FineTunedModel`, as `module:Class`. Named, since importing one takes seconds."""
    encoder: str
    """Its `FrozenEncoder`, for probes."""
    depth_key: str
    """The configuration's name for the number of encoder layers."""
    probe_layer: Callable[[int, bool], int]
    """The layer that a probe reads by default, given how many there are and whether it knows the language well."""
    can_write: Callable[[Pretrained, str, Sequence[str]], bool]
    """Whether a checkpoint, untrained, has a score worth reporting on these texts of this language."""


def _two_thirds(depth: int, _: bool) -> int:
    return max(1, round(depth * 2 / 3))


def _near_the_top(depth: int, known: bool) -> int:
    """The top of a deep Whisper serves the languages that it knows, and sounds are clearest lower down."""
    return depth if depth <= 6 else round(depth * 5 / 6) - (0 if known else 2)


_WAV2VEC2 = Family(
    "ctc",
    "allograph.models.wav2vec2.model:TunedWav2Vec2",
    "allograph.models.wav2vec2.encoder:FrozenWav2Vec2",
    "num_hidden_layers",
    _two_thirds,
    ctc_can_write,
)

FAMILIES = {
    "whisper": Family(
        "seq2seq",
        "allograph.models.whisper.model:TunedWhisper",
        "allograph.models.whisper.encoder:FrozenWhisper",
        "encoder_layers",
        _near_the_top,
        whisper_can_write,
    ),
    "wav2vec2": _WAV2VEC2,
    "hubert": _WAV2VEC2,
    "wavlm": _WAV2VEC2,
    "wav2vec2-bert": Family(
        "ctc",
        "allograph.models.wav2vec2.model:TunedW2vBert",
        "allograph.models.wav2vec2.encoder:FrozenW2vBert",
        "num_hidden_layers",
        _two_thirds,
        ctc_can_write,
    ),
}


def family_of(config: dict[str, Any], name: str) -> Family:
    kind = config.get("model_type")
    if kind not in FAMILIES:
        types = ", ".join([*FAMILIES, *omnilingual.MODEL_TYPES])
        raise UserError(f'model "{name}" is of type "{kind}". Use one of these types: {types}.')
    return FAMILIES[kind]


def width_of(config: dict[str, Any]) -> int:
    return config.get("d_model") or config["hidden_size"]


def tuned_class(pretrained: Pretrained) -> Any:
    return implementation(family_of(pretrained.read_config(), pretrained.name).model)


def implementation(name: str) -> Any:
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)
