"""One process's connection to the broker in memory. Any call can stall, fail or be its last."""

from functools import wraps

from askwise.service.transports.base import (
    BrokerRefusal,
    BrokerUnavailable,
    Delivery,
    Reader,
    Subscription,
    Transport,
    check_size,
    size_of,
)
from simulation.broker import MESSAGE_BYTES


def io(method):
    """The process can be stopped, or get an error, before the call takes effect and after."""

    @wraps(method)
    def call(self, *arguments):
        self.process.interrupt("before", method.__qualname__)
        result = method(self, *arguments)
        self.process.interrupt("after", method.__qualname__)
        return result

    return call


class MemoryTransport(Transport):
    def __init__(self, broker, process):
        self._broker, self.process = broker, process
        self._poisoned = False
        self._lives = {}

    @io
    def ensure_topics(self, specs):
        for spec in specs:
            self._broker.create(spec)

    @io
    def partitions(self, topic):
        return list(range(len(self._held(topic))))

    @io
    def topic_id(self, topic):
        return self._broker.topic_id(topic)

    def max_record_bytes(self, topic):
        return MESSAGE_BYTES

    @io
    def publish(self, records):
        for record in records:
            check_size(record, self.max_record_bytes(record.topic))
        # Once the broker has found a record too large, an idempotent producer is out of sequence.
        self._poisoned |= any(size_of(record) > MESSAGE_BYTES for record in records)
        if self._poisoned:
            raise BrokerUnavailable("out of order sequence number")
        broker, stamp = self._broker, round(1000 * self.process.clock())
        if broker.chance(self.process.error_rate * 4):
            broker.note("write cut short", self.process.name)
            cut = broker.rng.randrange(len(records))
            for record in records[:cut]:
                broker.append(record, stamp)
            if self.process.writes_late and broker.chance(0.5):
                broker.append_later(records[cut:], stamp)
            raise BrokerUnavailable("the request timed out")
        if self.process.writes_late and broker.chance(0.08):
            broker.note("repeated write", self.process.name)
            broker.append_later(records, stamp)
        return [broker.append(record, stamp).offset for record in records]

    @io
    def start_offsets(self, topic):
        return {number: each.start for number, each in enumerate(self._held(topic))}

    @io
    def end_offsets(self, topic):
        self._lives[topic] = self._broker.life(topic)
        return {number: len(each.log) for number, each in enumerate(self._held(topic))}

    @io
    def committed(self, group, topic):
        return dict(self._broker.group(topic).committed)

    @io
    def delete_before(self, topic, offsets):
        self._broker.note("compacted journal", offsets)
        for number, offset in offsets.items():
            held = self._broker.topics[topic][number]
            held.start = max(held.start, offset)

    def reader(self, topic, offsets):
        return MemoryReader(self._broker, self.process, topic, offsets, self._lives.get(topic, 0))

    def subscribe(self, group, topic):
        return MemorySubscription(self._broker, self.process, topic)

    def close(self):
        pass

    def _held(self, topic):
        return self._broker.topics.get(topic, ())


def fetch(broker, topic, positions):
    """What a poll finds; outside the calm, any partition may lag or come in pieces."""
    records = []
    for number, offset in positions.items():
        if number >= len(broker.topics[topic]):
            continue
        if not broker.holds(topic, number, offset):
            offset = positions[number] = broker.topics[topic][number].start
        if offset == len(broker.topics[topic][number].log):
            continue
        most = broker.rng.randrange(3) if broker.chance(0.4) else None
        found = broker.read(topic, number, offset, most)
        positions[number] += len(found)
        records = found + records if broker.chance(0.5) else records + found
    return records


class MemoryReader(Reader):
    def __init__(self, broker, process, topic, offsets, life):
        self._broker, self.process = broker, process
        self._topic, self._positions = topic, dict(offsets)
        self._life = life  # of the topic, when its offsets were last asked for

    @io
    def poll(self, timeout):
        broker, topic = self._broker, self._topic
        for number, offset in self._positions.items():
            if not broker.holds(topic, number, offset):
                raise BrokerRefusal(f"topic {topic} does not hold offset {offset}")
        records = fetch(broker, topic, self._positions)
        self.process.read_to[topic] = self._positions
        if not records and broker.life(topic) != self._life:
            raise BrokerUnavailable("the records that it waits for are gone")
        return records

    def close(self):
        pass


class MemorySubscription(Subscription):
    def __init__(self, broker, process, topic):
        self._broker, self.process, self._topic = broker, process, topic
        self._group = broker.group(topic)
        self._generation = None
        self._positions = {}

    @io
    def poll(self, timeout):
        group, current = self._group, self._is_current() and not self._group.rebalancing
        # A member hears of a rebalance or its eviction late, and meanwhile reads on.
        if current or (self._positions and self._broker.chance(0.4)):
            if not self._is_current():
                self._broker.note_missed(self._topic, self._positions)
            records = fetch(self._broker, self._topic, self._positions)
            if records and not self._is_current():
                self._broker.note("stale read", self.process.name)
            return Delivery(records=records)
        if self._positions:
            revoked, self._positions = frozenset(self._positions), {}
            return Delivery(revoked=revoked)
        if group.rebalancing or self not in group.assignment:
            group.join(self)
        return Delivery() if group.rebalancing else self._take_over()

    def seek(self, partition, offset):
        held = self._broker.holds(self._topic, partition, offset)
        self._positions[partition] = offset if held else 0

    @io
    def commit(self, positions):
        if not (self._is_current() and positions.keys() <= self._positions.keys()):
            return False
        if self._group.rebalancing and self._broker.chance(0.5):
            return False
        self._broker.trace(" ", self.process.name, "commits", self._topic, positions)
        self._group.commit(positions)
        return True

    def close(self):
        # During an outage, the request to leave may be lost as well.
        if self.process.alive and not self._broker.chance(0.2):
            self._group.leave(self)
        self.process = _Gone(self.process.name, self._broker.now)

    def reset_offset(self, partition):
        return partition.start

    def _is_current(self):
        return self in self._group.assignment and self._generation == self._group.generation

    def _take_over(self):
        self._generation = self._group.generation
        assigned = {n: self._group.committed.get(n) for n in self._group.assignment[self]}
        for number, at in assigned.items():
            held = self._broker.topics[self._topic][number]
            self.seek(number, self.reset_offset(held) if at is None else at.offset)
        self._broker.trace(" ", self.process.name, "is assigned", self._topic, assigned)
        return Delivery(assigned=assigned)


class _Gone:
    """What the group knows of a closed member that it still counts: it sends no heartbeat."""

    def __init__(self, name, now):
        self.name, self.silent_since = name, now
