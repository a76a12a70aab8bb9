"""Records of which clip is in which split, and how a clip is known again after an edit.

Download keeps a history for each corpus that it divides, so that no clip moves as the corpus grows. `allograph freeze`
pins valid and test, so that they do not grow either. Both hold only digests, sizes and times.
"""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from allograph.core.errors import UserError
from allograph.core.stages import FINGERPRINTS
from allograph.core.storage import digest, read_json, read_jsonl, write_json, write_jsonl
from allograph.corpus.extraction import Audio, Extractor, Limit
from allograph.corpus.rows import Row
from allograph.corpus.splitting.audit import LEAST_OVERLAP_SECONDS
from allograph.corpus.splitting.selection import MAX_CLIP_SECONDS
from allograph.corpus.subcorpus import Subcorpus
from allograph.settings.data import DataSettings

HISTORIES = FINGERPRINTS / "splits"
MOST_ROWS_IN_A_HISTORY = 20_000

_LEAST_SHARED_SPAN = 0.5
_NAMESAKES_TO_COMPARE = 16


@dataclass(frozen=True, slots=True)
class Pin:
    split: str
    name: str
    """A digest of its id, which is all that is known of a row whose audio was not opened."""
    audio: str | None = None
    """A digest of its samples."""
    seconds: float = 0.0
    start: float = 0.0
    recording: str | None = None
    size: int | None = None
    """Of the recording's file, so that few others need to be hashed to find it under a new name."""

    @classmethod
    def of(cls, row: Row, split: str, audio: Audio | None) -> "Pin":
        if audio is None:
            return cls(split, name_digest(row.id))
        size = file_size(Path(audio.original)) if audio.original else None
        return cls(
            split, name_digest(row.id), audio.digest, round(audio.seconds, 3), row.start or 0.0, audio.recording, size
        )


@dataclass(frozen=True)
class FrozenSet:
    corpus: str
    """A digest of the `corpus` and `lang` settings."""
    clips: list[Pin]
    left_out: dict[str, list[str]]
    """By their reasons, the names of rows that were kept out of train for these clips' sake."""


@dataclass
class History:
    """One corpus's splits under one seed and pair of fractions."""

    path: Path
    pins: list[Pin] = field(default_factory=list)
    closed: bool = False
    """The corpus grew too large to list its training rows, so any row that is not listed is one."""

    @classmethod
    def read(cls, path: Path) -> "History":
        if not path.exists():
            return cls(path)
        try:
            head, *pins = read_jsonl(path)
            if head["format"] > 1:
                raise UserError(f"{path} has format {head['format']}. Upgrade allograph.")
            return cls(path, TypeAdapter(list[Pin]).validate_python(pins), head["closed"])
        except (ValueError, KeyError, TypeError) as error:
            raise _damaged(path, error, "delete it to split the corpus afresh") from None

    def write(self) -> None:
        self.closed = self.closed or len(self.pins) > MOST_ROWS_IN_A_HISTORY
        pins = {pin for pin in self.pins if not self.closed or pin.split != "train"}
        ordered = sorted(pins, key=lambda pin: (pin.name, pin.split, pin.audio or "", pin.start))
        write_jsonl(self.path, [{"format": 1, "closed": self.closed}, *ordered])


def history_paths(root: Path, corpus: Path | Sequence[Path], lang: str, settings: DataSettings) -> list[Path]:
    """This corpus's own, which may not exist yet, and then those of other corpora under the same settings."""
    prefix = digest(settings.seed, settings.valid_fraction, settings.test_fraction)[:8]
    own = root / HISTORIES / f"{prefix}-{corpus_key(corpus, lang)[:12]}.jsonl"
    return [own, *sorted(set(own.parent.glob(f"{prefix}-*.jsonl")) - {own})]


def corpus_key(corpus: Path | Sequence[Path], lang: str) -> str:
    paths = [corpus] if isinstance(corpus, Path) else corpus
    return digest([Path(os.path.normpath(path.expanduser())).as_posix() for path in paths], lang)


def name_digest(clip_id: str) -> str:
    return digest(clip_id)[:12]


def read_frozen(path: Path) -> list[FrozenSet]:
    try:
        return TypeAdapter(list[FrozenSet]).validate_python(read_json(path, version=1).get("sets"))
    except (UserError, ValidationError) as error:
        raise _damaged(path, error, "delete it and freeze again") from None


def write_frozen(path: Path, sets: Sequence[FrozenSet]) -> None:
    write_json(path, {"sets": sets}, version=1)


def find_rows(
    pins: Sequence[Pin], parts: Sequence[Subcorpus], same_corpus: bool, extractor: Extractor
) -> dict[Row, Pin]:
    """The pin of each row that has one: by its place in a file of the same bytes, or else by its name.

    A name counts once the corpus is known to be the pinned one, so that its audio may be converted.
    """
    by_name = {pin.name: pin for pin in pins}
    named: dict[Row, Pin] = {}
    files: dict[tuple[object, str, int | None], list[Row]] = {}
    for part in parts if pins else ():
        is_remote = part.source.is_remote
        for row in part.scorable:
            if pin := by_name.get(name_digest(row.id)):
                named[row] = pin
            if not is_remote and row.block is None:
                files.setdefault((row.store, row.audio, row.channel), []).append(row)

    found: dict[Row, Pin] = {}
    likely = {file for file, rows in files.items() if any(row in named and named[row].recording for row in rows)}
    _by_recording(pins, (rows for file, rows in files.items() if file in likely), found, extractor)
    located = set(found.values())
    if sizes := {pin.size for pin in pins if pin.size and pin not in located}:
        others = (rows for file, rows in files.items() if file not in likely)
        renamed = (rows for rows in others if file_size(rows[0].store.fetch(rows[0].audio)) in sizes)
        _by_recording(pins, renamed, found, extractor)
        located = set(found.values())

    namesakes = {row: pin for row, pin in named.items() if row not in found and pin not in located}
    opened = sum(pin.audio is not None for pin in pins)
    if same_corpus or 2 * len(located) >= max(opened, 1) or _sound_the_same(namesakes, extractor):
        found |= namesakes
    return found


def _by_recording(pins: Sequence[Pin], files: Iterable[list[Row]], found: dict[Row, Pin], extractor: Extractor) -> None:
    """An annotation is still the same clip after its bounds are corrected, and so are the halves of one that is split.

    A pin belongs to one file, so a copy of that file is new material.
    """
    located = set(found.values())
    waiting: dict[str | None, list[Pin]] = {}
    for pin in pins:
        if pin.recording and pin not in located:
            waiting.setdefault(pin.recording, []).append(pin)
    for rows in files:
        recording = extractor.recording(rows[0])
        if not (candidates := waiting.get(recording)):
            continue
        starts, ends = np.array([(pin.start, pin.start + pin.seconds) for pin in candidates]).T
        for row in rows:
            if overlapped := _overlapped(row, candidates, starts, ends):
                found[row] = overlapped
        taken = {found.get(row) for row in rows}
        waiting[recording] = [pin for pin in candidates if pin not in taken]


def _overlapped(row: Row, pins: Sequence[Pin], starts: np.ndarray, ends: np.ndarray) -> Pin | None:
    start, end = row.start or 0, ends.max() if row.end is None else row.end
    shared = np.minimum(ends, end) - np.maximum(starts, start)
    fit = (shared / np.maximum(np.maximum(ends, end) - np.minimum(starts, start), 1e-3)).round(3)
    name = name_digest(row.id)
    best = max(np.flatnonzero(fit == fit.max()).tolist(), key=lambda index: pins[index].name == name)
    if shared[best] > max(_LEAST_SHARED_SPAN * min(end - start, pins[best].seconds), 0):
        return pins[best]
    # Held out, a row that shares audio with a training clip would have been heard already.
    touched = (pins[index] for index in np.flatnonzero(shared > LEAST_OVERLAP_SECONDS).tolist())
    return next((pin for pin in touched if pin.split == "train"), None)


def _sound_the_same(namesakes: dict[Row, Pin], extractor: Extractor) -> bool:
    opened = [(row, pin) for row, pin in namesakes.items() if pin.audio][:_NAMESAKES_TO_COMPARE]
    # Copies, because a fault that is met here is for the selection to list.
    sample = {replace(row): pin for row, pin in opened}
    decoded = extractor.extract(list(sample), lambda _: Limit(MAX_CLIP_SECONDS, "")) if sample else {}
    return 2 * sum(audio.digest == sample[row].audio for row, audio in decoded.items()) >= max(len(sample), 1)


def file_size(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except (OSError, ValueError):
        return None


def _damaged(path: Path, error: Exception, way_out: str) -> Exception:
    if "Upgrade allograph" in str(error):
        return error
    return UserError(f"{path} is not as allograph wrote it. Restore it from git, or {way_out}.")
