"""An operator who backs up to one file while the workers run, and whose backups are killed."""

from copy import copy

from askwise.service.operations.backup import back_up
from askwise.service.settings import Topics
from askwise.service.transports.base import BrokerRefusal
from simulation.evidence import BackedUp, Moment
from simulation.processes import CommandProcess


class Backups:
    def __init__(self, world, path, start):
        self._world, self._broker, self._start = world, world.broker, start
        self._topics = Topics.of(world.settings)
        self.path = path
        self.latest = None  # what is known of the one that the file should hold
        self._process = None

    def actions(self):
        return {self.back_up: 0.05, self.kill: 0.04}

    def back_up(self):
        world = self._world

        def command(transport):
            began, clients = self._moment(), copy(world.clients)
            try:
                back_up(transport, world.settings, self.path)
            except BrokerRefusal as error:  # it says so, and the earlier file stays
                if "does not hold offset" not in str(error):
                    raise
                self._broker.note("backup overtaken by retention")
                return
            read = process.read_to[self._topics.journal][0]
            self.latest = BackedUp(began, self._moment(), read, clients)
            self._broker.note("finished backup")

        if world.has_started() and not (self._process and self._process.alive):
            self._broker.note("backup")
            process = CommandProcess("backup", self._broker, world.settings, command, 0.005)
            self._start(process)
            self._process = process
            process.run(self._broker.rng.randint(1, 60))

    def kill(self):
        if self._process and self._process.alive:
            self._broker.note("killed backup")
            self._process.kill()

    def _moment(self):
        broker, evidence = self._broker, self._world.evidence
        return Moment(
            len(broker.topics[self._topics.journal][0].log),
            len(evidence.instances),
            len(evidence.answers),
            broker.written(self._topics.predictions),
            broker.written(self._topics.dead_letters),
            broker.life(self._topics.instances),
            [each.start for each in broker.topics[self._topics.instances]],
        )
