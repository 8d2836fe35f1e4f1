"""A learner that is given its rows long before their answers."""

import numpy as np
import pytest

from askwise.models.base import Model, Prediction
from askwise.service import ActiveLearner
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance
from askwise.service.core.selection import candidates
from askwise.strategies.base import Strategy, highest

ROWS = 30_000
X = np.column_stack([np.linspace(0, 1, ROWS), np.random.default_rng(0).random(ROWS)])


class Untaught(Model):
    """Choosing is under test, and a real model would take most of the time."""

    def learn(self, lessons):
        return self

    def predict(self, features):
        probabilities = np.full((len(features), 2), 0.6)
        return Prediction(probabilities, probabilities > 0.5)


class SecondColumn(Strategy):
    def select(self, model, pool, k, context):
        return highest(pool.blocks["vector"][:, 1], k, context.rng)


def loaded(budget="300", rows=X, **options):
    options = {
        "max_pending": 10,
        "strategy": "random",
        "model": Untaught(),
        "drift": False,
    } | options
    learner = ActiveLearner(["late", "high"], budget, **options)
    for pool in np.array_split(rows, 20):
        learner.query(pool)
    return learner


def work(learner, rounds=1000, skipped=lambda id_: False):
    """Returns the ids in the order of asking."""
    asked = []
    while rounds and (ids := learner.pending):
        learner.skip([id_ for id_ in ids if skipped(id_)])
        learner.teach(learner.pending, X[learner.pending] > 0.5)
        learner.query(X[:0])
        asked, rounds = asked + ids, rounds - 1
    return asked


def audits(learner):
    return [q.asked for q in learner._ledger.queries.first.values() if q.asked.reason == "audit"]


def test_queries_cover_the_backlog_evenly():
    asked = work(loaded())
    assert len(set(asked)) == 300
    assert np.histogram(asked[10:], 5, (0, ROWS))[0] == pytest.approx([58] * 5, abs=20)


@pytest.mark.parametrize("max_pending", [3, 15, 50])
def test_300_answers_end_with_an_estimate_of_quality(max_pending):
    learner = loaded(max_pending=max_pending)
    work(learner)
    report = learner.quality()
    assert (len(audits(learner)), report["audits"], report["needed"]) == (30, 30, 0)
    assert report["instances"] == pytest.approx(ROWS, rel=0.05)


def test_the_first_queries_wait_for_the_rest_of_a_file_that_comes_in_parts():
    learner = loaded(rows=X[::5])
    assert len(learner.pending) == 1
    assert max(learner.query(X[:0])) > 3000
    assert len(learner.pending) == 10
    assert len(ActiveLearner(["late"], "300", max_pending=10).query(X[:1000])) == 10


def test_a_skipped_audit_is_replaced():
    learner = loaded()
    work(learner, skipped=lambda id_: str(id_) in [a.instance.id for a in audits(learner)[:3]])
    assert (len(audits(learner)), learner.quality()["needed"]) == (33, 0)


def test_audits_are_not_what_the_strategy_left():
    learner = loaded("1000", X[::20], max_pending=50, strategy=SecondColumn(), audit_share=0.2)
    work(learner)
    features = np.array([each.instance.features for each in audits(learner)])
    assert features.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.06)


def test_a_saved_learner_goes_on_with_its_backlog(tmp_path):
    learner = loaded("60")
    work(learner, rounds=2)
    learner.save(tmp_path / "saved")
    asked = work(ActiveLearner.load(tmp_path / "saved", model=Untaught()))
    assert len(asked) == 40
    assert asked == work(learner)


def test_the_sample_lasts_for_a_large_budget(monkeypatch):
    monkeypatch.setattr(candidates, "FEWEST_ROWS", 50)
    monkeypatch.setattr(candidates, "SHORTLIST_SIZE", 10)
    assert len(work(loaded("400", max_pending=20))) == 400


def test_a_flowing_stream_favours_recent_instances():
    learner = ActiveLearner(
        ["late", "high"], "1000", max_pending=1, strategy="random", model=Untaught()
    )
    ages = []
    for end in range(300, ROWS + 1, 300):
        ids = learner.query(X[end - 300 : end])
        learner.skip(ids)
        ages.append(end - ids[0])
    assert np.median(ages[50:]) < 1500


def test_the_sample_is_bounded_in_rows_and_bytes(monkeypatch):
    assert len(loaded()._stream.proposer.candidates.waiting) <= 4096
    monkeypatch.setattr(candidates, "MOST_BYTES", 1_000_000)
    pool = candidates.CandidatePool(loaded(rows=X[:0])._stream.ledger)
    for start in range(0, 2000, 100):
        meta = {"attachment": "x" * 10_000}
        rows = Batch.of([Instance(str(start + n), text="a", meta=meta) for n in range(100)])
        pool.add(rows, paid=False, rereadable=True)
    assert 90 < len(pool.waiting) < 100
    assert np.mean([int(id_) for id_ in pool.waiting.ids]) == pytest.approx(1000, abs=200)
