"""MMS has a vocabulary and an adapter for each language, under codes such as `ces` and `srp-script_latin`."""

from collections.abc import Iterable
from pathlib import Path

from allograph.core.storage import read_json
from allograph.text.languages import base_language, subtags

_CHINESE_FORMS = {"hans": "simplified", "hant": "traditional"}


def vocabularies(folder: Path) -> dict[str, dict[str, int]]:
    """By language. Empty for any other model."""
    found = read_json(folder / "vocab.json") if (folder / "vocab.json").is_file() else {}
    return found if all(isinstance(entry, dict) for entry in found.values()) else {}


def default_code(folder: Path) -> str:
    """The language whose adapter and output layer are in the model's main weights."""
    path, codes = folder / "tokenizer_config.json", list(vocabularies(folder))
    named = read_json(path).get("target_lang") if path.is_file() else None
    return next(code for code in (named, "eng", *codes) if code in codes)


def code_for(lang: str, codes: Iterable[str]) -> str | None:
    """Where a language has several, the one in the script that `lang` names, or else in its usual script."""
    fitting = [code for code in codes if base_language(code.partition("-")[0]) == base_language(lang)]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    from babel.core import get_global
    from fontTools.unicodedata import script_name

    own, *rest = subtags(lang)
    usual = get_global("likely_subtags").get(base_language(lang), "")
    script = next((tag for tag in [*rest, *subtags(usual)] if len(tag) == 4), "")
    wanted = {*rest, _CHINESE_FORMS.get(script) or script_name(script.title(), "").lower()}
    return max(fitting, key=lambda code: (subtags(code)[0] == own, len(wanted & set(subtags(code))), -len(code)))


def adapter_files(code: str) -> list[str]:
    """In order of preference."""
    return [f"adapter.{code}.safetensors", f"adapter.{code}.bin"]
