"""An oracle's place in the queries topic."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from askwise.service.serialization.queries import Key
from askwise.service.settings import Topics
from askwise.service.transports.base import Delivery, Position, Transport
from askwise.service.transports.reading import PinnedSubscription, TopicRecreated, is_another_topic


class Place(NamedTuple):
    partition: int
    offset: int


class OpenQueries:
    """The queries that were read and are not settled. No offset is committed past one of them."""

    def __init__(
        self, transport: Transport, topics: Topics, group: str, writes: Sequence[str]
    ) -> None:
        self._specs = topics.specs(topics.queries, *writes)
        self.places: dict[Key, Place] = {}
        self._settled: dict[Key, Place] = {}
        self._transport, self._topics, self._group = transport, topics, group
        self._subscription: PinnedSubscription | None = None
        self._read_to: dict[int, int] = {}
        self._committed: dict[int, Position] = {}

    def subscribe(self) -> PinnedSubscription:
        if self._subscription is None:
            self._transport.ensure_topics(self._specs)
            self._subscription = PinnedSubscription(
                self._transport, self._group, self._topics.queries
            )
        return self._subscription

    def poll(self, timeout: float) -> Delivery:
        """The caller puts those records that need an answer in `places` before it commits."""
        subscription = self.subscribe()
        try:
            delivery = subscription.poll(timeout)
        except TopicRecreated:
            self._forget()
            raise
        for partition in delivery.revoked:
            self._read_to.pop(partition, None)
            self._committed.pop(partition, None)
            self.places = {key: at for key, at in self.places.items() if at.partition != partition}
        for partition, at in delivery.assigned.items():
            if at and is_another_topic(at.metadata, subscription.topic_id):
                subscription.seek(partition, 0)
                self._read_to[partition] = 0
        self._read_to |= {record.partition: record.offset + 1 for record in delivery.records}
        self._read_to |= delivery.passed
        return delivery

    def settle(self, key: Key, *, may_reopen: bool) -> bool:
        """False if the query was not open."""
        if (place := self.places.pop(key, None)) and may_reopen:
            self._settled[key] = place
        return place is not None

    def reopen(self, key: Key) -> None:
        """The offset goes back at once, so that no crash leaves an open query behind it."""
        if key in self._settled and self._settled[key].partition in self._read_to:
            self.places[key] = self._settled.pop(key)
            self.commit()

    def commit(self) -> None:
        offsets = dict(self._read_to)
        for partition, offset in self.places.values():
            offsets[partition] = min(offsets[partition], offset)
        topic_id = self._subscription.topic_id if self._subscription else ""
        positions = {partition: Position(offset, topic_id) for partition, offset in offsets.items()}
        if positions != self._committed:
            self._committed = {}  # a commit that raises may still have taken effect
            if self.subscribe().commit(positions):
                self._committed = positions

    def is_empty(self) -> bool:
        """No query is open here, and none is waiting for this oracle's group."""
        return not self.places and self._reaches_end({})

    def close(self) -> None:
        if self._subscription is not None:
            self._subscription.close()

    def _forget(self) -> None:
        """Workers publish again the queries that went with a deleted topic."""
        self.close()
        self._subscription = None
        self.places, self._settled, self._read_to, self._committed = {}, {}, {}, {}

    def _reaches_end(self, read_to: Mapping[int, int]) -> bool:
        topic = self._topics.queries
        topic_id = self._transport.topic_id(topic)
        if self._subscription and self._subscription.topic_id != topic_id:
            return False
        done = {**self._transport.start_offsets(topic), **read_to}
        for partition, position in self._transport.committed(self._group, topic).items():
            if not is_another_topic(position.metadata, topic_id):
                done[partition] = max(done.get(partition, 0), position.offset)
        return all(done.get(p, 0) >= end for p, end in self._transport.end_offsets(topic).items())
