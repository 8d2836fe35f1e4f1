"""An instance's id, from its record's key or a header."""

from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from askwise.service.errors import Rejected
from askwise.service.serialization.json import is_framed, parse_record
from askwise.service.settings.fields import as_text, dig
from askwise.service.transports.base import Record


def id_beside(record: Record, id_from: str, decode: Callable[[bytes], object]) -> object:
    """None if the record has no such key or header. `decode` reads Confluent's framing."""
    place, _, name = id_from.partition(":")
    headers = dict(record.headers)
    if place == "header":
        return _scalar(raw) if (raw := headers.get(name)) else None
    if not (raw := record.key):
        return None
    frame = headers.get("__key_schema_id") or b""
    # A long of 8 bytes begins with a zero too. Below 2**24 it would name schema 0, which none is.
    is_long = len(raw) == 8 and not any(raw[:5])
    key: object = None
    if frame or (is_framed(raw) and not is_long):
        try:
            key = decode(frame + raw)
        except Rejected as error:
            if frame or len(raw) not in (8, 16):
                raise Rejected(error.reason, f"key: {error}") from None
    elif raw[:1] in b'{"':
        with suppress(Rejected):
            key = parse_record(raw)
    key = _scalar(raw) if key is None else key
    if isinstance(key, dict) and key.keys() == {"schema", "payload"}:  # Kafka Connect's JSON
        key = key["payload"]
    if name and (key := dig(key, name)) is None:
        raise Rejected("invalid_id", f"the record's key has no field {name!r}")
    return ":".join(map(as_text, key.values())) if isinstance(key, dict) else key


def _scalar(raw: bytes) -> object:
    """Text, or else what Kafka's serializers make of a number, or the bytes of a UUID."""
    with suppress(UnicodeDecodeError):
        if (text := raw.decode()).isprintable():
            return text
    if len(raw) in (4, 8):
        return int.from_bytes(raw, signed=True)
    return str(UUID(bytes=raw)) if len(raw) == 16 else raw.hex()
