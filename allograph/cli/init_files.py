"""The contents of a new research repository."""

import hashlib
import json
import posixpath
import re
from importlib import metadata
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from allograph.bundle import bundle_root
from allograph.core.console import warn
from allograph.core.stages import dvc_yaml
from allograph.settings.params import default_params
from allograph.version import __version__

# These are about working on allograph itself, and speak of tests and benchmarks that a repository does not have.
_OWN_PAGES = ("docs/architecture.md", "docs/figures.md")
_OWN_SECTIONS = re.compile(r"^## (In a clone|Adding a (layout|script)).*?(?=^## |\Z)", re.MULTILINE | re.DOTALL)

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

Made with allograph. In the environment where it is installed (docs/install.md says how to make another):

```sh
dvc repro                  # train and score on the synthetic demo, then read reports/report.md
allograph check recordings/my-corpus --lang xx
dvc exp run -S lang=xx -S corpus=recordings/my-corpus
allograph runs             # experiments and commits, with their scores
allograph transcribe data/model recording.wav
```

Settings are in params.yaml and corpus cards in corpora/; docs/ is the manual. Keep your own material in recordings/,
which git ignores, or outside this folder. Never keep it in data/ or reports/: the stages delete and rewrite those.
Commit dvc.lock, fingerprints/ and reports/ with the settings that made them.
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


def repository_files() -> dict[str, bytes]:
    root = bundle_root()

    def read(name: str) -> str:
        return (root / name).read_text(encoding="utf-8")

    patterns = ["corpora/*.*", "studies/*.yaml", "docs/*.md", "stages/__init__.py", ".dvcignore", ".gitattributes"]
    copied = [path.relative_to(root).as_posix() for pattern in patterns for path in sorted(root.glob(pattern))]
    files = {name: read(name) for name in copied if name not in _OWN_PAGES}
    for script in sorted((root / "stages").glob("[a-z]*.py")):
        summary = read(f"stages/{script.name}").splitlines()[0].strip('"')
        files[f"stages/{script.name}"] = _STAGE.format(summary=summary, name=script.stem)
    requirement, wheel = _own_requirement()
    files |= {
        ".github/workflows/review.yml": read(".github/workflows/review.yml").partition("\n  test:\n")[0],
        ".gitignore": read(".gitignore").partition("\n# For work on allograph")[0],
        "Makefile": _MAKEFILE,
        "README.md": _README,
        "dvc.yaml": dvc_yaml(),
        "params.yaml": default_params(),
        "requirements.txt": f"{requirement}\n{read('requirements.txt')}",
    }
    files |= {name: _for_users(text, set(files)) for name, text in files.items() if name.startswith("docs/")}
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
