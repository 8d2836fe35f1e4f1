"""With `agreement`: which instances of a pool the oracle labels, and which the model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from askwise.models.base import Prediction
from askwise.models.features import Bools, Floats, Ints
from askwise.service.core.batch import Batch
from askwise.service.core.prediction.final import all_right
from askwise.service.core.reports.agreement import Agreement
from askwise.service.core.selection.chances import LEAST_CHANCE, risks_and_chances
from askwise.service.core.selection.repeats import propose_repeats
from askwise.service.core.selection.selector import Ownership, first_queries
from askwise.service.core.state.entries import Asked, Draw, Entry, Settled, Unasked
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.training import Trained

_RISKIEST = 0.8  # of a budget that is short; the rest is for checks


class Decision(NamedTuple):
    """What became of a pool. An id that was asked for or answered earlier is in neither part."""

    asked: list[Asked]  # the queries that the fold accepted
    final: Batch  # the instances that get the model's labels, and are never asked for
    prediction: Prediction  # for `final`: the very labels that the agreement counts on
    unpaid: Bools  # for `final`: those that would have been asked for, but for the budget

    @staticmethod
    def only(asked: list[Asked], labels: int) -> "Decision":
        nothing = np.zeros((0, labels))
        return Decision(asked, Batch.of([]), Prediction(nothing, nothing > 0), np.zeros(0, bool))


class Cascade:
    def __init__(
        self,
        ledger: Ledger,
        record: Callable[[Sequence[Entry]], list[Outcome]],
        now: Callable[[], int],
    ) -> None:
        self._ledger, self._record, self._now = ledger, record, now
        self.agreement = Agreement(ledger)

    def decide(
        self, pool: Batch, prediction: Prediction, trained: Trained, owned: Ownership
    ) -> Decision:
        """A row that the model refused has NaN for its probabilities."""
        ledger, asked, unpaid = self._ledger, list[Asked](), np.zeros(len(pool), bool)
        if len(again := np.setdiff1d(np.arange(len(pool)), self._undecided(pool, owned))):
            # The journal does not say which of these were unpaid, so the budget is asked anew.
            *_, chances, lots = self._draw(pool, prediction, trained)
            wanted = again[(lots < chances)[again] & self._unknown(pool)[again]]
            unpaid[wanted] = len(wanted) > ledger.room(owned.progress, self._now())
        while ledger.config.agreement and len(rows := self._undecided(pool, owned)):
            part, before = (pool.take(rows), _rows_of(prediction, rows)), ledger.tally.settled
            queries, unpaid[rows] = self._settle(*part, trained, owned)
            asked += queries
            if ledger.tally.settled == before:  # else it is done, or another worker came first
                break
        free = ledger.config.max_pending - ledger.queries.untouched
        room = max(0, min(free, ledger.room(owned.progress, self._now())))
        asked += self._ask(propose_repeats(ledger, room, min(owned.partitions), owned.progress))
        rows = np.flatnonzero(self._unknown(pool))
        return Decision(asked, pool.take(rows), _rows_of(prediction, rows), unpaid[rows])

    def _undecided(self, pool: Batch, owned: Ownership) -> Ints:
        """The others are being read again, after a crash or a rebalance."""
        undecided = np.zeros(len(pool), bool)
        for partition in owned.progress:
            count = max(0, owned.until(partition) - self._ledger.tally.settled.get(partition, 0))
            undecided[np.flatnonzero(pool.partitions == partition)[::-1][:count]] = True
        return np.flatnonzero(undecided)

    def _unknown(self, pool: Batch) -> Bools:
        return np.array([not self._ledger.rules_out(id_) for id_ in pool.ids], bool)

    def _draw(self, pool: Batch, prediction: Prediction, trained: Trained) -> tuple[Floats, ...]:
        """Each row's doubt, risk, chance and lot."""
        config, doubts = self._ledger.config, _doubts(prediction, trained.labels.is_single)
        assert config.agreement
        labels = prediction.decisions.sum(axis=1)
        risks, chances = risks_and_chances(self.agreement, config.agreement, doubts, labels)
        blind = _refused(prediction) | (not trained.version)
        risks[blind] = chances[blind] = 1
        return doubts, risks, chances, _lots(pool.ids, config.seed)

    def _settle(
        self, pool: Batch, prediction: Prediction, trained: Trained, owned: Ownership
    ) -> tuple[list[Asked], Bools]:
        """The accepted queries, and which rows the budget did not pay for."""
        ledger, progress = self._ledger, dict(owned.progress)
        since = {p: ledger.tally.settled.get(p, 0) for p in np.unique(pool.partitions).tolist()}
        doubts, risks, chances, lots = self._draw(pool, prediction, trained)
        wanted = lots < chances

        once = {pool.ids[row]: row for row in np.flatnonzero(self._unknown(pool)).tolist()}
        rows: Ints = np.array([*once.values()], np.int64)  # an id that comes twice has one query
        room = ledger.room(progress, self._now())
        chances[rows] = _within(room, risks[rows], chances[rows], lots[rows])
        rows = np.sort(rows[lots[rows] < chances[rows]])
        shown = rows[~_refused(prediction)[rows]]
        entries = first_queries(
            pool.take(shown), risks[shown], 0.0, False, ledger, trained, progress
        )
        by_row = dict(zip(shown.tolist(), entries, strict=True))

        def query(row: int) -> Asked:
            entry = by_row.get(row) or _without_prediction(pool, row, ledger, owned)
            doubt, risk, chance = float(doubts[row]), float(risks[row]), float(chances[row])
            # With a share of the other queries, the checks are a sample of the whole stream.
            share = chance if chance < 1 else max(ledger.config.audit_share, LEAST_CHANCE)
            if lots[row] < share:
                entry = replace(entry, reason="audit", score=0.0, stands_for=1 / share)
            return replace(entry, draw=Draw(doubt, risk, chance, since[entry.partition]))

        asked = self._ask(list(map(query, rows.tolist())))
        final = self._unknown(pool)
        risks, unpaid = risks[final], wanted & final
        sums = len(risks), int(unpaid.sum()), float(risks.sum()), float(risks @ (1 - risks))
        until = {partition: owned.until(partition) for partition in since}
        self._record([Settled(since, until, progress, Unasked(*sums))])
        return asked, unpaid

    def _ask(self, entries: list[Asked]) -> list[Asked]:
        outcomes = zip(entries, self._record(entries), strict=True)
        return [entry for entry, outcome in outcomes if outcome is Outcome.ACCEPTED]


def _rows_of(prediction: Prediction, rows: Ints) -> Prediction:
    unsure = None if prediction.unsure is None else prediction.unsure[rows]
    return Prediction(prediction.probabilities[rows], prediction.decisions[rows], unsure)


def _refused(prediction: Prediction) -> Bools:
    return np.asarray(np.isnan(prediction.probabilities).any(axis=1))


def _doubts(prediction: Prediction, single_label: bool) -> Floats:
    """For each row, the model's own chance that any of its labels is wrong."""
    probabilities = prediction.probabilities
    right = np.nan_to_num(np.where(prediction.decisions, probabilities, 1 - probabilities))
    return 1 - all_right(right.clip(0, 1), single_label)


def _lots(ids: Sequence[str], seed: int) -> Floats:
    """A number between 0 and 1 for each id, which is asked for if that is below its chance."""
    digests = (blake2b(f"{seed} {id_}".encode(), digest_size=4).digest() for id_ in ids)
    return np.asarray((np.frombuffer(b"".join(digests), ">u4") + 0.5) / 2**32)


def _within(room: int, risks: Floats, chances: Floats, lots: Floats) -> Floats:
    """Lowers the chances until `room` rows are drawn, by priority sampling, so they stay known."""
    if np.count_nonzero(lots < chances) <= room:
        return chances
    riskiest = np.argsort(-risks, kind="stable")[: int(_RISKIEST * room)]
    priorities = lots / chances
    priorities[riskiest[chances[riskiest] == 1]] = 0
    cut = np.partition(priorities, room)[room]
    return np.where(priorities == 0, 1.0, np.where(priorities < cut, chances * cut, 0.0))


def _without_prediction(pool: Batch, row: int, ledger: Ledger, owned: Ownership) -> Asked:
    instance, partition = pool.instance(row), int(pool.partitions[row])
    erasures, known = ledger.erased.times(instance.id), instance.id in ledger.examples.by_id
    place = partition, dict(owned.progress), ledger.revision
    return Asked(instance, "strategy", 1.0, *place, 0, (), {}, erasures=erasures, withdrawn=known)
