"""The files of a research repository, as they ship with the library."""

import runpy
from pathlib import Path

from allograph.core.storage import digest, file_digest
from allograph.version import __version__

_PACKAGE = Path(__file__).parent


def bundle_root() -> Path:
    """Inside the package when it is installed from a wheel, and the checkout itself otherwise."""
    return _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent


def full_version() -> str:
    """With a digest of the code, since two commits of one version may give different results."""
    files = [
        path for path in _PACKAGE.rglob("*.*") if not {"bundled", "__pycache__"} & {*path.relative_to(_PACKAGE).parts}
    ]
    files += (bundle_root() / "stages").glob("*.py")
    return f"{__version__}+{digest(sorted(file_digest(path) for path in files if path.is_file()))[:12]}"


def run_bundled_stage(name: str) -> None:
    """What the stage scripts of `allograph init` call. They outlive any one version, so this signature is fixed."""
    runpy.run_path(str(bundle_root() / "stages" / f"{name}.py"), run_name="__main__")
