"""Getting a worker's state back: from a snapshot if there is one, and then from the journal."""

import logging
from collections.abc import Callable
from contextlib import closing

from askwise.service.core.state.entries import Beginning
from askwise.service.core.state.ledger import Ledger
from askwise.service.operations.configure import record_or_follow
from askwise.service.pipeline.by_name import allowed_modules
from askwise.service.serialization.arrow.framing import require_pyarrow
from askwise.service.serialization.decoding.translator import Translator
from askwise.service.settings import Settings, Topics
from askwise.service.storage.archive import Archive
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import Transport
from askwise.service.worker.monitoring.metrics import Metrics
from askwise.service.worker.snapshots import Snapshots
from askwise.service.worker.trainer import Trainer

log = logging.getLogger(__name__)


def restore(
    settings: Settings,
    transport: Transport,
    metrics: Metrics,
    background: bool = True,
    snapshots: Snapshots | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[Journal, Trainer]:
    """Also creates what is missing of the stream."""
    Translator.of(settings)  # a decoder that does not load must not leave a stream behind
    if settings.predictions and settings.predictions_format == "arrow":
        require_pyarrow("setting predictions_format: arrow")
    topics = Topics.of(settings)
    transport.ensure_topics(topics.specs())
    saved: Archive | None = snapshots.load(transport) if snapshots else None
    basis = _basis(saved.ledger) if saved else None
    start = (saved.ledger, saved.notes["fingerprint"]) if saved else (None, None)
    with closing(Journal(transport, topics.journal, *start)) as journal:
        journal.catch_up(on_progress)
        record_or_follow(journal, settings, _beginning(settings, transport, topics.instances))
    if settings.start_from == "latest" and journal.ledger.beginning is None:
        log.warning("the stream exists already, so it goes on where it was, not from the latest")
    if snapshots:
        snapshots.forget_erased(journal.ledger)
    saved = saved if basis == _basis(journal.ledger) else None
    return journal, Trainer(journal.ledger, allowed_modules(settings), metrics, background, saved)


def _beginning(settings: Settings, transport: Transport, topic: str) -> Beginning | None:
    if settings.start_from == "earliest":
        return None
    return Beginning(transport.topic_id(topic), transport.end_offsets(topic))


def _basis(ledger: Ledger) -> tuple[object, ...]:
    """A saved model can be trained on only while this stays the same."""
    return ledger.revision, ledger.generation, ledger.examples.left_out
