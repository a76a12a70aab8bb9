"""A repository as `init` makes it, in which chosen stages are quick stand-ins."""

import csv
import re

from allograph.core.storage import write_bytes
from allograph.project.repository import repository_files
from tests.release.kept import STAGES, unpack

# Copies what the first release wrote for the stage, unless a file asks it to fail or to wait.
COPYING = """
import os, pathlib, shutil, sys, time
stage = pathlib.Path(__file__).stem
if pathlib.Path(f"wait-{stage}").exists():
    pathlib.Path(f"waiting-{os.getpid()}").touch()
    time.sleep(100)
if pathlib.Path(f"fail-{stage}").exists():
    sys.exit(pathlib.Path(f"fail-{stage}").read_text())
folders = dict(zip(sys.argv[1::2], map(pathlib.Path, sys.argv[2::2])))
here = folders.pop("--params").parent
for folder in folders.values():
    if folder.is_relative_to(here):
        shutil.copytree(pathlib.Path("released") / folder.relative_to(here), folder)
"""


def released_repository(folder, stand_ins=STAGES):
    for name, content in repository_files().items():
        write_bytes(folder / name, content)
    write_bytes(folder / ".dvc/config", b"")
    unpack("outputs", folder / "released")
    for stage in stand_ins:
        (folder / "stages" / f"{stage}.py").write_text(COPYING, encoding="utf-8")
    return folder


def started(output):
    return sorted(re.findall(r"^\[\d+/\d+\] (.*)$", output, re.MULTILINE))


def lines_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def published_bytes(folder):
    """All that a study leaves for git."""
    return b"".join(path.read_bytes() for path in sorted(folder.rglob("*.*")))
