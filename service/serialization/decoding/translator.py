"""Turning a producer's records into batches of JSON, which is all that the other readers know."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from askwise.service.errors import InputError, Rejected
from askwise.service.serialization.arrow import framing
from askwise.service.serialization.decoding.ids import id_beside
from askwise.service.serialization.decoding.values import as_json, encode
from askwise.service.serialization.json import is_framed, items_of, parse_record
from askwise.service.serialization.parsing import ArrowReading, parse_instances
from askwise.service.settings import Settings
from askwise.service.settings.fields import as_text, dig, leads_into
from askwise.service.settings.plugins import load_callable
from askwise.service.transports.base import Oversized, Record

NO_INSTANCES = b'{"instances":[]}'
# What `send`, `restore` and `compact` write, whatever the producers do.
_OWN_BATCH = re.compile(rb'\s*\{\s*"instances"\s*:\s*\[')


class Translator:
    """Translating a record a second time changes nothing."""

    def __init__(self, settings: Settings) -> None:
        self._only, self._skip = settings.only_where, settings.skip_where
        self._id_from, self._name = settings.id_from, settings.decoder
        self._decoder = _decoder(settings.decoder) if settings.decoder else None
        self._decode_framed = _registry(settings) if settings.schema_registry else parse_record

    @staticmethod
    def of(settings: Settings) -> "Translator | None":
        """None if the records are plain JSON, and all are wanted."""
        return Translator(settings) if settings.reads_foreign_records else None

    def translate(
        self, record: Record, passed_over: Counter[str] | None = None, filtered: bool = True
    ) -> Record:
        """Raises Rejected or RegistryUnavailable. What it leaves out is added to `passed_over`."""
        counts = Counter[str]() if passed_over is None else passed_over
        return record._replace(value=encode({"instances": self.wanted(record, counts, filtered)}))

    def wanted(
        self,
        record: Record,
        counts: Counter[str],
        filtered: bool,
        reading: ArrowReading | None = None,
    ) -> list[Any]:
        """The items that `translate` writes."""
        if record.value is None:
            counts["tombstone"] += 1
            return []
        if reading and leads_into(reading.vector_column or "", self._only | self._skip):
            reading.vector_column = None  # a filter looks into it
        if is_own := is_own_batch(record.value):
            value = parse_instances(record.value, reading)
        else:
            value = self._decode(record, record.value, reading)
        if value is None:
            counts["decoder" if self._decoder else "tombstone"] += 1
            return []
        items = items_of(value)
        kept = [item for item in items if self._is_wanted(item, is_own)] if filtered else items
        counts["filter"] += len(items) - len(kept)
        if kept and self._id_from and not is_own:
            kept = _named(kept, id_beside(record, self._id_from, self._decode_framed))
        return kept

    def _decode(self, record: Record, value: bytes, reading: ArrowReading | None) -> object:
        if isinstance(value, Oversized):
            return parse_record(value)  # which refuses it
        if self._decoder:
            try:
                return as_json(self._decoder(value))
            except Rejected:
                raise
            except (Exception, SystemExit) as error:
                cause = f"{type(error).__name__}: {error!s:.500}"
                raise Rejected("undecodable", f"decoder {self._name} failed: {cause}") from None
        frame = dict(record.headers).get("__value_schema_id") or b""
        if frame or is_framed(value):
            return self._decode_framed(frame + value)
        return parse_instances(value, reading)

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
    return bool(_OWN_BATCH.match(value)) or framing.is_own(value)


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


def _decoder(reference: str) -> Callable[[bytes], object]:
    try:
        return load_callable(reference)
    except InputError as error:
        raise InputError(f"setting decoder: {error}") from None


def _registry(settings: Settings) -> Callable[[bytes], object]:
    try:
        from askwise.service.serialization.decoding.registry import Registry
    except ImportError as error:
        advice = 'install askwise with `pip install ".[schema-registry]"`'
        raise InputError(f"setting schema_registry needs {error.name}: {advice}") from None
    return Registry(settings).decode
