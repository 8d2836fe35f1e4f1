"""From pools of instances to proposed queries: how many, and which.

There are two sets of candidates. The shortlist holds recent instances, and serves while the stream
flows. Unless a share pays for the instances as they come, they also wait as a backlog, of which an
even sample is kept. That serves when queries are no longer asked between arrivals.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from askwise.models.features import Bools, Features, Floats, Ints
from askwise.service.core.batch import Batch, encode
from askwise.service.core.instance import Instance, Json
from askwise.service.core.prediction.rules import keeper_of
from askwise.service.core.selection.audits import (
    audits_due,
    backlog_audit_weight,
    backlog_audits_due,
)
from askwise.service.core.selection.backlog import FEWEST_ROWS, MOST_ROWS, BacklogSample
from askwise.service.core.selection.flow import Flow, more_is_coming
from askwise.service.core.selection.pacing import Pacer
from askwise.service.core.selection.repeats import propose_repeats
from askwise.service.core.selection.shortlist import Shortlist
from askwise.service.core.state.budget import Share, Total
from askwise.service.core.state.entries import Asked, Progress
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Trained, name_labels, named_where
from askwise.strategies.base import Context

SHORTLIST_SIZE = 256  # it is cut back to this whenever it has doubled
_OLDEST = 16  # cuts that a candidate can survive, so that the shortlist follows the stream
_RESERVED_WHILE_ASKING = 2
_RESERVED_WHILE_WAITING = 64
_PROBABILITIES_SHOWN = 10
_COMPARED, _COMPARED_A_PICK = 1024, 6  # rows of the backlog's sample that a strategy is shown


class Ownership(NamedTuple):
    """The part of the stream's instances that a proposer reads."""

    partitions: Collection[int]
    progress: Mapping[int, Progress]
    share: float = 1.0  # of all partitions
    rereadable: bool = False  # whether the owner can refill the backlog's sample
    ready: bool = True  # False while a better sample or model is worth a backlog's waiting for


class _Choice(NamedTuple):
    rows: Batch  # the strategy's, one for each score, and then the audits
    scores: Floats
    stands_for: float


class Chooser:
    def __init__(self, seed: int) -> None:
        # Salted, or data drawn from the same seed would line up with the audit keys.
        self.rng = np.random.default_rng([seed, *b"askwise"])
        self.shortlist = Shortlist()
        self.backlog = BacklogSample(seed)
        self.has_backlog = False
        self.renewals = 0  # how often a backlog was left behind for a newer one
        self._flow = Flow()
        self._pacer = Pacer()

    def notes(self) -> Json:
        """What `resume` needs besides the candidates."""
        shortlist = self.shortlist
        return {
            "rng": self.rng.bit_generator.state,
            "keys": np.minimum(shortlist.keys, 1).tolist(),
            "ages": shortlist.ages.tolist(),
            "cutoff": shortlist.cutoff,
            "sampled": shortlist.sampled,
            "backlog": self.backlog.notes() if self.has_backlog else None,
            "flow": vars(self._flow),
        }

    def candidates(self) -> list[Instance]:
        batches = (self.shortlist.batch, self.backlog.batch)
        return [batch.instance(row) for batch in batches for row in range(len(batch))]

    def resume(self, candidates: Sequence[Instance], notes: Json) -> None:
        self.rng.bit_generator.state = notes["rng"]
        keys, shortlist = np.array(notes["keys"], dtype=float), self.shortlist
        shortlist.batch = Batch.of(candidates[: len(keys)])
        shortlist.keys = np.where(keys < 1, keys, np.inf)
        shortlist.ages = np.array(notes["ages"], dtype=int)
        shortlist.cutoff, shortlist.sampled = notes["cutoff"], notes["sampled"]
        self._flow = Flow(**notes.get("flow", {}))
        if backlog := notes.get("backlog"):
            self.has_backlog = True
            self.backlog.resume(Batch.of(candidates[len(keys) :]), backlog)

    def serves_backlog(self) -> bool:
        return self.has_backlog and not self._flow.is_flowing()

    def drop_partitions(self, partitions: Collection[int]) -> None:
        for held in (self.shortlist, self.backlog):
            held.keep(np.flatnonzero(~np.isin(held.batch.partitions, list(partitions))))

    def drop_ids(self, is_gone: Callable[[str], bool]) -> None:
        for held in (self.shortlist, self.backlog):
            held.keep(np.flatnonzero([not is_gone(id_) for id_ in held.batch.ids]))

    def propose(
        self, pool: Batch, ledger: Ledger, trained: Trained, owned: Ownership, now: int
    ) -> list[Asked]:
        """The queries that are due, from the pool and earlier ones. The pool may be empty."""
        progress, account = owned.progress, ledger.account
        room = ledger.room(progress, now)
        paced = self._pacer.allowance(account.limits, now, owned.share)
        due = room if paced is None else min(room, paced)
        seen = ledger.seen(progress)
        brakes = {type(each) for each in account.limits if account.left(each, seen, now) <= due}
        repeats = propose_repeats(ledger, due, min(owned.partitions), progress)
        self._pacer.spend(len(repeats))
        due -= len(repeats)

        if due:
            self.backlog.drop_spent(ledger.rules_out)
        waited = len(self.backlog) > 0
        self._take_in(pool, ledger, owned, opens=Share not in brakes)
        from_backlog = self.serves_backlog()
        if from_backlog and not owned.ready:
            self._pass_by(pool, ledger, trained)
            return repeats
        if due and len(pool):
            self.backlog.drop_spent(ledger.rules_out)
        # Where this round asks for all that there is, or all that is left, nothing waits.
        waits = waited or (Total not in brakes and due < len(self.backlog))
        choice = None
        if len(self.backlog) and waits and (from_backlog or not len(self.shortlist)):
            if paced is None and more_is_coming(ledger, len(pool), due):
                due = 0 if ledger.pending else min(due, 1)
            choice = self._from_backlog(ledger, trained, due) if due else None
            self._pass_by(pool, ledger, trained)
        elif len(pool) or (due and len(self.shortlist)):
            choice = self._from_shortlist(ledger, trained, due, Share in brakes)
        if Share in brakes and self.has_backlog:
            self.has_backlog = False
            self.backlog.clear()
        if choice is None or not len(choice.rows):
            return repeats
        self._pacer.spend(len(choice.rows))
        self._flow.note_queries(len(choice.rows))
        return repeats + _entries(*choice, ledger, trained, dict(progress))

    def _take_in(self, pool: Batch, ledger: Ledger, owned: Ownership, opens: bool) -> None:
        self.backlog.capacity = _capacity(ledger, owned.rereadable)
        if len(pool):
            self.shortlist.add(pool, self.rng)
            if self._flow.note_arrival():
                self.backlog.renew()
                self.renewals += 1
        if ledger.width and self.shortlist.batch.width not in (None, ledger.width):
            self.shortlist = Shortlist()
        if self.has_backlog:
            self.backlog.add(pool)
        elif opens:
            self.has_backlog, self._flow.asked = True, 0
            self.shortlist.drop_spent(ledger.rules_out)
            self.backlog.add(self.shortlist.batch)
        if ledger.width and self.backlog.batch.width not in (None, ledger.width):
            self.backlog.clear()

    def _from_shortlist(self, ledger: Ledger, trained: Trained, due: int, paid: bool) -> _Choice:
        """`paid` says that a share allows no more than `due`."""
        self.shortlist.drop_spent(ledger.rules_out)
        # While a share is the only brake, the next pool pays for itself and ranking is wasted.
        rank = not (paid and 0 < due <= len(self.shortlist))
        due = min(due, len(self.shortlist))
        context = self._context(ledger, trained)
        audits, stands_for = self._draw_audits(ledger, due)
        batch, free = self.shortlist.batch, np.flatnonzero(self._free(audits))
        picks, scores = _select(trained, context, batch, free, due - len(audits))
        rows = np.concatenate([picks, audits])
        self._carry_over(trained, context, rows, rank)
        return _Choice(batch.take(rows), scores, stands_for)

    def _from_backlog(self, ledger: Ledger, trained: Trained, due: int) -> _Choice:
        """The rows stay in the sample until the journal has accepted their queries."""
        backlog, due = self.backlog, min(due, len(self.backlog))
        order = backlog.rng.permutation(len(backlog))
        is_reserved = backlog.for_audits(ledger.config.audit_share)[order]
        owed = backlog_audits_due(ledger, trained.version, due)
        reserved, free = order[is_reserved], order[~is_reserved]
        # Near a backlog's end, either kind of row makes up for a lack of the other.
        audits, others = np.split(np.concatenate([reserved, free]), [owed])
        count = due - owed
        shown = max(count, min(len(free), max(_COMPARED, _COMPARED_A_PICK * count)))
        context = self._context(ledger, trained)
        picks, scores = _select(trained, context, backlog.batch, np.sort(others[-shown:]), count)
        if owed:
            self.shortlist.sampled = 0  # or a flowing stream's next audit would stand for them too
        weight = backlog_audit_weight(ledger, len(backlog) / backlog.cutoff + self._flow.asked)
        return _Choice(backlog.batch.take(np.concatenate([picks, audits])), scores, weight)

    def _pass_by(self, pool: Batch, ledger: Ledger, trained: Trained) -> None:
        """Keeps the shortlist short while it is not chosen from."""
        if len(pool):
            self._draw_audits(ledger, 0)
            nothing = np.zeros(0, dtype=int)
            self._carry_over(trained, self._context(ledger, trained), nothing, rank=False)

    def _context(self, ledger: Ledger, trained: Trained) -> Context:
        def pending(most: int) -> Features:
            newest = islice(reversed(ledger.pending.values()), most)
            return trained.pipeline.extend(encode([query.asked.instance for query in newest]), True)

        return Context(trained.lessons, pending, self.rng, trained.auxiliary, trained.decider.unmet)

    def _draw_audits(self, ledger: Ledger, due: int) -> tuple[Ints, float]:
        share = ledger.config.audit_share
        owed = audits_due(share, ledger.account.spent, due)
        drawn = self.shortlist.draw_audit(owed) if owed else (np.zeros(0, dtype=int), 0.0)
        held = _RESERVED_WHILE_ASKING if due else _RESERVED_WHILE_WAITING
        self.shortlist.reserve(min(held, len(self.shortlist) - due) if share else 0)
        return drawn

    def _carry_over(self, trained: Trained, context: Context, taken: Ints, rank: bool) -> None:
        shortlist = self.shortlist
        rows = np.flatnonzero(self._free(taken))
        if len(rows) > 2 * SHORTLIST_SIZE:
            shortlist.ages = shortlist.ages + 1
            rows = rows[shortlist.ages[rows] <= _OLDEST]
            if rank and len(rows) > SHORTLIST_SIZE:
                pool = trained.pipeline.extend(shortlist.batch.features.take(rows))
                strategy = trained.pipeline.strategy
                rows = np.sort(
                    rows[strategy.shortlist(trained.model, pool, SHORTLIST_SIZE, context)]
                )
            rows = rows[-SHORTLIST_SIZE:]
        shortlist.keep(np.union1d(rows, np.flatnonzero(shortlist.reserved())))

    def _free(self, taken: Ints) -> Bools:
        free = ~self.shortlist.reserved()
        free[taken] = False
        return free


def _capacity(ledger: Ledger, rereadable: bool) -> int:
    """A sample that cannot be refilled has to last for the whole budget."""
    account = ledger.account
    totals = [each.count - account.spent for each in account.limits if isinstance(each, Total)]
    at_once = min([ledger.config.max_pending, *totals])
    in_all = 0 if rereadable else min(totals, default=0)
    return min(max(FEWEST_ROWS, 4 * at_once, 2 * in_all), MOST_ROWS)


def _select(
    trained: Trained, context: Context, batch: Batch, rows: Ints, count: int
) -> tuple[Ints, Floats]:
    if not count:
        return np.zeros(0, dtype=int), np.zeros(0)
    pool = trained.pipeline.extend(batch.features.take(rows))
    picks, scores = trained.pipeline.strategy.select(trained.model, pool, count, context)
    _, first = np.unique(picks, return_index=True)
    first = np.sort(first)[:count]
    return rows[np.asarray(picks)[first]], np.nan_to_num(np.asarray(scores, float)[first])


def _entries(
    chosen: Batch,
    scores: Floats,
    stands_for: float,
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
    keeper = keeper_of(ledger.config.rules, ledger.config.labels)
    if keeper and trained.labels is not ledger.labels.current:  # it has yet to hear of these rules
        named = ((keeper.around(labels, shown, {}), shown) for labels, shown in named)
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
            erasures=ledger.erased.times(chosen.ids[row]),
        )
        for row, (predicted, probabilities) in enumerate(named)
    ]
