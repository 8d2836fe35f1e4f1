"""`agreement`, through `ActiveLearner`. A model with fixed probabilities keeps these quick."""

import numpy as np
import pytest
from scipy.special import expit

from askwise.models import Model, Prediction
from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.service.storage.archive import read_archive


class Fixed(Model):
    """Its probabilities are right if `sharpness` is 1, and too bold above that."""

    def __init__(self, sharpness=1.0):
        self.sharpness = sharpness

    def learn(self, lessons):
        return self

    def predict(self, features):
        vectors = features.blocks["vector"]
        if (vectors > 1e6).any():
            raise ValueError("too large")
        return Prediction(expit(self.sharpness * vectors), vectors > 0)


def data(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(scale=5, size=(rows, 2))
    return X, (rng.random(X.shape) < expit(X)).astype(int)


def cascade(budget=None, seed=0, sharpness=1.0, **settings):
    usual = {"model": Fixed(sharpness), "strategy": "random", "word_vectors": False}
    return ActiveLearner(["a", "b"], budget, seed, **usual | {"agreement": 0.9} | settings)


def flow(learner, X, Y, start=0, size=100, reply=None):
    """The ids that were asked for, and the share of rows that end with the oracle's labels."""
    asked, right = [], ((X > 0) == Y).all(axis=1)
    for at in range(start, len(X), size):
        pool = range(at, min(at + size, len(X)))
        ids = learner.query(X[pool], pool)
        assert set(ids) <= set(pool)
        asked += ids
        if answered := reply(ids) if reply else ids:
            learner.teach(answered, Y[answered])
            right[answered] = True
    return asked, right.mean()


def holds(learner, true):
    found = learner.agreement()["agreement"]
    return found["low"] <= true <= found["high"]


@pytest.mark.parametrize("sharpness", [0.3, 4])
def test_the_agreement_is_kept_with_few_queries_whatever_the_models_calibration(sharpness):
    held = 0
    for seed in range(3):
        learner = cascade(seed=seed, sharpness=sharpness)
        asked, true = flow(learner, *data(4000, seed))
        assert 0.9 <= true < 0.94 and len(asked) < 0.42 * 4000
        report = learner.agreement()
        assert (report["asked"], report["calls_saved"]) == (len(asked), 4000 - len(asked))
        held += holds(learner, true)
    assert held >= 2


def test_it_is_kept_when_the_surest_predictions_go_wrong():
    X, Y = data(6000)
    Y[3000:][X[3000:, 0] > 6, 0] = 0
    assert flow(cascade(), X, Y)[1] >= 0.9


def test_skipped_queries_count_as_the_models_and_are_made_up_for():
    learner, skipped = cascade(), []

    def reply(ids):
        skipped.extend(ids[::3])
        learner.skip(ids[::3])
        return [id_ for id_ in ids if id_ not in ids[::3]]

    _, true = flow(learner, *data(4000), reply=reply)
    assert true >= 0.89 and holds(learner, true)
    assert learner.agreement()["unanswered"] == len(skipped)


def test_late_answers_keep_it_too():
    (X, Y), learner, waiting = data(4000), cascade(), [[]] * 5

    def reply(ids):
        waiting.append(ids)
        return waiting.pop(0)

    asked, _ = flow(learner, X, Y, reply=reply)
    assert learner.agreement()["waiting"] == len(learner.pending) > 0
    assert np.delete(((X > 0) != Y).any(axis=1), asked).sum() <= 400 and len(asked) < 2400


def test_checks_without_answers_are_no_evidence():
    (X, Y), learner = data(1500), cascade(query_ttl=0)
    flow(learner, X[:500], Y[:500])
    before = learner.agreement()
    flow(learner, X, Y, 500, reply=lambda ids: [])
    after = learner.agreement()
    assert after["checks"] == before["checks"] and after["unanswered"] > 500
    assert after["agreement"]["low"] < 0.8 < before["agreement"]["low"]


@pytest.mark.parametrize(("budget", "most"), [("10%", 300), (150, 150), ("200/hour", 200)])
def test_a_budget_stays_hard_and_its_cost_is_told(budget, most):
    learner = cascade(budget)
    asked, true = flow(learner, *data(3000))
    report = learner.agreement()
    assert len(asked) == most and report["unpaid"] > 1000
    assert true < 0.9 and holds(learner, true)


def test_without_a_budget_neither_five_percent_nor_max_pending_holds_it_back():
    learner = cascade(max_pending=10)
    assert len(learner.query(data(1200)[0])) == 1200 and not learner.agreement()["unpaid"]


def test_a_saved_learner_goes_on_alike_and_holds_nothing_for_rows_that_were_not_asked(tmp_path):
    (X, Y), learner = data(1200), cascade(agreement=0.6)
    asked, _ = flow(learner, X[:500], Y[:500])
    asked += flow(learner, X[:800], Y[:800], 500, size=1)[0]
    learner.save(tmp_path / "saved")
    entries = [each.entry.type for each in read_archive(tmp_path / "saved").ledger.accepted]
    assert entries.count("settled") <= 2 * len([id_ for id_ in asked if id_ >= 500]) + 6 < 100
    loaded = ActiveLearner.load(tmp_path / "saved", model=Fixed())
    assert loaded.agreement() == learner.agreement()
    assert flow(loaded, X, Y, 800) == flow(learner, X, Y, 800)


def test_retracted_answers_count_as_the_models_and_erased_ones_not_at_all():
    learner = cascade()
    asked, _ = flow(learner, *data(1000))
    before = learner.agreement()
    learner.retract(asked[-50:])
    assert learner.agreement()["unanswered"] == 50
    assert learner.agreement()["agreement"]["low"] < before["agreement"]["low"]
    learner.retract(undo=True)
    assert learner.agreement() == before
    learner.erase(asked[-50:])
    after = learner.agreement()
    assert (after["asked"], after["calls_saved"]) == (len(asked) - 50, before["calls_saved"])


def test_a_row_that_the_model_refuses_is_asked_for_once():
    (X, Y), learner = data(500), cascade()
    flow(learner, X, Y)
    assert learner.query([[1e9, 0], [9, 9], [1e9, 0]], [500, 501, 500]).count(500) == 1


def test_audits_still_stand_for_the_whole_stream():
    (X, Y), found = data(1500), []
    for seed in range(4):
        flow(learner := cascade(seed=seed), X, Y)
        found.append(learner.quality()["hamming_loss"]["estimate"])
    assert np.mean(found) == pytest.approx(np.mean((X > 0) != Y), abs=0.02)


@pytest.mark.parametrize("has_changed", [False, True])
def test_harder_queries_are_neither_a_drift_nor_the_oracles_fault(has_changed):
    (X, Y), learner = data(900), cascade(agreement=0.999, label_drift=False)
    X[:] = np.where(Y, 4, -4)
    X[500:] = np.random.default_rng(0).normal(scale=9 if has_changed else 0.1, size=(400, 2))
    for end in range(100, 901, 100):
        flow(learner, X[:end], Y[:end], end - 100)
        assert not learner.suspects()
    assert bool(learner._ledger.drifts) == has_changed


def test_it_means_nothing_for_a_file():
    assert ActiveLearner(["a"], word_vectors=False).agreement() is None
    with pytest.raises(InputError, match=r"rows>=0\.9"):
        cascade().label(data(10)[0], lambda rows: [])
