"""How numbers, metrics and characters are written, the same in a report and in a comparison."""

import unicodedata
from collections.abc import Collection, Mapping
from pathlib import PurePath

from allograph.core.console import counted
from allograph.scoring.diff import readable
from allograph.scoring.intervals import FEWEST_CHANGES, Difference
from allograph.scoring.summary import interval_of, score_of

ABSENT = "–"

LABELS = {
    "cer_final": "Final CER",
    "wer_final": "Final WER",
    "cer": "CER",
    "wer": "WER",
    "cer_no_spaces": "CER without spaces",
    "mixed_er": "Mixed error rate",
    "cer_native": "CER in the native script",
    "errors_per_second": "Calibrated errors per second",
    "cer_untrained": "CER before training",
    "wer_untrained": "WER before training",
}


def labels_for(metrics: Collection[str]) -> dict[str, str]:
    """In the order of LABELS. Beside a final score, the plain one says what it is."""
    return {
        metric: f"{label} with plain decoding" if f"{metric}_final" in metrics else label
        for metric, label in LABELS.items()
        if metric in metrics
    }


def number(value: float | None, signed: bool = False) -> str:
    """Three places, or as many as it takes for a small value not to read as 0."""
    if value is None:
        return ABSENT
    places = next((places for places in range(3, 7) if round(value, places)), 0)
    return f"{value:{'+' if signed else ''}.{places}f}" if places else "0.000"


def span(low: float, high: float, signed: bool = False) -> str:
    return f"{number(low, signed)} to {number(high, signed)}"


def with_interval(scores: Mapping[str, object], metric: str) -> str:
    interval = interval_of(scores, metric)
    return number(score_of(scores, metric)) + (f" ({span(*interval)})" if interval else "")


def without_folders(path: str) -> str:
    """A path that leads outside the repository may hold the name of someone's home folder."""
    outside = PurePath(path).is_absolute() or path.startswith(("~", "../"))
    return f"…/{PurePath(path).name}" if outside else path


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def change(difference: Difference, unit: str) -> str:
    """A difference with its interval, and the reason where too little changed for a verdict."""
    text = number(difference.value, signed=True)
    if not difference.changed:
        return f"{text}; no {unit}'s error count changed"
    if difference.interval is not None:
        text += f", 95% interval {span(*difference.interval, signed=True)}"
    if difference.changed < FEWEST_CHANGES:
        text += f"; only {counted(difference.changed, unit)} changed, too few to tell"
    return text


def character(unit: str, code: bool = True) -> str:
    """A unit of text that stays visible alone. Code points tell look-alikes apart, such as initial and final jamo."""
    if not unit:
        return "(nothing)"
    if unit == " ":
        return "(space)"
    if unit.isascii() and unit.isprintable():
        return unit
    codes = " ".join(f"U+{ord(point):04X}" for point in unit)
    if not unit.isprintable():
        return codes
    base = "◌" if unicodedata.category(unit[0]).startswith("M") else ""
    return base + readable(unit) + (f" ({codes})" if code else "")
