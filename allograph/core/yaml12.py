"""Read YAML as DVC does. PyYAML's own rules are YAML 1.1, where `no` is false and `1e-05` is a string."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from allograph.core.errors import UserError


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError):
            problem = f"the value cannot be read as !!{node.tag.rpartition(':')[2]}"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark) from None

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value if isinstance(node, yaml.MappingNode) else []:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f'"{key.value}" is set twice', problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?[0-9][0-9_]*",
    "float": r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor("tag:yaml.org,2002:int", lambda _, node: int(node.value.replace("_", "")))


def parse_yaml(content: str | bytes, place: str) -> dict[str, Any]:
    """Parse a YAML mapping. Bytes may be UTF-8 or, with a byte-order mark, UTF-16."""
    try:
        mapping = yaml.load(content, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise UserError(
            f"{place}{line}: not valid YAML: {error.problem}. Indent with spaces, and put values that hold "
            "`: `, `#`, `!` or a backslash in single quotes."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        raise UserError(f"{place} is not readable YAML text. Save it as UTF-8.") from None
    if mapping is None:
        return {}
    if not isinstance(mapping, dict):
        raise UserError(f"{place} should hold `key: value` lines, but holds a {type(mapping).__name__}.")
    return mapping


def read_yaml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path, and run from the repository's root.")
    return parse_yaml(path.read_bytes(), str(path))


def yaml_value(value: Any) -> str:
    """A default as it is written on one line of params.yaml."""
    plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z][\w./-]*", value)
    return value if plain else json.dumps(value, ensure_ascii=False)
