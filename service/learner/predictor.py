"""Predicting from Python with a model that holds no instance."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from askwise.models.base import Prediction
from askwise.models.features import Features
from askwise.service.core.batch import Batch, encode
from askwise.service.core.explanation import Question, explain
from askwise.service.core.prediction.decider import unsure_table
from askwise.service.core.reports.evaluation import Predicted, evaluation
from askwise.service.errors import InputError
from askwise.service.learner.inputs import RowReader, as_answers
from askwise.service.pipeline.building import build_pipeline
from askwise.service.storage.without_data import WithoutData, read_model

if TYPE_CHECKING:
    from askwise.service.learner.active_learner import ActiveLearner


class Predictor:
    """Opens a model that was exported without its data. It predicts, and cannot be taught.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service import ActiveLearner
    >>> X = np.linspace(-1, 1, 40)[:, None]
    >>> learner = ActiveLearner(labels=["positive"])
    >>> learner.teach(range(40), X > 0, X)
    >>> with TemporaryDirectory() as folder:
    ...     _ = learner.save_without_data(f"{folder}/sign.askwise")
    ...     Predictor(f"{folder}/sign.askwise").predict([[-0.8], [0.8]]).tolist()
    [[0], [1]]

    Parameters:
        path: A file from `askwise export --without-data` or `ActiveLearner.save_without_data`.
    """

    def __init__(self, path: str | PathLike[str]) -> None:
        saved = read_model(Path(path))
        if not isinstance(saved, WithoutData):
            raise InputError(f"{path} holds its data: open it with ActiveLearner.load")
        self._ledger, self._trained = saved.restore(build_pipeline(saved.config, ()))
        self._model = saved.model
        self._reader = RowReader(saved.columns, saved.named_columns, by_name=saved.width is None)

    @property
    def labels(self) -> list[str]:
        """The names of the columns of `predict`."""
        return list(self._ledger.config.labels)

    def predict(self, X: Any) -> NDArray[np.int64]:
        """Rows x labels: 1 where the label applies. `X` is as for `ActiveLearner`."""
        return self._predict(X).decisions.astype(np.int64)

    def predict_proba(self, X: Any) -> NDArray[np.floating[Any]]:
        """Rows x labels: the probability that the label applies."""
        return self._predict(X).probabilities

    def predict_unsure(self, X: Any) -> NDArray[np.int64]:
        """Rows x labels: 1 where the decision is too close to act on. It needs `unsure`."""
        return unsure_table(self._trained.decider, self._predict(X))

    def explain(
        self, x: Any, label: str | Iterable[str] | None = None, *, top: int = 5
    ) -> dict[str, Any]:
        """As `ActiveLearner.explain`, but with no examples, since this model holds none."""
        instance = self._reader.one(x, self._ledger)
        self._check(encode([instance]))
        question = Question.of(self._trained, label, top, examples=0)
        return explain(self._trained, self._ledger, [instance], question, self._reader.columns)[0]

    def evaluate(
        self, X: Any, Y: Any, against: "ActiveLearner | Predictor | None" = None
    ) -> dict[str, Any]:
        """As `ActiveLearner.evaluate`, but this model cannot tell which rows it has learned."""
        other = against._predicted(X) if against else None
        return evaluation(as_answers(Y, self._ledger.config), self._predicted(X), other)

    def _predict(self, X: Any) -> Prediction:
        return self._trained.predict(self._batch(X).features)

    def _predicted(self, X: Any) -> Predicted:
        return Predicted.of(self._ledger, self._trained, [self._batch(X)])

    def _batch(self, X: Any) -> Batch:
        batch = self._reader.batch(X, self._ledger)
        self._check(batch.features)
        return batch

    def _check(self, features: Features) -> None:
        if len(features) and not self._model.recognises(features):
            raise InputError("X has none of the features that the model has learned from")
