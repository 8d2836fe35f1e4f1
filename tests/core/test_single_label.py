"""One label for each row, from Python."""

import numpy as np
import pandas as pd
import pytest

from askwise.service import ActiveLearner, Predictor
from askwise.service.errors import InputError

CLASSES = np.array(["a", "b", "c", "d"])
CENTRES = np.array([[0, 0], [1.5, 0], [8, 0], [0, 8]])  # only a and b are alike


def blobs(count, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=count)
    return CENTRES[y] + rng.normal(size=(count, 2)), CLASSES[y]


def taught(count=200, **settings):
    learner, (X, y) = ActiveLearner(CLASSES.tolist(), single_label=True, **settings), blobs(count)
    learner.teach(range(count), y, X)
    return learner


def pairs(report):
    return {(each["true"], each["predicted"]) for each in report["confusions"][:2]}


@pytest.mark.parametrize("count", [0, 3, 200])
def test_probabilities_sum_to_one_and_the_likeliest_is_given(count):
    learner = taught(count) if count else ActiveLearner(list("abcd"), single_label=True)
    X, _ = blobs(300, seed=1)
    probabilities = learner.predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    np.testing.assert_array_equal(learner.predict(X), np.eye(4)[probabilities.argmax(axis=1)])


def test_saved_learners_and_models_without_data_keep_it(tmp_path):
    learner, (X, y) = taught(), blobs(100, seed=1)
    learner.save(tmp_path / "whole")
    learner.save_without_data(tmp_path / "bare")
    for other in ActiveLearner.load(tmp_path / "whole"), Predictor(tmp_path / "bare"):
        np.testing.assert_allclose(other.predict_proba(X).sum(axis=1), 1, atol=1e-6)
        assert other.evaluate(X, y)["accuracy"]["estimate"] > 0.8


@pytest.mark.parametrize(
    "column",
    [
        ["1", None, "2"],
        [1, np.nan, 2],
        pd.Series([1, None, 2]),
        pd.Series(["1", None, "2"], dtype="category"),
        pd.Series(["1", None, "2"], dtype="string"),
        pd.DataFrame({"class": ["1", "", "2"]}),
        [["1"], {}, {"2": True}],
    ],
)
def test_a_column_of_classes(column):
    learner, texts = ActiveLearner(["1", "2", "3"], single_label=True), ["red", "green", "blue"]
    learner.teach(range(3), column, texts)
    assert (learner.model_version, learner.rule_breaks()) == (2, {})
    assert learner.predict(["red", "blue"]).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_what_does_not_fit_is_refused_or_flagged():
    with pytest.raises(InputError, match="single_label=True"):
        ActiveLearner(["a", "b"]).teach([0], ["a"], ["text"])
    with pytest.raises(InputError, match="needs 2 to"):
        ActiveLearner(["a"], single_label=True)
    for rule in "a implies b", "exactly one of a, b":
        with pytest.raises(InputError, match=f"never apply under '{rule}'"):
            ActiveLearner(list("abc"), single_label=True, rules=[rule])
    learner = ActiveLearner(list("abc"), single_label=True, rules=["exactly one of c, b, a"])
    with pytest.raises(InputError, match="'e' is unknown"):
        learner.teach([0], ["e"], ["text"])
    learner.teach(["two"], [["a", "b"]], ["text"])
    assert learner.rule_breaks() == {"two": ["exactly one label"]}


def test_targets_and_doubts_go_by_the_published_probabilities():
    learner, (X, _) = taught(unsure=True), blobs(500, seed=1)
    probabilities = learner.predict_proba(X)
    is_close = probabilities.max(axis=1) < 2 / 3
    np.testing.assert_array_equal(learner.predict_unsure(X).any(axis=1), is_close)
    learner.configure(decide={"a": 0.8})
    assert (learner.predict(X).sum(axis=1) == 1).all()
    np.testing.assert_array_equal(learner.predict(X)[:, 0], probabilities[:, 0] > 0.8)
    learner.configure(single_label=False)
    assert not np.allclose(learner.predict_proba(X).sum(axis=1), 1)


def test_evaluate_counts_accuracy_and_confusions():
    learner, (X, y) = taught(), blobs(400, seed=1)
    given, report = CLASSES[learner.predict(X).argmax(axis=1)], learner.evaluate(X, y)
    assert report["accuracy"]["estimate"] == pytest.approx((given == y).mean())
    first = report["confusions"][0]
    rows = ((y == first["true"]) & (given == first["predicted"])).sum()
    assert (first["rows"], first["share"]) == (rows, round(rows / (given != y).sum(), 4))
    assert pairs(report) == {("a", "b"), ("b", "a")}


def test_audits_give_accuracy_and_confusions():
    learner = ActiveLearner(list("abcd"), "30%", single_label=True, audit_share=0.8)
    X, y = blobs(800)
    assert learner.quality()["accuracy"] is None
    for pool in np.split(X, 8):
        asked = learner.query(pool)
        learner.teach(asked, y[asked])
    found = learner.quality()
    assert found["accuracy"]["estimate"] == pytest.approx(found["micro_f1"]["estimate"])
    assert pairs(found) == {("a", "b"), ("b", "a")}


def test_rows_are_labelled_up_to_an_accuracy():
    learner, (X, y) = ActiveLearner(list("abcd"), 1000, single_label=True), blobs(1500)
    result = learner.label(X, lambda rows: y[rows], until="accuracy>=0.92")
    report, true = result.report, (CLASSES[result.labels.argmax(axis=1)] == y).mean()
    assert (result.labels.sum(axis=1) == 1).all()
    assert [(each["target"], each["met"]) for each in report["targets"]] == [
        ("accuracy>=0.92", True)
    ]
    assert true >= 0.92
    assert report["accuracy"]["estimate"] == pytest.approx(true, abs=0.03)
    assert pairs(report) == {("a", "b"), ("b", "a")}
    assert result.confidence.mean() == pytest.approx(true, abs=0.03)


def test_an_agreement_is_kept():
    learner, (X, y) = ActiveLearner(list("abcd"), single_label=True, agreement=0.95), blobs(3000)
    final = []
    for rows in np.split(np.arange(3000), 30):
        asked = learner.query(X[rows])
        given = CLASSES[learner.predict(X[rows]).argmax(axis=1)]
        final += np.where(np.isin(rows, asked), y[rows], given).tolist()
        learner.teach(asked, y[asked])
    assert (final == y).mean() >= 0.95
    assert learner.agreement()["share_asked"] < 0.7
