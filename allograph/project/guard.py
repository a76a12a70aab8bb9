"""DVC deletes a stage's outputs before it runs the stage. Stop it while anything of the user's lies there."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from allograph.core.errors import UserError
from allograph.core.outputs import last_run
from allograph.core.stages import STAGES
from allograph.core.storage import read_json
from allograph.core.yaml12 import read_yaml
from allograph.corpus.reading.files import is_audio

_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini"}
_REPORTS = Path("reports")
_USUAL_CACHE, _OBJECTS = Path(".dvc/cache"), Path("files/md5")
_MOST_NAMED = 8


class _Locked(NamedTuple):
    md5: str
    files: int | None
    """None unless it is a folder."""


def refuse_inputs_among_outputs(inputs: dict[str, list[Path]], outputs: dict[str, list[Path]]) -> None:
    """`inputs` are by setting."""
    for stage in STAGES:
        for output in outputs.get(stage, []):
            for setting, paths in inputs.items():
                if any(Path(os.path.realpath(path)).is_relative_to(output.resolve()) for path in paths):
                    way_out = f"Move it to recordings/, and point {setting} there."
                    if stage == "train" and setting not in ("corpus", "train.noise"):
                        way_out = f"Copy it with `allograph keep NAME`, then use -S {setting}=models/NAME."
                    cause = f"{setting} points into {output.as_posix()}, which DVC deletes before it runs {stage}."
                    raise UserError(f"{cause} {way_out}")


def refuse_foreign_files(outputs: dict[str, list[Path]]) -> None:
    locked = _locked_outputs()
    foreign = [
        path
        for stage in STAGES
        for output in outputs.get(stage, [])
        for path in _foreign(stage, output, locked.get(output))
    ]
    if foreign:
        names = [f"  {path.as_posix()}" for path in foreign[:_MOST_NAMED]]
        if len(foreign) > _MOST_NAMED:
            names.append(f"  and {len(foreign) - _MOST_NAMED:,} more")
        raise UserError(
            "DVC deletes a stage's outputs before it runs the stage, and no stage is known to have written these:\n"
            + "\n".join(names)
            + "\nMove them elsewhere (recordings/ is for your own material, and git ignores it), or delete them if an "
            "earlier run left them. Then run the same command again."
        )


def _locked_outputs() -> dict[Path, _Locked]:
    stages = read_yaml(Path("dvc.lock")).get("stages", {}) if Path("dvc.lock").is_file() else {}
    outputs = [output for stage in stages.values() for output in stage.get("outs", [])]
    return {Path(output["path"]): _Locked(str(output.get("md5")), output.get("nfiles")) for output in outputs}


def _foreign(stage: str, output: Path, locked: _Locked | None) -> list[Path]:
    """Each test is for what the cheaper ones before it left in doubt."""
    times = last_run(stage)
    if output.is_file():
        is_ours = (locked and locked.files is None) or _is_of_our_report(output) or _changed_during(times, output)
        return [] if is_ours else [output]
    names = _names_under(output)
    listed = set(_listing(_in_cache(locked.md5))) if names and locked else set()
    doubtful = names - listed if names >= listed else set(names)
    for name in list(doubtful):
        # The user may add a recording while a stage runs, and only download writes any.
        is_new = (stage == "download" or not is_audio(name)) and _changed_during(times, output / name)
        if is_new or _is_of_our_report(output / name):
            doubtful.remove(name)
    if doubtful:
        doubtful -= _stored_by_dvc(output, doubtful)
    if doubtful and locked and locked.files == len(names) and _folder_hash(output, names) == locked.md5:
        return []
    return [output / name for name in sorted(doubtful)]


def _names_under(folder: Path) -> set[str]:
    names: set[str] = set()
    for parent, _, files in os.walk(folder):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        names.update(prefix + name for name in files if name not in _LEFT_BY_FILE_MANAGERS)
    return names


def _changed_during(times: tuple[float, float] | None, path: Path) -> bool:
    """DVC has no record of a stage that failed, was killed or was run by hand."""
    status = path.lstat()
    # Copying or moving a file can keep its mtime, but not its ctime.
    return times is not None and times[0] <= max(status.st_mtime, status.st_ctime) <= times[1]


def _is_of_our_report(path: Path) -> bool:
    """git brings these to a clone, and DVC's cache never holds them."""
    with suppress(UserError, OSError):
        if path.parent == _REPORTS:
            return "lang" in read_json(_REPORTS / "metrics.json", version=1)
        if path.parent.parent == _REPORTS:
            link = f"]({path.parent.name}/{path.name})"
            return _is_of_our_report(path.parent) and os.fsencode(link) in (_REPORTS / "report.md").read_bytes()
    return False


def _stored_by_dvc(folder: Path, names: set[str]) -> set[str]:
    """Those that some earlier run stored under the same name. The outputs may be another commit's."""
    hashes: dict[str, str] = {}
    stored: set[str] = set()
    for listing in _all_listings():
        for name in (names - stored) & listing.keys():
            if name not in hashes:
                hashes[name] = _md5(folder / name)
            if hashes[name] == listing[name]:
                stored.add(name)
        if stored == names:
            break
    return stored


def _all_listings() -> Iterator[dict[str, str]]:
    files = _dvc_cache().glob("*/*.dir")
    return map(_listing, sorted(files, key=lambda file: -file.stat().st_mtime))


def _listing(file: Path) -> dict[str, str]:
    """The hash of each file of a folder that DVC has stored."""
    try:
        return {entry["relpath"]: entry["md5"] for entry in json.loads(file.read_bytes())}
    except (OSError, ValueError, KeyError):
        return {}


def _in_cache(md5: str) -> Path:
    usual = _USUAL_CACHE / _OBJECTS / md5[:2] / md5[2:]
    # Asking DVC takes longer than all the rest.
    return usual if usual.is_file() else _dvc_cache() / md5[:2] / md5[2:]


def _dvc_cache() -> Path:
    from dvc.config import Config

    return Path(Config(".dvc", validate=False).get("cache", {}).get("dir") or _USUAL_CACHE) / _OBJECTS


def _folder_hash(folder: Path, names: set[str]) -> str:
    """As dvc.lock has it, for where the cache is gone."""
    entries = [{"md5": _md5(folder / name), "relpath": name} for name in sorted(names)]
    return hashlib.md5(json.dumps(entries).encode(), usedforsecurity=False).hexdigest() + ".dir"


def _md5(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
