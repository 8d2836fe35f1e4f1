import numpy as np

from askwise.service.core.batch import Batch
from askwise.service.worker.intake import Pooling


def test_a_backlog_is_gathered_into_larger_pools_within_the_same_wait():
    gathering = Pooling(size=50, wait=1.0)
    batch = Batch.of_vectors([str(row) for row in range(2000)], np.zeros((2000, 2)))
    gathering.add(batch, now=0.0)
    assert gathering.is_waiting(0.5, behind=True)
    assert not gathering.is_waiting(0.5)
    assert not gathering.is_waiting(1.0, behind=True)
    gathering.add(batch, now=0.5)
    assert not gathering.is_waiting(0.5, behind=True)
