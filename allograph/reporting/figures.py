"""The report's figures. They hold no text of the user's, since matplotlib's own font lacks most scripts."""

import io
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from allograph.reporting import blocks
from allograph.scoring.clips import Calibration
from allograph.scoring.summary import Split, interval_of, leading, score_of

BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#6e7781"
GREEN, PURPLE = "#009e73", "#cc79a7"

# Starting from "default" keeps a user's matplotlibrc from changing a committed file.
styled = matplotlib.style.context(
    [
        "default",
        {
            "axes.grid": True,
            "axes.axisbelow": True,
            "axes.spines.right": False,
            "axes.spines.top": False,
            "axes.titlelocation": "left",
            "axes.titlesize": 10,
            "font.size": 9,
            "grid.color": "#e6e9ed",
            "legend.frameon": False,
            "text.parse_math": False,
        },
    ]
)


@styled
def curves_figure(curves: Sequence[Mapping[str, str]], best_step: int) -> bytes:
    figure = Figure(figsize=(9, 3), layout="constrained")
    loss, error = figure.subplots(1, 2)
    for axes, title, lines in (
        (loss, "Loss", {"train_loss": ("train", GREY), "valid_loss": ("valid", BLUE)}),
        (error, "Error rate on valid", {"valid_cer": ("CER", BLUE), "valid_wer": ("WER", ORANGE)}),
    ):
        for column, (label, colour) in lines.items():
            points = [(int(row["step"]), float(row[column])) for row in curves if row.get(column)]
            if points := [point for point in points if math.isfinite(point[1])]:
                axes.plot(*zip(*points, strict=True), ".-", color=colour, label=label)
        axes.axvline(best_step, color=GREY, linestyle=":", label="model kept")
        axes.set(title=title, xlabel="Step", ylim=(0, axes.get_ylim()[1] * 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.legend()
    return png(figure)


@styled
def scores_figure(splits: Sequence[Split]) -> bytes:
    figure = Figure(figsize=(9, 1.1 + 0.4 * len(splits)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, metric in zip(panels, ("cer", "wer"), strict=True):
        for place, scores in enumerate(split.scores for split in splits):
            final = leading(metric, scores)
            if (rate := score_of(scores, final)) is not None:
                axes.plot(rate, place, "o", color=BLUE, label="this model")
            if interval := interval_of(scores, final):
                axes.plot(interval, [place, place], "|-", color=BLUE)
            if (rate := score_of(scores, f"{metric}_untrained")) is not None:
                axes.plot(rate, place, "D", color=ORANGE, mfc="none", label="before training")
        axes.set(title=f"{metric.upper()}, with 95% interval", xlim=(0, axes.get_xlim()[1] * 1.05))
    names = _drawable([split.name for split in splits])
    panels[0].set(yticks=range(len(splits)), yticklabels=names, ylim=(len(splits) - 0.5, -0.5))
    handles, labels = panels[0].get_legend_handles_labels()
    if len(legend := dict(zip(labels, handles, strict=True))) > 1:
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=2)
    return png(figure)


@styled
def errors_figure(split: Split, speakers: Sequence[tuple[float, float]]) -> bytes:
    """`speakers` has the seconds of speech and the CER of each."""
    figure = Figure(figsize=(9, 3), layout="constrained")
    panels = figure.subplots(1, 2 if len(speakers) > 1 else 1, squeeze=False)[0]
    points = [(row["seconds"], clip.rate) for row, clip in zip(split.rows, split.final_edits, strict=True)]
    seconds, rates = zip(*(point for point in points if point[1] is not None), strict=True)
    panels[0].plot(seconds, rates, "o", color=BLUE, markersize=4, markeredgewidth=0, alpha=0.6, clip_on=False)
    panels[0].set(title="CER of each clip", xlabel="Clip length (seconds)")
    if len(speakers) > 1:
        minutes, rates = [length / 60 for length, _ in speakers], tuple(cer for _, cer in speakers)
        panels[1].plot(minutes, rates, "o", color=BLUE, markersize=6, markeredgewidth=0, alpha=0.7, clip_on=False)
        panels[1].set(title="CER of each speaker", xlabel="Speech (minutes)", xlim=(0, max(minutes) * 1.1))
    for axes in panels:
        _mark_overall(axes, score_of(split.scores, split.final_metric) or 0)
    return png(figure)


@styled
def reliability_figure(calibrations: Mapping[str, Calibration]) -> bytes:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    reliability, spread = figure.subplots(1, 2)
    reliability.plot([0, 1], [0, 1], ":", color=GREY, label="perfect")
    colours = itertools.cycle([ORANGE, BLUE, GREEN, PURPLE])
    for name, calibration, colour in zip(_drawable(calibrations), calibrations.values(), colours, strict=False):
        words, confidence, right = zip(*calibration.bins, strict=True)
        reliability.plot(confidence, right, "o-", color=colour, markersize=4, label=name, clip_on=False)
        spread.plot(confidence, words, "o-", color=colour, markersize=4, clip_on=False)
    reliability.set(title="Share of words that are right", xlabel="Confidence", xlim=(0, 1), ylim=(0, 1))
    reliability.legend(loc="upper left")
    spread.set(title="Words behind each point", xlabel="Confidence", xlim=(0, 1), ylim=(0, None))
    spread.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    return png(figure)


def _drawable(splits: Iterable[str]) -> list[str]:
    return [name if name.isascii() else f"split {place}" for place, name in enumerate(splits, 1)]


def _mark_overall(axes: Axes, cer: float) -> None:
    axes.axhline(cer, color=ORANGE, linewidth=1, label="all clips")
    axes.set_ylim(0, axes.get_ylim()[1] * 1.15)
    axes.legend(loc="upper right")


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, metadata={"Software": None})
    return buffer.getvalue()


def for_print(figure: Figure, name: str, description: str) -> blocks.Figure:
    """The figure as a block with a PDF too, for a paper."""
    image, pdf = png(figure), io.BytesIO()
    # Many publishers refuse matplotlib's usual Type 3 fonts. With no date in it, the same results give the same file.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(pdf, format="pdf", metadata=dict.fromkeys(["CreationDate", "Creator", "Producer"]))
    return blocks.Figure(f"{name}.png", description, image, pdf.getvalue())
