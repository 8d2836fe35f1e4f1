from itertools import pairwise

import numpy as np
import pytest

from askwise.cli.status import learning_lines
from askwise.service import ActiveLearner
from askwise.service.core.reports.learning_gain import learning
from askwise.service.core.state.entries import Probed, Unreadable, decode_entry, encode_entry
from askwise.service.core.state.ledger import Outcome
from support.journal import Folding, answered, configured, vector
from support.tasks import numbers_task


def probed(versions, gains):
    folding = Folding()
    for row in range(versions[-1]):
        folding.fold(answered(str(row), "a", instance=vector(str(row))))
    for (since, version), gain in zip(pairwise(versions), gains, strict=True):
        assert folding.fold(Probed(since, version, since, 0.05, gain)) is Outcome.ACCEPTED
    return folding


@pytest.mark.parametrize(
    ("versions", "gains", "level"),
    [
        ([100, 125, 160, 200], [0.003, 0.003, 0.003], True),
        ([100, 125, 160, 200], [0.003, 0.003, 0.02], True),
        ([100, 125, 160, 200], [0.01, 0.01, 0.0], False),
        ([25, 50, 100, 200], [0.01, 0.01, 0.01], True),
        ([125, 160, 200], [0.0, 0.0], False),
        ([20, 25, 32, 40], [0.0, 0.0, 0.0], False),
    ],
)
def test_the_rule(versions, gains, level):
    assert learning(probed(versions, gains).ledger)["levelled_off"] is level


def test_nothing_is_said_of_early_measurements_and_later_ones_read_as_a_gain():
    assert learning_lines(learning(probed([20, 30], [0.25]).ledger)) == []
    lines = learning_lines(learning(probed([25, 50, 100, 200], [0.04] * 3).ledger))
    assert [text for _, text in lines] == [
        "still improving: doubling the answers has lately added about 0.040 to micro-F1",
        "going from 100 to 200 answers changed 5.0% of the predicted labels",
    ]


def test_a_second_verdict_on_an_instance_is_no_new_answer():
    folding = Folding()
    for row in range(59):
        folding.fold(answered(str(row), "a", instance=vector(str(row))))
        folding.fold(answered(str(row), "ab", at=2))
    assert folding.ledger.examples.version == 118
    for since, version in pairwise([20, 40, 80, 118]):
        folding.fold(Probed(since, version, since, 0.05, 0.03))
    found = learning(folding.ledger)
    assert (found["answers"], found["trusted"]) == ([40, 59], False)
    assert found["gain_per_doubling"] == 0.03


def test_the_fold_takes_one_measurement_of_the_same_answers():
    folding = probed([20, 30], [0.1])
    assert folding.fold(Probed(21, 30, 21, 0.1, 0.1)) is Outcome.SUPERSEDED
    assert folding.fold(Probed(30, 31, 30, 0.1, 0.1)) is Outcome.NOT_DUE
    assert folding.fold(Probed(30, 30, 30, 0.1, 0.1)) is Outcome.NOT_DUE
    good = Probed(1, 2, 1, 0.5, -0.1)
    assert decode_entry(encode_entry(good)) == good
    for bad in (Probed(1, 2, 0, 0.5, 0.1), Probed(1, 2, 1, 0.5, float("nan"))):
        assert isinstance(decode_entry(encode_entry(bad)), Unreadable)


def test_new_labels_start_a_new_curve_and_a_new_budget_does_not():
    folding = probed([20, 30], [0.1])
    folding.fold(configured(2, budget="1%"))
    assert learning(folding.ledger)["model_versions"] == [20, 30]
    folding.fold(configured(3, labels=("a", "b", "c", "d")))
    assert learning(folding.ledger) is None


def verdicts(X, Y):
    learner, said = ActiveLearner(["a", "b", "c"], "10%"), []
    for pool in np.split(X, 15):
        ids = learner.query(pool)
        learner.teach(ids, Y[ids])
        said.append((learner.learning() or {}).get("levelled_off"))
    return said


def test_it_is_said_of_a_flat_curve_and_not_of_a_rising_one():
    X, Y = numbers_task(3000, width=20)
    assert not any(verdicts(X, Y))
    unrelated = np.random.default_rng(1).random(Y.shape) < [0.9, 0.7, 0.1]
    assert verdicts(X, unrelated)[-1]
