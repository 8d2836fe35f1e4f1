"""The small interface that Kafka and the embedded log both stand behind.

Both keep the same bounds and choose partitions alike, so that a stream behaves the same on either.
"""

import itertools
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from askwise.service.errors import AskwiseError
from askwise.service.settings.rights import Resource
from askwise.service.settings.topics import TopicSpec

Headers = tuple[tuple[str, bytes | None], ...]
# With its framing, a record stays under the million bytes that Kafka clients allow by default.
MAX_RECORD_BYTES = 990_000
MAX_EXPANDED_BYTES = 64_000_000  # of a record that its producer compressed
MAX_POLL_RECORDS = 2_000
MAX_POLL_BYTES = 2_000_000  # the last record of a poll may go over
MAX_FETCH_BYTES = 8_000_000  # from Kafka, for a group's member
ARROW_STARTS = (b"\xff\xff\xff\xff", b"ARROW1")  # of its stream format and its file format
# A member that stops polling for this many seconds is hung, however well its heart beats.
MAX_POLL_INTERVAL = 300.0


class BrokerUnavailable(AskwiseError):
    """A failure that may pass. Any part of the failed call may still have taken effect."""


class RegistryUnavailable(BrokerUnavailable):
    """The schema registry did not say what a record's schema is, so the record must wait."""


class BrokerRefusal(AskwiseError):
    """A failure that trying again will not mend."""


class AccessDenied(BrokerRefusal):
    """The login lacks a right on a topic or a group."""


class Record(NamedTuple):
    topic: str
    partition: int
    offset: int
    timestamp: int  # milliseconds
    key: bytes | None
    value: bytes | None
    headers: Headers = ()  # the embedded log keeps none


class Outgoing(NamedTuple):
    """A record for `Transport.publish`.

    Args:
        topic: Where it goes.
        value: The message, as JSON.
        key: Equal keys share a partition. Records without one are spread.
        partition: Chooses the partition outright.

    >>> Outgoing("tickets.instances", b'{"text": "it crashed"}').topic
    'tickets.instances'
    """

    topic: str
    value: bytes | None
    key: bytes | None = None
    partition: int | None = None


class Repeated(Outgoing):
    """A producer's record that is sent once more, with its headers."""

    headers: Headers

    @staticmethod
    def of(record: Record) -> "Repeated":
        repeated = Repeated(record.topic, record.value, record.key, record.partition)
        repeated.headers = record.headers
        return repeated


class Position(NamedTuple):
    offset: int  # of the next record to read
    metadata: str = ""


class Retention(NamedTuple):
    """When a broker lets go of records. It deletes only whole segments of a partition."""

    milliseconds: int | None  # None: for ever
    segment_milliseconds: int
    segment_bytes: int


@dataclass(frozen=True)
class Delivery:
    """One poll's result, to be applied in this order: revoked, assigned, records, passed.

    A delivery that assigns a partition holds no record of it, so the caller can `seek` first.
    An assigned partition comes with the group's committed position, or None, and is read from
    there, or from its earliest record. Offsets of a partition only rise until it is revoked.

    `passed` gives a partition's next offset where that is further on than its records show. A
    transaction's marker and its aborted records take up offsets, but are never delivered.
    """

    revoked: frozenset[int] = frozenset()
    assigned: Mapping[int, Position | None] = field(default_factory=dict)
    records: Sequence[Record] = ()
    passed: Mapping[int, int] = field(default_factory=dict)


class Reader(ABC):
    """Reads a topic outside any group."""

    @abstractmethod
    def poll(self, timeout: float) -> Sequence[Record]:
        """A bounded batch; waits up to `timeout` seconds only while there is nothing."""

    def passed(self) -> Mapping[int, int]:
        """As in a `Delivery`, for the last poll."""
        return {}

    def held_at(self) -> Mapping[int, int]:
        """For some partitions, an offset that cannot be read until a transaction has ended."""
        return {}

    @abstractmethod
    def close(self) -> None: ...


class Subscription(ABC):
    """One member of a group that shares out a topic's partitions. It never commits by itself."""

    @abstractmethod
    def poll(self, timeout: float) -> Delivery:
        """A bounded batch; waits up to `timeout` seconds only while there is nothing."""

    @abstractmethod
    def seek(self, partition: int, offset: int) -> None:
        """An offset that the topic no longer holds reads from the earliest record."""

    @abstractmethod
    def commit(self, positions: Mapping[int, Position]) -> bool:
        """False if the group is rebalancing or has moved on without this member."""

    @abstractmethod
    def close(self) -> None:
        """Leave the group, so that the others take over at once. Never raises."""


class Transport(ABC):
    """A connection to a broker. `connect` makes one, and a `with` block closes it.

    Every call raises only BrokerUnavailable or BrokerRefusal, and may be made again after.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import connect
    >>> with TemporaryDirectory() as folder, connect(Settings(broker=f"{folder}/log.db")) as log:
    ...     topics = Topics.of(Settings(name="tickets"))
    ...     log.ensure_topics(topics.specs())
    ...     log.publish([Outgoing(topics.labels, b'{"id": "a", "labels": ["bug"]}')])
    ...     log.end_offsets(topics.labels)
    [0]
    {0: 1}
    """

    @abstractmethod
    def ensure_topics(self, specs: Sequence[TopicSpec]) -> None:
        """Create the missing ones. Refuse a journal that exists with unsafe settings."""

    def review_topic(self, spec: TopicSpec) -> list[str]:
        """What `ensure_topics` would warn of. It refuses as that would, and creates nothing."""
        return []

    def operations(self, resource: Resource) -> set[str] | None:
        """What this login may do with it, as ACLs name that. None if the broker does not say."""
        return None

    @abstractmethod
    def partitions(self, topic: str) -> list[int]:
        """Empty for a topic that does not exist. Asking never creates one."""

    def topic_id(self, topic: str) -> str:
        """Differs after the topic is deleted and created again. Empty if the broker has none."""
        return ""

    @abstractmethod
    def max_record_bytes(self, topic: str) -> int:
        """The largest key plus value that `publish` is sure to get into the topic."""

    @abstractmethod
    def publish(self, records: Sequence[Outgoing]) -> list[int]:
        """Write in order, wait until all are acknowledged, and return their offsets.

        A record over `max_record_bytes` is refused before anything is sent.
        """

    @abstractmethod
    def start_offsets(self, topic: str) -> dict[int, int]: ...

    @abstractmethod
    def end_offsets(self, topic: str) -> dict[int, int]:
        """Past every record that was acknowledged before this call."""

    @abstractmethod
    def committed(self, group: str, topic: str) -> dict[int, Position]: ...

    @abstractmethod
    def reader(self, topic: str, offsets: Mapping[int, int]) -> Reader:
        """Read these partitions from these offsets. Polling a lost offset is a BrokerRefusal."""

    @abstractmethod
    def subscribe(self, group: str, topic: str) -> Subscription: ...

    def trim(self, topic: str, age: float, keep: Mapping[int, int] | None = None) -> int:
        """Delete records older than `age` seconds that no group has yet to read, and count them.

        `keep` gives, for some partitions, the offset from which records stay even so.
        One call does a bounded amount. A broker with retention of its own does nothing.
        """
        return 0

    def delete_before(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Delete the records before these offsets, whoever has yet to read them."""
        raise BrokerRefusal(f"this broker cannot delete records of topic {topic}")

    def retention(self, topic: str) -> Retention | None:
        """None if the broker deletes nothing by itself."""
        return None

    @property
    def can_rewrite(self) -> bool:
        """Whether it has `rewrite` and `shred`."""
        return False

    def rewrite(self, records: Sequence[Record]) -> None:
        """Give the records at these places these keys and values."""
        raise BrokerRefusal("this broker cannot rewrite records")

    def shred(self) -> None:
        """Leave no byte of what was deleted or rewritten."""
        raise BrokerRefusal("this broker frees deleted records in its own time")

    @abstractmethod
    def close(self) -> None: ...

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Oversized(bytes):
    """The start of the value of a record that expands to `size` bytes, which is too many."""

    size: int


def size_of(record: Record | Outgoing) -> int:
    if isinstance(record.value, Oversized):
        return record.value.size
    return len(record.key or b"") + len(record.value or b"")


def poll_bytes(record: Record) -> int:
    """What it counts for in a poll. A number takes four times its bytes once JSON is parsed."""
    is_arrow = record.value is not None and record.value.startswith(ARROW_STARTS)
    return size_of(record) // 4 if is_arrow else size_of(record)


def check_size(record: Outgoing, limit: int) -> None:
    if (size := size_of(record)) > limit:
        raise BrokerRefusal(
            f"a record of {size:,} bytes is over the limit of {limit:,} for topic {record.topic}"
        )


def publish_in_batches(transport: Transport, records: Iterable[Outgoing]) -> None:
    batch, room = list[Outgoing](), MAX_POLL_BYTES
    for record in records:
        batch.append(record)
        room -= size_of(record)
        if room <= 0 or len(batch) == MAX_POLL_RECORDS:
            transport.publish(batch)
            batch, room = [], MAX_POLL_BYTES
    if batch:
        transport.publish(batch)


class Partitioner:
    def __init__(self, hash_key: Callable[[bytes], int]) -> None:
        self._hash_key = hash_key
        # Starting apart, so that many short-lived senders do not all fill partition 0.
        self._turns: dict[str, Iterator[int]] = defaultdict(lambda: itertools.count(os.getpid()))

    def choose(self, record: Outgoing, partitions: int) -> int:
        if partitions == 0:
            raise BrokerRefusal(f"topic {record.topic} does not exist")
        if record.partition is not None:
            if not 0 <= record.partition < partitions:
                raise BrokerRefusal(f"topic {record.topic} has no partition {record.partition}")
            return record.partition
        if partitions == 1:
            return 0
        if record.key is not None:
            return self._hash_key(record.key) % partitions
        return next(self._turns[record.topic]) % partitions
