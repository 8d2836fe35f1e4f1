"""Removing the bytes of erased instances from the broker, while the workers go on.

The journal gets a dump of its state, and loses what came before only once that is whole. So it
folds to the same ledger after every step, and a compaction that was killed is simply run again.
"""

from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError
from askwise.service.serialization.rewrite import Rewriter
from askwise.service.settings import Settings, Topics
from askwise.service.storage.dump import Head, dump_text, encode_dump_record, fold_dump, parts_of
from askwise.service.storage.journal import Journal, OnProgress, read_ledger
from askwise.service.transports.base import (
    BrokerUnavailable,
    Outgoing,
    Record,
    Transport,
    publish_in_batches,
)
from askwise.service.transports.reading import scan

_RECORDS_AT_ONCE = 20  # each may be a megabyte, and other writers wait meanwhile


class Plan(NamedTuple):
    records: int  # that the journal holds
    entries: int  # that will be left
    erased: int  # ids
    copies: dict[str, int]  # for each other topic that has any, the records that may hold one
    unreadable: dict[str, int]  # of those, the ones that go whole, as they cannot be read
    ids_unknown: bool  # no instance has an id where the settings look for it


def plan_compaction(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> Plan:
    topics = Topics.of(settings)
    ledger = read_ledger(transport, topics, progress)
    rewriter = Rewriter(settings, ledger.erased.bars)
    searched = rewriter.topics if ledger.erased else []
    counts = {topic: sum(1 for _ in _rewritten(transport, topic, rewriter)) for topic in searched}
    return Plan(
        records=ledger.offset - transport.start_offsets(topics.journal)[0],
        entries=len(ledger.accepted),
        erased=len(ledger.erased),
        copies={topic: count for topic, count in counts.items() if count},
        unreadable=rewriter.unreadable,
        ids_unknown=ids_are_unknown(rewriter, ledger, topics),
    )


def ids_are_unknown(rewriter: Rewriter, ledger: Ledger, topics: Topics) -> bool:
    """Whether erased instances may hide among those that the rewriter has seen."""
    by_place = any(id_.startswith(f"{topics.instances}-") for id_ in ledger.queries)
    return bool(ledger.erased and rewriter.lacked_ids and not rewriter.found_ids and not by_place)


def compact_stream(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> None:
    """Where the broker cannot rewrite records, the other topics wait for its retention."""
    topics = Topics.of(settings)
    ledger = compact_journal(transport, topics.journal, progress)
    if not transport.can_rewrite:
        return
    rewriter = Rewriter(settings, ledger.erased.bars)
    for topic in rewriter.topics if ledger.erased else ():
        records = _rewritten(transport, topic, rewriter)
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            transport.rewrite(batch)
    transport.shred()


def compact_journal(transport: Transport, topic: str, progress: OnProgress | None = None) -> Ledger:
    """Returns the ledger that was dumped."""
    with closing(Journal(transport, topic)) as journal:
        journal.catch_up(progress)
        (head,) = transport.publish([Outgoing(topic, encode_dump_record(Head()), partition=0)])
        journal.stop_at(head)
    ledger = journal.ledger
    if ledger.offset != head:
        raise BrokerUnavailable(f"{topic} changed while it was being compacted: try again")
    text = dump_text(ledger.accepted, ledger.offset, ledger.time)
    try:
        fold_dump(text, Ledger())  # it is about to be the only copy
    except ValueError as error:
        raise AskwiseError(
            f"{topic} is left as it was, since its dump is faulty: {error}"
        ) from None
    parts = parts_of(text, head, transport.max_record_bytes(topic))
    publish_in_batches(transport, (Outgoing(topic, part, partition=0) for part in parts))
    transport.delete_before(topic, {0: head})
    return ledger


def _rewritten(transport: Transport, topic: str, rewriter: Rewriter) -> Iterator[Record]:
    with closing(scan(transport, topic)) as records:
        for record in records:
            if (clean := rewriter.without_erased(record)) is not record:
                yield clean
