"""The one read-only view of a stream: its ledger, with the answers that no worker has recorded.

The page, `status`, exports and tests all read this, so that they cannot disagree.
"""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from typing import NamedTuple

from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.serialization.answers import AnswerOrder, read_answers, resumed
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.write import room_within
from askwise.service.settings import Settings, Topics
from askwise.service.storage.journal import Journal, JournalCompacted, OnProgress, read_ledger
from askwise.service.timer import Timer
from askwise.service.transports.base import AccessDenied, BrokerRefusal, Record, Transport
from askwise.service.transports.reading import Tail

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 1000
_READING_SECONDS = 0.3  # at a time, since requests wait meanwhile
_REFUSED_SECONDS, _DENIED_SECONDS = 2.0, 60.0  # between two tries, each of which the broker logs
_UNSTARTED = "No worker has started this stream yet."


class Waiting(NamedTuple):
    answers: int = 0
    unusable: int = 0  # a worker will make dead letters of them
    refusal: str | None = None  # why they could not be read


def read_view(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> tuple[Ledger, Waiting]:
    """The view as it is now. No `Journal` may go on from this ledger."""
    waiting = Unrecorded(transport, settings)
    ledger = read_ledger(transport, Topics.of(settings), progress)
    return ledger, waiting.fold_into(ledger)


class View:
    """The view as it changes. Only one thread may use it.

    It follows the journal itself, unless it is given a `journal` that someone else follows.
    """

    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        topics: Topics | None = None,
        journal: Journal | None = None,
    ) -> None:
        self._transport, self._topics = transport, topics or Topics.of(settings)
        self.journal = journal or Journal(transport, self._topics.journal)
        self._unrecorded = Unrecorded(transport, settings, self._topics, follows=True)
        self._pause = Timer()
        self._ahead: Ledger | None = None
        self._basis: tuple[object, ...] = ()
        self._folded = 0  # of the unrecorded answers, into `_ahead`
        self.caveat: str | None = _UNSTARTED  # why there is no ledger, in words for the page
        self.is_reading = False  # the ledger is on its way

    @property
    def recorded(self) -> Ledger | None:
        """What models are trained on. Do not keep it: after a compaction it may be another."""
        return None if self.caveat else self.journal.ledger

    @property
    def ledger(self) -> Ledger | None:
        """None with a `caveat`. It holds until the next `follow`."""
        recorded, records = self.recorded, self._unrecorded.records
        if recorded is None or not records:
            self._ahead = None
            return recorded
        basis = recorded, recorded.offset, records[0]
        if self._ahead is None or basis != self._basis:
            self._ahead, self._basis, self._folded = recorded.ahead(), basis, 0
        self._unrecorded.fold_into(self._ahead, records[self._folded :])
        self._folded = len(records)
        return self._ahead

    def follow(self) -> None:
        """Take in every answer that was acknowledged before this call."""
        if self._pause.is_running:
            return
        try:
            self._unrecorded.read()
            self._read_journal()
        except JournalCompacted:
            self.journal.close()
            self.journal = Journal(self._transport, self._topics.journal)
            self.caveat, self.is_reading = "Reading the stream's history.", True
        except BrokerRefusal as error:
            self.close()
            if (caveat := f"The stream cannot be read: {error}") != self.caveat:
                log.error("%s", caveat)
            self.caveat, self.is_reading = caveat, False
            self._pause.start(
                _DENIED_SECONDS if isinstance(error, AccessDenied) else _REFUSED_SECONDS
            )

    def close(self) -> None:
        self.journal.close()
        self._unrecorded.close()

    def _read_journal(self) -> None:
        journal, turn = self.journal, Timer(_READING_SECONDS).start()
        if not self.caveat:  # on show, it must not lack an answer that has left `_unrecorded`
            journal.catch_up()
            return
        end = journal.end()
        while journal.ledger.offset < end and turn.is_running:
            journal.follow()
        self.is_reading = journal.ledger.offset < end
        if self.is_reading:
            self.caveat = f"Reading the stream's history: {journal.ledger.offset / end:.0%} so far."
        else:
            self.caveat = None if journal.ledger.revision else _UNSTARTED


class Unrecorded:
    """The labels topic beyond the workers' commits.

    Read it before the journal, so that the ledger knows what each answer is for, and has every
    answer that is not here. Unless it `follows` the topic, it is read once, when it is made.
    """

    def __init__(
        self,
        transport: Transport,
        settings: Settings,
        topics: Topics | None = None,
        follows: bool = False,
    ) -> None:
        self._transport, self._topics = transport, topics or Topics.of(settings)
        self._reader = InstanceReader(settings.fields(), settings.max_instance_bytes)
        self._tail: Tail | None = None
        self._topic_id, self._order, self._looks = "", AnswerOrder(), Timer(_REFUSED_SECONDS)
        self._limited_at = 0  # the revision
        self._refusal: str | None = None
        self.records: list[Record] = []
        self.unusable: list[Record] = []  # of those that were folded last
        if not follows:
            try:
                with closing(self):
                    self.read()
            except BrokerRefusal as error:
                self._refusal = str(error)

    def read(self) -> None:
        transport, topic = self._transport, self._topics.labels
        if self._tail and self._looks.is_due() and transport.topic_id(topic) != self._topic_id:
            self.close()
        if self._tail is None:
            transport.end_offsets(topic)  # a group's offsets leave out a topic that is denied
            self._topic_id, self.records = transport.topic_id(topic), []
        if self._tail is None or self.records:
            committed = transport.committed(self._topics.group("learners"), topic)
            starts = {p: resumed(at, self._topic_id) for p, at in committed.items()}
            since = {partition: at.offset for partition, at in starts.items()}
            self.records = [r for r in self.records if r.offset >= since.get(r.partition, 0)]
            if self._tail is None:
                self._tail, self._order = Tail(transport, topic, since), AnswerOrder()
                self._order.resume(starts)
        try:
            self.records += map(self._order.stamped, self._tail.read())
        except BaseException:
            self.close()
            raise

    def fold_into(self, ledger: Ledger, records: Sequence[Record] | None = None) -> Waiting:
        """As a worker would, but in memory alone."""
        records, answers, self.unusable = self.records if records is None else records, 0, []
        if records and self._limited_at != ledger.revision:
            self._limit_instance_size(ledger)
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            part = records[start : start + _RECORDS_AT_ONCE]
            proposals, faults = read_answers(self._reader, part, ledger)
            self.unusable += [fault.record for fault in faults]
            for record, entry in proposals:
                outcome = ledger.fold(ledger.offset, ledger.time, entry)
                answers += outcome is Outcome.ACCEPTED
                if outcome not in (Outcome.ACCEPTED, Outcome.SUPERSEDED):
                    self.unusable.append(record)
        return Waiting(answers, len(self.unusable), self._refusal)

    def close(self) -> None:
        """The next `read` starts from the commits again."""
        tail, self._tail = self._tail, None
        if tail is not None:
            tail.close()

    def _limit_instance_size(self, ledger: Ledger) -> None:
        """A worker refuses an example that the journal has no room for."""
        self._limited_at = ledger.revision
        with suppress(BrokerRefusal):  # one who only reads may have no right to ask
            partitions = len(self._transport.partitions(self._topics.instances))
            limit = self._transport.max_record_bytes(self._topics.journal)
            room = room_within(limit, ledger.config, partitions)
            self._reader.max_bytes = min(self._reader.max_bytes, room)
