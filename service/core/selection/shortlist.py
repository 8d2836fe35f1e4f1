"""A flowing stream's recent candidates, with the reservoir that its audits are drawn from."""

from collections.abc import Callable, Sequence

import numpy as np

from askwise.models.features import Bools, Floats, Ints
from askwise.service.core.batch import Batch


class Shortlist:
    """Each instance gets a random key; the lowest keys since the last audit are a uniform sample.

    A key of infinity marks a row that is out of the running for an audit. The others are kept
    from the strategy: if it could take the hard ones first, the audit would flatter the model.
    """

    def __init__(self) -> None:
        self.batch = Batch.of([])
        self.keys: Floats = np.zeros(0)
        self.ages: Ints = np.zeros(0, dtype=int)  # how many cuts each row has survived
        self.cutoff = 1.0  # the lowest key that was let go since the last audit
        self.sampled = 0  # instances since the last audit

    def __len__(self) -> int:
        return len(self.batch)

    def add(self, pool: Batch, rng: np.random.Generator) -> None:
        if pool.width and self.batch.width not in (None, pool.width):
            self.keep(np.zeros(0, dtype=int))
        keys = rng.random(len(pool))
        self.batch = Batch.concat([self.batch, pool])
        self.keys = np.concatenate([self.keys, np.where(keys < self.cutoff, keys, np.inf)])
        self.ages = np.concatenate([self.ages, np.zeros(len(pool), dtype=int)])
        self.sampled += len(pool)

    def drop_spent(self, known: Callable[[str], bool]) -> None:
        if (rows := unspent_rows(self.batch.ids, known)) is not None:
            self.keep(rows)

    def keep(self, rows: Ints) -> None:
        self.batch, self.keys, self.ages = self.batch.take(rows), self.keys[rows], self.ages[rows]

    def draw_audit(self, count: int) -> tuple[Ints, float]:
        """Up to `count` rows, and how many instances each stands for. Starts a new sample."""
        rows = np.argsort(self.keys)[: min(count, int(self.reserved().sum()))]
        stands_for = self.sampled / max(len(rows), 1)
        if len(rows):
            self.keys, self.sampled = np.full(len(self), np.inf), 0
        self.cutoff = 1.0
        return rows, stands_for

    def reserve(self, count: int) -> None:
        """Narrow the sample to its `count` lowest keys."""
        if self.reserved().sum() > count:
            self.cutoff = float(np.partition(self.keys, count)[count])
            self.keys = np.where(self.keys < self.cutoff, self.keys, np.inf)

    def reserved(self) -> Bools:
        return np.isfinite(self.keys)


def unspent_rows(ids: Sequence[str], known: Callable[[str], bool]) -> Ints | None:
    """Without repeats, and what was asked for or labelled in the meantime. None if that is all."""
    if len(set(ids)) == len(ids) and not any(map(known, ids)):
        return None
    first = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return np.array(sorted(row for id_, row in first.items() if not known(id_)), dtype=int)
