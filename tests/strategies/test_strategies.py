from pkgutil import resolve_name

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.special import logit

from askwise.models import Features
from askwise.models.kernel import KernelModel
from askwise.service import ActiveLearner
from askwise.strategies import Context
from askwise.strategies.aggregation import deviation
from askwise.strategies.composed import score_dev
from askwise.strategies.registry import STRATEGIES
from askwise.strategies.variance import Variance
from support.tasks import Echo, lessons_of, numbers_task, words_task

pytestmark = pytest.mark.filterwarnings("error")
every_strategy = pytest.mark.parametrize(
    "strategy", [resolve_name(path)() for path in STRATEGIES.values()], ids=list(STRATEGIES)
)


def situation(X, Y, pending=None, seed=0, auxiliary=None):
    lessons = lessons_of(X, Y)
    waiting = Features(0, {}) if pending is None else Features.of(pending)
    context = Context(
        lessons,
        lambda n: waiting.take(slice(-n, None)),
        np.random.default_rng(seed),
        auxiliary and auxiliary.learn(lessons),
    )
    return KernelModel().learn(lessons), context


def select(strategy, pool, k, *taught, **options):
    model, context = situation(*taught, auxiliary=strategy.auxiliary, **options)
    return strategy.select(model, Features.of(pool), k, context)


@every_strategy
@pytest.mark.parametrize(("taught", "size", "k"), [(0, 1, 1), (40, 30, 5), (40, 250, 250)])
def test_the_choice_is_distinct_rows_best_first(strategy, taught, size, k):
    pool = numbers_task(size, seed=1)[0]
    rows, scores = select(strategy, pool, k, *numbers_task(taught))
    assert len(set(rows) & set(range(size))) == len(rows) == len(scores) == k
    assert np.isfinite(scores).all()
    assert (np.diff(scores) <= 0).all()
    model, context = situation(*numbers_task(taught), auxiliary=strategy.auxiliary)
    assert len(set(strategy.shortlist(model, Features.of(pool), k, context))) == k


@every_strategy
@pytest.mark.parametrize("task", [numbers_task, words_task])
@pytest.mark.parametrize("taught", [0, 40])
def test_dense_and_sparse_rows_give_the_same_choice(strategy, task, taught):
    (X, Y), pool = task(taught), task(500, seed=1)[0]
    dense = select(strategy, pool, 20, X, Y)[0]
    sparse = select(strategy, sp.csr_array(pool), 20, sp.csr_array(X), Y)[0]
    np.testing.assert_array_equal(dense, sparse)


@every_strategy
def test_ties_favour_no_row(strategy):
    pool, taught = np.ones((10, 6)), numbers_task(0)
    assert len({select(strategy, pool, 1, *taught, seed=seed)[0][0] for seed in range(20)}) > 4


def test_deviation_by_hand():
    scores = np.array([[0.9, 0.7, 0.2], [0.4, 0.3, 0.1], [0.9, 0.8, 0.7]])
    np.testing.assert_allclose(deviation(scores, scores > 0.5), [0.6, 0.1, 0.8])


def test_score_dev_asks_for_the_smallest_deviation_first():
    pool, context = Features.of([[0.9, 0.1], [0.55, 0.45], [0.7, 0.3]]), situation(*numbers_task(0))
    assert score_dev().select(Echo(), pool, 3, context[1])[0].tolist() == [1, 2, 0]


def test_variance_needs_a_covariance():
    assert Variance().fits(KernelModel())
    assert not Variance().fits(Echo())


def test_variance_equals_the_greedy_choice_worked_out_in_full():
    pool, pending = numbers_task(40, seed=1)[0], numbers_task(4, seed=2)[0]
    model, context = situation(*numbers_task(30), pending=pending)
    rows, scores = Variance().select(model, Features.of(pool), 8, context)

    joint = model.covariance(Features.of(np.vstack([pool, pending])), Features(0, {}))
    p = model.predict(Features.of(pool)).probabilities
    close = np.exp(-((logit(p) - logit(model.thresholds())) ** 2) / 2)
    weights = np.sqrt((close + 0.01 * p).sum(axis=1))
    left = model.covariance(Features.of(pool), Features.of(pending)).matrix
    apart = np.array(
        [[left[i, i] + left[j, j] - 2 * left[i, j] for j in range(40)] for i in range(40)]
    )
    copies = (apart <= np.quantile(np.sort(apart)[:, 1], 0.9) / 2).sum(axis=1)
    shares = weights * np.minimum(3 / copies, 1)

    def remaining(asked):
        gram = joint.matrix[np.ix_(asked, asked)] + joint.noise * np.eye(len(asked))
        removed = joint.matrix[:, asked] @ np.linalg.solve(gram, joint.matrix[asked])
        return (joint.matrix - removed).diagonal()[:40] * shares / shares.sum()

    def gain(row):
        return weights[row] * np.delete(remaining(asked) - remaining([*asked, row]), row).sum()

    asked, lowest = [40, 41, 42, 43], np.inf
    for row, score in zip(rows, scores, strict=True):
        others = set(range(40)) - set(asked)
        gains = {i: gain(i) for i in others}
        assert row == max(gains, key=gains.get)
        lowest = min(lowest, gains[row])
        assert score == pytest.approx(lowest, rel=1e-4)
        asked.append(row)


@pytest.mark.parametrize("taught", [0, 10])
def test_variance_buys_no_near_copy_of_a_pick_or_of_a_pending_query(taught):
    centres = np.random.default_rng(2).normal(size=(6, 40))
    pool = np.repeat(centres, 10, axis=0) + 0.01 * numbers_task(60, 40, seed=1)[0]
    rows = select(Variance(), pool, 4, *numbers_task(taught, 40), pending=centres[:2])[0]
    assert sorted(rows // 10) == [2, 3, 4, 5]


@pytest.mark.parametrize(("copies", "jitter"), [(100, 0), (100, 0.05), (170, 0)])
def test_copies_of_a_point_on_the_boundary_get_a_few_queries(copies, jitter):
    spent = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        normals, X, pool = (rng.normal(size=(rows, 8)) for rows in (3, 40, 200))
        point = pool[0] - np.linalg.pinv(normals) @ normals @ pool[0]
        pool[:copies] = point + jitter * rng.normal(size=(copies, 8))
        spent.append((select(Variance(), pool, 20, X, X @ normals.T > 0)[0] < copies).sum())
    assert 1 <= np.mean(spent) <= max(spent) <= 3


def test_a_template_that_fills_half_of_each_pool_gets_a_few_queries():
    rng, spent = np.random.default_rng(0), 0
    words = np.array(["".join(rng.choice(list("abcdefghij"), 5)) for _ in range(300)])
    learner = ActiveLearner(["a", "b"], "10%", audit_share=0)
    with pytest.warns(UserWarning, match="do not look English"):
        for orders in rng.choice(90_000, (4, 50), replace=False):
            texts = [" ".join(rng.choice(words, 8)) for _ in orders]
            texts += [f"Your order {order} has been shipped and will arrive" for order in orders]
            asked = learner.query(texts, ids=texts)
            learner.teach(asked, [[text[0] == "a", text[0] == "b"] for text in asked])
            spent += sum(text.startswith("Your") for text in asked)
    assert 1 <= spent <= 3


def watched_model():
    """It notes how many rows each prediction and each covariance is for."""
    predicted, compared = [], []

    class Watched(KernelModel):
        def predict(self, features):
            predicted.append(len(features))
            return super().predict(features)

        def covariance(self, features, awaited):
            compared.append(len(features) + len(awaited))
            return super().covariance(features, awaited)

    return Watched(), predicted, compared


@pytest.mark.parametrize(("answers", "expected"), [(20, 960), (1000, 192)])
def test_variance_compares_more_texts_while_answers_are_few(answers, expected):
    model, _, compared = watched_model()
    texts = [f"order {number} of shop {number % 7}" for number in range(answers + 2000)]
    learner = ActiveLearner(["a"], budget="1%", model=model)
    learner.teach(range(answers), np.arange(answers)[:, None] % 7 == 0, X=texts[:answers])
    assert len(learner.query(texts[answers:], ids=range(answers, len(texts)))) == 20
    assert compared == [expected]


def test_variance_does_bounded_work_on_a_large_pool():
    model, predicted, compared = watched_model()
    context = situation(*numbers_task(50))[1]
    pool = Features.of(numbers_task(100_000, seed=1)[0])
    rows = Variance().select(model.learn(context.lessons), pool, 1000, context)[0]
    assert len(set(rows)) == 1000
    assert rows.max() > 90_000
    assert sum(predicted) <= 20_000
    assert max(compared) < 700


def test_a_bad_parameter_is_named():
    with pytest.raises(ValueError, match="candidates must be a whole number"):
        Variance(candidates=0)
