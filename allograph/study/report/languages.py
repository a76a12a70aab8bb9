"""The parts of the report that compare languages: correlations, scatter plots, and the notes on their measures."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import Bbox

from allograph.reporting import blocks
from allograph.reporting.blocks import Block, Heading, Paragraph
from allograph.reporting.figures import BLUE, GREY, for_print, styled
from allograph.reporting.wording import ABSENT
from allograph.study.analysis.cells import CREDIT, ERRORS, MEASURES, Cell, Conditions, Point, points
from allograph.study.analysis.statistics import FEWEST_LANGUAGES, FEWEST_ROWS, Correlation, correlations
from allograph.study.card import Study
from allograph.study.report.scores import Line, table_by_condition

_HEADER = ["Score", "Measure", "Method", "Rows", "Languages", "r", "95% interval", "p", "One language left out"]
_DISTANCES = (5, 12, 20, 30, 42, 56)
_ANGLES = (0, 180, 30, -30, 150, 210, 90, -90, 60, -60, 120, 240)


def correlations_section(conditions: Conditions) -> Iterator[Block]:
    yield Heading("Correlations")
    unlearned = any(cell.unlearned for cells in conditions.values() for cell in cells)
    if unlearned:
        yield Heading("With all runs", 3)
        yield _table("correlations", conditions)
        yield Heading("Without the runs that did not learn", 3)
        learned = {condition: [cell.learned_only() for cell in cells] for condition, cells in conditions.items()}
        yield _table("correlations-learned", learned)
    else:
        yield _table("correlations", conditions)
    every = "" if unlearned else "Every finished run learned, so none is left out. "
    yield Paragraph(
        f"{every}Each row is one point, but intervals and p-values count languages, since the scripts of one language "
        f"share their audio. They need {FEWEST_LANGUAGES} languages, and are not adjusted for the number of "
        "correlations here. The last column is the lowest and the highest r, each with the language that was left "
        "out; `correlations.csv` has them all."
    )


def _table(name: str, conditions: Conditions) -> Block:
    table = table_by_condition(name, conditions, _HEADER, 3, _lines)
    if not table.rows:
        return Paragraph(f"A correlation needs {FEWEST_ROWS} rows whose scores and measures vary.")
    return table


def _lines(cells: Sequence[Cell]) -> Iterator[Line]:
    for (metric, measure, method), found in correlations(cells).items():
        yield [ERRORS[metric], MEASURES[measure].label, method.title(), *_numbers(found)]


def _numbers(found: Correlation) -> list[object]:
    rest = sorted((value, language) for language, value in found.without.items() if value is not None)
    ends = " to ".join(f"{value:+.2f} ({language})" for value, language in (rest[0], rest[-1])) if rest else ABSENT
    if rest and (lost := [language for language, value in found.without.items() if value is None]):
        ends += f"; undefined without {', '.join(lost)}"
    interval = f"{found.interval.low:+.2f} to {found.interval.high:+.2f}" if found.interval else ABSENT
    p = ABSENT if found.p is None else "< 0.001" if found.p < 0.001 else f"{found.p:.3f}"
    return [found.rows, len(found.without), f"{found.r:+.2f}", interval, p, ends]


def scatter_section(conditions: Conditions) -> Iterator[Block]:
    several = len(conditions) > 1
    plots: list[Block] = []
    for place, (condition, cells) in enumerate(conditions.items(), 1):
        measures = [measure for measure in MEASURES if len(points(cells, measure, "cer")) > 1]
        if measures and several:
            plots.append(Heading(condition.label, 3))
        plots += [scatter_figure(cells, measure, f"{measure}-{place}" if several else measure) for measure in measures]
    if plots:
        yield Heading("Scatter plots")
        yield Paragraph(
            "A point is a row's mean, and its bar spans the seeds. Faint lines join the scripts of one language. "
            "A hollow point includes a run that did not learn."
        )
        yield from plots


def language_notes(study: Study, cells: Sequence[Cell]) -> Iterator[str]:
    if any(cell.published.cer is not None for cell in cells):
        yield (
            f"Published figures are from {CREDIT}. They fine-tuned XLSR-53 on 10,000 s of speech a language, so their "
            "CER is context, and no target for another corpus, model or budget. They give logographicity and phonemes "
            "for native scripts only."
        )
    yield from dict.fromkeys(cell.published.note for cell in cells if cell.published.note)
    yield (
        "Our logographicity is the bits per phoneme that it takes to spell a text given its sound (after Sproat "
        f"and Gutkin, 2021), on {study.card.logographicity_phonemes:,} phonemes of the row's transcripts. The "
        "published one comes from a model's attention, and is on another scale."
    )
    yield (
        "Languages differ in their speakers, their recordings and their share of the model's pretraining, as well "
        "as in their writing. Only the differences between scripts of one language hold those equal."
    )


@styled
def scatter_figure(cells: Sequence[Cell], measure: str, name: str) -> blocks.Figure:
    figure = Figure(figsize=(10, 4.6), layout="constrained")
    panels = [
        (axes, metric, points(cells, measure, metric))
        for axes, metric in zip(figure.subplots(1, 2), ERRORS, strict=True)
    ]
    for axes, metric, shown in panels:
        for language in dict.fromkeys(point.cell.language for point in shown):
            own = sorted((point.x, point.y) for point in shown if point.cell.language == language)
            axes.plot(*zip(*own, strict=True), color=BLUE, linewidth=0.8, alpha=0.25)
        for point in shown:
            _mark(axes, point.x, point.cell, metric, BLUE)
        axes.set(title=ERRORS[metric], xlabel=MEASURES[measure].label)
        if MEASURES[measure].logarithmic and shown:
            axes.set(xscale="log", xlabel=f"{MEASURES[measure].label} (log scale; correlations use the plain count)")
            axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
            axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
        if not shown:
            axes.set(xticks=[], yticks=[])
            axes.text(0.5, 0.5, "Undefined for every row", color=GREY, ha="center", transform=axes.transAxes)
        axes.margins(0.13)
        axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    # Labels are placed in pixels, so the layout has to be final first.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, _, shown in panels:
        _label(axes, shown)
    return for_print(figure, name, f"Error rates against {MEASURES[measure].label.lower()}")


def _mark(axes: Axes, x: float, cell: Cell, metric: str, colour: str) -> None:
    values = cell.values(metric)
    axes.plot([x, x], [min(values), max(values)], color=colour, linewidth=1)
    axes.plot(x, sum(values) / len(values), "o", color=colour, markersize=5, mfc="white" if cell.unlearned else colour)


def _label(axes: Axes, shown: Sequence[Point]) -> None:
    """Give each label the nearest free place, the most crowded points choosing first."""
    pixels = axes.figure.dpi / 72
    centres = [axes.transData.transform((point.x, point.y)) for point in shown]
    taken = [Bbox([centre, centre]).padded(3 * pixels) for centre in centres]
    crowding = [sum(math.dist(centre, other) < 30 * pixels for other in centres) for centre in centres]
    for index in sorted(range(len(shown)), key=lambda index: -crowding[index]):
        point, (x, y) = shown[index], centres[index]
        text = axes.annotate(point.cell.row, (point.x, point.y), (0, 0), textcoords="offset points", fontsize=8)
        width, height = text.get_window_extent().size
        places = []
        for distance in _DISTANCES:
            for angle in map(math.radians, _ANGLES):
                dx, dy = distance * pixels * math.cos(angle), distance * pixels * math.sin(angle)
                left, bottom = x + dx - width * _behind(dx), y + dy - height * _behind(dy)
                box = Bbox.from_bounds(left, bottom, width, height)
                outside = not (axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1))
                places.append((box.count_overlaps(taken) + 2 * outside, distance, box, (x + dx, y + dy)))
        _, distance, box, anchor = min(places, key=lambda place: place[:2])
        taken.append(box.padded(pixels))
        text.set(position=((box.x0 - x) / pixels, (box.y0 - y) / pixels), verticalalignment="bottom")
        if distance > _DISTANCES[0]:
            end = axes.transData.inverted().transform(anchor)
            axes.plot(
                [point.x, end[0]], [point.y, end[1]], color=GREY, linewidth=0.5, scalex=False, scaley=False, zorder=1
            )


def _behind(offset: float) -> float:
    """How much of a label lies before its anchor, so that it grows away from its point."""
    return 0.5 if abs(offset) < 1e-6 else float(offset < 0)
