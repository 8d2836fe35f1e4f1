"""How many of a cascade's final label sets are the oracle's, by the journal alone.

Every instance has a *risk*, the calibrated chance that the model's label set is wrong. The errors
that went out are estimated as the sum of their risks, plus the weighted residuals of the checks.
As each check's chance is known, bad risks make that estimate noisier, but do not bias it.
"""

from collections.abc import Iterator
from itertools import islice
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from askwise.service.core.reports.quality import CONFIDENCE
from askwise.service.core.state.entries import Answered, Asked, Draw, Expired
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.votes import completed

_FURTHEST_BACK = 10_000  # queries, or a silent oracle would make each look longer


class Case(NamedTuple):
    """A query of the cascade, and what came of it."""

    draw: Draw
    labels: int  # how many the model gave
    trained: bool
    waits: bool
    wrong: bool | None  # the model's label set; None without an answer that judges all of it


class _Sums(NamedTuple):
    asked: float = 0
    waiting: float = 0
    unanswered: float = 0  # the model's labels stand, as after a skip or too long a wait
    errors: float = 0  # of those, as in `Unasked`
    spread: float = 0
    checks: float = 0  # answered ones. The rest is weighted by the instances that they stand for.
    residual: float = 0
    checked_spread: float = 0
    variance: float = 0

    @staticmethod
    def of(case: Case) -> "_Sums":
        risk, others = case.draw.risk, 1 / case.draw.chance - 1
        spread = risk * (1 - risk)
        if case.wrong is None:
            return _Sums(1, 1) if case.waits else _Sums(1, 0, 1, risk, spread)
        residual = case.wrong - risk
        # By the residuals alone, a lucky run of checks would look certain too.
        variance = others * (others + 1) * (residual**2 + spread) / 2
        return _Sums(1, 0, 0, 0, 0, others > 0, others * residual, others * spread, variance)


class Errors(NamedTuple):
    final: int  # the instances that have their labels
    by_model: int
    estimate: float  # of the wrong ones
    deviation: float


class Agreement:
    """Follows a ledger, at a cost that grows only with what is new in it."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._offset = ledger, 0
        self._basis: object = None
        self._cases: dict[str, Case] = {}
        self._sums = np.zeros(len(_Sums._fields))

    def latest(self) -> Iterator[Case]:
        """Newest first."""
        self._catch_up()
        return islice(reversed(self._cases.values()), _FURTHEST_BACK)

    def errors(self) -> Errors:
        sums, unasked = self._catch_up(), self._ledger.tally.unasked
        # The answered checks also speak for those that were not answered, paid for or kept.
        scale = (1 + unasked.spread + sums.spread) / (1 + sums.checked_spread)
        by_model = unasked.instances + round(sums.unanswered)
        estimate = unasked.errors + sums.errors + scale * sums.residual
        final = unasked.instances + round(sums.asked - sums.waiting)
        return Errors(final, by_model, estimate, scale * sqrt(1 + sums.variance))

    def report(self) -> dict[str, Any] | None:
        """Plain JSON, or None for a stream without `agreement`."""
        if (target := self._ledger.config.agreement) is None:
            return None
        sums, unasked, errors = self._catch_up(), self._ledger.tally.unasked, self.errors()
        reach = float(ndtri((1 + CONFIDENCE) / 2)) * errors.deviation
        likeliest = max(0.0, errors.estimate)
        wrong = {"estimate": likeliest, "low": likeliest + reach, "high": likeliest - reach}
        agreement = {
            end: round(1 - min(max(0.0, count), errors.by_model) / max(errors.final, 1), 6)
            for end, count in wrong.items()
        }
        instances = unasked.instances + round(sums.asked)
        return {
            "target": target,
            "agreement": agreement if errors.final else None,
            "instances": instances,
            "asked": round(sums.asked),
            "share_asked": round(sums.asked / instances, 6) if instances else None,
            "calls_saved": unasked.instances,
            "unpaid": unasked.unpaid,
            "waiting": round(sums.waiting),
            "unanswered": round(sums.unanswered),
            "checks": round(sums.checks),
        }

    def _catch_up(self) -> _Sums:
        ledger = self._ledger
        if (basis := (ledger.generation, ledger.revision, ledger.width)) != self._basis:
            self._basis, self._offset, self._cases = basis, ledger.tally.offset, {}
            self._sums[:] = 0
        news = (each.entry for each in ledger.accepted_since(self._offset))
        ids = (
            entry.instance.id if isinstance(entry, Asked) else entry.id
            for entry in news
            if isinstance(entry, Asked | Answered | Expired)
        )
        for id_ in dict.fromkeys([*ids, *ledger.results.changed_since(self._offset)]):
            if case := self._case(id_):
                if before := self._cases.get(id_):
                    self._sums -= _Sums.of(before)
                self._cases[id_] = case
                self._sums += _Sums.of(case)
        self._offset = ledger.offset
        return _Sums(*self._sums.tolist())

    def _case(self, id_: str) -> Case | None:
        ledger, wrong = self._ledger, None
        first, labels = ledger.queries.first.get(id_), ledger.labels
        if not first or first.offset < ledger.tally.offset or not (draw := first.asked.draw):
            return None
        asked = first.asked
        if example := ledger.examples.by_id.get(id_):
            every = labels.revisions[asked.revision].every & labels.current.every
            present, judged = completed(example.consensus, labels.current.rules)
            if judged and every <= judged:
                wrong = bool((present ^ ledger.predicted(asked)) & every)
        waits = id_ in ledger.pending and id_ in ledger.results.waiting
        return Case(draw, len(asked.published), bool(asked.model_version), waits, wrong)
