"""Thresholds, precision and recall targets, and unsure labels."""

import numpy as np
import pytest

from askwise.models.kernel.fit import Fit
from askwise.service import ActiveLearner, Predictor
from askwise.service.core.prediction.thresholds import threshold_for
from askwise.service.core.state.entries import decode_entry, encode_entry
from askwise.service.core.state.settings import Target
from askwise.service.errors import InputError

LABELS = ["a", "b", "noise"]
TARGETS = {"a": "precision>=0.9", "b": "recall>=0.9", "noise": "precision>=0.9"}


def rows(count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 4))
    return X, np.c_[X[:, :2] + 0.6 * rng.normal(size=(count, 2)) > 0.5, rng.random(count) < 0.3]


def taught(count=400, **settings):
    learner, (X, Y) = ActiveLearner(LABELS, **settings), rows(count)
    learner.teach(range(count), Y, X)
    return learner


def thresholds(learner):
    return [each["threshold"] for each in learner.targets().values()]


def test_targets_hold_on_new_rows_and_the_cost_is_foreseen():
    learner, (X, Y) = taught(decide=TARGETS), rows(4000, seed=1)
    said, report = learner.predict(X) == 1, learner.targets()
    assert Y[said[:, 0], 0].mean() > 0.87 and said[Y[:, 1], 1].mean() > 0.87
    assert report["a"]["recall"] == pytest.approx(said[Y[:, 0], 0].mean(), abs=0.1)
    assert report["b"]["precision"] == pytest.approx(Y[said[:, 1], 1].mean(), abs=0.1)
    assert report["a"]["recall"] < report["a"]["without_target"]["recall"]
    assert [each["in_reach"] for each in report.values()] == [True, True, False]
    assert not said[:, 2].any()


@pytest.mark.parametrize("measure", ["precision", "recall"])
def test_a_label_that_is_told_apart_is_cut_in_the_gap(measure):
    probabilities = np.r_[np.linspace(0.01, 0.1, 50), np.linspace(0.9, 0.99, 50)]
    cut = threshold_for(Target(measure, 0.8), probabilities, probabilities.round(), 0.3)
    assert (cut.above, cut.precision, cut.recall) == (pytest.approx(0.5, abs=0.02), 1, 1)


def test_a_few_positives_prove_nothing():
    probabilities, truth = np.array([0.9, 0.8, 0.2, 0.1, 0.95]), np.array([1, 1, 1, 0, np.nan])
    assert threshold_for(Target("precision", 0.9), probabilities, truth, 0.5)[:3] == (1, False, 3)
    cut = threshold_for(Target("recall", 0.9), probabilities, truth, 0.5)
    assert not cut.met and 0.1 < cut.above < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("landmarks", [768, 32])
def test_rule_9_cuts_depend_on_neither_batching_nor_a_restart(landmarks, tmp_path):
    X, Y = rows(250)
    settings = {"decide": TARGETS, "model_params": {"landmarks": landmarks}}
    stepped, whole = (
        ActiveLearner(LABELS, **settings),
        taught(250, model_params=settings["model_params"]),
    )
    for start in range(0, 250, 25):
        stepped.teach(range(start, start + 25), Y[start : start + 25], X[start : start + 25])
    for row in range(12):  # corrections, on both sides of a calibration
        for learner in (stepped, whole):
            learner.teach([row], ~Y[[row]])
        whole.save(tmp_path / "saved")
        late = ActiveLearner.load(tmp_path / "saved")
        late.configure(decide=TARGETS)
        assert thresholds(late) == pytest.approx(thresholds(stepped), abs=1e-6)
        found, kept = (each._trained.decider.evidence.probabilities for each in (late, stepped))
        np.testing.assert_allclose(found, kept, atol=1e-4)


def test_configure_trains_nothing_and_changes_only_the_labels_that_it_names(monkeypatch):
    learner, (X, _) = taught(), rows(200, seed=1)
    probabilities, own = learner.predict_proba(X), learner.predict(X)
    monkeypatch.setattr(Fit, "calibrated", None)
    learner.configure(decide={"*": 0.8, "B": "auto"})
    learner.configure(decide={"noise": "Recall >= 90%"})
    assert (learner.predict_proba(X) == probabilities).all()
    assert (learner.predict(X)[:, :2] == np.c_[probabilities[:, 0] > 0.8, own[:, 1]]).all()
    assert [each["target"] for each in learner.targets().values()] == ["0.8", "recall>=0.9"]
    learner.configure(decide={"*": None, "noise": None})
    assert (learner.predict(X) == own).all() and learner.targets() == {}


def test_unsure_has_what_is_near_the_cut_and_what_a_target_overrules():
    learner, (X, _) = taught(unsure=True), rows(500, seed=1)
    own, p = learner.predict(X)[:, 0] == 1, learner.predict_proba(X)[:, 0]
    learner.configure(decide={"a": 0.8})
    near = (p > 2 / 3) & (p < 8 / 9)
    assert (learner.predict_unsure(X)[:, 0] == near | (own & (p <= 0.8))).all()
    assert ActiveLearner(LABELS, unsure=True).predict_unsure(X).all()
    with pytest.raises(InputError, match="unsure=True"):
        taught(10).predict_unsure(X)


def test_targets_travel_with_a_model_without_data(tmp_path):
    learner, (X, _) = taught(decide=TARGETS, unsure=True), rows(500, seed=1)
    assert learner.save_without_data(tmp_path / "model", X)["micro_f1"] > 0.95
    predictor = Predictor(tmp_path / "model")
    assert (predictor.predict(X) == (predictor.predict_proba(X) > thresholds(learner))).all()
    assert (predictor.predict_unsure(X) == learner.predict_unsure(X)).mean() > 0.9


def test_drift_is_watched_on_the_models_own_labels_and_quality_on_the_published_ones():
    learner = taught(decide={"*": 1.0}, budget="50%")
    learner.query(rows(100, seed=1)[0], ids=range(1000, 1100))
    asked = [query.asked for query in learner._ledger.queries.first.values()]
    assert any(each.predicted for each in asked)
    assert not any(map(learner._ledger.predicted, asked))
    assert decode_entry(encode_entry(asked[0])).decided == ()


def test_queries_favour_a_label_whose_target_is_unmet():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2100, 8))
    Y = [2, *[0] * 7] < X

    def positives_found(decide):
        learner = ActiveLearner(list("abcdefgh"), "5%", decide=decide, audit_share=0)
        learner.teach(range(100), Y[:100], X[:100])
        for pool in np.arange(100, 2100).reshape(10, -1):
            asked = learner.query(X[pool], ids=pool.tolist())
            learner.teach(asked, Y[asked])
            yield Y[asked, 0].sum()

    assert sum(positives_found({"a": "precision>=0.99"})) > 1.5 * sum(positives_found(None))


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"decide": {"nois": 0.5}}, "no label 'nois' .did you mean 'noise'"),
        ({"decide": {"a": "f1>=0.9"}}, "'f1>=0.9' for 'a' must be a threshold such as"),
        ({"decide": {"a": 70}}, "from 0 to 1"),
        ({"decide": "recall>=1"}, "above 0 and below 1"),
        ({"decide": {"a": float("nan")}}, "must be a threshold"),
        ({"unsure": 0.1}, "unsure"),
        ({"decide": TARGETS, "model": "svm", "strategy": "random"}, "needs leave-one-out"),
    ],
)
def test_a_bad_setting_is_refused(settings, fault):
    with pytest.raises(InputError, match=fault):
        ActiveLearner(LABELS, **settings)


def test_any_model_takes_a_fixed_threshold():
    learner, (X, _) = taught(60, model="svm", strategy="random", decide=0.7), rows(50, seed=1)
    assert (learner.predict(X) == (learner.predict_proba(X) > 0.7)).all()
    assert learner.targets()["a"]["precision"] is None
