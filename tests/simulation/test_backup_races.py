"""The instances topic changes between two of a backup's calls, which few seeds bring about."""

import pytest

from askwise.service.operations.backup import back_up
from askwise.service.storage.backup_file import Backup
from askwise.service.transports.base import BrokerUnavailable, Outgoing
from simulation.processes import Process
from simulation.transport import MemoryTransport
from simulation.world import World


def back_up_while(change, path):
    world = World(5)
    world.broker.calm = True
    for process in world.workers:
        process.run()

    class Changing(MemoryTransport):
        changes = iter([change])

        def end_offsets(self, topic):
            if topic.endswith("instances") and (due := next(self.changes, None)):
                due(world.broker, topic)
            return super().end_offsets(topic)

    operator = Process("backup", world.broker, world.settings, 0)
    operator.interrupt = lambda when, call: None
    try:
        back_up(Changing(world.broker, operator), world.settings, path)
    finally:
        for process in world.workers:
            process.kill()


def test_a_partition_that_is_added_meanwhile_can_be_restored(tmp_path):
    def grow(broker, topic):
        broker.add_partition(topic)
        broker.append(Outgoing(topic, b"[]", partition=len(broker.topics[topic]) - 1))

    back_up_while(grow, tmp_path / "backup")
    backup = Backup(tmp_path / "backup")
    (copy,) = backup.records("instances")
    assert copy.partition in backup.manifest.readings


def test_no_backup_mixes_the_offsets_of_a_deleted_topic_with_a_new_ones_records(tmp_path):
    with pytest.raises(BrokerUnavailable, match="was deleted: back up again"):
        back_up_while(lambda broker, topic: broker.recreate(topic, 1), tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []
