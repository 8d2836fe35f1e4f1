"""One worker's round: instances in, predictions and queries out, answers into the journal."""

import logging
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from sys import maxsize

from askwise.service.core.batch import Batch
from askwise.service.core.proposer import Proposer
from askwise.service.core.selection.selector import Ownership
from askwise.service.core.state.entries import Asked, Entry, Settled
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.queries import Round
from askwise.service.core.training import Trained
from askwise.service.pipeline.coverage import Coverage
from askwise.service.serialization.faults import Fault, discreet
from askwise.service.serialization.instances import InstanceReader, without_erased
from askwise.service.serialization.write import Outbox
from askwise.service.settings import Settings, Topics
from askwise.service.storage.journal import Journal
from askwise.service.timer import Timer
from askwise.service.transports.base import (
    MAX_POLL_BYTES,
    Delivery,
    Outgoing,
    Position,
    Record,
    Transport,
    size_of,
)
from askwise.service.transports.reading import LOOK_SECONDS, PinnedSubscription, Rereading
from askwise.service.worker.answers import AnswerRecorder
from askwise.service.worker.intake import Pooling, RegistryWait, where_to_resume
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.partitions import LostQueries, Partitions, journalled_offset, unread
from askwise.service.worker.results import ResultPublisher
from askwise.service.worker.trainer import Trainer

log = logging.getLogger(__name__)

_TRAINING_WAIT_SECONDS = 0.25


class JournalClock:
    """A wrong guess costs an ignored proposal, and that proposal's stamp corrects it."""

    def __init__(self, ledger: Ledger, clock: Callable[[], float]) -> None:
        self._ledger, self._clock, self._skew = ledger, clock, 0

    def now(self) -> int:
        own = round(1000 * self._clock())
        self._skew = max(self._skew, self._ledger.time - own)
        return own + self._skew

    def synchronise(self) -> None:
        """Call it when the ledger has just folded an entry of this worker's."""
        self._skew = self._ledger.time - round(1000 * self._clock())


class Worker:
    """After an error from the transport, close it and make another on the same journal."""

    def __init__(
        self,
        settings: Settings,
        transport: Transport,
        journal: Journal,
        trainer: Trainer,
        metrics: Metrics,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._settings, self._transport, self._topics = settings, transport, Topics.of(settings)
        self._journal, self._trainer, self._metrics, self._clock = journal, trainer, metrics, clock
        self.ledger = journal.ledger
        self._outbox = Outbox(transport, self._topics, settings.predictions_format == "arrow")
        self._reader = InstanceReader.of(settings)
        self._coverage = None if self.ledger.account.spent else Coverage()
        self._registry = RegistryWait(metrics)
        self._pooling = Pooling(settings.pool_size, settings.pool_wait)
        self._lost_queries = LostQueries(transport, self._topics.queries, clock)
        self._left: Sequence[Record] = ()  # of the last poll's records, those not yet served
        self._training_wait: Timer | None = None
        self._polls_while_held = Timer(LOOK_SECONDS, clock)
        self.journal_clock = JournalClock(self.ledger, clock)
        self.proposer = Proposer(
            self.ledger, self._propose, self.journal_clock.now, self._model_failed
        )
        self._candidates, topics = self.proposer.candidates, self._topics
        self._instances = PinnedSubscription(
            transport, topics.group("workers"), topics.instances, clock
        )
        self.partitions = Partitions(self._instances.topic_id)
        self._rereading = Rereading(transport, topics.instances, self._instances.check)
        self._results = ResultPublisher(transport, topics, trainer, self._model_failed)
        self._unsettled = Rereading(transport, topics.instances, self._instances.check)
        self._limit_instance_size()
        with ExitStack() as on_failure:  # a member that never polls would hold its partitions
            on_failure.callback(self._instances.close)
            labels = PinnedSubscription(transport, topics.group("learners"), topics.labels, clock)
            on_failure.pop_all()
        self.answers = AnswerRecorder(
            labels, journal, self._reader, metrics, partial(self._publish, [])
        )

    @property
    def trained(self) -> Trained:
        return self._trainer.trained

    def step(self, timeout: float) -> int:
        """The order here is what keeps the promises. Returns how many records were handled."""
        delivery = self._poll(timeout)
        self._journal.follow()
        self._rebalance(delivery)
        self._limit_instance_size()
        answers = self.answers.step()
        self._trainer.refresh(self._propose, self._answers_to_come)
        delivery = self._serve_or_put_back(delivery)
        self.partitions.pass_over(delivery.passed)
        self._lost_queries.restore(self.partitions, self.ledger, self._publish_queries)
        reread = self._refill_backlog() + self._settle_skipped()
        self.proposer.expire(self.partitions)
        if 0 in self.partitions:
            self.proposer.release_results()
        self.proposer.measure_learning(self.trained)
        self._forget()
        self.proposer.record_label_estimates(self.trained, self._room)
        behind = 2 * sum(map(size_of, delivery.records)) > MAX_POLL_BYTES
        decided = 0 if self._pooling.is_waiting(self._clock(), behind) else self._ask()
        self._publish_and_commit()
        self._metrics.pending.set(len(self.ledger.pending))
        self._metrics.model_version.set(self.trained.version)
        return len(delivery.records) + answers + reread + decided

    def finish(self) -> None:
        """Choose from what has been gathered, so that all work can be committed."""
        self._ask()
        self._publish_and_commit()

    def close(self) -> None:
        self._instances.close()
        self._rereading.close()
        self._unsettled.close()
        self.answers.close()
        self._journal.close()

    def _poll(self, timeout: float) -> Delivery:
        """While a pool is held, only to stay in the group, as the records are put back."""
        if self._pooling.is_held and not self._polls_while_held.is_due():
            time.sleep(timeout)
            return Delivery()
        return self._instances.poll(timeout)

    def _most_at_once(self) -> int:
        """A cascade goes on as answers are learned, or it would ask for all of a backlog."""
        ledger, now = self.ledger, self.journal_clock.now()
        wait, since = ledger.config.result_wait, ledger.tally.silent_since
        is_down = wait is not None and since is not None and now - since >= 1000 * wait
        if ledger.config.agreement is None or is_down:  # results must not wait for ever
            return maxsize
        unlearned = max(0, ledger.examples.version - self.trained.version)
        ahead = len(ledger.results.waiting) + unlearned * self._trainer.is_training
        return max(0, ledger.config.max_pending - ahead)

    def _answers_to_come(self) -> int:
        """Those that no worker has recorded yet, and the entries that this one has to fold."""
        waiting = unread(self._transport, self._topics.labels, self._topics.group("learners"))
        return sum(waiting.values()) + self._journal.end() - self.ledger.offset

    def _rebalance(self, delivery: Delivery) -> None:
        if delivery.revoked:
            for holder in (self._candidates, self._pooling, self._rereading, self._unsettled):
                holder.drop_partitions(delivery.revoked)
            self.partitions.revoke(delivery.revoked)
            log.info("gave up partitions %s", sorted(delivery.revoked))
        if delivery.assigned:
            self._journal.catch_up()
            self._take_over(delivery.assigned)
            backlogs = self.partitions.backlogs().items()
            self._rereading.add({p: offsets for p, offsets in backlogs if p in delivery.assigned})
            if self._rereading:
                self._candidates.open_backlog()
            log.info("took over partitions %s", sorted(delivery.assigned))

    def _take_over(self, assigned: Mapping[int, Position | None]) -> None:
        topic, partitions, ledger = self._topics.instances, self.partitions, self.ledger
        partitions.count = max(len(self._transport.partitions(topic)), max(assigned) + 1)
        for partition, committed in assigned.items():
            place = (topic, partitions.topic_id, partition)
            resume_at = partial(journalled_offset, self._transport, *place, ledger)
            offset = partitions.take_over(partition, committed, ledger, resume_at)
            if offset is not None:
                self._instances.seek(partition, offset)
                if ledger.results.is_on and (skipped := partitions.skipped(partition)):
                    self._unsettled.add({partition: skipped})
        self._instances.check()  # or what was just learned may be of a later topic
        self._lost_queries.looks.stop()

    def _limit_instance_size(self) -> None:
        self._room = self._outbox.instance_room(self.ledger.config, self.partitions.count)
        self._reader.max_bytes = min(self._settings.max_instance_bytes, self._room)

    def _serve_or_put_back(self, delivery: Delivery) -> Delivery:
        """Returns what of it has been dealt with."""
        records, self._left = delivery.records, delivery.records
        if records and not self._pooling.is_held:
            self._registry.attempt(self._serve, records)
        if not self._left:
            return delivery
        unread = where_to_resume(self._left)
        for partition, offset in unread.items():
            self._instances.seek(partition, offset)
        passed = {p: at for p, at in delivery.passed.items() if p not in unread}
        return Delivery(records=records[: len(records) - len(self._left)], passed=passed)

    def _serve(self, records: Sequence[Record]) -> None:
        valid, faults = self._read(records)
        left = self._reader.unread
        records = records[: len(records) - len(left)]
        batch, refused = self._without_erased(valid, records)
        faults = discreet(faults + refused, self.ledger.erased)
        self._publish(self._predictions(batch) if self._settings.predictions else [], faults)
        self._metrics.instances.inc(len(batch))
        for reason, count in self._reader.passed_over.items():
            self._metrics.passed_over.labels(reason).inc(count)
        self.partitions.advance(records, valid)
        self.proposer.see(batch)
        self._check_language(batch)
        for dropped in self._pooling.add(batch, self._clock()):
            self._results.of_pool(dropped, None, self.ledger.generation)
        self._left = left

    def _check_language(self, batch: Batch) -> None:
        if self._coverage and self._coverage.finds_poor(self.ledger.config, batch.features.texts):
            flags = shlex.join(["--embedding", "multilingual", *self._settings.stream_flags()])
            log.warning("%s", self._coverage.advice(f"run: askwise configure {flags}"))

    def _read(self, records: Sequence[Record]) -> tuple[Batch, list[Fault]]:
        batch, faults = self._reader.instances(records, self.ledger.width)
        if self.ledger.width is None and (batch.width or faults):
            self._journal.catch_up()  # the width was a guess, and another worker may have set it
            if self.ledger.width is not None:
                return self._reader.instances(records, self.ledger.width)
        return batch, faults

    def _without_erased(self, batch: Batch, records: Sequence[Record]) -> tuple[Batch, list[Fault]]:
        erased = self.ledger.erased
        if self.ledger.results.is_on or (erased and any(map(erased.bars, batch.ids))):
            self._journal.catch_up()  # the id may have been allowed again a moment ago
        self._forget()  # first, as the batch may hold a new instance under an erased id
        return without_erased(batch, records, self._reader, self.ledger.erased)

    def _forget(self) -> None:
        if is_gone := self.proposer.forget():
            self._pooling.drop_ids(is_gone)

    def _predictions(self, batch: Batch) -> list[Outgoing]:
        try:
            with self._metrics.scoring.time():
                return self._outbox.predictions(
                    batch, self.trained, self._settings.top_probabilities, self._rows_failed
                )
        except Exception:  # a model of the user's may refuse a row, and no record may stop us
            self._model_failed(f"predict, so {len(batch)} instances get empty predictions")
            return self._outbox.blank_predictions(batch, self.ledger.config)

    def _ask(self) -> int:
        """Returns how many instances it took of a pool that is still held."""
        self._forget()
        generation = self.ledger.generation
        partitions, start = self.partitions, time.perf_counter()
        pool = self._pooling.take(self._most_at_once())
        share = len(partitions) / partitions.count
        ready = self._has_learned() and not self._rereading.is_worth_waiting_for()
        owned = Ownership(partitions, partitions.progress(), share, rereadable=True, ready=ready)
        owned = owned._replace(held=self._pooling.by_partition())
        renewals = self._candidates.renewals
        decision = self.proposer.decide(pool, self.trained, owned)
        self._results.of_pool(pool, decision, generation)
        asked = decision.asked
        waiting, renewed = self._candidates.has_backlog, self._candidates.renewals > renewals
        partitions.mark_chosen_from(waiting, renewed)
        if renewed or not waiting:
            self._rereading.drop_partitions(partitions)
        if asked or len(pool):
            self._metrics.choosing.observe(time.perf_counter() - start)
        for entry in asked:
            self._metrics.queries.labels(entry.reason).inc()
        return len(pool) * self._pooling.is_held

    def _has_learned(self) -> bool:
        """Whether the model knows every answer, or has been waited for long enough."""
        if self.trained.version >= self.ledger.examples.version:
            self._training_wait = None
            return True
        self._training_wait = self._training_wait or Timer(_TRAINING_WAIT_SECONDS).start()
        return not self._training_wait.is_running

    def _refill_backlog(self) -> int:
        """Returns how many records were read again."""

        def reach_back() -> bool:
            return not len(self._pooling) and self.partitions.extend_backlogs()

        if not self._rereading and self._candidates.begin_refill(reach_back):
            self._rereading.add(self.partitions.backlogs())
        records = self._rereading.poll() if self._rereading else []
        if records and not self._registry.attempt(self._sample_again, records):
            self._rereading.put_back(records)
        return len(records)

    def _sample_again(self, records: Sequence[Record]) -> None:
        """They are neither counted nor predicted a second time."""

        def read(is_drawn: Callable[[], bool]) -> Batch:
            drawn = self._reader.sample(records, self.ledger.width, is_drawn)
            left = self._reader.unread
            drawn, _ = self._without_erased(drawn, records[: len(records) - len(left)])
            if left:
                self._rereading.put_back(left)
            return drawn

        self._candidates.refill(read)

    def _settle_skipped(self) -> int:
        """With no commit, reading resumes after the last query's pool, which may lack results."""
        records = self._unsettled.poll() if self._unsettled else []
        if records and not self._registry.attempt(self._settle, records):
            self._unsettled.put_back(records)
        return len(records)

    def _settle(self, records: Sequence[Record]) -> None:
        valid, _ = self._read(records)
        left = self._reader.unread
        batch, _ = self._without_erased(valid, records[: len(records) - len(left)])
        self._results.of_pool(batch, None, self.ledger.generation)
        if left:
            self._unsettled.put_back(left)

    def _rows_failed(self, fault: str) -> None:
        self._metrics.model_errors.inc()
        log.error("%s", fault)

    def _model_failed(self, task: str) -> None:
        self._metrics.model_errors.inc()
        log.exception("the model or strategy failed to %s", task)

    def _publish_and_commit(self) -> None:
        queries = self.partitions.unpublished(self.ledger)
        self._publish_queries(queries)
        self.partitions.mark_published(queries, self.ledger.offset)
        self.partitions.publish_results(self._results.of_journal)
        # Gathered instances have not had their chance yet, so a successor must read them again.
        positions = {} if len(self._pooling) or self._unsettled else self.partitions.uncommitted()
        if positions and self._instances.commit(positions):
            self.partitions.mark_committed()

    def _publish_queries(self, queries: Sequence[Round]) -> None:
        self._publish([self._outbox.query(query, self.ledger) for query in queries], [])

    def _publish(self, records: list[Outgoing], faults: Sequence[Fault]) -> None:
        if records or faults:
            self._transport.publish(records + [self._outbox.dead_letter(f) for f in faults])
        for fault in faults:
            self._metrics.dead_letters.labels(fault.reason).inc()
        if faults:
            first, record = faults[0], faults[0].record
            place = f"{record.topic}[{record.partition}] at offset {record.offset}"
            log.warning("%d dead letter(s), the first from %s: %s", len(faults), place, first.error)

    def _propose(self, entries: Sequence[Entry]) -> list[Outcome]:
        if not entries:
            return []
        id_ = self.partitions.topic_id
        entries = [
            replace(e, topic_id=id_) if isinstance(e, Asked | Settled) else e for e in entries
        ]
        outcomes = self._journal.propose(entries)
        self.journal_clock.synchronise()
        return outcomes
