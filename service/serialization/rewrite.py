"""Records as they may be kept or moved: with nothing of an erased instance, and every id said."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from askwise.service.errors import Rejected
from askwise.service.serialization.faults import id_of
from askwise.service.serialization.formats import format_of
from askwise.service.serialization.formats.arrow import is_arrow
from askwise.service.serialization.formats.base import is_framed
from askwise.service.serialization.formats.json import (
    NO_INSTANCES,
    batch_of,
    encode,
    items_of,
    parse_record,
)
from askwise.service.serialization.instances import position
from askwise.service.serialization.records import RecordReader, require_readable
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Record

_FRAME_BYTES = 5
_NUMBER = re.compile(r"(?<=[:,\[])-?\d+(?=[,}\]])")
_IN_BATCH = re.compile(r"instances\[(\d+)\]")
_STRING = re.compile(r'"((?:[^"\\]++|\\.)*+)"')


class Rewriter:
    """Each method returns the very record that it was given, if nothing has to change."""

    def __init__(
        self, settings: Settings, is_erased: Callable[[str, int], bool], results: bool = False
    ) -> None:
        """`is_erased` takes an id, and the time of the record that names it.

        `results` says that the stream has that topic.
        """
        topics = Topics.of(settings)
        self._fields, self._is_erased = settings.fields(), is_erased
        self._records, self._topics = RecordReader(settings), topics
        id_key = re.escape(settings.id_field.rpartition(".")[2])
        self._numeric_id = re.compile(rf'"(?:id|{id_key})"\s*:\s*(-?\d+)')
        # What erasing does to each topic. In any other, a record that names an erased id goes.
        self.on_erasing: dict[str, Callable[[Record, Any], Record] | None] = {
            topics.instances: self._instances,
            topics.predictions: self._predictions,
            topics.queries: self._message,
            topics.labels: self._message,
            topics.results: self._message,
            topics.dead_letters: self._dead_letter,
            topics.journal: None,  # it is replaced by a dump of the ledger
            topics.rows: None,  # it holds only digests
            topics.usage: None,  # and this only counts
        }
        names = [spec.name for spec in topics.specs()] + [topics.results] * results
        self.topics = [name for name in names if self.on_erasing.get(name, self._opaque)]
        # By topic, the records that went whole since they cannot be read, whatever else they held.
        self.unreadable = Counter[str]()
        self.found_ids = self.lacked_ids = 0  # among the instances so far

    def without_erased(self, record: Record) -> Record:
        """A record that is only about an erased instance loses its key and its value."""
        try:
            if record.topic == self._topics.instances:
                return self._instances(record)
            if record.topic == self._topics.predictions and is_arrow(record.value or b""):
                return self._arrow_predictions(record)
            value = parse_record(record.value)
        except Rejected:
            if record.topic == self._topics.instances and not self._records.is_foreign:
                self.lacked_ids += is_framed(record.value or b"")
            return self._opaque(record, None)
        return (self.on_erasing.get(record.topic) or self._opaque)(record, value)

    def with_ids(self, record: Record) -> Record:
        """An instance that came without an id is named by its place, which is about to change.

        A producer's own format becomes JSON, since its headers and schemas may not move with it.
        """
        if record.value is None and record.key is not None:
            return record._replace(value=NO_INSTANCES)
        self._records.require_readable(record)
        try:
            items = self._records.read(record).items
        except Rejected:
            return record
        named = self._named(record, items)
        is_same = all(new is old for new, old in zip(named, items, strict=True))
        if is_same and not self._records.is_foreign:
            return record
        return record._replace(value=batch_of(named))

    def _named(self, record: Record, items: list[Any]) -> list[Any]:
        def name(index: int, item: Any) -> Any:
            standard = self._fields.standard(item)
            if isinstance(standard, dict) and standard.get("id") is None:
                self.lacked_ids += 1
                return item | {"id": position(record, index)}
            self.found_ids += 1
            return item

        return [name(index, item) for index, item in enumerate(items)]

    def _instances(self, record: Record, _: object = None) -> Record:
        """One that changes becomes JSON. Arrow's dictionaries would keep an erased row's text."""
        self._records.require_readable(record)
        passed_over = Counter[str]()
        items = self._records.read(record, passed_over).items
        named = self._named(record, items)
        kept = [item for item in named if not self._is_erased(self._id(item), record.timestamp)]
        if len(kept) < len(items):
            return record._replace(key=None, value=batch_of(kept))
        if (passed_over["filter"] and self._filtered_mention_erased(record)) or (
            passed_over["tombstone"] and self._has_erased_key(record)
        ):
            return record._replace(key=None, value=batch_of(items))
        return record

    def _filtered_mention_erased(self, record: Record) -> bool:
        """Such an event, a deletion for one, may hold the instance with its id in any field."""
        text = batch_of(self._records.read(record, filtered=False).items).decode()
        numbers = _NUMBER.findall(text)
        return self._mentions_erased(text, record) or self._any_erased(numbers, record)

    def _id(self, item: object) -> str:
        standard = self._fields.standard(item)
        return id_of(standard) or stand_in_id(standard)

    def _has_erased_key(self, record: Record) -> bool:
        key = (record.key or b"").decode(errors="replace")
        return self._is_erased(key, record.timestamp) or self._mentions_erased(key, record)

    def _predictions(self, record: Record, value: Any) -> Record:
        if not isinstance(value, dict) or not isinstance(rows := value.get("predictions"), list):
            return self._opaque(record, value)
        kept = [row for row in rows if not self._has_erased(row, record)]
        if len(kept) == len(rows):
            return record
        return record._replace(value=encode(value | {"predictions": kept}))

    def _arrow_predictions(self, record: Record) -> Record:
        require_readable(record)
        from askwise.service.serialization.formats.arrow_writing import without_ids

        value = without_ids(record.value or b"", lambda id_: self._is_erased(id_, record.timestamp))
        return record if value is None else record._replace(value=value)

    def _message(self, record: Record, value: Any) -> Record:
        """A query, an answer or a result."""
        if not isinstance(value, dict):
            return self._opaque(record, value)
        instance = self._fields.standard(value.get("instance"))
        ids = [id_of(value), id_of(instance)]
        if not any(ids):
            ids.append(position(record, 0))
        return _blank(record) if self._any_erased(ids, record) else record

    def _dead_letter(self, record: Record, value: Any) -> Record:
        if not isinstance(value, dict):
            return self._opaque(record, value)
        if value.get("id") is not None:
            return _blank(record) if self._has_erased(value, record) else record
        original = str(value.get("original"))
        index = found[1] if (found := _IN_BATCH.match(str(value.get("error")))) else 0
        place = f"{value.get('topic')}-{value.get('partition')}-{value.get('offset')}-{index}"
        ids = place, stand_in_id(record.value)
        if self._any_erased(ids, record) or self._mentions_erased(original, record):
            return _blank(record)
        if original.startswith("\0") and len(original) > _FRAME_BYTES:
            # No id can be found in Avro or Protobuf that was kept as text, so it all goes.
            self.unreadable[record.topic] += 1
            cut = {"original": original[:_FRAME_BYTES], "truncated": True}
            return record._replace(value=encode(value | cut))
        return record

    def _opaque(self, record: Record, value: Any) -> Record:
        """One whose parts cannot be told apart. In Arrow, not even an id can be found."""
        text = (record.value or b"").decode(errors="replace")
        is_binary = format_of(record.value).binary_name is not None
        is_named = self._is_erased(stand_in_id(record.value), record.timestamp)
        if is_named or is_binary or self._mentions_erased(text, record):
            self.unreadable[record.topic] += 1
            return _blank(record)
        return record

    def _any_erased(self, ids: Iterable[str | None], record: Record) -> bool:
        return any(self._is_erased(id_, record.timestamp) for id_ in ids if id_)

    def _has_erased(self, value: object, record: Record) -> bool:
        return (id_ := id_of(value)) is not None and self._is_erased(id_, record.timestamp)

    def _mentions_erased(self, text: str, record: Record) -> bool:
        """In what cannot be parsed, any string may be the id."""
        strings = _STRING.findall(text.encode(errors="replace").decode())
        return self._any_erased([*strings, *self._numeric_id.findall(text)], record)


def stand_in_id(value: object) -> str:
    """Lets a record or an instance be erased that has no usable id, wherever it is moved to."""
    raw = value if isinstance(value, bytes) else ascii(value).encode()
    return f"unnamed-{blake2b(raw, digest_size=16).hexdigest()}"


def in_pieces(value: bytes, limit: int) -> Iterator[bytes | None]:
    """A record of instances, cut up to fit the limit. None stands for one that cannot be."""
    if len(value) <= limit:
        yield value
        return
    items, found = [], format_of(value)
    found.require(f"cutting up {found.binary_name} that is too large for the topic")
    with suppress(Rejected):
        items = items_of(found.decode(value).value)
    if len(items) < 2:
        yield None
        return
    for half in items[: len(items) // 2], items[len(items) // 2 :]:
        yield from in_pieces(batch_of(half), limit)


def _blank(record: Record) -> Record:
    return record._replace(key=None, value=None)
