"""Read text files in whatever form an editor or a spreadsheet saved them, without guessing a legacy encoding."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from allograph.core.errors import UserError

MAX_LINE = 1_000_000
MAX_DOCUMENT_BYTES = 100_000_000

_UNDECODED = re.compile("[\udc80-\udcff]")


def read_lines(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str]]:
    """Each line with its number. This is where a user's bytes become text. A byte-order mark outranks `encoding`."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    number = 0
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            # Despite its home, this tells the Unicode form of any text.
            form = json.detect_encoding(file.peek(4)[:4])
            encoding = encoding if encoding and form == "utf-8" else form
            text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
            while line := text.readline(MAX_LINE + 1):
                if _UNDECODED.search(line):
                    raise UnicodeError
                number += 1
                if len(line) > MAX_LINE:
                    raise UserError(
                        f"{path}, line {number}: longer than the limit of {MAX_LINE:,} characters. "
                        "Put each clip on a line of its own."
                    )
                # Files that were joined together have a mark at the start of each part.
                yield number, line.rstrip("\n\x1a").lstrip("\ufeff")
    except UnicodeError:
        raise UserError(
            f"{path}, line {number + 1}: the text is not in the encoding {encoding}, and a legacy encoding cannot be "
            "told from the bytes. Save the file as UTF-8, or name its encoding in a card "
            "(`encoding: cp1252`, or cp1250, cp1251, gbk, shift_jis, euc_kr and so on)."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UserError(f"{path} is cut off, damaged or not gzipped. Copy it again, or correct its name.") from None


def read_document(path: Path, encoding: str | None = None) -> str:
    check_size(path)
    lines, size = [], 0
    for _, line in read_lines(path, encoding):
        lines.append(line)
        size += len(line) + 1
        if size > MAX_DOCUMENT_BYTES:
            raise _too_large(path)
    return "\n".join(lines)


def check_size(path: Path) -> None:
    if path.is_file() and path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise _too_large(path)


def read_pairs(path: Path, encoding: str | None = None) -> Iterator[tuple[int, str, str]]:
    """The number, the first word and the rest of each line that is not blank."""
    for number, line in read_lines(path, encoding):
        if words := line.split(maxsplit=1):
            yield number, words[0], "".join(words[1:]).strip()


def _too_large(path: Path) -> UserError:
    return UserError(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES // 10**6} MB. Cut it into parts.")
