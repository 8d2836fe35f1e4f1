"""Whether the budget is well spent: what answers still change, and queries made without any."""

from collections import deque
from math import log2
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from askwise.models.features import Bools, Features, Floats, Ints
from askwise.service.core.batch import Batch
from askwise.service.core.state.budget import Rate, Share, Total, budget_flags
from askwise.service.core.state.entries import Probed
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained

LEVEL_GAIN = 0.015  # in micro-F1, for twice the answers; benchmarks/levelling.py is the evidence
_PROBES = 3
_FEWEST_ANSWERS = 100
_LEAST_GROWTH = 0.1  # in answered instances; a gain from less cannot be scaled to a doubling
_FEWEST_ROWS, _FRESH_ROWS, _MOST_ROWS = 100, 256, 512
_FIRST_VERSION = 20
_GROWTH = 0.25  # of the answers that the model holds, between two measurements

_HARMLESS = 20  # every stream has to ask its first queries blindly
_QUIET_AFTER_BACKLOG = 2.0  # seconds
_QUIET_OTHERWISE = 60.0  # a stream may well flow in bursts


def learning(ledger: Ledger) -> dict[str, Any] | None:
    """Plain JSON, or None while nothing was measured since the stream last changed."""
    probes = [probe for probe in ledger.probes if probe.since >= ledger.steady_since]
    if not probes:
        return None
    # Corrections, second opinions and answers by label raise the version, but add no instance.
    answered = ledger.examples.answered_by_version()
    spans = [_Span.of(probe, answered) for probe in probes]
    grown = [span for span in spans if span.after >= (1 + _LEAST_GROWTH) * span.before][-_PROBES:]
    # The median, because one re-tuning can move a flat curve's predictions a long way.
    gain = max(0.0, median(span.gain_per_doubling for span in grown)) if grown else 0.0
    trusted = len(grown) == _PROBES and grown[-1].after >= _FEWEST_ANSWERS
    last = probes[-1]
    return {
        "model_versions": [last.since, last.version],
        "answers": [int(answered[last.since]), int(answered[last.version])],
        "changed": last.changed,
        "gain_per_doubling": round(gain, 6),
        "trusted": trusted,
        "levelled_off": trusted and gain < LEVEL_GAIN,
    }


class _Span(NamedTuple):
    """How many answered instances the two models of a comparison held."""

    before: int
    after: int
    gain: float

    @classmethod
    def of(cls, probe: Probed, answered: Ints) -> "_Span":
        before = max(1, int(answered[probe.since] - answered[max(0, probe.since - probe.held)]))
        return cls(
            before, before + int(answered[probe.version] - answered[probe.since]), probe.gain
        )

    @property
    def gain_per_doubling(self) -> float:
        return self.gain / log2(self.after / self.before)


class Probe:
    """A worker's own state. Losing it delays a measurement.

    Two models are compared on rows that arrive after both. Of earlier rows, the answered ones
    overstate the gain, and the rest are the easy ones. Those serve only while none arrives.
    """

    def __init__(self) -> None:
        self._recent: deque[Batch] = deque()
        self._kept = 0
        self._models: list[Trained] = []  # the earlier one, then the later
        self._fresh = 0  # rows since the later model
        self._mark = (0, 0)  # the version and the answers held, at the last step of growth
        self._flowing = False  # whether rows came since that step

    def __len__(self) -> int:
        return self._kept

    def see(self, pool: Batch) -> None:
        if not len(pool):
            return
        rows = pool.take(np.arange(0, len(pool), -(-len(pool) // _MOST_ROWS)))
        self._recent.append(rows)
        self._kept += len(rows)
        self._fresh += len(rows)
        self._flowing = True
        while self._kept - len(self._recent[0]) >= _MOST_ROWS:
            self._kept -= len(self._recent.popleft())

    def propose(self, ledger: Ledger, trained: Trained) -> list[Probed]:
        """The measurements that are due."""
        if trained.version < _FIRST_VERSION:
            return []
        if not self._models or _kind(self._models[0]) != _kind(trained):
            self._models = [trained.for_predicting()]
            self._step(trained)
        entries = []
        if len(self._models) == 2 and self._fresh >= _FRESH_ROWS:
            entries += self._compare(self._models[1], self._latest(ledger, self._fresh).features)
        version, held = self._mark
        if trained.version - version >= _GROWTH * min(held, _held(trained)):
            if not self._flowing:
                entries += self._compare(trained, self.unanswered(ledger))
            elif len(self._models) == 1:
                self._models, self._fresh = [*self._models, trained.for_predicting()], 0
            self._step(trained)
        return entries

    def _step(self, trained: Trained) -> None:
        self._mark, self._flowing = (trained.version, _held(trained)), False

    def _latest(self, ledger: Ledger, count: int) -> Batch:
        rows = Batch.concat([each for each in self._recent if each.width in (None, ledger.width)])
        return rows.take(np.arange(len(rows))[-min(count, _MOST_ROWS) :])

    def unanswered(self, ledger: Ledger) -> Features:
        """Those of the latest rows that have no answer."""
        return unanswered_sample(self._latest(ledger, _MOST_ROWS), ledger)

    def _compare(self, later: Trained, rows: Features) -> list[Probed]:
        earlier, self._models = self._models[0], [later.for_predicting()]
        if len(rows) < _FEWEST_ROWS:
            return []
        old, new = earlier.predict(rows).decisions, later.predict(rows)
        if not (old.any() or new.decisions.any()):
            return []
        changed = round(1 - _f1(old, new.decisions), 6)
        truth = np.nan_to_num(new.probabilities).clip(0, 1)  # a user's model may return anything
        gain = round(_f1(new.decisions, truth) - _f1(old, truth), 6)
        return [Probed(earlier.version, later.version, _held(earlier), changed, gain)]


def unanswered_sample(rows: Batch, ledger: Ledger) -> Features:
    """Evenly spread, and at most as many as a probe keeps."""
    open_ = np.flatnonzero([id_ not in ledger.examples.by_id for id_ in rows.ids])
    return rows.features.take(open_[:: max(1, -(-len(open_) // _MOST_ROWS))])


def _held(trained: Trained) -> int:
    return max(len(trained.lessons), _FIRST_VERSION)


def _kind(trained: Trained) -> tuple[object, ...]:
    return (
        trained.generation,
        trained.labels.numbers,
        trained.labels.decided_by,
        trained.pipeline.model,
        trained.pipeline.embedder,
    )


def _f1(decisions: Bools, truth: Bools | Floats) -> float:
    return 2 * float(truth[decisions].sum()) / max(float(decisions.sum() + truth.sum()), 1e-9)


def file_warning(ledger: Ledger, rows: int) -> str | None:
    """For `rows` instances that arrive at once, at a stream whose ledger this was before."""
    account = ledger.account
    if _has_answered_query(ledger) or any(isinstance(each, Rate) for each in account.limits):
        return None
    earned = [each.of(rows) for each in account.limits if isinstance(each, Share)]
    left = [each.count - account.spent for each in account.limits if isinstance(each, Total)]
    blind = min(rows, ledger.config.max_pending - ledger.queries.untouched, *earned, *left)
    return _warning(ledger, blind, ledger.seen({}) + rows)


class BlindSpendingWatch:
    """A worker's view: it cannot know that a file is arriving until the instances stop."""

    def __init__(self, ledger: Ledger, finds_backlog: bool) -> None:
        self._ledger = ledger
        self._quiet = _QUIET_AFTER_BACKLOG if finds_backlog else _QUIET_OTHERWISE
        self._spent_before = self._blind = ledger.account.spent
        self._answered = self.is_over = _has_answered_query(ledger)
        self._seen = 0
        self._first_arrival = self._last_arrival = 0.0

    def warning(self, seen: int, now: float) -> str | None:
        """Call it after each round, until `is_over`. Times are in seconds."""
        ledger = self._ledger
        if seen > self._seen:
            self._first_arrival = self._first_arrival if self._seen else now
            self._seen, self._last_arrival = seen, now
        self._answered = self._answered or _has_answered_query(ledger)
        if not self._answered:
            self._blind = ledger.account.spent
        warning = _warning(ledger, self._blind, seen)
        if warning is None or self._blind == self._spent_before:
            self.is_over = self._answered
            return None
        # A share has no end while instances flow, so only silence shows what it comes to.
        flowed = self._last_arrival - self._first_arrival
        has_stopped = now - self._last_arrival >= max(self._quiet, flowed)
        self.is_over = has_stopped or any(isinstance(each, Total) for each in ledger.account.limits)
        return warning if self.is_over else None


def _has_answered_query(ledger: Ledger) -> bool:
    return not ledger.queries.first.keys().isdisjoint(ledger.examples.by_id.keys())


def _warning(ledger: Ledger, blind: int, seen: int) -> str | None:
    limits = ledger.account.limits
    totals = [each.count for each in limits if isinstance(each, Total)]
    earned = [each.of(seen) for each in limits if isinstance(each, Share)]
    budget = min(totals or earned, default=None)
    if ledger.config.agreement or budget is None or blind <= _HARMLESS or 2 * blind <= budget:
        return None
    # A share saves up for only `max_pending` queries, so it has to become a total.
    rates = [each for each in limits if isinstance(each, Rate)]
    flags = budget_flags([Total(min(totals + earned)), *rates])
    return (
        f"{blind:,} of the budget's {budget:,} queries are chosen before any answer can inform "
        "the choice. To label a file, use `askwise label FILE`. Or, before a worker reads the "
        f"file, run `askwise configure {flags} --max-pending 10`."
    )
