import numpy as np
import pytest

from askwise.evaluation.protocols import fold_split, initial_rows, pool_rounds, stream_rounds
from askwise.models import Features, Prediction
from askwise.models.transductive import TransductiveModel
from askwise.service import ActiveLearner
from askwise.service.errors import InputError
from askwise.strategies.base import Strategy
from askwise.strategies.uniform import Random

ROWS = np.arange(30)
X = ROWS[:, None].astype(float)  # a row's only feature is its number
Y = np.column_stack([ROWS % 2, ROWS % 3 == 0]).astype(float)


def numbers(features):
    return features.blocks["vector"][:, 0].astype(int).tolist() if len(features) else []


class Counter(TransductiveModel):
    """Predicts how many labelled and unlabelled rows it has seen."""

    def __init__(self, labelled=(), unlabelled=0):
        self.labelled, self.unlabelled = labelled, unlabelled

    def learn(self, lessons):
        rows = lessons.current()
        learned = numbers(lessons.features(rows))
        assert (lessons.targets(rows) == Y[learned]).all()
        return Counter(learned)

    def with_unlabelled(self, features):
        return Counter(self.labelled, len(features))

    def predict(self, features):
        counts = np.tile([len(self.labelled), self.unlabelled], (len(features), 1))
        return Prediction(counts, counts > 0)


class Largest(Strategy):
    auxiliary = Counter()

    def select(self, model, pool, k, context):
        assert context.auxiliary.labelled == model.labelled
        return np.argsort(numbers(pool))[::-1][:k], np.zeros(k)


def stages(test, rounds, strategy=None, seed=0):
    rows = {"train": ROWS[:20], "test": test, "initial": np.array([3, 1])}
    parts = Counter(), strategy or Largest(), Features.of(X), Y
    return list(pool_rounds(*parts, **rows, batch_size=4, rounds=rounds, seed=seed))


def test_separated_learns_what_was_chosen_and_never_shows_the_test_rows():
    run = stages(ROWS[20:], rounds=2)
    assert run[-1].model.labelled == run[-1].labelled.tolist() == [3, 1, *range(19, 11, -1)]
    assert [each.predict().probabilities[0].tolist() for each in run] == [[2, 0], [6, 0], [10, 0]]
    assert all(numbers(each.features) == list(range(20, 30)) for each in run)


def test_remaining_tests_on_the_pool_which_the_model_has_seen():
    last = stages(None, rounds=2)[-1]
    assert last.tested.tolist() == numbers(last.features) == [0, 2, *range(4, 12)]
    assert last.predict().probabilities[0].tolist() == [10, 10]


def test_a_run_ends_with_the_pool():
    assert [len(each.labelled) for each in stages(ROWS[20:], 99)] == [2, 6, 10, 14, 18, 20]
    assert len(stages(None, 99)[-1].tested) == 1


def test_the_seed_fixes_the_run():
    runs = [stages(None, 2, Random(), seed)[-1].labelled.tolist() for seed in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


def test_a_strategy_that_repeats_a_row_is_named():
    class Stuck(Strategy):
        def select(self, model, pool, k, context):
            return np.zeros(k, dtype=int), np.zeros(k)

    with pytest.raises(InputError, match="Stuck did not choose 4 distinct rows"):
        stages(None, 1, Stuck())


@pytest.mark.parametrize("n_ini", [1, 2.5, 5])
def test_the_initial_rows_are_just_enough(n_ini):
    rows = initial_rows(Y, ROWS[:20], n_ini, seed=1)
    assert Y[rows[:-1]].sum() < 2 * n_ini <= Y[rows].sum()
    assert rows.max() < 20


def test_the_initial_rows_may_be_none_or_all():
    assert [len(initial_rows(Y, ROWS, n_ini, seed=0)) for n_ini in (0, 99)] == [0, 30]


def test_folds_test_each_row_once():
    splits = [fold_split(ROWS, 4, fold, seed=0) for fold in range(4)]
    assert sorted(np.concatenate([test for _, test in splits])) == ROWS.tolist()
    assert all(sorted([*train, *test]) == ROWS.tolist() for train, test in splits)


@pytest.mark.parametrize(
    ("delay", "pending"), [(0, [0] * 6), (10, [2, 2, 2, 2, 1, 0]), (999, [5, 4, 3, 2, 1, 0])]
)
def test_answers_come_late_but_all_come(delay, pending):
    learner = ActiveLearner(["a", "b"], "20%", model=Counter(), strategy="random")
    rounds = stream_rounds(learner, X, Y, ROWS, batch_size=5, delay=delay)
    seen = [(answers, learner.model_version, len(learner.pending)) for answers in rounds]
    assert seen == [(count, count, left) for count, left in enumerate(pending, 1)]
