"""`allograph push`: upload a trained model to the Hugging Face Hub. Nothing else in allograph uploads anything."""

import argparse
import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import starmap
from pathlib import Path
from typing import Any

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.storage import read_json
from allograph.models.card import with_scores, without_language_model, without_paths
from allograph.models.config import FORMAT, read_config
from allograph.models.folder import (
    CARD,
    CONFIG,
    EARLIER_FILES,
    LANGUAGE_MODEL_FILES,
    MODEL_FILES,
    TUNED_DECODER,
    model_files,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a trained model's folder, such as data/model")
    parser.add_argument("repository", help="where to put it, as OWNER/NAME")
    parser.add_argument("--public", action="store_true", help="let anyone see it (default: private)")
    parser.add_argument(
        "--with-language-model",
        action="store_true",
        help="with --public, upload the language model too, from which much of the training text can be read",
    )


def run(arguments: argparse.Namespace) -> int:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token

    folder, name = arguments.model, arguments.repository
    read_config(folder)
    if not get_token():
        raise UserError("Pushing needs a Hub token that may write. Set HF_TOKEN, or run `hf auth login`.")
    withheld = arguments.public and not arguments.with_language_model and "lm.json" in model_files(folder)
    files = _uploads(folder, withheld)

    hub = HfApi()
    try:
        name = hub.create_repo(name, private=not arguments.public, exist_ok=True).repo_id
        info = hub.model_info(name)
        if not info.private and not arguments.public:
            raise UserError(f"{name} already exists and is public. Add --public to push to it, or use a new name.")
        operations: list[CommitOperationAdd | CommitOperationDelete] = [*starmap(CommitOperationAdd, files.items())]
        there = {file.rfilename for file in info.siblings or []}
        # Any other file in a repository is its owner's.
        ours = (*MODEL_FILES, *EARLIER_FILES)
        stale = sorted(file for file in there - files.keys() - {CARD} if any(fnmatchcase(file, one) for one in ours))
        if CONFIG in there:
            operations += map(CommitOperationDelete, stale)
        elif stale:
            warn(f"{name} keeps files of a model that allograph did not push: {', '.join(stale)}. Delete them there.")
        hub.create_commit(name, operations, commit_message="Upload a model trained with allograph")
        _verify(name, files, hub.model_info(name, files_metadata=True).siblings or [])
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"Could not push to {name}: {' '.join(str(error).split())}\n"
            "Check the name, the network, and that the token may write there. Running this again is safe."
        ) from None
    say(f"Pushed {folder} to {hub.endpoint}/{name} ({'private' if info.private else 'public'}).")
    if withheld:
        say(
            "Its language model was left out, since much of the training text can be read from it. The copy decodes "
            "greedily, and its card says so. To publish that text too, add --with-language-model."
        )
    if withheld and "lm.json" in there:
        warn(f"The history of {name} still holds an earlier lm.json. To be rid of it, delete the repository.")
    return 0


def _uploads(folder: Path, without_lm: bool) -> dict[str, Path | bytes]:
    """Return the model's own files, with a configuration and a card that are true of exactly those."""
    # A tuned decoder has learnt much of the text by heart too.
    left_out = (*LANGUAGE_MODEL_FILES, TUNED_DECODER) if without_lm else ()
    files: dict[str, Path | bytes] = {name: folder / name for name in model_files(folder) if name not in left_out}
    config = without_paths(read_config(folder))
    if without_lm:
        # The calibration of confidences was fitted to the language model's scores.
        config = replace(config, decoder=None, other_decoders={}, calibration={})
    # The format's number also tells which files make up the model, so an earlier one keeps its own.
    stored = {"format": min(read_json(folder / CONFIG)["format"], FORMAT), **config.to_json()}
    files[CONFIG] = (json.dumps(stored, ensure_ascii=False, indent=2) + "\n").encode()
    if CARD in files:
        own = (folder / CARD).read_text(encoding="utf-8")
        card = without_language_model(own) if without_lm else own
        # The evaluate stage's scores are this model's if its card starts with the model's own.
        scored, metrics = (folder.resolve().parent / "eval" / name for name in ("model-card.md", "metrics.json"))
        if scored.is_file() and metrics.is_file() and scored.read_text(encoding="utf-8").startswith(own):
            card = with_scores(card, read_json(metrics, version=1), greedy=without_lm)
        files[CARD] = card.encode()
    return files


def _verify(repository: str, files: Mapping[str, Path | bytes], listed: list[Any]) -> None:
    """The Hub passes over any file that the repository's .gitignore names, and reports no error."""
    there = {file.rfilename: file for file in listed}
    if wrong := [name for name, content in files.items() if name not in there or not _same(content, there[name])]:
        raise UserError(
            f"{repository} lacks {len(wrong)} of the model's {len(files)} files after the upload, or has them changed, "
            f"such as {wrong[0]}. If it has a .gitignore, delete that. Then push again."
        )


def _same(content: Path | bytes, remote: Any) -> bool:
    """Compare by the SHA-256 that the Hub keeps of a large file, or by git's id of a small one."""
    if remote.lfs and isinstance(content, Path):
        with content.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == remote.lfs.sha256
    if remote.lfs or not remote.blob_id:
        return remote.size in (None, content.stat().st_size if isinstance(content, Path) else len(content))
    data = content.read_bytes() if isinstance(content, Path) else content
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest() == remote.blob_id
