"""Arrow IPC records: telling one, and what it would expand to, from its headers alone.

pyarrow sets no bound on what it decompresses, and does not show a message's buffers. So the few
fields that say how large they are get read here, as Arrow's Message.fbs and File.fbs lay them out.
pyarrow is an extra, which only `arrow_reading` and `arrow_writing` need.
"""

import struct
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats.base import Decoded, Deserializer
from askwise.service.transports.base import ARROW_STARTS

OWN_MARK = b"askwise.sent"  # a key in the schema's metadata of what `askwise send` writes
_NEEDS_PYARROW = "needs pyarrow: install askwise with its `arrow` extra"

_RESEND = "and then run `askwise dead-letters --reason undecodable --resend`"
_STREAM, _FILE = ARROW_STARTS
_DICTIONARY, _BATCH = 2, 3


class ArrowDeserializer(Deserializer):
    binary_name = "an Arrow record"

    def decode(self, value: bytes, vector_column: str | None = None) -> Decoded:
        if not _has_pyarrow():
            raise Rejected("undecodable", f"the record is Arrow, which {_NEEDS_PYARROW}, {_RESEND}")
        from askwise.service.serialization.formats.arrow_reading import rows_of

        return rows_of(value, vector_column)

    def claims(self, value: bytes) -> bool:
        return is_arrow(value)

    def is_own(self, value: bytes) -> bool:
        schema_end = 8 + int.from_bytes(value[4:8], "little")
        return value.startswith(_STREAM) and value.find(OWN_MARK, 0, schema_end) >= 0

    def require(self, what: str) -> None:
        require_pyarrow(what)


class Extent(NamedTuple):
    rows: int
    values: int
    size: int  # in bytes, once decompressed


def is_arrow(value: bytes) -> bool:
    """No JSON begins so. In a stream the schema's length follows, which is below 2**24."""
    return value.startswith(_FILE) or (value.startswith(_STREAM) and not any(value[7:8]))


def is_file(value: bytes) -> bool:
    return value.startswith(_FILE)


def _has_pyarrow() -> bool:
    try:
        import pyarrow  # noqa: F401
    except ImportError:
        return False
    return True


def require_pyarrow(what: str) -> None:
    if not _has_pyarrow():
        raise InputError(f"{what} {_NEEDS_PYARROW}")


def extents(value: bytes) -> Iterator[Extent]:
    """The running totals after each message. Raises ValueError where the framing is broken."""
    rows = values = size = 0
    dictionaries = Counter[int]()
    try:
        for message, body in _file_messages(value) if is_file(value) else _stream_messages(value):
            kind, header = message.number(1, "B"), message.table(2)
            size += len(message.data)
            if message.number(0, "h") < 4 and b"ARROW:experimental_compression" in message.data:
                raise ValueError("it is compressed as Arrow did before version 1.0")
            batch = header.table(1) if header and kind == _DICTIONARY else header
            if header and batch and kind in (_DICTIONARY, _BATCH):
                values += sum(length for length, _ in batch.structs(1, "QQ"))
                size += (expanded := _expanded_size(batch, body))
                if kind == _BATCH:
                    rows += batch.number(0, "Q")
                    size += dictionaries.total()  # each batch is checked with its dictionaries
                else:
                    id_, is_delta = header.number(0, "q"), header.number(2, "B")
                    dictionaries[id_] = expanded + (dictionaries[id_] if is_delta else 0)
            yield Extent(rows, values, size)
    except struct.error:
        raise ValueError("a message's header is cut short or damaged") from None


class _Table(NamedTuple):
    """Of FlatBuffers. A field goes by its place in the table's definition."""

    data: bytes
    at: int

    @staticmethod
    def root(data: bytes) -> "_Table":
        return _Table(data, _read(data, 0, "I"))

    def number(self, field: int, code: str) -> int:
        return _read(self.data, at, code) if (at := self._place(field)) else 0

    def table(self, field: int) -> "_Table | None":
        at = self._place(field)
        return _Table(self.data, at + _read(self.data, at, "I")) if at else None

    def structs(self, field: int, code: str) -> Iterator[tuple[Any, ...]]:
        if (vector := self.table(field)) is None:
            return iter(())
        size = _read(self.data, vector.at, "I") * struct.calcsize(f"<{code}")
        return struct.iter_unpack(f"<{code}", _part(memoryview(self.data), vector.at + 4, size))

    def _place(self, field: int) -> int:
        layout, slot = self.at - _read(self.data, self.at, "i"), 4 + 2 * field
        offset = _read(self.data, layout + slot, "H") if slot < _read(self.data, layout, "H") else 0
        return self.at + offset if offset else 0


def _stream_messages(value: bytes) -> Iterator[tuple[_Table, memoryview]]:
    """Without the end mark, a record cut between two batches would lose rows unnoticed."""
    at, whole = 0, memoryview(value)
    while at < len(value):
        message, at = _message_at(whole, at)
        if message is None:
            if at < len(value):
                raise ValueError("it goes on after its end mark; send each stream as a record")
            return
        body = _part(whole, at, message.number(3, "Q"))
        at += len(body)
        yield message, body
    raise ValueError("it has no end mark, so it was cut short or its writer was not closed")


def _file_messages(value: bytes) -> Iterator[tuple[_Table, memoryview]]:
    if len(value) < 18 or not value.endswith(_FILE):
        raise ValueError("it has no footer, so it was cut short or its writer was not closed")
    whole, size = memoryview(value), _read(value, len(value) - 10, "I")
    footer = _Table.root(bytes(_part(whole, len(value) - 10 - size, size)))
    for field in (2, 3):  # the dictionaries, and the batches
        for at, header_size, _ in footer.structs(field, "QI4xQ"):
            message, body_at = _message_at(whole, at)
            if message is None or body_at != at + header_size:
                raise ValueError("its footer does not fit its messages")
            yield message, _part(whole, body_at, message.number(3, "Q"))


def _message_at(whole: memoryview, at: int) -> tuple[_Table | None, int]:
    """None for the end mark. Also returns where the header ends."""
    at += 4 * (_part(whole, at, 4) == _STREAM)
    header = bytes(_part(whole, at + 4, _read(whole, at, "I")))
    return _Table.root(header) if header else None, at + 4 + len(header)


def _expanded_size(batch: _Table, body: memoryview) -> int:
    buffers = [_part(body, at, size) for at, size in batch.structs(2, "QQ") if size]
    if batch.table(3) is None:
        return sum(map(len, buffers))
    # A compressed buffer begins with its true size, and pyarrow expands it no further.
    return sum(max(_read(buffer, 0, "q"), len(buffer)) for buffer in buffers)


def _part(data: memoryview, at: int, size: int) -> memoryview:
    if at < 0 or at + size > len(data):
        raise ValueError("it is cut short, or a length in it is damaged")
    return data[at : at + size]


def _read(data: bytes | memoryview, at: int, code: str) -> int:
    if at < 0:
        raise struct.error
    number: int = struct.unpack_from(f"<{code}", data, at)[0]
    return number
