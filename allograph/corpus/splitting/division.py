"""Give every row its split: a fold's, the frozen one, its source's own, or one that is carved out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from allograph.core.errors import UserError
from allograph.corpus.parts import Part, naming
from allograph.corpus.rows import Row
from allograph.corpus.splitting.folds import assign_fold
from allograph.corpus.splitting.frozen import Frozen, find_frozen
from allograph.corpus.splitting.split_names import is_own_name, split_named, split_order
from allograph.corpus.splitting.splits import assign_splits
from allograph.settings.data import DataSettings


@dataclass
class Division:
    folds: int | None = None
    frozen: Frozen | None = None
    notes: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def vanished(self, parts: Sequence[Part]) -> list[str]:
        return self.frozen.vanished(parts) if self.frozen else []


def divide(
    parts: Sequence[Part], corpus: Path | Sequence[Path], lang: str, settings: DataSettings, scratch: Path
) -> Division:
    if settings.folds:
        return _into_fold(parts, settings)
    frozen, remarks = find_frozen(parts, corpus, lang, settings, scratch)
    for part in parts:
        rows = part.scorable
        with naming(part.source):
            _into_splits(part, rows, settings)
        if frozen:
            frozen.impose(rows, part.carved, part.source.budgets(settings))
    return Division(frozen=frozen, remarks=remarks)


def keep_for_scoring(
    parts: Sequence[Part], split: str | None, corpus: Path, lang: str, settings: DataSettings, scratch: Path
) -> list[Part]:
    """The parts with only the rows to score, as `test`. A split that the corpus lacks is carved as download would."""
    for part in parts:
        # A machine's cuts are no reference, and a training source is scored only when train is asked for.
        wanted = part.source.is_scored or (not part.source.card.align_with and split and _ours(split) == "train")
        part.rows = [row for row in part.rows if wanted and row.author == "person"]
    if split is not None:
        if not any(_is_in(row, split) for part in parts for row in part.usable if part.source.is_scored):
            divide(parts, corpus, lang, settings, scratch)
        present = {_ours(row.split) for part in parts for row in part.usable if row.split}
        for part in parts:
            part.rows = [row for row in part.rows if _is_in(row, split)]
        if present and not any(part.rows for part in parts):
            raise UserError(
                f'{corpus} has no split "{split}". Use one of: {", ".join(sorted(present, key=split_order))}.'
            )
    for part in parts:
        for row in part.rows:
            row.split = "test"
    if not any(part.rows for part in parts):
        raise UserError(f"{corpus} has no transcribed clip that may be scored. Check the path, and each source's role.")
    return [part for part in parts if part.rows]


def _is_in(row: Row, split: str) -> bool:
    """`dev-clean` is only that, while `valid` is any split of that kind."""
    return row.split is not None and (row.split == split or _ours(row.split) == _alias(split))


def _alias(split: str) -> str:
    return _ours(split) if split.isalpha() or _ours(split).startswith("test") else split


def _ours(split: str) -> str:
    return split if is_own_name(split) else split_named(split) or split


def _into_splits(part: Part, rows: Sequence[Row], settings: DataSettings) -> None:
    """Each language of each source is divided by itself, so that each is scored and none moves another's clips."""
    by_language: dict[str | None, list[Row]] = {}
    for row in rows:
        by_language.setdefault(row.lang, []).append(row)
    # Where the source gives a split, no language needs another.
    groups = [rows] if any(row.split for row in rows) else by_language.values()
    for group in groups:
        splitting = assign_splits(group, settings, part.source.card.transcripts)
        part.carved |= splitting.carved
        part.listing.notes += splitting.notes


def _into_fold(parts: Sequence[Part], settings: DataSettings) -> Division:
    count = assign_fold([row for part in parts for row in part.scorable], settings)
    for part in parts:
        part.carved = {"train", "valid", "test"}
    if settings.fold is None:
        return Division(count, notes=[f"These are the clips of all {count} folds. Set data.fold to train on one."])
    return Division(count, notes=[f"This is fold {settings.fold} of {count}, which replace any other splits."])
