"""The file that `allograph freeze` writes, and how a pinned clip is known again. It holds digests and times only."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from allograph.core.errors import UserError
from allograph.core.storage import digest, read_json, write_json
from allograph.corpus.extraction import Limit, extract, recording_digest
from allograph.corpus.rows import Row
from allograph.corpus.splitting.selection import MAX_CLIP_SECONDS

_LEAST_SHARED_SPAN = 0.5
_SAME_LENGTH_SECONDS = 0.1


@dataclass(frozen=True)
class Pin:
    split: str
    name: str
    """A digest of its id."""
    audio: str
    """A digest of its samples."""
    seconds: float
    start: float
    recording: str | None
    size: int | None
    """Of the recording's file, so that few others need to be hashed to find it under a new name."""


@dataclass(frozen=True)
class PinnedSet:
    corpus: str
    """A digest of the `corpus` and `lang` settings."""
    clips: list[Pin]
    left_out: dict[str, list[str]]
    """By their reasons, the names of rows that were kept out of train for these clips' sake."""


def corpus_key(corpus: Path | Sequence[Path], lang: str) -> str:
    paths = [corpus] if isinstance(corpus, Path) else corpus
    return digest([Path(os.path.normpath(path.expanduser())).as_posix() for path in paths], lang)


def name_digest(clip_id: str) -> str:
    return digest(clip_id)[:12]


def read_sets(path: Path) -> list[PinnedSet]:
    try:
        return TypeAdapter(list[PinnedSet]).validate_python(read_json(path, version=1).get("sets"))
    except (UserError, ValidationError) as error:
        if "Upgrade allograph" in str(error):
            raise
        raise UserError(
            f"{path} is not as `allograph freeze` wrote it. Restore it from git, or delete it and freeze again."
        ) from None


def write_sets(path: Path, sets: Sequence[PinnedSet]) -> None:
    write_json(path, {"sets": sets}, version=1)


def locate_pins(
    pins: Sequence[Pin], local: Sequence[Row], remote: Sequence[Row], same_corpus: bool, scratch: Path
) -> dict[Row, Pin]:
    """Each pin's row: by its place in a file of the same bytes, else by its name and its samples.

    Once the corpus is known to be the frozen one, a name and a length will do, so that its audio may be converted.
    """
    by_name = {pin.name: pin for pin in pins}
    named = {row: pin for row in (*local, *remote) if (pin := by_name.get(name_digest(row.id)))}
    found: dict[Row, Pin] = {}
    _by_recording(pins, [row for row in local if row in named], found)
    if missing := _missing(pins, found):
        sizes = {pin.size for pin in missing}
        _by_recording(missing, (row for row in local if row not in found and file_size(row) in sizes), found)

    wanted = set(_missing(pins, found))
    # Copies, because a fault that is met here is for the selection to list.
    copies = {replace(row, split=None): row for row, pin in named.items() if pin in wanted and row not in found}
    decoded = extract(list(copies), {None: Limit(MAX_CLIP_SECONDS, "")}, None, scratch)
    namesakes = [(copies[copy], named[copies[copy]], audio) for copy, audio in decoded.items()]
    found |= {row: pin for row, pin, audio in namesakes if audio.digest == pin.audio}
    if same_corpus or 2 * len(found) >= len(pins):
        found |= {row: pin for row, pin, audio in namesakes if abs(audio.seconds - pin.seconds) < _SAME_LENGTH_SECONDS}
    return found


def file_size(row: Row) -> int | None:
    try:
        return row.store.fetch(row.audio).stat().st_size
    except (OSError, ValueError):
        return None


def _missing(pins: Sequence[Pin], found: dict[Row, Pin]) -> list[Pin]:
    located = set(found.values())
    return [pin for pin in pins if pin not in located]


def _by_recording(pins: Sequence[Pin], rows: Iterable[Row], found: dict[Row, Pin]) -> None:
    """An annotation whose bounds were corrected is still the same clip."""
    in_recording: dict[str | None, list[Row]] = {}
    for row in rows:
        try:
            in_recording.setdefault(recording_digest(row.store.fetch(row.audio), row.channel), []).append(row)
        except (OSError, ValueError):
            continue
    for pin in pins:
        candidates = [row for row in in_recording.get(pin.recording, ()) if row not in found]
        best = max(candidates, key=lambda row: (_shared_span(row, pin), name_digest(row.id) == pin.name), default=None)
        if best is not None and _shared_span(best, pin) > _LEAST_SHARED_SPAN:
            found[best] = pin


def _shared_span(row: Row, pin: Pin) -> float:
    """The intersection over the union."""
    starts = row.start or 0, pin.start
    ends = (pin.start + pin.seconds if row.end is None else row.end), pin.start + pin.seconds
    return round((min(ends) - max(starts)) / (max(ends) - min(starts)), 3)
