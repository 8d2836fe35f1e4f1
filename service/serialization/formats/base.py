"""What every format of records gives: the values that JSON would, within the same limits."""

from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import NamedTuple
from uuid import UUID

import numpy as np

from askwise.service.core.instance import MAX_DEPTH
from askwise.service.errors import Rejected
from askwise.service.transports.base import MAX_EXPANDED_BYTES

MAX_INSTANCES_A_RECORD = 100_000
MAX_VALUES = 5_000_000  # in Python, each takes up to a hundred bytes
_MOST_BITS = 14_000  # Python refuses to write a longer integer


class Decoded(NamedTuple):
    value: object  # an instance, a list of them, or an object with "instances"; all unchecked
    load: float = 0.0  # what it has expanded to, where 1 is the most that one record may


class Deserializer(ABC):
    """One format. What it decodes is checked later, in the same way for all formats."""

    # Set where no id can be found in a record's bytes, so that they must not be copied as text.
    binary_name: str | None = None

    @abstractmethod
    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        """Raises Rejected. In `vector_column`, a list of numbers may come as a NumPy array."""

    def claims(self, value: bytes) -> bool:
        """Whether the record's first bytes say that it is in this format."""
        return False

    def is_own(self, value: bytes) -> bool:
        """Whether `send`, `restore` or `compact` wrote it, whatever the producers do."""
        return False

    def require(self, what: str) -> None:  # noqa: B027
        """Raises InputError if a library that it needs is not installed."""


def is_framed(value: bytes) -> bool:
    """Confluent's framing is a zero and a schema's id, or a one and its GUID."""
    return (len(value) >= 5 and value[0] == 0) or (len(value) >= 17 and value[0] == 1)


def decimal_of(unscaled: bytes, scale: int) -> Decimal:
    """As Avro and Confluent's Protobuf write one. Raises ValueError if it has too many digits."""
    if 8 * len(unscaled) > _MOST_BITS:
        raise ValueError("a decimal has too many digits")
    return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-scale}")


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
        if value is None or isinstance(value, bool):
            return value
        # Never a subclass, such as NumPy's float or an enum: validation goes by exact types.
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else float(value)
        if isinstance(value, str):
            size -= len(value)
            return str.__str__(value)
        if depth > 2 * MAX_DEPTH:
            raise Rejected("too_deep", f"the record is nested over {MAX_DEPTH} deep")
        if isinstance(value, Mapping):
            return {str(convert(k, depth + 1)): convert(v, depth + 1) for k, v in value.items()}
        if isinstance(value, Iterable) and not isinstance(value, bytes | bytearray):
            return [convert(each, depth + 1) for each in value]
        return convert(_simpler(value), depth + 1)

    return convert(value, 0)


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
