"""Reading the journal into a ledger, and proposing entries to it."""

import logging
import math
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext, suppress
from hashlib import sha256
from typing import TypeAlias

from askwise.service.core.state.entries import Entry, Unreadable, decode_entry, encode_entry
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.errors import InputError
from askwise.service.settings import Settings, Topics
from askwise.service.storage.dump import Gathering, Head, decode_dump_record, fold_dump, is_of_dump
from askwise.service.storage.garbage import no_collection
from askwise.service.storage.migration import DROPPED, read_entry
from askwise.service.transports import connect
from askwise.service.transports.base import (
    BrokerRefusal,
    BrokerUnavailable,
    Outgoing,
    Reader,
    Record,
    Transport,
)
from askwise.service.transports.reading import scan

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_PATIENCE = 200  # empty polls in a row, while entries are known to be there
_MOST_REREAD = 5000  # entries, or the end of a long replay would start it all over
_LONG_REPLAY = 1000  # entries
_LOST = "it was deleted or has lost records. Start again to carry on from what it holds now"

OnProgress: TypeAlias = Callable[[int, int], None]


class JournalCompacted(BrokerRefusal):
    """The ledger cannot go on, but a new one can be read."""


class UnfinishedRestore(BrokerRefusal):
    pass


class Journal:
    """A broker that loses entries gives their offsets to others, so length proves nothing.

    The last record of each poll is therefore kept as a fingerprint, and each new reader starts
    far enough back to find those records again.

    A journal that was compacted or restored begins with a dump. The ledger stays empty until all
    of that has been read.
    """

    def __init__(
        self,
        transport: Transport,
        topic: str,
        ledger: Ledger | None = None,
        fingerprint: str | None = None,
    ) -> None:
        """`fingerprint` is that of the last record in `ledger`."""
        self.ledger = ledger or Ledger()
        self._transport, self._topic = transport, topic
        self._reader: Reader | None = None
        self._marks = {self.ledger.offset - 1: fingerprint} if fingerprint else {}
        self._read_to = 0  # by the open reader
        self._dump: _OpeningDump | None = None
        self._limit = math.inf

    @property
    def fingerprints(self) -> list[str]:
        """A journal that has these records has all that was folded. The newest is last."""
        return list(self._marks.values())

    def follow(self) -> None:
        """Fold what has arrived, without waiting."""
        self._fold_next(0)

    def catch_up(self, on_progress: OnProgress | None = None) -> None:
        """Fold everything that was acknowledged before this call."""
        self._replay(self.end(), on_progress)

    def stop_at(self, offset: int) -> None:
        """Fold the records before this offset, and never any more."""
        self._limit = offset
        self._replay(offset)

    def end(self) -> int:
        end = self._transport.end_offsets(self._topic).get(0, 0)
        self._check_not_rewound(end)
        return end

    def propose(self, entries: Sequence[Entry]) -> list[Outcome]:
        """Append the entries, and return what the fold made of each."""
        if not entries:
            return []
        records = [Outgoing(self._topic, encode_entry(entry), partition=0) for entry in entries]
        offsets = self._transport.publish(records)
        self._check_not_rewound(offsets[0])
        outcomes = self._fold_until(offsets[-1] + 1, frozenset(offsets))
        if offsets[0] not in outcomes:
            raise BrokerUnavailable(f"{self._topic} was compacted just now: try again")
        return [outcomes[offset] for offset in offsets]

    def recheck(self) -> None:
        """Have the next calls compare what was folded lately with what the broker holds now."""
        if len(self._marks) > 1:
            with suppress(BrokerUnavailable):  # the open reader may be working still
                self._open()

    def close(self) -> None:
        """The next call reads on from where the ledger stands."""
        reader, self._reader = self._reader, None
        if reader is not None:
            reader.close()
        self._read_to, self._dump = 0, None

    def _open(self) -> Reader:
        first = self._first_offset()
        if 0 < self.ledger.offset < first:
            raise JournalCompacted(
                f"{self._topic} does not hold offset {self.ledger.offset}, which is to be read "
                "next: it was compacted meanwhile. Start again to carry on from what it holds now"
            )
        self._marks = {offset: mark for offset, mark in self._marks.items() if offset >= first}
        start = next(iter(self._marks), max(self.ledger.offset, first))
        reader = self._transport.reader(self._topic, {0: start})
        self.close()
        self._reader, self._read_to = reader, start
        return reader

    def _first_offset(self) -> int:
        return self._transport.start_offsets(self._topic).get(0, 0)

    def _replay(self, end: int, on_progress: OnProgress | None = None) -> None:
        is_long = end - self.ledger.offset > _LONG_REPLAY
        with no_collection() if is_long else nullcontext(), self.ledger.replaying():
            self._fold_until(end, on_progress=on_progress)

    def _fold_until(
        self, end: int, wanted: frozenset[int] = frozenset(), on_progress: OnProgress | None = None
    ) -> dict[int, Outcome]:
        outcomes: dict[int, Outcome] = {}
        silences = 0
        while min(self._read_to, self.ledger.offset) < end:
            before = self._read_to
            folded = self._fold_next(_POLL_SECONDS)
            outcomes |= {offset: folded[offset] for offset in folded.keys() & wanted}
            if on_progress:
                on_progress(min(self.ledger.offset, end), end)
            silences = 0 if self._read_to > before else silences + 1
            if silences > _PATIENCE:
                raise BrokerUnavailable(f"{self._topic} cannot be read at {self.ledger.offset}")
        return outcomes

    def _fold_next(self, timeout: float) -> dict[int, Outcome]:
        outcomes = {}
        records = self._poll(timeout)
        if not self.ledger.offset and self._reads_dump(records):
            return {}
        records = [record for record in records if record.offset < self._limit]
        for record in records:
            outcomes[record.offset] = fold_record(self.ledger, record)
        if outcomes:
            self._mark(records[-1])
        return outcomes

    def _reads_dump(self, records: Sequence[Record]) -> bool:
        try:
            self._dump = self._dump or _OpeningDump.at(records)
            if self._dump is None:
                return False
            if last := self._dump.fold_into(self.ledger, records):
                self._mark(last)
                self.close()
            elif not records and self._read_to >= self.end():
                raise self._dump.unfinished()
        except BrokerRefusal:
            self.close()
            raise
        return True

    def _poll(self, timeout: float) -> Sequence[Record]:
        """The records that are new to the ledger."""
        try:
            records = (self._reader or self._open()).poll(timeout)
            known = [record for record in records if record.offset < self.ledger.offset]
            for record in known:
                self._compare(record)
        except BrokerRefusal:
            read_to, was_open = self._read_to, self._reader is not None
            self.close()  # or the next call would read on past the fault
            if was_open and read_to < self._first_offset():
                return ()  # a compaction has overtaken the reader, but perhaps not the ledger
            raise
        if records:
            self._read_to = records[-1].offset + 1
        return records[len(known) :]

    def _compare(self, record: Record) -> None:
        if (mark := self._marks.get(record.offset)) is None:
            return
        if mark != _fingerprint(record):
            raise BrokerRefusal(
                f"entry {record.offset} of {self._topic} is not the one that was read from it: "
                f"{_LOST}"
            )
        if len(self._marks) > 1:
            del self._marks[record.offset]

    def _mark(self, record: Record) -> None:
        while len(self._marks) > 1:
            if (oldest := next(iter(self._marks))) >= record.offset - _MOST_REREAD:
                break
            del self._marks[oldest]
        self._marks[record.offset] = _fingerprint(record)

    def _check_not_rewound(self, end: int) -> None:
        if end < self.ledger.offset:
            raise BrokerRefusal(
                f"{self._topic} ends at {end}, but {self.ledger.offset} entries were read from it: "
                f"{_LOST}"
            )


class _OpeningDump:
    """The dump with which a journal begins."""

    def __init__(self, record: Record, head: Head) -> None:
        self._record, self._head, self._gathering = record, head, Gathering(record.offset)

    @staticmethod
    def at(records: Sequence[Record]) -> "_OpeningDump | None":
        """Given a journal's first records."""
        if not records:
            return None
        first = records[0]
        if isinstance(head := decode_dump_record(first.value), Head):
            return _OpeningDump(first, head)
        if first.offset:
            decode_entry(first.value)  # a later format asks for an upgrade
            raise BrokerRefusal(
                f"topic {first.topic} does not hold offset 0, and was not compacted: it has lost "
                "its first entries. Restore a backup under another --name"
            )
        return None

    def fold_into(self, ledger: Ledger, records: Sequence[Record]) -> Record | None:
        """Once the dump is whole, returns the record after which the journal goes on."""
        for record in records:
            if (text := self._gathering.add(record.value)) is not None:
                try:
                    fold_dump(text, ledger)
                except ValueError as error:
                    raise BrokerRefusal(f"{record.topic} is damaged: {error}") from None
                # Workers go on writing during a compaction, but not during a restore.
                last = record if self._head.backup else self._record
                fold_record(ledger, last)
                return last
        return None

    def unfinished(self) -> BrokerRefusal:
        if self._head.backup:
            return UnfinishedRestore(
                f"the restore into {self._record.topic} has not finished: wait for it, or run "
                "`askwise restore` again with the same file"
            )
        return BrokerRefusal(f"{self._record.topic} has lost records since it was compacted")


def fold_record(ledger: Ledger, record: Record) -> Outcome:
    value = record.value
    entry = DROPPED if is_of_dump(value) else read_entry(value, record.timestamp, ledger)
    if isinstance(entry, Unreadable) and entry is not DROPPED:
        log.warning("passing over journal entry %d: %s", record.offset, entry.cause)
    return ledger.fold(record.offset, record.timestamp, entry)


def require_stream(transport: Transport, topics: Topics) -> None:
    if not transport.end_offsets(topics.journal).get(0):
        raise InputError(
            f"there is no stream {topics.stream!r} on this broker: check --name and --broker, "
            "or start one with `askwise serve --labels a,b,c`"
        )


def read_ledger(transport: Transport, topics: Topics, progress: OnProgress | None = None) -> Ledger:
    require_stream(transport, topics)
    with closing(Journal(transport, topics.journal)) as journal:
        journal.catch_up(progress)
    return journal.ledger


def ledger_of(settings: Settings, progress: OnProgress | None = None) -> Ledger:
    with connect(settings, create=False) as transport:
        return read_ledger(transport, Topics.of(settings), progress)


def holds(transport: Transport, topic: str, fingerprints: Sequence[str]) -> bool:
    """Whether the journal has all of these records, which are in its order."""
    wanted = {int(each.partition(" ")[0]): each for each in fingerprints}
    # A compaction may overtake the search. Any other refusal is met again by the replay.
    with suppress(BrokerRefusal), closing(scan(transport, topic, {0: min(wanted)})) as records:
        found = (_fingerprint(record) for record in records if record.offset in wanted)
        return all(next(found, None) == each for each in fingerprints)
    return False


def _fingerprint(record: Record) -> str:
    """The broker's stamp tells two journals apart, even where their entries are the same."""
    return f"{record.offset} {record.timestamp} {sha256(record.value or b'').hexdigest()}"
