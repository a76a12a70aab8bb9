"""Every score of a run, split by split, as the evaluate stage writes them and reports read them."""

import math
import numbers
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from allograph.core.plugin import Plugin, plugin_with
from allograph.core.storage import digest, read_json, read_jsonl
from allograph.scoring.clips import (
    Prediction,
    blank_output,
    by_split,
    calibration_of,
    edits_by_metric,
    final_text,
    groups_of,
)
from allograph.scoring.diff import WordError, wrong_words
from allograph.scoring.intervals import Interval, rate_interval
from allograph.scoring.rates import Edits, calibrated_errors_per_second, pooled

PLACES = 4
_WITH_INTERVAL = ("cer", "wer", "cer_native", "cer_final", "wer_final")
_OF_A_PART = ("clips", "cer", "wer", "cer_final", "cer_final_low", "cer_final_high", "wer_final")
_PARTS: dict[Literal["sources", "languages"], Literal["source", "lang"]] = {"sources": "source", "languages": "lang"}

PREDICTIONS, SCORES = "predictions.jsonl", "metrics.json"


class Scores(TypedDict, total=False):
    """A score that is undefined is left out. A rate's interval is under its name with `_low` and `_high`."""

    clips: int
    cer: float
    wer: float
    cer_no_spaces: float
    mixed_er: float
    cer_native: float
    cer_final: float
    wer_final: float
    cer_untrained: float
    wer_untrained: float
    interval_unit: str
    substitutions: int
    deletions: int
    insertions: int
    characters: int
    errors_per_second: float
    confidence_ece: float
    confidence_auc: float
    trained_on: int
    """Scored clips that the model trained on, as when the training error is asked for."""
    left_out: int
    """Clips of the split that are not scored, because the model or an ancestor trained on them."""
    fingerprint: str
    sources: dict[str, "Scores"]
    languages: dict[str, "Scores"]


def score_of(scores: Mapping[str, object], name: str) -> float | None:
    value = scores.get(name)
    return value if isinstance(value, int | float) else None


def interval_of(scores: Mapping[str, object], name: str) -> Interval | None:
    low, high = score_of(scores, f"{name}_low"), score_of(scores, f"{name}_high")
    return None if low is None or high is None else Interval(low, high)


def leading(metric: str, present: Mapping[str, object]) -> str:
    """`cer_final` for `cer`, unless the scores are older than that."""
    return f"{metric}_final" if f"{metric}_final" in present else metric


def summarise(predictions: Sequence[Prediction], lang: str, script: str) -> dict[str, Scores]:
    summary = {}
    for split, rows in by_split(predictions).items():
        summary[split] = split_scores(rows, lang, script)
        summary[split].update(cast(Scores, plugin_scores(plugin_with("metrics"), rows)))
        for heading, key in _PARTS.items():
            if len({row.get(key) for row in predictions}) > 1:
                summary[split][heading] = _part_scores(rows, key, lang, script)
    return summary


def plugin_scores(plugin: Plugin | None, rows: Sequence[Prediction]) -> dict[str, float]:
    """Return what a plugin's `metrics` makes of the final transcripts. One that is None or NaN is undefined."""
    if plugin is None or "metrics" not in plugin.hooks:
        return {}
    found = plugin.call("metrics", [row["reference"] for row in rows], list(map(final_text, rows)))
    if not isinstance(found, Mapping):
        raise plugin.wrong_result("metrics", type(found).__name__, 'named numbers, such as {"tone_er": 0.2}')
    scores = {}
    for name, value in found.items():
        if not (isinstance(name, str) and re.fullmatch(r"[^.\s]+", name) and _is_plugins(name)):
            raise plugin.wrong_result("metrics", f"the name {name!r}", "new names, with no dot or space")
        # NumPy's and torch's scalars have `item`.
        value = value.item() if getattr(value, "shape", None) == () else value
        if value is not None and not isinstance(value, numbers.Real):
            raise plugin.wrong_result("metrics", f"{type(value).__name__} for {name}", "a number")
        if value is not None and math.isfinite(value):
            scores[name] = value if isinstance(value, int) else float(f"{float(value):.6g}")
    return scores


def plugin_metrics(*scores: Mapping[str, object]) -> list[str]:
    """Return the names in any of these scores that a plugin added."""
    return list(dict.fromkeys(name for each in scores for name in each if _is_plugins(name)))


def _is_plugins(name: str) -> bool:
    # The first release's scores had a second language model, as `cer_lm` and `wer_lm`.
    return re.sub(r"(_lm)?(_low|_high)?$", "", name, count=1) not in Scores.__annotations__


def split_scores(rows: Sequence[Prediction], lang: str, script: str) -> Scores:
    """The pooled scores of any clips, rounded."""
    found = edits_by_metric(rows, lang, script)
    scores: dict[str, Any] = {"clips": len(rows), **_rates(rows, found)}
    characters = pooled(found["cer"])
    scores |= characters._asdict()
    scores["characters"] = scores.pop("length")
    if characters.rate is not None:
        seconds = math.fsum(row["seconds"] for row in rows)
        scores["errors_per_second"] = calibrated_errors_per_second(characters.rate, characters.length, seconds)
    if calibration := calibration_of(rows):
        scores |= {"confidence_ece": calibration.ece, "confidence_auc": calibration.auc}
    scores["trained_on"] = sum(row.get("trained_on", False) for row in rows) or None
    scores["fingerprint"] = _fingerprint(rows)
    defined = {name: value for name, value in scores.items() if value is not None}
    return cast(Scores, {name: round(x, PLACES) if isinstance(x, float) else x for name, x in defined.items()})


def _rates(rows: Sequence[Prediction], found: Mapping[str, Sequence[Edits]]) -> dict[str, float | str | None]:
    groups = groups_of(rows)
    rates: dict[str, float | str | None] = {}
    unit = None
    for metric, edits in found.items():
        rate = rates[metric] = pooled(edits).rate
        # A second copy of CER's interval would only lengthen `dvc metrics diff`.
        repeats_cer = metric == "cer_native" and edits == found["cer"]
        if rate is None or metric not in _WITH_INTERVAL or repeats_cer:
            continue
        if interval := rate_interval(edits, groups):
            unit = groups.unit
        elif metric in ("cer", "cer_final"):
            # One clip shows nothing of how clips vary, so its interval rules nothing out.
            interval = Interval(0.0, max(1.0, rate))
        if interval:
            rates |= {f"{metric}_low": interval.low, f"{metric}_high": interval.high}
    return rates | {"interval_unit": unit}


def _part_scores(
    rows: Sequence[Prediction], key: Literal["source", "lang"], lang: str, script: str
) -> dict[str, Scores]:
    parts: dict[str, list[Prediction]] = {}
    for row in rows:
        parts.setdefault(part_key(row.get(key) or "unknown"), []).append(row)
    scored = {}
    # The shorter first, so that source 10 follows source 9.
    for name in sorted(parts, key=lambda name: (len(name), name)):
        scores = split_scores(parts[name], lang, script)
        scored[name] = cast(Scores, {metric: value for metric, value in scores.items() if metric in _OF_A_PART})
    return scored


def part_key(label: str) -> str:
    """A source's label or a language's code, as a key that DVC's dotted names can hold."""
    return label.replace(" ", "_").replace(".", "_")


def _fingerprint(rows: Sequence[Prediction]) -> str:
    """Equal only for the same audio marked against the same references."""
    clips = [(row.get("digest") or f"{row['id']} {row['seconds']:.2f}", row["reference"]) for row in rows]
    return digest(sorted(clips))[:10]


@dataclass(frozen=True)
class Split:
    name: str
    rows: list[Prediction]
    edits: dict[str, list[Edits]]
    """By metric, in the order of `rows`."""
    scores: Scores

    @property
    def final_metric(self) -> str:
        """The name of the CER that a user of the model gets."""
        return leading("cer", self.edits)

    @property
    def final_edits(self) -> list[Edits]:
        return self.edits[self.final_metric]

    def wrong_words(self, usual_letters: str | None = None) -> Counter[WordError]:
        """The wrong words of the final transcripts, by kind."""
        return wrong_words(((row["reference"], final_text(row)) for row in self.rows), usual_letters)


@dataclass(frozen=True)
class Evaluation:
    splits: dict[str, Split]
    blank: str | None
    """Why the trained network's transcripts show no learning, if they show none."""

    def learned(self, train_summary: Mapping[str, object]) -> bool:
        return bool(train_summary["learned"]) and self.blank is None


def read_evaluation(folder: Path, lang: str, script: str) -> Evaluation:
    predictions = cast(list[Prediction], list(read_jsonl(folder / PREDICTIONS)))
    scores = read_json(folder / SCORES, version=1)
    splits = {
        name: Split(name, rows, edits_by_metric(rows, lang, script), scores[name])
        for name, rows in by_split(predictions).items()
    }
    return Evaluation(splits, blank_output(predictions))
