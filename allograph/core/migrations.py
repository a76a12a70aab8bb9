"""Bring what earlier releases stored up to today's format."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from allograph.core.console import warn
from allograph.core.stages import Paths
from allograph.core.storage import read_yaml

_SECOND_LANGUAGE_MODEL = "the saved model's own language model is the only one. `train.lm_text` gives it more text"

# For each setting that is gone: the values that asked for nothing, and what does its job now.
REMOVED_SETTINGS: dict[str, tuple[tuple[object, ...], str]] = {
    "evaluate.lm_order": ((0, 6), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_text": (("corpora/extra-text.txt",), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_weight": ((0.4,), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_bonus": ((0.25,), _SECOND_LANGUAGE_MODEL),
    "evaluate.lm_beams": ((16,), _SECOND_LANGUAGE_MODEL),
}

# A default of 476fa50 that an upgrade replaces by today's, since it put transcripts in git.
FIRST_RELEASE_DEFAULTS: dict[str, object] = {"report.transcripts": True}


def current_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The values of a params.yaml or a study card, without the settings that are gone."""
    current = dict(settings)
    for key, (usual, successor) in REMOVED_SETTINGS.items():
        section, name = key.split(".")
        if isinstance(values := current.get(section), Mapping) and name in values:
            current[section] = {other: value for other, value in values.items() if other != name}
            if values[name] not in usual:
                warn(f"{key} is no longer a setting, since {successor}. Remove the line.")
    return current


def is_earlier_declaration(path: str) -> bool:
    """Whether an earlier dvc.yaml had this among a stage's dependencies or outputs, as opposed to a user adding it."""
    is_folder = Path(path) in vars(Paths()).values()
    return is_folder or path in ("allograph.version", "${corpus}", "${evaluate.lm_text}")


def remove_superseded_outputs(stage: str) -> None:
    """Earlier releases declared whole folders. Delete what DVC stored of one, since no stage would ever replace it."""
    locked = read_yaml(Path("dvc.lock")).get("stages", {}) if Path("dvc.lock").is_file() else {}
    for output in locked.get(stage, {}).get("outs", []):
        folder, md5 = Path(output["path"]), str(output.get("md5"))
        listing = Path(".dvc/cache/files/md5", md5[:2], md5[2:])
        if not is_earlier_declaration(output["path"]) or not md5.endswith(".dir") or not listing.is_file():
            continue
        for entry in json.loads(listing.read_bytes()):
            path = folder / entry["relpath"]
            with suppress(OSError):
                with path.open("rb") as file:
                    found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
                if found == entry["md5"]:
                    path.unlink()
                    if path.parent != folder:
                        path.parent.rmdir()
