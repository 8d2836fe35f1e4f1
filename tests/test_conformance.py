"""What every model, and every pair of a model and a strategy that fit, has to do."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from river import linear_model, multioutput, naive_bayes, tree
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.multioutput import ClassifierChain
from sklearn.neighbors import KNeighborsClassifier

from askwise.evaluation.conformance import check_conformance
from askwise.models import Features, Lessons, Prediction
from askwise.models.features.hashing import hash_rows
from askwise.models.registry import MODELS
from askwise.models.svm import SvmModel
from askwise.service import ActiveLearner, InputError
from askwise.service.core.state.config import StreamConfig
from askwise.service.pipeline.building import build_pipeline
from askwise.strategies import Strategy
from askwise.strategies.registry import STRATEGIES
from support.cases import sampled
from support.tasks import micro_f1, numbers_task, words_task

ADAPTED = {
    "sklearn-refit": LogisticRegression(),
    "sklearn-partial-fit": SGDClassifier(),
    "sklearn-neighbours": KNeighborsClassifier(),
    "sklearn-chain": ClassifierChain(LogisticRegression()),
    "river-bayes": naive_bayes.BernoulliNB(),
    "river-tree": tree.HoeffdingAdaptiveTreeClassifier(),
    "river-chain": multioutput.ClassifierChain(linear_model.LogisticRegression()),
}
EVERY_MODEL = [*MODELS, *ADAPTED]
POOL = slice(0, 12)


def pipeline(model, strategy="random"):
    return build_pipeline(StreamConfig(model=model, strategy=strategy), (), ADAPTED.get(model))


def fits(model, strategy):
    try:
        pipeline(model, strategy)
    except InputError:
        return False
    return True


PAIRS = [(m, s) for m in EVERY_MODEL for s in STRATEGIES if fits(m, s)]


def cases():
    X, Y = numbers_task(30)
    rng, numbers = np.random.default_rng(1), Features.of(X)
    texts = [f"word{row % 5} word{row % 7}" if row % 9 else "" for row in range(30)]
    named = [{"size": x, "kind": f"k{row % 3}"} for row, x in enumerate(X[:, 0].tolist())]
    return {
        "zero labels": (numbers.take(POOL), Y[POOL]),
        "one answer": (numbers.take(slice(13)), Y[:13]),
        "no positive, no negative": (numbers, np.column_stack([Y[:, 0], [0] * 30, [1] * 30])),
        "1 label": (numbers, Y[:, :1]),
        "2 labels": (numbers, Y[:, :2]),
        "50 labels": (numbers, (rng.random((30, 50)) < 0.04).astype(float)),
        "answers with no label": (numbers, np.zeros_like(Y)),
        "partial answers": (numbers, np.where(rng.random(Y.shape) < [0.3, 0.3, 1], np.nan, Y)),
        "tied scores": (Features.of(np.ones_like(X)), Y),
        "missing values": (Features.of(np.where(rng.random(X.shape) < 0.2, np.nan, X)), Y),
        "text and names": (hash_rows(named, texts), Y),
    }


def is_quick_case(case, model):
    """The adapted models spend their time in their own libraries, once for each label."""
    if model in MODELS:
        return True
    return case == "partial answers" or (model == "sklearn-refit" and case != "50 labels")


@pytest.mark.parametrize(("case", "model"), sampled(product(cases(), EVERY_MODEL), is_quick_case))
def test_a_model_conforms_with_every_strategy_that_fits_it(model, case):
    strategies = [pipeline(m, s).strategy for m, s in PAIRS if m == model]
    check_conformance(pipeline(model).model, *cases()[case], *strategies)


class Mutable(SvmModel):
    def learn(self, lessons):
        vars(self).update(vars(super().learn(lessons)))
        return self


class Relative(SvmModel):
    def predict(self, features):
        found = super().predict(features)
        return Prediction(found.probabilities / found.probabilities.max(axis=0), found.decisions)


class Repeating(Strategy):
    def select(self, model, pool, k, context):
        return np.zeros(k, dtype=int), np.zeros(k)


@pytest.mark.parametrize(
    ("model", "rule"),
    [
        (Mutable(), "learn must not change"),
        (Relative(), "must not depend on other rows"),
        (SvmModel(), "Repeating must give 4 distinct rows"),
    ],
)
def test_the_check_names_the_rule_that_is_broken(model, rule):
    with pytest.raises(AssertionError, match=rule):
        check_conformance(model, *cases()["2 labels"], Repeating())


@pytest.mark.parametrize("model", EVERY_MODEL)
def test_rule_9_a_model_is_a_function_of_its_log(model):
    X, Y = numbers_task(45)
    replaces = np.full(45, -1)
    replaces[[25, 41]], Y[41] = [3, 30], np.nan
    lessons, pool = Lessons.of(Features.of(X), Y, replaces=replaces), Features.of(-X[:9])
    stepped = pipeline(model).model
    for cut in (0, 1, 7, 20, 26, 40, 41, 45):
        before, stepped = stepped, stepped.learn(lessons.first(cut))
        if cut == 41:
            kept = stepped.predict(pool).probabilities
    np.testing.assert_array_equal(before.predict(pool).probabilities, kept)
    whole = pipeline(model).model.learn(lessons)
    state = whole.state()
    restored = whole if state is None else pipeline(model).model.restore(state, lessons)
    for other in (stepped, restored):
        expected = whole.predict(pool).probabilities
        np.testing.assert_allclose(other.predict(pool).probabilities, expected, atol=1e-4)


@pytest.mark.parametrize("model", sorted(set(EVERY_MODEL) - {"river-tree"}))  # it needs thousands
def test_a_model_learns(model):
    X, Y = words_task(400, width=40)
    learned = pipeline(model).model.learn(Lessons.of(Features.of(sp.csr_array(X[:300])), Y[:300]))
    probabilities = learned.predict(Features.of(X[300:])).probabilities
    commonest = probabilities > np.quantile(probabilities, 1 - Y[300:].mean(), axis=0)
    assert micro_f1(commonest, Y[300:]) > 0.55  # guessing gets 0.3


def run(model, strategy, form, predicting):
    X, Y = numbers_task(60)
    X = np.column_stack([X.round(1), words_task(60, width=20)[0]])
    learner = ActiveLearner(
        ["a", "b", "c"], "25%", model=ADAPTED.get(model, model), strategy=strategy
    )
    asked = []
    for start in (0, 20, 40):
        ids = learner.query(form(X[start : start + 20]))
        learner.teach(ids, Y[ids])
        asked += ids
        if predicting:
            learner.predict(form(X[:3]))
    return asked


def is_quick_pair(model, strategy):
    """Every model once, and every strategy with the first model that fits it."""
    return strategy == "random" or model == next(m for m, s in PAIRS if s == strategy)


@pytest.mark.parametrize(("model", "strategy"), sampled(PAIRS, is_quick_pair))
def test_a_seed_fixes_the_run_whatever_the_input_form_and_whatever_is_predicted(model, strategy):
    asked = run(model, strategy, np.asarray, predicting=False)
    assert len(set(asked)) == 15
    assert run(model, strategy, sp.csr_array, predicting=True) == asked


def test_a_pair_that_does_not_fit_is_refused_with_those_that_would():
    with pytest.raises(InputError, match=r"Models that fit it: kernel\. .*the model: .*random"):
        ActiveLearner(["a"], model="river", strategy="variance")
