"""An even sample of the instances that wait for a query, in bounded memory."""

from collections.abc import Callable
from zlib import crc32

import numpy as np
import scipy.sparse as sp
from pydantic_core import to_json

from askwise.models.features import Bools, Floats, Ints
from askwise.models.features.gaps import filled_rows
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Json
from askwise.service.core.selection.shortlist import unspent_rows

FEWEST_ROWS, MOST_ROWS = 4096, 32_768  # the bounds of a sample's capacity
MOST_BYTES = 64_000_000


class BacklogSample:
    """Each instance gets a random key, and the sample is all whose key is below `cutoff`."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        # Its own, so that keeping a sample changes no choice that is made without it.
        self.rng = np.random.default_rng([seed, *b"backlog"])
        self.capacity = FEWEST_ROWS
        self.clear()

    def __len__(self) -> int:
        return len(self.batch)

    def clear(self) -> None:
        self.batch = Batch.of([])
        self._keys: Floats = np.zeros(0)
        self._bytes: Ints = np.zeros(0, dtype=int)
        self._lots: Floats = np.zeros(0)
        self.cutoff = 1.0
        self._when_full = 0  # its length when it last let a row go

    def add(self, pool: Batch, drawn: float = 1.0) -> None:
        """`drawn` is the chance with which each of the pool's rows was sampled already."""
        if pool.width and self.batch.width not in (None, pool.width):
            self.clear()
        keys = drawn * self.rng.random(len(pool))
        if np.count_nonzero(keys < self.cutoff) > self.capacity:
            self.cutoff = float(np.partition(keys, self.capacity)[self.capacity])
            self._when_full = self.capacity
        if len(rows := np.flatnonzero(keys < self.cutoff)):
            self._append(pool.take(rows), keys[rows])
            self._cut()

    def renew(self) -> None:
        """Starts a new sample, in which the present rows count as any that arrive."""
        self._keys, self.cutoff, self._when_full = self.rng.random(len(self)), 1.0, 0

    def is_depleted(self) -> bool:
        """Whether half is gone, of a sample that had no room for every instance."""
        return 2 * len(self) < self._when_full

    def for_audits(self, share: float) -> Bools:
        """Rows that are kept from the strategy, which would take the hard ones first.

        The id decides, so that a sample which is drawn again keeps the same rows from it.
        """
        return self._lots < share

    def drop_spent(self, known: Callable[[str], bool]) -> None:
        if (rows := unspent_rows(self.batch.ids, known)) is not None:
            self.keep(rows)

    def keep(self, rows: Ints) -> None:
        self.batch, self._keys = self.batch.take(rows), self._keys[rows]
        self._bytes, self._lots = self._bytes[rows], self._lots[rows]

    def notes(self) -> Json:
        state = self.rng.bit_generator.state
        return {"rng": state, "keys": self._keys.tolist(), "cutoff": self.cutoff}

    def resume(self, rows: Batch, notes: Json) -> None:
        self.rng.bit_generator.state, self.cutoff = notes["rng"], notes["cutoff"]
        self._append(rows, np.array(notes["keys"], dtype=float))

    def _append(self, rows: Batch, keys: Floats) -> None:
        self.batch = Batch.concat([self.batch, rows])
        self._keys = np.concatenate([self._keys, keys])
        self._bytes = np.concatenate([self._bytes, _row_bytes(rows)])
        self._lots = np.concatenate([self._lots, _lots(rows, self._seed)])

    def _cut(self) -> None:
        order = np.argsort(self._keys)
        fitting = int(np.searchsorted(np.cumsum(self._bytes[order]), MOST_BYTES, side="right"))
        count = min(self.capacity, max(fitting, 1))
        if count < len(self):
            self.cutoff, self._when_full = min(self.cutoff, float(self._keys[order[count]])), count
        if (self._keys >= self.cutoff).any():
            self.keep(np.flatnonzero(self._keys < self.cutoff))


def _lots(rows: Batch, seed: int) -> Floats:
    """A number from 0 to 1 for each id. It is mixed, since second opinions go by the plain CRC."""
    sums = np.array([crc32(id_.encode(), seed % 2**32) for id_ in rows.ids], dtype=np.uint64)
    return (sums * np.uint64(0x9E3779B97F4A7C15)) / 2.0**64


def _row_bytes(rows: Batch) -> Ints:
    """Roughly: the arrays, and what else an instance holds as JSON."""
    sizes = np.array([len(id_) for id_ in rows.ids], dtype=int)
    for block in rows.features.blocks.values():
        row_bytes = 12 * np.diff(block.indptr) if sp.issparse(block) else 8 * block.shape[1]
        sizes[filled_rows(block)] += row_bytes
    for row, instance in enumerate(rows.details):
        if instance is not None:
            named = instance.features if isinstance(instance.features, dict) else None
            sizes[row] += len(to_json([instance.text, instance.meta, named]))
    return sizes
