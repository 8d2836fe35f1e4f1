"""Topics that were not written for askwise: envelopes, keys, decoders, and where to start."""

import json
import sys
from http import HTTPMethod
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions
from confluent_kafka.schema_registry import header_schema_id_serializer
from fastapi import FastAPI
from fastapi.testclient import TestClient

from askwise.service.errors import InputError
from askwise.service.operations.backup import back_up, restore_stream
from askwise.service.operations.dead_letters import read_letters, resend_fit
from askwise.service.operations.taking_back import compact_stream, erase_ids, ids_with_meta
from askwise.service.settings import load_settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.storage.backup_file import Backup
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import Outgoing
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.routes import add_predict_route
from support.arrow import read
from support.schema_registry import TICKET, schema_registry
from support.stream import open_stream

DEBEZIUM = {
    "id_from": "key",
    "text_fields": "payload.after.body",
    "meta_fields": "payload.after.user",
    "only_where": {"payload": {"op": ["c", "u"]}},
    "skip_where": {"payload.after.hidden": True},
}
DECODER = """
def read(value):
    if value == b"exit":
        raise SystemExit(1)
    if value == b"odd":
        return {"text": object()}
    if value != b"ping":
        id_, text = value.decode("latin-1").split("|")
        return {"id": id_, "text": text}
"""


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "log.db", "tickets") as stream:
        stream.transport.ensure_topics([TopicSpec(stream.topics.instances)])
        yield stream


def change(stream, id_, op=None, before=None, after=None):
    key = json.dumps({"schema": {}, "payload": {"id": id_}}).encode()
    payload = {"op": op, "before": before, "after": after}
    value = json.dumps({"schema": {}, "payload": payload}).encode() if op else None
    stream.transport.publish([Outgoing(stream.topics.instances, value, key)])


def changes(stream):
    change(stream, 1, "c", after={"body": "quokka", "user": "ann"})
    change(stream, 2, "u", after=json.dumps({"body": "in a string", "user": "bob"}))
    change(stream, 3, "c", after={"body": "secret", "hidden": True})
    change(stream, 1, "d", before={"body": "quokka", "user": "ann"})
    change(stream, 1)


def texts(*ids):
    return [{"id": id_, "text": f"about {id_}"} for id_ in ids]


def predicted(stream):
    return sorted(row["id"] for row in stream.predictions())


def passed_over(metrics, reason):
    return metrics.registry.get_sample_value("askwise_passed_over_total", {"reason": reason})


def test_debezium_by_settings_alone(stream):
    metrics = Metrics()
    worker = stream.worker(**DEBEZIUM, budget="100", metrics=metrics)
    changes(stream)
    stream.send({"instances": texts("sent")})
    stream.drain(worker)
    assert {query["id"]: query["instance"].get("meta") for query in stream.queries()} == {
        "1": {"payload.after.user": "ann"},
        "2": {"payload.after.user": "bob"},
        "sent": None,
    }
    assert not stream.dead_letters()
    assert (passed_over(metrics, "filter"), passed_over(metrics, "tombstone")) == (2, 1)


def test_a_tombstone_and_json_in_a_string_need_no_setting(stream):
    worker = stream.worker()
    change(stream, 1)
    stream.send(json.dumps({"id": "a", "text": "twice encoded"}))
    stream.drain(worker)
    assert predicted(stream) == ["a"] and not stream.dead_letters()


def test_erasing_compacting_and_moving_read_it_the_same_way(stream, tmp_path):
    worker, settings = stream.worker(**DEBEZIUM), stream.settings(**DEBEZIUM)
    changes(stream)
    found = ids_with_meta(stream.transport, settings, worker.ledger, {"payload.after.user": "ann"})
    assert found == ["1"]
    erase_ids(Journal(stream.transport, stream.topics.journal), found)
    back_up(stream.transport, settings, tmp_path / "backup.zip")
    backup = Backup(tmp_path / "backup.zip")
    assert not any(b"quokka" in copy.value for copy in backup.records("instances"))
    compact_stream(stream.transport, settings)
    assert not any(b"quokka" in file.read_bytes() for file in tmp_path.glob("log.db*"))
    with open_stream(tmp_path / "new.db", "tickets") as moved:
        restore_stream(moved.transport, moved.settings(), backup)
        moved.drain(moved.worker(**DEBEZIUM))
        assert predicted(moved) == ["2"] and not moved.dead_letters()


def test_compacting_clears_the_dead_letter_of_an_erased_avro_record(stream, tmp_path):
    with schema_registry() as registry:
        worker = stream.worker()
        stream.send(registry.avro(TICKET)({"id": "a", "text": "quokka"}))
        stream.drain(worker)
        erase_ids(Journal(stream.transport, stream.topics.journal), ["a"])
        compact_stream(stream.transport, stream.settings(schema_registry=registry.url))
    assert not any(b"quokka" in file.read_bytes() for file in tmp_path.glob("log.db*"))


def test_a_filter_takes_any_value_in_its_field(stream):
    worker = stream.worker(skip_where={"op": "d"})
    stream.send(b'{"id": "a", "text": "hi", "op": {"x": "\\ud800", "y": NaN}}')
    stream.drain(worker)
    assert predicted(stream) == ["a"]


def test_a_decoder_that_fails_makes_dead_letters(stream, tmp_path, monkeypatch):
    (tmp_path / "piped_lines.py").write_text(DECODER)
    monkeypatch.syspath_prepend(tmp_path)
    metrics, flags = Metrics(), {"decoder": "piped_lines:read"}
    worker = stream.worker(**flags, metrics=metrics)
    stream.send(b"no pipe", b"exit", b"odd", b"ping", b"a|caf\xe9")
    stream.drain(worker)
    assert [letter["reason"] for letter in stream.dead_letters()] == ["undecodable"] * 3
    assert "piped_lines:read failed: ValueError" in stream.dead_letters()[0]["error"]
    assert predicted(stream) == ["a"] and passed_over(metrics, "decoder") == 1
    add_predict_route(app := FastAPI(), stream.settings(**flags), lambda: worker._trainer)
    reply = TestClient(app).post("/predict", content=b"b|hello").json()
    assert reply["predictions"][0]["id"] == "b"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"decoder": "no_such_module:read"}, "decoder: cannot load"),
        ({"id_from": "header"}, "header:NAME"),
        ({"only_where": {"op": []}}, "at least one value"),
        ({"schema_registry": "registry:8081"}, "must be an address"),
    ],
)
def test_a_bad_setting_is_named(stream, flags, cause):
    with pytest.raises(InputError, match=cause):
        stream.worker(**flags)


def test_a_filter_from_a_variable(monkeypatch):
    monkeypatch.setenv("ASKWISE_ONLY_WHERE", '{"eventType": ["a", 1]}')
    assert load_settings().only_where == {"eventType": ("a", "1")}


def test_latest_holds_through_restarts_and_a_backup(stream, tmp_path):
    stream.send(*texts("old"))
    flags = {"start_from": "latest", "budget": "100"}
    stream.worker(**flags).close()  # before it has committed anything
    stream.send(*texts("a"))
    for more, id_ in (flags, "b"), ({}, "c"):
        worker = stream.worker(**more)
        for _ in range(5):
            stream.drain(worker)
        worker.close()
        stream.send(*texts(id_))
    assert predicted(stream) == sorted(query["id"] for query in stream.queries()) == ["a", "b"]
    back_up(stream.transport, stream.settings(), tmp_path / "backup.zip")
    with open_stream(tmp_path / "new.db", "tickets") as moved:
        restore_stream(moved.transport, moved.settings(), Backup(tmp_path / "backup.zip"))
        worker = moved.worker(**flags)
        for _ in range(5):
            moved.drain(worker)
        assert predicted(moved) == [query["id"] for query in moved.queries()][2:] == ["c"]


def test_latest_skips_nothing_of_a_stream_that_exists(stream, caplog):
    stream.worker().close()
    stream.send(*texts("a"))
    stream.drain(stream.worker(start_from="latest"))
    assert predicted(stream) == ["a"] and "exists already" in caplog.text


def test_avro_with_headers_on_kafka(kafka_broker):
    with open_stream(kafka_broker, "existing-avro") as stream, schema_registry() as registry:
        topic = stream.topics.instances
        stream.transport.ensure_topics([TopicSpec(topic)])
        prefixed = registry.avro(TICKET)
        in_header = registry.avro(TICKET, **{"schema.id.serializer": header_schema_id_serializer})

        def produce(id_, serialize=prefixed, partition=0, codec="none"):
            producer = Producer({"bootstrap.servers": kafka_broker, "compression.type": codec})
            headers = [("event-id", id_.encode())]
            value = serialize({"id": "x", "text": "compressible " * 50}, headers)
            producer.produce(topic, value, headers=headers, partition=partition)
            assert producer.flush(30) == 0

        produce("old")
        first = stream.worker(start_from="latest")
        produce("unread")
        stream.drain(first)
        first.close()
        admin = AdminClient({"bootstrap.servers": kafka_broker})
        admin.create_partitions([NewPartitions(topic, 2)])[topic].result(30)
        produce("packed", in_header, codec="gzip")
        produce("added", partition=1)

        flags = {"schema_registry": registry.url, "id_from": "header:event-id"}
        letters = list(read_letters(stream.transport, stream.topics))
        assert not resend_fit(stream.transport, stream.settings(**flags), first.ledger, letters)
        registry.status, registry.requests = 503, 0
        second = stream.worker(**flags, start_from="latest")
        while not registry.requests:
            second.step(0.1)
        registry.status = None
        stream.drain(second)
        assert predicted(stream) == ["added", "packed", "unread"]
        assert len(stream.dead_letters()) == 1


def with_numpy_values(value):
    return {"id": np.str_("a"), "text": HTTPMethod.GET, "features": {"n": np.float64(float(value))}}


def test_a_decoders_subclasses_are_checked_as_plain_values(monkeypatch):
    monkeypatch.setitem(sys.modules, "own_values", SimpleNamespace(read=with_numpy_values))
    (instance,), _ = read(b"1.5", decoder="own_values:read")
    assert ascii(instance) == ascii({"id": "a", "features": {"n": 1.5}, "text": "GET"})
    none, (fault,) = read(b"nan", decoder="own_values:read")
    assert (none, fault.reason) == ([], "not_finite")
