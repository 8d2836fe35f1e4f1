"""Which queries people should see, when another annotator answers first."""

from enum import StrEnum
from hashlib import blake2b

import numpy as np

from askwise.models.features import Floats
from askwise.service.core.state.entries import Asked, Check
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import Judgement, as_targets

DOUBT = 3.0  # chosen with benchmarks/people_after.py


class Route(StrEnum):
    WAIT = "wait"  # for the first annotator
    TRUSTED = "trusted"
    AUDIT = "audit"
    SAMPLED = "sampled"
    UNJUDGED = "unjudged"  # wholly, by a skip or a failure, or in part
    DOUBTED = "doubted"


def is_sampled(id_: str, share: float) -> bool:
    """A larger share holds all of a smaller one. The hash is not that of second opinions."""
    return int.from_bytes(blake2b(id_.encode(), digest_size=8).digest()) < share * 2**64


def route(ledger: Ledger, id_: str, check: Check, *, at_work: bool, doubt: float = DOUBT) -> Route:
    """Of an id's first query. `at_work` says that the annotator has answered in this stream.

    An annotator at work may pass over what others have answered, so it is not awaited there.
    """
    query, example = ledger.queries.get(id_), ledger.examples.by_id.get(id_)
    if query is None or example is None:
        return Route.WAIT
    asked = query.asked
    labels = ledger.labels.revisions[asked.revision].every & ledger.labels.current.every
    is_whole = labels <= example.consensus.judged
    if check.annotator not in example.heard and not (at_work and is_whole):
        return Route.WAIT
    if asked.reason == "audit":
        return Route.AUDIT
    if is_sampled(id_, check.share):
        return Route.SAMPLED
    vote = example.votes.get(check.annotator)
    if vote and _recorded_surprise(ledger, asked, vote.judgement) > doubt:
        return Route.DOUBTED
    return Route.TRUSTED if is_whole else Route.UNJUDGED


def surprise(probabilities: Floats, targets: Floats) -> Floats:
    """An answer's log loss beyond what the model expects, so that hard rows are not favoured."""
    p = np.clip(probabilities, 1e-4, 1 - 1e-4)
    return np.asarray(np.nansum((p - targets) * np.log(p / (1 - p)), axis=-1))


def _recorded_surprise(ledger: Ledger, asked: Asked, answer: Judgement) -> float:
    """By the query's own probabilities: that model had not learned the answer, and they stay."""
    shown = ledger.labels.revisions[asked.revision].numbered(asked.probabilities)
    if not asked.model_version or not shown:
        return 0.0
    unshown = min(shown.values()) / 2  # a query records only its highest probabilities
    labels = sorted((shown.keys() & answer.judged) | answer.present)
    probabilities = np.array([shown.get(number, unshown) for number in labels])
    return float(surprise(probabilities, as_targets([answer], labels)[0]))
