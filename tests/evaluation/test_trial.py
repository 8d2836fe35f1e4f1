import numpy as np
import pytest

from askwise.evaluation.protocols import paced_budget
from askwise.evaluation.trial import Sample, run_trial, yeast


@pytest.fixture(scope="module")
def sample():
    return Sample.of("yeast", yeast(), seed=0)


def test_on_yeast_the_loop_learns_without_asking_for_held_out_rows(sample):
    assert (sample.dataset.X.shape, sample.dataset.Y.shape) == ((2417, 103), (2417, 14))
    rounds = list(run_trial(sample, "variance", ("10%",), seed=0))
    assert all(each.asked == each.answers == each.seen // 10 for each in rounds)
    assert rounds[-1].seen == 1612
    assert rounds[-1].f1 > max(0.62, rounds[0].f1)
    streamed, held_out = sample.split(0)
    assert not np.intersect1d(streamed, held_out).size
    asked = {id for each in rounds for id in each.queries}
    assert len(asked) == 161
    assert asked <= {sample.dataset.ids[row] for row in streamed}


def test_a_total_is_spent_evenly_and_in_full(sample):
    rounds = list(run_trial(sample, "random", paced_budget(["40"], sample.streamed), seed=0))
    assert rounds[-1].answers == 40
    assert 19 <= rounds[len(rounds) // 2].answers <= 22
