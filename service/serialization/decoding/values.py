"""Decoded values as JSON, within the limits that a JSON record has."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from uuid import UUID

import numpy as np

from askwise.service.core.instance import MAX_DEPTH
from askwise.service.errors import Rejected
from askwise.service.serialization.json import MAX_VALUES
from askwise.service.transports.base import MAX_EXPANDED_BYTES

_MOST_BITS = 14_000  # Python refuses to write a longer integer


def as_json(value: object) -> object:
    """It stops at the limits, since a few bytes can stand for many values with long names."""
    values, size = MAX_VALUES, MAX_EXPANDED_BYTES

    def convert(value: object, depth: int) -> object:
        nonlocal values, size
        values -= 1
        if values < 0 or size < 0:
            limit = f"{MAX_VALUES:,} names and values" if values < 0 else "64 MB"
            raise Rejected("too_large", f"the record expands to over {limit}")
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise ValueError("an integer has too many digits")
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str):
            size -= len(value)
            return value
        if depth > 2 * MAX_DEPTH:
            raise Rejected("too_deep", f"the record is nested over {MAX_DEPTH} deep")
        if isinstance(value, Mapping):
            return {str(convert(k, depth + 1)): convert(v, depth + 1) for k, v in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
            return [convert(each, depth + 1) for each in value]
        return convert(_simpler(value), depth + 1)

    return convert(value, 0)


def encode(value: object) -> bytes:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="backslashreplace")


def _simpler(value: object) -> object:
    match value:
        case bytes() | bytearray():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return b64encode(value).decode()
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case UUID():
            return str(value)
        case Enum():
            return value.name
        case np.generic():
            return value.item()
    raise TypeError(f"a {type(value).__name__} cannot be part of an instance")
