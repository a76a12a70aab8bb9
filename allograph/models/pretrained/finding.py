"""Find a pretrained model's files, on the Hub or in a folder, and name exactly which version they are."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.storage import digest, file_digest, locate, read_json, record_commit, recorded_commit
from allograph.models.folder import is_probe
from allograph.models.pretrained import omnilingual
from allograph.settings.train import TrainSettings
from allograph.text.languages import base_language, subtags

PINNED = {
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "openai/whisper-large-v3-turbo": "41f01f3fe87f28c78e2fbf8b568835947dd65ed9",
    "facebook/wav2vec2-large-xlsr-53": "c3f9d884181a224a6ac87bf8885c84d1cff3384f",
    "facebook/wav2vec2-base-960h": "22aad52d435eb6dbaf354bdad9b0da84ce7d6156",
    "facebook/w2v-bert-2.0": "da985ba0987f70aaeb84a80f2851cfac8c697a7b",
}

_SMALL_FILES = ["config.json", "*_config.json", "vocab.json", "tokenizer.json", "*_tokens*.json", "merges.txt"]
_SMALL_FILES += ["normalizer.json"]
# These change no output. The second is the record of a model that allograph pushed.
_RECORDS = ["README.md", "trained-on.json"]
# In order of preference. XLSR-53 and XLS-R are published in the second form only.
_WEIGHT_FILES = [
    ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"],
]
# A path that starts in one of these is no Hub id, whether or not it exists.
_OWN_FOLDERS = ("data", "models", "recordings")
_LFS_POINTER = b"version https://git-lfs"
_CHINESE_FORMS = {"hans": "simplified", "hant": "traditional"}
# MMS names one language of a macrolanguage, or the macrolanguage, where CLDR's aliases do not join the two.
_SAME_LANGUAGE = {"tl": "fil", "no": "nb", "zlm": "ms", "pbt": "ps", "fuv": "ff"}


@dataclass(frozen=True)
class Pretrained:
    name: str
    revision: str
    """The Hub commit, or a digest of a local folder's files."""
    key: str
    """Names all that decides the model's output, parts borrowed from other models included."""
    weights: Path
    config: Path
    tokenizer: Path
    feature_extractor: Path
    adapter_code: str | None = None
    """For MMS, the run's language, where the model has it."""
    adapter: Path | None = None
    """That language's own weights, which replace some of the others."""

    @classmethod
    def of_folder(cls, folder: Path, name: str = "", revision: str = "") -> "Pretrained":
        return cls(name or str(folder), revision, revision, folder, folder, folder, folder)

    @property
    def is_omnilingual(self) -> bool:
        return read_json(self.config / "config.json").get("model_type") in omnilingual.MODEL_TYPES

    def read_config(self) -> dict[str, Any]:
        config = read_json(self.config / "config.json")
        if config.get("model_type") in omnilingual.MODEL_TYPES:
            config = omnilingual.wav2vec2_config(config)
        elif config.get("model_type") == "omniasr":
            raise UserError(f'"{self.name}" is an Omnilingual LLM model. Use one of the CTC models, `omniasr-ctc-*`.')
        for names in (("model_type",), ("hidden_size", "d_model"), ("num_hidden_layers", "encoder_layers")):
            if not any(isinstance(config.get(name), str | int) for name in names):
                raise UserError(
                    f'The config.json of "{self.name}" has no {" or ".join(names)}, so it describes no speech model. '
                    "Copy it again from where the model came from, or name that model in train.config_from."
                )
        return config

    def licence(self) -> str | None:
        card = self.weights / "README.md"
        text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
        found = re.search(r"^license:[\s\-\"']*([\w.-]+)", text, re.MULTILINE)
        return found[1] if found else None


def find_pretrained(
    model: str, settings: TrainSettings, revision: str | None = None, lang: str | None = None
) -> Pretrained:
    """Download the model if need be. `revision` is the one that an earlier stage resolved. `lang` picks an adapter."""
    folder, name, revision = _locate(model, "model", True, revision)
    pretrained = Pretrained.of_folder(folder, name, revision)
    for part in ("config", "tokenizer", "feature_extractor"):
        if source := getattr(settings, f"{part}_from"):
            other, _, other_revision = _locate(source, f"train.{part}_from", False)
            changes: dict[str, Any] = {part: other, "key": digest(pretrained.key, part, other_revision)}
            pretrained = replace(pretrained, **changes)
    if not (pretrained.config / "config.json").is_file():
        raise UserError(f'model "{model}" has no config.json. Name a transformers model, or set train.config_from.')
    if not any(
        (pretrained.feature_extractor / f"{kind}_config.json").is_file() for kind in ("preprocessor", "processor")
    ):
        raise UserError(
            f'model "{model}" has no preprocessor_config.json. Name a speech model, or set '
            "train.feature_extractor_from to a model of the same kind."
        )
    pretrained.read_config()
    return _with_adapter(pretrained, lang) if lang else pretrained


def mms_vocabularies(folder: Path) -> dict[str, dict[str, int]]:
    """MMS has a vocabulary and an adapter for each language, under codes such as `ces` and `srp-script_latin`.

    Any other model has none.
    """
    found = read_json(folder / "vocab.json") if (folder / "vocab.json").is_file() else {}
    return found if all(isinstance(entry, dict) for entry in found.values()) else {}


def default_adapter(folder: Path) -> str:
    """The language whose adapter and output layer are in the model's main weights."""
    path, codes = folder / "tokenizer_config.json", list(mms_vocabularies(folder))
    named = read_json(path).get("target_lang") if path.is_file() else None
    return next(code for code in (named, "eng", *codes) if code in codes)


def adapter_for(lang: str, codes: Iterable[str]) -> str | None:
    """Where a language has several, the one in the script that `lang` names, or else in its usual script."""
    fitting = [code for code in codes if _language(code.partition("-")[0]) == _language(lang)]
    if len(fitting) < 2:
        return next(iter(fitting), None)
    from babel.core import get_global
    from fontTools.unicodedata import script_name

    own, *rest = subtags(lang)
    usual = get_global("likely_subtags").get(base_language(lang), "")
    script = next((tag for tag in [*rest, *subtags(usual)] if len(tag) == 4), "")
    wanted = {*rest, _CHINESE_FORMS.get(script) or script_name(script.title(), "").lower()}
    return max(fitting, key=lambda code: (subtags(code)[0] == own, len(wanted & set(subtags(code))), -len(code)))


def _language(code: str) -> str:
    language = base_language(code)
    return _SAME_LANGUAGE.get(language, language)


def _with_adapter(pretrained: Pretrained, lang: str) -> Pretrained:
    codes = mms_vocabularies(pretrained.tokenizer)
    if not codes or not pretrained.read_config().get("adapter_attn_dim"):
        return pretrained
    default, code = default_adapter(pretrained.tokenizer), adapter_for(lang, codes)
    if code is None:
        say(f'{pretrained.name} has no adapter for "{lang}", so it keeps that of "{default}".')
        return pretrained
    if code == default:
        return replace(pretrained, adapter_code=code)
    names = [f"adapter.{code}.safetensors", f"adapter.{code}.bin"]

    def adapter(folder: Path) -> Path | None:
        return next((folder / name for name in names if (folder / name).is_file()), None)

    if is_commit(pretrained.revision):
        place = f'model "{pretrained.name}"'
        download(pretrained.name, pretrained.revision, place, [[name] for name in names], lambda at: bool(adapter(at)))
    if not (path := adapter(pretrained.weights)):
        raise UserError(f'model "{pretrained.name}" lists "{code}", but has no {names[0]}. Copy that file into it.')
    _refuse_pointers([path], f'model "{pretrained.name}"')
    return replace(pretrained, adapter_code=code, adapter=path, key=digest(pretrained.key, file_digest(path)))


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


def _weights(folder: Path) -> list[Path]:
    """The weight files, or none if a shard that their index lists is missing."""
    for whole, shards, index in _WEIGHT_FILES:
        if (folder / whole).is_file():
            return [folder / whole]
        if (folder / index).is_file():
            listed = set(read_json(folder / index).get("weight_map", {}).values())
            return _matching(folder, [shards]) if listed and all((folder / name).is_file() for name in listed) else []
    return []


def _locate(source: str, setting: str, weights: bool, revision: str | None = None) -> tuple[Path, str, str]:
    """The folder, name and revision."""
    folder, place = locate(source), f'{setting} "{source}"'
    if folder.is_dir():
        # The name goes into metrics and the model card, which must not show a user's home.
        name = folder.resolve().name if Path(source).is_absolute() or source.startswith(("~", "..")) else source
        return folder, name, _folder_digest(folder, place, weights)
    name, _, asked = source.partition("@")
    if name.partition("/")[0] in _OWN_FOLDERS:
        cleared = " DVC clears data/model before training, so copy a model to models/ first."
        raise UserError(f"{place} is not a folder here. Check the path.{cleared if name.startswith('data/') else ''}")
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise UserError(f"{place} is neither a folder nor a Hub id like openai/whisper-base. Check it.")

    def complete(found: Path) -> bool:
        # The cache may hold only a part of the files, from another program's download.
        described = _matching(found, ["*processor_config.json"])
        return bool(described and (_weights(found) or not weights))

    choices = [_SMALL_FILES + _RECORDS + patterns for patterns in _WEIGHT_FILES] if weights else [_SMALL_FILES]
    branch = revision or asked or PINNED.get(name)
    found = download(name, recorded_commit(name, branch) or branch, f'{setting} "{name}"', choices, complete)
    if weights and not _weights(found):
        raise UserError(f"{place} has no PyTorch weights. Name a transformers model.")
    record_commit(name, branch, found.name)
    return found, name, found.name


def _folder_digest(folder: Path, place: str, weights: bool) -> str:
    if weights and is_probe(folder):
        raise UserError(f"{place} is a probe of allograph's. To train it further, name it in train.start_from instead.")
    if weights and not _weights(folder):
        raise UserError(
            f"{place} has no model.safetensors or pytorch_model.bin, or lacks a shard. Name a folder that "
            "`save_pretrained` or train.method: full wrote."
        )
    files = _matching(folder, _SMALL_FILES) + (_weights(folder) if weights else [])
    _refuse_pointers(files, place)
    return digest([(file.name, file_digest(file)) for file in files])


def _refuse_pointers(files: list[Path], place: str) -> None:
    for path in files:
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise UserError(
                    f"{place}: {path.name} is only a Git LFS pointer to the real file. Install git-lfs and run "
                    "`git lfs pull` in that folder, or name the model by its Hub id."
                )


def download(
    name: str, revision: str | None, place: str, choices: Sequence[list[str]], complete: Callable[[Path], bool]
) -> Path:
    """Fetch one choice of files after another until the folder is `complete`. `place` begins any message."""
    from huggingface_hub import errors, snapshot_download, utils

    def fetch(offline: bool) -> Iterator[Path]:
        for patterns in choices:
            with contextlib.suppress(OSError) if offline else contextlib.nullcontext():
                yield Path(
                    snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=offline)
                )

    cached = next(filter(complete, fetch(offline=True)), None)
    # A commit never changes, so a copy of it needs no network.
    if cached and is_commit(revision or ""):
        return cached
    if not cached:
        say(f"Downloading {name} from the Hugging Face Hub")
    if cached or not sys.stderr.isatty():
        utils.disable_progress_bars()
    try:
        for folder in fetch(offline=False):
            if complete(folder):
                break
        return folder
    except errors.GatedRepoError:
        raise UserError(f"{place} is gated. Accept its terms on huggingface.co, then set HF_TOKEN.") from None
    except errors.RevisionNotFoundError:
        raise UserError(f'{place} has no revision "{revision}". Use a branch, tag or commit that it has.') from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise UserError(f"{place} is neither a folder nor on the Hub. Check it; if private, set HF_TOKEN.") from None
    except Exception as error:
        if getattr(error, "errno", None) or isinstance(error, UserError):
            raise
        cause = str(error).partition("\n")[0]
        raise UserError(
            f"{place} is not a folder here and could not be downloaded ({cause}). Check the "
            "name, the network and HF_TOKEN, or download it elsewhere and give its folder."
        ) from None


def is_commit(revision: str) -> bool:
    return bool(re.fullmatch(r"[0-9a-f]{40}", revision))
