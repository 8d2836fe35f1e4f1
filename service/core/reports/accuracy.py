"""How often an annotator whom people check is right, label by label."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from askwise.models.features import Floats
from askwise.service.core.reports.quality import Estimate, mean_ratio
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.routing import is_sampled
from askwise.service.core.state.votes import Judgement, as_targets

_FEWEST_CASES = 5
_MOST_CHECKS = 2000  # the latest


def accuracy(ledger: Ledger) -> dict[str, dict[str, Any]]:
    """By annotator, over the queries that it answered. A measure is None with too few cases."""
    return {name: _measure(ledger, name) for name in sorted(ledger.examples.checked)}


def _fair_checks(ledger: Ledger, annotator: str) -> Iterator[tuple[Judgement, Judgement, float]]:
    """What it said, what people said, and how many queries that stands for.

    Only audits and the random share count: the rest were checked because they looked wrong.
    """
    for id_, query in ledger.queries.first.items():
        example = ledger.examples.by_id.get(id_)
        if not example or not (own := example.votes.get(annotator)):
            continue
        checks = (vote.checks for vote in example.votes.values() if vote.checks)
        share = max((each.share for each in checks if each.annotator == annotator), default=0.0)
        is_audit = query.asked.reason == "audit"
        if is_audit or is_sampled(id_, share):
            people = ledger.forgetting.standing(ledger.examples.without_checked(example))
            if people.judged & own.judgement.judged:
                yield own.judgement, people, 1.0 if is_audit else 1 / share


def _measure(ledger: Ledger, annotator: str) -> dict[str, Any]:
    checks, labels = list(_fair_checks(ledger, annotator))[-_MOST_CHECKS:], ledger.labels.current
    said = as_targets([own for own, _, _ in checks], labels.numbers)
    true = as_targets([people for _, people, _ in checks], labels.numbers)
    weights = np.array([weight for _, _, weight in checks])
    judged = ~np.isnan(said + true)
    said, true = (np.where(judged, each, 0.0) for each in (said, true))
    hits, right = said * true, 1.0 * (judged & (said == true))

    def ratio(parts: Floats, wholes: Floats) -> Estimate | None:
        enough = np.count_nonzero(wholes) >= _FEWEST_CASES
        return mean_ratio(parts, wholes, weights) if enough else None

    errors = weights @ (judged - right)
    return {
        "checks": len(checks),
        "micro_f1": ratio(2 * hits.sum(axis=1), (said + true).sum(axis=1)),
        "labels": {
            labels.names[at]: {
                "checks": int(judged[:, at].sum()),
                "wrong": int((judged[:, at] - right[:, at]).sum()),
                "accuracy": ratio(right[:, at], 1.0 * judged[:, at]),
                "precision": ratio(hits[:, at], said[:, at]),
                "recall": ratio(hits[:, at], true[:, at]),
            }
            for at in np.argsort(-errors, kind="stable")
            if judged[:, at].any()
        },
    }
