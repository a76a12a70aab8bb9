"""The one way to choose a device: ALLOGRAPH_DEVICE, which a command's `--device` sets. Nothing here loads torch."""

import argparse
import os
import re
from typing import Any

from allograph.core.errors import UserError
from allograph.core.plugin import TRUST

VARIABLE = "ALLOGRAPH_DEVICE"
CHOICES = "auto, cpu, cuda, cuda:N, mps or xpu"


def asked_device() -> str:
    name = os.environ.get(VARIABLE, "").strip().lower() or "auto"
    if not re.fullmatch(r"auto|cpu|mps|(cuda|xpu)(:(0|[1-9][0-9]?))?", name):
        raise UserError(f'The device is "{name}" (--device or {VARIABLE}). Use {CHOICES}.')
    return name


class _SetVariable(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        os.environ[VARIABLE] = values
        try:
            asked_device()
        except UserError as error:
            parser.error(str(error))


class _Trust(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        os.environ[TRUST] = "1"


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    """Add the options of a command that opens a model. They go into the environment, for any process it starts."""
    parser.add_argument("--device", action=_SetVariable, help=f"{CHOICES} (default: {VARIABLE}, or auto)")
    parser.add_argument(
        "--trust-plugin", action=_Trust, nargs=0, help="run the code in a model that has a head or script of its own"
    )
