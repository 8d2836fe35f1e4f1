"""Protobuf records, read by the descriptors that the registry holds."""

import io
from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta, timezone
from importlib import import_module
from typing import Any
from zoneinfo import ZoneInfo

from fastavro import schemaless_reader
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

from askwise.service.serialization.formats.base import Decoded, Deserializer, as_json, decimal_of

_MAIN = "askwise-record.proto"
# Producers register no reference for files under these folders.
_BUILT_IN = {"google/": "", "confluent/": "confluent_kafka.schema_registry."}


class ProtobufDeserializer(Deserializer):
    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        """The schemas are in the registry's `serialized` format."""
        self._pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, Any] = {}
        self._add(_MAIN, {**references, _MAIN: schema})

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        stream, main = io.BytesIO(value), self._files[_MAIN]
        names, kinds = [main.package], main.message_type
        for index in _message_indexes(stream):
            names.append(kinds[index].name)
            kinds = kinds[index].nested_type
        kind = self._pool.FindMessageTypeByName(".".join(filter(None, names)))
        message = message_factory.GetMessageClass(kind).FromString(stream.read())
        return Decoded(as_json(_message(message, self._pool)))

    def _add(self, name: str, sources: Mapping[str, str]) -> None:
        if name not in self._files:
            source = _descriptor(sources[name]) if name in sources else _built_in(name)
            file = self._files[name] = descriptor_pb2.FileDescriptorProto.FromString(source)
            file.name = name
            for needed in file.dependency:
                self._add(needed, sources)
            self._pool.Add(file)


def _descriptor(schema: str) -> bytes:
    if ";" in schema or "{" in schema:
        raise ValueError(
            "the registry gives Protobuf only as source, and askwise needs format=serialized, "
            "which Redpanda has from 25.2"
        )
    return b64decode(schema)


def _built_in(name: str) -> bytes:
    for folder, package in _BUILT_IN.items():
        if name.startswith(folder):
            module = name.removesuffix(".proto").replace("/", ".")
            return bytes(import_module(f"{package}{module}_pb2").DESCRIPTOR.serialized_pb)
    raise ValueError(f"it imports {name}, and has no reference for that")


def _message_indexes(stream: io.BytesIO) -> list[int]:
    """Which of the file's messages this is. The numbers are written as Avro writes them."""

    def number() -> int:
        read: Any = schemaless_reader(stream, "long", None)
        if read < 0:
            raise ValueError("a message index is negative")
        return int(read)

    return [number() for _ in range(number())] or [0]


def _message(message: Any, pool: Any) -> object:
    """Unlike in Protobuf's own JSON, a long stays a number, and a zero is not left out."""
    kind = message.DESCRIPTOR
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    if kind.file.package in ("google.protobuf", "google.type", "confluent.type"):
        # A value that its type cannot express, such as a date without a year, keeps its fields.
        with suppress(ArithmeticError, LookupError, OSError, ValueError, json_format.Error):
            return _well_known(message, pool)
    fields = {
        field.name: _field(field, getattr(message, field.name), pool)
        for field in kind.fields
        if not field.has_presence or message.HasField(field.name)
    }
    is_json = kind.file.name == "google/protobuf/struct.proto"  # which holds a NaN somewhere
    return next(iter(fields.values()), None) if is_json else fields


def _well_known(it: Any, pool: Any) -> object:
    match it.DESCRIPTOR.full_name:
        case "confluent.type.Decimal":
            return decimal_of(it.value, it.scale)
        case "google.type.Decimal":
            return float(it.value)
        case "google.type.Date":
            return date(it.year, it.month, it.day)
        case "google.type.TimeOfDay":
            return time(it.hours, it.minutes, it.seconds, it.nanos // 1000)
        case "google.type.DateTime":
            clock = time(it.hours, it.minutes, it.seconds, it.nanos // 1000)
            moment = datetime.combine(date(it.year, it.month, it.day), clock)
            if it.HasField("utc_offset"):
                return moment.replace(tzinfo=timezone(timedelta(seconds=it.utc_offset.seconds)))
            return moment.replace(tzinfo=ZoneInfo(it.time_zone.id) if it.time_zone.id else None)
        # The type in an Any need not be among the references.
        case name if name.startswith("google.protobuf.") and name != "google.protobuf.Any":
            return json_format.MessageToDict(it, descriptor_pool=pool)
    raise LookupError


def _field(field: Any, value: Any, pool: Any) -> object:
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {key: _single(inner, value[key], pool) for key in sorted(value)}
    if field.is_repeated:  # lazily, so that the limits can stop it
        return (_single(field, each, pool) for each in value)
    return _single(field, value, pool)


def _single(field: Any, value: Any, pool: Any) -> object:
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return known.name
    return _message(value, pool) if field.message_type else value
