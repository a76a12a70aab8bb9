"""The error rates as an `evaluate` module, which `evaluate.load(THIS_FILE, "wer")` also opens, offline.

That library imports transformers, which takes seconds. So this is for the evaluate stage, which has loaded it already.
"""

import tempfile
from collections.abc import Sequence

import datasets
import evaluate

from allograph.scoring.rates import TOKENIZERS, Edits, edits_of_each, pooled


class ErrorRate(evaluate.Metric):
    """The configuration names the rate: `cer`, `wer`, `cer_no_spaces` or `mixed_er`.

    `compute(references=..., predictions=...)` gives the pooled rate under that name, and its edits. With `each=True`
    it also lists the edits of each pair.
    """

    def _info(self) -> evaluate.MetricInfo:
        if self.config_name not in TOKENIZERS:
            raise ValueError(f"Name the rate, as in evaluate.load(PATH, 'cer'). Use one of: {', '.join(TOKENIZERS)}.")
        return evaluate.MetricInfo(
            description="Edits pooled over the corpus, divided by the number of tokens in the references.",
            citation="",
            inputs_description="`references` and `predictions` are lists of strings. Nothing is normalised.",
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
            codebase_urls=["https://github.com/jitsi/jiwer"],
        )

    def _compute(self, *, predictions: list[str], references: list[str], each: bool = False) -> dict[str, object]:
        edits = edits_of_each(references, predictions, self.config_name)
        total = pooled(edits)
        result: dict[str, object] = {self.config_name: total.rate, **total._asdict()}
        if each:
            result["each"] = edits
        return result


def module_edits(references: Sequence[str], hypotheses: Sequence[str], metric: str) -> list[Edits]:
    # By default every process on the machine shares one folder of lock and Arrow files.
    with tempfile.TemporaryDirectory() as folder:
        module = ErrorRate(metric, keep_in_memory=True, cache_dir=folder)
        return module.compute(references=references, predictions=hypotheses, each=True)["each"]
