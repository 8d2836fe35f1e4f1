"""Topics and consumer groups in memory, with Kafka's semantics."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import Record
from simulation.evidence import Written

MESSAGE_BYTES = 14_000  # every topic's limit; small, so that an oversized record is cheap
SESSION = 600  # all times are in milliseconds


class Stored(NamedTuple):
    record: Record
    appended: int  # by the broker's clock, whichever clock stamped the record


@dataclass
class Partition:
    log: list[Stored] = field(default_factory=list)
    start: int = 0  # retention has deleted what is before it, though the checker still sees it
    done: int = 0  # the furthest that its group has ever committed


class Broker:
    def __init__(self, rng, trace, name="life"):
        self.rng, self._trace, self._name = rng, trace, name
        self.now = 1_700_000_000_000  # the true time, which nobody in the simulation can read
        self.skew = 0
        self.calm = False
        self.topics: dict[str, list[Partition]] = {}
        self.deleted: dict[str, list[list[Partition]]] = defaultdict(list)  # oldest first
        self.groups: dict[str, Group] = {}
        self.missed = defaultdict(set)  # topic: (life, partition, offset)
        self.happened = Counter()
        self.writes = 0
        self.latest_stamp = 0
        self._append_time = {}
        self._in_flight = []

    def note(self, event, detail=""):
        self.happened[event] += 1
        self.trace(event, detail)

    def note_missed(self, topic, positions):
        """The records that retention took while a former member of the group slept."""
        for number, partition in enumerate(self.topics[topic]):
            gone = range(positions.get(number, partition.start), partition.start)
            self.missed[topic] |= {(self.life(topic), number, offset) for offset in gone}

    def trace(self, *parts):
        if self._trace:
            self._trace(" ".join([f"{self.now % 1_000_000:>7}", *map(str, parts)]))

    def chance(self, probability):
        return not self.calm and self.rng.random() < probability

    def create(self, spec: TopicSpec):
        if spec.name not in self.topics:
            self.topics[spec.name] = [Partition() for _ in range(spec.partitions)]
            self._append_time[spec.name] = spec.append_time

    def recreate(self, topic, partitions):
        """Running members keep their positions. Kafka forgets the commits, the embedded log not."""
        self.deleted[topic].append(old := self.topics[topic])
        self.topics[topic] = [Partition() for _ in range(partitions)]
        if group := self.groups.get(topic):
            if self.chance(0.5):
                group.committed = {}
            if partitions != len(old):
                group.rebalance()

    def life(self, topic):
        """How often the topic has been created again."""
        return len(self.deleted[topic])

    def topic_id(self, topic):
        return f"{self._name}-{self.life(topic):03}"

    def holds(self, topic, number, offset):
        held = self.topics[topic]
        return number < len(held) and held[number].start <= offset <= len(held[number].log)

    def add_partition(self, topic):
        self.topics[topic].append(Partition())
        self.group(topic).rebalance()

    def group(self, topic):
        """Each topic has one group."""
        if topic not in self.groups:
            self.groups[topic] = Group(self, topic)
        return self.groups[topic]

    def append(self, outgoing, producer_time=0):
        topic, value, key, number = outgoing
        if number is None:
            number = self.rng.randrange(len(self.topics[topic]))
        log, clock = self.topics[topic][number].log, self.now + self.skew
        stamp = clock if self._append_time[topic] else producer_time
        record = Record(topic, number, len(log), stamp, key, value)
        log.append(Stored(record, clock))
        self.writes += 1
        self.latest_stamp = max(self.latest_stamp, clock)
        if self._trace:
            self.trace(f"  {topic}[{number}]@{record.offset} t={stamp} {(value or b'')[:300]!r}")
        return record

    def append_later(self, records, producer_time):
        """A request that is still on its way, whatever has become of its sender."""
        self._in_flight.append((self.now + self.rng.randrange(4000), records, producer_time))

    def is_on_its_way(self, text):
        return any(text in (each.value or b"") for flight in self._in_flight for each in flight[1])

    def read(self, topic, number, offset, most=None):
        log = self.topics[topic][number].log
        return [each.record for each in log[offset : None if most is None else offset + most]]

    def written(self, topic):
        """Every record that it has ever held."""
        return [
            Written(record.partition, record.offset, appended, record.value)
            for life in [*self.deleted[topic], self.topics[topic]]
            for partition in life
            for record, appended in partition.log
        ]

    def advance(self, milliseconds):
        self.now += milliseconds
        for flight in [each for each in self._in_flight if self.calm or each[0] <= self.now]:
            self._in_flight.remove(flight)
            for outgoing in flight[1]:
                self.append(outgoing, flight[2])
        for group in self.groups.values():
            group.evict_the_silent()


class Group:
    """The eager protocol: everyone gives up everything, and the last to join ends the rebalance."""

    def __init__(self, broker, topic):
        self._broker, self._topic = broker, topic
        self.members = []
        self.generation = 0
        self.assignment = {}
        self.committed = {}
        self.rebalancing = False
        self._joined = set()

    def rebalance(self):
        self.rebalancing = True

    def join(self, member):
        if member not in self.members:
            self.members.append(member)
        self.rebalancing = True
        self._joined.add(member)
        self._assign_if_all_joined()

    def leave(self, member):
        if member in self.members:
            self.members.remove(member)
            self.assignment.pop(member, None)
            self.rebalancing = True
            self._assign_if_all_joined()

    def evict_the_silent(self):
        for member in list(self.members):
            silent_since = member.process.silent_since
            if silent_since is not None and self._broker.now - silent_since > SESSION:
                self._broker.note("eviction", f"of {member.process.name} from {self._topic}")
                self.leave(member)

    def expire_offsets(self):
        """Kafka does so only to a group that has been empty."""
        self.members, self.assignment, self.committed, self.rebalancing = [], {}, {}, True

    def commit(self, positions):
        self.committed.update(positions)
        offsets = self.offsets()
        for number, held in enumerate(self._broker.topics[self._topic]):
            held.done = max(held.done, offsets[number])

    def offsets(self):
        """Those that were committed for the present topic, and not for a deleted one."""
        mark = self._broker.topic_id(self._topic) if self._broker.life(self._topic) else ""
        here = {number: at.offset for number, at in self.committed.items() if mark in at.metadata}
        return defaultdict(int, here)

    def is_done(self):
        ends = [len(partition.log) for partition in self._broker.topics[self._topic]]
        offsets = self.offsets()
        is_whole = all(member.process.silent_since is None for member in self.members)
        is_read = all(offsets[n] == end for n, end in enumerate(ends))
        return not self.rebalancing and is_whole and is_read

    def _assign_if_all_joined(self):
        if self.members and self._joined.issuperset(self.members):
            numbers = list(range(len(self._broker.topics[self._topic])))
            order = self._broker.rng.sample(self.members, len(self.members))
            self.assignment = {each: numbers[n :: len(order)] for n, each in enumerate(order)}
            self.generation += 1
            self.rebalancing, self._joined = False, set()
