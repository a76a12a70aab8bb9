"""All of params.yaml. A key that is left out takes its default, so older files keep working."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from allograph.core.migrations import current_settings
from allograph.core.plugin import SCRIPT
from allograph.core.yaml12 import read_yaml, yaml_value
from allograph.settings.data import DataSettings, PreprocessSettings
from allograph.settings.evaluate import EvaluateSettings
from allograph.settings.plugin import PluginSettings
from allograph.settings.report import ReportSettings
from allograph.settings.section import Section, checked
from allograph.settings.text import TextSettings, VocabSettings
from allograph.settings.train import TrainSettings
from allograph.text.scripts import check_script


class Params(Section):
    lang: str = Field("en", min_length=1)
    """Any language code, such as `cs` or `zh-CN`. One that is unknown to allograph works with `script: native`."""
    script: str = "native"
    """The writing system to train and score in; see [writing systems](scripts.md)."""
    corpus: str = Field("corpora/demo.yaml", min_length=1)
    """The path of a card, a corpus folder or a manifest; see [corpora](corpora.md)."""
    model: str = Field("openai/whisper-base", min_length=1)
    """A Hub id, `id@revision`, or a local folder."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The seed of training. Splits have their own, `data.seed`."""
    plugin: PluginSettings = PluginSettings()
    data: DataSettings = DataSettings()
    text: TextSettings = TextSettings()
    vocab: VocabSettings = VocabSettings()
    preprocess: PreprocessSettings = PreprocessSettings()
    train: TrainSettings = TrainSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    report: ReportSettings = ReportSettings()

    @model_validator(mode="before")
    @classmethod
    def _from_any_release(cls, values: Any) -> Any:
        return current_settings(values) if isinstance(values, dict) else values

    @model_validator(mode="after")
    def _script_fits_the_language(self) -> Self:
        check_script(self.lang, self.script)
        if self.script == SCRIPT and not self.plugin.path:
            raise ValueError(f'script is "{SCRIPT}", but plugin.path is not set. Set it, or use -S script=native.')
        return self


def read_params(path: Path) -> Params:
    return checked(Params, read_yaml(path), str(path))


def default_params() -> str:
    """params.yaml with every key, so that `dvc exp run -S` can set any of them."""
    lines = ["# docs/settings.md explains every key."]
    for name, value in Params():
        if isinstance(value, Section):
            lines += ["", f"{name}:", *(f"  {key}: {yaml_value(inner)}" for key, inner in value)]
        else:
            lines.append(f"{name}: {yaml_value(value)}")
    return "\n".join([*lines, ""])
