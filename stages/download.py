"""Read the corpus, clean its mark-up, split it, and store the clips that the budgets allow."""

import os
from pathlib import Path

from allograph.corpus.gather import announce, download
from allograph.inference.forced_segmentation import cached_segments
from allograph.settings.run import Run, run_stage


def main(run: Run) -> None:
    params, folder = run.params, run.paths.corpus
    # The history of the splits must outlive a temporary experiment's copy of the repository.
    repository = Path(os.environ.get("DVC_ROOT", "."), run.paths.reports.parent)
    corpus = download(Path(params.corpus), params.lang, params.data, folder, cached_segments, repository)
    announce(corpus, folder)


if __name__ == "__main__":
    run_stage(main, __doc__)
