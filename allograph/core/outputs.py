"""What dvc.yaml says that each stage writes, and when each last ran. That tells its files from the user's."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

from allograph.core.console import warn
from allograph.core.stages import STAGES, require_current
from allograph.core.yaml12 import read_yaml

_TIMES = Path(".dvc/tmp/allograph")
_HEARTBEAT_SECONDS = 0.5


def declared_outputs() -> dict[str, list[Path]]:
    """By stage, from the dvc.yaml of the current folder."""
    stages = read_yaml(Path("dvc.yaml")).get("stages") if Path("dvc.yaml").is_file() else None
    outputs: dict[str, list[Path]] = {}
    for name, stage in stages.items() if isinstance(stages, dict) else []:
        entries = [entry for kind in ("outs", "metrics", "plots") for entry in stage.get(kind) or []]
        outputs[name] = [Path(entry if isinstance(entry, str) else next(iter(entry))) for entry in entries]
    return outputs


@contextmanager
def writing(stage: str) -> Iterator[None]:
    """Run a stage of the repository's own pipeline. A heartbeat dates its end even if it is killed."""
    if Path("dvc.yaml").is_file():
        require_current(Path("dvc.yaml"))
    if stage not in STAGES or not Path(".dvc").is_dir() or os.environ.get("RANK", "0") != "0":
        yield
        return
    outputs = declared_outputs()
    started, running, ended = _time_files(stage)
    _TIMES.mkdir(parents=True, exist_ok=True)
    ended.unlink(missing_ok=True)
    started.touch()
    running.touch()
    stop = threading.Event()

    def beat() -> None:
        while not stop.wait(_HEARTBEAT_SECONDS):
            with suppress(OSError):
                running.touch()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()
        with suppress(OSError):
            ended.touch()
    if hidden := hidden_from_dvc(outputs.get(stage, [])):
        lines = " ".join(f"!/{path.as_posix()}" for path in hidden[:5])
        warn(f"DVC will not store all that {stage} wrote. Add these as lines to the end of .dvcignore: {lines}")


def last_run(stage: str) -> tuple[float, float] | None:
    """From when to when, by the clock of the file system, which on a network may not be this machine's."""
    started, running, ended = _time_files(stage)
    if not (started.exists() and running.exists()):
        return None
    end = ended.stat().st_mtime if ended.exists() else running.stat().st_mtime + 2 * _HEARTBEAT_SECONDS
    return started.stat().st_mtime, end


def hidden_from_dvc(outputs: list[Path]) -> list[Path]:
    rules = Path(".dvcignore")
    ignored = GitIgnoreSpec.from_lines(rules.read_text(encoding="utf-8").splitlines() if rules.is_file() else [])
    paths = (path for output in outputs for path in (*output.glob("*"), *output.glob("*/*")))
    return [path for path in paths if ignored.match_file(path) and not path.is_dir()]


def _time_files(stage: str) -> list[Path]:
    return [_TIMES / f"{stage}.{moment}" for moment in ("started", "running", "ended")]
