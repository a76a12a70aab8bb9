"""Files: where they are, versioned JSON, YAML as DVC has it, and writes that a kill cannot leave half done."""

import filecmp
import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor

from allograph.core.errors import DISK_FULL, UserError


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...


Record = Mapping[str, object] | _Dataclass | _NamedTuple
"""What is written as a JSON object. Records may hold records."""


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a temporary file name that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # The real name may be as long as a name can be, so this one does not hold it.
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        # A failed write names no file, and a failed copy names its source.
        if error.errno in DISK_FULL:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Record, version: int | None = None) -> None:
    """Write a JSON object, with `version` as its `format` key."""
    stamped = content if version is None else {"format": version, **plain(content)}
    write_text(path, json.dumps(plain(stamped), ensure_ascii=False, indent=2, allow_nan=False) + "\n")


def read_json(path: Path, version: int | None = None) -> dict[str, Any]:
    """Read a JSON object. With `version`, refuse a file of a newer format and drop the `format` key."""
    content = _parse(_existing(path).read_bytes(), str(path))
    if version is not None:
        found = content.pop("format", None)
        if not isinstance(found, int):
            raise UserError(f"{path} has no format version, so allograph did not write it. Check the path.")
        if found > version:
            raise UserError(f"{path} has format {found}, but this allograph reads up to {version}. Upgrade allograph.")
    return content


def write_jsonl(path: Path, rows: Iterable[Record]) -> None:
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="\n") as file:
        for row in rows:
            file.write(json.dumps(plain(row), ensure_ascii=False, allow_nan=False) + "\n")


def read_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    with _existing(path).open("rb") as file:
        for number, line in enumerate(file, 1):
            yield _parse(line, f"{path}, line {number}")


class _TextualConstructor(SafeConstructor):
    """A folder called 2024-05-01 is no date, and `=` is a character like any other."""


for _tag in ("timestamp", "value"):
    _TextualConstructor.add_constructor(f"tag:yaml.org,2002:{_tag}", SafeConstructor.construct_yaml_str)


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path, and run from the repository's root.")
    return parse_yaml(path.read_bytes(), str(path))


def parse_yaml(content: str | bytes, place: str) -> dict[str, Any]:
    """Parse a mapping as YAML 1.2, in which `no` is a language and `1e-05` a number."""
    yaml = YAML(typ="safe")
    yaml.Constructor = _TextualConstructor
    return _load_mapping(yaml, content, place)


def editable_yaml(content: str | bytes, place: str) -> dict[str, Any]:
    """Parse a mapping that keeps its comments and layout for `yaml_text`."""
    return _load_mapping(YAML(), content, place)


def yaml_text(mapping: Mapping[str, object]) -> str:
    """Write a mapping exactly as `dvc exp run -S` would."""
    yaml, text = YAML(), io.StringIO()
    yaml.default_flow_style = False
    yaml.dump(mapping, text)
    return text.getvalue()


def _load_mapping(yaml: YAML, content: str | bytes, place: str) -> dict[str, Any]:
    try:
        mapping = yaml.load(content)
    except (YAMLError, ValueError, LookupError, TypeError, RecursionError) as error:
        if not (mark := getattr(error, "problem_mark", None)):
            raise UserError(f"{place} is not valid YAML. Save it as UTF-8, and write no `!!` before a value.") from None
        raise UserError(
            f"{place}, line {mark.line + 1}: not valid YAML: {getattr(error, 'problem', '')}. Indent with spaces, and "
            "put values that hold `: `, `#`, `!` or a backslash in single quotes."
        ) from None
    if mapping is not None and not isinstance(mapping, dict):
        raise UserError(f"{place} should hold `key: value` lines, but holds a {type(mapping).__name__}.")
    return mapping or {}


def digest(*parts: Any) -> str:
    """A short, stable name for any JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def plain(value: Any) -> Any:
    """As it would be read back from JSON."""
    if value is None or isinstance(value, str | int | float):
        return value
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value


def locate(path: str | Path) -> Path:
    """A path from params.yaml or a card.

    A temporary or queued experiment runs in a copy that holds only what git does: perhaps a manifest, but not its
    audio. So the repository itself is used, except for a file that has changed there since the copy was made.
    """
    path = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown ~name)
    root = Path(os.environ.get("DVC_ROOT", "."))
    with suppress(OSError, ValueError):
        original = root / path
        if root.samefile(".") or not original.exists():
            return path
        if not path.is_file() or filecmp.cmp(path, original, shallow=False):
            return original
    return path


def recorded_commit(repository: str, branch: str | None) -> str | None:
    """Return the commit that a stage of this repository first found on a Hub branch, since a branch can move."""
    file = _commit_file(repository, branch)
    return file.read_text(encoding="ascii").strip() if file and file.is_file() else None


def record_commit(repository: str, branch: str | None, commit: str) -> None:
    if branch != commit and (file := _commit_file(repository, branch)) and not file.exists():
        write_text(file, f"{commit}\n")


def _commit_file(repository: str, branch: str | None) -> Path | None:
    """Only the stages of a pipeline have DVC_ROOT."""
    root = os.environ.get("DVC_ROOT")
    return Path(root, "fingerprints/revisions", digest(repository, branch)) if root else None


def _existing(path: Path) -> Path:
    if not path.is_file():
        raise UserError(f"{path} does not exist. An earlier stage writes it: run `dvc repro`, or `dvc pull`.")
    return path


def _parse(data: bytes, place: str) -> dict[str, Any]:
    try:
        content = json.loads(data)
    except ValueError as error:
        raise UserError(f"{place} is damaged ({error}). Restore it with `dvc checkout`, or copy it again.") from None
    if not isinstance(content, dict):
        raise UserError(f"{place} should hold a JSON object. Restore it with `dvc checkout`, or copy it again.")
    return content
