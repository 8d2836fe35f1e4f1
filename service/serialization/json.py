"""Bytes to JSON values, leniently, so that one bad instance does not spoil its whole batch."""

import json
import re
from typing import Any

from pydantic_core import from_json

from askwise.service.core.instance import MAX_DEPTH
from askwise.service.errors import Rejected
from askwise.service.serialization.arrow.framing import is_arrow
from askwise.service.settings.fields import unquoted
from askwise.service.transports.base import MAX_EXPANDED_BYTES, Oversized

MAX_INSTANCES_A_RECORD = 100_000
MAX_VALUES = 5_000_000  # in Python, each takes up to a hundred bytes

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_KEPT_DEPTH = 2 * MAX_DEPTH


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


def is_framed(value: bytes) -> bool:
    """Confluent's framing is a zero and a schema's id, or a one and its GUID."""
    return (len(value) >= 5 and value[0] == 0) or (len(value) >= 17 and value[0] == 1)
