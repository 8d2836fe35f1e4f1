import json
import runpy
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from askwise.service import ActiveLearner
from askwise.service.core.reports.quality import quality
from support.data import ROOT
from support.journal import Folding, answered, asked, configured
from support.tasks import Echo, numbers_task


def audit(folding, predicted, present, absent=None, times=1, **fields):
    ledger = folding.ledger
    usual = {"reason": "audit", "model_version": 1, "stands_for": 10.0}
    for _ in range(times):
        id_ = f"i{ledger.offset}"
        query = asked(id_, seen=10**6, revision=ledger.revision)
        folding.fold(replace(query, predicted=tuple(predicted), **usual | fields))
        folding.fold(answered(id_, present, absent, revision=ledger.revision))
    return id_


def estimate(folding, measure="micro_f1"):
    return quality(folding.ledger)[measure]["estimate"]


def test_the_estimates_are_scikit_learns_with_sample_weights():
    rng, folding, names = np.random.default_rng(0), Folding(), np.array(["a", "b", "c"])
    Y = rng.random((90, 3)) < 0.4
    predicted, weights = Y ^ (rng.random(Y.shape) < 0.2), rng.uniform(1, 50, len(Y))
    for guess, true, weight in zip(predicted, Y, weights, strict=True):
        audit(folding, names[guess].tolist(), names[true].tolist(), stands_for=weight)
    report, given = quality(folding.ledger), {"y_pred": predicted, "sample_weight": weights}
    precision, recall, *_ = metrics.precision_recall_fscore_support(Y, **given)
    for found, due in [
        (report["micro_f1"], metrics.f1_score(Y, average="micro", **given)),
        (report["macro_f1"], metrics.f1_score(Y, average="macro", **given)),
        (report["hamming_loss"], metrics.hamming_loss(Y, **given)),
        (report["labels"]["b"]["precision"], precision[1]),
        (report["labels"]["c"]["recall"], recall[2]),
    ]:
        assert found["low"] < found["estimate"] == pytest.approx(due, abs=1e-6)
        assert due < found["high"]
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_only_answered_audits_of_a_trained_model_count():
    folding = Folding()
    audit(folding, "a", "b", times=5, reason="strategy")
    audit(folding, "", "b", times=5, model_version=0)
    audit(folding, "a", "", absent=(), times=5)
    audit(folding, "a", "a", times=29)
    report = quality(folding.ledger)
    assert (report["needed"], report["micro_f1"], report["labels"]) == (1, None, {})
    audit(folding, "a", "a")
    perfect = quality(folding.ledger)["micro_f1"]
    assert 0.9 < perfect["low"] < 0.95 and perfect["estimate"] == perfect["high"] == 1


def test_a_label_that_was_not_judged_is_neither_right_nor_wrong():
    folding = Folding()
    audit(folding, "ab", "a", absent=(), times=20)
    audit(folding, "ab", "a", absent=("b",), times=10)
    assert estimate(folding, "hamming_loss") == 10 / 40
    assert estimate(folding) == pytest.approx(60 / 70)


def test_a_correction_replaces_the_answer():
    folding = Folding()
    audit(folding, "a", "a", times=29)
    folding.fold(answered(audit(folding, "a", "b"), "a", at=2))
    assert estimate(folding) == 1


def test_rare_labels_have_no_figures_and_stay_out_of_macro_f1():
    folding = Folding()
    audit(folding, "", "b", times=9)
    audit(folding, "", "", times=21)
    report = quality(folding.ledger)
    assert (report["micro_f1"], report["macro_f1"]) == (None, None)
    audit(folding, "a", "a", times=10)
    report = quality(folding.ledger)
    assert (list(report["labels"]), report["macro_labels"]) == (["a"], 1)
    assert estimate(folding, "macro_f1") == 1


def test_audits_follow_renamed_and_retired_labels_and_outlast_other_settings():
    folding = Folding(decide={"a": 0.7}, rules=["a implies c"])
    audit(folding, "ab", "a", absent=("b",), times=30)
    same = {"decide": {"z": 0.7}, "rules": ["z implies c"], "budget": "900", "unsure": True}
    folding.fold(configured(2, ("z", "c"), renames={"a": "z"}, **same))
    assert quality(folding.ledger)["labels"]["z"]["precision"]["estimate"] == 1


@pytest.mark.parametrize(
    "change",
    [
        {"decide": {"b": 0.9}},
        {"decide": {"*": "recall>=0.9"}},
        {"rules": ["a implies b"]},
        {"labels": ("a", "b", "c", "new")},
        {"model": "svm"},
    ],
)
def test_audits_of_other_decisions_are_withdrawn_until_those_return(change):
    folding = Folding()
    audit(folding, "a", "a", times=30)
    folding.fold(configured(2, **change))
    report = quality(folding.ledger)
    assert (report["micro_f1"], report["needed"], report["left_out"]) == (
        None,
        30,
        {"outdated": 30},
    )
    audit(folding, "b", "c", times=30)
    assert estimate(folding) == 0
    folding.fold(configured(3))
    assert estimate(folding) == (0.5 if "labels" in change else 1)  # retiring withdraws nothing


def test_a_target_is_met_only_where_the_audits_interval_shows_it():
    (X, Y), level = numbers_task(2100), 0.8
    X[:, 0] += np.sign(X[:, 0])  # a gap, in which the first label's threshold falls
    learner = ActiveLearner(["a", "b", "c"], "10%", audit_share=1, decide=f"recall>={level}")
    learner.teach(range(-100, 0), Y[-100:], X[-100:])
    assert [(each["in_reach"], each["met"]) for each in learner.targets().values()] == [
        (True, False)
    ] * 3
    ids = learner.query(X[:2000])
    learner.teach(ids, Y[ids])
    for name, each in learner.targets().items():
        assert each["audited"] == learner.quality()["labels"][name]["recall"]
        assert each["met"] == (each["audited"]["low"] >= level)
    assert {each["met"] for each in learner.targets().values()} == {True, False}


def test_the_window_is_the_newer_half():
    folding = Folding()
    audit(folding, "a", "b", times=150)
    audit(folding, "a", "a", times=150, model_version=7)
    report = quality(folding.ledger)
    assert (report["audits"], report["instances"], report["model_versions"]) == (150, 1500, [7, 7])
    assert estimate(folding) == 1


def test_the_window_starts_at_the_last_change():
    folding = Folding()
    audit(folding, "a", "a", times=120)
    audit(folding, "a", "b", times=80)
    assert folding.ledger.steady_since == 120
    assert (quality(folding.ledger)["audits"], estimate(folding)) == (80, 0)


def test_one_audit_that_outweighs_the_rest_gives_a_wide_interval():
    folding = Folding()
    audit(folding, "a", "a", times=40)
    audit(folding, "a", "a", stands_for=1e6)
    assert quality(folding.ledger)["micro_f1"]["low"] < 0.1


def test_a_saved_learner_keeps_its_figures(tmp_path):
    X, Y = numbers_task(1000)
    learner = ActiveLearner(["a", "b", "c"], "10%", audit_share=0.5)
    assert (learner.quality()["needed"], learner.learning()) == (30, None)
    for pool in np.split(X, 5):
        ids = learner.query(pool)
        learner.teach(ids, Y[ids])
    learner.save(tmp_path / "saved")
    loaded = ActiveLearner.load(tmp_path / "saved")
    assert loaded.quality() == learner.quality() and learner.quality()["micro_f1"]
    assert loaded.learning() == learner.learning() and learner.learning()["changed"] > 0


@pytest.mark.slow
def test_the_intervals_hold_the_truth_about_nine_times_in_ten(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    run = runpy.run_path(str(ROOT / "benchmarks/coverage.py"))["run"]
    X, chance = np.random.default_rng(0).random((2, 5000, 4))
    Y = (chance < X).astype(float)
    outcomes = np.array([run(X, Y, seed, model=Echo(), strategy="random") for seed in range(200)])
    holds, width, error = outcomes[:, 0].T
    assert 0.85 <= holds.mean() <= 0.95
    assert width.mean() < 0.2 and abs(error.mean()) < 0.01
