"""What the user sees while work goes on: notes, warnings and progress, all on standard error."""

import io
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sized
from typing import TypeVar

T = TypeVar("T")

SECONDS_BETWEEN_LOG_LINES = 15

_QUIET = {
    "TRANSFORMERS_VERBOSITY": "error",
    "TRANSFORMERS_NO_ADVISORY_WARNINGS": "1",
    "DATASETS_VERBOSITY": "error",
    "EVALUATE_VERBOSITY": "error",
    "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_VERBOSITY": "error",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "WANDB_SILENT": "true",
}
# How warnings start that a user of allograph can do nothing about.
_NOISE = (
    r"Glyph \d+ .* missing from font",
    r"Matplotlib currently does not support \w+ natively",
    "pkg_resources is deprecated",
    "Workbook contains no default style",
    r".* extension is not supported and will be removed",
    "Could not find a config file in .* will assume that the vocabulary was not modified",
    "`huggingface_hub` cache-system uses symlinks by default",
    "Support for mismatched key_padding_mask and attn_mask",
    "The given NumPy array is not writable",
)


def quiet_libraries() -> None:
    """Hide other libraries' logs and known noise, unless ALLOGRAPH_DEBUG is set. Call before importing them."""
    # Figures are only ever saved, and a notebook's backend cannot be loaded outside it.
    os.environ["MPLBACKEND"] = "agg"
    if os.environ.get("ALLOGRAPH_DEBUG"):
        return
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)
    # These are addressed to programmers. Anything else, such as torch's word on a driver that is too old, is shown.
    for category in (FutureWarning, DeprecationWarning, SyntaxWarning):
        warnings.filterwarnings("ignore", category=category)
    for message in _NOISE:
        warnings.filterwarnings("ignore", message)


def print_any_script() -> None:
    """Write UTF-8 to a file or a pipe, whatever the code page. A terminal shows what it lacks as an escape."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            errors = "backslashreplace" if stream.errors == "strict" or stream.isatty() else stream.errors
            stream.reconfigure(encoding=stream.encoding if stream.isatty() else "utf-8", errors=errors)


def _is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def say(message: str) -> None:
    if not _is_first_process():
        return
    if sys.stderr.isatty():
        from tqdm import tqdm

        tqdm.write(message, file=sys.stderr)
    else:
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    say(f"Warning: {message}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def progress(items: Iterable[T], what: str, total: int | None = None, unit: str = "clip") -> Iterator[T]:
    """Yield the items, showing the time left: as a bar on a terminal, as an occasional line in a log."""
    from tqdm import tqdm

    if total is None and isinstance(items, Sized):
        total = len(items)
    if sys.stderr.isatty() and _is_first_process():
        yield from tqdm(items, desc=what, total=total, unit=unit, leave=False, delay=1, smoothing=0.05)
        return
    units = unit + ("es" if unit.endswith("ch") else "s")
    started = shown = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        now = time.monotonic()
        if now - shown >= SECONDS_BETWEEN_LOG_LINES:
            shown = now
            if total:
                left = tqdm.format_interval((now - started) / done * max(total - done, 0))
                say(f"{what}: {done} of {total} {units}, about {left} left")
            else:
                say(f"{what}: {done} {units} so far")
