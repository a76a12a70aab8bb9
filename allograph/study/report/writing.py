"""Write reports/studies/NAME/: the report, CSV files for programs, and the metrics that DVC compares."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from allograph.core.console import counted
from allograph.core.storage import write_json, write_text
from allograph.reporting.blocks import Block, Bullets, Heading, Paragraph, Table
from allograph.reporting.writers import to_csv, write_markdown_report
from allograph.scoring.summary import plugin_metrics
from allograph.study.analysis.cells import MEASURES, Cell, Conditions, Published, cells_by_condition, published
from allograph.study.analysis.curves import Curve, learning_curves
from allograph.study.analysis.results import Failed, Finished, Outcome
from allograph.study.analysis.statistics import correlations
from allograph.study.card import Study
from allograph.study.report.languages import correlations_section, language_notes, scatter_section
from allograph.study.report.learning import learning_section
from allograph.study.report.notes import notices, remarks, settings_section
from allograph.study.report.scores import folds_section, rows_section, scripts_section, variants_section
from allograph.study.trials import Condition, model_name

REPORTS = Path("reports/studies")

_DECLARATION = (
    "# This lets `dvc metrics diff` find the study's metrics. It has no stages to run.\nmetrics: [metrics.json]\n"
)

CsvLine = dict[str, object]

_RATES = ["cer", "cer_low", "cer_high", "wer", "cer_native", "errors_per_second"]
_RUN_COLUMNS = ["row", "lang", "script", "model", "budget", "seed", "status", "train_seconds", "clips", *_RATES]
# New columns go last, for programs that count them.
_RUN_COLUMNS += [*MEASURES, "published_cer", "error", "fold", "cer_final", "wer_final"]
_WITH_INTERVAL = ("cer", "cer_final", "wer", "wer_final")
_ROW_COLUMNS = ["row", "lang", "script", "model", "budget", "seeds", "train_seconds", "clips"]
_ROW_COLUMNS += [metric + end for metric in _WITH_INTERVAL for end in ("", "_low", "_high")]
_FORECAST_COLUMNS = ["row", "model", "score", "factor", "train_seconds", "rate", "low", "high"]
_CORRELATION_COLUMNS = ["model", "budget", "runs", "score", "measure", "method", "left_out", "r", "low", "high", "p"]


def write_report(study: Study, outcomes: Sequence[Outcome]) -> Path:
    folder, conditions = REPORTS / study.name, cells_by_condition(outcomes)
    curves = list(learning_curves(conditions)) if len(study.card.budgets) > 1 else []
    write_text(folder / "results.csv", results_csv(study, outcomes))
    write_text(folder / "rows.csv", rows_csv(conditions))
    write_text(folder / "forecast.csv", forecast_csv(curves))
    write_text(folder / "correlations.csv", correlations_csv(study, conditions))
    write_json(folder / "metrics.json", metrics(conditions), version=1)
    write_text(folder / "dvc.yaml", _DECLARATION)
    return write_markdown_report(folder, list(_blocks(study, outcomes, conditions, curves)))


def _blocks(
    study: Study, outcomes: Sequence[Outcome], conditions: Conditions, curves: Sequence[Curve]
) -> Iterator[Block]:
    runs = [run for run in outcomes if isinstance(run, Finished)]
    yield Heading(f"Study: {study.name}", 1)
    if study.card.description:
        yield Paragraph(study.card.description)
    yield Paragraph(_size(study, outcomes))
    yield from notices(study, outcomes, conditions)
    yield from rows_section(study, conditions)
    notes = remarks(study, runs)
    if runs:
        yield from learning_section(curves)
        yield from variants_section(conditions)
        yield from scripts_section(conditions)
        if study.card.folds:
            yield from folds_section(conditions)
    if study.languages > 1:
        notes += language_notes(study, next(iter(conditions.values())))
        if runs:
            yield from correlations_section(conditions)
            yield from scatter_section(conditions)
    if notes:
        yield Heading("Notes")
        yield Bullets(notes)
    yield from settings_section(study, runs)


def _size(study: Study, outcomes: Sequence[Outcome]) -> str:
    card = study.card
    folds = " and a fold for each speaker" if card.folds == "speakers" else f" and {card.folds} folds"
    return (
        f"{counted(len(card.rows), 'row')} in {counted(study.languages, 'language')}, with "
        f"{counted(len(card.seeds), 'seed')}{folds if card.folds else ''}: {counted(len(outcomes), 'run')}."
    )


def results_csv(study: Study, outcomes: Iterable[Outcome]) -> str:
    lines = [_run(study, outcome) for outcome in outcomes]
    return _csv([*_RUN_COLUMNS, *_plugin_columns(lines, _RUN_COLUMNS)], lines)


def _plugin_columns(lines: Sequence[CsvLine], usual: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for line in lines for name in line if name not in usual))


def _naming(run: Outcome) -> CsvLine:
    trial, params = run.trial, run.trial.params
    line: CsvLine = {"row": trial.row, "lang": params.lang, "script": params.script}
    line |= {"plugin": params.plugin.label} if params.plugin.path else {}
    return line | {"model": trial.condition.model or model_name(params.model), "budget": params.data.train_seconds}


def _run(study: Study, run: Outcome) -> CsvLine:
    params = run.trial.params
    table = published(params.lang, params.script) if study.languages > 1 else Published()
    line = _naming(run) | {"seed": params.seed, "fold": run.trial.fold, "published_cer": table.cer}
    if isinstance(run, Failed):
        return line | {"status": "failed", "error": run.why}
    line |= {"status": "ok" if run.learned else "did not learn"}
    line |= {"train_seconds": run.splits["train"].seconds, "clips": len(run.clips)}
    line |= {name: run.rates.get(name) for name in [*_RATES, "cer_final", "wer_final"]}
    line |= {f"plugin_{name}": run.rates[name] for name in plugin_metrics(run.rates)}
    return line | {name: measure.of(run, table) for name, measure in MEASURES.items()}


def rows_csv(conditions: Conditions) -> str:
    lines = [_row(cell) for cells in conditions.values() for cell in cells]
    return _csv([*_ROW_COLUMNS, *_plugin_columns(lines, _ROW_COLUMNS)], lines)


def _row(cell: Cell) -> CsvLine:
    line = _naming(cell.outcomes[0]) | {"seeds": len(cell.seeds)}
    if cell.seeds:
        line |= {"train_seconds": cell.train_seconds, "clips": len(cell.seeds[0].clips)}
    for metric in _WITH_INTERVAL:
        line[metric] = cell.mean(metric)
        if interval := cell.interval(metric):
            line |= {f"{metric}_low": round(interval.low, 4), f"{metric}_high": round(interval.high, 4)}
    own = plugin_metrics(*(seed.rates for seed in cell.seeds))
    return line | {f"plugin_{name}": cell.mean(name) for name in own}


def forecast_csv(curves: Iterable[Curve]) -> str:
    lines = []
    for curve in curves:
        line = {"row": curve.first.row, "model": _naming(curve.first.outcomes[0])["model"], "score": curve.metric}
        for factor, point in curve.forecasts.items():
            rates = {name: round(getattr(point, name), 4) for name in ("rate", "low", "high")}
            lines.append(line | {"factor": factor, "train_seconds": point.seconds} | rates)
    return _csv(_FORECAST_COLUMNS, lines)


def correlations_csv(study: Study, conditions: Conditions) -> str:
    lines: list[CsvLine] = []
    for condition, cells in conditions.items() if study.languages > 1 else ():
        lines += _correlations(condition, "all", cells)
        if any(cell.unlearned for cell in cells):
            lines += _correlations(condition, "learned", [cell.learned_only() for cell in cells])
    return _csv(_CORRELATION_COLUMNS, lines)


def _correlations(condition: Condition, runs: str, cells: Sequence[Cell]) -> Iterator[CsvLine]:
    for (score, measure, method), found in correlations(cells).items():
        line: CsvLine = {"model": condition.model, "budget": condition.budget, "runs": runs}
        line |= {"score": score, "measure": measure, "method": method}
        yield line | {"r": found.r, "p": found.p} | (found.interval._asdict() if found.interval else {})
        yield from (line | {"left_out": language, "r": r} for language, r in found.without.items())


def metrics(conditions: Conditions) -> dict[str, object]:
    """The metrics for DVC. They are few, since each is a column of `dvc exp show`."""
    every = [cell for cells in conditions.values() for cell in cells]
    content: dict[str, object] = {
        "runs_failed": sum(cell.failed for cell in every),
        "runs_unlearned": sum(cell.unlearned for cell in every),
    }
    for condition, cells in conditions.items():
        rates = {"cer": _means(cells, "cer")}
        if final := _means(cells, "cer_final"):
            rates["cer_final"] = final
        content |= {condition.label: rates} if condition.label else rates
    return content


def _means(cells: Sequence[Cell], metric: str) -> dict[str, float]:
    return {cell.row: round(rate, 4) for cell in cells if (rate := cell.mean(metric)) is not None}


def _csv(columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> str:
    values = ([line.get(name) for name in columns] for line in lines)
    return to_csv(Table(columns, [[f"{x:.6g}" if isinstance(x, float) else x for x in row] for row in values]))
