"""Each clip's edits under every metric that its split has."""

from collections.abc import Mapping, Sequence
from typing import Any

from allograph.scoring.rates import TOKENIZERS, Edits, clip_edits
from allograph.text.scripts import inverse

Prediction = Mapping[str, Any]

_OTHER_TRANSCRIPTS = {"untrained": "untrained", "lm": "hypothesis_lm"}


def by_split(predictions: Sequence[Prediction]) -> dict[str, list[Prediction]]:
    """Valid first, then the test sets. Clips are sorted, so that no result depends on their order in the file."""
    splits: dict[str, list[Prediction]] = {}
    for row in sorted(predictions, key=lambda row: (row["split"] != "valid", row["split"], row["id"])):
        splits.setdefault(row["split"], []).append(row)
    return splits


def edits_by_metric(rows: Sequence[Prediction], lang: str, script: str) -> dict[str, list[Edits]]:
    """A metric is left out unless every clip has what it needs: a rate over some clips would not be comparable."""

    def edits(key: str, metric: str) -> list[Edits]:
        return [clip_edits(row["reference"], row[key], metric) for row in rows]

    found = {metric: edits("hypothesis", metric) for metric in TOKENIZERS}
    if to_native := inverse(lang, script):
        found["cer_native"] = [clip_edits(row["native"], to_native(row["hypothesis"])) for row in rows]
    elif all(row["reference"] == row["native"] for row in rows):
        found["cer_native"] = found["cer"]
    for suffix, key in _OTHER_TRANSCRIPTS.items():
        if all(row.get(key) is not None for row in rows):
            found |= {f"{metric}_{suffix}": edits(key, metric) for metric in ("cer", "wer")}
    return found
