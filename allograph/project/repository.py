"""Make a research repository that uses the installed library, and run its pipeline."""

import hashlib
import json
import os
import posixpath
import re
import subprocess
import sys
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from allograph.bundle import bundle_root
from allograph.core.console import warn
from allograph.core.errors import UserError
from allograph.core.stages import FINGERPRINTS, IN_GIT, STAGES, dvc_yaml
from allograph.core.storage import editable_yaml, write_bytes, write_json, write_text, yaml_text
from allograph.project.git import commit, git, gitignore, ignore_locally
from allograph.project.protection import refuse_namesakes
from allograph.settings.params import default_params
from allograph.version import __version__

RECORD = ".allograph-init.json"
"""Digests of what `init` wrote, by which an upgrade knows what the user has not edited."""

# The pipeline cannot work around a user's own file of one of these names.
_ESSENTIAL = ("dvc.yaml", "params.yaml", "stages/", "corpora/demo.yaml")
_RULES = (".dvcignore", ".gitattributes")
# The first line of requirements.txt, as `init` has written it. It differs from one installation to the next.
_OWN_REQUIREMENT = (b"allograph @ ", b"./wheels/", b"# Add the wheel")
# These are about working on allograph itself, and speak of tests and benchmarks that a repository does not have.
_OWN_PAGES = ("docs/architecture.md", "docs/figures.md")
_OWN_SECTIONS = re.compile(r"^## In a clone.*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)

_STAGE = '''"""{summary}

The script ships with the library, so that this one keeps working after an upgrade. To change what the stage does,
replace this file with a copy of allograph/bundled/stages/{name}.py from the installed package.
"""

from allograph.bundle import run_bundled_stage


def start() -> None:
    """Named, because Accelerate's TPU launcher calls it in each process."""
    run_bundled_stage("{name}")


if __name__ == "__main__":
    start()
'''

_README = """# Speech recognition experiments

Made with allograph. In an environment where it is [installed](docs/install.md):

```sh
dvc repro                  # train and score on the synthetic demo, then read reports/report.md
allograph check recordings/my-corpus --lang xx
dvc exp run -S lang=xx -S corpus=recordings/my-corpus
allograph runs             # experiments and commits, with their scores
allograph transcribe data/model recording.wav
```

Keep your own material in recordings/, which git ignores, or outside this folder. Commit dvc.lock, fingerprints/ and
reports/ with the params.yaml that made them.

The manual is in docs/. Start with [an experiment](docs/experiments.md), [a plugin](docs/plugins.md) or
[your corpus](docs/corpora.md), and look up [settings](docs/settings.md), [commands](docs/commands.md),
[terms](docs/glossary.md) and [troubleshooting](docs/troubleshooting.md).
"""

_MAKEFILE = """.PHONY: run .venv

run: .venv
\tPATH="$(CURDIR)/.venv/bin:$$PATH" dvc repro

.venv: .venv/installed

.venv/installed: requirements.txt
\t@case "$$(sw_vers -productVersion 2>/dev/null) $$(uname -m)" in 1[0-3].*|?*" x86_64") \\
\t    echo "PyTorch has no wheels for this Mac: allograph needs Apple silicon and macOS 14 or later."; exit 1;; esac
\tpython3 -m venv .venv
\t.venv/bin/python -m pip install --quiet -r requirements.txt
\ttouch $@
"""


def create_repository(folder: Path) -> None:
    """Write and commit the repository's files. It changes no file of the user's, and needs no git identity."""
    files = repository_files(folder)
    present = [name for name in files if os.path.lexists(folder / name)]
    different = [name for name in present if not _holds(folder / name, files[name])]
    if clashes := [name for name in different if name.startswith(_ESSENTIAL)]:
        way_out = "Move those away, or name another folder."
        if "stages/download.py" in present:
            way_out = "To update a repository that `init` made, add --upgrade."
        raise UserError(f"{folder} already has its own {', '.join(clashes)}, and nothing was changed. {way_out}")
    refuse_namesakes(folder)

    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    for name in files.keys() - present:
        write_bytes(folder / name, files[name])
    write_record(folder, files)
    ours = [RECORD, *(name for name in files if name not in different)]
    if not (folder / ".dvc").exists():
        # This is all that `dvc init` leaves for git, and it takes seconds to start.
        write_text(folder / ".dvc/.gitignore", "/config.local\n/tmp\n/cache\n")
        write_text(folder / ".dvc/config", "[core]\n    analytics = false\n    check_update = false\n")
        ours += [".dvc/config", ".dvc/.gitignore"]
    for name in different:
        lines = f" Add these lines to it:\n{files[name].decode()}" if name in _RULES else ""
        if name == ".gitignore":
            lines = " Our rules are in .git/info/exclude, for this clone alone. Copy them into it for other clones."
        warn(f"Your own {name} is kept.{lines}")
    make_safe(folder)
    if not os.path.lexists(folder / "dvc.lock"):
        lock_outputs(folder)
        ours.append("dvc.lock")
    commit(folder, "Start an allograph research repository", ours)


def reproduce(folder: Path, output: int | None = None) -> bool:
    """Run `dvc repro` there with this Python, and return whether it succeeded. `output` is a file descriptor."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    environment = os.environ | {"PATH": path, "DVC_ROOT": str(folder.resolve()), "DVC_NO_ANALYTICS": "1"}
    command = [sys.executable, "-m", "dvc", "repro"]
    done = subprocess.run(command, cwd=folder, env=environment, stdout=output, stderr=output, check=False)
    return done.returncode == 0


def commit_run(folder: Path, message: str) -> None:
    """Commit the settings and results of the last run, so that `runs` and `compare` show it."""
    names = ["params.yaml", "dvc.lock", FINGERPRINTS.name, *IN_GIT]
    commit(folder, message, [name for name in names if (folder / name).exists()])


def make_safe(folder: Path) -> None:
    """Set up what git does not carry."""
    if not os.path.lexists(folder / "recordings"):
        (folder / "recordings").mkdir()
    if not _holds(folder / ".gitignore", gitignore().encode()):
        ignore_locally(folder, [rule for rule in gitignore().splitlines() if rule and not rule.startswith("#")])


def lock_outputs(folder: Path) -> None:
    """`dvc exp run` warns of every output that dvc.lock lacks, but not of one that only its cache lacks."""
    file = folder / "dvc.lock"
    lock = editable_yaml(file.read_bytes() if file.is_file() else "schema: '2.0'", str(file))
    for name, stage in STAGES.items():
        outputs = lock.setdefault("stages", {}).setdefault(name, {"cmd": stage.command}).setdefault("outs", [])
        known = {*IN_GIT, *(output["path"] for output in outputs)}
        outputs += [{"path": path, "hash": "md5", "md5": "0" * 32} for path in stage.writes if path not in known]
    write_text(file, yaml_text(lock))


def write_record(folder: Path, files: Mapping[str, bytes], kept: Mapping[str, str] | None = None) -> None:
    digests = {name: recorded_digest(name, content) for name, content in files.items()} | dict(kept or {})
    write_json(folder / RECORD, {"files": dict(sorted(digests.items()))}, version=1)


def recorded_digest(name: str, content: bytes) -> str:
    if name == "requirements.txt" and content.startswith(_OWN_REQUIREMENT):
        content = content.partition(b"\n")[2]
    # git on Windows may have changed the line endings.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:24]


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def repository_files(folder: Path = Path()) -> dict[str, bytes]:
    """Return each file's content by its name, once it is clear that `folder` has room for them."""
    root = bundle_root()

    def read(name: str) -> str:
        return (root / name).read_text(encoding="utf-8")

    patterns = ["corpora/*.*", "studies/*.yaml", "docs/*.md", "examples/*.py", "stages/__init__.py", *_RULES]
    copied = [path.relative_to(root).as_posix() for pattern in patterns for path in sorted(root.glob(pattern))]
    files = {name: read(name) for name in copied if name not in _OWN_PAGES}
    for script in sorted((root / "stages").glob("[a-z]*.py")):
        summary = read(f"stages/{script.name}").splitlines()[0].strip('"')
        files[f"stages/{script.name}"] = _STAGE.format(summary=summary, name=script.stem)
    requirement, wheel = _own_requirement()
    files |= {
        ".github/workflows/review.yml": read(".github/workflows/review.yml").partition("\n  test:\n")[0],
        ".gitignore": gitignore(),
        "Makefile": _MAKEFILE,
        "README.md": _README,
        "dvc.yaml": dvc_yaml(),
        "params.yaml": default_params(),
        "requirements.txt": f"{requirement}\n{read('requirements.txt')}",
    }
    files |= {name: _for_users(text, set(files)) for name, text in files.items() if name.startswith("docs/")}
    for place in sorted({parent for name in [*files, *wheel] for parent in (folder / name).parents}):
        if place.exists() and not place.is_dir():
            raise UserError(f"{place} is a file, where a folder is needed. Move it, or name another folder.")
    return {name: text.encode() for name, text in files.items()} | wheel


def _for_users(page: str, files: set[str]) -> str:
    """A link to something that stays behind becomes its text."""

    def link(found: re.Match[str]) -> str:
        return found[0] if posixpath.normpath(f"docs/{found[2]}") in files else found[1]

    return re.sub(r"!?\[([^][]+)\]\(([\w./-]+)(#[^)]*)?\)", link, _OWN_SECTIONS.sub("", page)).rstrip() + "\n"


def _own_requirement() -> tuple[str, dict[str, bytes]]:
    """A line that installs this copy on any machine, and the wheel that it names, if any.

    A bare name could install an unrelated package, and a path of this machine is of no use on another.
    """
    try:
        origin = json.loads(metadata.distribution("allograph").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = origin.get("url", "file:")
    if not url.startswith("file:"):
        control = origin.get("vcs_info")
        return f"allograph @ {control['vcs']}+{url}@{control['commit_id']}" if control else f"allograph @ {url}", {}
    wheel = Path(url2pathname(urlparse(url).path))
    if wheel.suffix == ".whl" and wheel.is_file():
        content = wheel.read_bytes()
        installed = origin.get("archive_info", {}).get("hashes", {}).get("sha256")
        if installed in (None, hashlib.sha256(content).hexdigest()):
            return f"./wheels/{wheel.name}", {f"wheels/{wheel.name}": content}
    warn("Only this machine has the place that allograph was installed from. See the first line of requirements.txt.")
    return f"# Add the wheel or git URL of allograph {__version__} here, as `allograph @ URL`.", {}
