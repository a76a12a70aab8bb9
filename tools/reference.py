"""The manual's reference pages: settings from their classes, and commands from their parsers."""

import argparse
import importlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from allograph.cli import COMMANDS
from allograph.models.recipe import DEFAULTS, SHARED_DEFAULTS
from allograph.settings.params import Params
from allograph.settings.section import Section

_INTRO = """# Settings

Every key of `params.yaml`. Edit the file, or pass `-S train.lr=1e-4` to `dvc exp run`. A key that is left out takes
its default, but keep the top-level keys, which DVC watches.
"""
_AUTO = """## What `auto` means

These are for up to half an hour of speech on a CPU. Other dropouts are 0, and `speeds` is `[1.0]`.
[Training](training.md#what-auto-chooses) has the settings that follow the model, the hours and the device.
"""
_ENVIRONMENT = """## Environment variables

[Troubleshooting](troubleshooting.md) has a few more.

| Variable | Meaning |
|---|---|
| `HF_TOKEN` | The token for private or gated models and data sets, and for `allograph push`. |
| `ALLOGRAPH_DEVICE`, `ACCELERATE_CONFIG_FILE` | The [device or devices](devices.md) to use. |
| `ALLOGRAPH_CACHE` | Where features, transcripts and checkpoints are kept, in place of `.cache`. |
| `ALLOGRAPH_CACHE_GB` | The limit on cached features, by default 20. |
| `ALLOGRAPH_WORKERS` | The cores that download and preprocess use, by default all. |
| `ALLOGRAPH_SCHEDULER` | A [Dask cluster](study.md#several-jobs-at-once) for them, and for a CPU probe's encoder. |
"""
_METHODS = {
    "probe": ("probe", "ctc"),
    "CTC, full": ("full", "ctc"),
    "CTC, lora": ("lora", "ctc"),
    "Whisper, full": ("full", "seq2seq"),
    "Whisper, lora": ("lora", "seq2seq"),
}
_OF_TUNED_LAYERS = ("tuned_epochs", "tuned_lr")


def yaml_value(value: Any) -> str:
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value)
    return value if plain else json.dumps(value, ensure_ascii=False)


def _choices(annotation: Any) -> list[str]:
    """The words that a setting takes, besides `auto`."""
    if get_origin(annotation) is Literal:
        return [f"`{word}`" for word in get_args(annotation) if word != "auto"]
    return [word for inner in get_args(annotation) for word in _choices(inner)]


def _rows(section: type[Section], prefix: str) -> Iterator[str]:
    yield from ("| Key | Default | Meaning |", "|---|---|---|")
    for name, field in section.model_fields.items():
        if not isinstance(_default(field), Section):
            meaning = _cell(field.description or "")
            default, choices = f"`{yaml_value(_default(field))}`", _choices(field.annotation)
            if any(choice not in default + meaning for choice in choices):
                meaning += f" The choices are {', '.join(choices)}."
            yield f"| `{prefix}{name}` | {default} | {meaning} |"
    for name, field in section.model_fields.items():
        if isinstance(inner := _default(field), Section):
            yield from ("", f"## {prefix}{name}", "", *_rows(type(inner), f"{prefix}{name}."))


def _default(field: FieldInfo) -> Any:
    return field.get_default(call_default_factory=True)


def _auto_table() -> Iterator[str]:
    """The shared defaults are left out where no method changes them, since the model or the device may."""
    yield from (f"| | {' | '.join(_METHODS)} |", "|---" * (len(_METHODS) + 1) + "|")
    recipes = [SHARED_DEFAULTS | DEFAULTS[method] for method in _METHODS.values()]
    for name in dict.fromkeys(name for defaults in DEFAULTS.values() for name in defaults):
        yield f"| `{name}` | {' | '.join(yaml_value(recipe[name]) for recipe in recipes)} |"
    for name in _OF_TUNED_LAYERS:
        yield f"| `{name}` | {yaml_value(recipes[0][name])} |" + " |" * (len(recipes) - 1)


def settings_page() -> str:
    return "\n".join([_INTRO, *_rows(Params, ""), "", _AUTO, *_auto_table(), "", _ENVIRONMENT])


def commands_page() -> str:
    lines = ["# Commands", "", "`allograph COMMAND --help` prints the same."]
    described_in: dict[tuple[str, str], str] = {}
    for name, summary in COMMANDS.items():
        parser = argparse.ArgumentParser(prog=f"allograph {name}", add_help=False)
        importlib.import_module(f"allograph.cli.{name}").add_arguments(parser)
        formatter = parser._get_formatter()
        actions = [action for action in parser._actions if action.help != argparse.SUPPRESS]
        operands = [formatter._format_args(action, action.dest) for action in actions if not action.option_strings]
        usage = parser.usage % {"prog": parser.prog} if parser.usage else " ".join([parser.prog, *operands])
        lines += ["", f"## {name}", "", f"`{usage}`: {summary}.", ""]
        repeated = defaultdict(list)
        for action in actions:
            # How argparse itself writes an option with two names differs between versions of Python.
            written = ", ".join(action.option_strings) or str(action.metavar or action.dest)
            if action.option_strings and action.nargs != 0:
                written = f"{written} {formatter._format_args(action, action.dest.upper())}"
            meaning = formatter._expand_help(action) if action.help else ""
            if action.option_strings and (written, meaning) in described_in:
                repeated[described_in[written, meaning]].append(f"`{action.option_strings[-1]}`")
            else:
                lines.append(f"- `{written}`: {meaning}")
                described_in[written, meaning] = name
        lines += [f"- {', '.join(options)}: as in [{first}](#{first})" for first, options in repeated.items()]
    return "\n".join([*lines, ""])


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")
