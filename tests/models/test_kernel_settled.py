"""The slower schedule of a long log, and the short cuts of its algebra."""

import numpy as np
import pytest

from askwise.models import Features
from askwise.models.features.scaling import Scaler
from askwise.models.kernel import KernelModel
from askwise.models.kernel.landmarks import squared_distances
from askwise.models.kernel.milestones import last_calibration, last_refit, last_retune
from askwise.models.kernel.tuning import Tuning
from askwise.models.linalg import inverse_root, quadratic_forms, times_upper
from askwise.service import ActiveLearner
from support.tasks import lessons_of, numbers_task, words_task

LONG = lessons_of(np.zeros((60_000, 1)), np.zeros((60_000, 1)))
LENGTHS = range(800, len(LONG), 97)


def milestones(lessons):
    retuned = last_retune(lessons, 768)
    return retuned, last_refit(lessons, retuned), last_calibration(lessons, retuned)


def test_a_settled_model_lags_by_a_bounded_share_and_each_milestone_is_its_own():
    for length in LENGTHS:
        retuned, refitted, calibrated = found = milestones(LONG.first(length))
        assert length / 1.45 < retuned <= refitted <= calibrated <= length < 1.21 * refitted
        assert length - calibrated < max(750, 0.025 * length)
        assert milestones(LONG.first(calibrated)) == found


def test_answers_2000_to_5000_take_few_retunes_and_calibrations():
    passed = [milestones(LONG.first(length)) for length in range(2000, 5001, 100)]
    assert [len(set(each)) - 1 for each in zip(*passed, strict=True)] == [3, 5, 6]


@pytest.mark.parametrize("task", [numbers_task, words_task])
def test_neither_batches_nor_restarts_change_a_settled_model(task):
    (X, Y), unseen = task(1500), Features.of(task(50, seed=1)[0])
    Y[np.random.default_rng(1).random(Y.shape) < 0.1] = np.nan
    replaces = np.where(np.arange(1500) % 7 == 6, np.arange(1500) // 2, -1)
    log, model = lessons_of(X, Y, replaces), KernelModel(32)
    for length in range(700, 1500, 70):
        lessons = log.first(length)
        model = model.learn(lessons)
        restored = KernelModel(32).restore(model.state(), lessons)
        for other in (KernelModel(32).learn(lessons), restored):
            one, two = model.predict(unseen), other.predict(unseen)
            np.testing.assert_allclose(one.probabilities, two.probabilities, atol=1e-5, rtol=0)
            np.testing.assert_array_equal(one.decisions, two.decisions)
            results = (each.learned().calibration_results(lessons)[0] for each in (model, other))
            np.testing.assert_allclose(*results, atol=1e-5)


def test_the_residual_ridge_is_fitted_again_between_retunes():
    log = lessons_of(*words_task(1000))
    before = KernelModel(32).learn(log.first(959))
    before, after = before.learned(), before.learn(log.first(960)).learned()
    assert after.retune is before.retune and not np.array_equal(after.ridge, before.ridge)


def test_batches_do_not_change_a_model_of_texts_with_examples_of_one_label():
    texts = [f"{word} number {n}" for n in range(12) for word in ("invoice", "crash", "refund")]
    answers = [["billing"], ["bug"], {"refund": True}] * 12
    at_once, singly = (ActiveLearner(["billing", "bug", "refund"]) for _ in range(2))
    at_once.teach(range(36), answers, texts)
    for row in range(36):
        singly.teach([row], [answers[row]], [texts[row]])
    unseen = ["a bug in my bill", "refund me", "crash"]
    np.testing.assert_allclose(
        at_once.predict_proba(unseen), singly.predict_proba(unseen), atol=1e-5
    )


@pytest.mark.parametrize("task", [numbers_task, words_task])
def test_going_downhill_finds_the_tuning_of_the_whole_grid(task):
    X, Y = task(200)
    rows = Scaler.fit(Features.of(X)).transform(Features.of(X))
    distances, residuals = squared_distances(rows, rows), Y - Y.mean(axis=0)
    residuals[::7, 0] = np.nan
    best = Tuning.best(distances, residuals)
    assert Tuning.best(distances, residuals, downhill=True) == best != Tuning.usual(distances)


@pytest.mark.parametrize("size", [1, 128, 300])
def test_the_products_by_halves_equal_the_whole_ones(size):
    rng = np.random.default_rng(0)
    rows, square = rng.normal(size=(5, size)), rng.normal(size=(size, size))
    symmetric = square @ square.T + np.eye(size)
    upper = inverse_root(symmetric).T
    np.testing.assert_allclose(upper @ upper.T, np.linalg.inv(symmetric), atol=1e-10)
    np.testing.assert_allclose(times_upper(rows, upper), rows @ upper, atol=1e-10)
    np.testing.assert_allclose(quadratic_forms(rows, symmetric), np.diag(rows @ symmetric @ rows.T))


@pytest.mark.parametrize(
    ("is_sparse", "length", "kept"),
    [(True, 800, 50), (True, 799, 60), (False, 800, 60)],
)
def test_only_a_settled_model_of_sparse_rows_keeps_fewer_landmarks(is_sparse, length, kept):
    X = np.random.default_rng(0).random((length, 40))
    lessons = lessons_of(X < 0.1 if is_sparse else X, X[:, :2] < 0.1)
    model, rows = KernelModel(60).learn(lessons), lessons.features(np.arange(20))
    assert len(model.learned().retune.landmarks) == kept
    restored = KernelModel(60).restore(model.state(), lessons)
    expected = model.predict(rows).probabilities
    np.testing.assert_allclose(restored.predict(rows).probabilities, expected, atol=1e-4)
