"""Moving answers from the labels topic into the journal."""

from collections.abc import Callable, Mapping, Sequence

from askwise.service.core.state.entries import Answered
from askwise.service.core.state.ledger import Outcome
from askwise.service.serialization.answers import AnswerOrder, read_answers, resumed
from askwise.service.serialization.faults import Fault
from askwise.service.serialization.instances import InstanceReader
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import Position, Record
from askwise.service.transports.reading import PinnedSubscription
from askwise.service.worker.metrics import Metrics


def record_answers(
    journal: Journal, reader: InstanceReader, records: Sequence[Record]
) -> tuple[list[Answered], list[Fault]]:
    """Those that the fold accepted, and the faults. The journal must have caught up."""
    (proposals, faults), accepted = read_answers(reader, records, journal.ledger), []
    outcomes = journal.propose([entry for _, entry in proposals])
    for (record, entry), outcome in zip(proposals, outcomes, strict=True):
        if outcome is Outcome.ACCEPTED:
            accepted.append(entry)
        elif outcome is not Outcome.SUPERSEDED:
            faults.append(Fault.refused(record, entry.id, outcome))
    return accepted, faults


class AnswerRecorder:
    def __init__(
        self,
        subscription: PinnedSubscription,
        journal: Journal,
        reader: InstanceReader,
        metrics: Metrics,
        dead_letter: Callable[[Sequence[Fault]], None],
    ) -> None:
        self._subscription, self._journal, self._reader = subscription, journal, reader
        self._metrics, self._dead_letter = metrics, dead_letter
        self._done: dict[int, Position] = {}
        self._order = AnswerOrder()
        self.partitions: set[int] = set()

    def step(self) -> int:
        """Returns how many records were handled."""
        delivery = self._subscription.poll(0)
        self.partitions = (self.partitions - delivery.revoked) | delivery.assigned.keys()
        for partition in delivery.revoked:
            self._done.pop(partition, None)
        self._take_over(delivery.assigned)
        if records := [self._order.stamped(record) for record in delivery.records]:
            self._record(records)
        reached = {r.partition: r.offset + 1 for r in records} | dict(delivery.passed)
        topic_id = self._subscription.topic_id
        self._done |= {p: self._order.position(p, at, topic_id) for p, at in reached.items()}
        if self._done and self._subscription.commit(self._done):
            self._done = {}
        return len(delivery.records)

    def close(self) -> None:
        self._subscription.close()

    def _take_over(self, assigned: Mapping[int, Position | None]) -> None:
        for partition, committed in assigned.items():
            start = committed and resumed(committed, self._subscription.topic_id)
            if start and start != committed:
                self._subscription.seek(partition, start.offset)
                self._done[partition] = start
            self._order.resume({partition: start})

    def _record(self, records: Sequence[Record]) -> None:
        self._journal.catch_up()  # the query may have been another worker's, a moment ago
        accepted, faults = record_answers(self._journal, self._reader, records)
        for entry in accepted:
            self._count(entry)
        self._dead_letter(faults)

    def _count(self, entry: Answered) -> None:
        self._metrics.answers.inc()
        ledger = self._journal.ledger
        query = ledger.queries.first.get(entry.id)
        example = ledger.examples.by_id.get(entry.id)  # an erasure may have followed it
        if query and example and example.first_source == entry.source:
            self._metrics.oracle_latency.observe(max(0, entry.source.timestamp - query.time) / 1000)
