from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import approx_fprime
from sklearn.linear_model import LogisticRegression

from askwise.models import Features, Lessons
from askwise.models.cbm import (
    CBM,
    Objective,
    Problem,
    Targets,
    Weights,
    logistic_loss,
    softmax_loss,
)
from askwise.models.features.scaling import Scaler
from support.tasks import hashed, lessons_of, micro_f1, numbers_task, words_task


def probabilities(model, X):
    return model.predict(Features.of(X)).probabilities


@pytest.mark.parametrize(("loss", "width"), [(softmax_loss, 1), (logistic_loss, 4)])
def test_gradients_agree_with_finite_differences(loss, width):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(20, 5)), rng.dirichlet(np.ones(4), 20)
    problem = Objective(loss, rows, targets, rng.random((20, width)), variance=2)
    at = rng.normal(size=(6, 4))
    numeric = approx_fprime(at.ravel(), lambda flat: problem.cost(flat.reshape(6, 4))[0])
    np.testing.assert_allclose(problem.cost(at)[1].ravel(), numeric, atol=1e-4)


@pytest.mark.parametrize(("rows", "labels", "components"), [(60, 3, 1), (60, 3, 30), (300, 20, 5)])
def test_em_never_lowers_its_objective(rows, labels, components):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6))
    Y = X @ rng.normal(size=(6, labels)) + rng.normal(size=(rows, labels)) > 1
    answers = Targets.of(np.where(rng.random(Y.shape) < 0.2, np.nan, Y))
    problem, shares = Problem(X, answers, 10), answers.label_only_shares(components, rng)
    weights = Weights.zeros(6, components, labels).with_sloped(answers.worth_slopes(shares))
    objectives = []
    for _ in range(12):
        weights = problem.maximise(weights, shares)
        shares, objective = problem.expect(weights)
        objectives.append(objective)
    assert all(later >= earlier - 1e-9 for earlier, later in pairwise(objectives))
    assert objectives[-1] > objectives[0] + 0.1

    mixture = weights.mixture(X)
    means = np.where(answers.present[:, None], mixture.means, 1 - mixture.means)
    joint = mixture.weights * (means ** answers.judged[:, None]).prod(axis=2)
    np.testing.assert_allclose(shares, joint / joint.sum(axis=1, keepdims=True), atol=1e-9)


def test_one_component_is_logistic_regression_on_the_judged_rows():
    X, Y = numbers_task(150)
    Y[::3, 0] = np.nan
    rows, judged = 3 * Scaler.fit(Features.of(X)).transform(Features.of(X)).dense, Y[:, 0] >= 0
    peer = LogisticRegression(C=1, tol=1e-8).fit(rows[judged], Y[judged, 0])
    ours = probabilities(CBM(components=1, variance=1).learn(lessons_of(X, Y)), X)
    np.testing.assert_allclose(ours[:, 0], peer.predict_proba(rows)[:, 1], atol=0.005)


@pytest.mark.parametrize("samples", [0, 200])
def test_it_learns_that_labels_exclude_each_other(samples):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(200, 2)), np.eye(3)[rng.integers(3, size=200)]
    model = CBM(samples=samples).learn(lessons_of(X, Y))
    assert (model.predict(Features.of(X)).decisions.sum(axis=1) == 1).all()
    assert model.mixture(Features.of(X)).covariance()[:, 0, 1].mean() == pytest.approx(-1 / 9, 0.1)


def test_the_gate_is_sure_in_the_middle_of_a_cluster():
    X = np.random.default_rng(0).normal(size=(60, 1))
    model = CBM().learn(lessons_of(X, np.hstack([X > 0, X < 0, X > 0])))
    left, border, right = model.mixture(Features.of([[-1.5], [0], [1.5]])).weights.max(axis=1)
    assert min(left, right) > 0.95 and border < 0.75


def test_batches_restarts_and_input_form_change_nothing():
    X, Y = words_task(70, width=40)
    X = np.column_stack([X, numbers_task(70)[0]])
    replaces = np.full(70, -1)
    replaces[[30, 66]] = 2, 40
    lessons, stepped = lessons_of(X, Y, replaces), CBM()
    for cut in (0, 1, 33, 64, 68):
        stepped = stepped.learn(lessons.first(cut))
    restored = CBM().restore(stepped.state(), lessons.first(68))
    expected = probabilities(CBM().learn(lessons), X)
    for model in (stepped, restored):
        np.testing.assert_allclose(probabilities(model.learn(lessons), X), expected, atol=1e-12)
    sparse = CBM().learn(lessons_of(sp.csr_array(X), Y, replaces))
    np.testing.assert_allclose(probabilities(sparse, sp.csr_array(X)), expected, atol=1e-4)


def test_a_state_of_another_log_or_setting_is_refused():
    lessons = lessons_of(*numbers_task(20))
    state = CBM().learn(lessons).state()
    with pytest.raises(ValueError, match="another version, log or setting"):
        CBM(variance=1).restore(state, lessons)
    with pytest.raises(ValueError, match="another version, log or setting"):
        CBM().restore(state, lessons.first(19))
    with pytest.raises(ValueError, match="biases"):
        CBM().restore({**state, "latest_biases": np.zeros(3)}, lessons)


def test_an_answer_after_all_others_were_withdrawn_is_learned():
    X, Y = numbers_task(13)
    Y[6:12] = np.nan
    lessons = lessons_of(X, Y, np.array([-1] * 6 + [*range(6), -1]))
    np.testing.assert_allclose(probabilities(CBM().learn(lessons.first(12)), X), 0.5)
    np.testing.assert_array_equal(probabilities(CBM().learn(lessons), X)[12] > 0.5, Y[12])


def test_the_weights_do_not_grow_with_the_vocabulary_or_the_answers():
    rng = np.random.default_rng(0)
    topics = rng.integers(4, size=400)
    rows = [{topic: 3, **dict.fromkeys(rng.integers(9, 2**22, 5), 1)} for topic in topics]
    features, Y = hashed("words", [dict(sorted(row.items())) for row in rows]), np.eye(4)[topics]
    model = CBM(dimensions=64).learn(Lessons.of(features, Y).first(300))
    assert max(array.shape[0] for array in model.state().values()) <= 120
    assert micro_f1(model.predict(features).decisions[300:], Y[300:]) > 0.9


@pytest.mark.parametrize("params", [{"components": 0}, {"variance": "10"}, {"samples": -1}])
def test_a_bad_parameter_is_named(params):
    with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
        CBM(**params)
