"""Open the audio of chosen rows: prove that it decodes, measure it, and store each clip in a file of its own."""

import contextlib
import io
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile

from allograph.audio.files import SAMPLE_RATE, AudioError, is_nearly_silent, stream_audio
from allograph.audio.store import as_pcm, pcm_digest
from allograph.core.console import progress
from allograph.core.storage import digest, file_digest, replacing
from allograph.corpus.reading.files import is_audio
from allograph.corpus.rows import Row
from allograph.corpus.threads import map_in_order

CLIPS = "clips"
OUTSIDE = "segment outside the recording"
TOO_LONG = "too long"

# Annotation tools and lossy codecs disagree a little about where a recording ends.
_END_TOLERANCE = SAMPLE_RATE // 2


@dataclass(frozen=True, slots=True)
class Audio:
    seconds: float
    digest: str
    """The same for the same samples, whatever the file's name or lossless format."""
    silent: bool
    """Or nearly so."""
    mended: tuple[str, ...]
    path: str
    recording: str
    original: str | None
    """The user's own file, where there is one."""


@dataclass(frozen=True)
class Limit:
    """The longest clip that a split takes. Decoding stops there."""

    seconds: float
    explanation: str


def extract(
    rows: Sequence[Row], limits: Mapping[str | None, Limit], folder: Path | None, scratch: Path
) -> dict[Row, Audio]:
    """The audio of each row that has any; the others are dropped. Without `folder`, nothing is written."""
    recordings: dict[tuple[object, str, int | None], list[Row]] = {}
    for row in rows:
        recordings.setdefault((row.store, row.audio, row.channel), []).append(row)
    jobs = ((group[0].store.fetch(group[0].audio), group) for group in recordings.values())
    results = map_in_order(lambda job: _recording(job[0], job[1], limits, folder, scratch), jobs)
    found: dict[Row, Audio] = {}
    for result in progress(results, "Reading audio", len(recordings), "file"):
        found.update(result)
    return found


def _recording(
    path: Path, rows: list[Row], limits: Mapping[str | None, Limit], folder: Path | None, scratch: Path
) -> dict[Row, Audio]:
    found = {}
    mended: set[str] = set()
    try:
        for row, samples in _cut(stream_audio(path, rows[0].channel, mended), rows, limits):
            found[row] = store_clip(row, samples, path, mended, folder, scratch)
    except AudioError as error:
        for row in rows:
            if row not in found:
                drop_unreadable(row, error)
    return found


def drop_unreadable(row: Row, error: AudioError) -> None:
    cause = error.cause
    if row.block is None and cause.startswith("does not exist"):
        cause = "does not exist (paths are relative to the file that lists them)."
    row.drop(error.reason, f"{row.audio_name} {cause}")


def recording_digest(path: Path, channel: int | None) -> str:
    status = path.stat()
    content = _remembered_digest(path, status.st_size, status.st_mtime_ns)
    return content if channel is None else digest(content, channel)


@lru_cache(maxsize=256)
def _remembered_digest(path: Path, _size: int, _modified: int) -> str:
    return file_digest(path)


def _cut(
    blocks: Iterable[np.ndarray], rows: list[Row], limits: Mapping[str | None, Limit]
) -> Iterator[tuple[Row, np.ndarray]]:
    """Each row's samples, in one pass over the recording. Rows may overlap."""
    waiting = sorted(rows, key=lambda row: row.start or 0, reverse=True)
    active: dict[Row, list[np.ndarray]] = {}
    position = 0
    for block in blocks:
        reached = position + len(block)
        while waiting and _span(waiting[-1])[0] < reached:
            active[waiting.pop()] = []
        for row, parts in list(active.items()):
            first, last = _span(row)
            parts.append(block[max(first - position, 0) : None if last is None else last - position])
            if last is not None and last <= reached:
                yield row, np.concatenate(active.pop(row))
            elif reached - first > limits[row.split].seconds * SAMPLE_RATE:
                del active[row]
                row.drop(TOO_LONG, limits[row.split].explanation)
        position = reached
        if not waiting and not active:
            return
    for row in [*active, *waiting]:
        if row in active and (_span(row)[1] or 0) <= position + _END_TOLERANCE:
            yield row, np.concatenate(active.pop(row))
        else:
            row.drop(OUTSIDE, f"{row.audio} ends at {position / SAMPLE_RATE:.2f} s. Are the times in seconds?")


def _span(row: Row) -> tuple[int, int | None]:
    return round((row.start or 0) * SAMPLE_RATE), None if row.end is None else round(row.end * SAMPLE_RATE)


def store_clip(
    row: Row, samples: np.ndarray, source: Path, mended: set[str], folder: Path | None, scratch: Path
) -> Audio:
    pcm = as_pcm(samples)
    is_ours = source.is_relative_to(scratch)
    whole = not row.is_segment and row.channel is None
    suffix = ".flac" if not whole else source.suffix.lower() if is_audio(source.name) else ".audio"
    # The digest keeps apart ids that differ only in case, or in characters that a file name cannot hold.
    name = f"{CLIPS}/{re.sub(r'[^A-Za-z0-9_-]+', '_', row.id)[-60:]}-{digest(row.id)[:10]}{suffix}"
    if folder is not None:
        with replacing(folder / name) as temporary:
            if whole:
                _copy(source, temporary, is_ours)
            else:
                # Written straight to the file, a full disk would be an error of libsndfile's, without its number.
                encoded = io.BytesIO()
                soundfile.write(encoded, pcm, SAMPLE_RATE, format="FLAC")
                temporary.write_bytes(encoded.getbuffer())
    return Audio(
        seconds=len(samples) / SAMPLE_RATE,
        digest=pcm_digest(pcm),
        silent=is_nearly_silent(samples),
        mended=tuple(sorted(mended)),
        path=name,
        recording=recording_digest(source, row.channel),
        original=None if is_ours else str(source),
    )


def _copy(source: Path, target: Path, is_ours: bool) -> None:
    # A link saves space, but never to the user's own file: DVC may change the mode of what it stores.
    if is_ours:
        with contextlib.suppress(OSError):
            return target.hardlink_to(source)
    shutil.copyfile(source, target)
