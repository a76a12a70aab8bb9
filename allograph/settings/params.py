"""All of params.yaml. A key that is left out takes its default, so older files keep working."""

import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from allograph.core.migrations import REMOVED_SETTINGS, current_settings
from allograph.core.plugin import SCRIPT, Plugin, activate
from allograph.core.storage import editable_yaml, parse_yaml, read_yaml, yaml_text
from allograph.settings.data import DataSettings, PreprocessSettings
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.section import Section, checked
from allograph.settings.text import TextSettings, VocabSettings
from allograph.settings.train import TrainSettings
from allograph.text.scripts import check_script

# Hydra reads these as text without quotes, unless they are one of its words for a number, a truth value or null.
_PLAIN = re.compile(r"(?!(?:nan|inf|true|false|null)$)[a-z/_][a-z0-9/_.@-]*", re.IGNORECASE | re.ASCII)


class PluginSettings(Section):
    model_config = ConfigDict(extra="allow")

    path: str | None = Field(None, min_length=1)
    """A Python file with your own loss, head, augmentation or metric; see [plugins](plugins.md). Any other key under
    `plugin` is that file's own setting, as in `-S +plugin.weight=0.3`."""

    @property
    def label(self) -> str:
        """The file's name and its settings, for reports, which show no folder. It is empty with no plugin."""
        settings = (self.model_extra or {}).items()
        own = ", ".join(f"{key}={PureWindowsPath(str(value)).name}" for key, value in settings)
        return PureWindowsPath(self.path).name + (f" ({own})" if own else "") if self.path else ""

    def find(self) -> Plugin | None:
        return Plugin.at(self.path, self.model_extra or {}) if self.path else None


BASE_MODEL, SMALL_MODEL = "openai/whisper-base", "openai/whisper-small"


class ReportSettings(Section):
    transcripts: bool | Literal["auto"] = "auto"
    """Show transcripts, characters and names in report.md, which is kept in git. `auto` does so only for the demo and
    public Hub data sets. report.html, which git ignores, always has them."""


class Params(Section):
    lang: str = Field("en", min_length=1)
    """Any language code, such as `cs` or `zh-CN`. One that is unknown to allograph works with `script: native`."""
    corpus: str = Field("corpora/demo.yaml", min_length=1)
    """The path of a card, a corpus folder or a manifest; see [corpora](corpora.md)."""
    model: str = Field("auto", min_length=1)
    """A Hub id, `id@revision`, or a local folder. `auto` is `openai/whisper-small`, and for the demo
    `openai/whisper-base`."""
    script: str = "native"
    """The writing system to train and score in; see [writing systems](scripts.md)."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of training. Splits have their own, `data.seed`."""
    train: TrainSettings = TrainSettings()
    plugin: PluginSettings = PluginSettings()
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    vocab: VocabSettings = VocabSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    report: ReportSettings = ReportSettings()

    def published_model(self, demo: bool = False) -> str:
        """`model`, with `auto` resolved. The demo is there to be quick."""
        return self.model if self.model != "auto" else BASE_MODEL if demo else SMALL_MODEL

    @model_validator(mode="before")
    @classmethod
    def _from_any_release(cls, values: Any) -> Any:
        return current_settings(values) if isinstance(values, dict) else values

    @field_validator("lang", mode="before")
    @classmethod
    def _min_nan_is_no_number(cls, lang: Any) -> Any:
        if isinstance(lang, float) and lang != lang:
            raise ValueError("""DVC took nan for a number. For Min Nan, write -S 'lang="nan"'.""")
        return lang

    @model_validator(mode="after")
    def _script_fits_the_language(self) -> Self:
        check_script(self.lang, self.script)
        if self.script == SCRIPT and not self.plugin.path:
            raise ValueError(f'script is "{SCRIPT}", but plugin.path is not set. Set it, or use -S script=native.')
        return self


def read_params(path: Path) -> Params:
    """Read and check the settings, and make their plugin this process's."""
    params = checked(Params, read_yaml(path), str(path))
    activate(params.plugin.find())
    return params


def default_params() -> str:
    """params.yaml with every key, so that `dvc exp run -S` can set any of them and changes no other line."""
    text = "# docs/settings.md explains every key.\n"
    for name, value in Params().model_dump().items():
        text += "\n" * isinstance(value, dict) + yaml_text({name: value})
    return text


def completed_params(content: bytes, resetting: Mapping[str, object] = {}) -> bytes:
    """A params.yaml with its values and comments, with the keys that are new and without those that are gone.

    A key in `resetting` that has the value given there takes its default.
    """
    params, changed = editable_yaml(content, "params.yaml"), False
    for name, default in Params().model_dump().items():
        changed |= name not in params
        section = params.setdefault(name, default)
        if not isinstance(default, dict) or not isinstance(section, dict):
            continue
        for place, (key, value) in enumerate(default.items()):
            if key not in section:
                # After the last key, it would come below the empty line that ends the section.
                section.insert(min(place, max(len(section) - 1, 0)), key, value)  # type: ignore[attr-defined]
                changed = True
            elif f"{name}.{key}" in resetting and section[key] == resetting[f"{name}.{key}"]:
                section[key], changed = value, True
        for key in [key for key in section if f"{name}.{key}" in REMOVED_SETTINGS]:
            current_settings({name: {key: section.pop(key)}})
            changed = True
    return yaml_text(params).encode() if changed else content


def with_settings(content: bytes, settings: Mapping[str, object]) -> bytes:
    """A params.yaml with these values for these dotted keys, which are checked."""
    params = editable_yaml(content, "params.yaml")
    for key, value in settings.items():
        section, _, name = key.partition(".")
        if name and isinstance(params.setdefault(section, {}), dict):
            params[section][name] = value
        else:
            params[key] = value
    checked(Params, parse_yaml(text := yaml_text(params), "params.yaml"), "params.yaml")
    return text.encode()


def override(key: str, value: str | int) -> str:
    """The argument of `dvc exp run -S` that gives `key` this very value. A shell needs it quoted once more."""
    # No stage needs this, and it is slow to import.
    from hydra.core.override_parser.types import Quote, QuotedString

    if isinstance(value, str) and not _PLAIN.fullmatch(value):
        value = QuotedString(value.replace("${", r"\${"), Quote.double).with_quotes()
    return f"{key}={value}"
