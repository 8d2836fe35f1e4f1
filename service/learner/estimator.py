"""The default model as a scikit-learn estimator."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from askwise.models.base import Prediction
from askwise.models.features import Features
from askwise.models.kernel import KernelModel
from askwise.models.lessons import Lessons
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError
from askwise.service.learner.frames import Table, unwrapped
from askwise.service.learner.inputs import RowReader, is_texts_or_dicts, row_count, shared_names


class KernelClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`X` is whatever `ActiveLearner` takes. `y` is 0/1 rows (NaN = not judged), or classes.

    Parameters:
        favour: Which F1 the decisions aim at, "micro" or "macro".
        landmarks: The most rows that the kernel compares with. More is slower and more exact.
        random_state: Seeds every random choice.

    >>> texts, y = ["refund me", "it crashed", "refund, please", "crashed again"], [0, 1, 0, 1]
    >>> KernelClassifier().fit(texts, y).predict(["a refund"]).tolist()
    [0]
    """

    def __init__(self, favour: str = "micro", landmarks: int = 768, random_state: int = 0) -> None:
        self.favour = favour
        self.landmarks = landmarks
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise InputError("KernelClassifier requires y to be passed, but the target y is None")
        features, y = self._first_features(X), _as_array(y)
        self.multilabel_ = y.ndim == 2 and y.shape[1] > 1
        if self.multilabel_:
            targets = check_array(y, dtype=float, ensure_all_finite="allow-nan", input_name="y")
            if not np.isin(np.nan_to_num(targets), (0, 1)).all():
                raise InputError("y must hold 1, 0 or NaN for each label")
            # scikit-learn's scorers would take the integers 0 and 1 for one binary target.
            self.classes_ = np.arange(y.shape[1], dtype=object if y.shape[1] == 2 else int)
        else:
            y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
            check_classification_targets(y)
            self.classes_ = np.unique(y)
            targets = y[:, None] == self.classes_
        check_consistent_length(range(len(features)), targets)
        lessons = Lessons.of(features, targets, self.random_state or 0)
        self.model_ = KernelModel(self.landmarks, self.favour).learn(lessons)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        prediction = self._predict(X)
        if self.multilabel_:
            return prediction.decisions.astype(np.int64)
        return np.asarray(self.classes_[prediction.probabilities.argmax(axis=1)])

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        probabilities = self._predict(X).probabilities.astype(np.float64)
        if not self.multilabel_:
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return probabilities

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.string = tags.input_tags.dict = True
        tags.classifier_tags.multi_label = True
        return tags

    def _predict(self, X: Any) -> Prediction:
        check_is_fitted(self)
        if (table := Table.of(X)) is not None:
            table.require(self._needed, "which it had in fit")
            if self.numeric_ and not self._reader.columns:
                X = self._validated(table.numbers(table.names), reset=False)
        elif not _is_text_or_records(X):
            if not self.numeric_:
                raise InputError("X must hold texts or records, as it did in fit")
            X = self._validated(X, reset=False)
        elif self.numeric_:
            raise InputError("X must hold numbers, as it did in fit")
        return self.model_.predict(self._reader.features(X, Ledger()))

    def _first_features(self, X: Any) -> Features:
        for name in ("feature_names_in_", "n_features_in_"):
            self.__dict__.pop(name, None)
        if (table := Table.of(X)) is not None:
            self.n_features_in_ = len(table.names)
            if table.is_named:
                self.feature_names_in_ = np.array(table.names, dtype=object)
        elif not _is_text_or_records(X):
            X = self._validated(X, reset=True)
        reader = RowReader()
        if not (count := row_count(rows := reader.rows(X, Ledger()))):
            raise InputError("X has no rows")
        batch = reader.accept(rows, ["row"] * count, Ledger())
        self.numeric_ = not isinstance(rows, list)
        self._reader = RowReader(reader.columns, reader.named, by_name=not self.numeric_)
        is_list = table is None and not self.numeric_
        self._needed = shared_names([*map(batch.instance, range(count))]) if is_list else []
        return batch.features

    def _validated(self, X: Any, reset: bool) -> Any:
        return validate_data(
            self, X, reset=reset, accept_sparse="csr", ensure_all_finite="allow-nan"
        )


def _as_array(y: Any) -> NDArray[Any]:
    if (table := Table.of(y)) is None:
        return np.asarray(y.toarray() if sp.issparse(y) else unwrapped(y))
    if len(table.names) == 1:
        return np.asarray(table.column(table.names[0]))[:, None]
    return table.numbers(table.names, "y")


def _is_text_or_records(X: Any) -> bool:
    if sp.issparse(X) or not hasattr(X, "__iter__") or (isinstance(X, np.ndarray) and X.ndim > 1):
        return False
    return is_texts_or_dicts(unwrapped(X))
