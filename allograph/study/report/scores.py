"""The report's tables of scores: of rows, of folds, and of pairs of rows."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from allograph.core.console import counted
from allograph.reporting.blocks import Block, Heading, Paragraph, Table
from allograph.reporting.wording import ABSENT, duration, number, span
from allograph.scoring.summary import plugin_metrics
from allograph.study.analysis.cells import ERRORS, MEASURES, Cell, Conditions, measured
from allograph.study.analysis.results import Finished
from allograph.study.analysis.statistics import Pair, script_pairs, variant_pairs
from allograph.study.card import Study

SCORE_NAMES = {**ERRORS, "cer_final": "Final CER", "wer": "WER", "cer_native": "Native CER"}

Line = Sequence[object]

_PAIR_HEADER = ["A", "B", "Score", "B is", "A's score", "B's score", "B − A", "95% interval"]


def rows_section(study: Study, conditions: Conditions) -> Iterator[Block]:
    every = [cell for cells in conditions.values() for cell in cells]
    scripts_differ = any(cell.values("cer_native") != cell.values("cer") for cell in every) or study.languages > 1
    others = ["wer", "cer_native", "errors_per_second"] if scripts_differ else ["wer"]
    others += plugin_metrics(*(seed.rates for cell in every for seed in cell.seeds))
    named = any(cell.params.plugin.path for cell in every)
    header = ["Row", *["Plugin"] * named, "Runs", "CER", "95% interval", "Final CER", "95% interval"]
    header += [*(SCORE_NAMES.get(metric, metric) for metric in others), "Published CER"]
    scores = table_by_condition(
        "scores", conditions, header, 2 + named, partial(map, partial(_scores, study, named, others))
    )
    yield Heading("Rows")
    yield scores.without_empty_columns()
    yield Paragraph(" ".join(_how_to_read(study, every, scripts_differ)))

    measures = [name for name, measure in MEASURES.items() if study.languages > 1 or not measure.across_languages]
    header = ["Row", "Train", "Test", *(MEASURES[name].label for name in measures)]
    data = table_by_condition(
        "data", conditions, header, 1, lambda cells: [_data(c, measures) for c in cells if c.seeds]
    )
    if data.rows:
        yield data.without_empty_columns()
        first_fold = "the first fold's" if study.card.folds else "the"
        yield Paragraph(f"Graphemes and entropy are of {first_fold} training text.")


def _scores(study: Study, with_plugin: bool, others: Sequence[str], cell: Cell) -> Line:
    runs = len(cell.outcomes)
    problems = [(cell.failed, "failed"), (cell.unlearned, "did not learn")]
    status = ", ".join(f"{count} of {runs} {what}" for count, what in problems if count) or str(runs)
    line = [cell.row, *[cell.params.plugin.label or "none"] * with_plugin, "failed" if cell.failed == runs else status]
    for metric in ("cer", "cer_final"):
        interval = cell.interval(metric)
        line += [_spread(cell, metric), span(*interval) if interval else ABSENT]
    line += [_spread(cell, metric) for metric in others]
    return [*line, number(cell.published.cer) if study.languages > 1 else ABSENT]


def _spread(cell: Cell, metric: str) -> str:
    values = cell.values(metric)
    return number(cell.mean(metric)) + (f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else "")


def _how_to_read(study: Study, cells: Sequence[Cell], scripts_differ: bool) -> Iterator[str]:
    if study.card.folds:
        yield "Each clip was tested once, by a model that had not trained on it, and the folds' transcripts are pooled."
    else:
        yield "Scores are on the test split."
    if len(study.card.seeds) > 1:
        yield "Each is the mean over seeds ± their standard deviation."
        yield "The interval allows for which clips or speakers were tested, and for the spread over seeds."
    else:
        yield "The interval allows for which clips or speakers were tested."
    if any(cell.values("cer_final") for cell in cells):
        yield "Final CER is of what `allograph transcribe` writes, with the decoder that did best on valid."
    if scripts_differ:
        yield (
            "CER counts each script's own characters, so it is not one scale. Native CER is scored after converting "
            "back, where that is exact. Errors per second is the calibrated rate, which allows for how many characters "
            "a script spends. It also falls with slow speech and silence, and is undefined from a CER of 1."
        )


def _data(cell: Cell, measures: Sequence[str]) -> Line:
    values = [measured(cell, name) for name in measures]
    shown = [ABSENT if value is None else str(value) if isinstance(value, int) else f"{value:.2f}" for value in values]
    return [cell.row, duration(cell.train_seconds), counted(len(cell.seeds[0].clips), "clip"), *shown]


def folds_section(conditions: Conditions) -> Iterator[Block]:
    header = ["Row", "Fold", "Train", "Test", "CER", "Final CER"]
    table = table_by_condition(
        "folds", conditions, header, 2, lambda cells: [line for cell in cells for line in _folds(cell)]
    )
    if table.rows:
        yield Heading("Folds")
        yield table.without_empty_columns()
        yield Paragraph(
            "Folds share most of their training data, so they are not independent repeats, and their spread is no "
            "interval. It does show how far one test split could mislead. Speakers are not named here."
        )


def _folds(cell: Cell) -> Iterator[Line]:
    folds: dict[int | None, list[Finished]] = {}
    for run in cell.outcomes:
        if isinstance(run, Finished):
            folds.setdefault(run.trial.fold, []).append(run)
    for fold, runs in sorted(folds.items()):
        line = [cell.row, fold, duration(runs[0].splits["train"].seconds), counted(len(runs[0].clips), "clip")]
        for metric in ("cer", "cer_final"):
            rates = [run.rates[metric] for run in runs if metric in run.rates]
            line.append(number(statistics.fmean(rates)) if rates else ABSENT)
        yield line


def scripts_section(conditions: Conditions) -> Iterator[Block]:
    scripts = {(cell.language, cell.params.script) for cells in conditions.values() for cell in cells}
    if len(scripts) == len({language for language, _ in scripts}):
        return
    yield Heading("Scripts of one language")
    table = table_by_condition("scripts", conditions, _PAIR_HEADER, 4, lambda cells: _differences(script_pairs(cells)))
    if not table.rows:
        yield Paragraph("No two scripts of a language have finished runs on the same test clips.")
        return
    yield table
    yield Paragraph(
        "Both scripts are scored on the same clips. The interval allows for which clips or speakers were tested and "
        "for the spread over seeds. Native CER is the fairest comparison, and then errors per second. Two scripts' "
        "own CERs count different things, so they get no verdict."
    )


def variants_section(conditions: Conditions) -> Iterator[Block]:
    table = table_by_condition(
        "differences", conditions, _PAIR_HEADER, 4, lambda cells: _differences(variant_pairs(cells))
    )
    if table.rows:
        yield Heading("Rows that differ in their settings")
        yield table
        yield Paragraph(
            "Each row is set against the card's first one with the same test clips and references. The interval allows "
            "for which clips or speakers were tested and for the spread over seeds, but not for the number of rows."
        )


def _differences(pairs: Iterable[Pair]) -> Iterator[Line]:
    for pair in pairs:
        scripts_differ = pair.first.params.script != pair.second.params.script
        cautions = ["a run did not learn"] * bool(pair.first.unlearned or pair.second.unlearned)
        cautions += ["one seed"] * (min(len(pair.first.seeds), len(pair.second.seeds)) == 1)
        cautions += ["other settings differ too"] * (scripts_differ and pair.differs_otherwise)
        for found in pair.contrasts:
            verdict = "on another scale" if scripts_differ and found.metric == "cer" else found.difference.verdict
            verdict += f" ({'; '.join(cautions)})" if cautions else ""
            values = [number(found.first), number(found.second), number(found.difference.value, signed=True)]
            interval = span(*found.difference.interval, signed=True) if found.difference.interval else ABSENT
            yield [pair.first.row, pair.second.row, SCORE_NAMES[found.metric], verdict, *values, interval]


def table_by_condition(
    name: str,
    conditions: Conditions,
    header: Sequence[str],
    labels: int,
    lines: Callable[[Sequence[Cell]], Iterable[Line]],
) -> Table:
    """With columns for the model and the budget in front, where the card varies them."""
    models = len({condition.model for condition in conditions}) > 1
    budgets = len({condition.budget for condition in conditions}) > 1
    front = ["Model"] * models + ["Budget"] * budgets
    rows = []
    for condition, cells in conditions.items():
        own = [condition.model] * models + ([f"{condition.budget:g} s"] if budgets else [])
        rows += [[*own, *line] for line in lines(cells)]
    return Table([*front, *header], rows, len(front) + labels, name)
