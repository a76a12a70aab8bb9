"""Read a study's card, with the command line's changes, and check the settings of every run."""

import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator, model_validator

from allograph.core.errors import UserError
from allograph.core.storage import read_yaml
from allograph.corpus.card import Card
from allograph.settings.params import BASE_MODEL, Params
from allograph.settings.section import Section, checked
from allograph.study.corpora import choose_corpus
from allograph.study.layering import Layer, assignment, dotted, merged
from allograph.study.trials import Condition, Trial, model_name, told_apart
from allograph.text.languages import base_language

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]*"
MOST_RUNS = 10_000

# Settings that a card gives by keys of its own, and where.
_OWN_KEYS = {
    "lang": "each row",
    "script": "each row",
    "corpus": "the card or a row",
    "seed": "`seeds`",
    "data.folds": "`folds`",
    "data.fold": "`folds`",
}
_VARIED = {"model": "models", "data.train_seconds": "budgets", "plugin.path": "plugins"}
_CARD_OVERRIDES = ("seeds", "models", "budgets", "folds")


class _WithSettings(Section):
    corpus: str | Layer | None = None
    settings: Layer = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _an_empty_key_is_an_absent_one(cls, values: object) -> object:
        """As when every line under `settings:` is commented out."""
        return (
            {key: value for key, value in values.items() if value is not None} if isinstance(values, dict) else values
        )

    @field_validator("settings")
    @classmethod
    def _leaves_the_cards_own_keys_alone(cls, settings: Layer) -> Layer:
        for key in [*settings, *dotted(settings)]:
            if key in _OWN_KEYS:
                raise ValueError(f'"{key}" does not belong under `settings`. Give it in {_OWN_KEYS[key]}.')
        return settings


class StudyRow(_WithSettings):
    lang: str = Field(min_length=1)
    script: str = "native"
    name: str | None = Field(None, pattern=f"^{NAME}$")

    @property
    def label(self) -> str:
        return self.name or (self.lang if self.script == "native" else f"{self.lang}-{self.script}")


class StudyCard(_WithSettings):
    """docs/study.md describes each key."""

    description: str = ""
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0], min_length=1)
    models: list[str] = Field(default_factory=list)
    plugins: list[str | Layer | None] = Field(default_factory=list)
    budgets: list[Annotated[float, Field(gt=0)]] = Field(default_factory=list)
    folds: Annotated[int, Field(ge=2, le=MOST_RUNS)] | Literal["speakers"] | None = None
    logographicity_phonemes: int = Field(2000, ge=300)
    rows: list[StudyRow] = Field(min_length=1)

    @field_validator("folds", mode="before")
    @classmethod
    def _takes_any_case(cls, folds: object) -> object:
        return folds.lower() if isinstance(folds, str) else folds

    @field_validator("seeds", "models", "budgets")
    @classmethod
    def _has_no_repeats(cls, values: list[object]) -> list[object]:
        if repeated := [value for value, count in Counter(values).items() if count > 1]:
            raise ValueError(f"{repeated[0]} is listed twice, and one run would count as two. Remove one.")
        return values

    @field_validator("rows")
    @classmethod
    def _rows_can_be_told_apart(cls, rows: list[StudyRow]) -> list[StudyRow]:
        if repeated := [label for label, count in Counter(row.label for row in rows).items() if count > 1]:
            raise ValueError(f'two rows are called "{repeated[0]}". Remove one, or give each its own `name`.')
        return rows

    @property
    def runs(self) -> int:
        """With a fold for each speaker, the folds of a run count as one."""
        folds = self.folds if isinstance(self.folds, int) else 1
        return len(self.rows) * len(self.seeds) * max(len(self.models), 1) * max(len(self.budgets), 1) * folds


@dataclass(frozen=True)
class Study:
    name: str
    card: StudyCard
    trials: list[Trial]
    overrides: dict[str, object]

    @property
    def languages(self) -> int:
        return len({base_language(row.lang) for row in self.card.rows})


def read_study(path: Path, name: str | None = None, root: Path | None = None, overrides: Sequence[str] = ()) -> Study:
    """`overrides` are KEY=VALUE, and win over the card and its rows."""
    name = name or path.stem
    if not re.fullmatch(NAME, name):
        raise UserError(f'"{name}" cannot name a study. Give --name with ASCII letters, digits, "-", "_" or ".".')
    given = dict(map(assignment, overrides))
    card, forced = _overridden(checked(StudyCard, read_yaml(path), str(path)), given)
    card = _with_a_row_for_each_plugin(card, str(path))
    if card.runs > MOST_RUNS:
        raise UserError(f"{path} asks for {card.runs:,} runs, and a study holds {MOST_RUNS:,}. Divide the card.")
    models = dict(zip(told_apart(list(map(model_name, card.models))), card.models, strict=True))
    names: Sequence[str | None] = list(models)
    budgets: Sequence[float | None] = sorted(card.budgets)
    trials = []
    for model, budget, row in itertools.product(names or [None], budgets or [None], card.rows):
        place = f"{path}, row {row.label}"
        corpus = choose_corpus(_source(given.get("corpus") or row.corpus or card.corpus, place), row.lang, root)
        settings = merged(card.settings, row.settings)
        varied: Layer = {"model": models[model]} if model else {}
        varied |= {"data": {"train_seconds": budget}} if budget else {}
        on_the_card = {setting for setting, key in _VARIED.items() if key not in given}
        if clash := on_the_card & dotted(varied).keys() & dotted(settings).keys():
            raise UserError(
                f"{place}: {min(clash)} is under `settings`, but the card varies it. Remove one of the two."
            )
        own = {"lang": row.lang, "script": row.script, "corpus": corpus.setting}
        folds: Layer = {"data": {"folds": card.folds, "fold": None}} if card.folds else {}
        values = merged(settings, varied, forced, own, folds)
        if values.get("model", "auto") == "auto":
            # A study is many runs, which should all have one model whatever their corpora.
            values["model"] = BASE_MODEL
        for seed in card.seeds:
            params = _params(values | {"seed": seed}, f"{place} (with -S)" if forced else place)
            trial = Trial(row.label, Condition(model, budget), params, corpus)
            trials += trial.in_folds(card.folds) if isinstance(card.folds, int) else [trial]
    return Study(name, card, trials, given)


def _with_a_row_for_each_plugin(card: StudyCard, place: str) -> StudyCard:
    """As rows, and unlike models, they are compared with each other on the same clips."""
    if not card.plugins:
        return card
    if any("plugin.path" in dotted(part.settings) for part in (card, *card.rows)):
        raise UserError(f"{place}: plugin.path is under `settings`, but the card varies it. Remove one of the two.")
    plugins = [entry if isinstance(entry, dict) else {"path": entry} for entry in card.plugins]
    if any("path" not in plugin for plugin in plugins):
        raise UserError(f"{place}: an entry of `plugins` has no `path`. Write it as {{path: idea.py, weight: 0.3}}.")
    endings = told_apart([f"+{Path(str(plugin['path'])).stem}" if plugin["path"] else "" for plugin in plugins])
    rows = [
        row.model_copy(update={"name": row.label + ending, "settings": merged(row.settings, {"plugin": plugin})})
        for row in card.rows
        for ending, plugin in zip(endings, plugins, strict=True)
    ]
    return card.model_copy(update={"rows": rows})


def _params(values: Layer, place: str) -> Params:
    flat = dotted(values)
    for key in ("data.test_seconds", "data.test_clips"):
        if flat.get("data.folds") and flat.get(key):
            raise UserError(f"{place}: `folds` tests every clip once, so {key} cannot hold. Remove one of the two.")
    try:
        return checked(Params, values, place)
    except UserError as error:
        # The advice for a single run would be refused here, where each row has its own script.
        raise UserError(str(error).replace("-S script=", "script: ")) from None


def _source(corpus: object, place: str) -> str | Card:
    if isinstance(corpus, dict):
        return checked(Card, corpus, f"{place}, corpus")
    if not corpus or not isinstance(corpus, str):
        raise UserError(f"{place} has no corpus. Add `corpus: PATH` to the row, or to the card for all rows.")
    return corpus


def _overridden(card: StudyCard, given: Mapping[str, object]) -> tuple[StudyCard, Layer]:
    """The card with the overrides of its own keys, and the other overrides as settings."""
    changes = {key: value for key, value in given.items() if key in _CARD_OVERRIDES}
    forced: Layer = {}
    for key, value in given.items():
        if key not in changes and key != "corpus":
            section, dot, name = key.partition(".")
            forced = merged(forced, {section: {name: value} if dot else value})
    for key in [*forced, *dotted(forced)]:
        if key in _OWN_KEYS:
            raise UserError(f"-S {key}: a study takes this from {_OWN_KEYS[key]}. Change it there.")
    for setting, varied in _VARIED.items():
        if setting in dotted(forced):
            if changes.get(varied):
                raise UserError(f"-S {setting} and -S {varied} contradict each other. Give one of them.")
            changes[varied] = []
    return checked(StudyCard, card.model_dump() | changes, "-S"), forced
