"""Write reports/studies/NAME/."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from allograph.core.storage import write_bytes, write_json, write_text
from allograph.core.wording import counted
from allograph.reporting.document.blocks import Block, Bullets, Figure, Heading, Paragraph
from allograph.reporting.document.latex import to_latex
from allograph.reporting.document.markdown import FIGURES, to_markdown
from allograph.study.analysis.cells import Conditions, cells_by_condition
from allograph.study.analysis.curves import Curve, learning_curves
from allograph.study.analysis.results import Finished, Outcome
from allograph.study.card import Study
from allograph.study.report.cautions import notices, remarks
from allograph.study.report.exhibits import Exhibit, NamedTable, Plot
from allograph.study.report.exports import correlations_csv, forecast_csv, metrics, results_csv, rows_csv
from allograph.study.report.languages import correlations_section, language_notes, scatter_section
from allograph.study.report.learning import learning_section
from allograph.study.report.provenance import settings_section
from allograph.study.report.scores import folds_section, rows_section, scripts_section, variants_section

REPORTS = Path("reports/studies")
TABLES = "tables"

_DECLARATION = (
    "# This lets `dvc metrics diff` find the study's metrics. It has no stages to run.\nmetrics: [metrics.json]\n"
)
_TABLE_MARK = "% `allograph study` wrote {} and will replace it.\n"


def write_report(study: Study, outcomes: Sequence[Outcome]) -> Path:
    folder, conditions = REPORTS / study.name, cells_by_condition(outcomes)
    curves = list(learning_curves(conditions)) if len(study.card.budgets) > 1 else []
    exhibits = list(_exhibits(study, outcomes, conditions, curves))
    _write_figures(folder, [exhibit for exhibit in exhibits if isinstance(exhibit, Plot)])
    _write_tables(folder / TABLES, [exhibit for exhibit in exhibits if isinstance(exhibit, NamedTable)])
    write_text(folder / "results.csv", results_csv(study, outcomes))
    write_text(folder / "rows.csv", rows_csv(conditions))
    write_text(folder / "forecast.csv", forecast_csv(curves))
    write_text(folder / "correlations.csv", correlations_csv(study, conditions))
    write_json(folder / "metrics.json", metrics(conditions), version=1)
    write_text(folder / "dvc.yaml", _DECLARATION)
    write_text(folder / "report.md", to_markdown(map(_as_block, exhibits)))
    return folder / "report.md"


def _exhibits(
    study: Study, outcomes: Sequence[Outcome], conditions: Conditions, curves: Sequence[Curve]
) -> Iterator[Exhibit]:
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


def _as_block(exhibit: Exhibit) -> Block:
    if isinstance(exhibit, Plot):
        return Figure(f"{exhibit.name}.png", exhibit.description, exhibit.drawing.png)
    return exhibit.table if isinstance(exhibit, NamedTable) else exhibit


def _write_figures(folder: Path, plots: Collection[Plot]) -> None:
    # Only figures that the last report showed are ours to remove.
    if (folder / "report.md").is_file():
        earlier = re.findall(rf"\]\({FIGURES}/([\w-]+)\.png\)", (folder / "report.md").read_text("utf-8", "replace"))
        for name in set(earlier) - {plot.name for plot in plots}:
            for suffix in (".png", ".pdf"):
                (folder / FIGURES / (name + suffix)).unlink(missing_ok=True)
    for plot in plots:
        write_bytes(folder / FIGURES / f"{plot.name}.png", plot.drawing.png)
        write_bytes(folder / FIGURES / f"{plot.name}.pdf", plot.drawing.pdf)


def _write_tables(folder: Path, tables: Collection[NamedTable]) -> None:
    # The mark has the file's name in it, so that a copy under another name is the user's.
    for path in folder.glob("*.tex"):
        if path.read_text("utf-8", "replace").startswith(_TABLE_MARK.format(path.name)):
            path.unlink()
    for table in tables:
        name = f"{table.name}.tex"
        write_text(folder / name, _TABLE_MARK.format(name) + to_latex(table.table))
