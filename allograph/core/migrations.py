"""Bring what earlier releases stored up to today's format."""

from collections.abc import Mapping
from typing import Any

from allograph.core.console import warn

_SECOND_LANGUAGE_MODEL = "the saved model's own language model is the only one. `train.lm_text` gives it more text"

# For each setting that is gone: the values that asked for nothing, and what does its job now.
REMOVED_SETTINGS: dict[str, tuple[tuple[object, ...], str]] = {
    "evaluate.lm_order": ((0, 6), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_text": (("corpora/extra-text.txt",), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_weight": ((0.4,), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_bonus": ((0.25,), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_beams": ((16,), _SECOND_LANGUAGE_MODEL),
}


def current_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a params.yaml or a study card, without the settings that are gone."""
    current = dict(settings)
    for key, (usual, successor) in REMOVED_SETTINGS.items():
        section, name = key.split(".")
        if isinstance(values := current.get(section), Mapping) and name in values:
            current[section] = {other: value for other, value in values.items() if other != name}
            if values[name] not in usual:
                warn(f"{key} is no longer a setting, since {successor}. Remove the line.")
    return current
