"""The updates against the textbook's formulas, worked out from scratch."""

import numpy as np
import pytest

from askwise.models import Features
from askwise.models.features.scaling import Scaler
from askwise.models.kernel.landmarks import Landmarks
from askwise.models.kernel.regression import Exact, Nystrom, TrainingRows
from askwise.models.kernel.retune import Retune
from support.tasks import lessons_of, numbers_task

X, Y = numbers_task(40)
ROWS = Scaler.fit(Features.of(X)).transform(Features.of(X))
GAMMA, NOISE = 0.7, 0.2
KERNEL = 1 + np.exp(-GAMMA * ((ROWS.dense[:, None].astype(float) - ROWS.dense) ** 2).sum(axis=2))


def batch(positions):
    positions = np.array(positions, dtype=int)
    return TrainingRows(positions, ROWS.take(positions), Y[positions])


def exact():
    return Exact.empty(batch([]), GAMMA, NOISE), KERNEL


def nystrom():
    projected = KERNEL[:, :8] @ np.linalg.solve(KERNEL[:8, :8] + 0.01 * np.eye(8), KERNEL[:8])
    return Nystrom.empty(Landmarks(ROWS.take(np.arange(8)), GAMMA), NOISE, 3), projected


@pytest.mark.parametrize("form", [exact, nystrom])
def test_adding_and_removing_rows_equals_a_fit_from_scratch(form):
    regression, kernel = form()
    regression = regression.plus(batch(range(20))).minus(batch([3, 11])).plus(batch(range(20, 30)))
    kept = [row for row in range(30) if row not in (3, 11)]

    def smoother(rows):
        gram = kernel[np.ix_(rows, rows)] + NOISE * np.eye(len(rows))
        return kernel[:, rows] @ np.linalg.inv(gram)

    scores = regression.landmarks.kernel(ROWS) @ regression.weights_for(np.asarray)
    np.testing.assert_allclose(scores, smoother(kept) @ Y[kept], atol=1e-8)
    others = [row for row in kept if row != 25]
    leave_one_out = regression.leave_one_out(batch([25]))
    np.testing.assert_allclose(leave_one_out[0], smoother(others)[25] @ Y[others], atol=1e-8)


def test_a_refit_by_sums_equals_taking_the_rows_in():
    empty = nystrom()[0]
    summed = empty.refitted([batch(range(25)), batch(range(25, 40))])
    updated = empty.plus(batch(range(40)))
    np.testing.assert_allclose(summed.inverse, updated.inverse, atol=1e-10)
    np.testing.assert_allclose(summed.solution, updated.solution, atol=1e-10)


@pytest.mark.parametrize("unjudged", [5, 30])
def test_a_label_is_imputed_from_the_rows_that_judge_it(unjudged):
    partial = Y.copy()
    partial[:unjudged, 0] = np.nan
    lessons = lessons_of(X, partial)
    retune = Retune.of(lessons, max_landmarks=100)
    gram, known = retune.landmarks.among(retune.landmarks.rows), slice(unjudged, retune.start)
    noise = retune.tuning.noise * np.eye(retune.start - unjudged)
    weights = np.linalg.solve(gram[known, known] + noise, Y[known, 0] - retune.rates[0])
    imputed = retune.rows(lessons, np.arange(unjudged))[0].targets[:, 0]
    np.testing.assert_allclose(imputed, retune.rates[0] + gram[:unjudged, known] @ weights)
