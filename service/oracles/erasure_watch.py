"""Following the journal's erasures, so that no oracle goes on showing what was erased."""

import logging
from collections.abc import Iterable
from contextlib import closing

from askwise.service.core.state.entries import Erased, Readmitted, decode_entry
from askwise.service.core.state.taking_back import Erasures
from askwise.service.serialization.queries import Key
from askwise.service.storage.dump import Gathering, Head, decode_dump_record, records_in
from askwise.service.timer import Timer
from askwise.service.transports.base import BrokerRefusal, Reader, Record, Transport
from askwise.service.transports.reading import scan

logger = logging.getLogger(__name__)

_MARKS = (b'"type":"erased"', b'"type":"readmitted"')  # no other entry is worth decoding
_RETRY_SECONDS = 60.0
_BLIND = "Queries for erased instances cannot be held back, as the broker refuses to show %s"


class ErasureWatch:
    """An oracle that may not read the journal works without it, and says so."""

    def __init__(self, transport: Transport, topic: str) -> None:
        self._transport, self._topic = transport, topic
        self._notes = _Notes()
        self._reader: Reader | None = None
        self._pause, self._has_warned = Timer(_RETRY_SECONDS), False

    def is_erased(self, key: Key) -> bool:
        return 0 < key.round <= self._notes.erased.past_rounds(key.id)

    def follow(self) -> bool:
        """Whether anything new was erased. The first call reads the journal to its end."""
        try:
            if self._reader is not None:
                return self._read_on(self._reader)
            if self._pause.is_running:
                return False
            self._open()
        except BrokerRefusal as error:
            if self._reader is None:
                if not self._has_warned:
                    logger.warning(_BLIND, self._topic)
                logger.debug("%s", error)
                self._has_warned = True
                self._pause.start()
            self.close()
            return False
        return True

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()

    def _open(self) -> None:
        offset = self._transport.start_offsets(self._topic).get(0, 0)
        notes = _Notes()
        with closing(scan(self._transport, self._topic)) as records:
            for record in records:
                notes.add(record)
                offset = record.offset + 1
        self._notes, self._reader = notes, self._transport.reader(self._topic, {0: offset})

    def _read_on(self, reader: Reader) -> bool:
        found = False
        while records := reader.poll(0):
            for record in records:
                found |= self._notes.add(record)
        return found


class _Notes:
    """The erasures in a journal, whether it begins with its first entry or with a dump."""

    def __init__(self) -> None:
        self.erased = Erasures()
        self._has_begun = False
        self._dump: Gathering | None = None
        self._held: list[tuple[int, bytes]] = []  # they come after the dump that is being gathered

    def add(self, record: Record) -> bool:
        """Whether it erased anything."""
        if not self._has_begun and isinstance(decode_dump_record(record.value), Head):
            self._dump = Gathering(record.offset)
        self._has_begun = True
        self._held += _marked([(record.timestamp, record.value or b"")])
        if self._dump is not None:
            if (text := self._dump.add(record.value)) is None:
                return False
            self._dump, self._held[:0] = None, _marked(each[1:] for each in records_in(text))
        found, held, self._held = False, self._held, []
        for stamp, value in held:
            match decode_entry(value):
                case Erased(digests):
                    self.erased.bar(digests, generation=0)
                    found = True
                case Readmitted(digests):
                    self.erased.readmit(digests, stamp)
        return found


def _marked(records: Iterable[tuple[int, bytes]]) -> list[tuple[int, bytes]]:
    return [each for each in records if any(mark in each[1] for mark in _MARKS)]
