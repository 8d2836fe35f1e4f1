"""A record of the instances topic as JSON values, whether it holds JSON or Arrow."""

from dataclasses import dataclass

from askwise.service.errors import Rejected
from askwise.service.serialization.arrow.framing import (
    NEEDS_PYARROW,
    has_pyarrow,
    is_arrow,
    require_pyarrow,
)
from askwise.service.serialization.json import parse_record
from askwise.service.transports.base import Oversized, Record

_RESEND = "and then run `askwise dead-letters --reason undecodable --resend`"


@dataclass
class ArrowReading:
    """Goes with the records of one poll."""

    vector_column: str | None = None  # in it, a list of numbers may come as a NumPy array
    load: float = 0.0  # what they have expanded to, where 1 is the most that one record may


def parse_instances(value: bytes | None, reading: ArrowReading | None = None) -> object:
    if value is None or not is_arrow(value) or isinstance(value, Oversized):
        return parse_record(value)
    if not has_pyarrow():
        raise Rejected("undecodable", f"the record is Arrow, which {NEEDS_PYARROW}, {_RESEND}")
    from askwise.service.serialization.arrow.rows import rows_of

    reading = reading or ArrowReading()
    rows, share = rows_of(value, reading.vector_column)
    reading.load += share
    return rows


def require_readable(record: Record) -> None:
    """For a command that would do harm by passing over a record which workers can read."""
    if is_arrow(record.value):
        require_pyarrow(f"{record.topic} holds Arrow records, and reading them")
