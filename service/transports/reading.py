"""Reading a topic that changes meanwhile: it grows, loses old records, or is created anew."""

import logging
import time
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing

from askwise.service.timer import Timer
from askwise.service.transports.base import (
    BrokerRefusal,
    BrokerUnavailable,
    Delivery,
    Position,
    Reader,
    Record,
    Subscription,
    Transport,
)

_PATIENCE = 20.0  # seconds without progress, while records are known to be there
log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_POLLS_WORTH_WAITING = 64
LOOK_SECONDS = 2.0  # between two looks at a topic that seems unchanged


def scan(
    transport: Transport, topic: str, since: Mapping[int, int] | None = None
) -> Generator[Record, None, None]:
    """From the earliest records that are left, or from the offsets in `since`."""
    with closing(Tail(transport, topic, since)) as tail:
        yield from tail.read()


class Tail:
    """Reads a topic to its present end, again and again, also after a failure."""

    def __init__(
        self, transport: Transport, topic: str, since: Mapping[int, int] | None = None
    ) -> None:
        self._transport, self._topic, self._offsets = transport, topic, dict(since or {})
        self._reader: Reader | None = None

    def read(self) -> Generator[Record, None, None]:
        """It ends where a transaction is still open, since no worker can read beyond that."""
        ends = self._transport.end_offsets(self._topic)
        if self._reader is None or ends.keys() != self._offsets.keys():
            self.close()
            starts = self._transport.start_offsets(self._topic)
            self._offsets = {p: max(starts.get(p, 0), self._offsets.get(p, 0)) for p in ends}
        try:
            yield from self._read_to(ends)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    def _read_to(self, ends: dict[int, int]) -> Generator[Record, None, None]:
        offsets, patience = self._offsets, Timer(_PATIENCE).start()
        while behind := [partition for partition in ends if offsets[partition] < ends[partition]]:
            reader = self._reader = self._reader or self._transport.reader(self._topic, {**offsets})
            records = reader.poll(0.2)
            yield from records
            if reached := {r.partition: r.offset + 1 for r in records} | dict(reader.passed()):
                offsets |= reached
                patience.start()
            elif not patience.is_running:
                place = f"partition {min(behind)} at offset {offsets[min(behind)]}"
                cause = f"cannot be read: nothing came of {place}"
                raise BrokerUnavailable(f"topic {self._topic} {cause}")
            else:
                ends |= {p: min(ends[p], held) for p, held in reader.held_at().items()}


class Rereading:
    """It goes a poll at a time, so that the caller's other work goes on meanwhile."""

    def __init__(self, transport: Transport, topic: str, check_topic: Callable[[], None]) -> None:
        """`check_topic` raises if the topic has been created anew."""
        self._transport, self._topic, self._check_topic = transport, topic, check_topic
        self._left: dict[int, range] = {}  # the offsets that are still to be read
        self._reader: Reader | None = None
        self._polls = 0

    def __bool__(self) -> bool:
        return bool(self._left)

    @property
    def left(self) -> Mapping[int, range]:
        return self._left

    def is_worth_waiting_for(self) -> bool:
        """Until it ends, the sample leans to the backlog's beginning."""
        return bool(self._left) and self._polls < _POLLS_WORTH_WAITING

    def add(self, offsets: Mapping[int, range]) -> None:
        if offsets:
            self.close()
            self._left, self._polls = self._left | dict(offsets), 0

    def drop_partitions(self, partitions: Collection[int]) -> None:
        if any(partition in partitions for partition in self._left):
            self.close()
            self._left = {p: left for p, left in self._left.items() if p not in partitions}

    def poll(self) -> list[Record]:
        if self._reader is None:
            self._pass_over_deleted()
            if not self._left:
                return []
        self._polls += 1
        try:
            if self._reader is None:
                starts = {partition: left.start for partition, left in self._left.items()}
                self._reader = self._transport.reader(self._topic, starts)
            polled = self._reader.poll(_POLL_SECONDS)
        except BrokerRefusal:  # retention may overtake the reader
            self.close()
            if not self._pass_over_deleted():
                raise
            return []
        records = [each for each in polled if each.offset in self._left.get(each.partition, ())]
        reached = {record.partition: record.offset + 1 for record in polled}
        self._advance(reached | dict(self._reader.passed()))
        return records

    def put_back(self, records: Sequence[Record]) -> None:
        """Those of the last poll, which then does not count."""
        self.close()
        self._polls -= 1
        for record in reversed(records):
            left = self._left.get(record.partition)
            self._left[record.partition] = range(
                record.offset, left.stop if left else record.offset + 1
            )

    def close(self) -> None:
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def _pass_over_deleted(self) -> bool:
        """Whether any were deleted."""
        starts, ends = (
            self._transport.start_offsets(self._topic),
            self._transport.end_offsets(self._topic),
        )
        self._check_topic()
        gone = {p: starts[p] for p, left in self._left.items() if starts.get(p, 0) > left.start}
        # On a broker that gives no ids, only this shows a topic that was made anew.
        gone |= {p: left.stop for p, left in self._left.items() if ends.get(p, 0) < left.stop}
        if gone:
            log.info("some waiting instances have left partitions %s", sorted(gone))
        self._advance(gone)
        return bool(gone)

    def _advance(self, offsets: Mapping[int, int]) -> None:
        left = {p: range(offsets.get(p, r.start), r.stop) for p, r in self._left.items()}
        self._left = {partition: offsets for partition, offsets in left.items() if offsets}
        if not self._left:
            self.close()


class TopicRecreated(BrokerUnavailable):
    """Close the subscription, forget its offsets, and make another."""


def is_another_topic(noted_id: str, topic_id: str) -> bool:
    """An earlier release notes no id, and an old broker gives none."""
    return bool(noted_id and topic_id) and noted_id != topic_id


class PinnedSubscription(Subscription):
    """Delivers only records of the topic whose id is `topic_id`. Note that id with each commit."""

    def __init__(
        self,
        transport: Transport,
        group: str,
        topic: str,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._transport, self._topic, self._looks = transport, topic, Timer(LOOK_SECONDS, clock)
        self.topic_id = transport.topic_id(topic)
        self._subscription = transport.subscribe(group, topic)
        self._unchecked: Delivery | None = None  # kept for the next poll if the check fails

    def poll(self, timeout: float) -> Delivery:
        delivery = self._unchecked = self._unchecked or self._subscription.poll(timeout)
        # Also when idle: a new topic that is just as long as the old one delivers nothing.
        if self._looks.is_due() or delivery.records or delivery.assigned or delivery.passed:
            self.check()
        self._unchecked = None
        return delivery

    def check(self) -> None:
        """No id comes back, so whatever was read before a check that passes is of this topic."""
        if self._transport.topic_id(self._topic) != self.topic_id:
            raise TopicRecreated(
                f"topic {self._topic} was deleted, so the new one will be read from its beginning"
            )

    def seek(self, partition: int, offset: int) -> None:
        self._subscription.seek(partition, offset)

    def commit(self, positions: Mapping[int, Position]) -> bool:
        return self._subscription.commit(positions)

    def close(self) -> None:
        self._subscription.close()
