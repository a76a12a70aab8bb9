"""What every stage starts from: checked settings, and the folders to read and write."""

import argparse
import atexit
import gc
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path

from allograph.core.console import print_any_script, quiet_libraries
from allograph.core.errors import plain_errors
from allograph.core.migrations import remove_superseded_outputs
from allograph.core.plugin import activate
from allograph.core.stages import STAGES, Paths, require_current
from allograph.settings.params import Params, read_params


@dataclass(frozen=True)
class Run:
    params: Params
    paths: Paths

    def __post_init__(self) -> None:
        activate(self.params.plugin.find())

    @classmethod
    def from_command_line(cls, description: str | None = None) -> "Run":
        parser = argparse.ArgumentParser(description=description)
        parser.add_argument("--params", type=Path, default=Path("params.yaml"), help="default: %(default)s")
        for field in fields(Paths):
            parser.add_argument(
                f"--{field.name}-dir", dest=field.name, type=Path, default=field.default, help="default: %(default)s"
            )
        arguments = vars(parser.parse_args())
        return cls(read_params(arguments.pop("params")), Paths(**arguments))


def collect_less_garbage() -> None:
    """Importing torch and transformers makes millions of objects, which Python would go through again and again."""
    gc.set_threshold(10_000, 10, 100)
    atexit.register(gc.freeze)


def run_stage(main: Callable[[Run], None], description: str | None = None) -> None:
    """Check every setting, then run a stage with quiet libraries and plain errors."""
    quiet_libraries()
    print_any_script()
    collect_less_garbage()
    with plain_errors():
        run = Run.from_command_line(description)
        # A study's jobs have folders of their own.
        if run.paths == Paths() and Path("dvc.yaml").is_file() and os.environ.get("RANK", "0") == "0":
            _enter_pipeline(Path(main.__code__.co_filename).stem)
        main(run)


def _enter_pipeline(name: str) -> None:
    require_current(Path("dvc.yaml"))
    if (stage := STAGES.get(name)) and Path(".dvc").is_dir() and not stage.mark.exists():
        remove_superseded_outputs(stage.name)
        stage.mark.parent.mkdir(parents=True, exist_ok=True)
        stage.mark.touch()
