"""Crashes at chosen points, and the rules that make them harmless."""

import time

import pytest

from askwise.service.core.state.entries import encode_entry
from askwise.service.transports.base import BrokerUnavailable, Position
from support.journal import asked
from support.stream import rows


class Failing:
    """A transport whose writes to one topic fail, before or after they take effect."""

    def __init__(self, transport, topic, after):
        self._transport, self._topic, self._after, self.armed = transport, topic, after, False

    def __getattr__(self, name):
        return getattr(self._transport, name)

    def publish(self, records):
        if not (self.armed and any(record.topic == self._topic for record in records)):
            return self._transport.publish(records)
        if self._after:
            self._transport.publish(records)
        raise BrokerUnavailable("the connection broke")


def crash(stream, topic, after):
    failing = Failing(stream.transport, getattr(stream.topics, topic), after)
    worker = stream.worker(transport=failing)
    failing.armed = True
    return worker


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("topic", ["predictions", "journal", "queries"])
def test_a_crash_at_any_write_loses_nothing_and_overspends_nothing(stream, topic, after):
    worker = crash(stream, topic, after)
    stream.send(rows(0, 100))
    with pytest.raises(BrokerUnavailable):
        stream.drain(worker)
    worker.close()
    successor = stream.worker()
    stream.drain(successor)
    assert {row["id"] for row in stream.predictions()} == {row["id"] for row in rows(0, 100)}
    assert {query["id"] for query in stream.queries()} == set(successor.ledger.queries.first)
    assert stream.status().items() >= {"seen": 100, "asked": 10}.items()


@pytest.mark.parametrize("after", [False, True])
def test_an_answer_is_learned_once_across_a_crash(stream, after):
    worker = crash(stream, "journal", after)
    stream.answer(*({"instance": row, "labels": []} for row in rows(0, 5)))
    with pytest.raises(BrokerUnavailable):
        stream.drain(worker)
    worker.close()
    successor = stream.worker()
    stream.drain(successor)
    assert (successor.trained.version, stream.dead_letters()) == (5, [])


def test_rule_2_a_successor_carries_on_from_the_commit(each_stream):
    stream, worker = each_stream, each_stream.worker()
    stream.send(rows(0, 105))
    stream.drain(worker)
    stream.send(rows(105, 109))
    stream.drain(worker)
    worker.close()
    stream.send(rows(109, 110))
    stream.drain(stream.worker())
    assert (len(stream.queries()), len(stream.predictions())) == (11, 110)


@pytest.mark.parametrize("restart", [False, True])
def test_rule_3_a_correction_wins_though_the_brokers_clock_stepped_back(
    stream, monkeypatch, restart
):
    worker = stream.worker()
    stream.answer({"instance": rows(0, 1)[0], "labels": ["bug"]})
    stream.drain(worker)
    if restart:
        worker.close()
        worker = stream.worker()
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda real=time.time_ns: real() - 5 * 10**9)
        stream.answer({"id": "r0", "labels": ["billing"]})
    stream.drain(worker)
    lessons = worker.trained.lessons
    assert lessons.targets(lessons.current()).tolist() == [[0, 1]]


def test_rule_4_an_answer_is_not_unknown_because_the_fold_is_behind(stream, monkeypatch):
    worker = stream.worker()
    stream.send([])
    stream.drain(worker)
    monkeypatch.setattr(worker._journal, "follow", lambda: None)
    stream.put(stream.topics.journal, encode_entry(asked("theirs", partition=9)))
    stream.answer({"id": "theirs", "labels": ["bug"]})
    stream.drain(worker)
    assert (worker.trained.version, stream.dead_letters()) == (1, [])


def test_rule_4_a_width_is_not_guessed_because_the_fold_is_behind(stream, monkeypatch):
    worker = stream.worker()
    stream.send([])
    stream.drain(worker)
    monkeypatch.setattr(worker._journal, "follow", lambda: None)
    stream.put(stream.topics.journal, encode_entry(asked("theirs", partition=9, width=3)))
    stream.send([{"id": "narrow", "features": [1]}, *rows(0, 1)])
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == ["r0"]
    assert [letter["id"] for letter in stream.dead_letters()] == ["narrow"]


def test_rule_7_an_idle_owner_publishes_a_stale_workers_query(each_stream):
    stream = each_stream
    worker, other = stream.worker(partitions=2), stream.worker(partitions=2)
    stream.send(rows(0, 5))
    while (len(worker.partitions), len(other.partitions)) != (1, 1):
        stream.drain(worker, other)
    (own,) = worker.partitions
    owners = [("mine", own), ("not mine", 1 - own)]
    entries = [asked(id_, 10, partition=partition, width=3) for id_, partition in owners]
    stream.put(stream.topics.journal, *map(encode_entry, entries))
    while len(worker.ledger.queries.first) < 2:
        worker.step(0.02)
    worker.step(0)
    assert [query["id"] for query in stream.queries()] == ["mine"]


def test_rule_7_a_revoked_partition_leaves_nothing_behind(stream):
    first = stream.worker(partitions=2, budget="0")
    for partition in (0, 1):
        stream.send(rows(10 * partition, 10 * partition + 10), partition=partition)
    stream.drain(first)
    second = stream.worker(budget="0")
    while len(second.partitions) < 1:
        first.step(0.01)
        second.step(0.01)
    [kept] = first.partitions.progress()
    assert set(first.proposer.candidates.recent.partitions) == {kept}


def serve_100_and_lose_the_offsets(stream, monkeypatch):
    worker = stream.worker()
    stream.send(rows(0, 100))
    stream.drain(worker)
    worker.close()
    monkeypatch.setattr(type(stream.topics), "group", lambda _, role: f"forgotten.{role}")


def test_rule_8_the_count_resumes_from_the_journal_when_offsets_are_gone(stream, monkeypatch):
    serve_100_and_lose_the_offsets(stream, monkeypatch)
    stream.send(rows(100, 150))
    stream.drain(stream.worker())
    assert stream.status().items() >= {"seen": 150, "asked": 15}.items()
    assert len(stream.predictions()) == 150


def test_rule_8_an_idle_partitions_lost_offset_is_committed_again(stream, monkeypatch):
    serve_100_and_lose_the_offsets(stream, monkeypatch)
    successor = stream.worker()
    while not len(successor.partitions):
        successor.step(0.01)
    committed = stream.transport.committed("forgotten.workers", stream.topics.instances)
    assert [position.offset for position in committed.values()] == [1]


def test_offsets_that_an_operator_reset_keep_the_count(stream):
    worker = stream.worker()
    stream.send(rows(0, 100), rows(100, 150))
    stream.drain(worker)
    worker._instances.commit({0: Position(1)})
    worker.close()
    stream.drain(stream.worker())
    assert stream.status().items() >= {"seen": 200, "asked": 20}.items()
