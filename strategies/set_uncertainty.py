"""The criteria of Chen, Sun and Zhao, which judge whole label sets rather than single labels."""

import numpy as np
from scipy.special import entr

from askwise.models.base import Model
from askwise.models.features import Features, Ints
from askwise.models.mixture import STEPS, MixtureModel, component_count, entropy, mixtures, mode
from askwise.models.parameters import number, whole_number
from askwise.models.transductive import knowing
from askwise.strategies.base import Context, Selection, Strategy, highest

__all__ = ["ApproximateEntropy", "ClusterEntropy", "LeastConfidence"]

_DECIMALS = 9  # scores that differ only by rounding are tied


class LeastConfidence(Strategy):
    """Asks where the likeliest label set is least likely.

    >>> from askwise.service import ActiveLearner
    >>> strategy = LeastConfidence()
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="svm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        parts = mixtures(knowing(model, pool), pool, context.lessons.label_count)
        # Ranked by the logarithm: with many labels, 1 - p rounds to 1.
        surprise = -np.concatenate([mode(part)[1] for part in parts])
        rows, surprise = highest(surprise.round(_DECIMALS), k, context.rng)
        return rows, -np.expm1(-surprise)


class ApproximateEntropy(Strategy):
    """Asks where the entropy over label sets is highest, judged by the likeliest sets.

    Args:
        coverage: The share of the probability that the sets visited should hold.
        steps: The most sets to visit for a row.

    >>> from askwise.service import ActiveLearner
    >>> strategy = ApproximateEntropy()
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="svm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def __init__(self, coverage: float = 0.99, steps: int = STEPS) -> None:
        self.coverage = number("coverage", coverage, 0.01, 1)
        self.steps = whole_number("steps", steps, 1, 4096)

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        parts = mixtures(knowing(model, pool), pool, context.lessons.label_count)
        scores = np.concatenate([entropy(part, self.coverage, self.steps) for part in parts])
        return highest(scores.round(_DECIMALS), k, context.rng)


class ClusterEntropy(Strategy):
    """Spreads the queries over a mixture's clusters. A row's cluster is its heaviest component.

    Each cluster keeps the `k` rows that the gate is least sure of. Then the clusters take turns
    to give their least confident one.

    >>> from askwise.service import ActiveLearner
    >>> strategy = ClusterEntropy()
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="cbm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    needs = (MixtureModel,)

    def fits(self, model: Model) -> bool:
        return component_count(model) > 1

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        clusters, spreads, surprises = [], [], []
        for part in mixtures(knowing(model, pool), pool, context.lessons.label_count):
            clusters.append(part.weights.round(_DECIMALS).argmax(axis=1))
            spreads.append(entr(part.weights).sum(axis=1).round(_DECIMALS))
            surprises.append(-mode(part)[1].round(_DECIMALS))
        cluster, surprise = np.concatenate(clusters), np.concatenate(surprises)
        rows, _ = highest(np.concatenate(spreads), len(pool), context.rng)
        rows = rows[_earlier_alike(cluster[rows]) < k]
        rows = rows[np.argsort(-surprise[rows], kind="stable")]
        rows = rows[np.argsort(_earlier_alike(cluster[rows]), kind="stable")[:k]]
        # A later turn ranks no higher than the earlier ones.
        return rows, np.minimum.accumulate(-np.expm1(-surprise[rows]))


def _earlier_alike(values: Ints) -> Ints:
    """For each value, how often it came before."""
    order = np.argsort(values, kind="stable")
    counts = np.empty(len(values), dtype=int)
    counts[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return counts
