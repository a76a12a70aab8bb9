"""The report's learning curves, and what more transcription may bring."""

import math
from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from allograph.reporting import blocks
from allograph.reporting.blocks import Block, Heading, Paragraph, Table
from allograph.reporting.figures import BLUE, GREY, ORANGE, for_print, styled
from allograph.reporting.wording import duration, number, span
from allograph.study.analysis.curves import LEAST_STEP, Curve
from allograph.study.report.scores import SCORE_NAMES

_MULTIPLES = {2: "twice", 4: "four times"}
_PANELS_ACROSS = 4


def learning_section(curves: Sequence[Curve]) -> Iterator[Block]:
    if not curves:
        return
    yield Heading("Learning curve")
    models = list(dict.fromkeys(curve.first.condition.model for curve in curves))
    for place, model in enumerate(models, 1):
        if len(models) > 1:
            yield Heading(model or "", 3)
        for metric, name in (("cer", f"budget-{place}"), ("cer_final", f"budget-final-{place}")):
            if shown := [curve for curve in curves if (curve.first.condition.model, curve.metric) == (model, metric)]:
                yield budget_figure(shown, SCORE_NAMES[metric], name)
    yield Paragraph(
        "Bars are 95% intervals, and a hollow point includes a run that did not learn. Every budget is scored on the "
        "same clips, so the points move together, and their differences are surer than the bars suggest."
    )
    yield Heading("Forecast", 3)
    yield from _forecasts(curves, len(models) > 1)


def _forecasts(curves: Sequence[Curve], with_model: bool) -> Iterator[Block]:
    rows = []
    for curve in curves:
        front = [curve.first.condition.model] * with_model + [curve.first.row, SCORE_NAMES[curve.metric]]
        if curve.forecasts:
            amounts = {"measured": max(point for _, point in curve.measured)}
            amounts |= {f"forecast for {_MULTIPLES[factor]} that": point for factor, point in curve.forecasts.items()}
            for kind, point in amounts.items():
                rows.append([*front, kind, duration(point.seconds), number(point.rate), span(point.low, point.high)])
    if rows:
        header = ["Model"] * with_model + ["Row", "Score", "Kind", "Training audio", "Rate", "Range"]
        yield Table(header, rows, 3 + with_model, "forecast")
        yield Paragraph(
            "A forecast (dotted in the figure) is a guess, and no result. It extends the slope of the largest budgets, "
            "and lets each further doubling gain less than the one before. Its range is plausible, not a 95% interval. "
            "It assumes more speech of the same kind, and the same model and settings."
        )
    if lacking := dict.fromkeys(curve.first.row for curve in curves if not curve.forecasts):
        yield Paragraph(
            f"There is no forecast for {', '.join(lacking)}. One needs the largest budget and a smaller one whose runs "
            f"all learned, and whose amounts of audio differ by a factor of {LEAST_STEP} or more."
        )


@styled
def budget_figure(curves: Sequence[Curve], label: str, name: str) -> blocks.Figure:
    """`curves` are of one model and one score. Each language has a panel."""
    languages: dict[str, list[Curve]] = {}
    for curve in curves:
        languages.setdefault(curve.first.language, []).append(curve)
    across = min(len(languages), _PANELS_ACROSS)
    down = math.ceil(len(languages) / across)
    figure = Figure(figsize=(max(5, 2.8 * across), 0.8 + 2.4 * down), layout="constrained")
    panels = list(figure.subplots(down, across, sharey=True, squeeze=False).flat)
    for axes, own in zip(panels, languages.values(), strict=False):
        _budget_panel(axes, own)
    for axes in panels[len(languages) :]:
        axes.remove()
    highest = max(point.rate for curve in curves for _, point in curve.measured)
    # One very wide interval must not flatten every curve.
    panels[0].set_ylim(0, min(1.15 * panels[0].get_ylim()[1], 1.6 * highest) or 1)
    figure.supxlabel("Training audio (minutes, log scale)", fontsize=9)
    figure.supylabel(label, fontsize=9)
    return for_print(figure, name, f"{label} against the amount of training audio")


def _budget_panel(axes: Axes, curves: Sequence[Curve]) -> None:
    for place, curve in enumerate(curves):
        colour = (BLUE, ORANGE, GREY, "black")[place % 4]
        measured = [point for _, point in curve.measured]
        minutes, rates = [point.seconds / 60 for point in measured], [point.rate for point in measured]
        axes.plot(minutes, rates, color=colour, linestyle="-" if place < 4 else "--", label=curve.first.row)
        for x, (cell, point) in zip(minutes, curve.measured, strict=True):
            axes.plot([x, x], [point.low, point.high], "_-", color=colour, linewidth=1)
            axes.plot(x, point.rate, "o", color=colour, markersize=5, mfc="white" if cell.unlearned else colour)
        if curve.forecasts:
            seconds, rates, lows, highs = map(list, zip(max(measured), *curve.forecasts.values(), strict=True))
            minutes = [amount / 60 for amount in seconds]
            axes.plot(minutes, rates, ":", color=colour)
            axes.fill_between(minutes, lows, highs, color=colour, alpha=0.12, linewidth=0)
    marked = [*(point for _, point in curves[0].measured), *curves[0].forecasts.values()]
    ticks = sorted({float(f"{point.seconds / 60:.2g}") for point in marked})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.minorticks_off()
    axes.legend(fontsize=8)
