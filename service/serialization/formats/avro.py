"""Avro records, read by the schema that wrote them."""

import io
import json
from collections.abc import Iterable
from typing import Any

from fastavro import parse_schema, schemaless_reader

from askwise.service.serialization.formats.base import Decoded, Deserializer, as_json


class AvroDeserializer(Deserializer):
    def __init__(self, schema: str, references: Iterable[str]) -> None:
        """Each reference comes after those that it needs."""
        named: dict[str, Any] = {}
        for number, text in enumerate([*references, schema]):
            # Only a record keeps the named types. Wrapping a value in one leaves its bytes alone.
            field = {"name": "value", "type": json.loads(text)}
            wrapper = {"type": "record", "name": f"_askwise_{number}", "fields": [field]}
            self._schema = parse_schema(wrapper, named, _ignore_default_error=True)
        for record in named.values():
            _check_arrays(record.get("fields"), named)

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        stream = io.BytesIO(value)
        wrapped: Any = schemaless_reader(stream, self._schema, None)
        if left := len(value) - stream.tell():
            raise ValueError(f"{left:,} bytes are left over")
        return Decoded(as_json(wrapped["value"]))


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
