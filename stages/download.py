"""Read the corpus, clean its mark-up, split it, and store the clips that the budgets allow."""

from allograph.core.places import locate
from allograph.corpus.gather import gather
from allograph.corpus.output import announce, start_output, write_output
from allograph.inference.forced_segmentation import cached_segments
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    path, folder = locate(run.params.corpus), run.paths.corpus
    start_output(folder, path)
    corpus = gather(path, run.params.lang, run.params.data, folder, cached_segments)
    write_output(folder, corpus)
    announce(corpus, folder)


if __name__ == "__main__":
    run_stage(main, __doc__)
