"""`allograph init --upgrade`: replace what `init` wrote and the user has left as it was."""

import difflib
import hashlib
import os
from pathlib import Path

from allograph.core.console import say, warn
from allograph.core.errors import UserError
from allograph.core.storage import read_json, write_bytes, write_json
from allograph.core.yaml12 import parse_yaml

RECORD = ".allograph-init.json"

# The first release kept no record of what it wrote.
_FIRST_RECORD = Path(__file__).with_name("init_first_release.json")
# The first line of requirements.txt, as `init` has written it. It differs from one installation to the next.
_OWN_REQUIREMENT = (b"allograph @ ", b"./wheels/", b"# Add the wheel")


def write_record(folder: Path, files: dict[str, bytes], kept: dict[str, str] | None = None) -> None:
    digests = {name: _digest(name, content) for name, content in files.items()} | (kept or {})
    write_json(folder / RECORD, {"files": dict(sorted(digests.items()))}, version=1)


def upgrade(folder: Path, files: dict[str, bytes]) -> list[str]:
    """Returns the names of the files that changed. Differences go to standard output."""
    if not any((folder / name).is_file() for name in (RECORD, "allograph.version", "stages/download.py")):
        raise UserError(f"{folder.absolute()} is not a repository that `allograph init` made. Run this in one.")
    if (folder / "allograph/__init__.py").is_file():
        raise UserError(f"{folder.absolute()} is a clone of allograph itself. Update it with `git pull`.")
    record = folder / RECORD if (folder / RECORD).is_file() else _FIRST_RECORD
    written = read_json(record, version=1)["files"]
    files = files | {"requirements.txt": _with_users_origin(folder, files["requirements.txt"])}

    changed, kept = [], {}
    for name in sorted(files.keys() | written.keys()):
        path, new = folder / name, files.get(name)
        present = path.read_bytes() if path.is_file() else None
        if present == new or not path.resolve().is_relative_to(folder.resolve()):
            continue
        is_untouched = present is not None and not path.is_symlink() and _digest(name, present) == written.get(name)
        if new is None:
            if is_untouched:
                path.unlink()
                changed.append(name)
                say(f"Removed {name}")
        elif is_untouched or (name not in written and not os.path.lexists(path)):
            write_bytes(path, new)
            changed.append(name)
            say(f"{'Updated' if is_untouched else 'Added'} {name}")
        elif present is not None and _digest(name, new) != written.get(name):
            kept[name] = written.get(name, "")
            _show_difference(name, present, new)
    before = record.read_bytes() if record != _FIRST_RECORD else b""
    write_record(folder, files, kept)
    return changed + [RECORD] * ((folder / RECORD).read_bytes() != before)


def _digest(name: str, content: bytes) -> str:
    if name == "requirements.txt" and content.startswith(_OWN_REQUIREMENT):
        content = content.partition(b"\n")[2]
    # git on Windows may have changed the line endings.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:24]


def _with_users_origin(folder: Path, requirements: bytes) -> bytes:
    """A URL that others can reach is worth more than our request for one."""
    file = folder / "requirements.txt"
    first = file.read_bytes().partition(b"\n")[0] if file.is_file() else b""
    if requirements.startswith(b"#") and first.startswith(b"allograph @ ") and b"file:" not in first:
        warn("requirements.txt still names the earlier allograph in its first line. Point it to this version.")
        return first + b"\n" + requirements.partition(b"\n")[2]
    return requirements


def _show_difference(name: str, present: bytes, new: bytes) -> None:
    if name == "params.yaml":
        _show_new_settings(present, new)
        return
    warn(f"{name} is kept, because you have edited it. The lines with + are what `init` writes now:")
    lines = [content.decode(errors="replace").splitlines() for content in (present, new)]
    print(*difflib.unified_diff(lines[0], lines[1], f"a/{name}", f"b/{name}", lineterm=""), sep="\n", flush=True)


def _show_new_settings(present: bytes, new: bytes) -> None:
    """Values differ in any repository that is in use, so only the keys that it lacks are shown."""
    theirs = parse_yaml(present, "params.yaml")
    lines, section = [], ""
    for line in new.decode().splitlines():
        key = line.strip().partition(":")[0]
        if not line.startswith("  "):
            section = key
        elif isinstance(theirs.get(section), dict) and key not in theirs[section]:
            lines += [f" {section}:"] * (f" {section}:" not in lines) + [f"+{line}"]
    if lines:
        warn("params.yaml is kept, because you have edited it. These settings are new, and take their defaults:")
        print("--- a/params.yaml", "+++ b/params.yaml", *lines, sep="\n", flush=True)
