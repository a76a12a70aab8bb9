"""Make .venv from the pinned requirements, on any system and without make: `python -m tools.install`.

It runs before anything is installed, perhaps on an old Python, so it uses the standard library alone.
"""

import argparse
import platform
import subprocess
import sys

from tools import ROOT

CPU_WHEELS = "https://download.pytorch.org/whl/cpu"
# Not `git add -A`, which would take any recordings that lie here.
OURS = ["allograph", "benchmarks", "corpora/*.yaml", "docs", "fingerprints", "reports"]
OURS += ["stages", "studies/*.yaml", "tests", "tools", ".ci", ".dvc", ".dvcignore", ".git?*", "CITATION.cff", "LICENSE"]
OURS += ["Makefile", "README.md", "dvc.lock", "dvc.yaml", "params.yaml", "pyproject.toml", "requirements*.txt"]


def obstacle():
    """Why pip would fail here, if it would."""
    if sys.version_info < (3, 11):  # noqa: UP036
        return "allograph needs Python 3.11 or later. Run this with one, or: make run PYTHON=python3.11"
    if platform.system() != "Darwin":
        return None
    if platform.machine() != "arm64":
        return (
            "PyTorch has no wheels for Intel Macs, so allograph cannot be installed on one. Use a Linux or Windows "
            "machine, or Colab. If this Mac has Apple silicon, use a Python built for arm64."
        )
    release = platform.mac_ver()[0]
    # A Python built with an old SDK is told 10.16 by every later system.
    if release != "10.16" and int(release.partition(".")[0]) < 14:
        return f"The wheels that allograph needs are for macOS 14 or later, and this is {release}. Update macOS."
    return None


def run(*command):
    if subprocess.run(command, cwd=ROOT, check=False).returncode:
        sys.exit(f"Failed: {' '.join(command)}")


def start_repository():
    """A source archive has none, and DVC's experiments and metrics need one with a commit."""
    names = [str(path) for pattern in OURS for path in ROOT.glob(pattern)]
    run("git", "init", "--quiet")
    run("git", "add", "--", *names)
    identity = []
    for key, stand_in in (("user.name", "allograph"), ("user.email", "allograph@localhost")):
        if subprocess.run(["git", "config", key], cwd=ROOT, capture_output=True, check=False).returncode:
            identity += ["-c", f"{key}={stand_in}"]
    run("git", *identity, "commit", "--quiet", "-m", "Start from a source archive")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cpu", action="store_true", help="take PyTorch's CPU build, which is gigabytes smaller")
    parser.add_argument("--dev", action="store_true", help="add what the tests and linters need")
    arguments = parser.parse_args()
    if reason := obstacle():
        sys.exit(reason)
    python = ROOT / ".venv" / ("Scripts/python.exe" if platform.system() == "Windows" else "bin/python")
    run(sys.executable, "-m", "venv", ".venv")
    pip = [str(python), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # Elsewhere the usual build is the CPU's already.
    if arguments.cpu and platform.system() == "Linux":
        pins = (ROOT / "requirements.txt").read_text(encoding="utf-8").split()
        run(*pip, "--no-deps", "--index-url", CPU_WHEELS, *(pin for pin in pins if pin.startswith("torch==")))
    run(*pip, "-r", "requirements.txt")
    run(*pip, "--no-deps", "-e", ".")
    if arguments.dev:
        run(*pip, "-r", "requirements-dev.txt")
        # TLTK, for Thai IPA, pins a scikit-learn that it does not need for that.
        run(*pip, "--no-deps", "tltk==1.11")
    if not (ROOT / ".git").exists():
        start_repository()


if __name__ == "__main__":
    main()
