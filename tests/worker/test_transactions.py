"""A transactional producer's markers and aborted records take up offsets that nobody is given."""

import json
from contextlib import closing

import pytest
from kafka import KafkaProducer

from askwise.service.oracles.call import CallOracle
from askwise.service.transports.reading import Rereading, scan
from askwise.service.view import Waiting, read_view
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Metrics
from support.stream import open_stream, rows
from support.transports import until


class Transactions:
    def __init__(self, producer, transport):
        self._producer, self._transport = producer, transport
        producer.init_transactions()

    def begin(self, topic, *values):
        self._producer.begin_transaction()
        for value in values:
            sent = self._producer.send(topic, json.dumps(value).encode(), partition=0).get(20)
        return sent.offset

    def commit(self, topic, *values):
        self._end(topic, self.begin(topic, *values), self._producer.commit_transaction)

    def abort(self, topic, *values):
        self._end(topic, self.begin(topic, *values), self._producer.abort_transaction)

    def _end(self, topic, last, end):
        end()
        until(lambda: self._transport.end_offsets(topic)[0] == last + 2)  # the marker comes later


@pytest.fixture
def stream(kafka_broker, stream_name):
    with open_stream(kafka_broker, stream_name) as opened:
        opened.transport.ensure_topics(opened.topics.specs())
        yield opened


@pytest.fixture
def transactions(kafka_broker, stream):
    options = {"bootstrap_servers": kafka_broker, "transactional_id": stream.topics.stream}
    with closing(KafkaProducer(**options)) as producer:
        yield Transactions(producer, stream.transport)


def example(number):
    return {"instance": rows(number, number + 1)[0], "labels": ["bug"]}


def lags(stream, worker):
    metrics = Metrics()
    Gauges(stream.transport, stream.topics, metrics).read(worker)
    return {each.labels["topic"]: each.value for each in metrics.lag.collect()[0].samples}


def test_lag_drains_and_aborted_records_are_neither_predicted_nor_learned(stream, transactions):
    worker, topics = stream.worker(), stream.topics
    transactions.commit(topics.instances, *rows(0, 3))
    transactions.abort(topics.instances, *rows(3, 6))
    transactions.commit(topics.labels, example(10))
    transactions.abort(topics.labels, example(11))
    stream.drain(worker)
    assert lags(stream, worker) == {"instances": 0, "labels": 0}
    assert [each["id"] for each in stream.predictions()] == ["r0", "r1", "r2"]
    assert list(worker.ledger.examples.by_id) == ["r10"]
    assert stream.status()["seen"] == 3
    (place,) = stream.transport.committed(topics.group("learners"), topics.labels).values()
    assert (
        int(place.metadata.split()[0]) == worker.ledger.examples.by_id["r10"].first_source.timestamp
    )


def test_lag_drains_where_all_was_aborted(stream, transactions):
    transactions.abort(stream.topics.instances, *rows(0, 2))
    transactions.abort(stream.topics.labels, example(2))
    worker = stream.worker()
    stream.drain(worker)
    assert lags(stream, worker) == {"instances": 0, "labels": 0}
    assert stream.status()["seen"] == 0


def test_only_committed_answers_wait_for_a_worker(stream, transactions):
    stream.worker().close()
    transactions.commit(stream.topics.labels, example(0))
    transactions.abort(stream.topics.labels, example(1))
    ledger, waiting = read_view(stream.transport, stream.settings())
    assert (list(ledger.examples.by_id), waiting) == (["r0"], Waiting(answers=1))


def test_a_scan_ends_where_a_transaction_is_open(stream, transactions):
    topic = stream.topics.labels
    transactions.commit(topic, "kept")
    transactions.begin(topic, "undecided")
    assert [record.value for record in scan(stream.transport, topic)] == [b'"kept"']


def test_a_backlog_is_read_again_to_its_end_without_aborted_records(stream, transactions):
    topic, values = stream.topics.instances, []
    transactions.abort(topic, 0)
    transactions.commit(topic, 1)
    transactions.abort(topic, 2)
    with closing(Rereading(stream.transport, topic, lambda: None)) as rereading:
        rereading.add({0: range(stream.transport.end_offsets(topic)[0])})
        until(lambda: values.extend(each.value for each in rereading.poll()) or not rereading)
    assert values == [b"1"]


def test_an_oracle_becomes_idle_after_queries_that_were_copied_in_transactions(
    stream, transactions
):
    transactions.commit(stream.topics.queries, {"id": "a", "label_set": ["bug"]})
    transactions.abort(stream.topics.queries, {"id": "b", "label_set": ["bug"]})
    settings = stream.settings().call
    with CallOracle(stream.transport, stream.topics, lambda query: ["bug"], settings) as oracle:
        until(lambda: oracle.step(0.05) == 0 and oracle.is_idle())
    assert [answer["id"] for answer in stream.messages(stream.topics.labels)] == ["a"]
