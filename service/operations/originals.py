"""The producers' own records behind dead letters.

A letter holds only text, with no key or headers. So on a topic of another format, what is sent
again is the record itself, which the topic's other consumers can read too. The same goes for an
Arrow record that was refused whole.
"""

import json
from collections.abc import Iterable
from contextlib import closing, suppress

from askwise.service.errors import Rejected
from askwise.service.messages import DeadLetter
from askwise.service.serialization.arrow.framing import is_summary, summary
from askwise.service.serialization.decoding.translator import Translator, is_own_batch
from askwise.service.serialization.json import items_of, parse_record
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import (
    Outgoing,
    Oversized,
    Record,
    Repeated,
    Transport,
    size_of,
)
from askwise.service.transports.reading import scan


class Originals:
    def __init__(
        self, transport: Transport, settings: Settings, letters: Iterable[DeadLetter]
    ) -> None:
        self._topic, self._translator = Topics.of(settings).instances, Translator(settings)
        self._records: dict[tuple[int, int], Record] = {}
        wanted = {(each.partition, each.offset) for each in letters if each.topic == self._topic}
        if not wanted:
            return
        limit = transport.max_record_bytes(self._topic)
        since = transport.end_offsets(self._topic) | dict(sorted(wanted, reverse=True))
        with closing(scan(transport, self._topic, since)) as records:
            for record in records:
                if (place := (record.partition, record.offset)) in wanted:
                    wanted.remove(place)
                    if size_of(record) <= limit and not isinstance(record.value, Oversized):
                        self._records[place] = record
                if not wanted:
                    break

    def of(self, letter: DeadLetter) -> Outgoing | None:
        """None if the topic no longer holds it there."""
        record = self._records.get((letter.partition, letter.offset))
        if record is None or not record.value or not letter.original:
            return None
        if is_summary(letter.original):
            return Repeated.of(record) if summary(record.value) == letter.original else None
        if record.value.decode(errors="replace").startswith(letter.original):
            return Repeated.of(record)
        if not self._holds(record, letter.original):
            return None
        if is_own_batch(record.value):
            return Outgoing(self._topic, f'{{"instances":[{letter.original}]}}'.encode())
        return Repeated.of(record)

    def _holds(self, record: Record, original: str) -> bool:
        with suppress(Rejected):
            items = items_of(parse_record(self._translator.translate(record, filtered=False).value))
            return any(json.dumps(item, ensure_ascii=False).startswith(original) for item in items)
        return False
