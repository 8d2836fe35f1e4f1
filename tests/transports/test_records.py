"""Topics, writing and reading, on both transports."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from askwise.service.settings import Settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports import connect
from askwise.service.transports.base import (
    MAX_POLL_BYTES,
    MAX_POLL_RECORDS,
    BrokerRefusal,
    Outgoing,
)
from support.transports import numbered, read, until


def test_asking_about_a_missing_topic_does_not_create_it(transport, topic):
    assert transport.start_offsets(topic) == transport.end_offsets(topic) == {}
    assert transport.committed(topic, topic) == {}
    with pytest.raises(BrokerRefusal, match=f"{topic} does not exist"):
        transport.publish(numbered(topic, 1))
    with pytest.raises(BrokerRefusal, match=topic):
        transport.reader(topic, {0: 0}).poll(1)
    assert transport.partitions(topic) == []


def test_racing_creators_all_get_a_usable_topic(broker, topic):
    def create_and_write(_):
        with connect(Settings(broker=broker)) as transport:
            transport.ensure_topics([TopicSpec(topic, journal=True)])
            return transport.publish(numbered(topic, 1))[0]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(create_and_write, range(4))) == [0, 1, 2, 3]


def test_an_existing_topic_is_kept_but_cannot_be_a_journal_of_two_partitions(transport, topic):
    transport.ensure_topics([TopicSpec(topic, 2)])
    transport.ensure_topics([TopicSpec(topic, 5)])
    assert transport.partitions(topic) == [0, 1]
    with pytest.raises(BrokerRefusal, match="has 2 partitions"):
        transport.ensure_topics([TopicSpec(topic, journal=True)])


def test_records_come_back_as_written(transport, topic):
    transport.ensure_topics([TopicSpec(topic, append_time=True)])
    written = [(b"k", b"\xff\x00"), (None, b"v"), (b"k", None), (None, None), (b"", b"")]
    assert transport.publish([]) == []
    offsets = transport.publish([Outgoing(topic, value, key) for key, value in written])
    records = read(transport.reader(topic, {0: 0}), 5)
    assert [(record.key, record.value) for record in records] == written
    assert [record.offset for record in records] == offsets == [0, 1, 2, 3, 4]
    assert records[0].timestamp / 1000 == pytest.approx(time.time(), abs=60)
    assert (transport.start_offsets(topic), transport.end_offsets(topic)) == ({0: 0}, {0: 5})
    assert read(transport.reader(topic, {0: 3}), 2) == records[3:]


def test_records_are_placed_by_partition_then_key_then_evenly(transport, topic):
    transport.ensure_topics([TopicSpec(topic, 4)])
    for record in numbered(topic, 8):
        transport.publish([record])
    assert transport.end_offsets(topic) == {0: 2, 1: 2, 2: 2, 3: 2}
    transport.publish(numbered(topic, 3, key=b"same"))
    before = transport.end_offsets(topic)
    assert sorted(before.values()) == [2, 2, 2, 5]
    with pytest.raises(BrokerRefusal, match="no partition 4"):
        transport.publish(numbered(topic, 1) + numbered(topic, 1, partition=4))
    transport.publish(numbered(topic, 1, key=b"same", partition=3))
    assert transport.end_offsets(topic) == before | {3: before[3] + 1}


def test_the_largest_record_fits_and_a_larger_one_is_refused_before_any_is_sent(transport, topic):
    transport.ensure_topics([TopicSpec(topic)])
    value = random.Random(0).randbytes(transport.max_record_bytes(topic) - 1)
    with pytest.raises(BrokerRefusal, match="over the limit"):
        transport.publish([Outgoing(topic, b"small"), Outgoing(topic, value, b"kk")])
    assert transport.publish([Outgoing(topic, value, b"k")]) == [0]
    assert read(transport.reader(topic, {0: 0}), 1)[0].value == value


@pytest.mark.parametrize(("count", "size"), [(5000, 10), (20, 500_000)])
def test_a_poll_is_bounded(transport, topic, count, size):
    transport.ensure_topics([TopicSpec(topic)])
    transport.publish([Outgoing(topic, bytes(size))] * count)
    reader, offsets = transport.reader(topic, {0: 0}), []
    while len(offsets) < count:
        batch = until(lambda: reader.poll(1))
        assert len(batch) <= MAX_POLL_RECORDS
        assert (len(batch) - 1) * size < MAX_POLL_BYTES
        offsets += [record.offset for record in batch]
    assert offsets == list(range(count))


def test_threads_can_publish_at_once(transport, topic):
    transport.ensure_topics([TopicSpec(topic)])
    batches = [numbered(topic, 20, key=bytes([batch])) for batch in range(20)]
    with ThreadPoolExecutor(4) as pool:
        placed = list(pool.map(transport.publish, batches))
    records = read(transport.reader(topic, {0: 0}), 400)
    for batch, offsets in zip(batches, placed, strict=True):
        assert offsets == sorted(offsets)
        assert [Outgoing(topic, records[at].value, records[at].key) for at in offsets] == batch


def test_a_waiting_poll_returns_a_record_that_comes_meanwhile(transport, topic):
    transport.ensure_topics([TopicSpec(topic)])
    reader = transport.reader(topic, {0: 0})
    assert not reader.poll(0.05)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(reader.poll, 30)
        time.sleep(0.05)
        transport.publish(numbered(topic, 1))
        assert [record.value for record in waiting.result(timeout=15)] == [b"0"]


def test_a_reader_does_not_skip_an_offset_that_the_topic_lacks(transport, topic):
    transport.ensure_topics([TopicSpec(topic)])
    reader = transport.reader(topic, {0: 7})
    for _ in range(2):
        with pytest.raises(BrokerRefusal, match="does not hold offset 7 of partition 0"):
            reader.poll(10)
