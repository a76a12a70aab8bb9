"""Transcribe and score the validation and test splits."""

from collections import Counter

from allograph.core.console import say, warn
from allograph.core.storage import write_json, write_jsonl, write_text
from allograph.corpus.clips import open_clips
from allograph.models.card import with_scores
from allograph.models.devices.launcher import relaunch_if_configured
from allograph.models.trained_on import TrainedOn
from allograph.scoring.clips import blank_output
from allograph.scoring.summary import summarise
from allograph.settings.run import Run, run_stage

SHOWN = ("cer_final", "wer_final", "cer", "wer", "cer_untrained")


def main(run: Run) -> None:
    relaunch_if_configured("stages.evaluate")
    # These load torch, which takes seconds: a wrong setting should not have to wait for that.
    from allograph.evaluation.predictions import predict
    from allograph.models.devices.faults import resource_errors
    from allograph.models.devices.processes import started

    params, paths = run.params, run.paths
    clips = open_clips(paths, params.lang)
    held_out = [clip for clip in clips if clip.role.held_out]
    seen = set(held_out).difference(TrainedOn.load(paths.model).unseen(held_out))
    with resource_errors(), started() as processes:
        predictions = predict(params, paths, [clip for clip in clips if clip not in seen], processes)
    if not processes.is_main:
        return

    metrics = summarise(predictions, params.lang, params.script)
    for split, number in Counter(clip.split for clip in seen).items():
        metrics[split]["left_out"] = number
    write_jsonl(paths.eval / "predictions.jsonl", predictions)
    write_json(paths.eval / "metrics.json", metrics, version=1)
    card = (paths.model / "README.md").read_text(encoding="utf-8")
    write_text(paths.eval / "model-card.md", with_scores(card, metrics))
    for split, scores in metrics.items():
        rates = [f"{name} {scores.get(name):.3f}" for name in SHOWN if name in scores]
        say(f"{split}: {', '.join(rates)} (clips: {scores['clips']})")
    if failure := blank_output(predictions):
        warn(f"{failure} That is the trained network alone. The report says whether it only needs more training.")


def start() -> None:
    """Named, because Accelerate's TPU launcher calls it in each process."""
    run_stage(main, __doc__)


if __name__ == "__main__":
    start()
