"""The files of a saved model's folder, which may hold a user's own files too."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.stages import MODEL_FILES, NETWORK_FILES
from allograph.core.storage import digest, file_digest, read_json

CONFIG = "allograph.json"
CARD = "README.md"
BASE = "base"
"""The subfolder with the published model: a probe's encoder, or what transcribes if training made it worse."""
LANGUAGE_MODEL_FILES = ("lm.json", "lm.safetensors")
TUNED_DECODER = "decoder.safetensors"

_EARLIER_NETWORK = (
    *NETWORK_FILES,
    *("added_tokens.json", "special_tokens_map.json", "merges.txt", "normalizer.json"),
    *("model-*.safetensors", "model.safetensors.index.json"),
)
EARLIER_FILES = (
    *(CONFIG, CARD, "trained-on.json", *LANGUAGE_MODEL_FILES, "probe.json", "head.safetensors", "top.safetensors"),
    *(f"{place}{name}" for place in ("", "encoder/", "untrained/") for name in _EARLIER_NETWORK),
)
"""Patterns for the files of formats 1 and 2."""


def _placeholder(name: str) -> bytes:
    """Return the least that transformers will pass over. DVC would warn of an empty file."""
    if name.endswith("tokenizer.json"):
        return b'{"added_tokens": []}\n'
    return b"{}\n" if name.endswith(".json") else b"\n"


def has_content(path: Path) -> bool:
    """Whether a file exists, and is no placeholder."""
    empty = _placeholder(path.name)
    return path.is_file() and not (path.stat().st_size == len(empty) and path.read_bytes() == empty)


def model_files(folder: Path) -> list[str]:
    """Return the names of the files that make up a model of any format, without placeholders."""
    patterns = MODEL_FILES if read_json(folder / CONFIG).get("format", 0) >= 3 else EARLIER_FILES
    found = sorted(path for pattern in patterns for path in folder.glob(pattern) if has_content(path))
    return [path.relative_to(folder).as_posix() for path in found]


def model_digest(folder: Path) -> str:
    """Name all that decides what a saved model writes."""
    return digest([(name, file_digest(folder / name)) for name in model_files(folder) if name != CARD])


def is_probe(folder: Path) -> bool:
    """A probe's config.json names no model type, so that transformers refuses it. Formats 1 and 2 have probe.json."""
    if (folder / "config.json").is_file():
        return {"head", "encoder"} <= read_json(folder / "config.json").keys()
    return (folder / "probe.json").is_file()


@contextmanager
def writing_model(folder: Path) -> Iterator[Path]:
    """Give an empty folder to save into. Its files then replace the model's in `folder`, and nothing else there."""
    if not (folder / CONFIG).is_file() and any(has_content(folder / name) for name in MODEL_FILES):
        raise UserError(f"{folder} holds a model or a README.md that is not allograph's. Move it, or name another.")
    scratch = folder.resolve().with_name(f".{folder.resolve().name}.saving")
    shutil.rmtree(scratch, ignore_errors=True)
    (scratch / BASE).mkdir(parents=True)
    try:
        yield scratch
        (folder / BASE).mkdir(parents=True, exist_ok=True)
        for name in MODEL_FILES:
            if not (scratch / name).is_file():
                (scratch / name).write_bytes(_placeholder(name))
            shutil.move(scratch / name, folder / name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def copy_model(model: Path, target: Path) -> None:
    """The copy appears whole or not at all. What a killed run left of one goes with the next."""
    scratch = target.parent / ".keeping"
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir(parents=True)
        # Its language model holds the corpus's words, and not every repository ignores this folder.
        (scratch / ".gitignore").write_bytes(b"*\n")
        for name in model_files(model):
            (scratch / name).parent.mkdir(exist_ok=True)
            # DVC's own copy may be read-only, or a link into its cache.
            shutil.copyfile(model / name, scratch / name)
        scratch.rename(target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
