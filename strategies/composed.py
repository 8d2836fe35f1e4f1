"""The strategies of Cherman et al.: a scoring function composed with an aggregation."""

from collections.abc import Callable
from functools import partial

import numpy as np

from askwise.models.base import Model, Prediction
from askwise.models.features import Features, Floats
from askwise.models.parameters import one_of
from askwise.strategies.aggregation import AGGREGATIONS, judge
from askwise.strategies.base import Context, Selection, Strategy, highest
from askwise.strategies.registry import REFUSED

__all__ = ["Composed"]


def rank_distance(prediction: Prediction) -> Floats:
    """How many ranks each row is from a label's boundary. Tied scores take their highest rank."""
    ranks = np.empty(prediction.probabilities.shape)
    for label, scores in enumerate(prediction.probabilities.T):
        ranks[:, label] = np.searchsorted(np.sort(scores), scores, side="right")
    return np.asarray(np.abs(ranks - ((~prediction.decisions).sum(axis=0) + 0.5)))


SCORINGS: dict[str, Callable[[Prediction], Floats]] = {
    "conf": lambda prediction: np.abs(prediction.probabilities - 0.5),
    "rank": rank_distance,
    "score": lambda prediction: prediction.probabilities,
}


class Composed(Strategy):
    """Scores each row and label, aggregates over the labels, and asks from one end.

    Args:
        scoring: "conf" is a probability's distance from a half, "rank" is the distance in ranks
            from the label's boundary, and "score" is the probability itself.
        aggregation: "avg", "min", "max", or "dev": the positive labels' mean score less the best
            negative one's.
        first: Whether the "lowest" or the "highest" rows are asked for first.

    >>> from askwise.service import ActiveLearner
    >>> strategy = Composed("conf", "min")
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="svm", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def __init__(self, scoring: str, aggregation: str, /, first: str = "lowest") -> None:
        self.scoring = one_of("scoring", scoring, SCORINGS)
        self.aggregation = one_of("aggregation", aggregation, AGGREGATIONS)
        self.first = one_of("first", first, ("lowest", "highest"))
        if reason := REFUSED.get(f"{scoring}-{aggregation}"):
            raise ValueError(reason)

    def evidence(self, prediction: Prediction) -> Floats:
        values = SCORINGS[self.scoring](prediction)
        return AGGREGATIONS[self.aggregation](values, prediction.decisions)

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        evidence = self.evidence(judge(model, pool))
        return highest(1 - evidence if self.first == "lowest" else evidence, k, context.rng)


conf_avg = partial(Composed, "conf", "avg")
conf_min = partial(Composed, "conf", "min")
conf_max = partial(Composed, "conf", "max")
rank_avg = partial(Composed, "rank", "avg")
rank_min = partial(Composed, "rank", "min")
rank_max = partial(Composed, "rank", "max")
score_avg = partial(Composed, "score", "avg")
score_min = partial(Composed, "score", "min")
score_max = partial(Composed, "score", "max")
score_dev = partial(Composed, "score", "dev")
