"""What a published model can write. Only its JSON files are read, since importing transformers takes seconds."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from allograph.core.console import warn
from allograph.core.storage import read_json
from allograph.models.folder import has_content
from allograph.models.pretrained import omnilingual
from allograph.models.pretrained.finding import Pretrained, default_adapter, mms_vocabularies
from allograph.text.languages import base_language

# A pretrained alphabet fits a text if it can write this share of it.
FITTING_SHARE = 0.98
_WHISPERS_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
_ENGLISH_ONLY_TOKENS = 51864
# The languages that OpenAI lists as supported, having a WER under 50%. Whisper heard little of some forty more.
_WELL_KNOWN = (
    "af ar az be bg bs ca cs cy da de el en es et fa fi fr gl he hi hr hu hy id is it ja kk kn ko lt lv mi mk mr ms ne "
    "nl no pl pt ro ru sk sl sr sv sw ta th tl tr uk ur vi zh"
)


def has_ctc_head(config: dict[str, Any]) -> bool:
    return any(name.endswith("ForCTC") for name in config.get("architectures") or [])


def ctc_language(pretrained: Pretrained) -> str | None:
    """Which of MMS's vocabularies the loaded output layer has."""
    if not mms_vocabularies(pretrained.tokenizer):
        return None
    return pretrained.adapter_code or default_adapter(pretrained.tokenizer)


def ctc_vocabulary(pretrained: Pretrained) -> dict[str, int]:
    if pretrained.is_omnilingual:
        return omnilingual.vocabulary(pretrained.tokenizer)
    vocabulary, code = read_json(pretrained.tokenizer / "vocab.json"), ctc_language(pretrained)
    return vocabulary[code] if code else vocabulary


def ctc_can_write(pretrained: Pretrained, lang: str, texts: Sequence[str]) -> bool:
    listing = pretrained.tokenizer / ("tokenizer.json" if pretrained.is_omnilingual else "vocab.json")
    if not (has_ctc_head(pretrained.read_config()) and has_content(listing)):
        return False
    if len(mms_vocabularies(pretrained.tokenizer)) > 1 and not pretrained.adapter_code:
        return False
    known = {token.lower() for token in ctc_vocabulary(pretrained)}
    characters = "".join("".join(texts).lower().split())
    return sum(character in known for character in characters) >= FITTING_SHARE * max(1, len(characters))


def whisper_can_write(pretrained: Pretrained, lang: str, texts: Sequence[str]) -> bool:
    if not has_whisper_tokenizer(pretrained):
        warn(f'"{pretrained.name}" has no tokenizer.json, so its decoder cannot be used. See train.tokenizer_from.')
        return False
    return whisper_code(lang) in whisper_languages(pretrained)


def has_whisper_tokenizer(pretrained: Pretrained) -> bool:
    """Without these files transformers still makes a tokenizer, which decodes everything to nothing."""
    forms = ["tokenizer.json"], ["vocab.json", "merges.txt"]
    return any(all(has_content(pretrained.tokenizer / name) for name in names) for names in forms)


def whisper_code(lang: str) -> str:
    # Cantonese and Whisper's own spellings must not be folded into other codes.
    code = lang if lang in ("yue", "jw", "no", "tl") else base_language(lang)
    return _WHISPERS_CODES.get(code, code)


def knows_well(lang: str) -> bool:
    return whisper_code(lang) in _WELL_KNOWN.split()


def whisper_languages(pretrained: Pretrained) -> list[str]:
    rules = whisper_rules(pretrained)
    return [token.strip("<|>") for token in rules["lang_to_id"]] if rules["is_multilingual"] else ["en"]


def whisper_rules(pretrained: Pretrained) -> dict[str, Any]:
    """What generation has to know of languages and tasks. Older fine-tunes have it only in their tokenizer."""
    stored = _optional_json(pretrained.weights / "generation_config.json")
    names = ["is_multilingual", "no_timestamps_token_id"]
    names += ["lang_to_id", "task_to_id"] if stored.get("is_multilingual") else []
    if all(stored.get(name) is not None for name in names):
        return {name: stored[name] for name in names}
    ids = _added_tokens(pretrained.tokenizer)
    languages = {token: id for token, id in ids.items() if re.fullmatch(r"<\|[a-z]{2,3}\|>", token)}
    rules: dict[str, Any] = {"is_multilingual": False, "no_timestamps_token_id": ids.get("<|notimestamps|>")}
    if languages and pretrained.read_config().get("vocab_size") != _ENGLISH_ONLY_TOKENS:
        tasks = {task: ids.get(f"<|{task}|>") for task in ("transcribe", "translate")}
        rules |= {"is_multilingual": True, "lang_to_id": languages, "task_to_id": tasks}
    return rules


def whisper_own_language(pretrained: Pretrained) -> str | None:
    """Return the language that a fine-tuned Whisper was set to write, as a code or an English name such as `czech`."""
    generation = _optional_json(pretrained.weights / "generation_config.json")
    tokens = {id: token for token, id in whisper_rules(pretrained).get("lang_to_id", {}).items()}
    forced = dict(generation.get("forced_decoder_ids") or pretrained.read_config().get("forced_decoder_ids") or [])
    named = _optional_json(pretrained.tokenizer / "tokenizer_config.json").get("language")
    # Fine-tuning scripts often set only the tokenizer, and leave the published model's forced English.
    language = generation.get("language") or named or tokens.get(forced.get(1))
    return language.strip("<|>").lower() if isinstance(language, str) else None


def _added_tokens(folder: Path) -> dict[str, int]:
    """Different versions of transformers wrote them to different files."""
    ids = _optional_json(folder / "added_tokens.json")
    listed = _optional_json(folder / "tokenizer_config.json").get("added_tokens_decoder", {})
    ids |= {token["content"]: int(id) for id, token in listed.items()}
    whole = _optional_json(folder / "tokenizer.json").get("added_tokens", [])
    return ids | {token["content"]: token["id"] for token in whole}


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}
