"""Finding the pending queries that have left their topic, by age or with the topic itself."""

import logging
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from zlib import crc32

from askwise.service.core.state.ledger import AcceptedQuery, Ledger
from askwise.service.serialization.read_queries import Key, key_of, read_query
from askwise.service.timer import Timer
from askwise.service.transports import pinned
from askwise.service.transports.base import BrokerRefusal, Transport
from askwise.service.transports.scanning import scan
from askwise.service.worker.partitions import Partitions

log = logging.getLogger(__name__)


class LostQueries:
    """The topic is searched only when its beginning has changed, which is rare."""

    def __init__(self, transport: Transport, topic: str, clock: Callable[[], float]) -> None:
        self._transport, self._topic = transport, topic
        self.looks = Timer(pinned.LOOK_SECONDS, clock)

    def restore(
        self,
        partitions: Partitions,
        ledger: Ledger,
        publish: Callable[[Sequence[AcceptedQuery]], None],
    ) -> None:
        if not (len(partitions) and self.looks.is_due()):
            return
        beginning = self._beginning(partitions.count)
        if lost := self._missing(partitions.unchecked(ledger, beginning)):
            log.warning("publishing %d pending queries again: they left %s", len(lost), self._topic)
            publish(lost)
        partitions.mark_checked(beginning)

    def _beginning(self, partition_count: int) -> int:
        """A checksum. The count is in it because it decides whose each query is."""
        starts = sorted(self._transport.start_offsets(self._topic).items())
        return crc32(f"{self._transport.topic_id(self._topic)} {starts} {partition_count}".encode())

    def _missing(self, queries: Sequence[AcceptedQuery]) -> list[AcceptedQuery]:
        if not queries:
            return []
        missing = {Key(query.asked.instance.id, query.asked.round): query for query in queries}
        keys = {key.id.encode() for key in missing}
        # If the search is refused or overtaken, a repeat is better than a query that nobody sees.
        with suppress(BrokerRefusal), closing(scan(self._transport, self._topic)) as records:
            for record in records:
                if record.key in keys and (query := read_query(record)):
                    missing.pop(key_of(query), None)
                if not missing:
                    break
        return list(missing.values())
