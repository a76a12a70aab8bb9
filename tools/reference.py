"""The manual's reference pages: settings from their classes, and commands from their parsers."""

import argparse
import importlib
import json
import re
import types
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from allograph.cli import COMMANDS
from allograph.models.recipe import DEFAULTS, SHARED_DEFAULTS
from allograph.settings.params import Params
from allograph.settings.section import Section

_INTRO = """# Settings

Every key of `params.yaml`. Edit the file, or pass `-S train.lr=1e-4` to `dvc exp run`, which also leaves the value
in the file. A key that is left out takes its default, but keep the top-level keys, which DVC watches. Each stage checks
all settings before it starts.
"""
_AUTO = """## What `auto` means

The values used are saved in `data/model/allograph.json`. These are for up to half an hour of speech on a CPU.
[Training](training.md#what-auto-chooses) says how they follow the model, the hours and the device.
"""
_ENVIRONMENT = """## Environment variables

| Variable | Meaning |
|---|---|
| `HF_TOKEN` | The token for private or gated models and data sets, and for `allograph push`. |
| `ACCELERATE_CONFIG_FILE` | The Accelerate configuration to use; see [GPU and TPU](devices.md). |
| `ALLOGRAPH_CACHE` | Where features, transcripts and checkpoints are kept, in place of `.cache`. |
| `ALLOGRAPH_CACHE_GB` | The feature cache's limit (20). What does not fit is encoded again when needed. |
| `OMP_WAIT_POLICY` | Unless you set it, `passive` with a `GOMP_SPINCOUNT` of 3000, so waiting threads soon sleep. |
| `ALLOGRAPH_DEBUG` | Set it to see the libraries' own logs and warnings. |
"""
_TYPE_NAMES = {int: "integer", float: "number", str: "text", bool: "true, false", type(None): "null"}


def yaml_value(value: Any) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _kind(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(arguments[0])
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in arguments)
    if origin in (Union, types.UnionType):
        return ", ".join(map(_kind, arguments))
    if origin in (list, dict):
        return f"list of {_kind(arguments[0])}" if origin is list else "mapping"
    return _TYPE_NAMES[annotation]


def _rows(section: type[Section], prefix: str) -> Iterator[str]:
    yield from ("| Key | Default | Values | Meaning |", "|---|---|---|---|")
    for name, field in section.model_fields.items():
        if not isinstance(_default(field), Section):
            meaning = _cell(field.description or "")
            yield f"| `{prefix}{name}` | `{yaml_value(_default(field))}` | {_kind(field.annotation)} | {meaning} |"
    for name, field in section.model_fields.items():
        if isinstance(inner := _default(field), Section):
            yield from ("", f"## {prefix}{name}", "", *_rows(type(inner), f"{prefix}{name}."))


def _default(field: FieldInfo) -> Any:
    return field.get_default(call_default_factory=True)


def settings_page() -> str:
    kinds = {"probe": ("probe", "ctc"), "CTC, full": ("full", "ctc"), "CTC, lora": ("lora", "ctc")}
    kinds |= {"Whisper, full": ("full", "seq2seq"), "Whisper, lora": ("lora", "seq2seq")}
    recipes = [SHARED_DEFAULTS | DEFAULTS[kind] for kind in kinds.values()]
    table = [f"| | {' | '.join(kinds)} |", "|---" * (len(kinds) + 1) + "|"]
    table += [f"| `{name}` | {' | '.join(yaml_value(r[name]) for r in recipes)} |" for name in sorted(recipes[0])]
    return "\n".join([_INTRO, *_rows(Params, ""), "", _AUTO, *table, "", _ENVIRONMENT])


def commands_page() -> str:
    lines = ["# Commands", "", "`allograph COMMAND --help` prints the same."]
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(prog=f"allograph {name}", add_help=False)
        importlib.import_module(f"allograph.cli.{name}").add_arguments(parser)
        formatter = parser._get_formatter()
        actions = [action for action in parser._actions if action.help != argparse.SUPPRESS]
        operands = [formatter._format_args(action, action.dest) for action in actions if not action.option_strings]
        usage = " ".join([parser.prog, *operands])
        lines += ["", f"## {name}", "", f"`{usage}`: {summary}.", "", "| Argument | Meaning |", "|---|---|"]
        for action in actions:
            # How argparse itself writes an option with two names differs between versions of Python.
            written = ", ".join(action.option_strings) or action.metavar or action.dest
            if action.option_strings and action.nargs != 0:
                written = f"{written} {formatter._format_args(action, action.dest.upper())}"
            meaning = formatter._expand_help(action) if action.help else ""
            lines.append(f"| `{_cell(str(written))}` | {_cell(meaning)} |")
    return "\n".join([*lines, ""])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
