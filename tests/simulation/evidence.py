"""What a run leaves for the checker: plain data, with nothing of askwise in it.

An instance is named after its serial, as in "i7". That is its id too, unless it was sent under
the id of an erased one.
"""

import json
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple

LABELS = ("a", "b", "c")
RENAMED = {"e": "b"}  # a label's later name, and its first
WEIGHTS = {"lead": 2.0}
RETRACTED = "temp"  # the annotator whose answers an operator takes back


def digest(id_):
    return blake2b(id_.encode(), digest_size=16, person=b"askwise id").hexdigest()


def name_of(instance):
    return f"i{instance['features'][0]:g}"


class Written(NamedTuple):
    partition: int
    offset: int
    appended: int  # by the broker's clock
    value: bytes | None


class SentInstances(NamedTuple):
    partition: int
    offset: int
    valid: list[str]  # names
    bad: list[tuple[str | None, str]]  # the id and reason of each dead letter that is due
    journal_length: int  # when it was sent
    life: int  # how often its topic had been created again
    lost: bool = False  # its topic was deleted before a worker had finished with it


class SentAnswer(NamedTuple):
    partition: int
    offset: int
    appended: int
    life: int
    serial: int | None  # an instance's first feature, by which a model's lessons name it
    annotator: str | None
    said: list[str] | dict[str, bool]  # the labels that apply, or those that were judged
    label_set: tuple[str, ...] | None  # of its query; None for an example
    fault: str | None  # the reason of the dead letter that is due
    overrules: bool = False


class Lesson(NamedTuple):
    serial: float
    targets: tuple[int | None, ...]
    replaces: int


class View(NamedTuple):
    """The state of a live worker, or of a fresh replay."""

    name: str
    budget: tuple[str, ...]
    labels: tuple[str, ...]
    pending: dict[str, int | None]  # when each expires
    accepted: dict[str, int]  # each query's offset in the journal
    taught: tuple[Lesson, ...]
    probabilities: list[float]  # for the same few instances
    candidates: frozenset[str]  # the names of those that it could still ask for
    spent: frozenset[int]  # the offsets of the queries for erased instances


class Moment(NamedTuple):
    """How much had been written and sent."""

    journal: int
    instances: int
    answers: int
    predictions: list[Written]
    dead_letters: list[Written]
    life: int  # of the instances topic
    starts: list[int]  # of its partitions


class BackedUp(NamedTuple):
    began: Moment
    ended: Moment
    read: int  # the journal's records before this offset
    clients: object  # as they were when it began


@dataclass
class Evidence:
    budget: tuple[str, ...]  # the last that the operator set
    labels: tuple[str, ...] = LABELS  # likewise
    query_ttl_changed: bool = False
    result_wait: float | None = None  # None if the stream has no results
    has_agreement: bool = False
    calm_at: int = 0  # by the broker's clock
    instances: list[SentInstances] = field(default_factory=list)
    answers: list[SentAnswer] = field(default_factory=list)
    topics: dict[str, list[Written]] = field(default_factory=dict)
    starts: list[int] = field(default_factory=list)  # of the instances topic's partitions
    life: int = 0  # of the instances topic
    missed: set[tuple[int, int, int]] = field(default_factory=set)  # see `Broker.note_missed`
    queries_left: list[Written] = field(default_factory=list)  # what an oracle could still read
    erased: set[str] = field(default_factory=set)  # names
    reused: dict[str, str] = field(default_factory=dict)  # the erased id that each name has
    # A worker's candidates, one round after it had read the journal up to an offset.
    after_erasures: list[tuple[int, frozenset[str]]] = field(default_factory=list)
    retired: set[str] = field(default_factory=set)  # names that clients leave after a restore
    unsure: set[str] = field(default_factory=set)  # names that were answered during a backup
    seen: int = 0  # by the workers' last commits
    journal_start: int = 0
    views: list[View] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    settled: bool = False
    ran_past_future_format: list[str] = field(default_factory=list)

    def id_of(self, name):
        return self.reused.get(name, name)

    def asked(self, offsets):
        """The names of the instances in the journal's queries at these offsets."""
        return {name_of(entry["instance"]) for at, _, entry in self.entries if at in offsets}

    @cached_property
    def entries(self):
        """All that were ever written, since a compaction must change nothing."""
        return [each for each in self.records if "dump" not in each[2]]

    @cached_property
    def records(self):
        """The journal's JSON records, each with its offset and the broker's latest time so far."""
        now, entries = 0, []
        for written in self.topics["journal"]:
            now = max(now, written.appended)
            try:
                entries.append((written.offset, now, json.loads(written.value or b"")))
            except ValueError:
                continue
        return entries
