"""The files that a release left with its users."""

import tarfile
from pathlib import Path

RELEASE = Path(__file__).parent / "476fa50"
STAGES = ("download", "convert", "vocab", "preprocess", "train", "evaluate", "report")


def unpack(name, folder):
    with tarfile.open(RELEASE / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
