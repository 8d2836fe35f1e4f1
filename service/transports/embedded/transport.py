"""Topics in one SQLite file, which the processes of one machine can share."""

import secrets
import sqlite3
import time
import weakref
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import (
    BrokerRefusal,
    Outgoing,
    Position,
    Reader,
    Record,
    Subscription,
    Transport,
)
from askwise.service.transports.embedded.file import LogFile
from askwise.service.transports.embedded.group import EmbeddedSubscription, committed_positions
from askwise.service.transports.embedded.reader import EmbeddedReader, Extent, extents_of
from askwise.service.transports.embedded.trim import delete_before, trim
from askwise.service.transports.limits import MAX_RECORD_BYTES, check_size
from askwise.service.transports.partitioner import Partitioner


class EmbeddedTransport(Transport):
    def __init__(self, path: Path, session_timeout: float, *, create: bool = True) -> None:
        self._file = LogFile(path, create=create)
        self._session_timeout = session_timeout
        self._partitioner = Partitioner(zlib.crc32)
        self._subscriptions: weakref.WeakSet[Subscription] = weakref.WeakSet()

    def ensure_topics(self, specs: Sequence[TopicSpec]) -> None:
        with self._file.transaction(write=True) as db:
            for spec in specs:
                if count := len(extents_of(db, spec.name)):
                    if spec.journal and count != 1:
                        raise BrokerRefusal(
                            f"the journal {spec.name} has {count} partitions, and must have 1"
                        )
                    continue
                # Left to SQLite, a deleted topic's ids could be given to its successor.
                first, count = secrets.randbits(46), 1 if spec.journal else spec.partitions
                rows = [(first + number, spec.name, number) for number in range(count)]
                db.executemany("INSERT INTO partitions (id, topic, number) VALUES (?, ?, ?)", rows)

    def partitions(self, topic: str) -> list[int]:
        return list(self._extents(topic))

    def topic_id(self, topic: str) -> str:
        first = self._extents(topic).get(0)
        return "" if first is None else f"{first.partition_id:x}"

    def max_record_bytes(self, topic: str) -> int:
        return MAX_RECORD_BYTES

    def publish(self, records: Sequence[Outgoing]) -> list[int]:
        if not records:
            return []
        for record in records:
            check_size(record, MAX_RECORD_BYTES)
        with self._file.transaction(write=True) as db:
            return self._append(db, records)

    def start_offsets(self, topic: str) -> dict[int, int]:
        return {number: extent.start for number, extent in self._extents(topic).items()}

    def end_offsets(self, topic: str) -> dict[int, int]:
        return {number: extent.end for number, extent in self._extents(topic).items()}

    def committed(self, group: str, topic: str) -> dict[int, Position]:
        with self._file.transaction() as db:
            return committed_positions(db, group, topic)

    def reader(self, topic: str, offsets: Mapping[int, int]) -> Reader:
        return EmbeddedReader(self._file, topic, offsets)

    def subscribe(self, group: str, topic: str) -> Subscription:
        subscription = EmbeddedSubscription(self._file, group, topic, self._session_timeout)
        self._subscriptions.add(subscription)
        return subscription

    def trim(self, topic: str, age: float, keep: Mapping[int, int] | None = None) -> int:
        return trim(self._file, topic, age, keep or {})

    def delete_before(self, topic: str, offsets: Mapping[int, int]) -> None:
        with self._file.transaction(write=True) as db:
            for number, extent in extents_of(db, topic).items():
                delete_before(db, extent, offsets.get(number, 0))

    @property
    def can_rewrite(self) -> bool:
        return True

    def rewrite(self, records: Sequence[Record]) -> None:
        with self._file.transaction(write=True) as db:
            db.executemany(
                "UPDATE records SET key = ?, value = ? WHERE offset = ? AND partition_id ="
                " (SELECT id FROM partitions WHERE topic = ? AND number = ?)",
                [(r.key, r.value, r.offset, r.topic, r.partition) for r in records],
            )

    def shred(self) -> None:
        self._file.rebuild()

    def close(self) -> None:
        for subscription in list(self._subscriptions):
            subscription.close()
        self._file.close()

    def _extents(self, topic: str) -> dict[int, Extent]:
        with self._file.transaction() as db:
            return extents_of(db, topic)

    def _append(self, db: sqlite3.Connection, records: Sequence[Outgoing]) -> list[int]:
        topics = {topic: extents_of(db, topic) for topic in {record.topic for record in records}}
        now = time.time_ns() // 1_000_000
        ends: dict[int, int] = {}
        rows = []
        for record in records:
            extents = topics[record.topic]
            extent = extents[self._partitioner.choose(record, len(extents))]
            offset = ends.get(extent.partition_id, extent.end)
            ends[extent.partition_id] = offset + 1
            rows.append((extent.partition_id, offset, now, record.key, record.value))
        db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?)", rows)
        db.executemany(
            "UPDATE partitions SET end_offset = ? WHERE id = ?",
            [(end, partition_id) for partition_id, end in ends.items()],
        )
        return [row[1] for row in rows]
