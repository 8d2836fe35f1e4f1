"""Topics in one SQLite file, which the processes of one machine can share.

A consumer group has no coordinator. Each member works out its share from the list of live members,
lets go of what is no longer in it, and claims what is in it and has no owner. Only an owner can
commit.
"""

import secrets
import sqlite3
import threading
import time
import weakref
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from askwise.service.errors import AskwiseError
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import (
    MAX_POLL_INTERVAL,
    MAX_RECORD_BYTES,
    BrokerRefusal,
    Delivery,
    Outgoing,
    Partitioner,
    Position,
    Reader,
    Record,
    Subscription,
    Transport,
    check_size,
)
from askwise.service.transports.log_file import (
    EmbeddedReader,
    Extent,
    LogFile,
    delete_before,
    extents_of,
    offsets_after,
    read_batch,
    trim,
)

_IN_GROUP = "group_name = ? AND topic = ?"
_LONGEST_HEARTBEAT = 1.0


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

    def commit(self, group: str, topic: str, positions: Mapping[int, Position]) -> None:
        """Without joining the group, for a reader that knows that it is the only one."""
        with self._file.transaction(write=True) as db:
            db.executemany(
                "INSERT INTO cursors (group_name, topic, number, offset, metadata)"
                " VALUES (?, ?, ?, ?, ?) ON CONFLICT (group_name, topic, number)"
                " DO UPDATE SET offset = excluded.offset, metadata = excluded.metadata",
                [(group, topic, number, *position) for number, position in positions.items()],
            )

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


def committed_positions(db: sqlite3.Connection, group: str, topic: str) -> dict[int, Position]:
    rows = db.execute(
        f"SELECT number, offset, metadata FROM cursors WHERE {_IN_GROUP} AND offset IS NOT NULL",
        (group, topic),
    )
    return {number: Position(offset, metadata) for number, offset, metadata in rows}


class EmbeddedSubscription(Subscription):
    def __init__(self, file: LogFile, group: str, topic: str, session_timeout: float) -> None:
        self._file = file
        self._topic = topic
        self._group = (group, topic)
        self._session_timeout = session_timeout
        self._member: int | None = None
        self._offsets: dict[int, int] = {}
        self._polled_at = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, name="askwise-heartbeat", daemon=True).start()

    def poll(self, timeout: float) -> Delivery:
        # Heartbeats change the file too, so a member's death is noticed on an idle topic.
        for _ in self._file.changes(timeout):
            self._polled_at = time.monotonic()
            with self._file.transaction() as db:
                delivery = self._read(db) if self._is_settled(db) else None
            if delivery is None:
                delivery = self._rebalance()
            if delivery.revoked or delivery.assigned or delivery.records:
                self._offsets.update(offsets_after(delivery.records))
                return delivery
        return Delivery()

    def seek(self, partition: int, offset: int) -> None:
        if partition in self._offsets:
            self._offsets[partition] = offset

    def commit(self, positions: Mapping[int, Position]) -> bool:
        if not positions:
            return True
        with self._file.transaction(write=True) as db:
            if not positions.keys() <= self._owned(db):
                return False
            db.executemany(
                f"UPDATE cursors SET offset = ?, metadata = ? WHERE {_IN_GROUP} AND number = ?",
                [(*position, *self._group, number) for number, position in positions.items()],
            )
        return True

    def close(self) -> None:
        self._closed.set()
        with suppress(AskwiseError), self._file.transaction(write=True) as db:
            db.execute("DELETE FROM members WHERE id = ?", (self._member,))

    def _read(self, db: sqlite3.Connection) -> Delivery:
        extents = extents_of(db, self._topic)
        for number, offset in self._offsets.items():
            if not extents[number].holds(offset):
                self._offsets[number] = extents[number].start
        return Delivery(records=read_batch(db, self._topic, extents, self._offsets))

    def _is_settled(self, db: sqlite3.Connection) -> bool:
        members = self._members(db)
        if self._member not in members or min(members.values()) < time.time():
            return False
        return self._due(db) == self._owned(db) == self._offsets.keys()

    def _rebalance(self) -> Delivery:
        with self._file.transaction(write=True) as db:
            if not self._beat(db):
                self._member = db.execute(
                    "INSERT INTO members (group_name, topic, expires_at) VALUES (?, ?, ?)",
                    (*self._group, time.time() + self._session_timeout),
                ).lastrowid
            db.execute(
                f"DELETE FROM members WHERE {_IN_GROUP} AND expires_at < ? AND id != ?",
                (*self._group, time.time(), self._member),
            )
            due = self._due(db)
            kept = due & self._owned(db) & self._offsets.keys()
            self._claim_only(db, due)
            committed = committed_positions(db, *self._group)
        revoked = frozenset(self._offsets.keys() - kept)
        assigned = {number: committed.get(number) for number in sorted(due - kept)}
        self._offsets = {number: self._offsets[number] for number in sorted(kept)}
        self._offsets.update({number: at.offset if at else 0 for number, at in assigned.items()})
        return Delivery(revoked, assigned)

    def _members(self, db: sqlite3.Connection) -> dict[int | None, float]:
        query = f"SELECT id, expires_at FROM members WHERE {_IN_GROUP} ORDER BY id"
        return dict(db.execute(query, self._group))

    def _owners(self, db: sqlite3.Connection) -> dict[int, int]:
        query = f"SELECT number, owner FROM cursors WHERE {_IN_GROUP} AND owner IS NOT NULL"
        return dict(db.execute(query, self._group))

    def _owned(self, db: sqlite3.Connection) -> set[int]:
        return {number for number, owner in self._owners(db).items() if owner == self._member}

    def _due(self, db: sqlite3.Connection) -> set[int]:
        """This member's share, less what another member has yet to let go of."""
        members, owners = list(self._members(db)), self._owners(db)
        share = list(extents_of(db, self._topic))[members.index(self._member) :: len(members)]
        return {number for number in share if owners.get(number) in (None, self._member)}

    def _claim_only(self, db: sqlite3.Connection, numbers: set[int]) -> None:
        db.execute("UPDATE cursors SET owner = NULL WHERE owner = ?", (self._member,))
        db.executemany(
            "INSERT INTO cursors (group_name, topic, number, owner) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (group_name, topic, number) DO UPDATE SET owner = excluded.owner",
            [(*self._group, number, self._member) for number in numbers],
        )

    def _beat(self, db: sqlite3.Connection) -> bool:
        """False if this member has not joined, or the others have given up on it."""
        renewal = (time.time() + self._session_timeout, self._member)
        return db.execute("UPDATE members SET expires_at = ? WHERE id = ?", renewal).rowcount > 0

    def _keep_alive(self) -> None:
        while not self._closed.wait(min(self._session_timeout / 4, _LONGEST_HEARTBEAT)):
            if time.monotonic() - self._polled_at < MAX_POLL_INTERVAL:
                # The next poll meets the same failure, and can report it.
                with suppress(AskwiseError), self._file.transaction(write=True) as db:
                    self._beat(db)
