"""JSON records: read leniently, so that one bad instance does not spoil its batch, and written."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from askwise.service.core.instance import MAX_DEPTH, Json
from askwise.service.errors import Rejected
from askwise.service.serialization.formats.arrow import is_arrow
from askwise.service.serialization.formats.base import (
    MAX_INSTANCES_A_RECORD,
    MAX_VALUES,
    Decoded,
    Deserializer,
    is_framed,
)
from askwise.service.settings.fields import unquoted
from askwise.service.transports.base import MAX_EXPANDED_BYTES, Outgoing, Oversized

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_KEPT_DEPTH = 2 * MAX_DEPTH
_OPEN, _CLOSE = b'{"instances":[', b"]}"
NO_INSTANCES = _OPEN + _CLOSE
EMPTY_BATCH_BYTES = len(NO_INSTANCES)
_OWN_BATCH = re.compile(rb'\s*\{\s*"instances"\s*:\s*\[')


class JsonDeserializer(Deserializer):
    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        return Decoded(parse_record(value))

    def is_own(self, value: bytes) -> bool:
        return bool(_OWN_BATCH.match(value))


def parse_record(value: bytes | None) -> object:
    """NaN, broken characters and deep nesting get through, for later checks to name in place."""
    if value is not None:
        _check_size(value)
    if not value:
        raise Rejected("invalid_json", f"the record is {'null' if value is None else 'empty'}")
    try:
        return from_json(value, cache_strings="keys")
    except ValueError:
        if is_arrow(value):
            cause = "the record is not JSON, but Arrow, in which only instances can be sent"
            raise Rejected("invalid_json", cause) from None
        if is_framed(value):
            cause = "the record is not JSON, but looks like Avro, Protobuf or JSON Schema"
            advice = "set schema_registry to read it"
            raise Rejected("invalid_json", f"{cause} in Confluent's framing; {advice}") from None
        text = value.decode("utf-8-sig", "surrogateescape")
    shallow = _without_depths(text)
    try:
        return json.loads(shallow)
    except ValueError as error:
        _check_utf8(value)
        if shallow != text:
            raise Rejected("too_deep", f"the record is nested over {MAX_DEPTH} deep") from None
        raise Rejected("invalid_json", f"the record is not valid JSON: {error}") from None


def _check_size(value: bytes) -> None:
    if isinstance(value, Oversized):
        cause = f"expands to {value.size:,} bytes, over the limit of {MAX_EXPANDED_BYTES:,}"
        raise Rejected("too_large", f"the record {cause}; send smaller batches")
    if len(value) > MAX_VALUES and (count := sum(map(value.count, b",:[{"))) > MAX_VALUES:
        cause = f"holds about {count:,} names and values, over the limit of {MAX_VALUES:,}"
        raise Rejected("too_large", f"the record {cause}; send smaller batches")


def _check_utf8(value: bytes) -> None:
    try:
        value.decode()
    except UnicodeDecodeError as error:
        raise Rejected("invalid_utf8", f"the record is not UTF-8 at byte {error.start}") from None


def _without_depths(text: str) -> str:
    """Replaces what is nested far too deep by null. What remains is still too deep."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        if first in "[{":
            depth += 1
            if depth == _KEPT_DEPTH:
                kept.append(text[start : token.start()] + "null")
                start = len(text)
        elif first in "]}":
            if depth == _KEPT_DEPTH:
                start = token.end()
            depth -= 1
    return "".join(kept) + text[start:]


def items_of(value: Any) -> list[Any]:
    if isinstance(value, str) and isinstance(inner := unquoted(value), dict):
        value = inner
    items = value.get("instances", value) if isinstance(value, dict) else value
    if not isinstance(items, list):
        return [value]
    if len(items) > MAX_INSTANCES_A_RECORD:
        cause = f"holds {len(items):,} instances, over the limit of {MAX_INSTANCES_A_RECORD:,}"
        raise Rejected("too_large", f"the record {cause}; send smaller batches")
    return items


def batch_of(items: list[Any]) -> bytes:
    return encode({"instances": items})


def encode(value: object) -> bytes:
    """It writes again whatever `parse_record` lets through."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


class Encoded(NamedTuple):
    """An example has a key, and a record of its own. Instances have none, and share one."""

    value: bytes
    key: bytes | None = None

    @property
    def bytes_alone(self) -> int:
        return len(self.value) + (EMPTY_BATCH_BYTES if self.key is None else len(self.key))

    @property
    def bytes_in_batch(self) -> int:
        return len(self.value) + len(b",")


def encode_instance(instance: Json) -> Encoded:
    return Encoded(to_json(instance))


def encode_example(
    instance: Json,
    labels: Sequence[str] | Mapping[str, bool] | None,
    annotator: str | None,
    overrules: bool = False,
) -> Encoded:
    id_ = str(instance["id"])
    content = {} if instance.keys() == {"id"} else {"instance": instance}
    example = {"id": id_, **content, "labels": labels} | ({"overrules": True} if overrules else {})
    signed = {} if annotator is None else {"annotator": annotator}
    return Encoded(to_json(example | signed), id_.encode())


def instances_record(topic: str, batch: Sequence[Encoded]) -> Outgoing:
    return Outgoing(topic, _OPEN + b",".join(each.value for each in batch) + _CLOSE)


def example_records(topic: str, batch: Sequence[Encoded]) -> list[Outgoing]:
    return [Outgoing(topic, each.value, each.key) for each in batch]
