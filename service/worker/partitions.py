"""The partitions that a worker owns: how far it has read each, and published its queries."""

import logging
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.core.state.entries import Asked, Progress, Settled, Spent
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.queries import Round, State
from askwise.service.serialization.checkpoint import Checkpoint, backlog_start, first_offsets
from askwise.service.serialization.queries import Key, key_of, read_query
from askwise.service.timer import Timer
from askwise.service.transports import reading
from askwise.service.transports.base import BrokerRefusal, Position, Record, Transport
from askwise.service.transports.reading import is_another_topic, scan

log = logging.getLogger(__name__)


@dataclass
class _Owned:
    offset: int | None
    seen: int
    published: int
    backlog: int | None  # the offset from which instances wait for a query
    pooled: int  # the offset of the first instance that has not been chosen from
    checked: int | None  # as in a `Checkpoint`
    results: int  # likewise
    dirty: bool = False
    first: int = 0  # records before this offset are older than the stream


class Partitions:
    def __init__(self, topic_id: str) -> None:
        self.topic_id = topic_id
        self.count = 1  # of the topic's partitions, whoever owns them
        self._owned: dict[int, _Owned] = {}

    def __len__(self) -> int:
        return len(self._owned)

    def __contains__(self, partition: object) -> bool:
        """Whether the queries from that partition are this worker's."""
        return isinstance(partition, int) and partition % self.count in self._owned

    def __iter__(self) -> Iterator[int]:
        return iter(self._owned)

    def revoke(self, partitions: Collection[int]) -> None:
        for partition in partitions:
            self._owned.pop(partition, None)

    def take_over(
        self,
        partition: int,
        committed: Position | None,
        ledger: Ledger,
        resume_at: Callable[[], int | None],
    ) -> int | None:
        """Returns the offset to seek to, if the group's own one is gone or of a deleted topic.

        `resume_at` gives the offset by the journal, and is called only if the group has none.
        """
        journalled = ledger.progress.get(partition)
        checkpoint = Checkpoint.read(committed) or Checkpoint(
            seen=journalled.seen if journalled else 0, published=0
        )
        offset = committed.offset if committed else resume_at()
        if is_another_topic(checkpoint.topic_id, self.topic_id):
            committed, offset = None, 0
            # Or a cascade would take the new topic's first instances for ones that it has decided.
            before = ledger.tally.settled_before(self.topic_id, partition)
            checkpoint.seen = max(checkpoint.seen, before)
        first = first_offsets(ledger, self.topic_id).get(partition, 0)
        if committed is None and first:  # an operator's own commit may reach further back
            offset = max(offset or 0, first)
        # A lost offset is committed again at once, or an idle partition would show lag for ever.
        lost = committed is None
        self._owned[partition] = _Owned(
            offset,
            checkpoint.seen,
            checkpoint.published,
            backlog_start(committed, ledger),
            offset or 0,
            checkpoint.checked,
            checkpoint.results,
            dirty=lost or checkpoint.topic_id != self.topic_id,
            first=first,
        )
        return offset if lost else None

    def advance(self, records: Sequence[Record], valid: Batch) -> None:
        for partition, offset in {record.partition: record.offset for record in records}.items():
            owned = self._owned[partition]
            owned.offset, owned.dirty = offset + 1, True
            owned.seen += int(np.count_nonzero(valid.partitions == partition))

    def pass_over(self, offsets: Mapping[int, int]) -> None:
        """Up to these there is nothing more to read. Uncommitted, that would show as lag."""
        for partition, offset in offsets.items():
            owned = self._owned[partition]
            owned.offset, owned.dirty = offset, True

    def progress(self) -> dict[int, Progress]:
        return {
            partition: Progress(owned.offset, owned.seen)
            for partition, owned in self._owned.items()
            if owned.offset is not None
        }

    def backlogs(self) -> dict[int, range]:
        """The offsets of the instances that were passed over, and still wait."""
        return {
            partition: range(max(owned.backlog, owned.first), owned.pooled)
            for partition, owned in self._owned.items()
            if owned.backlog is not None and max(owned.backlog, owned.first) < owned.pooled
        }

    def mark_chosen_from(self, waiting: bool, renewed: bool) -> None:
        """A backlog that is new, or `renewed`, begins with the pool that was just chosen from."""
        for owned in self._owned.values():
            start = owned.pooled if renewed or owned.backlog is None else owned.backlog
            backlog = start if waiting else None
            owned.dirty |= backlog != owned.backlog
            owned.backlog, owned.pooled = backlog, owned.offset or 0

    def extend_backlogs(self) -> bool:
        """To each partition's beginning. False if they all began there."""
        later = [owned for owned in self._owned.values() if (owned.backlog or 0) > owned.first]
        for owned in later:
            owned.backlog, owned.dirty = owned.first, True
        return bool(later)

    def unpublished(self, ledger: Ledger) -> list[Round]:
        """Whoever proposed them. One that has its answer already is not asked again."""
        since = min((owned.published for owned in self._owned.values()), default=ledger.offset)
        due = []
        for offset, _, entry in ledger.accepted_since(since):
            if isinstance(entry, Asked) and (owned := self._owner_of(entry)):
                query = ledger.queries.of(entry.instance.id)
                is_new = offset >= owned.published and query.rounds[-1].offset == offset
                if is_new and query.state in (State.OPEN, State.EXPIRED) and not query.steps:
                    due.append(query.rounds[-1])
        return due

    def mark_published(self, queries: Sequence[Round], journal_offset: int) -> None:
        for query in queries:
            self._owned[query.asked.partition % self.count].dirty = True
        for owned in self._owned.values():
            owned.published = max(owned.published, journal_offset)

    def publish_results(self, publish: Callable[[int], int]) -> None:
        """Those of the journal, from an offset to the one that `publish` returns."""
        if (owned := self._owned.get(0)) and (offset := publish(owned.results)) > owned.results:
            owned.results, owned.dirty = offset, True

    def skipped(self, partition: int) -> range:
        """The offsets before the one from which it is being read."""
        owned = self._owned[partition]
        return range(owned.first, owned.offset or 0)

    def unchecked(self, ledger: Ledger, beginning: int) -> list[Round]:
        """Pending and published, but not known to be in a queries topic that begins so."""
        return [
            query
            for query in ledger.pending.values()
            if (owned := self._owner_of(query.asked))
            and owned.checked != beginning
            and query.offset < owned.published
        ]

    def mark_checked(self, beginning: int) -> None:
        for owned in self._owned.values():
            owned.dirty |= owned.checked != beginning
            owned.checked = beginning

    def uncommitted(self) -> dict[int, Position]:
        return {
            partition: Position(
                owned.offset,
                Checkpoint(
                    seen=owned.seen,
                    published=owned.published,
                    backlog=owned.backlog,
                    topic_id=self.topic_id,
                    checked=owned.checked,
                    results=owned.results,
                ).model_dump_json(exclude_defaults=True),
            )
            for partition, owned in self._owned.items()
            if owned.dirty and owned.offset is not None
        }

    def mark_committed(self) -> None:
        for owned in self._owned.values():
            owned.dirty = False

    def _owner_of(self, asked: Asked) -> _Owned | None:
        """A topic that was created again may lack the query's own partition."""
        return self._owned.get(asked.partition % self.count)


def journalled_offset(
    transport: Transport, topic: str, topic_id: str, partition: int, ledger: Ledger
) -> int | None:
    """How far the journal says that the partition was read: 0 if that was in a deleted topic."""
    if (journalled := ledger.progress.get(partition)) is None:
        return None
    if topic_id and (noted_id := ledger.progress_topic_ids[partition]):
        return journalled.offset if noted_id == topic_id else 0
    # With no ids to go by, a topic is new if it is too short, or began after it had been read.
    ends = transport.end_offsets(topic)
    if ends.get(partition, 0) < journalled.offset:
        return 0
    if not journalled.offset or transport.start_offsets(topic).get(partition):
        return journalled.offset
    read_at = next(
        time
        for _, time, entry in reversed(ledger.accepted)
        if isinstance(entry, Asked | Spent | Settled)
        and entry.progress.get(partition) == journalled
    )
    with closing(scan(transport, topic, ends | {partition: 0})) as records:
        first = next((record for record in records if record.partition == partition), None)
    return 0 if first and first.timestamp > read_at else journalled.offset


class LostQueries:
    """The topic is searched only when its beginning has changed, which is rare."""

    def __init__(self, transport: Transport, topic: str, clock: Callable[[], float]) -> None:
        self._transport, self._topic = transport, topic
        self.looks = Timer(reading.LOOK_SECONDS, clock)

    def restore(
        self,
        partitions: Partitions,
        ledger: Ledger,
        publish: Callable[[Sequence[Round]], None],
    ) -> None:
        if not (len(partitions) and self.looks.is_due()):
            return
        beginning = self._beginning(partitions.count)
        if lost := self._missing(partitions.unchecked(ledger, beginning), ledger):
            log.warning("publishing %d pending queries again: they left %s", len(lost), self._topic)
            publish(lost)
        partitions.mark_checked(beginning)

    def _beginning(self, partition_count: int) -> int:
        """A checksum. The count is in it because it decides whose each query is."""
        starts = sorted(self._transport.start_offsets(self._topic).items())
        return crc32(f"{self._transport.topic_id(self._topic)} {starts} {partition_count}".encode())

    def _missing(self, queries: Sequence[Round], ledger: Ledger) -> list[Round]:
        if not queries:
            return []
        missing = {Key(q.asked.instance.id, ledger.public_round(q.asked)): q for q in queries}
        keys = {key.id.encode() for key in missing}
        # If the search is refused or overtaken, a repeat is better than a query that nobody sees.
        with suppress(BrokerRefusal), closing(scan(self._transport, self._topic)) as records:
            for record in records:
                if record.key in keys and (query := read_query(record)):
                    missing.pop(key_of(query), None)
                if not missing:
                    break
        return list(missing.values())


def unread(transport: Transport, topic: str, group: str) -> dict[int, int]:
    """For each partition, the records after the group's commit that the topic still holds."""
    done = transport.start_offsets(topic)
    for partition, position in transport.committed(group, topic).items():
        done[partition] = max(done.get(partition, 0), position.offset)
    ends = transport.end_offsets(topic).items()
    return {partition: max(0, end - done.get(partition, 0)) for partition, end in ends}
