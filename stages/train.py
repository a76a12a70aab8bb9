"""Train the model through Accelerate, and keep the one that does best on the validation split."""

from allograph.core.storage import write_text
from allograph.corpus.clips import open_clips
from allograph.corpus.summary import read_summary
from allograph.models.card import current_commit, model_card
from allograph.models.devices.launcher import relaunch_if_configured
from allograph.models.log import write_training
from allograph.settings.run import Run, run_stage
from allograph.text.vocabulary import Vocabulary


def main(run: Run) -> None:
    relaunch_if_configured("stages.train")
    # These load torch, which takes seconds: a wrong setting should not have to wait for that.
    from allograph.models.devices.faults import resource_errors
    from allograph.models.devices.processes import started
    from allograph.models.saved import save_model
    from allograph.training.trainer import train

    params, paths = run.params, run.paths
    vocabulary = Vocabulary.load(paths.vocab)
    corpus = read_summary(paths.corpus)
    clips = open_clips(paths, params.lang)
    with (
        resource_errors(),
        started() as processes,
        train(params, clips, vocabulary, processes, corpus) as trained,
    ):
        if processes.is_main:
            save_model(trained.model, paths.model)
            write_text(
                paths.model / "README.md", model_card(trained.model.config, trained.log, corpus, current_commit())
            )
            write_training(paths.train, trained.model.config, trained.log)
            trained.write_curve(paths.train / "curves.csv")


def start() -> None:
    """Named, because Accelerate's TPU launcher calls it in each process."""
    run_stage(main, __doc__)


if __name__ == "__main__":
    start()
