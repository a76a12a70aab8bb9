"""The model card: what a model was made from, and how well it does. It is uploaded, so it shows no path."""

import json
import re
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PureWindowsPath
from typing import Any

from allograph.core.stages import STAGES
from allograph.models.config import DECODERS, ModelConfig
from allograph.models.log import TrainingLog
from allograph.models.pretrained.finding import is_commit
from allograph.text.languages import base_language

LOCAL = "(local)"
_PATH_SETTINGS = [key.removeprefix("train.") for key in STAGES["train"].path_settings]

_OWN_USE = """```python
import allograph

print(allograph.load("path/to/this/folder").transcribe("speech.wav"))
```"""
_STOCK_USE = """```python
from transformers import pipeline

print(pipeline("automatic-speech-recognition", "path/to/this/folder")("speech.wav")["text"])
```"""


def current_commit() -> str | None:
    try:
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return found.stdout.strip()


def _code(text: object) -> str:
    return "`" + re.sub(r"[`|\s]+", " ", str(text)) + "`"


def without_paths(config: ModelConfig) -> ModelConfig:
    """The configuration without what tells where the user's files are or what they are called."""
    settings = dict(config.settings)
    settings |= {name: LOCAL for name in _PATH_SETTINGS if settings.get(name) not in (None, "synthetic")}
    name = config.model if is_commit(config.revision) else PureWindowsPath(config.model).name
    plugin = config.plugin
    if plugin:
        own = {key: LOCAL if re.search(r"[/\\]", str(value)) else value for key, value in plugin.settings.items()}
        plugin = replace(plugin, settings=own)
    return replace(config, settings=settings, model=name, plugin=plugin)


def model_card(config: ModelConfig, log: TrainingLog, corpus: Mapping[str, Any], commit: str | None) -> str:
    from huggingface_hub import ModelCard, ModelCardData

    config = without_paths(config)
    if not (corpus.get("public") or corpus["synthetic"]):
        log = replace(log, corpus=LOCAL)
    codes = dict.fromkeys(map(base_language, config.langs))
    header = ModelCardData(
        # The Hub refuses a card whose language is not an ISO 639 code.
        language=[code for code in codes if re.fullmatch("[a-z]{2,3}", code)] or None,
        license=config.licence,
        base_model=config.model if is_commit(config.revision) else None,
        library_name="allograph" if config.method == "probe" or config.has_plugin_head else "transformers",
        pipeline_tag="automatic-speech-recognition",
    )
    return ModelCard("\n".join(["---", header.to_yaml(), "---", "", *_body(config, log, corpus, commit), ""])).content


def _body(config: ModelConfig, log: TrainingLog, corpus: Mapping[str, Any], commit: str | None) -> Iterator[str]:
    yield f"# Speech recognition for {_code(config.lang)} in the {config.script} script"
    yield from ["", "| | |", "|---|---|"]
    yield from (f"| {name} | {value} |" for name, value in _facts(config, log, corpus, commit))
    if corpus["synthetic"]:
        yield from ["", "**The speech is synthetic.** The scores say nothing about real speech."]
    for warning in log.warnings:
        yield from ["", f"**Warning:** {warning}"]
    yield from ["", "## Use", "", _OWN_USE]
    if config.plugin and config.plugin.code:
        needs = "It opens" if config.has_plugin_head else "Text is written in its script"
        yield from [
            "",
            f"**It holds Python code**, under `plugin` in allograph.json. {needs} only with `trust_plugin`.",
        ]
    if config.method != "probe" and not config.has_plugin_head:
        yield from ["", "Or with transformers alone, which decodes plainly, as `cer` is scored:", "", _STOCK_USE]
    yield from ["", "## Data", "", "| Split | Clips | Minutes |", "|---|---|---|"]
    for name, size in corpus["splits"].items():
        yield f"| {_code(name)} | {size['clips']} | {size['seconds'] / 60:.1f} |"
    settings = json.dumps({"seed": log.seed, **config.settings}, ensure_ascii=False, indent=2)
    yield from ["", "## Settings", "", "```json", settings, "```"]
    if best := log.validation:
        yield from ["", "## Validation during training", ""]
        yield f"CER {best['cer']:.4f} and WER {best['wer']:.4f}, on the split that chose this model."


def _facts(
    config: ModelConfig, log: TrainingLog, corpus: Mapping[str, Any], commit: str | None
) -> Iterator[tuple[str, str]]:
    yield "Languages", ", ".join(map(_code, config.langs))
    yield "Base model", f"{_code(config.model)}, revision {_code(config.revision)}"
    yield "Licence of the base model", config.licence or "not stated in its card"
    if parent := config.parent:
        yield "Trained on from", f"{_code(parent.name)}, digest {_code(parent.digest)}"
    yield "Method", config.method
    if plugin := config.plugin:
        own = json.dumps(plugin.settings, ensure_ascii=False)
        yield "Plugin", f"{_code(plugin.name)} ({', '.join(plugin.keys)}), with {_code(own)}"
    if (taught := log.self_training) and taught.kept:
        yield "Self-training", f"on {taught.used} of {taught.clips} unlabelled clips, model-labelled"
    if decoder := config.decoder:
        yield "Decoder", f"{DECODERS[decoder.name]}. {decoder.reason}".replace("|", " ")
    yield "Corpus", f"{_code(log.corpus)}, fingerprint {_code(corpus['fingerprint'])}"
    yield "Commit checked out at training", _code(commit) if commit else "none"


def without_language_model(card: str) -> str:
    """Return the card of a copy that has no language model."""
    row = "| Decoder | greedy CTC. The language model is not published. |"
    return re.sub(r"(?m)^\| Decoder \|.*$", row, card)


def with_scores(card: str, metrics: Mapping[str, Mapping[str, Any]], greedy: bool = False) -> str:
    """Add the evaluate stage's scores to the train stage's card. `greedy` is for a copy without a language model."""
    source = "`cer`, `wer`" if greedy else "`cer_final`, `wer_final`"
    lines = ["## Scores", "", f"CER and WER are those of `allograph transcribe` ({source}).", ""]
    lines += ["| Split | Clips | CER | 95% interval | WER | CER decoded plainly (`cer`) |", "|---|---|---|---|---|---|"]
    for split, scores in metrics.items():
        cer, wer = ("cer_final", "wer_final") if "cer_final" in scores and not greedy else ("cer", "wer")
        names = cer, f"{cer}_low", f"{cer}_high", wer, "cer"
        rate, low, high, words, plain = (f"{scores[name]:.4f}" if name in scores else "" for name in names)
        lines.append(
            f"| {_code(split)} | {scores['clips']} | {rate} | {low and f'{low} to {high}'} | {words} | {plain} |"
        )
    return card + "\n" + "\n".join(lines) + "\n"
