import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.linear_model import Ridge

from askwise.evaluation.measures import macro_f1
from askwise.models import Features
from askwise.models.kernel import KernelModel
from askwise.models.kernel.calibration import Keywords
from askwise.models.kernel.regression import fit_residual_ridge
from support.tasks import lessons_of, micro_f1, words_task


def test_leave_one_out_evidence_is_what_a_fit_without_the_row_gives():
    X, Y = words_task(40, width=30)
    rows = sp.csr_array(X)
    Y[::3, 1] = np.nan
    _, leave_one_out = Keywords.fit(rows, Y)
    for row in range(40):
        others = np.delete(np.arange(40), row)
        expected = Keywords.fit(rows[others], Y[others])[0].evidence(rows[[row]])[0]
        judged = ~np.isnan(Y[row])
        np.testing.assert_allclose(leave_one_out[row, judged], expected[judged], atol=1e-5)


def test_one_telling_word_among_many_is_found_from_few_answers():
    X, Y = words_task(500, width=1000)
    X[:, 3:] = np.random.default_rng(0).random((500, 997)) < 0.05
    model = KernelModel().learn(lessons_of(X[:40], Y[:40]))
    assert micro_f1(model.predict(Features.of(X[40:])).decisions, Y[40:]) > 0.95


def test_the_residual_ridge_is_a_ridge_regression():
    rng = np.random.default_rng(0)
    rows = sp.csr_array((rng.random((300, 80)) < 0.05).astype(np.float32) / 2)
    residuals = np.column_stack([rng.normal(size=300), np.zeros(300)])
    expected = Ridge(2.0, fit_intercept=False).fit(rows.toarray(), residuals).coef_.T
    np.testing.assert_allclose(fit_residual_ridge(rows, residuals), expected, atol=1e-3)


def test_more_telling_words_than_landmarks_are_learned_and_restored():
    rng = np.random.default_rng(0)
    words = rng.integers(400, size=3500)
    X, Y = sp.eye_array(400, format="csr")[words], (rng.random((400, 2)) < 0.3)[words] * 1.0
    lessons, held = lessons_of(X[:3000], Y[:3000]), Features.of(X[3000:])
    model = KernelModel(landmarks=32).learn(lessons)
    assert micro_f1(model.predict(held).decisions, Y[3000:]) > 0.9
    restored = KernelModel(landmarks=32).restore(model.state(), lessons)
    np.testing.assert_allclose(
        restored.predict(held).probabilities, model.predict(held).probabilities, atol=1e-5
    )


def test_with_plenty_of_answers_the_residual_ridge_is_calibrated_too_and_restored():
    rng, labels = np.random.default_rng(0), 400
    words = rng.integers(3 * labels, size=(6000, 3))
    X = sum(sp.eye_array(3 * labels, format="csr")[column] for column in words.T)
    Y = np.eye(labels)[words[:, 0] // 3] + np.eye(labels)[words[:, 1] // 3] > 0
    lessons, held = lessons_of(X[:5500], Y[:5500]), Features.of(X[5500:])
    model = KernelModel(landmarks=32).learn(lessons.first(5490))
    restored = KernelModel(landmarks=32).restore(model.state(), lessons.first(5490))
    prediction = model.learn(lessons).predict(held)
    assert prediction.probabilities.sum() == pytest.approx(Y[5500:].sum(), rel=0.1)
    assert micro_f1(prediction.decisions, Y[5500:]) > 0.7
    again = restored.learn(lessons).predict(held)
    np.testing.assert_allclose(again.probabilities, prediction.probabilities, atol=1e-5)


def test_words_that_no_landmark_has_do_not_collide():
    rng, telling = np.random.default_rng(0), 400
    words = np.column_stack(
        [rng.integers(telling, size=2500), rng.integers(10**6, size=(2500, 80))]
    )
    X = sp.csr_array((np.ones(words.size), (np.repeat(np.arange(2500), 81), words.ravel())))
    Y = (rng.random((telling, 2)) < 0.3)[words[:, 0]] * 1.0
    model = KernelModel(landmarks=32).learn(lessons_of(X[:2200], Y[:2200]))
    assert micro_f1(model.predict(Features.of(X[2200:])).decisions, Y[2200:]) > 0.7


def test_thresholds_favour_the_f1_that_is_asked_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 6))
    Y = (X + rng.normal(size=X.shape) * [0.3, *[1.5] * 5] > [0, *[3] * 5]) * 1.0
    micro, macro = (
        KernelModel(favour=favour).learn(lessons_of(X[:500], Y[:500])).predict(Features.of(X[500:]))
        for favour in ("micro", "macro")
    )
    np.testing.assert_array_equal(micro.probabilities, macro.probabilities)
    assert micro_f1(micro.decisions, Y[500:]) > micro_f1(macro.decisions, Y[500:]) + 0.02
    assert macro_f1(Y[500:], macro.decisions) > macro_f1(Y[500:], micro.decisions) + 0.02


def test_an_unknown_favour_is_refused():
    with pytest.raises(ValueError, match="micro, macro"):
        KernelModel(favour="both")
