"""The worked examples of Cherman et al., and the methods they cite against values by hand."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from askwise.models import Features
from askwise.models.lpbhn import LpbhnModel
from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.strategies import Context, composed
from askwise.strategies.aggregation import deviation
from askwise.strategies.composed import SCORINGS, Composed
from askwise.strategies.disagreement import hlr, mmr, shlr
from askwise.strategies.loss_reduction import Mmc, Mml
from support.tasks import Echo, lessons_of, numbers_task, words_task

pytestmark = pytest.mark.filterwarnings("error")

RAW = np.array([[70, 30, 31], [35, 42, 60], [45, 51, 80], [48, 52, 80], [20, 30, 49]]) / 100
PREDICTION = Echo().predict(Features.of(RAW))


def context(taught=None, auxiliary=None):
    lessons = lessons_of(*taught or numbers_task(0))
    return Context(lessons, lambda n: Features(0, {}), np.random.default_rng(0), auxiliary)


def scores_by_row(strategy, pool, model=None, **options):
    rows, scores = strategy.select(
        model or Echo(), Features.of(pool), len(pool), context(**options)
    )
    assert (np.diff(scores) <= 0).all()
    return scores[np.argsort(rows)]


def test_table_1_conf():
    table = [[20, 20, 19], [15, 8, 10], [5, 1, 30], [2, 2, 30], [30, 20, 1]]
    np.testing.assert_allclose(100 * SCORINGS["conf"](PREDICTION), table)


def test_table_3_rank():
    table = [[0.5, 1.5, 1.5], [2.5, 0.5, 0.5], [1.5, 0.5, 2.5], [0.5, 1.5, 2.5], [3.5, 1.5, 0.5]]
    assert SCORINGS["rank"](PREDICTION).tolist() == table


@pytest.mark.parametrize(
    ("strategy", "column"),
    [
        (composed.conf_avg, [0.20, 0.11, 0.12, 0.11, 0.17]),
        (composed.conf_min, [0.19, 0.08, 0.01, 0.02, 0.01]),
        (composed.score_avg, [0.44, 0.46, 0.59, 0.60, 0.33]),
        (composed.score_min, [0.30, 0.35, 0.45, 0.48, 0.20]),
        (composed.rank_avg, [1.17, 1.17, 1.50, 1.50, 1.83]),
        (composed.rank_min, [0.5] * 5),
    ],
)
def test_tables_4_to_6(strategy, column):
    assert strategy().evidence(PREDICTION).round(2).tolist() == column
    assert (1 - scores_by_row(strategy(), RAW)).round(2).tolist() == column
    assert scores_by_row(strategy(first="highest"), RAW).round(2).tolist() == column


def test_table_5_dev_counts_only_the_top_label_as_positive():
    top = RAW.max(axis=1, keepdims=True) == RAW
    np.testing.assert_allclose(deviation(RAW, top), [0.39, 0.18, 0.29, 0.28, 0.19])


def test_score_dev_follows_the_decisions():
    expected = [0.39, 0.18, 0.655 - 0.45, 0.66 - 0.48, 0.19]
    np.testing.assert_allclose(composed.score_dev().evidence(PREDICTION), expected)


def test_score_max_takes_the_top_score():
    assert composed.score_max().evidence(PREDICTION).tolist() == [0.7, 0.6, 0.8, 0.8, 0.49]


def test_a_transductive_model_sees_the_pool_before_it_judges():
    (X, Y), pool = words_task(10), Features.of(words_task(40, seed=1)[0])
    model, strategy = LpbhnModel().learn(lessons_of(X, Y)), composed.score_avg(first="highest")
    scores = scores_by_row(strategy, pool.blocks["vector"], model)
    np.testing.assert_allclose(scores, strategy.evidence(model.with_unlabelled(pool).predict(pool)))
    assert not np.allclose(scores, strategy.evidence(model.predict(pool)))


class Shifted(Echo):
    """Reads its probabilities from the last three columns, where the main model has the first."""

    def __init__(self, start):
        self.columns = slice(start, start + 3)

    def predict(self, features):
        return super().predict(Features.of(features.blocks["vector"][:, self.columns]))


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        # y g is (2, -0.5, 3) in the first row, and (-3, 0.2, -1) in the second.
        (mmr(), [(-0.5 + 0.75 - 1) / 3, (2 + 0.4 + 1) / 3]),
        (mmr(aggregation="max"), [0.75, 2]),
        (hlr(), [1 / 3, 2 / 3]),
        (shlr(), [(0 + 0.75 + 0) / 3, (1 + 0.4 + 1) / 3]),
    ],
)
def test_disagreement_by_hand(strategy, expected):
    main, other = [[0.9, 0.2, 0.4], [0.6, 0.7, 0.1]], expit([[2, 0.5, -3], [-3, 0.2, 1]])
    scores = scores_by_row(strategy, np.hstack([main, other]), Shifted(0), auxiliary=Shifted(3))
    np.testing.assert_allclose(scores, expected)


def test_mml_by_hand():
    pool = expit([[2, 0.5, -0.5], [-0.2, -2, -0.6], [3, -3, -3]])
    two_predicted = ((0 + 1.5 + 0.5) + (3 + 0.5 + 0.5)) / 2
    np.testing.assert_allclose(scores_by_row(Mml(), pool), [two_predicted, 1.2 + 0 + 0.4, 0])


def test_mmc_by_hand():
    one, two = [0.98, 0.01, 0.01], [0.01, 0.9, 0.9]
    taught = np.array([one, two] * 20), np.array([[1, 0, 0], [0, 1, 1]] * 20)
    pool = expit([[-4, 0.5, -3], [-0.2, -5, -0.4]])  # shaped like one label, and like two
    expected = [(0.5 - 2 - 3) / 2, (1.2 + 1.4 - 4) / 2]
    np.testing.assert_allclose(scores_by_row(Mmc(), pool, taught=taught), expected)


def test_mmc_counts_the_decisions_until_an_answer_is_complete():
    taught = RAW[:2], np.array([[1, np.nan, 0], [np.nan, 1, 1]])
    scores = scores_by_row(Mmc(), expit([[2, -1, 0.5]]), taught=taught)
    np.testing.assert_allclose(scores, [(-1 + 0 + 0.5) / 2])


def test_mmc_takes_answers_that_all_differ_in_their_number_of_labels():
    Y = np.tri(30)
    scores = scores_by_row(Mmc(), 0.1 + 0.8 * Y, taught=(0.1 + 0.8 * Y, Y))
    assert np.isfinite(scores).all()


def learner(strategy, **params):
    return ActiveLearner(["a", "b", "c"], 0.1, strategy=strategy, strategy_params=params)


@pytest.mark.parametrize(
    ("strategy", "params", "message"),
    [
        ("conf-dev", {}, "'conf-dev' makes no sense: dev compares the raw scores"),
        ("rank-dev", {}, "which rank does not keep"),
        ("hlr-max", {}, "ties nearly all instances"),
        ("hlr", {"aggregation": "max"}, "ties nearly all instances"),
        ("rank-avg", {"first": "best"}, "first must be one of lowest, highest, not 'best'"),
        ("mmr", {"auxiliary": "os:getcwd"}, "auxiliary: its name must be one of kernel"),
        ("mmr", {"auxiliary": 3}, "auxiliary: .* neither a Model"),
        ("mmr", {"auxiliary_params": {"c": 0}}, "auxiliary: c must be a number"),
        ("mmr", {"auxiliary_params": [1]}, "auxiliary_params must be a table"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(strategy, params, message):
    with pytest.raises(InputError, match=message):
        learner(strategy, **params)


def test_a_senseless_pair_is_refused_as_an_object_too():
    with pytest.raises(ValueError, match="dev compares the raw scores"):
        Composed("conf", "dev")


def test_the_chosen_auxiliary_model_is_trained_and_steers_the_choice():
    X, Y = numbers_task(300)

    def asked(one):
        one.teach([f"seed-{n}" for n in range(50)], Y[:50], X=X[:50])
        return one.query(X[50:])

    by_name = asked(learner("mmr", auxiliary="lpbhn", auxiliary_params={"window": 0}))
    assert by_name == asked(learner(mmr(auxiliary=LpbhnModel(window=0))))
    assert by_name != asked(learner(mmr(auxiliary=LogisticRegression())))
