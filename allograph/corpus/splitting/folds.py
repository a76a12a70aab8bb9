"""Cross-validation: every row is in the test split of exactly one fold."""

from collections.abc import Sequence

import numpy as np

from allograph.core.errors import UserError
from allograph.core.wording import counted
from allograph.corpus.rows import Row
from allograph.corpus.splitting.keys import seeded_keys, speaker_key
from allograph.corpus.splitting.separation import MOST_DROPPED_FOR_SEPARATION, deal, numbered
from allograph.corpus.splitting.splits import SHARED_SENTENCE, carve, split_size
from allograph.settings.data import DataSettings


def assign_fold(rows: Sequence[Row], settings: DataSettings) -> int:
    """Set every row's `split` for `data.fold`, and return the number of folds. With no fold, all rows are train."""
    order, speakers, sentences = seeded_keys(rows, settings.seed)
    rows, speakers, sentences = [rows[index] for index in order], speakers[order], sentences[order]
    if isinstance(settings.folds, int):
        _check_enough(rows, settings.folds)
        folds = deal(speakers, sentences, settings.folds)
    else:
        _check_named(rows)
        folds = numbered(speakers)
    count = int(folds.max()) + 1
    for row in rows:
        row.split = "train"
    if settings.fold is None:
        return count
    if settings.fold > count:
        raise UserError(f"data.fold is {settings.fold}, but the corpus has {count} speakers. Use 1 to {count}.")

    tested = folds == settings.fold - 1
    for index in np.flatnonzero(tested):
        rows[index].split = "test"
    repeated = ~tested & np.isin(sentences, sentences[tested])
    if repeated.sum() <= MOST_DROPPED_FOR_SEPARATION * len(rows):
        for index in np.flatnonzero(repeated):
            rows[index].drop(SHARED_SENTENCE)
    rest = [row for row in rows if row.split == "train" and row.reason is None]
    if len(rest) > 1:
        carve(rest, {"valid": split_size(len(rest), settings.valid_fraction)}, settings.seed)
    return count


def _check_enough(rows: Sequence[Row], count: int) -> None:
    if len(rows) < count:
        raise UserError(f"data.folds is {count}, but only {counted(len(rows), 'clip')} can be tested. Lower it.")


def _check_named(rows: Sequence[Row]) -> None:
    way_out = "Name the speakers, or give a number of folds."
    if unnamed := [row for row in rows if not speaker_key(row.speaker)]:
        raise UserError(
            f'data.folds is "speakers", but there is no speaker in {counted(len(unnamed), "row")}, such as '
            f"{unnamed[0].place}. {way_out}"
        )
    if len({speaker_key(row.speaker) for row in rows}) < 2:
        raise UserError(f'data.folds is "speakers", but the corpus has fewer than two. {way_out}')
