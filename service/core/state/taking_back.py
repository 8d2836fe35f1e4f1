"""Erasing and retracting: which ids are barred, and how the accepted entries are rewritten."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from hashlib import blake2b
from typing import Any, NamedTuple

from askwise.service.core.state.entries import (
    Answered,
    Asked,
    Configured,
    Doubted,
    Entry,
    Erased,
    Estimated,
    Excluded,
    Expired,
    Frozen,
    Overdue,
    Probed,
    Readmitted,
    Resized,
    Retracted,
    Settled,
    Spent,
    Targeted,
    Thawed,
)
from askwise.service.errors import InputError

_MOST_IDS = 20_000  # in one entry, which then takes 700 kB
_MOST_ROUNDS = 3  # of one instance: its first query, a second opinion and a review


def id_digest(id_: str) -> str:
    """Stands for an id in the journal, since the id itself may say who is meant."""
    return blake2b(id_.encode(), digest_size=16, person=b"askwise id").hexdigest()


def id_digests(ids: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(id_digest, ids)))


def digests_in_parts(ids: Iterable[str]) -> list[tuple[str, ...]]:
    """Each part fits one entry."""
    digests = id_digests(ids)
    return [digests[at : at + _MOST_IDS] for at in range(0, len(digests), _MOST_IDS)]


class Erasure(NamedTuple):
    times: int  # how often the id was erased
    generation: int  # the ledger's, after the last of those
    offset: int = 0  # of the entry that last erased or readmitted it
    readmitted_at: int | None = None  # in the journal's time


class Erasures:
    """What became of each erased id, by its digest."""

    def __init__(self) -> None:
        self.by_digest: dict[str, Erasure] = {}
        self.generation = 0  # the ledger's, after the last erasure
        self.digest: Callable[[str], str] = id_digest  # a replay remembers them

    def __len__(self) -> int:
        return len(self.by_digest)

    def bars(self, id_: str, sent: int | None = None) -> bool:
        """What was `sent` before an id was readmitted is about the erased instance."""
        if not self.by_digest or (found := self._of(id_)) is None:
            return False
        return found.readmitted_at is None or (sent is not None and sent < found.readmitted_at)

    def times(self, id_: str) -> int:
        return found.times if (found := self._of(id_)) else 0

    def offset_of(self, id_: str) -> int:
        """A result with a lower revision is that of an erased instance."""
        return found.offset if (found := self._of(id_)) else 0

    def past_rounds(self, id_: str) -> int:
        """Published rounds go on from here, or oracles would take a reused id for a repeat."""
        return _MOST_ROUNDS * self.times(id_)

    def since(self, generation: int) -> Callable[[str], bool]:
        """Whether an id was erased after that, though it may have been readmitted."""
        return lambda id_: (found := self._of(id_)) is not None and found.generation > generation

    def is_barred(self, digest: str) -> bool:
        return digest in self.by_digest and self.by_digest[digest].readmitted_at is None

    def bar(self, digests: Iterable[str], generation: int, offset: int = 0) -> None:
        self.generation = generation
        for digest in digests:
            if not self.is_barred(digest):
                before = self.by_digest.get(digest, Erasure(0, 0))
                self.by_digest[digest] = Erasure(before.times + 1, generation, offset)

    def readmit(self, digests: Iterable[str], time: int, offset: int = 0) -> bool:
        """Whether any of them was barred."""
        freed = list(filter(self.is_barred, digests))
        for each in freed:
            self.by_digest[each] = self.by_digest[each]._replace(offset=offset, readmitted_at=time)
        return bool(freed)

    def _of(self, id_: str) -> Erasure | None:
        return self.by_digest.get(self.digest(id_)) if self.by_digest else None


def _leaves_its_cost(entry: Asked, ids: frozenset[str]) -> Entry:
    return Spent(entry.progress, entry.topic_id) if entry.instance.id in ids else entry


def _goes_with_its_id(entry: Answered | Expired | Doubted, ids: frozenset[str]) -> Entry | None:
    return None if entry.id in ids else entry


def _stays(entry: Entry, ids: frozenset[str]) -> Entry:
    return entry


def _goes(entry: Entry, ids: frozenset[str]) -> None:
    return None


# What erasing does to each type of entry. One that is not listed goes, as it may hold anything.
ON_ERASING: dict[type, Callable[[Any, frozenset[str]], Entry | None]] = {
    Asked: _leaves_its_cost,
    **dict.fromkeys((Answered, Expired, Doubted), _goes_with_its_id),
    **dict.fromkeys((Probed, Estimated), _goes),  # they measure a model that knew the instance
    **dict.fromkeys(
        (Configured, Overdue, Resized, Settled, Spent), _stays
    ),  # they hold nothing of an instance
    **dict.fromkeys((Erased, Readmitted, Retracted), _stays),  # they hold only digests of ids
    **dict.fromkeys((Targeted, Frozen, Thawed), _stays),  # the frozen model is learned afresh
    Excluded: _stays,  # the ledger drops it with the answer that it sets aside
}


def without(ids: frozenset[str]) -> Callable[[Entry], Entry | None]:
    """Of these instances' entries, only the cost of their queries is left."""
    return lambda entry: ON_ERASING.get(type(entry), _goes)(entry, ids)


def retraction_of(
    annotators: Iterable[str] | None,
    since: float | None,
    until: float | None,
    ids: Iterable[str] | None,
    undo: bool,
) -> Retracted:
    """Times are in seconds. An empty name stands for the answers that have no annotator."""
    start, end = (None if at is None else round(1000 * at) for at in (since, until))
    if start is not None and end is not None and start >= end:
        raise InputError("since must be before until")
    names = None if annotators is None else tuple(name or None for name in annotators)
    digests = None if ids is None else id_digests(ids)
    if len(digests or ()) > _MOST_IDS:
        raise InputError(f"give at most {_MOST_IDS:,} ids at a time")
    return Retracted(names, start, end, digests, undo)


def changed_by(retraction: Retracted) -> Callable[[Entry], bool]:
    """Whether an entry is an answer that this takes back, or puts back."""
    digests = None if retraction.digests is None else frozenset(retraction.digests)
    annotators, since, until = retraction.annotators, retraction.since, retraction.until

    def is_changed(entry: Entry) -> bool:
        return (
            isinstance(entry, Answered)
            and entry.retracted == retraction.undo
            and (annotators is None or entry.annotator in annotators)
            and (since is None or entry.source.timestamp >= since)
            and (until is None or entry.source.timestamp < until)
            and (digests is None or id_digest(entry.id) in digests)
        )

    return is_changed


def retracting(retraction: Retracted) -> Callable[[Entry], Entry | None]:
    is_changed = changed_by(retraction)

    def rewrite(entry: Entry) -> Entry | None:
        if isinstance(entry, Probed | Estimated):  # they are of models that are now gone
            return None
        if isinstance(entry, Answered) and is_changed(entry):
            return replace(entry, retracted=not retraction.undo)
        return entry

    return rewrite
