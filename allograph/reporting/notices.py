"""What a reader must know before trusting the report's scores."""

from collections.abc import Iterator, Sequence

from allograph.core.roles import Role
from allograph.core.wording import counted
from allograph.reporting.document.blocks import Notice
from allograph.reporting.results import Results
from allograph.scoring.evaluated import Split
from allograph.scoring.summary import score_of


def notices(results: Results) -> Iterator[Notice]:
    if results.corpus["synthetic"]:
        yield Notice(
            "The speech is synthetic.",
            "These scores show that the pipeline works, and say nothing about real speakers. For real recordings, "
            f"run `dvc exp run -S corpus=path/to/your/corpus -S lang={results.params.lang}`.",
        )
    yield from _failure(results)
    if not results.test_splits:
        yield Notice(
            "There is no test set.",
            "Valid also chooses the model to keep, so any scores here are too hopeful. Add recordings to test on.",
        )
    yield from trained_on_notices(results.splits)
    scored = {split.name for split in results.final_splits}
    for pair in results.corpus["audit"]:
        shaped_the_model = any(Role.of(name) != Role.TEST for name in pair["splits"])
        if pair["audio"] and shaped_the_model and scored & set(pair["splits"]):
            yield Notice(
                "The same audio is in two splits.",
                f"{' and '.join(pair['splits'])} share {counted(pair['audio'], 'recording')}, whole or in part, so the "
                "scores are too hopeful. Remove the copies from the corpus.",
            )


def trained_on_notices(splits: Sequence[Split]) -> Iterator[Notice]:
    shares = [
        f"{split.scores['trained_on']:,} of the {counted(len(split.rows), 'clip')} of {split.name}"
        for split in splits
        if "trained_on" in split.scores
    ]
    if shares:
        yield Notice(
            "The model is scored on audio that it was trained on.",
            f"It, or a model that it started from, learnt from {' and '.join(shares)}, so the scores are too hopeful. "
            "Score it on other recordings, or train afresh and pin valid and test with `allograph freeze`.",
        )


def fallback_sentence(results: Results) -> str:
    """For a saved model that does not use what it learnt. It need not decode as the untrained baseline does."""
    scored = [split.scores for split in results.splits if {"cer_final", "cer_untrained"} <= split.scores.keys()]
    if scored and all(scores["cer_final"] == scores["cer_untrained"] for scores in scored):
        return "The saved model falls back on the model before training, so the final scores are that model's."
    gap = " Its scores differ from the untrained ones only by how it is decoded." if scored else ""
    return f"The saved model falls back on the published weights, and uses nothing that was learnt.{gap}"


def _failure(results: Results) -> Iterator[Notice]:
    fallback = f" {fallback_sentence(results)}" if results.model.falls_back else ""
    failed = [split.name for split in results.splits if (score_of(split.scores, split.final_metric) or 0) >= 1]
    if results.undertrained:
        yield Notice(
            "This model is undertrained.",
            "Its loss was still falling when training ended. The scores describe a run that stopped too soon, not "
            f"the language or the script. Train for longer, with more `train.epochs` or a higher `train.lr`.{fallback}",
        )
    elif not results.learned:
        yield Notice(
            "This model has learnt nothing.",
            f"{results.evaluation.blank or 'Training never left its starting plateau.'} The scores describe a failed "
            "run, not the language or the script. Check that `lang` and the transcripts fit the audio, then try more "
            f"data, more `train.epochs`, another `train.lr` or another `seed`.{fallback}",
        )
    elif failed:
        yield Notice("No better than writing nothing.", f"CER is 1 or more on {', '.join(failed)}.")
