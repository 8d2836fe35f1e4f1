"""Answers that the broker has acknowledged, and that no worker has put in the journal yet."""

from collections.abc import Mapping
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple

from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.read_answers import AnswerOrder, read_answers, resumed
from askwise.service.serialization.write import room_within
from askwise.service.settings import Settings, Topics
from askwise.service.storage.journal import OnProgress, read_ledger
from askwise.service.transports.base import BrokerRefusal, Position, Record, Transport
from askwise.service.transports.reading import scan

_RECORDS_AT_ONCE = 1000


class Waiting(NamedTuple):
    answers: int = 0
    unusable: int = 0  # a worker will make dead letters of them
    refusal: str | None = None  # why they could not be read


class WaitingAnswers:
    """Make it before the journal is read, so that the ledger knows what each answer is for."""

    def __init__(self, transport: Transport, settings: Settings) -> None:
        self._transport, self._topics = transport, Topics.of(settings)
        self._reader = InstanceReader(settings.fields(), settings.max_instance_bytes)
        self._committed: Mapping[int, Position] = {}
        self._ends: Mapping[int, int] = {}
        self._refusal: str | None = None
        self.unusable: list[Record] = []
        try:
            self._ends = transport.end_offsets(self._topics.labels)
            committed = transport.committed(self._topics.group("learners"), self._topics.labels)
            topic_id = transport.topic_id(self._topics.labels) if committed else ""
            self._committed = {p: resumed(at, topic_id) for p, at in committed.items()}
        except BrokerRefusal as error:
            self._refusal = str(error)

    def fold_into(self, ledger: Ledger) -> Waiting:
        """As a worker would, but in memory alone. No `Journal` may go on from this ledger."""
        if self._refusal:
            return Waiting(refusal=self._refusal)
        self._limit_instance_size(ledger)
        order, answers = AnswerOrder(), 0
        order.resume(self._committed)
        since = {partition: at.offset for partition, at in self._committed.items()}
        try:
            with closing(scan(self._transport, self._topics.labels, since)) as found:
                earlier = (r for r in found if r.offset < self._ends.get(r.partition, 0))
                while records := list(map(order.stamped, islice(earlier, _RECORDS_AT_ONCE))):
                    proposals, faults = read_answers(self._reader, records, ledger)
                    outcomes = [ledger.fold(ledger.offset, ledger.time, e) for _, e in proposals]
                    answers += outcomes.count(Outcome.ACCEPTED)
                    self.unusable += [fault.record for fault in faults]
                    self.unusable += [
                        record
                        for (record, _), outcome in zip(proposals, outcomes, strict=True)
                        if outcome not in (Outcome.ACCEPTED, Outcome.SUPERSEDED)
                    ]
        except BrokerRefusal as error:
            return Waiting(answers, len(self.unusable), str(error))
        return Waiting(answers, len(self.unusable))

    def _limit_instance_size(self, ledger: Ledger) -> None:
        """A worker refuses an example that the journal has no room for."""
        with suppress(BrokerRefusal):  # one who only reads may have no right to ask
            partitions = len(self._transport.partitions(self._topics.instances))
            limit = self._transport.max_record_bytes(self._topics.journal)
            room = room_within(limit, ledger.config, partitions)
            self._reader.max_bytes = min(self._reader.max_bytes, room)


def with_all_answers(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> tuple[Ledger, Waiting]:
    """The ledger as it will be once a worker has caught up with the answers."""
    waiting = WaitingAnswers(transport, settings)
    ledger = read_ledger(transport, Topics.of(settings), progress)
    return ledger, waiting.fold_into(ledger)
