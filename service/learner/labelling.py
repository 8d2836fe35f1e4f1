"""`ActiveLearner.label`: the core's finisher, driven over rows in memory with a function."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from askwise.models.features import Floats
from askwise.service.core.batch import Batch
from askwise.service.core.finishing.finisher import Finisher
from askwise.service.core.finishing.frame import File
from askwise.service.core.finishing.goals import read_goals
from askwise.service.core.instance import is_same
from askwise.service.core.prediction.final import final_labels
from askwise.service.core.proposer import Proposer
from askwise.service.core.selection.selector import Ownership
from askwise.service.core.state.budget import Rate
from askwise.service.core.state.entries import Progress
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained
from askwise.service.errors import InputError, quoted
from askwise.service.learner.frames import like
from askwise.service.learner.inputs import Ids, as_answers, as_ids, id_list, positions, row_count
from askwise.service.learner.local_stream import LocalStream, now

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class Labelled:
    labels: (
        Any  # rows x labels, as a table for a table: the answers, and else the model's decisions
    )
    confidence: Floats  # for each row, the model's chance that all its labels are right
    report: dict[str, Any] | None
    why_no_report: str | None
    ids: list[Any]

    def likeliest_wrong(self, top: int = 20) -> list[Any]:
        """The ids of the rows with the least confidence. None of them is wholly answered."""
        rows = np.argsort(self.confidence, kind="stable")[:top]
        return [self.ids[row] for row in rows[self.confidence[rows] < 1]]


def label_rows(
    stream: LocalStream,
    X: Any,
    ids: Ids,
    oracle: Callable[[list[Any]], Any],
    until: str | Sequence[str] | None,
) -> Labelled:
    ledger, account = stream.ledger, stream.ledger.account
    if any(isinstance(limit, Rate) for limit in account.limits):
        raise InputError("label does not wait, so its budget must be a total or a share")
    read_goals(until, ledger.labels)  # before anything changes
    rows = stream.reader.rows(X, ledger, ids)
    given = positions(X, row_count(rows)) if ids is None else id_list(ids, X)
    pool, places = _pool(stream, rows, given)
    askable = pool.without(ledger.erased.bars) if ledger.erased else pool
    finisher = Finisher(ledger, stream.record)
    finisher.file = File(askable, np.ones(len(askable), int), _places(askable).get)
    finisher.aim(until)
    proposer = Proposer(ledger, stream.record, now)  # the backlog of `query` stays as it is
    while True:
        if asked := [id_ for id_, _ in ledger.queries.unanswered() if id_ in places]:
            said = oracle([given[places[id_]] for id_ in asked])
            answers = as_answers(said, ledger.config)
            asked = as_ids(asked, len(answers), "the oracle's answers")
            stream.answer(asked, answers, None, None, learn=False)
        left = account.lasting(stream.seen)
        finisher.review(stream.trained, left)
        if not ledger.plan.freeze:
            stream.train()
        if proposer.candidates.is_depleted() or not proposer.candidates.has_backlog:
            proposer.draw_from(askable)
        steering = finisher.steer(stream.trained, left, finisher.batch())
        most = min(steering.most, finisher.batch(), ledger.config.max_pending)
        steering = steering._replace(most=most)  # a check that has just begun takes small steps
        # A share saves up for only `max_pending` queries, so the rows are counted as they pay.
        credit = float(min(most + 1, ledger.config.max_pending))
        seen = bisect_left(range(stream.seen), credit, key=account.lasting)
        owned = Ownership([0], {0: Progress(seen, seen)}, rereadable=True, steering=steering)
        if not proposer.ask(Batch.of([]), stream.trained, owned):
            break
    stream.train()
    trained, report, why_none = finisher.standing(stream.trained, account.lasting(stream.seen))
    labels, confidence = _final(pool, trained, ledger)
    return Labelled(like(X, labels, trained.labels.names), confidence, report, why_none, given)


def _pool(stream: LocalStream, rows: Any, given: list[str | int]) -> tuple[Batch, dict[str, int]]:
    ledger = stream.ledger
    pool = stream.reader.accept(rows, as_ids(given, row_count(rows)), ledger)
    if len(places := _places(pool)) < len(pool):
        raise InputError("each row needs an id of its own")
    for id_ in places.keys() & (ledger.examples.by_id.keys() | ledger.queries.first):
        if (known := ledger.instance_of(id_)) and not is_same(known, pool.instance(places[id_])):
            raise InputError(f"id {quoted(id_)} already stands for another row: give `ids`")
    stream.integer_ids = stream.integer_ids and not any(isinstance(id_, str) for id_ in given)
    stream.seen = max(stream.seen, len(pool))
    return pool, places


def _places(rows: Batch) -> dict[str, int]:
    return {id_: place for place, id_ in enumerate(rows.ids)}


def _final(pool: Batch, trained: Trained, ledger: Ledger) -> tuple[NDArray[np.int64], Floats]:
    labels = np.zeros((len(pool), len(trained.labels.names)), np.int64)
    confidence, examples = np.ones(len(pool)), ledger.examples.by_id
    for start in range(0, len(pool), _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, len(pool)))
        part = pool.take(rows)
        prediction = trained.predict(part.features)
        known = {at: examples[id_] for at, id_ in enumerate(part.ids) if id_ in examples}
        final = final_labels(prediction, trained.labels, trained.decider.rules, known, {})
        labels[rows], confidence[rows] = final.labels, final.confidence(prediction.probabilities)
    return labels, confidence
