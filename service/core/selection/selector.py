"""From arriving instances to proposed queries: how many, which, and how many are audits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np

from askwise.models.features import Features, Floats, Ints
from askwise.service.core.batch import Batch, encode
from askwise.service.core.prediction.rules import keeper_of
from askwise.service.core.selection.candidates import CandidatePool, Offer
from askwise.service.core.selection.repeats import propose_repeats
from askwise.service.core.state.budget import Limit, Rate, Share, Total
from askwise.service.core.state.config import FEWEST_AUDITS
from askwise.service.core.state.entries import Asked, Progress
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained, name_labels, named_where
from askwise.strategies.base import Context

_PROBABILITIES_SHOWN = 10
_CARRIED_MILLISECONDS = 1000
_SMALLEST_PART, _ROWS_A_QUERY = 50, 4  # a smaller pool is not taken for a part of a file


class Ownership(NamedTuple):
    """The part of the stream's instances that a proposer reads."""

    partitions: Collection[int]
    progress: Mapping[int, Progress]
    share: float = 1.0  # of all partitions
    rereadable: bool = False  # whether the owner can refill the backlog's sample
    ready: bool = True  # False while a better sample or model is worth a backlog's waiting for
    steering: "Steering | None" = None
    held: Mapping[int, int] = {}  # by partition, instances that were read but come after the pool
    ahead: int = 0  # queries to choose beyond the free slots, for `Proposer.ask_chosen`

    def until(self, partition: int) -> int:
        """How many of a partition's instances there are up to the pool's end."""
        return self.progress[partition].seen - self.held.get(partition, 0)


class Steering(NamedTuple):
    """From an owner who labels a whole file: at most so many queries, and perhaps which."""

    most: int
    rows: Batch | None = None
    blind: bool = False  # they are a random check


class _Choice(NamedTuple):
    rows: Batch  # the strategy's, one for each score, and then the audits
    scores: Floats
    stands_for: float
    of_backlog: bool = False


class Selector:
    def __init__(self, ledger: Ledger, candidates: CandidatePool) -> None:
        self._ledger, self._candidates, self._pacer = ledger, candidates, Pacer()

    def propose(self, pool: Batch, trained: Trained, owned: Ownership, now: int) -> list[Asked]:
        """The queries that are due, from the pool and earlier ones. The pool may be empty."""
        ledger, candidates = self._ledger, self._candidates
        progress, account = owned.progress, ledger.account
        room = ledger.room(progress, now, owned.ahead)
        paced = self._pacer.allowance(account.limits, now, owned.share)
        due = room if paced is None else min(room, paced)
        seen = ledger.seen(progress)
        brakes = {type(each) for each in account.limits if account.left(each, seen, now) <= due}
        repeats = propose_repeats(ledger, due, min(owned.partitions), progress)
        self._pacer.spend(len(repeats))
        due -= len(repeats)
        if steering := owned.steering:
            due = min(due, steering.most)
            if steering.rows is not None:
                rows = steering.rows.take(np.arange(min(due, len(steering.rows))))
                self._pacer.spend(len(rows))
                scores = np.zeros(0 if steering.blind else len(rows))
                asked = first_queries(rows, scores, 0.0, False, ledger, trained, dict(progress))
                return repeats + [replace(entry, steered=True) for entry in asked]

        if due:
            candidates.drop_spent_waiting()
        waited = len(candidates.waiting)
        candidates.add(pool, Share in brakes, owned.rereadable)
        if candidates.serves_backlog and not owned.ready:
            self._from_backlog(pool, trained, 0)
            return repeats
        if due and len(pool):
            candidates.drop_spent_waiting()
        waiting, choice = len(candidates.waiting), None
        # Where this round asks for all that there is, or all that is left, nothing waits.
        waits = waiting and (waited or (Total not in brakes and due < waiting))
        if waits and (candidates.serves_backlog or not len(candidates.recent)):
            if paced is None and _more_is_coming(ledger, len(pool), due):
                due = 0 if ledger.pending else min(due, 1)
            choice = self._from_backlog(pool, trained, due)
        elif len(pool) or (due and len(candidates.recent)):
            choice = self._from_recent(trained, due, Share in brakes)
        if Share in brakes:
            candidates.close_backlog()
        if choice is None or not len(choice.rows):
            return repeats
        self._pacer.spend(len(choice.rows))
        candidates.note_queries(len(choice.rows))
        return repeats + first_queries(*choice, ledger, trained, dict(progress))

    def _from_recent(self, trained: Trained, due: int, paid: bool) -> _Choice:
        """`paid` says that a share allows no more than `due`."""
        ledger, pipeline, context = self._ledger, trained.pipeline, self._context(trained)

        def rank(features: Features, count: int) -> Ints:
            return pipeline.strategy.shortlist(
                trained.model, pipeline.extend(features), count, context
            )

        audits = partial(_audits_due, ledger.config.audit_share, ledger.account.spent)
        offer = self._candidates.offer_recent(due, audits)
        rows, scores = _select(offer, trained, context)
        # While a share is the only brake, the next pool pays for itself and ranking is wasted.
        self._candidates.evict(rows, None if paid and 0 < due <= len(offer.batch) else rank)
        return _Choice(offer.batch.take(rows), scores, offer.instances / max(len(offer.audits), 1))

    def _from_backlog(self, pool: Batch, trained: Trained, due: int) -> _Choice | None:
        ledger, choice = self._ledger, None
        if due:
            audits = partial(_backlog_audits_due, ledger, trained.version)
            offer = self._candidates.offer_waiting(due, audits)
            rows, scores = _select(offer, trained, self._context(trained))
            choice = _Choice(offer.batch.take(rows), scores, offer.instances, of_backlog=True)
        if len(pool):
            self._candidates.pass_by()
        return choice

    def _context(self, trained: Trained) -> Context:
        def pending(most: int) -> Features:
            newest = islice(reversed(self._ledger.pending.values()), most)
            return trained.pipeline.extend(encode([query.asked.instance for query in newest]), True)

        rng = self._candidates.rng
        return Context(trained.lessons, pending, rng, trained.auxiliary, trained.decider.unmet)


class Pacer:
    """Spends a rate evenly. The fold only forbids too many queries."""

    def __init__(self) -> None:
        self._tokens: dict[Rate, float] = {}
        self._then = 0

    def allowance(self, limits: Sequence[Limit], now: int, share: float) -> int | None:
        """The queries due to a worker that owns `share` of the partitions; None without a rate.

        What was due before and went unused is mostly dropped, so a lull does not end in a burst.
        """
        elapsed, self._then = max(0, now - self._then), now
        earlier, self._tokens = self._tokens, {}
        for rate in limits:
            if not isinstance(rate, Rate):
                continue
            pace = share * rate.count / rate.window
            if rate in earlier:
                carried = min(earlier[rate], 1 + pace * _CARRIED_MILLISECONDS)
                self._tokens[rate] = carried + pace * min(elapsed, rate.window)
            else:
                self._tokens[rate] = 1.0
        return min((int(tokens + 1e-9) for tokens in self._tokens.values()), default=None)

    def spend(self, count: int) -> None:
        self._tokens = {rate: tokens - count for rate, tokens in self._tokens.items()}


def _more_is_coming(ledger: Ledger, arrived: int, due: int) -> bool:
    """Whether a backlog is arriving in parts, before any answer, so that one query will do for now.

    A total that would pay for all of the first part is meant for more. The first part of a sorted
    file is all alike, and a model that starts from that alone is worse than an untaught one.
    """
    account = ledger.account
    if not arrived or ledger.examples.version or account.spent > 1:
        return False
    total = min((each.count for each in account.limits if isinstance(each, Total)), default=0)
    if account.spent:
        return bool(total and ledger.pending)
    return max(_SMALLEST_PART, _ROWS_A_QUERY * due) <= arrived <= total


def _audits_due(share: float, spent: int, due: int) -> int:
    """Among the next `due` queries."""
    return int(share * (spent + due) + 1e-9) - int(share * spent + 1e-9)


def _backlog_audits_due(ledger: Ledger, model_version: int, due: int) -> int:
    """Until there are enough for an estimate, those that cannot count are made up for.

    An untrained model's are put off, and skipped or outdated ones replaced, at twice the pace.
    """
    share, spent = ledger.config.audit_share, ledger.account.spent
    usual = _audits_due(share, spent, due)
    if not 0 < share <= 0.5:
        return usual
    if not model_version or not (most := _audits_due(2 * share, spent, due)):
        return 0
    owed = min(ceil(share * (spent + due) - 1e-9), FEWEST_AUDITS) - _counting_audits(ledger)
    return max(usual if share * spent >= FEWEST_AUDITS else 0, min(owed, most))


def _counting_audits(ledger: Ledger) -> int:
    """Those that count towards an estimate or still may, up to the number that it needs."""
    examples = ledger.examples.by_id
    counting = (
        id_
        for id_, (asked, _, _, _) in ledger.queries.first.items()
        if asked.reason == "audit"
        and asked.model_version
        and ledger.labels.decides_as_at(asked.revision)
        and (id_ in ledger.pending or (id_ in examples and examples[id_].consensus.judged))
    )
    return len(list(islice(counting, FEWEST_AUDITS)))


def _select(offer: Offer, trained: Trained, context: Context) -> tuple[Ints, Floats]:
    """The strategy's rows, one for each score, and then the audits."""
    if not offer.picks:
        return offer.audits, np.zeros(0)
    pool = trained.pipeline.extend(offer.batch.features.take(offer.shown))
    picks, scores = trained.pipeline.strategy.select(trained.model, pool, offer.picks, context)
    _, first = np.unique(picks, return_index=True)
    first = np.sort(first)[: offer.picks]
    rows = np.concatenate([offer.shown[np.asarray(picks)[first]], offer.audits])
    return rows, np.nan_to_num(np.asarray(scores, float)[first])


def first_queries(
    chosen: Batch,
    scores: Floats,
    stands_for: float,
    of_backlog: bool,
    ledger: Ledger,
    trained: Trained,
    progress: dict[int, Progress],
) -> list[Asked]:
    """The first rows are the strategy's, one for each score; the rest are audits."""
    names = [ledger.labels.latest_names[number] for number in trained.labels.numbers]
    named = name_labels(trained.untargeted().suggest(chosen.features), names, _PROBABILITIES_SHOWN)
    decided = None
    if trained.decider.targeted.any():
        published = trained.suggest(chosen.features)
        decided = named_where(published.decisions, published.probabilities, names)
    keeper = keeper_of(ledger.config.rules, ledger.config.labels, ledger.config.single_label)
    if keeper and trained.labels is not ledger.labels.current:  # it has yet to hear of these rules
        named = ((keeper.around(labels, shown, {}), shown) for labels, shown in named)
    if ledger.labels.current.decided_as_in(trained.labels) != ledger.labels.current.every:
        stands_for = 0.0  # these are not the decisions of the revision that the queries name
    return [
        Asked(
            instance=chosen.instance(row),
            reason="strategy" if row < len(scores) else "audit",
            score=float(scores[row]) if row < len(scores) else 0.0,
            partition=int(chosen.partitions[row]),
            progress=progress,
            revision=ledger.revision,
            model_version=trained.version,
            predicted=tuple(predicted),
            decided=None if decided is None else tuple(decided[row]),
            probabilities=probabilities,
            stands_for=0.0 if row < len(scores) else stands_for,
            of_backlog=of_backlog and row >= len(scores),
            erasures=ledger.erased.times(chosen.ids[row]),
            withdrawn=chosen.ids[row] in ledger.examples.by_id,
        )
        for row, (predicted, probabilities) in enumerate(named)
    ]
