"""Find a pretrained model's files, on the Hub or in a folder, and name exactly which version they are."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from allograph.core.console import say
from allograph.core.errors import UserError
from allograph.core.places import locate
from allograph.core.storage import digest, file_digest, read_json
from allograph.models.pretrained import mms
from allograph.models.pretrained.hub import download, is_commit
from allograph.settings.train import TrainSettings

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
_SMALL_FILES += ["normalizer.json", "README.md"]
# In order of preference. XLSR-53 and XLS-R are published in the second form only.
_WEIGHT_FILES = [
    ["model.safetensors", "model-*.safetensors", "model.safetensors.index.json"],
    ["pytorch_model.bin", "pytorch_model-*.bin", "pytorch_model.bin.index.json"],
]
# A path that starts in one of these is no Hub id, whether or not it exists.
_OWN_FOLDERS = ("data", "models", "recordings")
_LFS_POINTER = b"version https://git-lfs"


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

    def read_config(self) -> dict[str, Any]:
        config = read_json(self.config / "config.json")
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


def _with_adapter(pretrained: Pretrained, lang: str) -> Pretrained:
    codes = mms.vocabularies(pretrained.tokenizer)
    if not codes or not pretrained.read_config().get("adapter_attn_dim"):
        return pretrained
    default, code = mms.default_code(pretrained.tokenizer), mms.code_for(lang, codes)
    if code is None:
        say(f'{pretrained.name} has no adapter for "{lang}", so it keeps that of "{default}".')
        return pretrained
    if code == default:
        return replace(pretrained, adapter_code=code)
    names = mms.adapter_files(code)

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

    choices = [_SMALL_FILES + patterns for patterns in _WEIGHT_FILES] if weights else [_SMALL_FILES]
    found = download(name, revision or asked or PINNED.get(name), f'{setting} "{name}"', choices, complete)
    if weights and not _weights(found):
        raise UserError(f"{place} has no PyTorch weights. Name a transformers model.")
    return found, name, found.name


def _folder_digest(folder: Path, place: str, weights: bool) -> str:
    if weights and (folder / "probe.json").is_file():
        raise UserError(f"{place} is a probe of allograph's. To train it further, name it in train.start_from instead.")
    if weights and not _weights(folder):
        raise UserError(
            f"{place} has no model.safetensors or pytorch_model.bin, or lacks a shard. Name a folder that "
            "`save_pretrained` or train.method: full wrote."
        )
    files = _matching(folder, _SMALL_FILES[:-1]) + (_weights(folder) if weights else [])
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
