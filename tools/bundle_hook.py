"""A build hook that puts the files of a research repository into the wheel."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUNDLED = ["requirements.txt", ".dvcignore", ".gitattributes"]
BUNDLED += [
    ".github/workflows/review.yml",
    "stages/*.py",
    "corpora/*.*",
    "studies/*.yaml",
    "docs/*.md",
    "examples/*.py",
]


class BundleHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install reads them from the checkout.
        for pattern in BUNDLED if version != "editable" else []:
            for path in Path(self.root).glob(pattern):
                build_data["force_include"][str(path)] = f"allograph/bundled/{path.relative_to(self.root).as_posix()}"
