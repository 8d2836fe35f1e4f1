from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from askwise.service import ActiveLearner
from askwise.service.core.reports.label_estimates import is_due, label_estimates
from askwise.service.core.state.entries import (
    Erased,
    Estimated,
    Unreadable,
    decode_entry,
    encode_entry,
)
from askwise.service.core.state.ledger import Outcome
from askwise.service.core.state.taking_back import id_digests
from support.journal import Folding, answered, configured, vector
from support.tasks import numbers_task

ENTRY = Estimated(0, 1, 0, 2, 50, 2, (8, 1, 0), (10, 4, 0), (10, 1, 0))


def two_answers():
    folding = Folding()
    for id_ in "xy":
        folding.fold(answered(id_, "a", instance=vector(id_)))
    return folding


def taught(**settings):
    """Nothing can be learned of the last label."""
    X, Y = numbers_task(2000)
    Y[:, 2] = np.random.default_rng(5).random(len(Y)) < 0.15
    learner = ActiveLearner(["a", "b", "c"], "10%", **settings)
    for pool in np.split(X[:1000], 5):
        ids = learner.query(pool)
        learner.teach(ids, Y[ids])
    said, truth = learner.predict(X[1000:]), Y[1000:]
    return learner, dict(zip("abc", 2 * (said * truth).sum(0) / (said + truth).sum(0), strict=True))


@pytest.mark.parametrize("settings", [{}, {"decide": {"a": 0.99}}])
def test_the_estimates_come_near_the_held_out_f1_of_the_decisions_made(settings):
    learner, real = taught(**settings)
    found = learner.label_estimates()
    assert (found["basis"], found["answers"]) == ("leave-one-out", 100)
    assert {row["label"]: row["f1"] for row in found["labels"]} == pytest.approx(real, abs=0.2)
    assert [row["f1"] for row in found["labels"]] == sorted(row["f1"] for row in found["labels"])


def test_another_model_is_judged_by_its_queries():
    found = taught(model=LogisticRegression(), strategy="random")[0].label_estimates()
    assert (found["basis"], found["answers"], found["labels"][0]["label"]) == ("queries", 80, "c")


def test_a_label_that_was_never_judged_does_not_count_as_wrong():
    X, Y = numbers_task(80)
    learner = ActiveLearner(["a", "b", "c"])
    assert [row["f1"] for row in learner.label_estimates()["labels"]] == [None] * 3
    learner.teach(range(80), np.where([True, True, False], Y, np.nan), X)
    unjudged, *others = learner.label_estimates()["labels"]
    assert (unjudged["label"], unjudged["f1"]) == ("c", None) and others[0]["f1"] > 0.6


def test_the_fold_takes_only_a_newer_estimate_that_fits():
    folding = two_answers()
    assert folding.fold(replace(ENTRY, version=3)) is Outcome.NOT_DUE
    assert folding.fold(replace(ENTRY, hits=(), predicted=(), present=())) is Outcome.UNKNOWN_LABEL
    assert folding.fold(replace(ENTRY, revision=2)) is Outcome.SUPERSEDED
    assert folding.fold(decode_entry(encode_entry(ENTRY))) is Outcome.ACCEPTED
    assert folding.fold(ENTRY) is Outcome.SUPERSEDED
    assert isinstance(decode_entry(encode_entry(replace(ENTRY, hits=(-1, 0, 0)))), Unreadable)


def test_an_estimate_follows_the_labels_and_goes_with_an_erasure():
    folding = two_answers()
    folding.fold(ENTRY)
    folding.fold(configured(2, labels=("b", "new", "a")))
    assert label_estimates(folding.ledger)["labels"] == [
        {"label": "new", "f1": None, "precision": None, "recall": None, "positives": 0},
        {"label": "b", "f1": 0.4, "precision": 0.25, "recall": 1.0, "positives": 0},
        {"label": "a", "f1": 0.8, "precision": 0.8, "recall": 0.8, "positives": 2},
    ]
    folding.fold(configured(3, labels=("b", "a"), decide={"b": 0.9}))
    assert [row["f1"] for row in label_estimates(folding.ledger)["labels"]] == [None, 0.8]
    folding.fold(Erased(id_digests(["x"])))
    assert label_estimates(folding.ledger)["basis"] == "queries"
    assert "estimated" not in [each.entry.type for each in folding.ledger.accepted]


@pytest.mark.parametrize(("room", "due"), [(None, True), (9, False)])
def test_none_is_recorded_that_would_not_fit(room, due):
    learner = ActiveLearner(["a"])
    learner.teach([0, 1], [[1], [0]], [[0], [1]])
    assert is_due(learner._ledger, learner._trained, False, room) is due


def test_a_drift_in_one_label_makes_a_new_estimate_due(monkeypatch):
    learner = ActiveLearner(["a", "b", "c"])
    learner.teach(range(3), np.eye(3), np.eye(3))
    assert learner._ledger.fold(learner._ledger.offset, 0, ENTRY) is Outcome.ACCEPTED
    assert not is_due(learner._ledger, learner._trained, False, None)
    changes = [SimpleNamespace(label=0, row=0, found_at=3)]
    monkeypatch.setattr(type(learner._ledger.forgetting), "label_changes", changes)
    monkeypatch.setattr(learner._ledger.forgetting, "outdated", dict)
    assert is_due(learner._ledger, learner._trained, False, None)
