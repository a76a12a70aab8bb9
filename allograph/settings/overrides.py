"""Settings as `dvc exp run -S` takes them, which is in Hydra's grammar."""

import re

from hydra.core.override_parser.types import Quote, QuotedString

# Hydra reads these as text without quotes, unless they are one of its words for a number, a truth value or null.
_PLAIN = re.compile(r"(?!(?:nan|inf|true|false|null)$)[a-z/_][a-z0-9/_.@-]*", re.IGNORECASE | re.ASCII)


def override(key: str, value: str | int) -> str:
    """The argument of `-S` that gives `key` this very value. A shell needs it quoted once more."""
    if isinstance(value, str) and not _PLAIN.fullmatch(value):
        value = QuotedString(value.replace("${", r"\${"), Quote.double).with_quotes()
    return f"{key}={value}"
