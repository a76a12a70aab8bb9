"""What a reader must know before trusting a study's numbers."""

from collections.abc import Iterator, Sequence

from allograph.core.wording import counted
from allograph.reporting.document.blocks import Block, Bullets, Notice
from allograph.reporting.wording import duration
from allograph.study.analysis.cells import Conditions
from allograph.study.analysis.results import Failed, Finished, Outcome
from allograph.study.card import Study
from allograph.study.layering import dotted, merged
from allograph.study.report.wording import grouped, named_rows, shown_setting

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
