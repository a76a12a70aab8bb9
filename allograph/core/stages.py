"""The table of stages, from which dvc.yaml, the fingerprints and a study's pipeline are all written.

After changing it, run `python -m tools.generate`.
"""

from dataclasses import dataclass, fields
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.plugin import HOOKS, TRAINING_HOOKS

FINGERPRINTS = Path("fingerprints")
LOCAL_STATE = Path(".dvc/tmp/allograph")
"""What is true of this clone alone."""

NETWORK_FILES = (
    *("config.json", "model.safetensors", "generation_config.json", "preprocessor_config.json"),
    *("tokenizer.json", "tokenizer_config.json", "vocab.json"),
)
MODEL_FILES = (
    *("allograph.json", "README.md", "trained-on.json", "lm.json", "lm.safetensors", "decoder.safetensors"),
    *(f"{place}{name}" for place in ("", "base/") for name in NETWORK_FILES),
)
"""Every model has all of these, so that DVC can track them by name. Those that it does not need are placeholders."""


@dataclass(frozen=True)
class Paths:
    """Each stage's output folder."""

    corpus: Path = Path("data/corpus")
    text: Path = Path("data/text")
    vocab: Path = Path("data/vocab")
    audio: Path = Path("data/audio")
    model: Path = Path("data/model")
    train: Path = Path("data/train")
    eval: Path = Path("data/eval")
    reports: Path = Path("reports")

    @classmethod
    def under(cls, root: Path) -> "Paths":
        return cls(**{field.name: root / getattr(cls, field.name) for field in fields(cls)})

    @classmethod
    def holding(cls, path: str) -> str | None:
        """The name of the folder that this path is, or lies in."""
        return next((field.name for field in fields(cls) if Path(path).is_relative_to(getattr(cls, field.name))), None)


@dataclass(frozen=True)
class Stage:
    name: str
    settings: tuple[str, ...]
    """The keys and sections of params.yaml that it depends on."""
    reads: tuple[str, ...]
    """What it depends on of earlier stages' outputs. A folder stands for all that they write there."""
    writes: tuple[str, ...]
    """Files that it always writes. DVC deletes an output whole, so a folder is one only if it is hidden."""
    path_settings: tuple[str, ...] = ()
    """The settings that may name a file or folder of the user's, which is then fingerprinted."""
    hooks: tuple[str, ...] = ()
    """The functions of a plugin that it calls. It depends on their code and on the settings that they read."""

    @property
    def command(self) -> str:
        """As a module, so that `dvc exp run --temp` uses the experiment's copy of the code."""
        return f"python -m stages.{self.name}"

    @property
    def script(self) -> Path:
        return Path("stages", f"{self.name}.py")

    @property
    def fingerprint(self) -> Path:
        return FINGERPRINTS / f"{self.name}.json"

    @property
    def mark(self) -> Path:
        """A file that exists once the stage has started in this clone."""
        return LOCAL_STATE / f"{self.name}.has-run"

    @property
    def folders(self) -> list[str]:
        """The fields of `Paths` that it writes in."""
        return list(dict.fromkeys(filter(None, map(Paths.holding, self.writes))))


def _in(folder: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names)


# The manifest holds a digest of each clip, so it stands for them all.
_MANIFEST = "data/corpus/manifest.jsonl"

_TABLE = [
    Stage(
        "download",
        settings=("lang", "corpus", "data"),
        path_settings=("corpus",),
        hooks=("read_corpus",),
        reads=(),
        writes=_in("data/corpus", "manifest.jsonl", "summary.json", "dropped.jsonl", "unread.jsonl", ".shards"),
    ),
    Stage(
        "convert",
        settings=("lang", "script", "text"),
        hooks=("convert",),
        reads=(_MANIFEST,),
        writes=_in("data/text", "references.jsonl", "summary.json"),
    ),
    Stage(
        "vocab",
        settings=("vocab",),
        reads=(_MANIFEST, "data/text"),
        writes=_in("data/vocab", "units.json", "stats.json"),
    ),
    Stage(
        "preprocess",
        settings=("preprocess",),
        reads=(_MANIFEST,),
        writes=_in("data/audio", "state.json", "dataset_info.json", ".shards"),
    ),
    Stage(
        "train",
        settings=("lang", "script", "corpus", "model", "seed", "text", "preprocess", "train"),
        hooks=("convert", *TRAINING_HOOKS),
        path_settings=(
            *("model", "train.start_from", "train.teacher", "train.noise", "train.lm_text"),
            *("train.tokenizer_from", "train.config_from", "train.feature_extractor_from"),
        ),
        reads=(_MANIFEST, "data/corpus/summary.json", "data/text", "data/vocab/units.json", "data/audio"),
        writes=_in("data/model", *MODEL_FILES) + _in("data/train", "summary.json", "curves.csv"),
    ),
    Stage(
        "evaluate",
        settings=("lang", "script", "text", "evaluate"),
        hooks=("convert", "metrics"),
        reads=(_MANIFEST, "data/text", "data/vocab/units.json", "data/audio", "data/model"),
        writes=_in("data/eval", "predictions.jsonl", "metrics.json", "model-card.md"),
    ),
    Stage(
        "report",
        settings=("lang", "script", "corpus", "model", "seed", "report"),
        hooks=tuple(HOOKS),
        reads=("data/corpus/summary.json", "data/text", "data/vocab", "data/audio", "data/train", "data/eval"),
        writes=_in(
            "reports", "report.md", "figures", "report.html", "metrics.json", "errors.json", "scores.json", "curves.csv"
        ),
    ),
]
STAGES = {stage.name: stage for stage in _TABLE}

# How dvc.yaml declares the outputs that git holds. All others are in DVC's cache.
IN_GIT = {
    # These two persist: the stage removes the figures that the last report showed, and leaves any others.
    "reports/report.md": ("outs", "cache: false, persist: true"),
    "reports/figures": ("outs", "cache: false, persist: true"),
    "reports/errors.json": ("outs", "cache: false"),
    "reports/metrics.json": ("outs", "cache: false"),
    "reports/scores.json": ("metrics", "cache: false"),
    "reports/curves.csv": ("plots", "cache: false, x: step, y: valid_cer"),
}

_SOURCES = """\
# Written by allograph. A stage depends on its settings, on what it reads, and on its fingerprint.
stages:
  # Runs every time, and writes each stage's fingerprint: digests of the code that it imports and of your files that it
  # reads. Stages do not depend on those files themselves, since `dvc exp run` would commit them.
  sources:
    cmd: python -m stages.sources
    always_changed: true
    outs:
"""
_PLOTS = """
plots:
  - Loss:
      x: step
      y: {reports/curves.csv: [train_loss, valid_loss]}
      y_label: loss per label
  - Validation error:
      x: step
      y: {reports/curves.csv: [valid_cer, valid_wer]}
      y_label: error rate
"""


def dependencies(stage: Stage) -> list[str]:
    """As dvc.yaml lists them."""
    written = [output for earlier in _TABLE for output in earlier.writes]
    deps = [stage.fingerprint.as_posix(), stage.script.as_posix(), "requirements.txt"]
    for path in stage.reads:
        deps += [output for output in written if Path(output).is_relative_to(path)] or [path]
    return deps


def dvc_yaml() -> str:
    lines = [f"      - {stage.fingerprint.as_posix()}: {{cache: false, persist: true}}" for stage in _TABLE]
    for stage in _TABLE:
        lists: dict[str, list[str]] = {"deps": dependencies(stage), "outs": []}
        for output in stage.writes:
            kind, options = IN_GIT.get(output, ("outs", ""))
            lists.setdefault(kind, []).append(f"{output}: {{{options}}}" if options else output)
        lines += ["", f"  {stage.name}:", f"    cmd: {stage.command}", f"    params: [{', '.join(stage.settings)}]"]
        for kind, entries in lists.items():
            lines += [f"    {kind}:", *(f"      - {entry}" for entry in entries)]
    return _SOURCES + "\n".join(lines) + "\n" + _PLOTS


def require_current(pipeline: Path) -> None:
    """With an earlier release's dvc.yaml, DVC would watch and store the wrong files."""
    declared = pipeline.read_text(encoding="utf-8", errors="replace")
    for stage in _TABLE:
        if missing := [path for path in (*dependencies(stage), *stage.writes) if path not in declared]:
            is_clone = (pipeline.parent / "tools/generate.py").is_file()
            raise UserError(
                f"{pipeline} was written for another version of allograph: it lacks {missing[0]}. "
                f"Run `{'python -m tools.generate' if is_clone else 'allograph init --upgrade'}`."
            )
