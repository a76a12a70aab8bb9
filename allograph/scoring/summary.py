"""Every score of a run, split by split. docs/scores.md defines them."""

import math
from collections.abc import Sequence
from typing import Any

from allograph.scoring.clips import Prediction, by_split, edits_by_metric
from allograph.scoring.headline import run_modules
from allograph.scoring.intervals import rate_interval, resampling_groups
from allograph.scoring.per_second import calibrated_errors_per_second
from allograph.scoring.rates import pooled

PLACES = 4
_WITH_INTERVAL = ("cer", "wer", "cer_native")


def summarise(predictions: Sequence[Prediction], lang: str, script: str) -> dict[str, dict[str, Any]]:
    """Rounded scalars for each split. A score that is undefined is left out."""
    return {split: _split_scores(rows, lang, script) for split, rows in by_split(predictions).items()}


def _split_scores(rows: Sequence[Prediction], lang: str, script: str) -> dict[str, Any]:
    headline = run_modules([row["reference"] for row in rows], [row["hypothesis"] for row in rows])
    groups = resampling_groups([row.get("speaker") for row in rows])
    scores: dict[str, Any] = {"clips": len(rows)}
    found = edits_by_metric(rows, lang, script)
    for metric, edits in found.items():
        scores[metric] = headline[metric][metric] if metric in headline else pooled(edits).rate
        # A second copy of CER's interval would only lengthen `dvc metrics diff`.
        repeats_cer = metric == "cer_native" and edits is found["cer"]
        if metric in _WITH_INTERVAL and not repeats_cer and (interval := rate_interval(edits, groups)):
            scores |= {f"{metric}_low": interval.low, f"{metric}_high": interval.high}
    if "cer_low" in scores:
        scores["interval_unit"] = groups.unit
    elif scores["cer"] is not None:
        # One clip shows nothing of how clips vary, so its interval rules nothing out.
        scores |= {"cer_low": 0.0, "cer_high": max(1.0, scores["cer"])}
    characters = headline["cer"]
    scores |= {kind: characters[kind] for kind in ("substitutions", "deletions", "insertions")}
    scores["characters"] = characters["length"]
    if scores["cer"] is not None:
        seconds = math.fsum(row["seconds"] for row in rows)
        scores["errors_per_second"] = calibrated_errors_per_second(scores["cer"], characters["length"], seconds)
    return {
        name: round(value, PLACES) if isinstance(value, float) else value
        for name, value in scores.items()
        if value is not None
    }
