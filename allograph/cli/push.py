"""`allograph push`: upload a trained model to the Hugging Face Hub. Nothing else in allograph uploads anything."""

import argparse
import json
import re
from itertools import starmap
from pathlib import Path

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.models.card import without_paths
from allograph.models.config import CONFIG, FORMAT, read_config

# What a saved model of any method may consist of. Other files in a repository are its owner's.
_MODEL_FILES = re.compile(
    r"(encoder|untrained|lm-[^/]*)/.*|[^/]*\.safetensors(\.index\.json)?|merges\.txt|chat_template\.jinja"
    r"|(probe|lm[^/]*|trained[-_]on|vocab|tokenizer|normalizer|added_tokens|special_tokens_map|(\w+_)?config)\.json"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a trained model's folder, such as data/model")
    parser.add_argument("repository", help="where to put it, as OWNER/NAME")
    parser.add_argument("--public", action="store_true", help="let anyone see it (default: private)")


def run(arguments: argparse.Namespace) -> int:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

    folder, name = arguments.model, arguments.repository
    read_config(folder)
    if not get_token():
        raise UserError("Pushing needs a Hub token that may write. Set HF_TOKEN, or run `hf auth login`.")
    files = _uploads(folder)
    if arguments.public and "lm.json" in files:
        warn(f"{folder / 'lm.json'} goes public with the model, and much of the training text can be read from it.")

    hub = HfApi()
    try:
        name = hub.create_repo(name, private=not arguments.public, exist_ok=True).repo_id
        info = hub.model_info(name)
        if not info.private and not arguments.public:
            raise UserError(f"{name} already exists and is public. Add --public to push to it, or use a new name.")
        operations: list[CommitOperationAdd | CommitOperationDelete] = [*starmap(CommitOperationAdd, files.items())]
        there = {file.rfilename for file in info.siblings or []}
        stale = sorted(filter(_MODEL_FILES.fullmatch, there - files.keys()))
        if CONFIG in there:
            operations += map(CommitOperationDelete, stale)
        elif stale:
            warn(f"{name} keeps files of a model that allograph did not push: {', '.join(stale)}. Delete them there.")
        hub.create_commit(name, operations, commit_message="Upload a model trained with allograph")
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"Could not push to {name}: {' '.join(str(error).split())}\n"
            "Check the name, the network, and that the token may write there. Running this again is safe."
        ) from None
    say(f"Pushed {folder} to {hub.endpoint}/{name} ({'private' if info.private else 'public'}).")
    return 0


def _uploads(folder: Path) -> dict[str, Path | bytes]:
    paths = {path.relative_to(folder).as_posix(): path for path in sorted(folder.rglob("*")) if path.is_file()}
    # The evaluate stage's card adds the test scores. It belongs to this model if it starts with the model's own.
    scored = folder.resolve().parent / "eval" / "model-card.md"
    if "README.md" in paths and scored.is_file() and scored.read_bytes().startswith(paths["README.md"].read_bytes()):
        paths["README.md"] = scored
    shown = {"format": FORMAT, **without_paths(read_config(folder)).to_json()}
    config = json.dumps(shown, ensure_ascii=False, indent=2)
    return {**paths, CONFIG: f"{config}\n".encode()}
