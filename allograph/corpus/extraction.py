"""Decode the audio of chosen rows, on every core or on a cluster: prove that it is sound, measure it, and keep it."""

import hashlib
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allograph.audio.decoders import read_header
from allograph.audio.files import SAMPLE_RATE, AudioError, is_nearly_silent, own_channels, stream_audio
from allograph.audio.pauses import utterances
from allograph.audio.store import SHARD_SAMPLES, Shard, as_float, as_pcm, pcm_digest, read_pcm, write_pack
from allograph.core.console import progress
from allograph.core.errors import UserError
from allograph.core.parallel import map_in_threads, map_on_workers, worker_count
from allograph.core.storage import digest, file_digest
from allograph.corpus.decoded import Decoded
from allograph.corpus.rows import Row

OUTSIDE = "segment outside the recording"
TOO_LONG = "too long"
OWN_CHANNEL = "a microphone for each speaker, of which the speaker's own was read"

# Annotation tools and lossy codecs disagree a little about where a recording ends.
_END_TOLERANCE = SAMPLE_RATE // 2
_MOST_FILES_IN_A_TASK = 64
_FEWEST_FILES_FOR_PROCESSES = 1000
_FILES_TO_ESTIMATE_FROM = 32

Turns = dict[str, list[tuple[float, float]]]


class Audio(NamedTuple):
    """What decoding a row gave."""

    start: int
    """The index of its first sample in the recording."""
    samples: int
    digest: str
    """The same for the same samples, whatever the file's name or lossless format."""
    silent: bool
    """Whether it is silent or nearly so."""
    remarks: Sequence[str]
    """What was unusual about the file, and was dealt with."""
    recording: str
    original: str | None = None
    """The user's own file, where there is one."""

    @property
    def seconds(self) -> float:
        return self.samples / SAMPLE_RATE


class Limit(NamedTuple):
    """The longest clip that a split takes. Decoding stops there."""

    seconds: float
    explanation: str


class _Fault(NamedTuple):
    reason: str
    cause: str


class _Span(NamedTuple):
    first: int
    last: int | None
    longest: float
    """In seconds."""


@dataclass
class _Job:
    """One pass over one channel of a file."""

    path: Path
    channel: int | None
    own_channel: int | None
    spans: list[_Span]
    at_pauses: bool
    """The one span is cut into utterances, up to its longest total."""


@dataclass
class _Task:
    """What a worker is given, and hands back with the results."""

    folder: Path | None
    """Where to keep the samples, if anywhere."""
    jobs: list[_Job] = field(default_factory=list)
    results: list[tuple[list[Audio], _Fault | None]] = field(default_factory=list)
    """For each span of each job."""
    packs: list[Shard] = field(default_factory=list)


class Extractor:
    def __init__(self, decoded: Decoded, rows: Iterable[Row], keeps_samples: bool) -> None:
        """`rows` are all of the corpus's, which tell who speaks when in each recording."""
        self.decoded, self.keeps_samples = decoded, keeps_samples
        self._turns = _conversations(rows)
        self._channels: dict[tuple[object, str], dict[str, int]] = {}
        self._recordings: dict[str, str] = {}

    def extract(self, rows: Sequence[Row], limit_of: Callable[[Row], Limit]) -> dict[Row, Audio]:
        """The audio of each row that has any. The others are dropped."""
        return {row: audio for row, pieces in self._decode(rows, limit_of, False).items() for audio in pieces}

    def segment(self, rows: Sequence[Row], seconds: float) -> dict[Row, list[Audio]]:
        """Each recording cut at its pauses, until `seconds` are passed. One that is damaged keeps what came before."""
        return self._decode(rows, lambda _: Limit(seconds, ""), True)

    def fetch_samples(self, rows: Sequence[Row]) -> None:
        """Have the samples of these extracted rows at hand, even where those of the others are not kept."""
        if not self.keeps_samples:
            self.keeps_samples = True
            self.extract(rows, lambda _: Limit(math.inf, ""))
            self.keeps_samples = False

    def waveform(self, audio: Audio) -> np.ndarray:
        path, offset = self.decoded.place(audio.digest) or ("", 0)
        return as_float(read_pcm(Path(path), offset, audio.samples, audio.digest))

    def recording(self, row: Row) -> str | None:
        """The digest that the row's `Audio` would have as its `recording`. None if the file cannot be read."""
        path = row.store.fetch(row.audio)
        if (file := self._identity(path, row.channel)) is None:
            return None
        if known := self.decoded.results.get(_key(file, row, self._own_channel(row), None)):
            return Audio(*known[0]).recording
        if file not in self._recordings:
            with suppress(OSError):
                self._recordings[file] = _recording_digest(path, row.channel)
        return self._recordings.get(file)

    def _decode(self, rows: Sequence[Row], limit_of: Callable[[Row], Limit], at_pauses: bool) -> dict[Row, list[Audio]]:
        self._find_channels(rows)
        files: dict[tuple[object, str, int | None, int | None], list[Row]] = {}
        for row in rows:
            files.setdefault((row.store, row.audio, row.channel, self._own_channel(row)), []).append(row)
        found: dict[Row, list[Audio]] = {}
        asked: list[list[tuple[Row, str | None, str | None]]] = []
        size = max(1, min(len(files) // (4 * worker_count()), _MOST_FILES_IN_A_TASK))

        def tasks() -> Iterator[_Task]:
            folder = self.decoded.packs if self.keeps_samples else None
            task, askers = _Task(folder), []
            for (_, _, channel, own), group in progress(files.items(), "Reading audio", unit="file"):
                path = group[0].store.fetch(group[0].audio).absolute()
                file = self._identity(path, channel) if self.decoded.lasting else None
                original = None if path.is_relative_to(self.decoded.scratch) else str(path)
                job = _Job(path, channel, own, [], at_pauses)
                for row in group:
                    key = file and _key(file, row, own, limit_of(row).seconds if at_pauses else None)
                    if known := self._remembered(key, original):
                        found[row] = known
                    else:
                        job.spans.append(_span(row, limit_of(row).seconds))
                        askers.append((row, key, original))
                if job.spans:
                    task.jobs.append(job)
                if len(task.jobs) == size:
                    asked.append(askers)
                    yield task
                    task, askers = _Task(folder), []
            if task.jobs:
                asked.append(askers)
                yield task

        for done in map_on_workers(_run, tasks(), processes=len(files) >= _FEWEST_FILES_FOR_PROCESSES):
            for pack in done.packs:
                self.decoded.add_pack(pack)
            entries = {}
            for (row, key, original), (pieces, fault) in zip(asked.pop(0), done.results, strict=True):
                found[row] = [audio._replace(original=original) for audio in pieces]
                if fault:
                    _drop(row, fault, limit_of(row))
                elif key:
                    entries[key] = [audio[:-1] for audio in pieces]
            self.decoded.results.add(entries)
        return {row: found[row] for row in rows}

    def _remembered(self, key: str | None, original: str | None) -> list[Audio]:
        pieces = [Audio._make((*fields, original)) for fields in self.decoded.results.get(key or "", ())]
        return pieces if all(self.decoded.place(audio.digest) for audio in pieces) else []

    def _identity(self, path: Path, channel: int | None) -> str | None:
        """Changes when the file does. What was fetched from a data set has a new place and date in each run."""
        try:
            status = path.stat()
            if path.is_relative_to(self.decoded.scratch):
                return f"{file_digest(path)} {channel}"
        except (OSError, ValueError):
            return None
        marks = f" {channel} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        return hashlib.blake2b(os.fsencode(path.absolute()) + marks.encode(), digest_size=12).hexdigest()

    def _own_channel(self, row: Row) -> int | None:
        channels = self._channels.get((row.store, row.audio)) if row.channel is None and row.is_segment else None
        return channels.get(_speaker(row)) if channels else None

    def _find_channels(self, rows: Sequence[Row]) -> None:
        def find(file: tuple[tuple[object, str], Path]) -> tuple[tuple[object, str], str, dict[str, int]]:
            turns = self._turns[file[0]]
            key = digest(self._identity(file[1], None), turns)
            with suppress(AudioError):
                known = self.decoded.results.get(key)
                return file[0], key, own_channels(file[1], turns) if known is None else known
            return file[0], key, {}

        wanted = self._turns.keys() - self._channels.keys()
        files = {(row.store, row.audio): row for row in rows if (row.store, row.audio) in wanted} if wanted else {}
        paths = ((name, row.store.fetch(row.audio)) for name, row in files.items())
        for name, key, channels in map_in_threads(find, paths):
            self._channels[name] = channels
            if key not in self.decoded.results:
                self.decoded.results.add({key: channels})


def expected_seconds(rows: Sequence[Row], longest: float = math.inf) -> float:
    """How much audio the rows hold, by their times or by the headers of a few of their files."""
    timed = [row.end - (row.start or 0) for row in rows if row.end is not None]
    whole = [row for row in rows if row.end is None]
    # Rows that are far apart in a data set would each cost a block's download.
    step = 1 if any(row.block is not None for row in whole) else max(1, len(whole) // _FILES_TO_ESTIMATE_FROM)
    lengths = []
    for row in whole[::step][:_FILES_TO_ESTIMATE_FROM]:
        with suppress(AudioError):
            lengths.append(max(read_header(row.store.fetch(row.audio)).seconds - (row.start or 0), 0))
    average = sum(seconds for seconds in lengths if seconds <= longest) / max(len(lengths), 1)
    return sum(seconds for seconds in timed if seconds <= longest) + average * len(whole)


def drop_unreadable(row: Row, reason: str, cause: str) -> None:
    if row.block is None and cause.startswith("does not exist"):
        cause = "does not exist (paths are relative to the file that lists them)."
    row.drop(reason, f"{row.audio_name} {cause}")


def _drop(row: Row, fault: _Fault, limit: Limit) -> None:
    if fault.reason == TOO_LONG and not fault.cause:
        row.drop(TOO_LONG, limit.explanation)
    else:
        drop_unreadable(row, *fault)


def _conversations(rows: Iterable[Row]) -> dict[tuple[object, str], Turns]:
    """Who speaks when, in each recording that has several speakers and whose rows name no channel."""
    turns: dict[tuple[object, str], Turns] = {}
    for row in rows:
        if row.end is not None and row.channel is None and row.block is None:
            turns.setdefault((row.store, row.audio), {}).setdefault(_speaker(row), []).append((row.start or 0, row.end))
    return {file: speakers for file, speakers in turns.items() if len(speakers) > 1}


def _speaker(row: Row) -> str:
    """Without a name, the tier stands for the speaker."""
    return row.speaker or row.source


def _key(file: str, row: Row, own_channel: int | None, budget: float | None) -> str:
    parts = (row.start, row.end, own_channel, budget)
    return " ".join([file, *("" if part is None else str(part) for part in parts)])


def _span(row: Row, longest: float) -> _Span:
    last = None if row.end is None else round(row.end * SAMPLE_RATE)
    return _Span(round((row.start or 0) * SAMPLE_RATE), last, longest)


def _recording_digest(path: Path, channel: int | None) -> str:
    return file_digest(path) if channel is None else digest(file_digest(path), channel)


def _run(task: _Task) -> _Task:
    """A worker's part. Samples go to packs, so that little is held or sent back."""
    if task.folder and not task.folder.is_dir():
        raise UserError(f"A Dask worker cannot see {task.folder}. Work in a folder that all have under the same path.")
    done = replace(task, jobs=[], results=[], packs=[])
    held: dict[str, np.ndarray] = {}
    size = 0

    def flush() -> None:
        if task.folder and held:
            done.packs.append(write_pack(task.folder, list(held), list(held.values())))
        held.clear()

    for job in task.jobs:
        pieces: list[list[Audio]] = [[] for _ in job.spans]
        faults: dict[int, _Fault] = {}
        remarks = set() if job.own_channel is None else {OWN_CHANNEL}
        blocks = stream_audio(job.path, job.channel if job.own_channel is None else job.own_channel, remarks)
        recording = ""
        try:
            cuts = _at_pauses(blocks, job.spans[0].longest) if job.at_pauses else _cut(blocks, job.spans, faults)
            for index, first, samples in cuts:
                recording = recording or _recording_digest(job.path, job.channel)
                pcm, silent = as_pcm(samples), is_nearly_silent(samples)
                audio = Audio(first, len(pcm), pcm_digest(pcm), silent, tuple(sorted(remarks)), recording)
                pieces[index].append(audio)
                held[audio.digest], size = pcm, size + len(pcm)
                if size >= SHARD_SAMPLES:
                    flush()
                    size = 0
        except AudioError as error:
            unfinished = [index for index, found in enumerate(pieces) if job.at_pauses or not found]
            faults = dict.fromkeys(unfinished, _Fault(error.reason, error.cause)) | faults
        done.results += [(found, faults.get(index)) for index, found in enumerate(pieces)]
    flush()
    return done


def _at_pauses(blocks: Iterable[np.ndarray], seconds: float) -> Iterator[tuple[int, int, np.ndarray]]:
    for first, samples in utterances(blocks):
        if samples.any():
            yield 0, first, samples
            seconds -= len(samples) / SAMPLE_RATE
        if seconds < 0:
            return


def _cut(
    blocks: Iterable[np.ndarray], spans: Sequence[_Span], faults: dict[int, _Fault]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each span's index, first sample and samples, in one pass over the recording. Spans may overlap."""
    waiting = sorted(range(len(spans)), key=lambda index: spans[index].first, reverse=True)
    active: dict[int, list[np.ndarray]] = {}
    position = 0
    for block in blocks:
        reached = position + len(block)
        while waiting and spans[waiting[-1]].first < reached:
            active[waiting.pop()] = []
        for index, parts in list(active.items()):
            first, last, longest = spans[index]
            parts.append(block[max(first - position, 0) : None if last is None else last - position])
            if last is not None and last <= reached:
                yield index, first, np.concatenate(active.pop(index))
            elif reached - first > longest * SAMPLE_RATE:
                del active[index]
                faults[index] = _Fault(TOO_LONG, "")
        position = reached
        if not waiting and not active:
            return
    for index in [*active, *waiting]:
        if index in active and (spans[index].last or 0) <= position + _END_TOLERANCE:
            yield index, spans[index].first, np.concatenate(active.pop(index))
        else:
            faults[index] = _Fault(OUTSIDE, f"ends at {position / SAMPLE_RATE:.2f} s. Are the times in seconds?")
