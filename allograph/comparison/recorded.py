"""A run as git holds it: its settings, its scores, and whether those belong together."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import cast

from allograph.comparison.snapshot import Snapshot
from allograph.comparison.staleness import COUNTS, METRICS, Lock, flattened
from allograph.core.errors import UserError
from allograph.scoring.paired import ClipCounts, parse_counts
from allograph.scoring.summary import Scores
from allograph.settings.params import Params


@dataclass(frozen=True)
class RecordedRun:
    name: str
    settings: dict[str, object]
    """By dotted key, as params.yaml gives them."""
    resolved: dict[str, object]
    """What settings came to in training, where that was recorded."""
    metrics: dict[str, object]
    counts: dict[str, list[ClipCounts]]
    lock: Lock

    @classmethod
    def read(cls, snapshot: Snapshot) -> "RecordedRun":
        stored_metrics, stored_counts = snapshot.read(METRICS), snapshot.read(COUNTS)
        if stored_metrics is None or stored_counts is None:
            raise UserError(
                f"There is no {snapshot.place(METRICS if stored_metrics is None else COUNTS)}, so no scores. "
                "`dvc repro` writes reports/; commit it with dvc.lock."
            )
        metrics = _parse_metrics(stored_metrics, snapshot.place(METRICS))
        counts = parse_counts(stored_counts, snapshot.place(COUNTS))
        resolved = counts.resolved or {key: metrics[key] for key in ["method"] if key in metrics}
        return cls(
            name=snapshot.name,
            settings=flattened(snapshot.yaml("params.yaml")),
            resolved={f"train.{key}": value for key, value in resolved.items()},
            metrics=metrics,
            counts=counts.splits,
            lock=Lock(snapshot),
        )

    def scores(self, split: str) -> Scores:
        return cast(Scores, found if isinstance(found := self.metrics.get(split), Mapping) else {})

    def trained_on(self, split: str) -> int:
        return self.scores(split).get("trained_on", 0)


@cache
def default_settings() -> Mapping[str, object]:
    """What a params.yaml means by leaving a key out, as an older one does."""
    return flattened(Params().model_dump(mode="json"))


def _parse_metrics(content: bytes, place: str) -> dict[str, object]:
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError):
        raise UserError(f"{place} is damaged, perhaps by a merge. Write it again with `dvc repro`.") from None
