"""The real code as processes that the simulation stops and resumes between I/O steps."""

import math
import traceback
from contextlib import closing, suppress

from greenlet import greenlet

from askwise.service.core.state.entries import FutureFormat
from askwise.service.errors import InputError
from askwise.service.operations.configure import reconfigure
from askwise.service.settings import Topics
from askwise.service.storage.journal import Journal, JournalCompacted
from askwise.service.transports.base import BrokerUnavailable
from askwise.service.worker.round import Worker
from askwise.service.worker.runner import restore
from askwise.service.worker.snapshots import Snapshots
from simulation.evidence import LABELS, name_of
from simulation.transport import MemoryTransport


class Process:
    def __init__(self, name, broker, settings, error_rate):
        self.name, self.error_rate = name, error_rate
        self._broker, self._settings = broker, settings
        self._transport = MemoryTransport(broker, self)
        self.alive = True
        self.failure = None  # the traceback that ended it
        self.skew = 0
        self.silent_since = None
        self.wakes_at = 0
        self.writes_late = True  # whether a request may arrive again, or after its failure
        self.read_to = {}  # its latest reader's positions, by topic
        self._turn = 0
        self._greenlet = greenlet(self._guarded)

    def clock(self):
        return (self._broker.now + self.skew) / 1000

    def run(self, points=math.inf):
        """Up to the end of a round, or until it has passed so many points around I/O steps."""
        self._turn, self.silent_since = points, None
        self._greenlet.switch()

    def stall(self, milliseconds):
        self.silent_since = self.silent_since or self._broker.now
        self.wakes_at = self._broker.now + milliseconds

    def kill(self):
        self.alive = False
        self._greenlet.throw()

    def crash(self):
        """Its groups notice that it is silent."""
        self.stall(0)
        self.kill()

    def interrupt(self, when, call):
        self._turn -= 1
        if self._turn <= 0:
            self._pause()
        if self._broker.chance(self.error_rate):
            self._broker.note(f"error {when} a call", f"{self.name} {call}")
            raise BrokerUnavailable("the connection broke")

    def _pause(self):
        self._greenlet.parent.switch()

    def _retrying(self, attempt):
        while True:
            with suppress(BrokerUnavailable):
                return attempt()
            self._pause()

    def _command_retried(self, command):
        """An operator also runs it again when a compaction has overtaken it."""
        while True:
            with suppress(JournalCompacted):
                return self._retrying(command)

    def _guarded(self):
        try:
            self._main()
        except FutureFormat as error:  # every run ends with it, and a traceback is slow to make
            self.failure = str(error)
        except JournalCompacted:  # it exits, and is started again
            self._broker.note("overtaken by a compaction", self.name)
        except Exception:
            self.failure = traceback.format_exc(limit=-3)
        self.alive = False


class WorkerProcess(Process):
    """Goes through outages as `askwise serve` does: with a new Worker on the same journal."""

    def __init__(self, name, broker, settings, error_rate, metrics, snapshots):
        super().__init__(name, broker, settings, error_rate)
        self._metrics = metrics
        self._snapshots = Snapshots(settings) if snapshots else None
        self.snapshot_is_due = False
        self.worker = None
        self.after_erasures = {}  # its candidates a round after each, by the journal's offset then
        self.stopping = False

    def candidates(self):
        return frozenset(name_of(each.to_json()) for each in self.worker.proposer.state()[0])

    def _main(self):
        settings, transport, metrics = self._settings, self._transport, self._metrics
        state = self._retrying(
            lambda: restore(settings, transport, metrics, False, self._snapshots)
        )
        if self._snapshots and self._snapshots._saved_offset:
            self._broker.note("start from a snapshot", self.name)
        self._retrying(
            lambda: self._serve(Worker(settings, transport, *state, metrics, self.clock), state)
        )

    def _serve(self, worker, state):
        self.worker, noted = worker, 0
        with closing(worker):
            while not self.stopping:
                offset, erasure = worker.ledger.offset, worker.ledger.erased.generation
                worker.step(0)
                if erasure > noted:
                    noted, self.after_erasures[offset] = erasure, self.candidates()
                if self.snapshot_is_due:
                    self.snapshot_is_due = False
                    self._snapshots.save(*state)
                    self._snapshots.wait()
                self._pause()
            worker.finish()


class CommandProcess(Process):
    """Tried until it succeeds."""

    def __init__(self, name, broker, settings, command, error_rate):
        super().__init__(name, broker, settings, error_rate)
        self._command = command

    def _main(self):
        self._command_retried(lambda: self._command(self._transport))


class ConfigureProcess(Process):
    """`askwise configure`, tried until it succeeds."""

    def __init__(self, broker, settings, changes, labels=None):
        super().__init__("operator", broker, settings.model_copy(update=changes), 0.01)
        self._only, self._labels = changes.keys(), labels

    def _main(self):
        self._command_retried(self._configure)

    def _configure(self):
        with closing(Journal(self._transport, Topics.of(self._settings).journal)) as journal:
            journal.catch_up()
            try:
                reconfigure(journal, self._settings, self._only, self._labels)
            except InputError:  # an earlier try may have renamed or retired the label after all
                if journal.ledger.config.labels == LABELS:
                    raise
