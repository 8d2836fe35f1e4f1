"""Avro records, read by the schema that wrote them."""

import io
import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from askwise.service.serialization.formats.base import Decoded, Deserializer, as_json, decimal_of

_OWN = "askwise"
_EPOCH = datetime(1970, 1, 1)
_A_SECOND = {"millis": 10**3, "micros": 10**6, "nanos": 10**9}


class AvroDeserializer(Deserializer):
    def __init__(self, schema: str, references: Iterable[str]) -> None:
        """Each reference comes after those that it needs."""
        named: dict[str, Any] = {}
        for number, text in enumerate([*references, schema]):
            # Only a record keeps the named types. Wrapping a value in one leaves its bytes alone.
            field = {"name": "value", "type": json.loads(text, object_hook=_with_own_reader)}
            wrapper = {"type": "record", "name": f"_askwise_{number}", "fields": [field]}
            self._schema = parse_schema(wrapper, named, _ignore_default_error=True)
        for record in named.values():
            _check_arrays(record.get("fields"), named)

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        stream = io.BytesIO(value)
        wrapped: Any = schemaless_reader(
            stream, self._schema, None, handle_unicode_errors="surrogateescape"
        )
        if left := len(value) - stream.tell():
            raise ValueError(f"{left:,} bytes are left over")
        return Decoded(as_json(wrapped["value"]))


def _with_own_reader(part: dict[str, Any]) -> dict[str, Any]:
    """fastavro's readers of logical types refuse a whole record for one odd value."""
    if "logicalType" in part:
        return part | {"logicalType": _OWN, _OWN: str(part["logicalType"])}
    return part


def _logical(value: Any, schema: Any, _reader_schema: object) -> object:
    """A value that its logical type cannot express stays as it was written."""
    with suppress(ArithmeticError, TypeError, ValueError):
        match schema[_OWN].split("-"), value:
            case ["decimal"], bytes():
                return decimal_of(value, schema.get("scale", 0))
            case ["uuid"], bytes():
                return UUID(bytes=value)
            case ["uuid"], str():
                return UUID(value)
            case ["date"], int():
                return date(1970, 1, 1) + timedelta(days=value)
            case [*kind, unit], int() if unit in _A_SECOND:
                moment = _EPOCH + timedelta(microseconds=value * 10**6 // _A_SECOND[unit])
                if kind == ["timestamp"]:
                    return moment.replace(tzinfo=UTC)
                if kind == ["local", "timestamp"]:
                    return moment
                if kind == ["time"] and moment.date() == _EPOCH.date():
                    return moment.time()
    return value


for _kind in ("int", "long", "string", "bytes", "fixed"):
    LOGICAL_READERS[f"{_kind}-{_OWN}"] = _logical


def _check_arrays(part: object, named: dict[str, Any]) -> None:
    """Ten bytes could claim more such items than any memory holds."""
    if isinstance(part, list):
        for each in part:
            _check_arrays(each, named)
    elif isinstance(part, dict):
        if part.get("type") == "array" and _takes_no_bytes(part["items"], named):
            raise ValueError("it has an array of items that take no bytes")
        _check_arrays([part.get(key) for key in ("type", "items", "values")], named)


def _takes_no_bytes(kind: object, named: dict[str, Any]) -> bool:
    kind = named.get(kind, kind) if isinstance(kind, str) else kind
    if not isinstance(kind, dict):
        return kind == "null"
    if "fields" in kind:
        return all(_takes_no_bytes(field["type"], named) for field in kind["fields"])
    return kind["type"] == "null" or (kind["type"] == "fixed" and not kind["size"])
