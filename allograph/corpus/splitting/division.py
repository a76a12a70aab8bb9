"""Give every row its split: a fold's, the frozen one, its source's own, the one it had before, or a new one."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from allograph.core.console import counted
from allograph.core.errors import UserError
from allograph.core.storage import locate
from allograph.corpus.extraction import Extractor
from allograph.corpus.rows import Row
from allograph.corpus.splitting.holdout import LEFT_OUT, SHARED_SENTENCE, assign_fold, assign_splits
from allograph.corpus.splitting.pins import (
    HISTORIES,
    FrozenSet,
    History,
    Pin,
    corpus_key,
    find_rows,
    history_paths,
    name_digest,
    read_frozen,
)
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.corpus.splitting.split_names import is_own_name, split_named, split_order
from allograph.corpus.subcorpus import Subcorpus, naming
from allograph.settings.data import DataSettings


class SplitRequest(NamedTuple):
    """The corpus to divide, as the settings name it."""

    corpus: Path | Sequence[Path]
    lang: str
    settings: DataSettings
    repository: Path
    """The folder that keeps the histories of splits."""
    tiers: Sequence[str] = ()
    """In place of those that the cards name."""


@dataclass
class Frozen:
    """The clips that `allograph freeze` pinned. Only the corpus itself can add others to valid and test."""

    pins: set[Pin] = field(default_factory=set)
    rows: dict[Row, Pin] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Reasons, by the digests of rows' ids."""

    def add(self, pinned: FrozenSet, rows: dict[Row, Pin]) -> None:
        # Two sets may pin one clip, which has then not vanished from either.
        self.pins |= set(pinned.clips) - {pin for row, pin in rows.items() if row in self.rows}
        self.rows = rows | self.rows
        self.left_out |= {name: reason for reason, names in pinned.left_out.items() for name in names}

    def impose(self, rows: Sequence[Row], carved: Collection[str], settings: DataSettings) -> None:
        """Overrule the splits that the rows have just been given."""
        for row in rows:
            row.reason = None if row.reason == SHARED_SENTENCE else row.reason
            kind = (row.split or "").partition("_")[0]
            if row in self.rows:
                row.split = self.rows[row].split
            elif row.split != "train" and row.split not in carved:
                # Under a budget, the pinned clips are the sample.
                if getattr(settings, f"{kind}_seconds") or getattr(settings, f"{kind}_clips"):
                    row.drop(OVER_BUDGET)
            elif self.left_out and (reason := self.left_out.get(name_digest(row.id))):
                row.drop(reason)
            else:
                row.split = "train"

    def vanished(self, parts: Sequence[Subcorpus]) -> list[str]:
        kept = {self.rows[row] for part in parts for row in part.audio if row in self.rows}
        gone = Counter(pin.split for pin in self.pins - kept)
        sizes = Counter(pin.split for pin in self.pins)
        return [
            f"The frozen {split} split has lost {gone[split]:,} of its {counted(sizes[split], 'clip')}, which vanished "
            "from the corpus or were dropped. Its scores cannot be compared with earlier ones. Restore the clips, or "
            "run `allograph freeze` again to accept the loss."
            for split in sorted(gone)
        ]


@dataclass
class Division:
    folds: int | None = None
    frozen: Frozen = field(default_factory=Frozen)
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """For the console alone: stored, they would make DVC train again on the same clips."""
    history: History | None = None
    earlier: dict[Row, Pin] = field(default_factory=dict)
    chosen: list[Row] = field(default_factory=list)
    """The rows whose split the corpus left to us."""

    def record(self, parts: Sequence[Subcorpus]) -> None:
        """Bring the history up to date. A clip that is gone stays in it, in case it comes back."""
        if not (self.history and self.chosen):
            return
        audio = {row: audio for part in parts for row, audio in part.audio.items()}
        pins = []
        for row in self.chosen:
            split = LEFT_OUT if row.reason == SHARED_SENTENCE else row.split or "train"
            if row not in audio and row in self.earlier:
                pins.append(replace(self.earlier[row], split=split, name=name_digest(row.id)))
            else:
                pins.append(Pin.of(row, split, audio.get(row)))
        replaced, names = {self.earlier.get(row) for row in self.chosen}, {pin.name for pin in pins}
        self.history.pins = pins + [pin for pin in self.history.pins if pin not in replaced and pin.name not in names]
        if not self.history.path.exists():
            self.remarks.append(f"{HISTORIES} keeps each clip in its split. It holds only digests: commit it.")
        self.history.write()


def divide(parts: Sequence[Subcorpus], request: SplitRequest, extractor: Extractor) -> Division:
    if request.settings.folds:
        return _into_fold(parts, request.settings)
    division = Division()
    _find_frozen(division, parts, request, extractor)
    if not division.frozen.rows and any(map(_lacks_a_split, parts)):
        _find_history(division, parts, history_paths(request.repository, *request[:3]), extractor)
    for part in parts:
        rows = part.scorable
        with naming(part.source):
            _into_splits(division, part, rows, request.settings)
        if division.frozen.rows:
            division.frozen.impose(rows, part.carved, part.source.budgets(request.settings))
    return division


def keep_for_scoring(
    parts: Sequence[Subcorpus], split: str | None, request: SplitRequest, extractor: Extractor
) -> list[Subcorpus]:
    """The parts with only the rows to score, as `test`. A split that the corpus lacks is made as in download."""
    for part in parts:
        # A machine's cuts are no reference, and a training source is scored only when train is asked for.
        wanted = part.source.is_scored or (not part.source.card.align_with and split and _ours(split) == "train")
        part.rows = [row for row in part.rows if wanted and row.author == "person"]
    if split is not None:
        if not any(_is_in(row, split) for part in parts for row in part.usable if part.source.is_scored):
            divide(parts, request, extractor)
        present = {_ours(row.split) for part in parts for row in part.usable if row.split}
        for part in parts:
            part.rows = [row for row in part.rows if _is_in(row, split)]
        if present and not any(part.rows for part in parts):
            raise UserError(
                f'{request.corpus} has no split "{split}". Use one of: {", ".join(sorted(present, key=split_order))}.'
            )
    for part in parts:
        for row in part.rows:
            row.split = "test"
    if not any(part.rows for part in parts):
        raise UserError(f"{request.corpus} has no transcribed clip to score. Check the path, and each source's role.")
    return [part for part in parts if part.rows]


def _is_in(row: Row, split: str) -> bool:
    """`dev-clean` is only that, while `valid` is any split of that kind."""
    return row.split is not None and (row.split == split or _ours(row.split) == _alias(split))


def _alias(split: str) -> str:
    return _ours(split) if split.isalpha() or _ours(split).startswith("test") else split


def _ours(split: str) -> str:
    return split if is_own_name(split) else split_named(split) or split


def _find_frozen(division: Division, parts: Sequence[Subcorpus], request: SplitRequest, extractor: Extractor) -> None:
    """Take the set that was frozen under these settings, or else every set of which the corpus holds at least half."""
    path = locate(request.settings.frozen) if request.settings.frozen else None
    sets = read_frozen(path) if path and path.is_file() else []
    own = [pinned for pinned in sets if pinned.corpus == corpus_key(request.corpus, request.lang)]
    for pinned in own or sets:
        rows = find_rows(pinned.clips, parts, bool(own), extractor)
        if own and not rows and any(part.scorable for part in parts):
            raise UserError(
                f"{path} pins {counted(len(pinned.clips), 'clip')} of this corpus, and none of them is there any more. "
                "Restore them, or delete that file to split the corpus afresh."
            )
        if rows and (own or 2 * len(rows) >= len(pinned.clips)):
            division.frozen.add(pinned, rows)
        elif rows:
            division.remarks.append(
                f"{path} is not applied: this corpus holds only {len(rows):,} of the {len(pinned.clips):,} clips "
                "that were frozen together."
            )
    if rows := division.frozen.rows:
        division.remarks = [
            f"Valid and test are the {counted(len(rows), 'clip')} that {path} pins. New ones join train."
        ]


def _lacks_a_split(part: Subcorpus) -> bool:
    kinds = {split and _ours(split).partition("_")[0] for split in {row.split for row in part.scorable}}
    return bool(kinds) and kinds != {"train", "valid", "test"}


def _find_history(division: Division, parts: Sequence[Subcorpus], paths: Sequence[Path], extractor: Extractor) -> None:
    """Take the corpus's own, and that of any corpus of which it holds at least half, as when a card joins two."""
    division.history = own = History.read(paths[0])
    division.earlier = find_rows(own.pins, parts, True, extractor)
    if not own.closed and len(division.earlier) >= sum(len(part.scorable) for part in parts):
        return
    for other in map(History.read, paths[1:]):
        rows = find_rows(other.pins, parts, False, extractor)
        if rows and 2 * len(rows) >= len(other.pins):
            division.earlier = rows | division.earlier
            own.closed = own.closed or other.closed


def _into_splits(division: Division, part: Subcorpus, rows: Sequence[Row], settings: DataSettings) -> None:
    """Each language of each source is divided by itself, so that each is scored and none moves another's clips."""
    by_language: dict[str | None, list[Row]] = {}
    for row in rows:
        by_language.setdefault(row.lang, []).append(row)
    # Where the source gives a split, no language needs another.
    groups = [rows] if any(row.split for row in rows) else by_language.values()
    for group in groups:
        earlier = {row: division.earlier[row].split for row in group if row in division.earlier}
        if earlier and division.history and division.history.closed:
            earlier = dict.fromkeys(group, "train") | earlier
        splitting = assign_splits(group, settings, part.source.card.transcripts, earlier)
        division.chosen += splitting.chosen
        part.carved |= splitting.carved
        part.listing.notes += splitting.notes


def _into_fold(parts: Sequence[Subcorpus], settings: DataSettings) -> Division:
    count = assign_fold([row for part in parts for row in part.scorable], settings)
    for part in parts:
        part.carved = {"train", "valid", "test"}
    if settings.fold is None:
        return Division(count, notes=[f"These are the clips of all {count} folds. Set data.fold to train on one."])
    return Division(count, notes=[f"This is fold {settings.fold} of {count}, which replace any other splits."])
