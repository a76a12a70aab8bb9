"""Fetch a model's files from the Hugging Face Hub."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from allograph.core.console import say
from allograph.core.errors import UserError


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
