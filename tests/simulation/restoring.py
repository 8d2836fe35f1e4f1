"""A stream's second life: its backup is restored on another broker, and served there."""

import random

from askwise.service.errors import InputError
from askwise.service.operations.backup import restore_stream
from askwise.service.storage.backup_file import Backup
from simulation.broker import SESSION, Broker
from simulation.checker_restoring import inherited
from simulation.processes import CommandProcess
from simulation.world import World

_ATTEMPTS = 500


class RestoredWorld(World):
    ticks = 25

    def __init__(self, old, trace=None):
        self._rng = rng = random.Random(old.broker.rng.random())
        self._old, self._backup = old, old.backups.latest
        broker = Broker(rng, trace, "copy")
        broker.now, broker.skew = old.broker.now + 60_000, rng.choice([0, -3_600_000])
        self._set_up(broker, old.settings.model_copy(update={"name": "copy"}), old.error_rate)
        self.evidence = inherited(old.evidence, self._backup)

    def run(self):
        self._restore()
        self.evidence.failures += [f"{p.name}: {p.failure}" for p in self._processes if p.failure]
        if self.evidence.failures:
            return self.evidence
        self.clients = self._backup.clients.moved_to(self.broker, self._topics, self.evidence)
        self.workers = [self._start_worker() for _ in range(2)]
        return super().run()

    def _restore(self):
        """A restore that is killed is run again, and a worker may be started too early."""
        backup, broker, process = Backup(self._old.backups.path), self.broker, None

        def command(transport):
            try:
                restore_stream(transport, self.settings, backup)
            except InputError as error:  # an earlier try may have finished after all
                if "restored already" not in str(error):
                    raise

        for _ in range(_ATTEMPTS):
            if process is None:
                broker.note("restore")
                process = CommandProcess("restore", broker, self.settings, command, 0.003)
                process.writes_late = False
                self._processes.append(process)
            process.run(self._rng.randint(1, 60))
            if not process.alive:
                return
            if broker.chance(0.15):
                broker.note("killed restore")
                process.crash()
                process = None
                self._start_too_early()
            broker.advance(self._rng.randrange(SESSION))
        self.evidence.failures.append("the restore did not end")

    def _start_too_early(self):
        if any(each.log for each in self.broker.topics.get(self._topics.journal, ())):
            worker = self._start_worker()
            worker.error_rate = 0
            worker.run()
            if "UnfinishedRestore" in (worker.failure or ""):
                self.broker.note("worker waits for a restore")
                worker.failure = None
            worker.crash()

    def _actions(self):
        clients = self.clients
        actions = {clients.send_instances: 0.1, clients.send_an_example: 0.05}
        actions |= {clients.answer_a_query: 0.15, clients.correct_an_answer: 0.15}
        faults = [self._crash, self._stall, self._rebalance, self._forget_how_far]
        return actions | {fault: self._rng.choice([0, 0.05]) for fault in faults}

    def _forget_how_far(self):
        self.broker.note("expired offsets")
        self.broker.group(self._topics.instances).expire_offsets()

    def _try_a_future_format(self):
        pass
