"""A worker's life: getting its state back, and serving through outages until it is stopped."""

import logging
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial

from askwise.service.core.reports.learning_gain import BlindSpendingWatch
from askwise.service.core.state.budget import Total
from askwise.service.core.state.entries import Beginning
from askwise.service.core.state.ledger import Ledger
from askwise.service.operations.configure import record_or_follow
from askwise.service.pipeline.building import allowed_modules
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.serialization.checkpoint import backlog_starts
from askwise.service.serialization.formats.arrow import require_pyarrow
from askwise.service.serialization.records import RecordReader
from askwise.service.settings import Settings, Topics
from askwise.service.storage.archive import Archive
from askwise.service.storage.garbage import no_collection
from askwise.service.storage.journal import Journal
from askwise.service.timer import Timer
from askwise.service.transports import connect
from askwise.service.transports.base import BrokerRefusal, Transport
from askwise.service.transports.retry import Retry, Stopped
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.round import Worker
from askwise.service.worker.snapshots import Snapshots
from askwise.service.worker.trainer import Trainer

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.05
_GAUGE_SECONDS = 2.0
_PROGRESS_SECONDS = 5.0
_RECHECK_SECONDS = 30.0
_TRIM_SECONDS = 2.0
_RETRY_SECONDS = (0.5, 5.0)  # the first pause, and the longest


def restore(
    settings: Settings,
    transport: Transport,
    metrics: Metrics,
    background: bool = True,
    snapshots: Snapshots | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    configure: Callable[[Journal], None] | None = None,
    cache: VectorCache | None = None,
) -> tuple[Journal, Trainer]:
    """Also creates what is missing of the stream. `configure` records settings in its own way."""
    check_formats(settings)  # a decoder that does not load must not leave a stream behind
    topics = Topics.of(settings)
    transport.ensure_topics(topics.specs())
    saved: Archive | None = snapshots.load(transport) if snapshots else None
    basis = _basis(saved.ledger) if saved else None
    start = (saved.ledger, saved.notes["fingerprint"]) if saved else (None, None)
    with closing(Journal(transport, topics.journal, *start)) as journal:
        journal.catch_up(on_progress)
        if configure:
            configure(journal)
        else:
            record_or_follow(journal, settings, _beginning(settings, transport, topics.instances))
    if journal.ledger.results.is_on:  # now, so that its readers find it and a missing right shows
        transport.ensure_topics(topics.specs(topics.results))
    if settings.start_from == "latest" and journal.ledger.beginning is None:
        log.warning("the stream exists already, so it goes on where it was, not from the latest")
    if snapshots:
        snapshots.forget_erased(journal.ledger)
    saved = saved if basis == _basis(journal.ledger) else None
    modules = allowed_modules(settings)
    return journal, Trainer(journal.ledger, modules, metrics, background, saved, cache)


def check_formats(settings: Settings) -> None:
    RecordReader(settings)
    if settings.predictions and settings.predictions_format == "arrow":
        require_pyarrow("setting predictions_format: arrow")


def _beginning(settings: Settings, transport: Transport, topic: str) -> Beginning | None:
    if settings.start_from == "earliest":
        return None
    return Beginning(transport.topic_id(topic), transport.end_offsets(topic))


def _basis(ledger: Ledger) -> tuple[object, ...]:
    """A saved model can be trained on only while this stays the same."""
    return ledger.revision, ledger.generation, ledger.examples.left_out


class Runner:
    def __init__(
        self, settings: Settings, metrics: Metrics, health: Health, stop: threading.Event
    ) -> None:
        self._settings, self._metrics, self._health, self._stop = settings, metrics, health, stop
        self._snapshots = Snapshots(settings)
        # A broker that has never answered is more likely a mistake in the address.
        self._retry = Retry(*_RETRY_SECONDS, settings.connect_timeout, stop, self._note_outage)
        self._progress = Timer(_PROGRESS_SECONDS).start()
        self.trainer: Trainer | None = None
        metrics.ready.set_function(lambda: health.why_not_ready() is None)

    def run(self, on_restored: Callable[[], object] = lambda: None) -> None:
        with suppress(Stopped), self._retry.run(partial(connect, self._settings)) as transport:
            journal, trainer = self._retry.run(partial(self._restore, transport))
            on_restored()
            topics = Topics.of(self._settings)
            gauges = Gauges(transport, topics, self._metrics)
            with suppress(Stopped):
                ends = self._retry.run(partial(transport.end_offsets, topics.instances))
                firsts = beginning.offsets if (beginning := journal.ledger.beginning) else {}
                waits = any(end > firsts.get(partition, 0) for partition, end in ends.items())
                watch = BlindSpendingWatch(journal.ledger, finds_backlog=waits)
                self._retry.run(partial(self._serve, transport, journal, trainer, gauges, watch))
            self._snapshots.wait()
            self._snapshots.save(journal, trainer)
            self._snapshots.wait()
        log.info("stopped")

    def _restore(self, transport: Transport) -> tuple[Journal, Trainer]:
        settings = self._settings
        journal, trainer = restore(
            settings, transport, self._metrics, True, self._snapshots, self._restoring
        )
        self.trainer = trainer
        self._retry.patience, ledger = math.inf, journal.ledger
        log.info(
            "serving stream %r on %s: %d labels, budget %s, model version %d, %d queries pending",
            *(settings.name, settings.broker, len(ledger.config.labels)),
            *(" and ".join(ledger.config.budget), trainer.trained.version, len(ledger.pending)),
        )
        return journal, trainer

    def _restoring(self, done: int, total: int) -> None:
        self._retry.patience = math.inf
        self._health.restoring()
        self._metrics.journal_lag.set(total - done)
        if self._stop.is_set():
            raise Stopped
        if self._progress.is_due():
            log.info("restoring: %d of %d journal entries", done, total)

    def _serve(
        self,
        transport: Transport,
        journal: Journal,
        trainer: Trainer,
        gauges: Gauges,
        watch: BlindSpendingWatch,
    ) -> None:
        """After an outage this starts again from the commits, exactly as a successor would."""
        settings, handled = self._settings, 0
        gauging = Timer(_GAUGE_SECONDS)
        rechecking = Timer(_RECHECK_SECONDS).start()
        trimming = Timer(_TRIM_SECONDS).start()
        saving = Timer(settings.snapshot_interval).start(min(settings.snapshot_interval, 10))
        with closing(Worker(settings, transport, journal, trainer, self._metrics)) as worker:
            while not self._stop.is_set():
                with no_collection():  # most of a round's objects are gone by its end
                    handled = worker.step(0 if handled else _IDLE_SECONDS)
                if not watch.is_over:
                    _warn_of_blind_spending(watch, worker)
                if gauging.is_due():
                    journal.end()  # raises if the broker is away, which an idle poll would not tell
                    gauges.read(worker)
                if rechecking.is_due():
                    journal.recheck()
                    _warn_of_unsafe_journal(transport, Topics.of(settings))
                if trimming.is_due():
                    self._trim(transport, journal.ledger)
                self._snapshots.forget_erased(journal.ledger)
                if saving.is_due():
                    self._snapshots.save(journal, trainer)
                if self._retry.recover():
                    log.info("the broker is back")
                self._health.working()
            worker.finish()

    def _trim(self, transport: Transport, ledger: Ledger) -> None:
        if (age := self._settings.trim_after) is not None:
            topics = Topics.of(self._settings)
            account = ledger.account
            spent = any(isinstance(x, Total) and x.count <= account.spent for x in account.limits)
            committed = transport.committed(topics.group("workers"), topics.instances)
            waiting = {} if spent else backlog_starts(committed, ledger)
            transport.trim(topics.instances, age, waiting)
            transport.trim(topics.predictions, age)
            if ledger.results.was_on:
                transport.trim(topics.results, age)
            if count := transport.trim(topics.dead_letters, age):
                log.warning("deleted %d dead letter(s) that were older than trim_after", count)

    def _note_outage(self, error: Exception, pause: float) -> None:
        log.warning("%s; trying again in %.1f s", error, pause)
        self._metrics.broker_errors.inc()
        self._health.waiting("the broker cannot be reached")


def _warn_of_unsafe_journal(transport: Transport, topics: Topics) -> None:
    """Its settings may change under a running worker. To stop would not save its entries."""
    try:
        transport.review_topic(*topics.specs(topics.journal))
    except BrokerRefusal as error:
        log.error("%s", error)


def _warn_of_blind_spending(watch: BlindSpendingWatch, worker: Worker) -> None:
    seen = worker.ledger.seen(worker.partitions.progress())
    if warning := watch.warning(seen, time.monotonic()):
        log.warning("%s", warning)
