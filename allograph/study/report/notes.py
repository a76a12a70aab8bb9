"""A study's cautions, and what each row ran with. The report is committed, so they quote no path or user's text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from allograph.core.console import counted
from allograph.reporting.blocks import Block, Bullets, Heading, Notice, Paragraph, Table
from allograph.reporting.wording import duration
from allograph.settings.params import Params
from allograph.study.analysis.cells import Conditions
from allograph.study.analysis.results import Failed, Finished, Outcome, SplitSize
from allograph.study.card import Study
from allograph.study.layering import dotted, merged
from allograph.study.trials import Trial, model_name

# Clips are whole, so a budget is never met to the second.
FILLED = 0.95
LITTLE_TRAINING_SECONDS = 1200
LITTLE_TEST_SECONDS = 600
NOTABLY_UNSEEN = 0.02

_SHOULD_BE_EQUAL = ("model", "train.", "data.train_seconds", "data.train_clips")
# `auto` makes these a share of the run's length, which no two corpora have alike.
_FOLLOW_THE_LENGTH = ("warmup_steps", "head_steps")


def notices(study: Study, outcomes: Sequence[Outcome], conditions: Conditions) -> Iterator[Block]:
    runs = [run for run in outcomes if isinstance(run, Finished)]
    if failed := [run for run in outcomes if isinstance(run, Failed)]:
        also = " A seed that lacks a fold has no pooled score." if study.card.folds else ""
        yield Notice(
            f"{len(failed)} of {counted(len(outcomes), 'run')} failed.",
            f"No figure below includes them.{also} Each stage's own message is in its `log.txt`, under "
            f"`studies/.runs/{study.name}/`.",
        )
        yield Bullets(grouped((run.trial, run.why) for run in failed))
    if study.overrides:
        changes = "; ".join(shown_setting(key, value) for key, value in study.overrides.items())
        yield Notice("This is not the card as written.", f"The command line set {changes}.")
    if synthetic := [run.trial for run in runs if run.synthetic]:
        where = "every row" if len(synthetic) == len(runs) else named_rows(synthetic)
        yield Notice("Synthetic speech.", f"In {where}, the scores say nothing about real speech.")
    if leaked := [run.trial for run in runs if run.rates.get("trained_on")]:
        yield Notice(
            "A model was tested on its own training data.",
            f"In {named_rows(leaked)}, it or a model that it started from has learnt from test clips, so its scores "
            "are too good.",
        )
    yield from _amounts(runs, conditions)
    if study.languages > 1 and (unequal := _unequal(conditions)):
        yield Notice(
            "The rows were not trained alike.",
            f"They differ in {', '.join(unequal)}, which can move a correlation. A setting that is left at `auto` can "
            "depend on the language: give it a value on the card.",
        )
    if unlearned := [run.trial for run in runs if not run.learned]:
        both = " Correlations are given with and without them." if study.languages > 1 else ""
        yield Notice(
            f"{len(unlearned)} of {counted(len(runs), 'finished run')} did not learn.",
            f"They are in {named_rows(unlearned)}. Such a score shows that training failed, and not how hard the "
            f"language or the script is.{both}",
        )
    if runs and len(study.card.seeds) == 1:
        yield Notice("One seed.", "Nothing here shows how far another seed would move a score.")


def _amounts(runs: Sequence[Finished], conditions: Conditions) -> Iterator[Block]:
    cells = [cell for cells in conditions.values() for cell in cells if cell.seeds]
    train = [cell.train_seconds for cell in cells]
    test = [sum(run.splits["test"].seconds for run in cell.seeds[0].folds) for cell in cells]
    if cells and (min(train) < LITTLE_TRAINING_SECONDS or min(test) < LITTLE_TEST_SECONDS):
        yield Notice(
            "This rests on very little audio.",
            f"A row trains on {_range(train)} and is tested on {_range(test)}. With so little, a large script has "
            "many characters that training never shows, and another sample of speakers could reorder the rows.",
        )
    short = {}
    for run in runs:
        budget, seconds = run.trial.params.data.train_seconds, run.splits["train"].seconds
        if budget and seconds < FILLED * budget:
            short[named_rows([run.trial])] = f"{seconds:.0f} s of {budget:g} s"
    if short:
        listed = "; ".join(f"{row} has {amount}" for row, amount in short.items())
        yield Notice("Not every row fills its training budget.", f"{listed}.")


def _unequal(conditions: Conditions) -> list[str]:
    """What differs between the rows of one condition, besides their speech and their writing."""
    keys: set[str] = set()
    uneven = False
    for cells in conditions.values():
        settings = [_as_trained(cell.seeds[0].folds[0]) for cell in cells if cell.seeds]
        for own in settings[1:]:
            keys |= {key for key in own if key.startswith(_SHOULD_BE_EQUAL) and own[key] != settings[0].get(key)}
        seconds = [cell.train_seconds for cell in cells if cell.seeds and cell.params.data.train_seconds is None]
        uneven = uneven or min(seconds, default=0) < FILLED * max(seconds, default=0)
    return sorted(keys) + ["the amount of training audio"] * uneven


def _as_trained(run: Finished) -> dict[str, object]:
    resolved = {name: value for name, value in run.resolved.items() if name not in _FOLLOW_THE_LENGTH}
    return dotted(merged(run.trial.params.model_dump(), {"train": resolved}))


def remarks(study: Study, runs: Sequence[Finished]) -> list[str]:
    return grouped((run.trial, remark) for run in runs for remark in _remarks(study, run))


def _remarks(study: Study, run: Finished) -> Iterator[str]:
    fold = f" (fold {run.trial.fold})" if run.trial.fold else ""
    if run.speakers_unknown:
        yield "Speakers are not all named, so train and test may share some."
    if shared := [counted(count, noun) for noun, count in run.shared.items()]:
        yield f"Train and test share {' and '.join(shared)}{fold}."
    if left_out := sum(run.left_out.values()):
        yield f"Training left out {counted(left_out, 'clip')} of the budget{fold}: {', '.join(run.left_out)}."
    if run.unseen_share >= NOTABLY_UNSEEN:
        yield f"{run.unseen_share:.0%} of the test text is characters that the training vocabulary lacks{fold}."
    if study.languages == 1:
        return
    if run.logographicity is None:
        yield "There is no phonemiser, or too little text, for our logographicity."
    elif not run.enough_text:
        phonemes = study.card.logographicity_phonemes
        yield f"The text does not go beyond {phonemes:,} phonemes, so our logographicity may be too high."


def _range(seconds: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys([duration(min(seconds)), duration(max(seconds))]))


def settings_section(study: Study, runs: Sequence[Finished]) -> Iterator[Block]:
    varied = {"lang", "script", "seed", "corpus", "model", "data.fold"}
    if study.card.budgets:
        varied.add("data.train_seconds")
    said = []
    for trial in study.trials:
        chosen = dotted(trial.params.model_dump(exclude_unset=True))
        said += [(trial, shown_setting(key, value)) for key, value in chosen.items() if key not in varied]
    for run in runs:
        revision = f" at {run.revision[:12]}" if run.revision else ""
        said.append((run.trial, f"model: {model_name(run.trial.params.model)}{revision}"))
    having: dict[str, set[Trial]] = {}
    for trial, setting in said:
        having.setdefault(setting, set()).add(trial)
    everyone = {run.trial for run in runs} or set(study.trials)
    common = [setting for setting, trials in having.items() if trials >= everyone]

    yield Heading("Settings")
    yield Paragraph("Settings that are not listed have their defaults.")
    if said:
        yield Bullets([*common, *grouped(pair for pair in said if pair[1] not in common)])
    if runs:
        yield _corpora(runs, bool(study.card.folds))


def _corpora(runs: Sequence[Finished], with_folds: bool) -> Table:
    users: dict[str, list[Finished]] = {}
    for run in runs:
        users.setdefault(run.fingerprint, []).append(run)
    rows = []
    for fingerprint, sharing in users.items():
        run = sharing[0]
        corpus = (", ".join(run.trial.corpus.hubs) or "demo") if run.public else "private"
        sizes = [_size(run.splits.get(name)) for name in ("train", "valid", "test")]
        fold = [run.trial.fold] * with_folds
        rows.append([named_rows(user.trial for user in sharing), *fold, corpus, fingerprint[:12], *sizes])
    header = ["Rows", *["Fold"] * with_folds, "Corpus", "Fingerprint", "Train", "Valid", "Test"]
    return Table(header, rows, 3 + with_folds, "corpora")


def _size(split: SplitSize | None) -> str:
    if not split:
        return "none"
    speakers = f", {counted(split.speakers, 'speaker')}" if split.speakers else ""
    return f"{split.seconds:,.0f} s, {counted(split.clips, 'clip')}{speakers}"


def grouped(said: Iterable[tuple[Trial, str]]) -> list[str]:
    """Each sentence once, after the rows that it is about."""
    trials: dict[str, list[Trial]] = {}
    for trial, sentence in said:
        trials.setdefault(sentence, []).append(trial)
    return [f"{named_rows(found)}: {sentence}" for sentence, found in trials.items()]


def named_rows(trials: Iterable[Trial]) -> str:
    names = (f"{trial.row} ({trial.condition.label})" if trial.condition.label else trial.row for trial in trials)
    return ", ".join(dict.fromkeys(names))


def shown_setting(key: str, value: object) -> str:
    """Free text can be a path, a name or a word of the corpus, and reports are committed."""
    if key == "model":
        return f"{key}: {model_name(str(value))}"
    if key == "models" and isinstance(value, list):
        return f"{key}: {', '.join(map(model_name, value))}"
    if key in ("seeds", "budgets", "folds") or not value or value == "auto" or not _takes_free_text(key):
        return f"{key}: {json.dumps(value, ensure_ascii=False)}"
    return f"{key}: (not shown)"


def _takes_free_text(key: str) -> bool:
    kind: object = Params
    for name in key.split("."):
        field = getattr(kind, "model_fields", {}).get(name)
        if field is None:
            return True
        kind = field.annotation
    return hasattr(kind, "model_fields") or _holds_text(kind)


def _holds_text(kind: object) -> bool:
    """The choices of a `Literal` are values, not the type `str`, and are our own words."""
    return kind is str or any(map(_holds_text, get_args(kind)))
