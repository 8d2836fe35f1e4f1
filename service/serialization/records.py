"""A record of the instances topic as unchecked items: decoded, filtered, and named by its key."""

from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.formats import JSON, format_of
from askwise.service.serialization.formats.base import Deserializer, is_framed
from askwise.service.serialization.formats.decoder import DecoderDeserializer
from askwise.service.serialization.formats.json import items_of, parse_record
from askwise.service.settings import Settings
from askwise.service.settings.fields import as_text, dig, leads_into
from askwise.service.transports.base import Oversized, Record


class Items(NamedTuple):
    record: Record
    items: list[Any]
    batched: bool = True  # or else the record is one bare instance
    load: float = 0.0  # as in `Decoded`


class RecordReader:
    """The one place that asks which format a record has. With no settings, all are wanted."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.is_foreign = bool(settings and settings.reads_foreign_records)
        self._only = settings.only_where if settings else {}
        self._skip = settings.skip_where if settings else {}
        self._id_from = settings.id_from if settings else None
        self._decoder = (
            DecoderDeserializer(settings.decoder) if settings and settings.decoder else None
        )
        # JSON refuses a framed record, and says which setting is missing.
        self._framed, self._framed_keys = (
            _registry(settings, field) if settings and settings.schema_registry else JSON
            for field in ("value", "key")
        )

    def read(
        self,
        record: Record,
        passed_over: Counter[str] | None = None,
        filtered: bool = True,
        vector_column: str | None = None,
    ) -> Items:
        """Raises Rejected or RegistryUnavailable. What it leaves out is added to `passed_over`."""
        if self.is_foreign:
            counts = Counter[str]() if passed_over is None else passed_over
            return self._read_foreign(record, counts, filtered, vector_column)
        if record.value is None:
            raise Rejected("invalid_json", "the record is null")
        deserializer, raw = self._format(record, record.value)
        value, load = deserializer.decode(raw, vector_column)
        items = items_of(value)
        return Items(record, items, not items or items[0] is not value, load)

    def require_readable(self, record: Record) -> None:
        """For a command that would do harm by passing over a record which workers can read."""
        if record.value and (not self._decoder or is_own_batch(record.value)):
            require_readable(record)

    def _format(self, record: Record, value: bytes) -> tuple[Deserializer, bytes]:
        """With the bytes that it is to decode."""
        if isinstance(value, Oversized):
            return JSON, value  # which refuses it
        found = format_of(value)
        if not self.is_foreign or found.is_own(value):
            return found, value
        if self._decoder:
            return self._decoder, value
        frame = dict(record.headers).get("__value_schema_id") or b""
        return (self._framed, frame + value) if frame or is_framed(value) else (found, value)

    def _read_foreign(
        self, record: Record, counts: Counter[str], filtered: bool, vector_column: str | None
    ) -> Items:
        if record.value is None:
            counts["tombstone"] += 1
            return Items(record, [])
        if vector_column and leads_into(vector_column, self._only | self._skip):
            vector_column = None  # a filter looks into it
        deserializer, raw = self._format(record, record.value)
        value, load = deserializer.decode(raw, vector_column)
        if value is None:
            counts["decoder" if self._decoder else "tombstone"] += 1
            return Items(record, [])
        items, is_own = items_of(value), deserializer.is_own(raw)
        kept = [item for item in items if self._is_wanted(item, is_own)] if filtered else items
        counts["filter"] += len(items) - len(kept)
        if kept and self._id_from and not is_own:
            kept = _named(kept, _id_beside(record, self._id_from, self._framed_keys))
        return Items(record, kept, load=load)

    def _is_wanted(self, item: object, is_own: bool) -> bool:
        """The rows of a file that was sent lack the producers' fields, and are wanted."""
        for path, values in self._only.items():
            found = dig(item, path)
            if not _is_among(found, values) and not (is_own and found is None):
                return False
        return not any(
            _is_among(found := dig(item, path), values) and not (is_own and found is None)
            for path, values in self._skip.items()
        )


def is_own_batch(value: bytes) -> bool:
    return format_of(value).is_own(value)


def require_readable(record: Record) -> None:
    found = format_of(record.value)
    found.require(f"{record.topic} holds {found.binary_name}, and reading it")


def _registry(settings: Settings, field: str) -> Deserializer:
    try:
        from askwise.service.serialization.formats.registry import RegistryDeserializer
    except ImportError as error:
        advice = 'install askwise with `pip install ".[schema-registry]"`'
        raise InputError(f"setting schema_registry needs {error.name}: {advice}") from None
    return RegistryDeserializer(settings, field)


def _is_among(found: object, values: tuple[str, ...]) -> bool:
    return any(as_text(each) in values for each in (found if isinstance(found, list) else [found]))


def _named(items: list[Any], id_: object) -> list[Any]:
    if id_ is None:
        return items
    ids = [id_] if len(items) == 1 else [f"{id_}-{index}" for index in range(len(items))]
    return [
        item | {"id": own} if isinstance(item, dict) else item
        for item, own in zip(items, ids, strict=True)
    ]


def _id_beside(record: Record, id_from: str, framed: Deserializer) -> object:
    """None if the record has no such key or header. `framed` reads Confluent's framing."""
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
            key = framed.decode(frame + raw).value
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
