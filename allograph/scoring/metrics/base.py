"""What the four modules share."""

import inspect

import datasets
import evaluate

from allograph.scoring.rates import count_errors


class ErrorRate(evaluate.Metric):
    """`compute(references=..., predictions=...)` gives the pooled rate under the module's name, and its edits."""

    metric: str

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=inspect.getdoc(self),
            citation="",
            inputs_description="`references` and `predictions` are lists of strings. Nothing is normalised.",
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
            codebase_urls=["https://github.com/jitsi/jiwer"],
        )

    def _compute(self, *, predictions: list[str], references: list[str]) -> dict[str, float | None]:
        edits = count_errors(references, predictions, self.metric)
        return {self.metric: edits.rate, **edits._asdict()}
