"""Which queries people should see, when another annotator answers first."""

from enum import StrEnum
from hashlib import blake2b

import numpy as np

from askwise.models.features import Floats
from askwise.service.core.state.entries import Asked
from askwise.service.core.state.labels import LabelHistory, LabelSet
from askwise.service.core.state.votes import Judgement, as_targets, completed

DOUBT = 3.0  # chosen with benchmarks/people_after.py


class Route(StrEnum):
    TRUSTED = "trusted"
    ASKED_AGAIN = "asked again"
    AUDIT = "audit"
    SAMPLED = "sampled"
    UNJUDGED = "unjudged"  # wholly, by a skip or a failure, or in part
    DOUBTED = "doubted"


def is_sampled(id_: str, share: float) -> bool:
    """A larger share holds all of a smaller one. The hash is not that of second opinions."""
    return int.from_bytes(blake2b(id_.encode(), digest_size=8).digest()) < share * 2**64


def route(
    asked: Asked, answer: Judgement, labels: LabelHistory, share: float, doubt: float = DOUBT
) -> Route:
    """Of a round, once the first annotator has given this answer."""
    if asked.round > 1:
        return Route.ASKED_AGAIN
    if asked.reason == "audit":
        return Route.AUDIT
    if is_sampled(asked.instance.id, share):
        return Route.SAMPLED
    shown = labels.revisions[asked.revision]
    if _recorded_surprise(asked, shown, answer) > doubt:
        return Route.DOUBTED
    judged = completed(answer, labels.current.rules).judged
    return Route.TRUSTED if shown.every & labels.current.every <= judged else Route.UNJUDGED


def surprise(probabilities: Floats, targets: Floats) -> Floats:
    """An answer's log loss beyond what the model expects, so that hard rows are not favoured."""
    p = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.asarray(np.nansum((p - targets) * np.log(p / (1 - p)), axis=-1))


def _recorded_surprise(asked: Asked, labels: LabelSet, answer: Judgement) -> float:
    """By the query's own probabilities: that model had not learned the answer, and they stay."""
    shown = labels.numbered(asked.probabilities)
    if not asked.model_version or not shown:
        return 0.0
    unshown = min(shown.values()) / 2  # a query records only its highest probabilities
    numbers = sorted((shown.keys() & answer.judged) | answer.present)
    probabilities = np.array([shown.get(number, unshown) for number in numbers])
    return float(surprise(probabilities, as_targets([answer], numbers)[0]))
