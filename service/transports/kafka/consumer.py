"""Reading from Kafka: by offsets, or as a member of a consumer group."""

import sys
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition, errors

from askwise.service.transports.base import (
    MAX_FETCH_BYTES,
    MAX_POLL_BYTES,
    MAX_POLL_INTERVAL,
    MAX_POLL_RECORDS,
    BrokerRefusal,
    Delivery,
    Position,
    Reader,
    Record,
    Subscription,
    poll_bytes,
)
from askwise.service.transports.kafka.client import PATIENCE_MS, Cluster
from askwise.service.transports.kafka.internals import (
    Membership,
    defer_expansion,
    fetch_offsets,
    pop_record,
)

_LONGEST_WAIT = 0.1  # between two looks at the state of the group


def open_consumer(cluster: Cluster, fetch_bytes: int = MAX_POLL_BYTES, **options: object) -> Any:
    consumer = cluster.open(
        KafkaConsumer,
        enable_auto_commit=False,
        allow_auto_create_topics=False,
        isolation_level="read_committed",  # a producer's aborted records were never sent
        # Take each fetch whole. With part of one left, the client asks for the idle partitions
        # alone, and the busy one then waits for that long poll to end.
        max_poll_records=sys.maxsize,
        fetch_max_bytes=fetch_bytes,
        max_partition_fetch_bytes=max(fetch_bytes // 4, 2**20),
        fetch_max_wait_ms=100,
        metrics_enabled=False,
        **options,
    )
    return defer_expansion(consumer)


def close_consumer(consumer: Any) -> None:
    with suppress(errors.KafkaError, OSError, RuntimeError):
        consumer.close(autocommit=False, timeout_ms=2000)


class Fetched:
    """Records that were fetched, and are handed on in bounded batches."""

    def __init__(self) -> None:
        self._records: deque[Record] = deque()
        self._fetched_to: dict[int, int] = {}
        self._handed_to: dict[int, int] = {}

    def fill(self, consumer: Any, timeout: float) -> None:
        if self._records:
            return
        for fetched in consumer.poll(timeout_ms=max(0.0, timeout) * 1000).values():
            self._records.extend(
                # The oldest message format has no timestamps.
                Record(
                    r.topic,
                    r.partition,
                    r.offset,
                    r.timestamp or 0,
                    r.key,
                    r.value,
                    tuple(r.headers),
                )
                for r in fetched
            )
        self._fetched_to = fetch_offsets(consumer)

    def take(self) -> list[Record]:
        batch: list[Record] = []
        room = MAX_POLL_BYTES
        while room > 0 and len(batch) < MAX_POLL_RECORDS and (record := pop_record(self._records)):
            batch.append(record)
            room -= poll_bytes(record)
        self._handed_to |= {record.partition: record.offset + 1 for record in batch}
        return batch

    def take_passed(self) -> dict[int, int]:
        """Where the fetches went on beyond their last records, once those are all handed on."""
        if self._records:
            return {}
        passed = {p: at for p, at in self._fetched_to.items() if at > self._handed_to.get(p, 0)}
        self._handed_to |= self._fetched_to
        return passed

    def restart(self, partition: int, offset: int) -> None:
        self._records = deque(r for r in self._records if r.partition != partition)
        self._fetched_to.pop(partition, None)
        self._handed_to[partition] = offset

    def clear(self) -> None:
        self._records.clear()
        self._fetched_to, self._handed_to = {}, {}


class KafkaReader(Reader):
    def __init__(self, cluster: Cluster, topic: str, offsets: Mapping[int, int]) -> None:
        self._cluster = cluster
        self._topic = topic
        self.closed = False
        self._fetched = Fetched()
        self._passed: dict[int, int] = {}
        self._consumer = open_consumer(cluster, auto_offset_reset="none")
        self._consumer.assign([TopicPartition(topic, number) for number in offsets])
        for number, offset in offsets.items():
            self._consumer.seek(TopicPartition(topic, number), offset)
            self._fetched.restart(number, offset)

    def poll(self, timeout: float) -> Sequence[Record]:
        with self._cluster.explained(f"read topic {self._topic}", "Read"):
            try:
                self._fetched.fill(self._consumer, timeout)
            except errors.OffsetOutOfRangeError as error:
                ((place, offset),) = error.args[0].items()
                raise BrokerRefusal(
                    f"topic {self._topic} does not hold offset {offset} "
                    f"of partition {place.partition}"
                ) from error
            except errors.LogTruncationError as error:
                raise BrokerRefusal(
                    f"topic {self._topic} has lost records that were read from it, "
                    "as after an unclean leader election"
                ) from error
        records, self._passed = self._fetched.take(), self._fetched.take_passed()
        return records

    def passed(self) -> Mapping[int, int]:
        return self._passed

    def held_at(self) -> Mapping[int, int]:
        with self._cluster.explained(f"read the offsets of topic {self._topic}"):
            stable = self._consumer.end_offsets(list(self._consumer.assignment()))
        return {place.partition: offset for place, offset in stable.items()}

    def close(self) -> None:
        self.closed = True
        close_consumer(self._consumer)


class KafkaSubscription(Subscription):
    def __init__(self, cluster: Cluster, group: str, topic: str, session_timeout: float) -> None:
        self._cluster = cluster
        self._group = group
        self._topic = topic
        self._owned: frozenset[int] = frozenset()  # as far as the caller has been told
        self.closed = False
        self._fetched = Fetched()
        self._consumer = open_consumer(
            cluster,
            MAX_FETCH_BYTES,
            group_id=group,
            auto_offset_reset="earliest",
            session_timeout_ms=int(session_timeout * 1000),
            heartbeat_interval_ms=int(min(session_timeout / 4, 1.0) * 1000),
            max_poll_interval_ms=int(MAX_POLL_INTERVAL * 1000),
        )
        self._membership = Membership(self._consumer)
        self._consumer.subscribe([topic], listener=self._membership)

    def poll(self, timeout: float) -> Delivery:
        deadline = time.monotonic() + timeout
        with self._cluster.explained(f"read topic {self._topic} in group {self._group}", "Read"):
            while True:
                try:
                    delivery = self._step(min(deadline - time.monotonic(), _LONGEST_WAIT))
                except errors.InvalidSessionTimeoutError as error:
                    raise BrokerRefusal(
                        "setting session_timeout is outside the broker's "
                        "group.min.session.timeout.ms and group.max.session.timeout.ms"
                    ) from error
                if delivery.revoked or delivery.assigned or delivery.records or delivery.passed:
                    return delivery
                if time.monotonic() >= deadline:
                    return delivery

    def seek(self, partition: int, offset: int) -> None:
        if partition in self._owned:
            self._fetched.restart(partition, offset)
            self._consumer.seek(TopicPartition(self._topic, partition), offset)

    def commit(self, positions: Mapping[int, Position]) -> bool:
        # The broker checks only the generation, not whose partitions these are.
        if not positions.keys() <= self._owned:
            return False
        offsets = {
            TopicPartition(self._topic, number): OffsetAndMetadata(at.offset, at.metadata, -1)
            for number, at in positions.items()
        }
        with self._cluster.explained(f"commit the offsets of group {self._group}", "Read"):
            try:
                self._consumer.commit(offsets, timeout_ms=PATIENCE_MS)
            except (errors.CommitFailedError, errors.RebalanceInProgressError):
                return False
        return True

    def close(self) -> None:
        self._owned = frozenset()
        self.closed = True
        close_consumer(self._consumer)

    def _step(self, timeout: float) -> Delivery:
        if not self._is_unsettled():
            self._fetched.fill(self._consumer, timeout)
            if not self._is_unsettled():  # the client's own poll may have begun a join
                return Delivery(records=self._fetched.take(), passed=self._fetched.take_passed())
        self._fetched.clear()
        if self._owned:
            revoked, self._owned = self._owned, frozenset()
            return Delivery(revoked=revoked)
        if self._membership.is_joining():
            self._membership.wait(max(0.0, timeout))
            return Delivery()
        return self._take_over()

    def _is_unsettled(self) -> bool:
        return self._membership.is_joining() or self._membership.reassigned

    def _take_over(self) -> Delivery:
        assigned: dict[int, Position | None] = {}
        for place in sorted(self._consumer.assignment()):
            at = self._consumer.committed(place, metadata=True, timeout_ms=PATIENCE_MS)
            if at is None:
                assigned[place.partition] = None
                self._consumer.seek_to_beginning(place)
            else:
                assigned[place.partition] = Position(at.offset, at.metadata or "")
                self._consumer.seek(place, at.offset)
                self._fetched.restart(place.partition, at.offset)
        self._membership.reassigned = False
        self._owned = frozenset(assigned)
        return Delivery(assigned=assigned)
