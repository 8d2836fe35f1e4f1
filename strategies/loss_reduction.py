"""Two earlier strategies that ask where the hinge loss is expected to fall most."""

import warnings

import numpy as np

from askwise.models.base import Model, Prediction
from askwise.models.features import Features, Floats, Ints
from askwise.models.lessons import Lessons
from askwise.models.transductive import knowing
from askwise.strategies.aggregation import at_least_one, judge, margins
from askwise.strategies.base import Context, Selection, Strategy, highest

__all__ = ["Mmc", "Mml"]

_ANSWERS_COUNTED = 1000


class Mml(Strategy):
    """Mean max loss (Li et al. 2004): the loss if one predicted label were the only true one.

    >>> from askwise.service import ActiveLearner
    >>> strategy = Mml()
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="svm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        prediction = judge(model, pool)
        values = margins(prediction)
        if_present, if_absent = np.maximum(0, 1 - values), np.maximum(0, 1 + values)
        predicted = at_least_one(prediction.probabilities, prediction.decisions)
        losses = if_absent.sum(axis=1) + (if_present - if_absent).mean(axis=1, where=predicted)
        return highest(losses, k, context.rng)


class Mmc(Strategy):
    """Maximum loss reduction with maximal confidence (Yang et al. 2009).

    >>> from askwise.service import ActiveLearner
    >>> strategy = Mmc()
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="svm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        model = knowing(model, pool)
        prediction = model.predict(pool)
        counts = _label_counts(model, prediction, context.lessons)
        best_first = np.sort(margins(prediction), axis=1)[:, ::-1]
        signs = np.where(np.arange(best_first.shape[1]) < counts[:, None], 1, -1)
        return highest(((1 - signs * best_first) / 2).sum(axis=1).round(10), k, context.rng)


def _label_counts(model: Model, prediction: Prediction, lessons: Lessons) -> Ints:
    """How many labels each row has, by a logistic regression on the newest complete answers."""
    from sklearn.linear_model import LogisticRegression

    rows = lessons.current()[-_ANSWERS_COUNTED:]
    totals = lessons.targets(rows).sum(axis=1) if len(rows) else np.zeros(0)
    complete = np.isfinite(totals)
    known, classes = np.unique(totals[complete].astype(int), return_inverse=True)
    if not len(known):
        return np.asarray(prediction.decisions.sum(axis=1))
    if len(known) == 1:
        return np.full(len(prediction.decisions), known[0])
    taught = _profiles(model.predict(lessons.features(rows[complete])))
    with warnings.catch_warnings():
        # With many labels and few answers, most counts occur once. They are classes all the same.
        warnings.filterwarnings("ignore", "The number of unique classes")
        regression = LogisticRegression(max_iter=1000).fit(taught, classes)
    return np.asarray(known[regression.predict(_profiles(prediction))])


def _profiles(prediction: Prediction) -> Floats:
    """Each row's probabilities from high to low, as shares of their sum."""
    ordered = np.sort(prediction.probabilities.astype(np.float64), axis=1)[:, ::-1]
    return np.asarray(ordered / np.maximum(ordered.sum(axis=1, keepdims=True), 1e-300))
