"""What a learner or a worker proposes of its own accord: queries, expiries and measurements."""

from collections.abc import Callable, Collection, Container, Sequence

import numpy as np

from askwise.models.base import Prediction
from askwise.service.core.batch import Batch, Rows
from askwise.service.core.instance import Instance, Json
from askwise.service.core.poison import predict_around_refusals
from askwise.service.core.reports.label_estimates import ENOUGH_ROWS, estimate, is_due
from askwise.service.core.reports.learning_gain import Probe, unanswered_sample
from askwise.service.core.selection.candidates import CandidatePool
from askwise.service.core.selection.cascade import Cascade, Decision
from askwise.service.core.selection.selector import Ownership, Selector
from askwise.service.core.state.entries import Asked, Entry, Estimated, Expired, Overdue
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.training import Trained


def _raise_again(task: str) -> None:
    raise


class Proposer:
    """Its state is its owner's alone. Losing it loses candidates, never queries or budget.

    `record` appends entries to the journal and folds them, and `now` is the journal's time.
    `on_model_error` is told, while the error is being handled, what the model failed to do.
    """

    def __init__(
        self,
        ledger: Ledger,
        record: Callable[[Sequence[Entry]], list[Outcome]],
        now: Callable[[], int],
        on_model_error: Callable[[str], None] = _raise_again,
    ) -> None:
        self._ledger, self._record, self._now = ledger, record, now
        self._on_model_error = on_model_error
        self.candidates = CandidatePool(ledger)
        self._selector = Selector(ledger, self.candidates)
        self.cascade = Cascade(ledger, record, now)
        self._probe = Probe()
        self._generation = ledger.generation
        self._estimated: tuple[int, ...] = ()
        self._chosen: list[Asked] = []  # ahead of their slots
        self._chosen_for: object = None

    def see(self, batch: Batch) -> None:
        self._probe.see(batch)

    def draw_from(self, rows: Rows, labelled: Container[str] = ()) -> None:
        """For an owner who has all the instances at hand, so that none needs to arrive."""
        self.candidates.draw_from(rows, labelled)
        self._probe.see(self.candidates.waiting)

    def forget(self) -> Callable[[str], bool] | None:
        """Drops what was taken back since the last call. If anything was, tells which ids went."""
        if self._generation == self._ledger.generation:
            return None
        is_gone = self._ledger.erased.since(self._generation)
        self._generation, self._probe = self._ledger.generation, Probe()
        self.candidates.drop_ids(is_gone)
        return is_gone

    def expire(self, partitions: Collection[int] | None = None) -> None:
        """Frees the slots of overdue queries: all, or those of some partitions."""
        pending, overdue = self._ledger.pending, self._ledger.overdue(self._now())
        if partitions is not None:
            overdue = [id_ for id_ in overdue if pending[id_].asked.partition in partitions]
        self._record([Expired(id_) for id_ in overdue])

    def release_results(self) -> None:
        """Those that have waited too long for their answers."""
        if self._ledger.results.overdue(self._now(), self._ledger.config.result_wait):
            self._record([Overdue()])

    def measure_learning(self, trained: Trained) -> None:
        if trained.generation != self._ledger.generation:
            return
        try:
            probed = self._probe.propose(self._ledger, trained)
        except Exception:
            self._on_model_error("predict for the probe, which starts afresh")
            self._probe = Probe()
        else:
            self._record(probed)

    def estimate_labels(self, trained: Trained) -> Estimated:
        """A backlog's sample is preferred to the latest instances, as a file may be sorted."""
        ledger, waiting = self._ledger, self.candidates.waiting
        if self.candidates.serves_backlog and waiting.width in (None, ledger.width):
            return estimate(ledger, trained, unanswered_sample(waiting, ledger))
        return estimate(ledger, trained, self._probe.unanswered(ledger))

    def record_label_estimates(self, trained: Trained, entry_bytes: int | None) -> None:
        """For those who read the journal and have no model."""
        ledger = self._ledger
        has_rows = max(len(self._probe), len(self.candidates.waiting)) >= ENOUGH_ROWS
        state = (ledger.generation, ledger.revision, trained.start, trained.version, has_rows)
        if state == self._estimated or not is_due(ledger, trained, has_rows, entry_bytes):
            return
        self._estimated = state  # so that a failure is not repeated in every round
        try:
            entry = self.estimate_labels(trained)
        except Exception:
            self._on_model_error("estimate the quality of each label")
        else:
            self._record([entry])

    def ask(self, pool: Batch, trained: Trained, owned: Ownership) -> list[Asked]:
        """Returns the queries that the fold accepted."""
        if is_gone := self.forget():
            pool = pool.without(is_gone)
        if not owned.partitions:
            return []
        asked, self._chosen = self._choose(pool, trained, owned), []
        if owned.ahead:
            self._chosen, self._chosen_for = asked, self._basis()
            return self.ask_chosen()
        return self._accepted(asked)

    @property
    def has_chosen(self) -> bool:
        return bool(self._chosen) and self._chosen_for == self._basis()

    def ask_chosen(self) -> list[Asked]:
        """Fills the free slots from what was chosen ahead, which costs no learning or scoring."""
        if not self.has_chosen:
            return []
        room = self._ledger.room(self._chosen[0].progress, self._now())
        asked, self._chosen = self._chosen[:room], self._chosen[room:]
        return self._accepted(asked)

    def _basis(self) -> object:
        return self._ledger.revision, self._ledger.generation, self._ledger.plan

    def _accepted(self, asked: list[Asked]) -> list[Asked]:
        outcomes = zip(asked, self._record(asked), strict=True)
        return [entry for entry, outcome in outcomes if outcome is Outcome.ACCEPTED]

    def decide(self, pool: Batch, trained: Trained, owned: Ownership) -> Decision:
        """Without `agreement` this only asks, and no instance is final. The pool may be empty."""
        ledger, labels = self._ledger, len(trained.labels.names)
        if ledger.config.agreement is None:
            return Decision.only(self.ask(pool, trained, owned), labels)
        if is_gone := self.forget():
            pool = pool.without(is_gone)
        if not owned.partitions:
            return Decision.only([], labels)
        self.candidates.clear()
        self.candidates.close_backlog()
        try:
            prediction, _ = predict_around_refusals(trained.predict, pool.features, labels)
        except Exception:
            self._on_model_error(f"predict, so {len(pool)} instances are asked for")
            unknown = np.full((len(pool), labels), np.nan)
            prediction = Prediction(unknown, unknown > 0)
        return self.cascade.decide(pool, prediction, trained, owned)

    def _choose(self, pool: Batch, trained: Trained, owned: Ownership) -> list[Asked]:
        try:
            return self._selector.propose(pool, trained, owned, self._now())
        except Exception:
            if not self._drop_refused(trained):
                self._on_model_error("choose, so the candidates are dropped")
                self.candidates.clear()
                return []
            self._on_model_error("predict for some candidates, which are dropped")
        return self._choose(Batch.of([]), trained, owned)

    def _drop_refused(self, trained: Trained) -> bool:
        """Whether there were candidates that the model raises on."""
        labels = len(trained.labels.names)
        return self.candidates.drop_refused(
            lambda features: predict_around_refusals(trained.predict, features, labels)[1]
        )

    def state(self) -> tuple[list[Instance], Json]:
        """The candidates, and what else `resume` needs."""
        candidates, notes = self.candidates.state()
        return candidates, {"chooser": notes}

    def resume(self, candidates: Sequence[Instance], notes: Json) -> None:
        if "chooser" in notes:
            self.candidates.resume(candidates, notes["chooser"])
