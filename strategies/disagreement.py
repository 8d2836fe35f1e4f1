"""Hung and Lin's strategies: ask where an auxiliary model contradicts the main one."""

from collections.abc import Callable, Mapping
from functools import partial
from pkgutil import resolve_name
from typing import Any

import numpy as np

from askwise.models.adapters import adapt
from askwise.models.base import Model, Prediction
from askwise.models.features import Features, Floats
from askwise.models.parameters import one_of
from askwise.models.registry import MODELS
from askwise.strategies.aggregation import AGGREGATIONS, judge, margins
from askwise.strategies.base import Context, Selection, Strategy, highest
from askwise.strategies.registry import REFUSED

__all__ = ["Disagreement"]

# From the main model's decisions as -1 or 1, and the auxiliary model's prediction.
_SCORINGS: dict[str, Callable[[Floats, Prediction], Floats]] = {
    "mmr": lambda signs, other: (1 - signs * margins(other)) / 2,
    "hlr": lambda signs, other: ((signs > 0) != other.decisions).astype(float),
    "shlr": lambda signs, other: (1 - np.clip(signs * margins(other), -1, 1)) / 2,
}


class Disagreement(Strategy):
    """Asks where an auxiliary model contradicts the main model's decisions most.

    Args:
        scoring: "hlr" counts differing decisions, "mmr" weighs them by the auxiliary model's
            margins, and "shlr" clips those margins to 1.
        auxiliary: A built-in model's name or a model. It should differ from the main model.
        auxiliary_params: The parameters of a built-in auxiliary model.
        aggregation: How the labels' scores are joined: "avg", "min" or "max".

    >>> from askwise.service import ActiveLearner
    >>> strategy = Disagreement("shlr", auxiliary="svm")
    >>> learner = ActiveLearner(["low", "high"], "1 total", model="kernel", strategy=strategy)
    >>> learner.teach([1, 2, 3, 4], [[1, 0], [1, 0], [0, 1], [0, 1]], X=[[0], [1], [8], [9]])
    >>> learner.query([[0], [4.5], [9]], ids=["left", "between", "right"])
    ['between']
    """

    def __init__(
        self,
        scoring: str,
        /,
        auxiliary: object = "svm",
        auxiliary_params: Mapping[str, Any] | None = None,
        aggregation: str = "avg",
    ) -> None:
        self.scoring = one_of("scoring", scoring, _SCORINGS)
        self.aggregation = one_of("aggregation", aggregation, AGGREGATIONS)
        if reason := REFUSED.get(f"{scoring}-{aggregation}"):
            raise ValueError(reason)
        self.auxiliary = _auxiliary(auxiliary, auxiliary_params)

    def select(self, model: Model, pool: Features, k: int, context: Context) -> Selection:
        if context.auxiliary is None:
            raise ValueError(f"{self.scoring} needs its trained auxiliary model in the context")
        decisions = judge(model, pool).decisions
        values = _SCORINGS[self.scoring](2.0 * decisions - 1, judge(context.auxiliary, pool))
        return highest(AGGREGATIONS[self.aggregation](values, decisions), k, context.rng)


def _auxiliary(model: object, params: Mapping[str, Any] | None) -> Model:
    if params is not None and not (isinstance(params, Mapping) and isinstance(model, str)):
        raise ValueError("auxiliary_params must be a table, and goes with a built-in model's name")
    try:
        if isinstance(model, str):
            model = resolve_name(MODELS[one_of("its name", model, MODELS)])(**params or {})
        return adapt(model)
    except (TypeError, ValueError) as error:
        raise ValueError(f"auxiliary: {error}") from None


mmr = partial(Disagreement, "mmr")
hlr = partial(Disagreement, "hlr")
shlr = partial(Disagreement, "shlr")
