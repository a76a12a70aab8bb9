"""The one way to choose a device: ALLOGRAPH_DEVICE, which a command's `--device` sets. Nothing here loads torch."""

import argparse
import os
import re
from typing import Any

from allograph.core.errors import UserError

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


def add_device_argument(parser: argparse.ArgumentParser) -> None:
    """The choice goes into the environment, where `best_device` and any process started from this one find it."""
    parser.add_argument("--device", action=_SetVariable, help=f"{CHOICES} (default: {VARIABLE}, or auto)")
