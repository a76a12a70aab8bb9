"""The training log: what happened while a model was trained. Transcribing needs none of it."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from allograph.core import console
from allograph.core.storage import plain, read_json, write_json
from allograph.models.config import ModelConfig

SUMMARY = "summary.json"


class Validated(TypedDict, total=False):
    loss: float | None
    cer: float | None
    wer: float | None


@dataclass
class SelfTraining:
    teacher: str
    """`itself`, or the name of the folder in train.teacher."""
    clips: int
    """The unlabelled clips in all."""
    used: int = 0
    """The clips whose pseudo-label was confident enough to learn from."""
    valid_cer_before: float | None = None
    valid_cer_after: float | None = None
    kept: bool = False
    """Whether the saved model is the student."""


@dataclass
class TrainingLog:
    corpus: str = ""
    seed: int = 0
    clips: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    steps: int = 0
    best_step: int = 0
    validation: Validated = field(default_factory=lambda: Validated())
    learned: bool = True
    undertrained: bool = False
    """Whether it has not learned although its loss was still falling."""
    warnings: list[str] = field(default_factory=list)
    self_training: SelfTraining | None = None

    def warn(self, warning: str) -> None:
        """Show a warning now, and keep it for the report and the model card."""
        self.warnings.append(warning)
        console.warn(warning)


def write_training(folder: Path, config: ModelConfig, log: TrainingLog) -> None:
    """Write the log with a copy of the configuration, so that a report needs no model's folder."""
    write_json(folder / SUMMARY, config.to_json() | plain(log), version=1)


def read_training(folder: Path, lang: str, script: str) -> tuple[ModelConfig, TrainingLog]:
    stored = {"lang": lang, "script": script} | read_json(folder / SUMMARY, version=1)
    return ModelConfig.from_json(stored), TypeAdapter(TrainingLog).validate_python(stored)
