"""Settings of the download and preprocess stages."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from allograph.settings.section import Section

Fraction = Annotated[float, Field(gt=0, lt=1)]


class DataSettings(Section):
    train_seconds: float | None = Field(default=None, gt=0)
    """Seconds of training audio to take from each source, as a seeded sample. `null` takes everything."""
    valid_seconds: float | None = Field(default=None, gt=0)
    """The same for the valid split."""
    test_seconds: float | None = Field(default=None, gt=0)
    """The same for each test split."""
    train_clips: int | None = Field(default=None, gt=0)
    """The most training clips to take. With `train_seconds` too, the smaller budget holds."""
    valid_clips: int | None = Field(default=None, gt=0)
    """The same for the valid split."""
    test_clips: int | None = Field(default=None, gt=0)
    """The same for each test split."""
    min_seconds: float = Field(default=0.1, ge=0)
    """Shorter training clips are dropped and listed."""
    max_seconds: float | None = Field(default=60.0, gt=0)
    """Longer training clips are dropped and listed."""
    max_eval_seconds: float | None = Field(default=None, gt=0)
    """Longer valid and test clips are dropped and listed. `null` keeps them all."""
    valid_fraction: Fraction | Literal["auto"] = "auto"
    """The share of clips to hold out where the corpus gives no valid split. `auto` is a tenth, up to 1,000 clips."""
    test_fraction: Fraction | Literal["auto"] = "auto"
    """The same for the test split."""
    max_unreadable: float = Field(default=0.25, ge=0, le=1)
    """The run stops when a larger share of the rows it tried is malformed, or has missing or damaged audio."""
    seed: int = Field(default=0, ge=0)
    """The seed of sampling and splitting."""
    frozen: str | None = Field(default="frozen.json", min_length=1)
    """The file in which `allograph freeze` pins the valid and test clips. `null` ignores it."""
    folds: Annotated[int, Field(ge=2)] | Literal["speakers"] | None = None
    """Cross-validate in this many folds, or with `speakers` in one for each, in place of the corpus's splits."""
    fold: int | None = Field(default=1, ge=1)
    """With `folds`, the one to test on, from 1. `null` stores the clips of all folds undivided, as a study does."""

    @model_validator(mode="after")
    def _something_is_left_to_train_on(self) -> Self:
        if self.max_seconds is not None and self.min_seconds > self.max_seconds:
            raise ValueError("min_seconds is above max_seconds, so no clip could be kept. Change one of them.")
        if sum(0.1 if share == "auto" else share for share in (self.valid_fraction, self.test_fraction)) >= 1:
            raise ValueError("valid_fraction and test_fraction leave nothing to train on. Lower them.")
        if isinstance(self.folds, int) and (self.fold or 1) > self.folds:
            raise ValueError(f"fold is {self.fold}, but there are only {self.folds} folds. Lower it.")
        return self


class PreprocessSettings(Section):
    normalize: bool = False
    """Scale each waveform to zero mean and unit variance."""
