"""scikit-learn's classifiers: a copy for each label, unless one takes all labels by design."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags

from askwise.models.adapters.base import Inputs, OnePassModel
from askwise.models.base import Model, Prediction
from askwise.models.features import Features, Floats, Matrix
from askwise.models.lessons import Lessons
from askwise.models.refitting import RefittingModel

# With fewer examples of a class than this, a refusal (too few neighbours, too few for the folds)
# is taken to mean "not yet", and the label's base rate stands in.
_FEW = 20


def adapt_estimator(estimator: Any, scale: bool) -> Model:
    if not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
        raise TypeError(f"{type(estimator).__name__} is not a scikit-learn classifier")
    if hasattr(estimator, "partial_fit") and not _takes_all_labels(estimator):
        return PartiallyFitted(estimator, scale)
    return Refitted(estimator, scale)


class Refitted(RefittingModel):
    def __init__(self, estimator: Any, scale: bool) -> None:
        self.estimator, self.scale = estimator, scale

    def fit(self, features: Features, targets: Floats, lessons: Lessons) -> None:
        positives, negatives = (targets == 1).sum(axis=0), (targets == 0).sum(axis=0)
        rarer = np.minimum(positives, negatives)
        self._rates = (positives + 0.5) / (positives + negatives + 1)
        self._inputs = Inputs.fit(features, self.scale)
        self._fitted: list[tuple[list[int], Any]] = []
        if not rarer.any():
            return
        X = _form_for(self.estimator, self._inputs.matrix(features))
        labels = np.flatnonzero(rarer).tolist()
        joint = _takes_all_labels(self.estimator)
        for group in [labels] if joint else [[label] for label in labels]:
            judged = np.flatnonzero(np.isfinite(targets[:, group]).sum(axis=1))
            Y = np.where(np.isnan(targets), self._rates > 0.5, targets)[judged][:, group]
            fitted = _seeded(self.estimator, lessons.seed)
            try:
                with warnings.catch_warnings(action="ignore"):
                    fitted.fit(X[judged], Y.astype(int) if joint else Y.astype(int).ravel())
                _probabilities(fitted, X[:1], len(group))
            except ValueError:
                if rarer[group].min() >= _FEW:
                    raise
            else:
                self._fitted.append((group, fitted))

    def predict(self, features: Features) -> Prediction:
        probabilities = np.tile(self._rates, (len(features), 1))
        if self._fitted:
            X = _form_for(self.estimator, self._inputs.matrix(features))
            for group, fitted in self._fitted:
                probabilities[:, group] = _probabilities(fitted, X, len(group))
        return Prediction(probabilities, probabilities > 0.5)


class PartiallyFitted(OnePassModel):
    block = 16

    def __init__(self, estimator: Any, scale: bool) -> None:
        super().__init__(scale)
        self.estimator = estimator

    def untrained(self, lessons: Lessons) -> list[Any]:
        return [_seeded(self.estimator, lessons.seed) for _ in range(lessons.label_count)]

    def train(self, learner: list[Any], X: Matrix, targets: Floats) -> None:
        X = _form_for(self.estimator, X)
        for estimator, column in zip(learner, targets.T, strict=True):
            if len(judged := np.flatnonzero(~np.isnan(column))):
                with warnings.catch_warnings(action="ignore"):
                    estimator.partial_fit(X[judged], column[judged].astype(int), classes=[0, 1])

    def predict(self, features: Features) -> Prediction:
        probabilities = np.full((len(features), self.label_count), 0.5)
        X = _form_for(self.estimator, self.inputs.matrix(features))
        for label, estimator in enumerate(self.learner):
            if hasattr(estimator, "classes_"):
                probabilities[:, [label]] = _probabilities(estimator, X, 1)
        return Prediction(probabilities, probabilities > 0.5)


def _takes_all_labels(estimator: Any) -> bool:
    last = estimator
    while hasattr(last, "steps"):
        last = last.steps[-1][1]
    return not get_tags(last).target_tags.single_output


def _seeded(estimator: Any, seed: int) -> Any:
    """Or workers would train different models from one journal."""
    params = estimator.get_params().items()
    unset = [name for name, value in params if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**dict.fromkeys(unset, seed % 2**32))


def _form_for(estimator: Any, X: Matrix) -> Matrix:
    if not X.shape[1]:  # no feature varies yet, and estimators want at least one
        return np.zeros((X.shape[0], 1))
    takes = get_tags(estimator).input_tags
    if takes.positive_only:  # each column becomes its part above zero and its part below
        above, below = (abs(X) + X) / 2, (abs(X) - X) / 2
        X = sp.hstack([above, below], format="csr") if sp.issparse(X) else np.hstack([above, below])
    return X.toarray() if sp.issparse(X) and not takes.sparse else X


def _probabilities(fitted: Any, X: Matrix, labels: int) -> Floats:
    """Rows x labels."""
    with np.errstate(all="ignore"):
        if hasattr(fitted, "predict_proba"):
            values = fitted.predict_proba(X)
            if isinstance(values, list):
                values = np.column_stack([each[:, -1] for each in values])
        elif hasattr(fitted, "decision_function"):
            values = expit(fitted.decision_function(X))
        else:
            values = fitted.predict(X)
    columns: Floats = np.nan_to_num(np.asarray(values, dtype=float), nan=0.5)
    return columns.reshape(X.shape[0], -1)[:, -labels:]
