"""Records from Confluent's own serializers, through a worker."""

import io
import json
import logging
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import SerializationContext
from fastavro import schemaless_writer
from google.protobuf import (
    descriptor_pb2,
    descriptor_pool,
    message_factory,
    struct_pb2,
    text_format,
    timestamp_pb2,
)
from google.type import date_pb2, datetime_pb2, timeofday_pb2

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
    assert [row["id"] for row in stream.predictions()] == ["a"]
    assert registry.requests == 4  # the subject, one schema, and the other with and without it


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


def framed(id_, schema, value):
    """Written by `schema`, which may be plainer than the registered one."""
    schemaless_writer(written := io.BytesIO(), schema, value)
    return b"\0" + id_.to_bytes(4) + written.getvalue()


def register(registry, subject, schema, references=()):
    return registry.client.register_schema(subject, Schema(json.dumps(schema), "AVRO", references))


@pytest.mark.parametrize("subject", [":.eu:tickets.instances-value", ":.eu:associated"])
def test_an_id_is_read_in_the_topics_context_as_confluents_deserializer_does(registry, subject):
    swapped = record("Other", text="string", id="string")
    assert register(registry, "other-value", swapped) == register(registry, subject, TICKET) == 1
    registry.associated = [subject] if subject.endswith("associated") else []
    value = framed(1, TICKET, sent := {"id": "a", "text": "hi"})
    place = SerializationContext("tickets.instances", "value")
    assert decoded(registry, value, name="tickets") == sent
    assert AvroDeserializer(registry.client)(value, place) == sent


def test_keys_and_references_are_read_in_their_own_contexts(registry):
    user, key = record("User", called="string"), record("Key", id="long")
    register(registry, "user", record("User", nickname="string"))
    register(registry, ":.keys:askwise.instances-key", key)
    register(registry, ":.eu:user", user)
    references = [SchemaReference("User", "user", 1)]
    register(registry, ":.eu:askwise.instances-value", record("T", by="User"), references)
    value = framed(2, record("T", by=user), {"by": {"called": "Ann"}})
    found = decoded(registry, value, framed(1, key, {"id": 70_000}), id_from="key")
    assert found == {"id": "70000", "by": {"called": "Ann"}}


def test_a_registry_that_looks_under_one_subject_alone_is_asked_without_it(registry):
    value = registry.avro(TICKET, "named-by-record")({"id": "a", "text": "hi"})
    registry.fault = lambda _, query: "subject" in query and (404, {"error_code": 40403})
    assert decoded(registry, value)["text"] == "hi"


def test_protobuf_with_references_is_read_where_its_id_cannot_be_serialized(registry):
    """As on Karapace."""
    message = protobuf_ticket()
    value = registry.protobuf(message)(message(id="c", the_user={"age": 3}))
    registry.fault = lambda path, query: "ids" in path and "format" in query and (500, {})
    assert decoded(registry, value)["the_user"] == {"age": 3}


def test_a_registry_that_gives_protobuf_only_as_source_is_named(registry):
    """As Redpanda before 25.2, which ignores the format."""
    message = protobuf_ticket()
    value = registry.protobuf(message)(message(id="c"))
    registry.fault = lambda path, _: registry.reply(path, {}, None)
    with pytest.raises(Rejected, match=r"schema 2 of subject .* format=serialized.* 25\.2"):
        decoded(registry, value)


@pytest.mark.parametrize(("failures", "served"), [(2, "abc"), (100, "b")])
def test_a_schema_that_fails_for_good_is_named_and_holds_up_no_other(
    stream, registry, caplog, failures, served
):
    worker = stream.worker(schema_registry=registry.url)
    bad, good = registry.avro(TICKET), registry.avro(TICKET | {"name": "Later"})
    stream.send(*(f({"id": i, "text": i}) for f, i in [(bad, "a"), (good, "b"), (bad, "c")]))
    replies = iter([(500, {"error_code": 500})] * failures)
    registry.fault = lambda path, _: path[-1] == "1" and next(replies, None)
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == list(served)
    named = "schema 1 of subject tickets.instances-value cannot be used"
    assert [named in each["error"] for each in stream.dead_letters()] == [True] * (3 - len(served))
    assert caplog.text.count("; its records are rejected") == (served == "b")


@pytest.mark.parametrize(
    ("paths", "reply"),
    [
        ({"ids"}, (500, {"error_code": 500})),
        ({"1"}, (500, {"error_code": 50001})),
        ({"1"}, (403, {})),
    ],
)
def test_a_failure_that_is_not_the_schemas_is_waited_out_by_name(registry, paths, reply):
    value = registry.avro(TICKET)({"id": "a", "text": "hi"})
    registry.fault = lambda path, _: paths.intersection(path) and reply
    with pytest.raises(RegistryUnavailable, match=r"schema 1 of subject askwise\.instances-value"):
        decoded(registry, value)


@pytest.mark.parametrize(
    ("kind", "logical", "written", "read"),
    [
        ("long", "timestamp-millis", 2**63 - 1, 2**63 - 1),
        ("long", "timestamp-micros", -1, "1969-12-31T23:59:59.999999+00:00"),
        ("long", "timestamp-nanos", 1_500_000_000, "1970-01-01T00:00:01.500000+00:00"),
        ("long", "local-timestamp-nanos", 10**9, "1970-01-01T00:00:01"),
        ("int", "date", 2**31 - 1, 2**31 - 1),
        ("int", "time-millis", 60_000, "00:01:00"),
        ("int", "time-millis", 86_400_000, 86_400_000),
        ("string", "uuid", "", ""),
        ("string", "date", "soon", "soon"),
        ("bytes", "decimal", b"\x04\xe2", 12.5),
        pytest.param("bytes", "decimal", b"a" * 5000, "a" * 5000, id="long-decimal"),
    ],
)
def test_an_odd_avro_value_rejects_no_record(registry, kind, logical, written, read):
    odd = {"type": kind, "logicalType": logical, "scale": 2}
    register(registry, "odd", record("T", odd=["null", odd]))
    value = framed(1, record("T", odd=["null", kind]), {"odd": written})
    assert decoded(registry, value) == {"odd": read}


def test_a_string_that_is_not_utf8_rejects_its_record_only_if_it_is_used(stream, registry):
    register(registry, "odd", record("T", id="string", text="string", note="string"))
    worker = stream.worker(schema_registry=registry.url)
    raw = record("T", id="string", text="bytes", note="bytes")
    stream.send(
        framed(1, raw, {"id": "a", "text": b"hi", "note": b"\xff"}),
        framed(1, raw, {"id": "b", "text": b"\xff", "note": b""}),
    )
    stream.drain(worker)
    assert [row["id"] for row in stream.predictions()] == ["a"]
    assert [letter["reason"] for letter in stream.dead_letters()] == ["invalid_utf8"]


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (date_pb2.Date(year=2024, month=5, day=1), "2024-05-01"),
        (date_pb2.Date(month=5, day=1), {"year": 0, "month": 5, "day": 1}),
        (timeofday_pb2.TimeOfDay(hours=9), "09:00:00"),
        (
            datetime_pb2.DateTime(year=2024, month=5, day=1, utc_offset={"seconds": 3600}),
            "2024-05-01T00:00:00+01:00",
        ),
        (timestamp_pb2.Timestamp(seconds=2**40), {"seconds": 2**40, "nanos": 0}),
        (
            struct_pb2.Struct(fields={"a": {"number_value": 1e999}, "b": {"string_value": "x"}}),
            {"a": 1e999, "b": "x"},
        ),
    ],
)
def test_googles_types_are_text_and_an_odd_one_rejects_no_record(registry, sent, read):
    pool, kind = descriptor_pool.DescriptorPool(), sent.DESCRIPTOR
    for file in [*kind.file.dependencies, kind.file]:
        pool.AddSerializedFile(file.serialized_pb)
    text = f"""name: "t.proto" syntax: "proto3" dependency: "{kind.file.name}"
    message_type {{ name: "T" field {{ name: "odd" number: 1 type_name: ".{kind.full_name}" }} }}"""
    pool.Add(text_format.Parse(text, descriptor_pb2.FileDescriptorProto()))
    message = message_factory.GetMessageClass(pool.FindMessageTypeByName("T"))()
    message.odd.ParseFromString(sent.SerializeToString())
    assert decoded(registry, registry.protobuf(type(message))(message)) == {"odd": read}
