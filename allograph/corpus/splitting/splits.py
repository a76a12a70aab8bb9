"""Keep the splits that a corpus gives, and carve out those it lacks.

Only the rows' text is looked at, so no audio is opened and a budget cannot change the splits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from allograph.core.errors import UserError
from allograph.corpus.rows import Row
from allograph.corpus.splitting.keys import seeded_keys
from allograph.corpus.splitting.separation import LARGEST, hold_out
from allograph.corpus.splitting.split_names import is_own_name, split_named
from allograph.settings.data import DataSettings

SHARED_SENTENCE = "sentence belongs to another split"

_AUTO_FRACTION = 0.1
_AUTO_MOST_CLIPS = 1000
_UNTRANSCRIBED_FRACTION = 0.05
_LEAST_TRAINING_LEFT = 0.72


@dataclass
class Splitting:
    carved: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def assign_splits(rows: Sequence[Row], settings: DataSettings, transcribed: bool = True) -> Splitting:
    """Set every row's `split` to one of ours. A few rows may be dropped to keep sentences apart."""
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
        wanted["test"] = split_size(len(pool), settings.test_fraction)
    if "valid" not in given:
        auto = settings.valid_fraction == "auto" and not transcribed
        wanted["valid"] = split_size(len(pool), _UNTRANSCRIBED_FRACTION if auto else settings.valid_fraction)
    for row in pool:
        row.split = "train"
    result.carved = set(wanted) if "train" in given else {"train", *wanted}
    if wanted and len(pool) > 1:
        carve(pool, wanted, settings.seed)
    return result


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


def split_size(clips: int, fraction: float | str) -> int:
    if isinstance(fraction, str):
        return min(max(round(clips * _AUTO_FRACTION), 2 if clips >= 10 else 1), _AUTO_MOST_CLIPS)
    return max(round(clips * fraction), 1)


def carve(pool: Sequence[Row], wanted: dict[str, int], seed: int) -> None:
    """Move about the wanted number of rows into each of these splits."""
    left, speakers, sentences = seeded_keys(pool, seed)
    least_training = max(1, int(_LEAST_TRAINING_LEFT * (len(pool) - sum(wanted.values()))))
    still_wanted = sum(wanted.values())
    for split, size in wanted.items():
        still_wanted -= size
        most = min(int(LARGEST * size), max(1, len(left) - least_training - still_wanted), len(left) - 1)
        if most < 1:
            return
        held, dropped = hold_out(speakers[left], sentences[left], min(size, most), most)
        for index in left[held]:
            pool[index].split = split
        for index in left[dropped]:
            pool[index].drop(SHARED_SENTENCE)
        left = left[~(held | dropped)]
