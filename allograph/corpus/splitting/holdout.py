"""Keep the splits that a corpus gives, and hold out those it lacks, with speakers and sentences apart.

Only the rows' text is looked at, so no audio is opened and a budget cannot change the splits. The private functions
take rows as numbers, in a seeded order.
"""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.corpus.rows import Row
from allograph.corpus.splitting.keys import seeded_keys, sentence_key, speaker_key
from allograph.corpus.splitting.split_names import is_own_name, split_named
from allograph.settings.data import DataSettings

SHARED_SENTENCE = "sentence belongs to another split"
LEFT_OUT = "left out"
"""In place of an earlier split, for a row that was dropped for that reason."""

_AUTO_FRACTION = 0.1
_AUTO_MOST_CLIPS = 1000
_UNTRANSCRIBED_FRACTION = 0.05
_LEAST_TRAINING_LEFT = 0.72
# Whole speakers rarely add up to the size asked for. These bound the size, as multiples of it.
_SMALLEST, _LARGEST = 0.5, 2.6
_LARGEST_FOLD = 0.75
_MOST_DROPPED_FOR_SEPARATION = 0.05
# However far a split has fallen behind, most of what is added to a corpus is for training.
_MOST_OF_NEW_ROWS = 0.25


@dataclass
class Splitting:
    carved: set[str] = field(default_factory=set)
    """The splits that the corpus did not give."""
    notes: list[str] = field(default_factory=list)
    chosen: list[Row] = field(default_factory=list)
    """The rows whose split was ours to choose."""


def assign_splits(
    rows: Sequence[Row], settings: DataSettings, transcribed: bool = True, earlier: Mapping[Row, str] | None = None
) -> Splitting:
    """Set every row's `split` to one of ours. A few rows may be dropped to keep sentences apart.

    A row keeps its `earlier` split unless the corpus itself says otherwise.
    """
    result = Splitting()
    _rename_given(rows)
    given = {row.split for row in rows if row.split}
    if rows and "train" not in given and all(row.split for row in rows):
        donor = "valid" if "valid" in given else max(given)
        given.remove(donor)
        for row in rows:
            row.split = None if row.split == donor else row.split
        result.notes.append(
            f"The corpus has no training split, so its {donor} split was divided. "
            f"Scores cannot be compared with published ones for that split."
        )
    tests = sorted(name for name in given if name.startswith("test"))
    if tests and tests[0] != "test":
        for row in rows:
            row.split = "test" if row.split == tests[0] else row.split
        result.notes.append(f"The split called test is the corpus's {tests[0]}.")

    pool = [row for row in rows if row.split in (None, "train")]
    if unassigned := sum(row.split is None for row in pool) if given else 0:
        result.notes.append(f"{unassigned:,} rows name no split, and were treated as training data.")
    wanted = {}
    if not tests and transcribed:
        wanted["test"] = _size(len(pool), settings.test_fraction)
    if "valid" not in given:
        auto = settings.valid_fraction == "auto" and not transcribed
        wanted["valid"] = _size(len(pool), _UNTRANSCRIBED_FRACTION if auto else settings.valid_fraction)
    result.carved = set(wanted) if "train" in given else {"train", *wanted}
    result.chosen = [row for row in pool if wanted or row.split is None]
    open_splits = ("train", LEFT_OUT, *wanted)
    known = {
        row: earlier[row]
        for row in result.chosen
        if earlier and row in earlier and (row.split is None or earlier[row] in open_splits)
    }
    for row in pool:
        row.split = "train"
    if any(known.get(row, "train") == "train" for row in pool) and known:
        _extend(pool, known, wanted, settings.seed)
    elif wanted and len(pool) > 1:
        _hold_out(pool, wanted, settings.seed)
    return result


def assign_fold(rows: Sequence[Row], settings: DataSettings) -> int:
    """Cross-validate: set every row's `split` for `data.fold`, and return the number of folds.

    Every row is in the test split of exactly one fold. With no fold, all rows are train.
    """
    order, speakers, sentences = seeded_keys(rows, settings.seed)
    rows, speakers, sentences = [rows[index] for index in order], speakers[order], sentences[order]
    if isinstance(settings.folds, int):
        _check_enough(rows, settings.folds)
        folds = _deal(speakers, sentences, settings.folds)
    else:
        _check_named(rows)
        folds = _numbered(speakers)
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
    if repeated.sum() <= _MOST_DROPPED_FOR_SEPARATION * len(rows):
        for index in np.flatnonzero(repeated):
            rows[index].drop(SHARED_SENTENCE)
    rest = [row for row in rows if row.split == "train" and row.reason is None]
    if len(rest) > 1:
        _hold_out(rest, {"valid": _size(len(rest), settings.valid_fraction)}, settings.seed)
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


def _rename_given(rows: Sequence[Row]) -> None:
    names: dict[str, str | None] = {}
    for row in rows:
        if row.split is None:
            continue
        if row.split not in names:
            names[row.split] = row.split if is_own_name(row.split) else split_named(row.split)
        if names[row.split] is None:
            raise UserError(
                f'{row.place}: "{row.split[:40]}" is not a split. Use train, valid, test or test_NAME, '
                "or leave the cell empty."
            )
        row.split = names[row.split]


def _size(clips: int, fraction: float | str) -> int:
    if isinstance(fraction, str):
        return min(max(round(clips * _AUTO_FRACTION), 2 if clips >= 10 else 1), _AUTO_MOST_CLIPS)
    return max(round(clips * fraction), 1)


def _hold_out(pool: Sequence[Row], wanted: dict[str, int], seed: int) -> None:
    """Move about the wanted number of rows into each of these splits."""
    left, speakers, sentences = seeded_keys(pool, seed)
    least_training = max(1, int(_LEAST_TRAINING_LEFT * (len(pool) - sum(wanted.values()))))
    still_wanted = sum(wanted.values())
    for split, size in wanted.items():
        still_wanted -= size
        most = min(int(_LARGEST * size), max(1, len(left) - least_training - still_wanted), len(left) - 1)
        if most < 1:
            return
        held, dropped = _separate(speakers[left], sentences[left], min(size, most), most)
        for index in left[held]:
            pool[index].split = split
        for index in left[dropped]:
            pool[index].drop(SHARED_SENTENCE)
        left = left[~(held | dropped)]


def _extend(pool: Sequence[Row], known: Mapping[Row, str], wanted: dict[str, int], seed: int) -> None:
    """Leave the known rows where they were, and let each split take from the new ones what it lacks."""
    left_out = [row for row, split in known.items() if split == LEFT_OUT]
    if left_out:
        taken = {sentence_key(row.text) for row, split in known.items() if split != LEFT_OUT}
        for row in left_out:
            if sentence_key(row.text) in taken:
                row.drop(SHARED_SENTENCE)
    rows = [row for row in pool if row.reason is None]
    order, speakers, sentences = seeded_keys(rows, seed)
    rows, speakers, sentences = [rows[index] for index in order], speakers[order], sentences[order]
    new = np.array([known.get(row, LEFT_OUT) == LEFT_OUT for row in rows])
    splits = np.array(["train" if is_new else known[row] for row, is_new in zip(rows, new, strict=True)], object)
    most = math.ceil(_MOST_OF_NEW_ROWS * new.sum())
    for split, size in wanted.items():
        inside = splits == split
        joining = _joining(speakers, inside, new, size, most)
        if joining is None or (inside | joining).sum() < _SMALLEST * size:
            joining = _joining(sentences, inside, new, size, most, strict=False)
        if joining is not None and (splits[~joining] == "train").any():
            splits[joining] = split
            new &= ~joining
    for row, split in zip(rows, splits, strict=True):
        row.split = split
    # Only a split that has lost all its rows takes any from those that were trained on.
    train = [row for row in rows if row.split == "train"]
    if (empty := {split: size for split, size in wanted.items() if split not in splits}) and len(train) > 1:
        _hold_out(train, empty, seed)


def _joining(
    groups: np.ndarray, inside: np.ndarray, new: np.ndarray, size: int, most: int, strict: bool = True
) -> np.ndarray | None:
    """A mask of the new rows that a split takes: those of its own groups, then whole groups that no other split has.

    With `strict`, None if the split cannot keep its groups to itself.
    """
    elsewhere = np.isin(groups, groups[~inside & ~new])
    joining = new & ~elsewhere & np.isin(groups, groups[inside])
    room = int(_LARGEST * size) - int(inside.sum())
    if strict and (elsewhere[inside].any() or joining.sum() > max(room, 0)):
        return None
    if joining.sum() > room:
        joining[:] = False
    free = np.flatnonzero(new & ~elsewhere & ~joining)
    lacking = min(size - int((inside | joining).sum()), most)
    if lacking > 0 and len(free):
        held = _whole_groups(_numbered(groups[free]), lacking, min(room - int(joining.sum()), 2 * most))
        if held is not None:
            joining[free[held]] = True
    return joining


def _separate(speakers: np.ndarray, sentences: np.ndarray, size: int, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the rows to hold out and to drop, by the strictest separation that gives a sensible size."""
    nothing = np.zeros(len(speakers), bool)
    speakers, sentences = _numbered(speakers), _numbered(sentences)
    if (held := _whole_groups(_linked(speakers, sentences), size, most)) is not None:
        return held, nothing
    if (held := _whole_groups(speakers, size, most)) is not None:
        dropped = _minority_readings(sentences, held)
        affordable = dropped.sum() <= _MOST_DROPPED_FOR_SEPARATION * len(held)
        if affordable and (held & ~dropped).sum() >= _SMALLEST * size and (~held & ~dropped).any():
            return held & ~dropped, dropped
        return held, nothing
    if (held := _whole_groups(sentences, size, most)) is not None:
        return held, nothing
    return np.arange(len(speakers)) < size, nothing


def _deal(speakers: np.ndarray, sentences: np.ndarray, count: int) -> np.ndarray:
    """Each row's fold, from 0, by the strictest separation that leaves no fold empty and none too large."""
    speakers, sentences = _numbered(speakers), _numbered(sentences)
    most = min(_LARGEST / count, _LARGEST_FOLD) * len(speakers)
    for groups in (_linked(speakers, sentences), speakers, sentences):
        folds = _evenly(groups, count)
        sizes = np.bincount(folds, minlength=count)
        if sizes.min() > 0 and sizes.max() <= most:
            return folds
    return np.arange(len(speakers)) % count


def _numbered(keys: np.ndarray) -> np.ndarray:
    """Equal keys get equal numbers, from 0 and in the keys' order."""
    return np.unique(keys, return_inverse=True)[1]


def _evenly(groups: np.ndarray, count: int) -> np.ndarray:
    """The largest group that is left goes to the smallest fold."""
    sizes = np.bincount(groups)
    fold_of_group = np.zeros(len(sizes), int)
    folds = [(0, fold) for fold in range(count)]
    for group in np.argsort(-sizes, kind="stable"):
        size, fold = folds[0]
        fold_of_group[group] = fold
        heapq.heapreplace(folds, (size + sizes[group], fold))
    return fold_of_group[groups]


def _linked(speakers: np.ndarray, sentences: np.ndarray) -> np.ndarray:
    """Number the groups of rows that hang together through a speaker or a sentence."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first_sentence = speakers.max() + 1
    nodes = first_sentence + sentences.max() + 1
    links = coo_array((np.ones(len(speakers), bool), (speakers, sentences + first_sentence)), shape=(nodes, nodes))
    return connected_components(links, directed=False)[1][speakers]


def _whole_groups(groups: np.ndarray, size: int, most: int) -> np.ndarray | None:
    """A mask of whole groups, taken in order, with about `size` rows in all; None if there is none."""
    counts = np.bincount(groups)
    taken = np.zeros(len(counts), bool)
    total = 0
    for group in np.flatnonzero(counts <= size):
        if total + counts[group] <= size:
            taken[group] = True
            total += counts[group]
            if total == size:
                break
    if total < size and not taken.all():
        smallest = np.flatnonzero(~taken)[counts[~taken].argmin()]
        if total < _SMALLEST * size and total + counts[smallest] > most:
            taken[:], total = False, 0
        closer = total < _SMALLEST * size or total + counts[smallest] - size < size - total
        if closer and total + counts[smallest] <= most:
            taken[smallest] = True
            total += counts[smallest]
    return taken[groups] if total >= _SMALLEST * size else None


def _minority_readings(sentences: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The fewest rows to drop so that no sentence is on both sides."""
    inside = np.bincount(sentences, weights=held)[sentences]
    outside = np.bincount(sentences, weights=~held)[sentences]
    return np.where(held, inside < outside, inside >= outside)
