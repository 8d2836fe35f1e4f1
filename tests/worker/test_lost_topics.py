"""Topics that are deleted and created again, and queries that age out of theirs."""

import json
from contextlib import closing, suppress

import pytest

from askwise.service.operations.configure import reconfigure
from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import key_of
from askwise.service.storage.journal import Journal
from askwise.service.transports import connect, reading
from askwise.service.transports.base import BrokerUnavailable
from askwise.service.transports.reading import scan
from askwise.service.view import read_view
from support.accidents import age_out, recreate
from support.stream import open_stream, rows, truth
from support.transports import until


@pytest.fixture(autouse=True)
def look_in_every_round(monkeypatch):
    monkeypatch.setattr(reading, "LOOK_SECONDS", 0)


@pytest.fixture
def stream(each_stream):
    each_stream.transport.ensure_topics(each_stream.topics.specs()[2:])
    if not each_stream.transport.topic_id(each_stream.topics.queries):
        pytest.skip("this broker gives topics no ids")
    return each_stream


@pytest.fixture
def client(broker, stream_name):
    """A connection that has never met the deleted topic."""
    return lambda: open_stream(broker, stream_name)


class Serving:
    """Makes a new worker after an error, as `askwise serve` does."""

    def __init__(self, stream, **flags):
        self._stream, self._flags, self.worker = stream, flags, None

    def until(self, condition):
        until(lambda: self._step() and condition(self.worker), seconds=90)

    def stop(self):
        if self.worker:
            self.worker.close()
        self.worker = None

    def _step(self):
        try:
            self.worker = self.worker or self._stream.worker(**self._flags)
            self.worker.step(0.02)
        except BrokerUnavailable:
            self.stop()
        return self.worker


def seen(worker):
    return worker.ledger.seen(worker.partitions.progress())


def examples(start, stop):
    return [{"instance": row, "labels": truth(row)} for row in rows(start, stop)]


def ids(messages):
    return sorted(message["id"] for message in messages)


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize("length", [10, 40, 100])
def test_rule_12_recreated_topics_are_read_from_their_beginning(
    stream, broker, client, running, length
):
    serving = Serving(stream)
    serving.until(lambda worker: worker)
    stream.send(*rows(0, 40))
    stream.answer(*examples(1000, 1040))
    stream.drain(serving.worker)
    if not running:
        serving.stop()
    recreate(broker, stream.topics.instances)
    recreate(broker, stream.topics.labels)
    with client() as new:
        new.send(*rows(40, 40 + length))
        new.answer(*examples(2000, 2000 + length))
        assert read_view(new.transport, new.settings())[1].answers == length
    total = 40 + length
    serving.until(lambda worker: min(seen(worker), worker.ledger.examples.version) >= total)
    stream.drain(serving.worker)
    serving.stop()
    serving.until(lambda worker: len(worker.partitions))
    stream.drain(serving.worker)
    assert ids(stream.predictions()) == ids(rows(0, total))
    assert (seen(serving.worker), serving.worker.ledger.examples.version) == (total, total)
    assert len(set(ids(stream.queries()))) == total // 10


@pytest.mark.parametrize("running", [True, False])
def test_rule_13_only_pending_queries_that_aged_out_are_published_again(stream, broker, running):
    serving = Serving(stream, max_pending=5)
    serving.until(lambda worker: worker)
    stream.send(rows(0, 50))
    stream.drain(serving.worker)
    asked = stream.queries()
    stream.answer({"id": asked[0]["id"], "labels": []})
    stream.drain(serving.worker)
    if not running:
        serving.stop()
    age_out(broker, stream.topics.queries, before=3)
    serving.until(lambda _: stream.transport.end_offsets(stream.topics.queries)[0] > 5)
    stream.drain(serving.worker)
    left = [json.loads(record.value) for record in scan(stream.transport, stream.topics.queries)]
    assert left == asked[3:] + asked[1:3]


def test_rule_13_an_oracle_gets_the_pending_queries_of_a_recreated_topic(stream, broker):
    serving, got = Serving(stream), []

    def collected(session, count):
        with suppress(BrokerUnavailable):
            got.extend(map(key_of, session.collect(0.02)))
        return len(got) >= count

    with connect(stream.settings()) as own, closing(Session(own, stream.topics, "slow")) as session:
        serving.until(lambda worker: worker)
        stream.send(rows(0, 60))
        serving.until(lambda _: collected(session, 6))
        session.publish([answer_to(key, []) for key in got[:4]])
        serving.until(lambda worker: len(worker.ledger.pending) == 2)
        recreate(broker, stream.topics.queries)
        serving.until(lambda _: collected(session, 8))
        assert got[6:] == got[4:6]
        session.publish([answer_to(key, []) for key in got[6:]])
        serving.until(lambda worker: not worker.ledger.pending)


def test_queries_from_a_partition_that_is_gone_expire_by_a_new_query_ttl(stream, broker):
    serving = Serving(stream, partitions=2)
    serving.until(lambda worker: worker)
    stream.send(rows(0, 50), partition=1)
    serving.until(lambda worker: len(worker.ledger.pending) == 5)
    recreate(broker, stream.topics.instances, partitions=1)
    with closing(Journal(stream.transport, stream.topics.journal)) as journal:
        journal.catch_up()
        reconfigure(journal, stream.settings(query_ttl=0))
    serving.stop()
    serving.until(lambda worker: worker.ledger.expired == 5)
