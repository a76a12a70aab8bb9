"""The contents of a new research repository."""

import json
import re
from importlib import metadata

from allograph.bundle import bundle_root, full_version
from allograph.settings.params import default_params
from allograph.version import __version__

IGNORED = ["/.venv/", "/.cache/", "/data/*", "/logs/", "/reports/report.html", "/studies/.runs/", "__pycache__/"]

_LIBRARY_STAGE = """stages:
  # DVC cannot see into the installed library. This records its version, so that an upgrade reruns the stages.
  library:
    cmd: python -m allograph --version > allograph.version
    always_changed: true
    outs:
      - allograph.version: {cache: false}

"""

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

Made with allograph. In the environment where it is installed (`make .venv` creates one from requirements.txt):

```sh
dvc repro                  # train and score on the synthetic demo, then read reports/report.md
allograph check data/my-recordings --lang xx
dvc exp run -S lang=xx -S corpus=data/my-recordings
dvc metrics diff           # against the last commit
allograph transcribe data/model recording.wav
```

Settings are in params.yaml and corpus cards in corpora/; docs/ is the manual. Keep recordings under data/, which git
ignores, or outside this folder. Commit dvc.lock and reports/ with the settings that made them.
"""

_MAKEFILE = """.PHONY: run .venv

run: .venv
\tPATH="$(CURDIR)/.venv/bin:$$PATH" dvc repro

.venv: .venv/installed

.venv/installed: requirements.txt
\tpython3 -m venv .venv
\t.venv/bin/python -m pip install --quiet -r requirements.txt
\ttouch $@
"""


def installed_pipeline(pipeline: str) -> str:
    """The checkout's dvc.yaml, depending on the library's version in place of its files."""
    pipeline = re.sub(r"(?:^( +- )allograph/.*\n)+", r"\1allograph.version\n", pipeline, flags=re.MULTILINE)
    return _LIBRARY_STAGE + pipeline.partition("stages:\n")[2]


def _own_requirement() -> str:
    """Where this copy came from, as pip recorded it. A bare name could install an unrelated package."""
    try:
        origin = json.loads(metadata.distribution("allograph").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "url" not in origin:
        return f"# Add the wheel or git URL of allograph {__version__} here, as `allograph @ URL`."
    if control := origin.get("vcs_info"):
        return f"allograph @ {control['vcs']}+{origin['url']}@{control['commit_id']}"
    return f"allograph @ {origin['url']}"


def repository_files() -> dict[str, str]:
    root = bundle_root()

    def read(name: str) -> str:
        return (root / name).read_text(encoding="utf-8")

    patterns = ["corpora/*.*", "studies/*.yaml", "docs/*.md", "stages/__init__.py", ".dvcignore"]
    copied = [path.relative_to(root).as_posix() for pattern in patterns for path in sorted(root.glob(pattern))]
    files = {name: read(name) for name in copied}
    for script in sorted((root / "stages").glob("[a-z]*.py")):
        summary = read(f"stages/{script.name}").splitlines()[0].strip('"')
        files[f"stages/{script.name}"] = _STAGE.format(summary=summary, name=script.stem)
    # The last step runs the library's own tests.
    workflow = read(".github/workflows/review.yml").partition("\n      - name: Run the tests")[0]
    return files | {
        ".github/workflows/review.yml": workflow,
        ".gitignore": "\n".join([*IGNORED, ""]),
        "Makefile": _MAKEFILE,
        "README.md": _README,
        "allograph.version": f"allograph {full_version()}\n",
        "dvc.yaml": installed_pipeline(read("dvc.yaml")),
        "params.yaml": default_params(),
        "requirements.txt": f"{_own_requirement()}\n{read('requirements.txt')}",
    }
