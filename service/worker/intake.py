"""What holds instances up on their way in: gathering a pool, and waiting for a schema."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.timer import Timer
from askwise.service.transports.base import Record, RegistryUnavailable
from askwise.service.worker.metrics import Metrics

log = logging.getLogger(__name__)

_BACKLOG_POOL = 4000  # each pool has a fixed cost, which a worker that is behind should pay seldom

_PAUSE_SECONDS = 0.2  # the same records come again at once
_WARNING_SECONDS = 30.0


def _keep_freed_memory() -> None:
    """Or every pool's arrays would be paged in afresh.

    Once glibc has freed a block of up to 32 MB, it keeps twice as much freed memory for reuse.
    This block is never written to, so it takes none.
    """
    np.empty(32_000_000, dtype=np.uint8)


class Pooling:
    def __init__(self, size: int, wait: float) -> None:
        _keep_freed_memory()
        self._size, self._wait = size, wait
        self._parts: list[Batch] = []
        self._since = 0.0
        self._is_cut = False

    def __len__(self) -> int:
        return sum(map(len, self._parts))

    def add(self, batch: Batch, now: float) -> list[Batch]:
        """Returns the parts of another width, which occur while the stream's own is not settled."""
        if not self._parts:
            self._since = now
        widths = (None, batch.width)
        dropped = [part for part in self._parts if batch.width and part.width not in widths]
        if dropped:
            self._parts = [part for part in self._parts if part.width in widths]
        if len(batch):
            self._parts.append(batch)
        return dropped

    def drop_partitions(self, partitions: Collection[int]) -> None:
        self._parts = [
            part.take(np.flatnonzero(~np.isin(part.partitions, list(partitions))))
            for part in self._parts
        ]

    def drop_ids(self, is_gone: Callable[[str], bool]) -> None:
        self._parts = [part.without(is_gone) for part in self._parts]

    def is_waiting(self, now: float, behind: bool = False) -> bool:
        size = max(self._size, _BACKLOG_POOL) if behind else self._size
        return not self._is_cut and 0 < len(self) < size and 0 <= now - self._since < self._wait

    @property
    def is_held(self) -> bool:
        """Whether `take` has left some. No more are read then, so that these can be committed."""
        return self._is_cut and len(self) > 0

    def take(self, most: int) -> Batch:
        whole, self._is_cut = Batch.concat(self._parts), len(self) > most
        if not self._is_cut:
            self._parts = []
            return whole
        self._parts = [whole.take(np.arange(most, len(whole))) if most else whole]
        return whole.take(np.arange(most))

    def by_partition(self) -> Counter[int]:
        return Counter(p for part in self._parts for p in part.partitions.tolist())


class RegistryWait:
    def __init__(self, metrics: Metrics) -> None:
        self._away = metrics.registry_away
        self._warning = Timer(_WARNING_SECONDS)
        self._waiting: set[str] = set()

    def attempt(self, use: Callable[[Sequence[Record]], None], records: Sequence[Record]) -> bool:
        """False if the records must be read again. `use` decodes them before it does anything."""
        try:
            use(records)
        except RegistryUnavailable as error:
            if self._warning.is_due():
                log.warning("%s; instances wait until it can", error)
            self._waiting.add(use.__name__)
            self._away.set(1)
            time.sleep(_PAUSE_SECONDS)
            return False
        if self._waiting == {use.__name__}:
            log.info("instances no longer wait for the schema registry")
            self._warning.stop()
            self._away.set(0)
        self._waiting.discard(use.__name__)
        return True


def where_to_resume(records: Sequence[Record]) -> dict[int, int]:
    return {record.partition: record.offset for record in reversed(records)}
