"""The instances that may still be asked for, in bounded memory, and the policy that evicts them.

A candidate is held for being recent, or for being in an even sample of the backlog. The recent
ones serve while the stream flows. Unless a share pays for the instances as they come, they also
wait as a backlog, whose sample serves when queries are no longer asked between arrivals.

The two are stored apart, so that an arrival does not copy the whole sample.
"""

import random
from collections.abc import Callable, Collection, Container, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple, TypeAlias
from zlib import crc32

import numpy as np
import scipy.sparse as sp
from pydantic_core import to_json

from askwise.models.features import Bools, Features, Floats, Ints
from askwise.models.features.features import filled_rows
from askwise.service.core.batch import Batch, Rows
from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.budget import Share, Total
from askwise.service.core.state.ledger import Ledger

SHORTLIST_SIZE = 256  # the recent ones are cut back to this whenever they have doubled
FEWEST_ROWS, MOST_ROWS = 4096, 32_768  # the bounds of the sample's capacity
MOST_BYTES = 64_000_000
_OLDEST = 16  # cuts that a recent candidate can survive
_RESERVED_WHILE_ASKING, _RESERVED_WHILE_WAITING = 2, 64
_COMPARED, _COMPARED_A_PICK = 1024, 6  # rows of the sample that a strategy is shown
_FLOWING, _HIGHEST, _FALL = 16, 32, 4
_QUERIES_A_BACKLOG = 1000
_DRAWN_AT_ONCE = 512
_NO_ROWS: Ints = np.zeros(0, dtype=int)
_MARKS = np.dtype([("key", float), ("age", int), ("bytes", int), ("lot", float)])

# Gives the places of so many rows that are most worth keeping.
Ranking: TypeAlias = Callable[[Features, int], Ints]


class Offer(NamedTuple):
    """Candidates for one round of queries."""

    batch: Batch
    shown: Ints  # the rows from which the strategy picks `picks`
    picks: int
    audits: Ints
    instances: float  # how many the audits were drawn from


class CandidatePool:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, seed = ledger, ledger.config.seed
        # Salted, or data drawn from the same seed would line up with the audit keys.
        self.rng = np.random.default_rng([seed, *b"askwise"])
        self._recent, self._sample, self._flow = _Recent(), _Sample(seed), _Flow()
        self.has_backlog = False
        self.renewals = 0  # how often a backlog was left behind for a newer one
        self._known_size: float | None = None  # of a backlog that was drawn from

    @property
    def recent(self) -> Batch:
        return self._recent.batch

    @property
    def waiting(self) -> Batch:
        """The sample of the backlog."""
        return self._sample.batch

    @property
    def serves_backlog(self) -> bool:
        return self.has_backlog and self._flow.level < _FLOWING

    def add(self, arrivals: Batch, paid: bool, rereadable: bool) -> None:
        """`paid` says that a share has no more to spend, so that no backlog begins."""
        ledger, recent, sample = self._ledger, self._recent, self._sample
        sample.capacity = _capacity(ledger, rereadable)
        if len(arrivals):
            recent.add(arrivals, self.rng)
            self._flow.arrived = True
            if self._flow.asked >= _QUERIES_A_BACKLOG:
                sample.renew()
                self._flow.asked, self.renewals = 0, self.renewals + 1
        recent.keep_width(ledger.width)
        if self.has_backlog:
            sample.add(arrivals)
        elif not paid:
            self.has_backlog, self._flow.asked = True, 0
            recent.drop_spent(ledger.rules_out)
            sample.add(recent.batch)
        sample.keep_width(ledger.width)

    def offer_recent(self, due: int, audits: Callable[[int], int]) -> Offer:
        """`audits` says how many of some queries are audits. Call `evict` afterwards."""
        recent = self._recent
        recent.drop_spent(self._ledger.rules_out)
        due, sampled = min(due, len(recent)), recent.sampled
        drawn = recent.draw_audits(owed) if (owed := audits(due)) else _NO_ROWS
        self._reserve(due)
        return Offer(recent.batch, recent.free(drawn), due - len(drawn), drawn, sampled)

    def offer_waiting(self, due: int, audits: Callable[[int], int]) -> Offer:
        """The rows stay in the sample until the journal has accepted their queries."""
        sample, due = self._sample, min(due, len(self._sample))
        order, owed = sample.rng.permutation(len(sample)), audits(due)
        is_reserved = sample.marks["lot"][order] < self._ledger.config.audit_share
        reserved, free = order[is_reserved], order[~is_reserved]
        # Near a backlog's end, either kind of row makes up for a lack of the other.
        drawn, others = np.split(np.concatenate([reserved, free]), [owed])
        picks = due - owed
        shown = max(picks, min(len(free), max(_COMPARED, _COMPARED_A_PICK * picks)))
        if owed:
            self._recent.sampled = 0  # or a flowing stream's next audit would stand for them too
        instances = self._known_size or len(sample) / sample.cutoff + self._flow.asked
        return Offer(sample.batch, np.sort(others[-shown:]), picks, drawn, instances)

    def evict(self, taken: Ints, rank: Ranking | None) -> None:
        """Of the recent ones go those taken, then the oldest, and then the lowest in rank."""
        recent = self._recent
        rows = recent.free(taken)
        if len(rows) > 2 * SHORTLIST_SIZE:
            recent.marks["age"] += 1
            rows = rows[recent.marks["age"][rows] <= _OLDEST]
            if rank and len(rows) > SHORTLIST_SIZE:
                rows = np.sort(rows[rank(recent.batch.features.take(rows), SHORTLIST_SIZE)])
            rows = rows[-SHORTLIST_SIZE:]
        recent.keep(np.union1d(rows, np.flatnonzero(recent.reserved())))

    def pass_by(self) -> None:
        """Keeps the recent ones few, in a round that does not choose from them."""
        self._reserve(0)
        self.evict(_NO_ROWS, None)

    def note_queries(self, count: int) -> None:
        self._flow.note_queries(count)

    def open_backlog(self) -> None:
        """Instances that this pool never saw are waiting, and will come by `refill`."""
        self.has_backlog = True

    def close_backlog(self) -> None:
        if self.has_backlog:
            self.has_backlog = False
            self._sample.clear()

    def begin_refill(self, reach_back: Callable[[], bool]) -> bool:
        """Whether the backlog is to be read again. `reach_back` tries to make it longer."""
        if not self.has_backlog:
            return False
        # A share has paid for the instances before its backlog, but no other limit has.
        paid = any(isinstance(limit, Share) for limit in self._ledger.account.limits)
        if due := self._sample.is_depleted() or (not (paid or len(self._sample)) and reach_back()):
            self._sample.renew()
        return due

    def refill(self, read: Callable[[Callable[[], bool]], Batch]) -> None:
        """`read` draws a lot for each instance, so that it decodes only those that may stay."""
        chance, draw = self._sample.cutoff, random.Random(self._sample.rng.random()).random
        drawn = read(lambda: draw() < chance)
        unasked = _unspent_rows(drawn.ids, self._ledger.rules_out)
        self._sample.add(drawn if unasked is None else drawn.take(unasked), chance)

    def draw_from(self, rows: Rows, labelled: Container[str] = ()) -> None:
        """Makes these rows the backlog, but for the `labelled` ids. Reads only a sample's worth."""
        ledger, sample = self._ledger, self._sample
        sample.clear()
        sample.capacity, self.has_backlog = _capacity(ledger, rereadable=True), True
        order, read, unasked_examples = sample.rng.permutation(len(rows)), 0, 0
        while read < len(rows) and sample.cutoff == 1:
            drawn = rows.take(order[read : read + _DRAWN_AT_ONCE])
            read += len(drawn)
            spent = {id_ for id_ in drawn.ids if id_ in labelled or ledger.rules_out(id_)}
            sample.add(drawn.without(spent.__contains__))
            unasked_examples += sum(id_ not in ledger.queries.first for id_ in spent)
        self._known_size = len(rows) * (1 - unasked_examples / max(read, 1))

    def is_depleted(self) -> bool:
        """Whether the sample should be drawn again."""
        return self._sample.is_depleted()

    def is_exhausted(self) -> bool:
        """Whether nothing of the backlog is left to ask for."""
        self.drop_spent_waiting()
        return not (len(self._sample) or self.is_depleted())

    def drop_spent_waiting(self) -> None:
        self._sample.drop_spent(self._ledger.rules_out)

    def drop_partitions(self, partitions: Collection[int]) -> None:
        for held in self._recent, self._sample:
            held.keep(np.flatnonzero(~np.isin(held.batch.partitions, list(partitions))))

    def drop_ids(self, is_gone: Callable[[str], bool]) -> None:
        for held in self._recent, self._sample:
            held.keep(np.flatnonzero([not is_gone(id_) for id_ in held.batch.ids]))

    def drop_refused(self, refused: Callable[[Features], Collection[int]]) -> bool:
        """Whether any went. `refused` raises if no row is of use."""
        before = len(self._recent) + len(self._sample)
        for held in self._recent, self._sample:
            try:
                held.keep(np.setdiff1d(np.arange(len(held)), list(refused(held.batch.features))))
            except Exception:
                held.clear()
        return len(self._recent) + len(self._sample) < before

    def clear(self) -> None:
        """No refill follows, as it would bring the same rows back."""
        self._recent.clear()
        self._sample.clear()

    def state(self) -> tuple[list[Instance], Json]:
        """The candidates, and what else `resume` needs."""
        recent, sample = self._recent, self._sample
        backlog = {
            "rng": sample.rng.bit_generator.state,
            "keys": sample.marks["key"].tolist(),
            "cutoff": sample.cutoff,
        }
        notes = {
            "rng": self.rng.bit_generator.state,
            "keys": np.minimum(recent.marks["key"], 1).tolist(),
            "ages": recent.marks["age"].tolist(),
            "cutoff": recent.cutoff,
            "sampled": recent.sampled,
            "backlog": backlog if self.has_backlog else None,
            "flow": asdict(self._flow),
        }
        batches = recent.batch, sample.batch
        return [batch.instance(row) for batch in batches for row in range(len(batch))], notes

    def resume(self, candidates: Sequence[Instance], notes: Json) -> None:
        recent, sample, keys = self._recent, self._sample, np.array(notes["keys"], dtype=float)
        self.rng.bit_generator.state, self._flow = notes["rng"], _Flow(**notes["flow"])
        rows = Batch.of(candidates[: len(keys)])
        recent.append(rows, key=np.where(keys < 1, keys, np.inf), age=np.array(notes["ages"]))
        recent.cutoff, recent.sampled = notes["cutoff"], notes["sampled"]
        if backlog := notes["backlog"]:
            self.has_backlog = True
            sample.rng.bit_generator.state, sample.cutoff = backlog["rng"], backlog["cutoff"]
            sample.admit(Batch.of(candidates[len(keys) :]), np.array(backlog["keys"]))

    def _reserve(self, due: int) -> None:
        most = _RESERVED_WHILE_ASKING if due else _RESERVED_WHILE_WAITING
        count = min(most, len(self._recent) - due)
        self._recent.reserve(count if self._ledger.config.audit_share else 0)


@dataclass
class _Flow:
    """Tells a flowing stream from a backlog with no clock, so that a seed fixes the choices."""

    level: int = 0  # rises with each round of queries that followed an arrival, and else falls
    arrived: bool = False  # since the last query
    asked: int = 0  # since the backlog began

    def note_queries(self, count: int) -> None:
        self.level = min(self.level + 1, _HIGHEST) if self.arrived else max(self.level - _FALL, 0)
        self.arrived = False
        self.asked += count


class _Reservoir:
    """Each row has a random key, and those whose key is below `cutoff` are a uniform sample."""

    def __init__(self) -> None:
        self.clear()

    def __len__(self) -> int:
        return len(self.batch)

    def clear(self) -> None:
        self.batch, self.marks, self.cutoff = Batch.of([]), np.zeros(0, _MARKS), 1.0

    def append(self, rows: Batch, **columns: Floats | Ints) -> None:
        marks = np.zeros(len(rows), _MARKS)
        for name, column in columns.items():
            marks[name] = column
        self.batch, self.marks = Batch.concat([self.batch, rows]), np.append(self.marks, marks)

    def keep(self, rows: Ints) -> None:
        self.batch, self.marks = self.batch.take(rows), self.marks.take(rows)

    def keep_width(self, width: int | None) -> None:
        if width and self.batch.width not in (None, width):
            self.clear()

    def drop_spent(self, known: Callable[[str], bool]) -> None:
        if (rows := _unspent_rows(self.batch.ids, known)) is not None:
            self.keep(rows)


class _Recent(_Reservoir):
    """The sample is of the instances since the last audit, and the other rows' keys are infinite.

    It is kept from the strategy: if that took the hard ones first, audits would flatter the model.
    """

    def clear(self) -> None:
        super().clear()
        self.sampled = 0  # instances since the last audit

    def add(self, rows: Batch, rng: np.random.Generator) -> None:
        self.keep_width(rows.width)
        keys = rng.random(len(rows))
        self.append(rows, key=np.where(keys < self.cutoff, keys, np.inf))
        self.sampled += len(rows)

    def reserved(self) -> Bools:
        keys: Floats = self.marks["key"]
        return np.isfinite(keys)

    def free(self, taken: Ints) -> Ints:
        free = ~self.reserved()
        free[taken] = False
        return np.flatnonzero(free)

    def reserve(self, count: int) -> None:
        """Narrows the sample to its `count` lowest keys."""
        if self.reserved().sum() > count:
            keys = self.marks["key"]
            self.cutoff = float(np.partition(keys, count)[count])
            keys[keys >= self.cutoff] = np.inf

    def draw_audits(self, count: int) -> Ints:
        """Up to `count` rows. Starts a new sample."""
        rows = np.argsort(self.marks["key"])[: min(count, int(self.reserved().sum()))]
        if len(rows):
            self.marks["key"], self.sampled = np.inf, 0
        self.cutoff = 1.0
        return rows


class _Sample(_Reservoir):
    """Holds only the sample, and lowers the cutoff to stay within its rows and bytes."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._seed, self.capacity = seed, FEWEST_ROWS
        # Its own, so that keeping a sample changes no choice that is made without it.
        self.rng = np.random.default_rng([seed, *b"backlog"])

    def clear(self) -> None:
        super().clear()
        self._when_full = 0  # its length when it last let a row go

    def add(self, rows: Batch, drawn: float = 1.0) -> None:
        """`drawn` is the chance with which each of the rows was sampled already."""
        self.keep_width(rows.width)
        keys = drawn * self.rng.random(len(rows))
        if np.count_nonzero(keys < self.cutoff) > self.capacity:
            self.cutoff = float(np.partition(keys, self.capacity)[self.capacity])
            self._when_full = self.capacity
        if len(low := np.flatnonzero(keys < self.cutoff)):
            self.admit(rows.take(low), keys[low])
            self._cut()

    def admit(self, rows: Batch, keys: Floats) -> None:
        self.append(rows, key=keys, bytes=_row_bytes(rows), lot=_lots(rows, self._seed))

    def renew(self) -> None:
        """Starts a new sample, in which the present rows count as any that arrive."""
        self.marks["key"], self.cutoff, self._when_full = self.rng.random(len(self)), 1.0, 0

    def is_depleted(self) -> bool:
        """Whether half is gone, of a sample that had no room for every instance."""
        return 2 * len(self) < self._when_full

    def _cut(self) -> None:
        keys = self.marks["key"]
        order = np.argsort(keys)
        fitting = int(np.searchsorted(np.cumsum(self.marks["bytes"][order]), MOST_BYTES, "right"))
        count = min(self.capacity, max(fitting, 1))
        if count < len(self):
            self.cutoff, self._when_full = min(self.cutoff, float(keys[order[count]])), count
        if (keys >= self.cutoff).any():
            self.keep(np.flatnonzero(keys < self.cutoff))


def _capacity(ledger: Ledger, rereadable: bool) -> int:
    """A sample that cannot be refilled has to last for the whole budget."""
    account = ledger.account
    totals = [each.count - account.spent for each in account.limits if isinstance(each, Total)]
    at_once = min([ledger.config.max_pending, *totals])
    in_all = 0 if rereadable else min(totals, default=0)
    return min(max(FEWEST_ROWS, 4 * at_once, 2 * in_all), MOST_ROWS)


def _unspent_rows(ids: Sequence[str], known: Callable[[str], bool]) -> Ints | None:
    """Without repeats, and what was asked for or labelled in the meantime. None if that is all."""
    if len(set(ids)) == len(ids) and not any(map(known, ids)):
        return None
    first = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))
    return np.array(sorted(row for id_, row in first.items() if not known(id_)), dtype=int)


def _lots(rows: Batch, seed: int) -> Floats:
    """A number from 0 to 1 for each id. Below the audits' share, it keeps a row from the strategy.

    The id decides, so that a sample which is drawn again keeps the same rows from it. The number
    is mixed, since second opinions go by the plain CRC.
    """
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
