"""`evaluate` on a learner and on a model without data."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import metrics

from askwise.models import Prediction
from askwise.service import ActiveLearner, Predictor
from askwise.service.errors import InputError
from support.tasks import Echo, micro_f1, numbers_task

X, Y = numbers_task(400)


def taught(count, labels="abc"):
    learner = ActiveLearner(list(labels))
    learner.teach(range(count), Y[:count, : len(labels)], X[:count])
    return learner


@pytest.mark.parametrize("form", [np.asarray, np.float32, sp.csr_array])
def test_the_figures_are_scikit_learns_on_the_rows_that_were_not_learned(form):
    learner = taught(100)
    report, said, true = learner.evaluate(form(X[::-1]), Y[::-1]), learner.predict(X[100:]), Y[100:]
    assert (report["rows"], report["left_out"]["learned"], report["met"]) == (300, 100, None)
    precision, recall, _, counts = metrics.precision_recall_fscore_support(true, said)
    for found, due in [
        (report["micro_f1"], metrics.f1_score(true, said, average="micro")),
        (report["rows_right"], metrics.accuracy_score(true, said)),
        (report["labels"]["b"]["precision"], precision[1]),
        (report["labels"]["c"]["recall"], recall[2]),
    ]:
        assert found["low"] < found["estimate"] == pytest.approx(due, abs=1e-6)
    assert set(report["labels"]["a"]["count"].values()) == {counts[0]}
    assert json.loads(json.dumps(report, allow_nan=False)) == report


def test_a_learned_text_is_known_with_other_spacing_or_columns_until_it_is_retracted():
    learner = ActiveLearner(["a"])
    learner.teach([1, 2], [["a"], []], [{"text": "my bill", "price": 2.1}, "a crash"])
    rows = [" my  bill", {"text": "a crash", "town": "Ulm"}, {"text": "my bill", "price": 7}]
    assert learner.evaluate(rows, [["a"]] * 3)["left_out"]["learned"] == 2
    learner.retract([1])
    assert learner.evaluate(rows, [["a"]] * 3)["left_out"]["learned"] == 1


def test_what_cannot_be_scored_is_left_out_and_named():
    learner = ActiveLearner(list("abcd"), model=Echo(), strategy="random", predict_from_names=True)
    learner.teach([0], [["a"]], [[0.1] * 4])
    answers = [{"A": 1, "b": 0, "c": 0, "new": 1}, {"a": 1}, {"a": 1, "b": 0, "c": 0}, {"new": 1}]
    report = learner.evaluate([[1, 0, 0, 1], [1, 1, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]], answers)
    assert (report["rows"], report["partly_judged"], report["left_out"]["unlabelled"]) == (3, 1, 1)
    assert (report["only_in_file"], report["only_in_model"]) == ({"new": 2}, ["d"])
    assert report["micro_f1"]["estimate"] == pytest.approx(4 / 6, abs=1e-6)
    assert report["rows_right"]["estimate"] == 0.5
    b, c = report["labels"]["b"], report["labels"]["c"]
    assert (b["precision"]["estimate"], b["recall"], c["precision"]) == (0, None, None)


def test_two_models_get_the_same_rows_and_labels(tmp_path):
    large, small = taught(150), taught(8, "ab")
    report = large.evaluate(X, Y, against=small)
    assert (report["rows"], report["only_in_model"], [*report["labels"]]) == (250, ["c"], [*"ab"])
    scores = [micro_f1(each.predict(X[150:])[:, :2], Y[150:, :2]) for each in (large, small)]
    gain = report["difference"]["micro_f1"]
    assert 0 < gain["low"] < gain["estimate"] == pytest.approx(scores[0] - scores[1], abs=1e-5)
    large.save_without_data(tmp_path / "model")
    predictor = Predictor(tmp_path / "model")
    alone, paired = predictor.evaluate(X, Y), predictor.evaluate(X, Y, against=large)
    assert (alone["rows"], alone["knows_learned"], paired["rows"]) == (400, False, 250)
    assert paired["difference"]["micro_f1"]["low"] < 0 < paired["difference"]["micro_f1"]["high"]


@pytest.mark.parametrize(
    ("rows", "answers", "fault"),
    [
        (X[:5], Y[:5], "every labelled row has been learned"),
        (X[50:55], Y[:4], "4 answers for the 5 rows"),
        (X[50:52], [["x"], ["y"]], "the model's are 'a', 'b', 'c'"),
        ([], [], "no row has"),
    ],
)
def test_nothing_to_score_is_an_error(rows, answers, fault):
    with pytest.raises(InputError, match=fault):
        taught(10).evaluate(rows, answers)


class Columns(Echo):
    def __init__(self, start):
        self.start = start

    def predict(self, features):
        said = features.blocks["vector"][:, self.start :][:, :3]
        return Prediction(said, said > 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("apart", [0.1, 1])
def test_the_intervals_hold_nine_times_in_ten(apart):
    """The labels of a row err together, the last is rare, and the models share some errors."""
    rng, count = np.random.default_rng(0), 50_000
    scores = rng.normal([0, -0.7, -1.7], size=(count, 3))
    first = scores + 0.4 * rng.normal(size=(count, 3)) + 0.4 * rng.normal(size=(count, 1))
    said, true = np.c_[first, first + apart * rng.normal(size=(count, 3))] > 0, scores > 0
    one, other = (ActiveLearner([*"abc"], model=Columns(at), strategy="random") for at in (0, 3))
    for each in one, other:
        each.teach([0], [["a"]], [[0.5] * 6])
    f1, right = np.transpose(
        [(micro_f1(s, true), (s == true).all(axis=1).mean()) for s in np.hsplit(said, 2)]
    )
    due = f1[0], right[0], said[true[:, 2], 2].mean(), f1[0] - f1[1], right[0] - right[1]
    held = []
    for rows in rng.integers(count, size=(300, 100)):
        report = one.evaluate(1.0 * said[rows], true[rows], against=other)
        figures = report["micro_f1"], report["rows_right"], report["labels"]["c"]["recall"]
        pairs = zip([*figures, *report["difference"].values()], due, strict=True)
        held.append([not each or each["low"] <= value <= each["high"] for each, value in pairs])
    assert np.mean(held, axis=0).min() >= 0.86 and np.mean(held) < 0.96
