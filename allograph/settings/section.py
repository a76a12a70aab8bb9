"""The base of every group of settings and every card, and the wording of their errors."""

import difflib
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidatorFunctionWrapHandler, field_validator

from allograph.core.errors import UserError


class Section(BaseModel):
    """Unknown keys and wrong types are errors. A field's docstring is its entry in docs/settings.md."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @field_validator("*", mode="wrap")
    @classmethod
    def _a_quoted_number_is_a_number(cls, value: object, validate: ValidatorFunctionWrapHandler) -> object:
        try:
            return validate(value)
        except ValidationError:
            if (numbers := _unquoted(value)) == value:
                raise
            return validate(numbers)


def _unquoted(value: object) -> object:
    if isinstance(value, list):
        return list(map(_unquoted, value))
    if not isinstance(value, str) or not re.fullmatch(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", value):
        return value
    return int(value) if value.strip().lstrip("+-").isdecimal() else float(value)


S = TypeVar("S", bound=Section)


def checked(kind: type[S], values: Mapping[str, Any], place: str) -> S:
    """Build `kind` from `values`, or raise one error with a line for each wrong key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems: dict[str, list[Any]] = {}
        sections = {}
        for problem in error.errors():
            key, section = _locate(kind, problem["loc"], problem["type"] == "extra_forbidden")
            problems.setdefault(key, []).append(problem)
            sections[key] = section
        lines = [f"{place}: {_explain(key, sections[key], found)}" for key, found in problems.items()]
        raise UserError("\n".join(lines)) from None


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def _locate(kind: type[Section], location: Sequence[str | int], unknown: bool) -> tuple[str, type[Section]]:
    """The dotted key of an error and the section that holds it, without pydantic's names for union members."""
    key = ""
    inside: type[Section] | None = kind
    for depth, part in enumerate(location, 1):
        if inside is not None and unknown and depth == len(location):
            key, kind = f"{key}.{part}", inside
        elif isinstance(part, int):
            key += f"[{part}]"
        elif inside is not None and part in inside.model_fields:
            key, kind = f"{key}.{part}", inside
            inside = _section_in(inside.model_fields[part].annotation)
        elif inside is not None and part != inside.__name__ and "[" not in part:
            key += f".{part}"
    return key.lstrip("."), kind


def _explain(key: str, section: type[Section], problems: Sequence[Mapping[str, Any]]) -> str:
    first = problems[0]
    if first["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key.rpartition(".")[2], section.model_fields, 1)
        hint = f' Did you mean "{close[0]}"?' if close else ""
        return f'"{key}" is not a setting.{hint} Valid here: {", ".join(section.model_fields)}.'
    if first["type"] == "missing":
        return f'"{key}" is missing. Add it.'
    for problem in problems:
        if problem["type"] == "value_error":
            return f"{key}: {problem['ctx']['error']}" if key else str(problem["ctx"]["error"])
    if first["type"] == "model_type":
        return f"{key} is {first['input']!r}, but should be a group of indented `key: value` lines."
    if not all(problem["msg"].startswith("Input should be ") for problem in problems):
        return f"{key} is {first['input']!r}: {first['msg'][0].lower()}{first['msg'][1:]}."
    wanted = dict.fromkeys(problem["msg"].removeprefix("Input should be ") for problem in problems)
    return f"{key} is {first['input']!r}, but should be {' or '.join(wanted)}."
