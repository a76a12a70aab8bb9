"""The files that a release left with its users."""

import tarfile
from pathlib import Path

RELEASES = ("476fa50", "39a957f")
STAGES = ("download", "convert", "vocab", "preprocess", "train", "evaluate", "report")


def unpack(name, folder, release="476fa50"):
    with tarfile.open(Path(__file__).parent / release / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
