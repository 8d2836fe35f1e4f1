"""From a pool's prediction to a value for each row and label, and on to one for each row.

The aggregations are those of Cherman et al.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.special import logit

from askwise.models.base import Model, Prediction
from askwise.models.features import Bools, Features, Floats
from askwise.models.transductive import knowing

_SUREST = 1e-12


def judge(model: Model, pool: Features) -> Prediction:
    """The prediction for a pool, less the rounding noise that would part equal rows."""
    prediction = knowing(model, pool).predict(pool)
    return Prediction(prediction.probabilities.astype(np.float64).round(14), prediction.decisions)


def margins(prediction: Prediction) -> Floats:
    """The logits of the probabilities, which for `svm` are its margins."""
    return np.asarray(logit(np.clip(prediction.probabilities, _SUREST, 1 - _SUREST)))


Aggregation: TypeAlias = Callable[[Floats, Bools], Floats]


def at_least_one(scores: Floats, decisions: Bools) -> Bools:
    """The decisions, with the top label counted as positive in a row that has none."""
    positive = decisions.copy()
    undecided = np.flatnonzero(~positive.any(axis=1))
    positive[undecided, scores[undecided].argmax(axis=1)] = True
    return positive


def deviation(scores: Floats, decisions: Bools) -> Floats:
    """For each row, the mean score of its positive labels less that of its best negative one.

    Where all labels are positive, the best negative score is 0.
    """
    positive = at_least_one(scores, decisions)
    best_negative = np.where(positive, 0, scores).max(axis=1)
    return np.asarray(scores.mean(axis=1, where=positive) - best_negative)


AGGREGATIONS: dict[str, Aggregation] = {
    "avg": lambda values, _: values.mean(axis=1),
    "min": lambda values, _: values.min(axis=1),
    "max": lambda values, _: values.max(axis=1),
    "dev": deviation,
}
