"""A test set that stays: the clips that `allograph freeze` pinned are valid and test, and no others."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from allograph.core.errors import UserError
from allograph.core.places import locate
from allograph.core.wording import counted
from allograph.corpus.parts import Part
from allograph.corpus.rows import Row
from allograph.corpus.splitting.pins import Pin, PinnedSet, corpus_key, locate_pins, name_digest, read_sets
from allograph.corpus.splitting.selection import OVER_BUDGET
from allograph.corpus.splitting.splits import SHARED_SENTENCE
from allograph.settings.data import DataSettings

NOT_FROZEN = "held out, but not frozen"


@dataclass
class Frozen:
    pins: set[Pin] = field(default_factory=set)
    rows: dict[Row, Pin] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    """Reasons, by the digests of rows' ids."""

    def add(self, pinned: PinnedSet, rows: dict[Row, Pin]) -> None:
        # Two sets may pin one clip, which has then not vanished from either.
        self.pins |= set(pinned.clips) - {pin for row, pin in rows.items() if row in self.rows}
        self.rows = rows | self.rows
        self.left_out |= {name: reason for reason, names in pinned.left_out.items() for name in names}

    def impose(self, rows: Sequence[Row], carved: Collection[str], settings: DataSettings) -> None:
        """Overrule the splits that the rows have just been given."""
        for row in rows:
            row.reason = None if row.reason == SHARED_SENTENCE else row.reason
            if row in self.rows:
                row.split = self.rows[row].split
            elif row.split != "train" and row.split not in carved:
                _drop_held_out(row, settings)
            elif self.left_out and (reason := self.left_out.get(name_digest(row.id))):
                row.drop(reason)
            else:
                row.split = "train"

    def vanished(self, parts: Sequence[Part]) -> list[str]:
        kept = {self.rows[row] for part in parts for row in part.audio if row in self.rows}
        gone = Counter(pin.split for pin in self.pins - kept)
        sizes = Counter(pin.split for pin in self.pins)
        return [
            f"The frozen {split} split has lost {gone[split]:,} of its {counted(sizes[split], 'clip')}, which vanished "
            "from the corpus or were dropped. Its scores cannot be compared with earlier ones. Restore the clips, or "
            "run `allograph freeze` again to accept the loss."
            for split in sorted(gone)
        ]


def find_frozen(
    parts: Sequence[Part], corpus: Path | Sequence[Path], lang: str, settings: DataSettings, scratch: Path
) -> tuple[Frozen | None, list[str]]:
    """The set that was frozen under these settings, or else every set of which the corpus holds at least half."""
    path = locate(settings.frozen) if settings.frozen else None
    if path is None or not path.is_file():
        return None, []
    sets = read_sets(path)
    own = [pinned for pinned in sets if pinned.corpus == corpus_key(corpus, lang)]
    frozen, remarks = Frozen(), []
    for pinned in own or sets:
        rows = find_rows(pinned.clips, parts, bool(own), scratch)
        if own and not rows and any(part.scorable for part in parts):
            raise UserError(
                f"{path} pins {counted(len(pinned.clips), 'clip')} of this corpus, and none of them is there any more. "
                "Restore them, or delete that file to split the corpus afresh."
            )
        if rows and (own or 2 * len(rows) >= len(pinned.clips)):
            frozen.add(pinned, rows)
        elif rows:
            remarks.append(
                f"{path} is not applied: this corpus holds only {len(rows):,} of the {len(pinned.clips):,} clips "
                "that were frozen together."
            )
    if not frozen.rows:
        return None, remarks
    return frozen, [
        f"Valid and test are the {counted(len(frozen.rows), 'clip')} that {path} pins. New clips join train."
    ]


def find_rows(pins: Sequence[Pin], parts: Sequence[Part], same_corpus: bool, scratch: Path) -> dict[Row, Pin]:
    local: list[Row] = []
    remote: list[Row] = []
    for part in parts:
        is_remote = part.source.is_remote
        for row in part.scorable:
            (remote if is_remote or row.block is not None else local).append(row)
    return locate_pins(pins, local, remote, same_corpus, scratch)


def _drop_held_out(row: Row, settings: DataSettings) -> None:
    """What the corpus itself calls valid or test is never trained on."""
    kind = (row.split or "").partition("_")[0]
    if getattr(settings, f"{kind}_seconds") or getattr(settings, f"{kind}_clips"):
        row.drop(OVER_BUDGET)
    else:
        row.drop(NOT_FROZEN, f"the corpus puts it in {row.split}, which is frozen. To train on it, put it in train.")
