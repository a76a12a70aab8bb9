"""Bring a repository that an earlier `init` made up to this version, and keep what the user has changed."""

import difflib
import itertools
import os
import re
from collections.abc import Callable
from pathlib import Path

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.migrations import FIRST_RELEASE_DEFAULTS, is_earlier_declaration
from allograph.core.stages import LOCAL_STATE
from allograph.core.storage import editable_yaml, read_json, read_yaml, write_bytes, yaml_text
from allograph.project.git import git, local_rules, media_rules
from allograph.project.repository import (
    RECORD,
    lock_outputs,
    make_safe,
    recorded_digest,
    repository_files,
    write_record,
)
from allograph.settings.params import completed_params, with_settings

# The first release kept no record of what it wrote.
_FIRST_RECORD = Path(__file__).with_name("first_release.json")
_BACKUPS = LOCAL_STATE / "before-upgrade"
_EXTRA_TEXT = "corpora/extra-text.txt"


def upgrade_repository(folder: Path) -> bool:
    """Stage the changes in git, and return whether there are any. Differences go to standard output.

    The record is written last, so the same call finishes an upgrade that was killed.
    """
    if not any((folder / name).is_file() for name in (RECORD, "allograph.version", "stages/download.py")):
        raise UserError(f"{folder.absolute()} is not a repository that `allograph init` made. Run this in one.")
    if (folder / "allograph/__init__.py").is_file():
        raise UserError(f"{folder.absolute()} is a clone of allograph itself. Update it with `git pull`.")
    is_first_release = not (folder / RECORD).is_file()
    written = read_json(_FIRST_RECORD if is_first_release else folder / RECORD, version=1)["files"]
    files = repository_files(folder)
    files["requirements.txt"] = _with_users_origin(folder, files["requirements.txt"])
    merges: dict[str, Callable[[bytes], bytes]] = {
        "params.yaml": lambda theirs: completed_params(theirs, FIRST_RELEASE_DEFAULTS if is_first_release else {}),
        "dvc.yaml": lambda theirs: _merged_pipeline(theirs, files["dvc.yaml"]),
        ".gitignore": _merged_gitignore,
        ".dvcignore": _without_old_rules,
    }

    ours, kept = [], {}
    for name in sorted(files.keys() | written.keys()):
        path, new = folder / name, files.get(name)
        if path.is_symlink() or not path.resolve().is_relative_to(folder.resolve()):
            continue
        present = path.read_bytes() if path.is_file() else None
        is_untouched = present is not None and recorded_digest(name, present) == written.get(name)
        if present == new or is_untouched or (name not in written and not os.path.lexists(path)):
            ours.append(name)
            _replace(folder, name, present, new)
        elif present is None or new is None:
            continue
        elif name in merges:
            if (merged := merges[name](present)) != present:
                write_bytes(folder / _BACKUPS / name, present)
                write_bytes(path, merged)
                say(f"Updated {name}, with your edits. The previous version is {folder / _BACKUPS / name}")
            if (folder / _BACKUPS / name).exists():
                ours.append(name)
        elif recorded_digest(name, new) != written.get(name) or name.startswith("stages/"):
            kept[name] = written.get(name, "")
            _show_difference(name, present, new)
    if (version := folder / "allograph.version").is_file():
        version.unlink()
    if _EXTRA_TEXT in written:
        ours += _move_extra_text(folder)
    lock_outputs(folder)

    in_git = bool(git(folder, "rev-parse", "--git-dir", check=False))
    if in_git:
        make_safe(folder)
        if (rules := local_rules(folder)).is_file():
            write_bytes(rules, _without_old_rules(rules.read_bytes()))
        # A temporary or queued experiment sees only the files that git knows of.
        ours += [version.name, "dvc.lock"]
        git(folder, "update-index", "--add", "--remove", "--", *ours)
    write_record(folder, files, kept)
    if in_git:
        git(folder, "update-index", "--add", "--", RECORD)
    return not in_git or bool(git(folder, "diff", "--cached", "--name-only", "--", RECORD, *ours))


def _move_extra_text(folder: Path) -> list[str]:
    """Earlier releases invited the user's sentences into a file that git tracks. Returns the names to stage."""
    old, params = folder / _EXTRA_TEXT, folder / "params.yaml"
    if old.is_file() and not old.is_symlink():
        names = (f"recordings/extra-text{f'-{number}' if number else ''}.txt" for number in itertools.count())
        name = next(name for name in names if not os.path.lexists(folder / name))
        if params.is_file() and read_yaml(params)["train"].get("lm_text") == _EXTRA_TEXT:
            write_bytes(params, with_settings(params.read_bytes(), {"train.lm_text": name}))
        (folder / name).parent.mkdir(exist_ok=True)
        old.rename(folder / name)
        say(f"Moved your {_EXTRA_TEXT} to {name}, which git ignores. `train.lm_text` gives it to the language model.")
    return [_EXTRA_TEXT, params.name]


def _replace(folder: Path, name: str, present: bytes | None, new: bytes | None) -> None:
    if present == new:
        return
    if new is None:
        (folder / name).unlink()
    else:
        write_bytes(folder / name, new)
    say(f"{'Removed' if new is None else 'Added' if present is None else 'Updated'} {name}")


def _with_users_origin(folder: Path, requirements: bytes) -> bytes:
    """A URL that others can reach is worth more than our request for one."""
    file = folder / "requirements.txt"
    first = file.read_bytes().partition(b"\n")[0] if file.is_file() else b""
    if requirements.startswith(b"#") and first.startswith(b"allograph @ ") and b"file:" not in first:
        warn("requirements.txt still names the earlier allograph in its first line. Point it to this version.")
        return first + b"\n" + requirements.partition(b"\n")[2]
    return requirements


def _merged_pipeline(theirs: bytes, ours: bytes) -> bytes:
    """Today's stages, with the user's commands, further dependencies and outputs, and stages of their own."""
    pipeline, current = editable_yaml(theirs, "dvc.yaml"), editable_yaml(ours, "dvc.yaml")["stages"]
    stages = pipeline.setdefault("stages", {})
    if "allograph.version" in str(stages.get("library", "")):
        del stages["library"]
    for name, stage in current.items():
        before = stages.setdefault(name, stage)
        lists = [key for key in ("params", "deps", "outs", "metrics", "plots") if key in stage or key in before]
        outputs = {_path(entry) for key in ("outs", "metrics", "plots") for entry in stage.get(key, [])}
        for key in lists:
            known = outputs if key not in ("params", "deps") else set(map(_path, stage.get(key, [])))
            added = [entry for entry in before.get(key) or [] if _path(entry) not in known]
            added = [entry for entry in added if not is_earlier_declaration(_path(entry))]
            before[key] = [*stage.get(key, []), *added] if added or key not in stage else stage[key]
    return yaml_text(pipeline).encode()


def _path(entry: str | dict[str, object]) -> str:
    """An entry with options is a mapping from its path."""
    return entry if isinstance(entry, str) else next(iter(entry))


def _merged_gitignore(theirs: bytes) -> bytes:
    """The new rules go first, so that the user's exceptions to them hold."""
    media = media_rules().lstrip().encode()
    return _without_old_rules(theirs if media.partition(b"\n")[0] in theirs else media + b"\n" + theirs)


def _without_old_rules(rules: bytes) -> bytes:
    """Earlier rules hid recordings/ from DVC, and hid all of an output folder but the names that they listed."""
    rules = re.sub(rb"(?m)^(/.*)?/recordings/\*(?=\r?$)", rb"\1/recordings/?*", rules)
    if b"!/data/corpus/manifest.jsonl" in rules:
        rules = re.sub(rb"(?m)^(# `dvc exp run` and|# only the names that|!?/data/(\w+|\*)/).*\n?", b"", rules)
    return rules


def _show_difference(name: str, present: bytes, new: bytes) -> None:
    consequence = ""
    if name.startswith("stages/"):
        consequence = " It may import modules that have moved: copy the installed script again, or use a plugin."
    warn(f"{name} is kept, because you have edited it.{consequence} The lines with + are what `init` writes now:")
    lines = [content.decode(errors="replace").splitlines() for content in (present, new)]
    print(*difflib.unified_diff(lines[0], lines[1], f"a/{name}", f"b/{name}", lineterm=""), sep="\n", flush=True)
