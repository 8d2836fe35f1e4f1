"""LPBHN with RCut: the transductive model of Cherman et al."""

from copy import copy
from typing import Self

import numpy as np
import scipy.sparse as sp

from askwise.models.base import Prediction
from askwise.models.features import Bools, Features, Floats, Matrix
from askwise.models.features.scaling import Ranges
from askwise.models.lessons import Lessons
from askwise.models.linalg import conjugate_gradients
from askwise.models.parameters import whole_number
from askwise.models.refitting import RefittingModel
from askwise.models.transductive import TransductiveModel

__all__ = ["LpbhnModel"]

_TOLERANCE, _MAX_STEPS = 1e-7, 500


class LpbhnModel(RefittingModel, TransductiveModel):
    """Label propagation between instances and their features, which uses unlabelled rows too.

    It scores a row by its features' scores, so `predict` never adds a row to the graph.

    Args:
        window: How many of the last rows given to `with_unlabelled` the graph holds, beside the
            labelled set.

    >>> from askwise.models import Features, Lessons
    >>> lessons = Lessons.of(Features.of([[0], [1], [8], [9]]), [[1, 0], [1, 0], [0, 1], [0, 1]])
    >>> model = LpbhnModel().learn(lessons)
    >>> model.predict(Features.of([[9]])).decisions.tolist()
    [[False, True]]
    """

    def __init__(self, window: int = 2000) -> None:
        self.window = whole_number("window", window, 0, 10**9)

    def fit(self, features: Features, targets: Floats, lessons: Lessons) -> None:
        judged = np.isfinite(targets)
        rates = np.nansum(targets, axis=0, dtype=np.float64) / np.maximum(judged.sum(axis=0), 1)
        self._labelled, self._targets = features, np.where(judged, targets, rates)
        self._cardinality = float(rates.sum())
        self._spread(Features(0, {}))

    def with_unlabelled(self, features: Features) -> Self:
        if not (self.window and len(features) and len(self._labelled)):
            return self
        successor = copy(self)
        unlabelled = Features.concat([self._unlabelled, features])
        successor._spread(unlabelled.take(slice(-self.window, None)))
        return successor

    def predict(self, features: Features) -> Prediction:
        scores = _edges(self._ranges.transform(features)) @ self._weights
        # Scores have no upper bound. Those above a half are bent, in order, to stay below 1.
        bent = np.where(scores > 0.5, 1 - 0.25 / np.maximum(scores, 0.5), scores)
        return Prediction(bent, rcut(scores, int(self._cardinality + 0.5)))

    def _spread(self, unlabelled: Features) -> None:
        rows, count = Features.concat([self._labelled, unlabelled]), len(self._labelled)
        self._unlabelled, self._ranges = unlabelled, Ranges.fit(rows)
        edges = _edges(self._ranges.transform(rows))
        weights = propagate(edges[:count], self._targets, edges[count:])
        totals = self._targets.sum(axis=0) + edges[count:].sum(axis=0) @ weights
        # One factor for all labels changes no order, and makes the mean score the label density.
        factor = len(rows) * self._cardinality / len(totals)
        self._weights = weights * reciprocal(totals) * factor


def rcut(scores: Floats, count: int) -> Bools:
    """Each row's `count` best labels, of those with any score. A tie goes to the earlier label."""
    best = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    decisions = np.zeros(scores.shape, dtype=bool)
    np.put_along_axis(decisions, best, True, axis=1)
    return decisions & (scores > 0)


def _edges(rows: Matrix) -> Matrix:
    """Weights cannot be negative, so a column's negative values get a node of their own."""
    if not sp.issparse(rows):
        return np.maximum(rows, 0)  # numeric columns start at 0 in the graph
    nodes = rows.indices + rows.shape[1] * (rows.data < 0).astype(rows.indices.dtype)
    shape = (rows.shape[0], 2 * rows.shape[1])
    return sp.csr_array((np.abs(rows.data), nodes, rows.indptr.copy()), shape=shape)


def propagate(labelled: Matrix, targets: Floats, unlabelled: Matrix) -> Floats:
    """Label propagation on the bipartite graph of instances and features (Rossi et al.).

    Returns what each feature sends along an edge of weight 1 in the end, as features x labels.
    A round sends scores from instances to features and back, each edge divided by its sender's
    degree, and resets the labelled instances. With few labels that takes thousands of rounds, so
    their fixed point is solved for instead. An unlabelled instance scores its row times the result.
    """
    degrees = labelled.sum(axis=0) + unlabelled.sum(axis=0)
    shares = reciprocal(unlabelled.sum(axis=1))[:, None]
    sent: Floats = labelled.T @ (targets * reciprocal(labelled.sum(axis=1))[:, None])
    if not unlabelled.shape[0]:
        return sent * reciprocal(degrees)[:, None]

    def kept(values: Floats) -> Floats:
        returned: Floats = unlabelled.T @ (shares * (unlabelled @ values))
        return np.asarray(degrees[:, None] * values - returned)

    result, present = np.zeros_like(sent), sent.any(axis=0)
    result[:, present] = conjugate_gradients(
        kept,
        sent[:, present],
        reciprocal(degrees)[:, None],
        _MAX_STEPS,
        dots=lambda left, right: (left * right).sum(axis=0),
        divide=lambda above, below: above * reciprocal(below),
        tolerance=_TOLERANCE,
    )
    return np.maximum(result, 0)


def reciprocal(values: Floats) -> Floats:
    """1 / values, and 0 for a node with no edge or a label with no score."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 1e-200))
