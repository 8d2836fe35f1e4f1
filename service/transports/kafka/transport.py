"""Topics on Apache Kafka, through kafka-python."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer, Serializer, errors
from kafka.partitioner import murmur2

from askwise.service.settings import Settings
from askwise.service.settings.rights import Resource
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import (
    MAX_RECORD_BYTES,
    BrokerRefusal,
    BrokerUnavailable,
    Outgoing,
    Partitioner,
    Position,
    Reader,
    Repeated,
    Retention,
    Subscription,
    Transport,
    check_size,
    size_of,
)
from askwise.service.transports.kafka.admin import Admin
from askwise.service.transports.kafka.client import PATIENCE, PATIENCE_MS, Cluster
from askwise.service.transports.kafka.consumer import KafkaReader, KafkaSubscription
from askwise.service.transports.kafka.internals import stop_sending
from askwise.service.transports.kafka.security import likely_causes

_FRAMING = 128  # the headers of a batch and its one record take less than this
_BATCH_BYTES = 256 * 1024
_WINDOW_BYTES = 2_000_000  # in flight at once, so that a large publish outlasts a slow link


class KafkaTransport(Transport):
    def __init__(self, servers: Sequence[str], settings: Settings) -> None:
        self._cluster = Cluster(servers, settings)
        self._session_timeout = settings.session_timeout
        try:
            self._admin = Admin(self._cluster, settings.replication_factor)
        except BrokerUnavailable as error:
            raise BrokerUnavailable(f"{error}: {likely_causes(settings.kafka)}") from error
        self._publisher = Publisher(self._cluster, self._admin)
        self._consumers: list[KafkaReader | KafkaSubscription] = []

    def ensure_topics(self, specs: Sequence[TopicSpec]) -> None:
        self._admin.ensure_topics(specs)

    def review_topic(self, spec: TopicSpec) -> list[str]:
        return self._admin.review_topic(spec)

    def operations(self, resource: Resource) -> set[str] | None:
        return self._admin.operations(resource)

    def partitions(self, topic: str) -> list[int]:
        return self._admin.partitions(topic)

    def topic_id(self, topic: str) -> str:
        return self._admin.topic_id(topic)

    def max_record_bytes(self, topic: str) -> int:
        return self._publisher.max_record_bytes(topic)

    def publish(self, records: Sequence[Outgoing]) -> list[int]:
        return self._publisher.publish(records)

    def start_offsets(self, topic: str) -> dict[int, int]:
        return self._admin.offsets(topic, end=False)

    def end_offsets(self, topic: str) -> dict[int, int]:
        return self._admin.offsets(topic, end=True)

    def committed(self, group: str, topic: str) -> dict[int, Position]:
        return self._admin.committed(group, topic)

    def reader(self, topic: str, offsets: Mapping[int, int]) -> Reader:
        if unknown := offsets.keys() - self.partitions(topic):
            raise BrokerRefusal(f"topic {topic} has no partition {min(unknown)}")
        reader = KafkaReader(self._cluster, topic, offsets)
        self._track(reader)
        return reader

    def subscribe(self, group: str, topic: str) -> Subscription:
        self.partitions(topic)  # a group would wait in silence for a topic that it may not see
        subscription = KafkaSubscription(self._cluster, group, topic, self._session_timeout)
        self._track(subscription)
        return subscription

    def delete_before(self, topic: str, offsets: Mapping[int, int]) -> None:
        self._admin.delete_before(topic, offsets)

    def retention(self, topic: str) -> Retention | None:
        return self._admin.retention(topic)

    def close(self) -> None:
        for consumer in self._consumers:
            consumer.close()
        self._publisher.close()
        self._admin.close()

    def _track(self, consumer: KafkaReader | KafkaSubscription) -> None:
        self._consumers = [*(known for known in self._consumers if not known.closed), consumer]


class _ValueOf(Serializer):  # type: ignore[misc]
    """Gets a record with neither key nor value past `send`, which refuses what Kafka takes."""

    def serialize(self, topic: str, headers: object, data: Outgoing) -> bytes | None:
        return data.value


class Publisher:
    def __init__(self, cluster: Cluster, admin: Admin) -> None:
        self._cluster = cluster
        self._admin = admin
        attempt_ms = cluster.chosen.get("request_timeout_ms", PATIENCE_MS)
        self._delivery_ms = attempt_ms + cluster.chosen.get("linger_ms", 0) + 2000
        self._partitioner = Partitioner(lambda key: murmur2(key) & 0x7FFFFFFF)  # as Java does
        self._limits: dict[str, int] = {}
        # One for each size limit, so that no batch can be too large for its topic: after such a
        # batch, an idempotent producer fails every send. Most streams have just one limit.
        self._producers: dict[int, Any] = {}
        self._lock = threading.Lock()

    def max_record_bytes(self, topic: str) -> int:
        if (limit := self._limits.get(topic)) is None:
            if not self._admin.partitions(topic):
                raise BrokerRefusal(f"topic {topic} does not exist")
            limit = min(MAX_RECORD_BYTES, self._admin.message_bytes(topic) - 2 * _FRAMING)
            self._limits[topic] = limit
        return limit

    def publish(self, records: Sequence[Outgoing]) -> list[int]:
        for record in records:
            check_size(record, self.max_record_bytes(record.topic))
        topics = sorted({record.topic for record in records})
        with self._lock, self._cluster.explained(f"write to {', '.join(topics)}", "Write"):
            try:
                return self._send(records, topics)
            except errors.KafkaError:
                self._start_afresh()
                raise

    def close(self) -> None:
        with self._lock:
            self._start_afresh()

    def _send(self, records: Sequence[Outgoing], topics: Sequence[str]) -> list[int]:
        producers = {topic: self._producer(topic) for topic in topics}
        counts = {topic: len(producers[topic].partitions_for(topic)) for topic in topics}
        places = [self._partitioner.choose(record, counts[record.topic]) for record in records]
        offsets: list[int] = []
        futures, room = [], _WINDOW_BYTES
        for record, place in zip(records, places, strict=True):
            producer = producers[record.topic]
            headers = list(record.headers) if isinstance(record, Repeated) else None
            futures.append(producer.send(record.topic, record, record.key, headers, place))
            room -= size_of(record) + _FRAMING
            if room <= 0:
                offsets += self._acknowledged(futures)
                futures, room = [], _WINDOW_BYTES
        return offsets + self._acknowledged(futures)

    def _acknowledged(self, futures: Sequence[Any]) -> list[int]:
        for producer in self._producers.values():
            producer.flush(timeout=self._delivery_ms / 1000)
        return [future.get(timeout=PATIENCE).offset for future in futures]

    def _producer(self, topic: str) -> Any:
        limit = self.max_record_bytes(topic)
        if limit not in self._producers:
            self._producers[limit] = self._cluster.open(
                KafkaProducer,
                enable_idempotence=True,
                acks="all",
                compression_type=None,  # some clients read no codec without an extra package
                linger_ms=50,  # gathers a large publish into batches; the flush cuts it short
                batch_size=min(_BATCH_BYTES, limit),
                max_request_size=limit + _FRAMING,
                delivery_timeout_ms=self._delivery_ms,
                max_block_ms=PATIENCE_MS,
                value_serializer=_ValueOf(),
                allow_auto_create_topics=False,
                metrics_enabled=False,
            )
        return self._producers[limit]

    def _start_afresh(self) -> None:
        """A producer that failed may be out of sequence, and a topic's limit may have changed."""
        for producer in self._producers.values():
            stop_sending(producer)
            with suppress(errors.KafkaError):
                producer.close(timeout=1)
        self._producers.clear()
        self._limits.clear()
