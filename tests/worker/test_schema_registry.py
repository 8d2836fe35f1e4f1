"""Records from Confluent's own serializers, through a worker."""

import json
import logging
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    text_format,
    timestamp_pb2,
)

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats import registry as client
from askwise.service.serialization.records import RecordReader
from askwise.service.settings import load_settings
from askwise.service.transports.base import Record, RegistryUnavailable
from askwise.service.worker.metrics import Metrics
from support.schema_registry import TICKET, schema_registry
from support.stream import open_stream


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(client, "_PAUSE_SECONDS", 0)
    with schema_registry() as registry:
        yield registry


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "log.db", "tickets") as stream:
        yield stream


def decoded(registry, value, key=None, **flags):
    reader = RecordReader(load_settings(**{"schema_registry": registry.url} | flags))
    (item,) = reader.read(Record("t", 0, 0, 0, key, value)).items
    return item


def record(name, **fields):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def protobuf_ticket():
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for text in (
        """name: "user.proto" package: "shop" syntax: "proto3"
        message_type { name: "User" field { name: "age" number: 1 type: TYPE_INT64 } }""",
        """name: "ticket.proto" package: "shop" syntax: "proto3"
        dependency: ["user.proto", "google/protobuf/timestamp.proto"]
        enum_type { name: "Kind" value { name: "OPENED" number: 0 } }
        message_type { name: "Other" }
        message_type { name: "Events" nested_type { name: "Ticket"
          field { name: "id" number: 1 type: TYPE_STRING }
          field { name: "text" number: 2 type: TYPE_STRING }
          field { name: "the_user" number: 3 type_name: ".shop.User" }
          field { name: "kind" number: 4 type_name: ".shop.Kind" }
          field { name: "at" number: 5 type_name: ".google.protobuf.Timestamp" }
          field { name: "sizes" number: 6 type: TYPE_DOUBLE label: LABEL_REPEATED }
        } }""",
    ):
        pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("shop.Events.Ticket"))


def test_three_formats_two_versions_and_plain_json_share_a_topic(stream, registry):
    worker, message = stream.worker(schema_registry=registry.url, budget="100"), protobuf_ticket()
    later = record("Ticket", urgent="boolean", text=["null", "string"], id="string")
    stream.send(
        registry.avro(TICKET)({"id": "a", "text": "old"}),
        registry.avro(later)({"id": "b", "text": "new", "urgent": True}),
        registry.protobuf(message)(message(id="c", text="proto")),
        registry.json({"type": "object", "title": "T"})({"id": "d", "text": "schema"}),
        {"id": "e", "text": "plain"},
    )
    stream.drain(worker)
    assert stream.dead_letters() == []
    texts = {query["id"]: query["instance"]["text"] for query in stream.queries()}
    assert texts == {"a": "old", "b": "new", "c": "proto", "d": "schema", "e": "plain"}


def test_protobuf_keeps_longs_zeros_and_field_names(registry):
    message = protobuf_ticket()
    sent = message(id="c", the_user={"age": 2**40}, at={"seconds": 60}, sizes=[0.5])
    assert decoded(registry, registry.protobuf(message)(sent)) == {
        "id": "c", "text": "", "the_user": {"age": 2**40}, "kind": "OPENED",
        "at": "1970-01-01T00:01:00Z", "sizes": [0.5],
    }  # fmt: skip


def test_avro_references_and_logical_types(registry):
    registry.client.register_schema("user", Schema(json.dumps(record("shop.User", age="int"))))
    schema = record(
        "Order",
        user="shop.User",
        price={"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        at={"type": "long", "logicalType": "timestamp-millis"},
        day={"type": "int", "logicalType": "date"},
        key={"type": "string", "logicalType": "uuid"},
        words="bytes",
        blob="bytes",
    )
    serialize = registry.avro(
        Schema(json.dumps(schema), "AVRO", [SchemaReference("shop.User", "user", 1)])
    )
    sent = {
        "user": {"age": 3}, "price": Decimal("12.50"), "at": datetime(2024, 5, 1, tzinfo=UTC),
        "day": date(2024, 5, 1), "key": UUID(int=1), "words": "é".encode(), "blob": b"\xff",
    }  # fmt: skip
    assert decoded(registry, serialize(sent)) == {
        "user": {"age": 3}, "price": 12.5, "at": "2024-05-01T00:00:00+00:00",
        "day": "2024-05-01", "key": str(UUID(int=1)), "words": "é", "blob": "/w==",
    }  # fmt: skip


def test_an_avro_key_is_the_id(registry):
    value = registry.avro(TICKET)({"id": "x", "text": "hi"})
    key = registry.avro(record("Key", id="long"), "keys")({"id": 70_000})
    assert decoded(registry, value, key, id_from="key")["id"] == "70000"
    for number in 7, 2**40:
        assert decoded(registry, value, number.to_bytes(8), id_from="key")["id"] == number


def test_bad_records_are_dead_letters_and_each_schema_is_asked_for_once(stream, registry):
    worker = stream.worker(schema_registry=registry.url)
    good = registry.avro(TICKET)({"id": "a", "text": "fine"})
    registry.requests, unknown = 0, b"\0\0\0\0\x63" + good[5:]
    stream.send(unknown, unknown, good[:-2], good + b"!", good)
    stream.drain(worker)
    reasons = [letter["reason"] for letter in stream.dead_letters()]
    assert reasons == ["unknown_schema"] * 2 + ["undecodable"] * 2
    assert [row["id"] for row in stream.predictions()] == ["a"] and registry.requests == 2


def test_without_the_setting_the_dead_letter_names_it(stream, registry):
    worker = stream.worker()
    stream.send(registry.avro(TICKET)({"id": "a", "text": "é" * 100}))
    stream.drain(worker)
    (letter,) = stream.dead_letters()
    assert "set schema_registry" in letter["error"] and letter["truncated"]


@pytest.mark.parametrize("status", [503, 401, 404])
def test_instances_wait_for_the_registry_while_answers_go_on(stream, registry, status):
    metrics = Metrics()
    worker = stream.worker(schema_registry=registry.url, metrics=metrics)
    stream.send(*(registry.avro(TICKET)({"id": id_, "text": "hi"}) for id_ in "ab"))
    stream.answer({"id": "z", "labels": ["bug"], "instance": {"text": "crash"}})
    registry.status = status
    for _ in range(3):
        worker.step(0.02)
    assert metrics.registry.get_sample_value("askwise_schema_registry_away") == 1
    assert "z" in worker.ledger.examples.by_id and not stream.predictions()
    registry.status = None
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == ["a", "b"] and not stream.dead_letters()
    assert metrics.registry.get_sample_value("askwise_schema_registry_away") == 0


def test_a_backlog_is_read_again_after_the_registry_is_back(stream, registry):
    flags = {"schema_registry": registry.url, "budget": "100", "max_pending": 2, "audit_share": 0}
    first = stream.worker(**flags)
    stream.send(*(registry.avro(TICKET)({"id": id_, "text": f"hi {id_}"}) for id_ in "abcd"))
    stream.drain(first)
    first.close()
    stream.answer(*({"id": query["id"], "labels": []} for query in stream.queries()))
    registry.status, second = 503, stream.worker(**flags)
    for _ in range(3):
        second.step(0.02)
    registry.status = None
    for _ in range(5):
        second.step(0.02)
    assert sorted(query["id"] for query in stream.queries()) == list("abcd")


def test_logins_work_and_are_never_shown(registry, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    value = registry.avro(TICKET)({"id": "a", "text": "hi"})
    registry.demand_login("me", "s3cret")
    (file := tmp_path / "password").write_text("s3cret\n")
    login = {"schema_registry_username": "me"}
    assert decoded(registry, value, **login, schema_registry_password_file=file)["id"] == "a"
    registry.authorization = "Bearer s3cret"
    token = {"schema_registry_options": {"bearer": {"auth": {"token": "s3cret"}}}}
    assert decoded(registry, value, **token)["id"] == "a"
    with pytest.raises(RegistryUnavailable, match="status 401") as refused:
        decoded(registry, value, **login, schema_registry_password="s3cret")
    with pytest.raises(InputError, match="schema_registry_username") as in_url:
        load_settings(schema_registry="http://me:s3cret@127.0.0.1")
    shown = f"{caplog.text} {refused.value} {in_url.value} {load_settings(**token)!r}"
    assert "s3cret" not in shown and "Basic" not in shown


def test_a_small_record_cannot_expand_past_the_limits(stream, registry):
    nulls = registry.avro(record("N", x={"type": "array", "items": "null"}))({"x": []})
    with pytest.raises(Rejected, match="take no bytes"):
        decoded(registry, nulls[:5] + b"\xfe" + b"\xff" * 7 + b"\x01\0")
    wordy = record(
        "W", text="string", items={"type": "array", "items": record("I", **{"n" * 10_000: "int"})}
    )
    worker = stream.worker(schema_registry=registry.url, meta_fields="items")
    for count in 100, 7000:
        stream.send(registry.avro(wordy)({"text": "hi", "items": [{"n" * 10_000: 0}] * count}))
    stream.drain(worker)
    assert [letter["reason"] for letter in stream.dead_letters()] == ["too_large"] * 2
