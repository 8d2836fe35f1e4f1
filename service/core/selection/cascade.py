"""With `agreement`: which instances of a pool the oracle labels, and which the model."""

from typing import NamedTuple

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Bools, Floats
from askwise.service.core.batch import Batch
from askwise.service.core.state.entries import Asked


class Decision(NamedTuple):
    """What became of a pool. An id that was asked for or answered earlier is in neither part."""

    asked: list[Asked]  # the queries that the fold accepted
    final: Batch  # the instances that get the model's labels, and are never asked for
    prediction: Prediction  # for `final`: the very labels that the agreement counts on
    unpaid: Bools  # for `final`: those that would have been asked for, but for the budget

    @staticmethod
    def only(asked: list[Asked], labels: int) -> "Decision":
        nothing = np.zeros((0, labels))
        return Decision(asked, Batch.of([]), Prediction(nothing, nothing > 0), np.zeros(0, bool))


def doubts(prediction: Prediction) -> Floats:
    """For each row, the model's own chance that any of its labels is wrong."""
    probabilities = prediction.probabilities
    right = np.nan_to_num(np.where(prediction.decisions, probabilities, 1 - probabilities))
    return np.asarray(1 - right.prod(axis=1, dtype=float))
