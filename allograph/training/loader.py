"""One process's batches for each update: read, augmented, encoded where the cache has no features, and padded."""

import heapq
import itertools
import math
import os
from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from allograph.audio.augmentation import CLEAN, Augmenter
from allograph.audio.files import SAMPLE_RATE
from allograph.audio.store import standardized, waveform_digest
from allograph.core.console import warn
from allograph.models.devices.hardware import map_on_cores
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import Batch, SpeechModel, collate
from allograph.training.sampler import Example, Pick, Sampler

T = TypeVar("T")

MOST_WORKERS = 8
# On a CPU, the features that the cache lacks are made for this many clips a core at a time.
CLIPS_PER_CORE = 8
CLIPS_AT_ONCE_OFF_CPU, CLIPS_AT_ONCE_ON_CLUSTER = 16, 512
# Fixed shapes are counted in hundredths of a second, with room for the frames that a model adds after a clip.
_TICK, _SPARE_TICKS, _LEAST_TICKS = 160, 16, 128


class Update(NamedTuple):
    picks: Sequence[Pick]
    labels: int
    """Their number in the whole update, on all processes."""
    batches: list[Batch]
    """This process's."""


@dataclass
class _Row:
    pick: Pick
    labels: list[int]
    name: str = ""
    waveform: np.ndarray | None = None
    frames: Tensor | None = None


@dataclass
class _Pending:
    picks: Sequence[Pick]
    labels: int
    passes: list[list[_Row]]
    shape: tuple[int, int, int] | None

    @property
    def rows(self) -> list[_Row]:
        return list(itertools.chain.from_iterable(self.passes))


class Share(NamedTuple):
    """How each update is divided. The gradients add up to the same however that is done."""

    rank: int = 0
    processes: int = 1
    least_passes: int = 1
    pass_seconds: float = math.inf
    in_step: bool = False
    """Whether all processes must make the same number of passes."""


class Loader:
    draws_recur = True
    """Whether a plugin's augmentation of a clip is heard again, so that its features are worth keeping."""
    _warned = False

    def __init__(
        self, model: SpeechModel, examples: Sequence[Example], augment: Augmenter, normalize: bool, device: torch.device
    ) -> None:
        """`device` is the one that trains."""
        self.model, self.augment, self.normalize, self.device = model, augment, normalize, device
        self.suffix = "-normalized" if normalize else "-raw"
        needed = {example.name + self.suffix for example in examples if model.inputs_key}
        self.features = FeatureCache(model, needed)
        local_processes = int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
        # A CPU that trains has no core to spare for reading ahead.
        cores = 0 if device.type == "cpu" else max(1, (os.cpu_count() or 1) // local_processes - 1)
        self.workers = min(cores, MOST_WORKERS)

    def frames(self, examples: Sequence[Example]) -> list[Tensor]:
        """The model's inputs for these examples as they are."""
        rows = [self._read(_Row(Pick(example), [])) for example in examples]
        self._encode(rows)
        return _frames(rows)

    def updates(self, sampler: Sampler, start: int, end: int, share: Share) -> Generator[Update, None, None]:
        most_labels = 0
        if sampler.fixed_shapes:
            wordiest = heapq.nlargest(100, sampler.examples, key=lambda example: len(example.text))
            most_labels = max(len(self.model.labels(example.text)) for example in wordiest)
        slowest = min(1.0, *(view.speed for view in sampler.views))
        pending = (self._divide(picks, share, most_labels, slowest) for picks in sampler.updates(start, end))
        return self._read_ahead(pending) if self.workers else self._in_windows(pending)

    def _divide(self, picks: Sequence[Pick], share: Share, most_labels: int, slowest: float) -> _Pending:
        """With `most_labels`, batches get one of a small set of shapes. A tokenizer may not be shared by threads."""
        rows = [_Row(pick, self.model.labels(pick.example.text)) for pick in picks]
        longest = max(pick.example.samples for pick in picks) / slowest
        fitting = max(1, int(min(share.pass_seconds * SAMPLE_RATE / longest, len(picks))))
        parts = share.processes * max(share.least_passes, math.ceil(len(picks) / fitting / share.processes))
        passes = [list(part) for part in divide(rows, parts)[share.rank :: share.processes]]
        if not (share.in_step or most_labels):
            passes = [part for part in passes if part] or passes[:1]
        shape = None
        if most_labels:
            labels = max(len(row.labels) for row in rows)
            ticks = bucket(max(math.ceil(longest / _TICK) + _SPARE_TICKS, _LEAST_TICKS))
            frames = ticks * _TICK // self.model.input_hop
            shape = bucket(math.ceil(len(rows) / parts)), frames, bucket(max(labels, most_labels))
        # A process with no clips of its own still has to take part, so it runs one that counts for nothing.
        passes = [part or [_Row(picks[-1], [])] for part in passes]
        return _Pending(picks, sum(len(row.labels) for row in rows), passes, shape)

    def _in_windows(self, updates: Iterable[_Pending]) -> Generator[Update, None, None]:
        """Updates are read a few at a time, so that encoding the clips that the cache lacks keeps every core busy."""
        window: list[_Pending] = []
        clips = 0
        enough = CLIPS_AT_ONCE_ON_CLUSTER if self.features.uses_cluster else CLIPS_PER_CORE * torch.get_num_threads()
        for update in updates:
            window.append(update)
            clips += len([self._read(row) for row in update.rows])
            if clips >= enough:
                yield from self._finished(window)
                window, clips = [], 0
        yield from self._finished(window)

    def _read_ahead(self, updates: Iterable[_Pending]) -> Generator[Update, None, None]:
        """Workers do all that needs no device. The rest is done here, so that no draw of theirs disturbs a step's."""

        def prepare(update: _Pending) -> _Pending | Update:
            rows = [self._read(row) for row in update.rows]
            if self.model.inputs_on_host:
                self._fill([row for row in rows if row.frames is None])
            return update if any(row.frames is None for row in rows) else self._collated(update)

        threads = torch.get_num_threads()
        pool = ThreadPoolExecutor(self.workers, "loader", torch.set_num_threads, (1,))
        started = (pool.submit(prepare, update) for update in updates)
        try:
            waiting = deque(itertools.islice(started, self.workers + 1))
            while waiting:
                ready = waiting.popleft().result()
                waiting.extend(itertools.islice(started, 1))
                yield ready if isinstance(ready, Update) else self._finished([ready])[0]
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(threads)

    def _read(self, row: _Row) -> _Row:
        """Find the row's features in the cache, or else its waveform."""
        example, view = row.pick
        row.name = example.name + self.suffix
        if view != CLEAN:
            original = self._waveform(example)
            changed = self.augment(original, view, example.clip.digest)
            # A clip that has become too short for its labels, or too long for the model, is heard as it is.
            if refusal := self.model.refusal(len(changed), row.labels):
                if view.draw and not self._warned:
                    self._warned = True
                    warn(
                        f"A clip is learnt from as it is wherever the plugin's augment() makes it unusable ({refusal})."
                    )
            elif not np.array_equal(changed, original):
                row.waveform = changed
                # Named by its samples, so that no change to an augmentation can meet another's features.
                recurs = self.features.folder and (self.draws_recur or not view.draw)
                row.name = f"{row.name}-{waveform_digest(changed)}" if recurs else ""
        if stored := self.features.lookup(row.name):
            row.frames, row.waveform = stored.frames, None
        elif row.waveform is None:
            row.waveform = self._waveform(example)
        return row

    def _waveform(self, example: Example) -> np.ndarray:
        waveform = example.clip.waveform()
        waveform = waveform[slice(*example.span)] if example.span else waveform
        return standardized(waveform) if self.normalize else waveform

    def _encode(self, rows: Iterable[_Row]) -> None:
        missing = [row for row in rows if row.frames is None]
        size = 1 if self.model.device.type == "cpu" else CLIPS_AT_ONCE_OFF_CPU
        if self.features.uses_cluster:
            self._fill(missing)
        elif groups := [missing[at : at + size] for at in range(0, len(missing), size)]:
            deque(map_on_cores(self._fill, groups, self.model.device), 0)

    def _fill(self, rows: Sequence[_Row]) -> None:
        waveforms = [row.waveform for row in rows if row.waveform is not None]
        for row, inputs in zip(rows, self.features.encode([row.name for row in rows], waveforms), strict=True):
            row.frames, row.waveform = inputs.frames, None

    def _finished(self, updates: Sequence[_Pending]) -> list[Update]:
        self._encode(row for update in updates for row in update.rows)
        return [self._collated(update) for update in updates]

    def _collated(self, update: _Pending) -> Update:
        batches = []
        for rows in update.passes:
            frames, shape = _frames(rows), update.shape
            if shape and (longest := max(map(len, frames))) >= shape[1]:
                # Always some padding: transformers takes another path for a batch with none.
                shape = shape[0], bucket(longest + 1), shape[2]
            batch = collate(frames, [row.labels for row in rows], shape, [row.pick.example.clip.lang for row in rows])
            if self.device.type == "cuda":
                with torch.cuda.device(self.device):
                    batch.inputs = batch.inputs.pin_memory()
            batches.append(batch)
        return Update(update.picks, update.labels, batches)


def _frames(rows: Iterable[_Row]) -> list[Tensor]:
    return [row.frames for row in rows if row.frames is not None]


def divide(items: Sequence[T], parts: int) -> list[Sequence[T]]:
    """Near-equal runs. The last ones may be empty."""
    size, extra = divmod(len(items), parts)
    ends = [part * size + min(part, extra) for part in range(parts + 1)]
    return [items[start:end] for start, end in itertools.pairwise(ends)]


def bucket(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24, ..."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if power >= 4 and size <= power * 3 // 4 else power
