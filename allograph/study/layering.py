"""Settings in layers: the card's, a row's, and the command line's."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

from allograph.core.errors import UserError
from allograph.core.storage import parse_yaml

Layer = dict[str, Any]
"""Any part of params.yaml, not yet checked."""


def merged(*layers: Mapping[str, Any]) -> Layer:
    """Later layers win, key by key within a section."""
    result: Layer = {}
    for key, value in itertools.chain.from_iterable(layer.items() for layer in layers):
        both_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = result[key] | value if both_sections else value
    return result


def dotted(settings: Mapping[str, Any]) -> dict[str, object]:
    """With keys as -S takes them, such as `train.lr`."""
    flat: dict[str, object] = {}
    for key, value in settings.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": item for name, item in value.items()}
        else:
            flat[key] = value
    return flat


def assignment(text: str) -> tuple[str, object]:
    """The `+` with which DVC adds a plugin's setting is not needed here, and does no harm."""
    key, equals, value = text.removeprefix("+").partition("=")
    if not key or not equals:
        raise UserError(f'-S {text}: write KEY=VALUE, such as -S train.epochs=2 or -S "seeds=[0, 1]".')
    # YAML would read a path that starts with {root} as a mapping.
    if key == "model" or (key == "corpus" and not re.match(r"\{\s*\w+:", value)):
        return key, value
    return key, parse_yaml(f"value: {value}", f"-S {text}")["value"]
