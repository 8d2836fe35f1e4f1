"""Batches that another client compressed, of which a few bytes may stand for very many."""

import json
import time
from contextlib import closing

import pytest
from kafka import KafkaProducer

from askwise.service.settings.topics import TopicSpec
from askwise.service.transports.base import MAX_EXPANDED_BYTES, Oversized
from askwise.service.transports.kafka import internals
from support.memory import allocating_under
from support.stream import open_stream
from support.transports import read

CODECS = ["gzip", "snappy", "lz4", "zstd"]


@pytest.fixture
def broker(kafka_broker):
    return kafka_broker


def produce(broker, topic, codec, *batches):
    """Each batch is a list of the arguments of `send`."""
    room = dict.fromkeys(["batch_size", "max_request_size"], 2 * MAX_EXPANDED_BYTES)
    waiting = {"linger_ms": 60_000, "delivery_timeout_ms": 120_000}
    with KafkaProducer(
        bootstrap_servers=broker, compression_type=codec, **room, **waiting
    ) as producer:
        for batch in batches:
            sent = [producer.send(topic, partition=0, **each) for each in batch]
            producer.flush()
            assert all(each.succeeded() for each in sent)


@pytest.mark.parametrize("codec", CODECS)
def test_records_come_as_they_were_sent_from_any_offset(transport, broker, topic, codec):
    transport.ensure_topics([TopicSpec(topic)])
    now = int(time.time() * 1000)
    pairs = [(None, b"a" * 70_000), (b"k", None), (b"", b""), (b"key", b"b" * 200)] * 2
    sent = [
        {"key": key, "value": value, "timestamp_ms": now - n, "headers": [("h", b"1")]}
        for n, (key, value) in enumerate(pairs)
    ]
    produce(broker, topic, codec, sent[:4], sent[4:])
    for start in 0, 2:
        with closing(transport.reader(topic, {0: start})) as reader:
            records = read(reader, 8 - start)
        assert [record[2:] for record in records] == [
            (n, each["timestamp_ms"], each["key"], each["value"], tuple(each["headers"]))
            for n, each in enumerate(sent)
        ][start:]


@pytest.mark.parametrize("part", ["key", "value"])
@pytest.mark.parametrize("codec", CODECS)
def test_an_oversized_record_is_cut_between_its_neighbours(
    transport, broker, topic, codec, part, monkeypatch
):
    monkeypatch.setattr(internals, "MAX_EXPANDED_BYTES", 2_000_000)
    transport.ensure_topics([TopicSpec(topic)])
    large = {"value": b"v"} | {part: b"x" * 3_000_000}
    produce(broker, topic, codec, [{"value": b"before"}, large, {"value": b"after"}])
    with closing(transport.reader(topic, {0: 0})) as reader:
        before, cut, after = (record.value for record in read(reader, 3))
    assert (before, after) == (b"before", b"after")
    assert isinstance(cut, Oversized) and len(cut) <= 10_000 and cut.size > 3_000_000


def test_a_batch_of_many_records_is_not_expanded_at_once(transport, broker, topic):
    transport.ensure_topics([TopicSpec(topic)])
    produce(broker, topic, "zstd", [{"value": b"x" * 500_000}] * 120)
    offsets = []
    with closing(transport.reader(topic, {0: 0})) as reader, allocating_under(20_000_000):
        while len(offsets) < 120:
            offsets += [record.offset for record in reader.poll(1)]
    assert offsets == list(range(120))


def test_a_worker_makes_a_dead_letter_of_it_on_either_topic(broker, stream_name):
    def batch(message):
        texts = {"before": "a", "large": "a" * MAX_EXPANDED_BYTES, "after": "b"}
        return [{"value": json.dumps(message(*each)).encode()} for each in texts.items()]

    instances = batch(lambda id_, text: {"id": id_, "text": text})
    examples = batch(lambda id_, text: {"id": id_, "instance": {"text": text}, "labels": []})
    with open_stream(broker, stream_name) as stream:
        worker = stream.worker()
        produce(broker, stream.topics.instances, "gzip", instances)
        produce(broker, stream.topics.labels, "zstd", examples)
        stream.drain(worker)
        assert [row["id"] for row in stream.predictions()] == ["before", "after"]
        assert list(worker.ledger.examples.by_id) == ["before", "after"]
        letters = stream.dead_letters()
    assert [(each["offset"], each["reason"]) for each in letters] == [(1, "too_large")] * 2
    for letter in letters:
        assert letter["truncated"] and letter["original"].startswith('{"id": "large"')
        assert "over the limit of 64,000,000" in letter["error"]
