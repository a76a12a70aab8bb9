"""One process's batches for each update. Off the CPU they are read while the device works on the update before."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from allograph.models.devices.processes import Processes
from allograph.models.feature_cache import FeatureCache
from allograph.models.interface import Batch, collate
from allograph.training.batching import Pick, divide, fixed_shape


class Feeder:
    def __init__(
        self, features: FeatureCache, processes: Processes, accumulation: int, most_labels: int | None, sharded: bool
    ) -> None:
        """With `most_labels`, batches are padded to a small set of shapes."""
        self.features, self.processes, self.most_labels, self.sharded = features, processes, most_labels, sharded
        self.parts = accumulation * processes.count
        self._ready: tuple[Sequence[Pick], Future[list[Batch]]] | None = None

    def prefetching(self, updates: Iterable[list[Pick]]) -> Iterator[list[Pick]]:
        with ThreadPoolExecutor(1) as pool:
            started = ((update, pool.submit(self._read, update)) for update in updates)
            for current, _ in itertools.pairwise(itertools.chain(started, [None])):
                if current:
                    self._ready = current
                    yield current[0]

    def batches(self, update: Sequence[Pick]) -> list[Batch]:
        ready, self._ready = self._ready, None
        return ready[1].result() if ready and ready[0] is update else self._read(update)

    def _read(self, update: Sequence[Pick]) -> list[Batch]:
        shape = fixed_shape(update, self.parts, self.most_labels) if self.most_labels else None
        mine = self.processes.share(divide(update, self.parts))
        if not (self.sharded or shape):
            mine = [picks for picks in mine if picks] or mine[:1]
        return [self._batch(picks, update[-1], shape) for picks in mine]

    def _batch(self, picks: Sequence[Pick], filler: Pick, shape: tuple[int, int, int] | None) -> Batch:
        """A process with no clips of its own still has to take part, so it runs one that counts for nothing."""
        inputs = [self.features.get(pick.example.index, pick.view) for pick in picks or [filler]]
        labels = [pick.example.labels for pick in picks] or [[]]
        return collate(inputs, labels, shape, [pick.example.lang for pick in picks])
