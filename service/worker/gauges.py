"""The gauges that take a look at the broker or the ledger, so are read now and then."""

import logging
from itertools import islice, product
from math import nan
from typing import Any

from askwise.service.core.reports.annotations import suspects
from askwise.service.core.reports.label_estimates import label_estimates
from askwise.service.core.reports.learning_gain import learning
from askwise.service.core.reports.quality import MEASURES, quality
from askwise.service.core.state.ledger import Ledger
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.partitions import unread
from askwise.service.worker.round import Worker

log = logging.getLogger(__name__)

MOST_LABELS = 20
MOST_ESTIMATES = 50
MOST_SUSPECTS = 10


class Gauges:
    def __init__(self, transport: Transport, topics: Topics, metrics: Metrics) -> None:
        self._transport, self._topics, self._metrics = transport, topics, metrics
        self._quality = QualityGauges(metrics)
        self._suspects = SuspectGauges(metrics)
        self._failing: set[str] = set()

    def read(self, worker: Worker) -> None:
        """Never raises: a figure that cannot be had is no reason to stop working."""
        for name, read in [
            ("state", self._read_ledger),
            ("quality", lambda worker: self._quality.read(worker.ledger)),
            ("annotator", lambda worker: self._suspects.read(worker.ledger)),
            ("cascade", self._read_cascade),
            ("lag", self._read_lags),
        ]:
            try:
                read(worker)
            except Exception as error:
                if name not in self._failing:
                    log.warning("the %s gauges keep their last values: %s", name, error)
                self._failing.add(name)
            else:
                self._failing.discard(name)

    def _read_cascade(self, worker: Worker) -> None:
        metrics, bounds, fates = self._metrics, {}, {}
        if report := worker.proposer.cascade.agreement.report():
            bounds = {"target": report["target"], **(report["agreement"] or {})}
            fates = {
                "model": report["calls_saved"] - report["unpaid"],
                "no-budget": report["unpaid"],
                "answered": report["asked"] - report["waiting"] - report["unanswered"],
                "waiting": report["waiting"],
                "no-answer": report["unanswered"],
            }
        for gauge, values in (metrics.agreement, bounds), (metrics.cascade, fates):
            metrics.show_only(gauge, {(name,): value for name, value in values.items()})

    def _read_lags(self, worker: Worker) -> None:
        metrics, topics = self._metrics, self._topics
        metrics.partitions.set(len(worker.partitions))
        end = self._transport.end_offsets(topics.journal).get(0, 0)
        metrics.journal_lag.set(max(0, end - worker.ledger.offset))
        for role, topic, group, owned in [
            ("instances", topics.instances, "workers", set(worker.partitions)),
            ("labels", topics.labels, "learners", worker.answers.partitions),
        ]:
            metrics.lag.labels(role).set(self._lag(topic, topics.group(group), owned))

    def _read_ledger(self, worker: Worker) -> None:
        metrics, ledger, now = self._metrics, worker.ledger, worker.journal_clock.now()
        metrics.model_lag.set(ledger.examples.version - worker.trained.version)
        changes = ledger.drifts
        metrics.changes.set(len(changes))
        metrics.last_change.set(changes[-1].time / 1000 if changes else 0)
        metrics.forgotten.set(ledger.training_start())
        metrics.rule_breaks.set(len(ledger.examples.breaking))
        names, latest = ledger.labels.latest_names, ledger.forgetting.label_changes[-MOST_LABELS:]
        metrics.show_only(metrics.label_change, {(names[c.label],): c.time / 1000 for c in latest})
        metrics.max_pending.set(ledger.config.max_pending)
        oldest = next(iter(ledger.pending.values()), None)
        metrics.pending_age.set((now - oldest.time) / 1000 if oldest else 0)
        account, seen = ledger.account, ledger.seen(worker.partitions.progress())
        limits = {(str(limit),): limit for limit in account.limits}
        metrics.show_only(metrics.budget_used, {k: account.used(x, now) for k, x in limits.items()})
        left = {name: account.left(limit, seen, now) for name, limit in limits.items()}
        metrics.show_only(metrics.budget_left, left)

    def _lag(self, topic: str, group: str, owned: set[int]) -> int:
        if not owned:
            return 0
        waiting = unread(self._transport, topic, group)
        return sum(waiting.get(each, 0) for each in owned)


class QualityGauges:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics = metrics
        self._state: tuple[int, ...] = ()

    def read(self, ledger: Ledger) -> None:
        state: tuple[int, ...] = (ledger.revision, ledger.examples.version, len(ledger.probes))
        state += (ledger.generation, *(ledger.estimate.recency if ledger.estimate else ()))
        if state == self._state:
            return
        self._state, metrics = state, self._metrics
        report, trend = quality(ledger), learning(ledger) or {}
        for measure, bound in product(MEASURES, ("estimate", "low", "high")):
            metrics.quality.labels(measure, bound).set((report[measure] or {}).get(bound, nan))
        metrics.audits_needed.set(report["needed"])
        metrics.changed.set(trend.get("changed", nan))
        metrics.levelled_off.set(trend.get("levelled_off", False))
        self._read_labels(report["labels"])
        self._read_estimates(label_estimates(ledger)["labels"])

    def _read_labels(self, labels: dict[str, Any]) -> None:
        values = {
            (name, measure): row[measure]["estimate"]
            for name, row in islice(labels.items(), MOST_LABELS)
            for measure in ("precision", "recall")
            if row[measure]
        }
        self._metrics.show_only(self._metrics.label_quality, values)

    def _read_estimates(self, rows: list[dict[str, Any]]) -> None:
        known = [row for row in rows if row["f1"] is not None]
        values = {
            (row["label"], measure): row[measure]
            for row in known[:MOST_ESTIMATES]
            for measure in ("f1", "precision", "recall")
            if row[measure] is not None
        }
        self._metrics.show_only(self._metrics.label_estimate, values)


class SuspectGauges:
    def __init__(self, metrics: Metrics) -> None:
        self._metrics, self._offset = metrics, -1

    def read(self, ledger: Ledger) -> None:
        if ledger.offset == self._offset:
            return
        self._offset, found = ledger.offset, suspects(ledger)
        self._metrics.suspects.set(len(found))
        since = {(each.annotator or "",): each.since / 1000 for each in found[:MOST_SUSPECTS]}
        self._metrics.show_only(self._metrics.suspect_since, since)
