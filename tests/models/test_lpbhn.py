import numpy as np
import pytest

from askwise.models import Features
from askwise.models.lpbhn import LpbhnModel, rcut
from support.tasks import lessons_of, words_task

pytestmark = pytest.mark.filterwarnings("error")


def scores(model, X):
    """The probabilities, with the bend above a half undone."""
    p = model.predict(Features.of(X)).probabilities
    return np.where(p > 0.5, 0.25 / (1 - p), p)


def test_scores_are_where_the_rounds_of_propagation_end():
    X, Y = words_task(60, width=80)
    X, Y = X[:, X.any(axis=0)], Y[:12]
    instances = np.zeros((60, 3))
    for _ in range(2000):
        instances[:12] = Y
        features = (X / X.sum(axis=1, keepdims=True)).T @ instances
        instances = (X / X.sum(axis=0)) @ features
    instances[:12] = Y
    expected = instances[12:] / instances.sum(axis=0) * 60 * Y.mean()
    model = LpbhnModel().learn(lessons_of(X[:12], Y)).with_unlabelled(Features.of(X[12:]))
    np.testing.assert_allclose(scores(model, X[12:]), expected, rtol=1e-5)


def test_a_label_travels_through_unlabelled_rows_and_no_further():
    words = np.eye(6)
    model = LpbhnModel().learn(lessons_of(words[:2], np.eye(2)))
    bridges = Features.of(np.array([words[0] + words[2], words[1] + words[3], words[4]]))
    asked = Features.of(words[2:])
    decisions = model.with_unlabelled(bridges).predict(asked).decisions
    assert decisions.tolist() == [[1, 0], [0, 1], [0, 0], [0, 0]]
    assert not model.predict(asked).probabilities.any()


def test_the_window_keeps_the_last_unlabelled_rows():
    (X, Y), pool = words_task(10), Features.of(words_task(50, seed=1)[0])
    bounded = LpbhnModel(window=20).learn(lessons_of(X, Y))
    bounded = bounded.with_unlabelled(pool.take(slice(40))).with_unlabelled(
        pool.take(slice(40, 50))
    )
    last = LpbhnModel().learn(lessons_of(X, Y)).with_unlabelled(pool.take(slice(30, 50)))
    np.testing.assert_array_equal(scores(bounded, X), scores(last, X))


def test_negative_values_are_evidence_of_their_own():
    X = np.array([[-1, 0], [1, 0], [0, 1], [0, 0]])
    model = LpbhnModel().learn(lessons_of(X, np.eye(3)[[0, 1, 2, 2]]))
    assert model.predict(Features.of(X[:3])).decisions.tolist() == np.eye(3).tolist()


@pytest.mark.parametrize(("labels_a_row", "predicted"), [([1, 1, 2], 1), ([1, 2, 2], 2), ([3], 3)])
def test_rcut_predicts_the_nearest_whole_number_to_the_cardinality(labels_a_row, predicted):
    Y = np.arange(4) < np.array(labels_a_row)[:, None]
    model = LpbhnModel().learn(lessons_of(np.ones((len(Y), 2)), Y))
    assert model.predict(Features.of(np.ones((1, 2)))).decisions.sum() == predicted


def test_rcut_takes_the_best_labels_that_have_a_score():
    decisions = rcut(np.array([[0.1, 0.3, 0.2], [0.2, 0.2, 0.2], [0, 0, 0.1]]), 2)
    assert decisions.tolist() == [[0, 1, 1], [1, 1, 0], [0, 0, 1]]
