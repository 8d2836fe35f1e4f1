"""Taking something back: the accepted entries are rewritten, and folded afresh.

An erasure's pass is called a purge. Within a replay it is put off, so that erasures which follow
one another share one. This is a part of `Ledger.fold`, and nothing else may call it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

from askwise.service.core.state.entries import Entry, Erased, Excluded, Retracted
from askwise.service.core.state.taking_back import changed_by, retracting, without

if TYPE_CHECKING:
    from askwise.service.core.state.ledger import Ledger

_Rewrite = Callable[[Entry], Entry | None]


def erase(ledger: "Ledger", entry: Erased) -> bool:
    """Whether it bars a new id. The ids that the ledger knows then wait for the purge."""
    digests = frozenset(entry.digests)
    if all(map(ledger.erased.is_barred, digests)):
        return False
    if not entry.applied:
        known = [*ledger.queries.first, *ledger.examples.by_id]
        is_meant = map(digests.__contains__, map(ledger.erased.digest, known))
        if ids := frozenset(compress(known, is_meant)):
            ledger.unpurged[len(ledger.accepted)] = ids
        if ledger.is_replaying:
            for id_ in ids:
                ledger.queries.drop(id_)
                ledger.examples.by_id.pop(id_, None)
    ledger.generation += 1
    ledger.erased.bar(entry.digests, ledger.generation, ledger.offset - 1)
    return True


def retract(ledger: "Ledger", entry: Retracted) -> bool:
    """Whether it takes an answer back, or puts one back."""
    if not entry.applied:
        if not any(map(changed_by(entry), (each.entry for each in ledger.accepted))):
            return False
        _refold(ledger, [(len(ledger.accepted), retracting(entry))])
    ledger.generation += 1
    return True


def may_put_off_purge(ledger: "Ledger") -> bool:
    """The entries since the last erasure are folded twice, so they must stay few."""
    since = len(ledger.accepted) - (place := next(reversed(ledger.unpurged)))
    if not ledger.is_replaying or since > place // 2:
        return False
    if since > 1 or ledger.width is None:
        return True
    return any(each.instance.width == ledger.width for each in ledger.examples.by_id.values())


def purge(ledger: "Ledger") -> None:
    """An erasure leaves alone what came after it, since its ids may have been readmitted."""
    if not ledger.unpurged:
        return
    rewrites: list[tuple[int, _Rewrite]] = [(len(ledger.accepted), lambda entry: entry)]
    ids = frozenset[str]()
    for place in reversed(ledger.unpurged):
        ids |= ledger.unpurged[place]
        rewrites.append((place, without(ids)))
    _refold(ledger, rewrites[::-1])


def _refold(ledger: "Ledger", rewrites: list[tuple[int, _Rewrite]]) -> None:
    """Each rewrite holds up to a place in `accepted`.

    In place, as many hold this ledger. What they took from it earlier stays as it was.
    """
    fresh, start = type(ledger)(), 0
    fresh.erased.digest = ledger.erased.digest
    for end, rewrite in rewrites:
        for offset, time, old in ledger.accepted[start:end]:
            entry = rewrite(old)
            if isinstance(entry, Excluded):
                instance, verdict = ledger.examples.lesson(entry.row)
                row = fresh.examples.row_of(instance.id, verdict)
                entry = None if row is None else replace(entry, row=row)
            if entry is not None:
                fresh.fold(offset, time, entry)
        start = end
    fresh.offset, fresh.time, fresh.is_replaying = ledger.offset, ledger.time, ledger.is_replaying
    vars(ledger).update(vars(fresh))
