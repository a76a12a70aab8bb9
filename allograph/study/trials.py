"""The runs that a study's card stands for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from allograph.settings.params import Params
from allograph.study.corpora import CorpusChoice


@dataclass(frozen=True)
class Condition:
    """One of the card's `models` at one of its `budgets`. None stands for a list that the card does not have."""

    model: str | None
    budget: float | None

    @property
    def label(self) -> str:
        return ", ".join(filter(None, [self.model, f"{self.budget:g} s" if self.budget else None]))


@dataclass(frozen=True, eq=False)
class Trial:
    """One run: a row under one condition, with one seed, on one fold."""

    row: str
    condition: Condition
    params: Params
    corpus: CorpusChoice

    @property
    def fold(self) -> int | None:
        return self.params.data.fold if self.params.data.folds else None

    @property
    def awaits_folds(self) -> bool:
        """With a fold for each speaker, their number is not known until the corpus has been read."""
        return self.params.data.folds is not None and self.fold is None

    def in_folds(self, count: int) -> list["Trial"]:
        return [replace(self, params=with_data(self.params, fold=fold)) for fold in range(1, count + 1)]


def with_data(params: Params, **changes: object) -> Params:
    return params.model_copy(update={"data": params.data.model_copy(update=changes)})


def told_apart(names: Sequence[str]) -> list[str]:
    return [f"{name} ({place})" if names.count(name) > 1 else name for place, name in enumerate(names, 1)]


def model_name(model: str) -> str:
    """A Hub id as it is. A local folder goes by its last part, since reports are shared."""
    path = PurePath(model.replace("\\", "/"))
    like_a_hub_id = len(path.parts) <= 2 and not model.startswith(("/", ".", "~")) and ":" not in model
    return model if like_a_hub_id else path.name
