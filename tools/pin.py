"""Write requirements.txt and requirements-dev.txt from the versions installed here: `python -m tools.pin`."""

import tomllib
from collections.abc import Iterable
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from allograph.core.storage import write_text
from tools import ROOT


def needed(requirements: Iterable[str]) -> set[str]:
    """`name==version` for these and all that they need."""
    pins, seen, waiting = set(), set(), [Requirement(line) for line in requirements]
    while waiting:
        requirement = waiting.pop()
        name = canonicalize_name(requirement.name)
        if name == "allograph" or (key := (name, *sorted(requirement.extras))) in seen:
            continue
        seen.add(key)
        # Without the local part, so that torch's CPU and CUDA builds both satisfy the pin.
        pins.add(f"{name}=={metadata.version(name).partition('+')[0]}")
        for inner in map(Requirement, metadata.requires(name) or []):
            if not inner.marker or any(inner.marker.evaluate({"extra": e}) for e in ["", *requirement.extras]):
                waiting.append(inner)
    return pins


if __name__ == "__main__":
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    runtime = needed(project["dependencies"])
    development = needed(line for extra in project["optional-dependencies"].values() for line in extra) - runtime
    for file, pins in (("requirements.txt", runtime), ("requirements-dev.txt", development)):
        lines = ["# Written by `python -m tools.pin` from pyproject.toml.", *sorted(pins), ""]
        write_text(ROOT / file, "\n".join(lines))
