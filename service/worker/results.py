"""Publishing results: a pool's by whoever read it, the journal's by the owner of partition 0."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from askwise.models import Prediction
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json
from askwise.service.core.selection.cascade import Decision
from askwise.service.core.state.results import Origin, example_of
from askwise.service.serialization.results import journalled_results, result, result_records
from askwise.service.serialization.write import predicted_with_unsure
from askwise.service.settings import Topics
from askwise.service.transports.base import MAX_POLL_RECORDS, Transport, publish_in_batches
from askwise.service.worker.trainer import Trainer


class ResultPublisher:
    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        trainer: Trainer,
        on_model_error: Callable[[str], None],
    ) -> None:
        self._transport, self._topics, self._trainer = transport, topics, trainer
        self._ledger, self._on_model_error = trainer.ledger, on_model_error

    def of_pool(self, pool: Batch, decision: Decision | None, generation: int) -> None:
        """`generation` was the ledger's when the pool held nothing that was erased."""
        ledger = self._ledger
        if not (ledger.results.is_on and len(pool)):
            return
        pool = pool.without(ledger.erased.since(generation))
        # An id that comes again gets the result that it has, unless that still waits.
        known = [row for row, id_ in enumerate(pool.ids) if ledger.knows(id_)]
        waiting = ledger.results.waiting
        again = [pool.instance(r) for r in known if pool.ids[r] not in waiting]
        results, passed = list(self._journalled(again)), pool.without(ledger.knows)
        decided = dict[str, tuple[Sequence[int], Origin]]()
        if decision is not None:
            rows = zip(
                decision.final.ids, decision.prediction.decisions, decision.unpaid, strict=True
            )
            decided = {id_: (row, "no-budget" if unpaid else "model") for id_, row, unpaid in rows}
        others = passed.without(decided.__contains__)
        rows_ = zip(others.ids, self._predict(others).decisions, strict=True)
        decided |= {id_: (row, "model") for id_, row in rows_}
        labels, present = self._trainer.trained.labels, ledger.labels.current
        numbers = np.array(labels.numbers)
        for row, id_ in enumerate(passed.ids):
            chosen, source = decided[id_]
            names = present.named(frozenset(numbers[chosen].tolist()))
            revision = ledger.results.revision(id_, ledger)
            results.append(result(id_, names, source, revision, passed.meta(row)))
        self._publish(results)

    def of_journal(self, since: int) -> int:
        """Those that changed from this offset on. Returns the offset up to which all are out."""
        ledger, trainer = self._ledger, self._trainer
        if not (ids := ledger.results.changed_since(since)):
            return since
        is_stale = trainer.is_training and trainer.trained.generation != ledger.generation
        if is_stale and any(map(self._needs_model, ids)):
            return since  # or the model would give a retracted answer's labels back
        instances = list(filter(None, map(ledger.instance_of, ids)))
        for start in range(0, len(instances), MAX_POLL_RECORDS):
            self._publish(self._journalled(instances[start : start + MAX_POLL_RECORDS]))
        return ledger.offset

    def _needs_model(self, id_: str) -> bool:
        ledger, example = self._ledger, example_of(id_, self._ledger)
        if example is None or ledger.first_query(id_) or not ledger.fits(example.instance):
            return False
        return not ledger.is_whole(example.consensus)

    def _journalled(self, instances: Sequence[Instance]) -> Iterable[Json]:
        if not instances:
            return ()
        present, known = self._ledger.labels.current, self._trainer.trained.labels
        guesses = _blank(len(instances), len(present.names))
        if rows := [row for row, each in enumerate(instances) if self._needs_model(each.id)]:
            given = self._predict(Batch.of([instances[row] for row in rows]))
            for number in present.every & known.every:  # the model may lag a change of labels
                ours, its = present.columns[number], known.columns[number]
                guesses.probabilities[rows, ours] = given.probabilities[:, its]
                guesses.decisions[rows, ours] = given.decisions[:, its]
        return journalled_results(instances, guesses, self._ledger)

    def _predict(self, batch: Batch) -> Prediction:
        trained = self._trainer.trained
        try:
            return predicted_with_unsure(batch, trained)[0]
        except Exception:  # no record may stop us
            self._on_model_error(f"predict, so {len(batch)} instances get empty results")
            return _blank(len(batch), len(trained.labels.names))

    def _publish(self, results: Iterable[Json]) -> None:
        records = result_records(results, self._topics.results, self._limit)
        publish_in_batches(self._transport, records)

    @cached_property
    def _limit(self) -> int:
        """Results may have been turned on since the worker started."""
        self._transport.ensure_topics(self._topics.specs(self._topics.results))
        return self._transport.max_record_bytes(self._topics.results)


def _blank(rows: int, labels: int) -> Prediction:
    return Prediction(np.zeros((rows, labels)), np.zeros((rows, labels), dtype=bool))
