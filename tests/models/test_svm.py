from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logit
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import LinearSVC

from askwise.models import Features
from askwise.models.features import NAMED, WORDS
from askwise.models.features.scaling import Ranges
from askwise.models.svm import SvmModel
from support.tasks import hashed, lessons_of, numbers_task, words_task

pytestmark = pytest.mark.filterwarnings("error")


def margins(X, Y, pool):
    return logit(SvmModel().learn(lessons_of(X, Y)).predict(Features.of(pool)).probabilities)


@pytest.mark.parametrize("task", [numbers_task, words_task])
def test_margins_are_those_of_liblinear_on_the_rows_that_judge_a_label(task):
    (X, Y), pool = task(60), task(20, seed=1)[0]
    Y[::3, 1] = np.nan
    scale = MinMaxScaler().fit(X).transform if task is numbers_task else np.asarray
    for answers, ours in zip(Y.T, margins(X, Y, pool).T, strict=True):
        judged = ~np.isnan(answers)
        svm = LinearSVC(C=1, tol=0.01, dual=True, random_state=0)
        svm.fit(scale(X)[judged], answers[judged])
        np.testing.assert_allclose(ours, svm.decision_function(scale(pool)), atol=1e-8)


def test_a_label_with_nothing_to_separate_follows_its_answers():
    X = numbers_task(5)[0]
    np.testing.assert_allclose(margins(X, np.tile([1, 0, np.nan], (5, 1)), X), [[1, -1, 0]] * 5)


def test_threads_do_not_disturb_each_other():
    X, Y = numbers_task(400, 30)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda _: margins(X, Y, X).tobytes(), range(8)))
    assert len(set(results)) == 1


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_numbers_go_to_0_to_1_counts_stay_and_amounts_are_scaled(form):
    X = [[-2, 3, 0, 0], [6, 0, 0, 0], [2, 0, 500, 0], [np.nan, 0, 0, 0]]
    scaled = Ranges.fit(Features.of(form(X))).transform(Features.of(form([*X, [10, 1, 50, 9]])))
    expected = [[0, 3, 0], [1, 0, 0], [0.5, 0, 1], [0.5, 0, 0], [1.5, 1, 0.1]]
    np.testing.assert_allclose(scaled.toarray(), expected)


def test_a_block_that_is_left_out_scales_as_it_does_beside_other_rows():
    numbers = numbers_task(4, 2)[0]
    parts = [Features.of(numbers), hashed(NAMED, [{7: 1}, {7: 5, 9: 1}]), hashed(WORDS, [{3: 1}])]
    ranges = Ranges.fit(Features.concat(parts))
    apart = sp.vstack([ranges.transform(part) for part in parts]).toarray()
    np.testing.assert_array_equal(apart, ranges.transform(Features.concat(parts)).toarray())
