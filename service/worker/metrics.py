"""A worker's metrics and health.

Counters hold one worker's own work, so sum them. Gauges of the stream are the same on all.
"""

import time
from collections.abc import Mapping, Sequence
from math import nan
from typing import Any, get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from askwise.service.core.state.entries import Reason
from askwise.service.errors import REASONS

_WORK_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100)
_ORACLE_SECONDS = (0.1, 1, 3, 10, 30, 60, 300, 900, 3600, 4 * 3600, 86_400, 7 * 86_400)

_STUCK_SECONDS = 120


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        self._series: dict[Gauge, set[tuple[str, ...]]] = {}
        ProcessCollector(registry=self.registry)
        counter, gauge, histogram = self._counter, self._gauge, self._histogram

        self.instances = counter("instances", "Valid instances that this worker served.")
        self.queries = counter("queries", "This worker's accepted queries.", get_args(Reason))
        self.answers = counter("answers", "Answers and skips that this worker recorded.")
        self.dead_letters = counter("dead_letters", "What this worker could not use.", REASONS)
        self.passed_over = counter(
            "passed_over", "Events that were no instances.", ("filter", "tombstone", "decoder")
        )
        self.broker_errors = counter("broker_errors", "Failed attempts to reach the broker.")
        self.model_errors = counter("model_errors", "Failures of the model or the strategy.")

        self.scoring = histogram("scoring", "Time to predict for one poll's instances.")
        self.choosing = histogram("choosing", "Time to choose from one pool.")
        self.learning = histogram("learning", "Time for one update of the model.")
        self.oracle_latency = histogram(
            "oracle_latency", "Time from a query to its first answer.", _ORACLE_SECONDS
        )

        self.ready = gauge("ready", "1 while this worker is serving.")
        self.registry_away = gauge("schema_registry_away", "1 while records wait for a schema.")
        self.partitions = gauge("owned_partitions", "This worker's partitions of instances.")
        self.lag = gauge("consumer_lag_records", "Waiting in this worker's partitions.", "topic")
        self.journal_lag = gauge("journal_lag_entries", "Entries that this worker has yet to fold.")
        self.model_version = gauge("model_version", "Answers that the model has learned.")
        self.model_lag = gauge("model_lag_answers", "Answers that the model has yet to learn.")
        self.training_failing = gauge("training_failing", "1 while the model cannot be trained.")
        self.set_aside = gauge("set_aside_answers", "Answers that the model cannot learn.")
        self.set_aside.set(nan)  # until it is known, or every start would look like a rise

        self.pending = gauge("pending_queries", "The stream's queries that await an answer.")
        self.max_pending = gauge("max_pending_queries", "Asking pauses at this many pending.")
        self.pending_age = gauge("oldest_pending_age_seconds", "The oldest pending query's age.")
        self.budget_used = gauge("budget_used_queries", "Queries that count for a limit.", "limit")
        self.budget_left = gauge("budget_left_queries", "Queries that a limit allows now.", "limit")

        self.agreement = gauge("agreement", "Of final label sets with the oracle.", "bound")
        self.cascade = gauge("cascade_instances", "What became of them, with agreement.", "fate")

        self.quality = gauge("quality", "Estimated from audits, or NaN.", "measure", "bound")
        self.label_quality = gauge("label_quality", "Of the commonest labels.", "label", "measure")
        self.label_estimate = gauge(
            "label_estimate", "Of the weakest labels, by the model itself.", "label", "measure"
        )
        self.audits_needed = gauge("audits_needed", "Audit answers until quality is estimated.")
        self.changed = gauge("predictions_changed_ratio", "By the last answers, or NaN.")
        self.levelled_off = gauge("levelled_off", "1 if more answers promise little.")

        self.suspects = gauge("suspect_annotators", "Annotators whose recent answers fit badly.")
        self.suspect_since = gauge(
            "suspect_since_timestamp_seconds", "When the worst of them began to.", "annotator"
        )

        self.changes = gauge("drift_changes", "Changes of the stream that were found so far.")
        self.last_change = gauge("last_drift_timestamp_seconds", "When the last was found, or 0.")
        self.rule_breaks = gauge("rule_breaking_answers", "Answers that break a rule of labels.")
        self.label_change = gauge(
            "label_drift_timestamp_seconds", "When a change in this label was found.", "label"
        )
        self.forgotten = gauge("forgotten_answers", "Old answers that the model has let go of.")

    def show_only(self, gauge: Gauge, values: Mapping[Any, float]) -> None:
        """Sets these series, each under its tuple of labels, and removes the gauge's others."""
        for series in self._series.get(gauge, set()) - values.keys():
            gauge.remove(*series)
        self._series[gauge] = set(values)
        for series, value in values.items():
            gauge.labels(*series).set(value)

    def _counter(self, name: str, meaning: str, reasons: Sequence[str] = ()) -> Counter:
        labels = ["reason"] if reasons else []
        counter = Counter(f"askwise_{name}", meaning, labels, registry=self.registry)
        for reason in reasons:
            counter.labels(reason)  # a series that starts at zero shows its first increase
        return counter

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"askwise_{name}", meaning, labels, registry=self.registry)

    def _histogram(
        self, name: str, meaning: str, buckets: Sequence[float] = _WORK_SECONDS
    ) -> Histogram:
        name = f"askwise_{name}_seconds"
        return Histogram(name, meaning, buckets=buckets, registry=self.registry)


class Health:
    def __init__(self) -> None:
        self._trouble: str | None = "restoring from the journal"
        self._beat: float | None = None

    def working(self) -> None:
        self._trouble, self._beat = None, time.monotonic()

    def waiting(self, trouble: str) -> None:
        """Alive but not ready: restarting the worker would not help."""
        self._trouble, self._beat = trouble, time.monotonic()

    def restoring(self) -> None:
        self._trouble, self._beat = "restoring from the journal", None

    def why_not_alive(self) -> str | None:
        silence = 0 if self._beat is None else time.monotonic() - self._beat
        return f"the loop has not turned for {silence:.0f} s" if silence > _STUCK_SECONDS else None

    def why_not_ready(self) -> str | None:
        return self.why_not_alive() or self._trouble
