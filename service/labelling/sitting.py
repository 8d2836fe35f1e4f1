"""One sitting: the reader, the worker and the oracle take turns on one thread.

Turns are short, so that an answer never waits long for the rest of the file. The model is trained
within the worker's turn, so every query is chosen by a model that knows all answers before it.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from askwise.service.core.state.budget import Rate, Total
from askwise.service.files import Table
from askwise.service.labelling.feeder import Feeder
from askwise.service.oracles.loop import Oracle
from askwise.service.serialization.queries import Key
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Transport
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.round import Worker
from askwise.service.worker.runner import restore
from askwise.service.worker.snapshots import Snapshots

_HEAD_START_SECONDS = 3.0  # of reading, before a person gets a query from what has been read
_SLICE_ROWS = 500
_FIRST_ROWS = 2000  # which the first queries are chosen from
_SENT_WHILE_READING = 20  # a turn; few, so that the file's end is reached soon
_IDLE_SECONDS = 0.05
_QUIET_TURNS = 10  # with nothing to do, after which the worker has asked all that it will


class Sitting:
    def __init__(
        self, settings: Settings, transport: Transport, worker: Worker, feeder: Feeder
    ) -> None:
        self._transport, self._topics = transport, Topics.of(settings)
        self.worker, self.feeder, self.ledger = worker, feeder, worker.ledger
        self._busy = True
        self._quiet_turns = 0

    def prepare(self, hurried: bool) -> Iterator[None]:
        """Reads the file and learns its labelled rows, and yields whenever it could be stopped.

        If `hurried`, a long file without labels is left to be read between the answers.
        """
        feeder, deadline = self.feeder, time.monotonic() + _HEAD_START_SECONDS
        hurried = hurried and not feeder.may_have_labels
        while not feeder.is_read and not (hurried and time.monotonic() > deadline):
            feeder.read(_SLICE_ROWS)
            yield
        yield from self._record_answers()
        for _ in range(_FIRST_ROWS // _SLICE_ROWS):
            feeder.send(_SLICE_ROWS)
        while not hurried and feeder.pile:
            self.worker.step(0)
            feeder.send(_FIRST_ROWS)
            yield

    def answered_queries(self) -> Iterator[Key]:
        """An oracle knows only its own answers, and another may have had an earlier sitting."""
        ledger = self.ledger
        for id_ in ledger.queries.first.keys() & ledger.examples.by_id.keys():
            rounds = range(1, ledger.queries.of(id_).next_repeat - (id_ in ledger.pending))
            yield from (Key(id_, ledger.erased.past_rounds(id_) + round_) for round_ in rounds)

    def turn(self, oracle: Oracle) -> None:
        spent = self.ledger.account.spent
        answered = oracle.step(0 if self._busy else _IDLE_SECONDS)
        fed = not answered and self._feed()
        self._busy = bool(self.worker.step(0) or answered or fed)
        waits = (
            self._busy
            or self.ledger.account.spent > spent
            or not self._has_read(self._topics.instances)
        )
        self._quiet_turns = 0 if waits else self._quiet_turns + 1

    def total(self) -> int | None:
        limits = self.ledger.account.limits
        return min((limit.count for limit in limits if isinstance(limit, Total)), default=None)

    def is_spent(self) -> bool:
        return (total := self.total()) is not None and self.ledger.account.spent >= total

    def is_finished(self) -> bool:
        """Every query has its answer, and no other will come."""
        ledger = self.ledger
        if ledger.pending or not self.feeder.is_read:
            return False
        if self.is_spent():
            return True
        if any(isinstance(limit, Rate) for limit in ledger.account.limits):
            done = len(ledger.examples.by_id) + len(ledger.erased)
            return done >= self.feeder.register.count and not ledger.queries.wanted
        return self._quiet_turns >= _QUIET_TURNS

    def waits_for_others(self, annotator: str) -> bool:
        """Only second opinions on this annotator's own answers are open, and no more will come."""
        pending = self.ledger.pending.values()
        barred = bool(pending) and all(annotator in query.asked.not_for for query in pending)
        return barred and self._quiet_turns >= _QUIET_TURNS

    def finish(self) -> None:
        """Learns every answer that was acknowledged."""
        for _ in self._record_answers():
            pass
        self.worker.finish()

    def _feed(self) -> bool:
        feeder = self.feeder
        if not feeder.is_read:
            feeder.read(_SLICE_ROWS)
            feeder.send(_SENT_WHILE_READING)
        elif feeder.pile:
            feeder.send(_SLICE_ROWS)
        else:
            return False
        return True

    def _record_answers(self) -> Iterator[None]:
        while not self._has_read(self._topics.labels):
            if not self.worker.answers.step():
                time.sleep(_IDLE_SECONDS)  # a killed sitting still holds the partition
            yield
        self.worker.step(0)

    def _has_read(self, topic: str) -> bool:
        group = self._topics.group("learners" if topic == self._topics.labels else "workers")
        committed = self._transport.committed(group, topic)
        ends = self._transport.end_offsets(topic).items()
        return all(end <= (committed[p].offset if p in committed else 0) for p, end in ends)


@contextmanager
def sitting_at(table: Table, settings: Settings, transport: Transport) -> Iterator[Sitting]:
    metrics, snapshots = Metrics(), Snapshots(settings)
    journal, trainer = restore(settings, transport, metrics, False, snapshots)
    with (
        closing(Worker(settings, transport, journal, trainer, metrics)) as worker,
        tempfile.TemporaryFile(dir=Path(settings.broker).parent) as scratch,
    ):
        feeder = Feeder(table, settings, transport, journal.ledger, scratch)
        yield Sitting(settings, transport, worker, feeder)
        snapshots.save(journal, trainer)
        snapshots.wait()
