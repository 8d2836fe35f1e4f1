"""River's online classifiers."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from river import base, linear_model, optim
from scipy.special import expit

from askwise.models.adapters.base import OnePassModel
from askwise.models.base import Prediction
from askwise.models.features import Features, Floats, Matrix
from askwise.models.lessons import Lessons
from askwise.models.parameters import number


class RiverModel(OnePassModel):
    """A multi-label classifier, or a copy of a binary one for each label."""

    spare = 4096

    def __init__(self, classifier: Any, scale: bool = True) -> None:
        super().__init__(scale)
        self._joint = isinstance(classifier, base.MultiLabelClassifier)
        if not self._joint and not isinstance(classifier, base.Classifier):
            raise TypeError(f"River's {type(classifier).__name__} is not a classifier")
        self.classifier = classifier

    def untrained(self, lessons: Lessons) -> list[Any]:
        count = 1 if self._joint else lessons.label_count
        seeds = _seeds(self.classifier._get_params(), lessons.seed)
        return [self.classifier.clone(seeds) for _ in range(count)]

    def train(self, learner: list[Any], X: Matrix, targets: Floats) -> None:
        for x, row in zip(_dicts(X), targets.tolist(), strict=True):
            judged = {label: y == 1 for label, y in enumerate(row) if y in (0, 1)}
            if self._joint:
                # Names, because a chain adds each label to the features, which are numbered.
                learner[0].learn_one(x, {f"label{label}": y for label, y in judged.items()})
            else:
                for label, y in judged.items():
                    learner[label].learn_one(x, y)

    def predict(self, features: Features) -> Prediction:
        rows = [self._probabilities(x) for x in _dicts(self.inputs.matrix(features))]
        probabilities = np.array(rows, dtype=float).reshape(len(features), self.label_count)
        probabilities = np.nan_to_num(probabilities, nan=0.5).clip(0, 1)
        return Prediction(probabilities, probabilities > 0.5)

    def _probabilities(self, x: dict[int, float]) -> list[float]:
        if not self._joint:
            return [_probability(_answer(each, x)) for each in self.learner]
        answers = _answer(self.learner[0], x) or {}
        return [_probability(answers.get(f"label{label}")) for label in range(self.label_count)]


class OnlineLogistic(RiverModel):
    """Model `river`: one logistic regression a label, by stochastic gradient descent."""

    def __init__(self, learning_rate: float = 0.1, l2: float = 0.0) -> None:
        optimizer = optim.SGD(number("learning_rate", learning_rate, 1e-6, 100))
        super().__init__(linear_model.LogisticRegression(optimizer, l2=number("l2", l2, 0, 1)))

    def predict(self, features: Features) -> Prediction:
        X = self.inputs.matrix(features)
        weights = np.zeros((X.shape[1], self.label_count))
        for label, regression in enumerate(self.learner):
            learned = regression.weights
            weights[list(learned), label] = list(learned.values())
        probabilities = expit(X @ weights + [regression.intercept for regression in self.learner])
        return Prediction(probabilities, probabilities > 0.5)


def _dicts(X: Matrix) -> Iterator[dict[int, float]]:
    """Without the missing values. A number that is zero is kept, unless its column is sparse."""
    if sp.issparse(X):
        columns, values = X.indices.tolist(), X.data.tolist()
        rows = (zip(columns[a:b], values[a:b], strict=True) for a, b in pairwise(X.indptr))
    else:
        rows = (zip(range(len(row)), row.tolist(), strict=True) for row in X)
    return ({column: value for column, value in row if value == value} for row in rows)


def _answer(classifier: Any, x: dict[int, float]) -> Any:
    try:
        return classifier.predict_proba_one(x)
    except NotImplementedError:
        return classifier.predict_one(x)


def _probability(answer: Any) -> float:
    """A classifier that knows nothing yet answers None or {}."""
    if isinstance(answer, dict):
        return float(answer.get(True, 0.0)) if answer else 0.5
    return 0.5 if answer is None else float(answer)


def _seeds(params: dict[str, Any], seed: int) -> dict[str, Any]:
    """The changes to a classifier's nested parameters that give each unset seed a value."""
    changes: dict[str, Any] = {}
    for name, value in params.items():
        if name == "seed" and value is None:
            changes[name] = seed
        elif isinstance(value, tuple) and len(value) == 2 and isinstance(value[1], dict):
            if inner := _seeds(value[1], seed):
                changes[name] = (value[0], value[1] | inner)
        elif isinstance(value, dict) and (inner := _seeds(value, seed)):
            changes[name] = inner
    return changes
