"""An operator who erases, readmits, retracts and compacts, and whose compactions are killed."""

from contextlib import closing

from askwise.service.core.state.entries import Retracted
from askwise.service.operations.taking_back import (
    Retraction,
    compact_journal,
    erase_ids,
    readmit_ids,
    withdraw_results,
)
from askwise.service.settings import Topics
from askwise.service.storage.journal import Journal
from simulation.evidence import RETRACTED, digest
from simulation.processes import CommandProcess


class Operator:
    def __init__(self, broker, settings, evidence, clients, start):
        self._broker, self._settings, self._evidence = broker, settings, evidence
        self._topics, self._clients, self._start = Topics.of(settings), clients, start
        self._compactions = []
        self._erasures = {}  # the processes, by id

    def actions(self):
        return {
            self.erase: 0.04,
            self.readmit: 0.05,
            self.retract: 0.03,
            self.compact: 0.04,
            self.kill: 0.08,
        }

    def erase(self):
        """Mostly an instance that was asked for."""

        def command(transport):
            with closing(Journal(transport, self._topics.journal)) as journal:
                erase_ids(journal, [id_])
                withdraw_results(transport, self._topics, journal.ledger, [id_])

        evidence, (queries,) = self._evidence, self._broker.topics[self._topics.queries]
        ids = [each.record.key.decode() for each in queries.log]
        if not ids or self._broker.chance(0.3):
            ids = [evidence.id_of(name) for sent in evidence.instances[-3:] for name in sent.valid]
        ids = [id_ for id_ in ids if self._clients.name_of(id_) != self._clients.anchor]
        if ids and self._has_started() and self._is_decided(id_ := self._broker.rng.choice(ids)):
            evidence.erased.add(self._clients.name_of(id_))
            process = self._run("erasure", command)
            self._erasures[id_] = process

    def readmit(self):
        """Once for an id, and at a stroke while the clock is past every record so far.

        Only time tells the records of the erased instance from those of the new one.
        """
        broker, reused = self._broker, self._evidence.reused.values()
        ids = [id_ for id_ in self._erasures if id_ not in reused and self._is_decided(id_)]
        if ids and broker.now + broker.skew > broker.latest_stamp:
            id_ = broker.rng.choice(ids)
            process = self._started("readmission", self._with_journal(readmit_ids, [id_]), 0)
            while process.alive:
                process.run()
            self._clients.send_an_edit(id_)

    def retract(self):
        def command(transport):
            retraction = Retraction(transport, self._settings, entry, None)
            self._with_journal(retraction.carry_out)(transport)

        if self._has_started():
            entry = Retracted(annotators=(RETRACTED,), undo=self._broker.chance(0.3))
            self._run("undone retraction" if entry.undo else "retraction", command)

    def compact(self):
        def command(transport):
            compact_journal(transport, self._topics.journal)

        if self._has_started():
            self._compactions.append(self._run("compaction", command))

    def kill(self):
        if running := [process for process in self._compactions if process.alive]:
            self._broker.note("killed compaction")
            self._broker.rng.choice(running).kill()

    def _has_started(self):
        return bool(self._broker.topics[self._topics.journal][0].log)

    def _is_decided(self, id_):
        """No earlier command about the id can still take effect."""
        running = id_ in self._erasures and self._erasures[id_].alive
        return not running and not self._broker.is_on_its_way(digest(id_).encode())

    def _with_journal(self, action, *arguments):
        def command(transport):
            with closing(Journal(transport, self._topics.journal)) as journal:
                action(journal, *arguments)

        return command

    def _started(self, name, command, error_rate):
        self._broker.note(name)
        self._start(
            process := CommandProcess(name, self._broker, self._settings, command, error_rate)
        )
        return process

    def _run(self, name, command):
        process = self._started(name, command, 0.01)
        process.run(self._broker.rng.randint(1, 60))
        return process
