"""A stream's state, as a fold over its journal.

Theory of operation. Workers share nothing but the journal, a list of entries in one order. An
entry is only a proposal. `Ledger.fold` judges it against the state so far, and either accepts and
applies it, or ignores it. It reads no clock and no chance, so whoever folds the same journal
accepts the same entries: two workers that both propose the budget's last query agree on whose
counts, with no lock and no leader. A proposer learns the verdict by folding up to its own entry.

An id moves through these states. Each `Asked` spends one unit of the budget.

    unknown --Asked--> pending --Answered--> answered --Doubted, or due a second opinion--> wanted
                        |   ^                                                                 |
            Expired <---+   +-----------------------------Asked-------------------------------+

An `unfinished` answer leaves its query pending and half judged, with no second opinion yet.
An answer is taken in any state, and for an unknown id if it brings its instance. Whenever the
votes on an instance come to a new verdict, that is appended to the log of answers in `examples`.
The model is a function of that log, and the log's length is the model's version.

To take something back, the ledger rewrites `accepted` and folds it afresh. An erased instance
leaves only the cost of its queries there, and a retracted answer is marked. `generation` then
rises, which tells whoever holds a model or a row of the old log to start again.

`fold` is the only method that changes a ledger. Ignored entries change nothing but its time and
offset, so folding `accepted` again gives the same ledger, which is how files restore one.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple
from zlib import crc32

from askwise.service.core.instance import Instance, is_part_of
from askwise.service.core.state.budget import Account
from askwise.service.core.state.config import MODEL_SETTINGS, StreamConfig
from askwise.service.core.state.deliveries import Deliveries
from askwise.service.core.state.drift import Change, Forgetting
from askwise.service.core.state.entries import (
    Answered,
    Asked,
    Beginning,
    Configured,
    Doubted,
    Entry,
    Erased,
    Estimated,
    Excluded,
    Expired,
    Probed,
    Progress,
    Readmitted,
    Reason,
    Resized,
    Retracted,
    Spent,
    Unreadable,
)
from askwise.service.core.state.examples import Example, Examples
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.taking_back import (
    Erasures,
    changed_by,
    id_digest,
    retracting,
    without,
)
from askwise.service.core.state.votes import Judgement, Vote

_LEARNING = ("labels", *MODEL_SETTINGS)  # each starts a new learning curve


class Outcome(StrEnum):
    ACCEPTED = "accepted"
    UNREADABLE = "unreadable"
    SUPERSEDED = "superseded"  # an equal or later entry was accepted before
    OVER_BUDGET = "over_budget"
    NOT_DUE = "not_due"
    UNKNOWN_ID = "unknown_id"
    UNKNOWN_LABEL = "unknown_label"
    UNKNOWN_REVISION = "unknown_revision"
    WRONG_WIDTH = "wrong_width"
    REUSED_ID = "reused_id"
    ERASED = "erased"


class Accepted(NamedTuple):
    offset: int
    time: int
    entry: Entry


class AcceptedQuery(NamedTuple):
    asked: Asked
    offset: int
    time: int
    expires: int | None


class Ledger:
    """The same entries give the same ledger, whoever folds them. Times are in milliseconds."""

    def __init__(self) -> None:
        self.offset = 0  # of the next entry
        self.time = 0
        self.revision = 0
        self.config = StreamConfig()
        self.labels = LabelHistory()
        self.width: int | None = None  # of the first vector that is accepted, until `Resized`
        self.beginning: Beginning | None = None
        self.deliveries = Deliveries()
        self.account = Account()
        self.queries: dict[str, AcceptedQuery] = {}
        self.pending: dict[str, AcceptedQuery] = {}  # oldest first
        self.half_judged: set[str] = set()  # pending or expired, with some labels answered
        self.wanted: dict[str, Reason] = {}  # to be asked for again, oldest first
        self.for_others: set[str] = set()  # whose review needs an annotator new to them
        self.repeats: dict[str, AcceptedQuery] = {}  # the latest time that each was
        self.expired = 0
        self._can_expire = False  # or else no round needs to look through the pending queries
        self.erased = Erasures()
        self.erased_queries = 0
        self.retracted = 0  # answers
        self.generation = 0  # how often something was taken back, or put back
        self.examples = Examples()
        self.probes: list[Probed] = []  # of the present labels and model, oldest first
        self.estimate: Estimated | None = None  # the latest
        self.accepted: list[Accepted] = []  # folding these again gives this ledger
        self.forgetting = Forgetting(self.examples, self.labels)

    @property
    def progress(self) -> dict[int, Progress]:
        return self.deliveries.progress

    @property
    def progress_topic_ids(self) -> dict[int, str]:
        return self.deliveries.topic_ids

    def knows(self, id_: str) -> bool:
        return id_ in self.queries or id_ in self.examples.by_id

    def rules_out(self, id_: str) -> bool:
        """Whether the id can have no first query."""
        return self.knows(id_) or self.erased.bars(id_)

    def instance_of(self, id_: str) -> Instance | None:
        query, example = self.queries.get(id_), self.examples.by_id.get(id_)
        return example.instance if example else query.asked.instance if query else None

    def first_query(self, id_: str) -> Asked | None:
        return self.queries[id_].asked if id_ in self.queries else None

    def fits(self, instance: Instance) -> bool:
        return self.width is None or instance.width in (None, self.width)

    def next_round(self, id_: str) -> int:
        latest = self.repeats.get(id_)
        return latest.asked.round + 1 if latest else 2 if self.knows(id_) else 1

    def predicted(self, asked: Asked) -> frozenset[int]:
        """The numbers of the labels that the model gave the instance, before any answer."""
        return self.labels.numbers(asked.published, asked.revision)

    @property
    def drifts(self) -> list[Change]:
        """Oldest first. They are found whether or not the model acts on them."""
        return self.forgetting.watch.changes

    @property
    def steady_since(self) -> int:
        """The row of the log of answers at which the stream last changed."""
        return self.drifts[-1].row if self.drifts else 0

    def training_start(self) -> int:
        """The first row of the log of answers that the model learns."""
        return self.forgetting.training_start()

    def seen(self, progress: Mapping[int, Progress]) -> int:
        """The instances delivered, given news of some partitions. No count ever falls."""
        return self.deliveries.seen(progress)

    @property
    def untouched(self) -> int:
        """The pending queries that count towards `max_pending`.

        Half-judged ones do not, or whoever stays on one label would run out of queries.
        """
        return len(self.pending) - sum(id_ in self.pending for id_ in self.half_judged)

    def room(self, progress: Mapping[int, Progress], now: int) -> int:
        """How many more queries would be accepted."""
        free_slots = max(0, self.config.max_pending - self.untouched)
        return min(free_slots, self.account.room(self.seen(progress), now))

    def accepted_since(self, offset: int) -> list[Accepted]:
        return self.accepted[bisect_left(self.accepted, offset, key=lambda each: each.offset) :]

    def overdue(self, now: int) -> list[str]:
        queries = self.pending.items() if self._can_expire else ()
        return [id_ for id_, query in queries if query.expires is not None and query.expires <= now]

    def fold(self, offset: int, timestamp: int, entry: Entry | Unreadable) -> Outcome:
        # The broker's clock can step back, as when another broker takes over the partition.
        self.time = max(self.time, timestamp)
        self.offset = offset + 1
        match entry:
            case Configured():
                outcome = self._configure(entry)
            case Asked():
                outcome = self._ask(entry, offset)
            case Answered():
                outcome = self._answer(entry)
            case Expired():
                outcome = self._expire(entry)
            case Doubted():
                outcome = self._doubt(entry)
            case Probed():
                outcome = self._probe(entry)
            case Estimated():
                outcome = self._estimate(entry)
            case Resized():
                outcome = self._resize(entry)
            case Excluded():
                outcome = self._exclude(entry)
            case Erased():
                outcome, entry = self._erase(entry), replace(entry, applied=True)
            case Retracted():
                outcome, entry = self._retract(entry), replace(entry, applied=True)
            case Readmitted():
                freed = self.erased.readmit(entry.digests, self.time)
                outcome = Outcome.ACCEPTED if freed else Outcome.SUPERSEDED
            case Spent():
                self._spend(entry)
                self.erased_queries += 1
                outcome = Outcome.ACCEPTED
            case Unreadable():
                return Outcome.UNREADABLE
        if outcome is Outcome.ACCEPTED:
            self.accepted.append(Accepted(offset, self.time, entry))
            self.forgetting.catch_up(self.first_query)
        return outcome

    def _configure(self, entry: Configured) -> Outcome:
        if entry.revision <= self.revision:
            return Outcome.SUPERSEDED
        if not entry.config.labels:
            return Outcome.UNKNOWN_LABEL
        if any(getattr(self.config, name) != getattr(entry.config, name) for name in _LEARNING):
            self.probes = []
            self.examples.set_excluded({})  # another model may learn them
        if not self.revision:
            self.beginning = entry.beginning
        has_new_ttl = entry.config.query_ttl != self.config.query_ttl
        self.revision, self.config = entry.revision, entry.config
        self._can_expire |= entry.config.query_ttl is not None
        self.labels.add(entry.revision, entry.config.labels, entry.renames, entry.config.rules)
        self.forgetting.configure(entry.revision, entry.config)
        self.account.set_limits(entry.config.budget, credit_cap=entry.config.max_pending)
        self.examples.set_tallying(entry.config.annotator_weights, self.labels.current.rules)
        if has_new_ttl:
            for id_, query in self.pending.items():
                book = self.repeats if id_ in self.repeats else self.queries
                book[id_] = self.pending[id_] = query._replace(expires=self._expiry(query.time))
        return Outcome.ACCEPTED

    def _expiry(self, asked_at: int) -> int | None:
        ttl = self.config.query_ttl
        return None if ttl is None else asked_at + round(1000 * ttl)

    def _ask(self, entry: Asked, offset: int) -> Outcome:
        id_ = entry.instance.id
        if self.erased.bars(id_) or entry.erasures != self.erased.times(id_):
            return Outcome.ERASED
        if entry.round != self.next_round(id_) or (self.knows(id_) and id_ not in self.wanted):
            return Outcome.SUPERSEDED
        if entry.revision not in self.labels.revisions:
            return Outcome.UNKNOWN_REVISION
        if not self.fits(entry.instance):
            return Outcome.WRONG_WIDTH
        if self.room(entry.progress, self.time) < 1:
            return Outcome.OVER_BUDGET
        self.width = self.width or entry.instance.width
        self._spend(entry)
        expires = self._expiry(self.time)
        self.half_judged.discard(id_)
        book = self.queries if self.wanted.pop(id_, None) is None else self.repeats
        book[id_] = self.pending[id_] = AcceptedQuery(entry, offset, self.time, expires)
        return Outcome.ACCEPTED

    def _spend(self, entry: Asked | Spent) -> None:
        self.deliveries.note(entry.progress, entry.topic_id)
        self.account.spend(self.deliveries.total, self.time)

    def _answer(self, entry: Answered) -> Outcome:
        if self.erased.bars(entry.id, entry.source.timestamp):
            return Outcome.ERASED
        known, example = self.instance_of(entry.id), self.examples.by_id.get(entry.id)
        instance = known if known and self.fits(known) else entry.instance or known
        if instance is None or instance.id != entry.id:
            return Outcome.UNKNOWN_ID
        earlier = example.heard.get(entry.annotator) if example else None
        if earlier and earlier.source >= entry.source:
            return Outcome.SUPERSEDED
        if entry.revision not in self.labels.revisions:
            return Outcome.UNKNOWN_REVISION
        if not self.fits(instance):
            return Outcome.WRONG_WIDTH
        brought = entry.instance or instance
        if not is_part_of(brought, instance):
            return Outcome.REUSED_ID
        judgement = self.labels.judgement(entry.present, entry.absent, entry.revision)
        if judgement is None:
            return Outcome.UNKNOWN_LABEL
        self.width = self.width or instance.width
        self._take_vote(entry, instance, judgement)
        return Outcome.ACCEPTED

    def _take_vote(self, entry: Answered, instance: Instance, judgement: Judgement) -> None:
        id_, repeated = entry.id, entry.id in self.repeats
        vote = Vote(
            entry.source, judgement, entry.overrules and bool(judgement.judged), entry.checks
        )
        # Declining to look again takes nothing back, unless that skip overrules.
        if repeated and not judgement.judged and not entry.overrules:
            earlier = self.examples.by_id[id_].votes.get(entry.annotator)
            vote = earlier._replace(source=entry.source) if earlier else vote
        if entry.unfinished:
            self._leave_open(id_)
        elif not entry.earlier_round:
            self.pending.pop(id_, None)
            self.half_judged.discard(id_)
        self.retracted += entry.retracted
        take = self.examples.hear_retracted if entry.retracted else self.examples.vote
        take(instance, entry.annotator, vote)
        is_first_whole = id_ in self.queries and not repeated and not entry.unfinished
        if self.config.second_opinions and is_first_whole:
            self._seek_second_opinion(self.examples.by_id[id_])

    def _leave_open(self, id_: str) -> None:
        """Undoing a skip opens its query again."""
        if query := self.repeats.get(id_) or self.queries.get(id_):
            self.half_judged.add(id_)
            if self.wanted.get(id_) == "second-opinion":
                del self.wanted[id_]
            if query.expires is None or self.time < query.expires:
                self.pending.setdefault(id_, query)

    def _seek_second_opinion(self, example: Example) -> None:
        id_ = example.instance.id
        opinions = sum(bool(vote.judgement.judged) for vote in example.heard.values())
        if opinions == 1 and crc32(id_.encode()) < self.config.second_opinions * 2**32:
            self.wanted.setdefault(id_, "second-opinion")
        elif self.wanted.get(id_) == "second-opinion":
            del self.wanted[id_]

    def _doubt(self, entry: Doubted) -> Outcome:
        if entry.id not in self.examples.by_id:
            return Outcome.UNKNOWN_ID
        repeat = self.repeats.get(entry.id)
        reviewed = repeat is not None and repeat.asked.reason == "review"
        if reviewed or entry.id in self.wanted or entry.id in self.pending:
            return Outcome.SUPERSEDED
        self.wanted[entry.id] = "review"
        if entry.for_others:
            self.for_others.add(entry.id)
        return Outcome.ACCEPTED

    def _probe(self, entry: Probed) -> Outcome:
        if not 0 <= entry.since < entry.version <= self.examples.version:
            return Outcome.NOT_DUE
        if self.probes and entry.since < self.probes[-1].version:
            return Outcome.SUPERSEDED
        self.probes.append(entry)
        return Outcome.ACCEPTED

    def _estimate(self, entry: Estimated) -> Outcome:
        is_stale = (entry.generation, entry.revision) != (self.generation, self.revision)
        if is_stale or (self.estimate and entry.recency <= self.estimate.recency):
            return Outcome.SUPERSEDED
        if not 0 <= entry.start < entry.version <= self.examples.version:
            return Outcome.NOT_DUE
        if len(entry.hits) != len(self.labels.current.names):
            return Outcome.UNKNOWN_LABEL
        self.estimate = entry
        return Outcome.ACCEPTED

    def _expire(self, entry: Expired) -> Outcome:
        query = self.pending.get(entry.id)
        if query is None:
            return Outcome.SUPERSEDED
        if not entry.early and (query.expires is None or self.time < query.expires):
            return Outcome.NOT_DUE
        del self.pending[entry.id]
        self.expired += 1
        return Outcome.ACCEPTED

    def _resize(self, entry: Resized) -> Outcome:
        if entry.width == self.width:
            return Outcome.SUPERSEDED
        self.width, self.probes = entry.width, []
        self.examples.set_width(entry.width)
        for id_ in [*self.pending, *self.wanted]:
            if (instance := self.instance_of(id_)) and not self.fits(instance):
                self.pending.pop(id_, None)
                self.wanted.pop(id_, None)
        return Outcome.ACCEPTED

    def _exclude(self, entry: Excluded) -> Outcome:
        if entry.generation != self.generation:
            return Outcome.SUPERSEDED
        if entry.row >= self.examples.version:
            return Outcome.NOT_DUE
        if entry.revision != self.revision or entry.row in self.examples.left_out:
            return Outcome.SUPERSEDED
        self.examples.set_excluded({**self.examples.excluded, entry.row: entry.cause})
        return Outcome.ACCEPTED

    def _erase(self, entry: Erased) -> Outcome:
        digests = frozenset(entry.digests)
        if all(map(self.erased.is_barred, digests)):
            return Outcome.SUPERSEDED
        if not entry.applied:
            known = self.queries.keys() | self.examples.by_id.keys()
            if ids := frozenset(id_ for id_ in known if id_digest(id_) in digests):
                self._rebuild(without(ids))
        self.generation += 1
        self.erased.bar(entry.digests, self.generation)
        return Outcome.ACCEPTED

    def _retract(self, entry: Retracted) -> Outcome:
        if not entry.applied:
            if not any(map(changed_by(entry), (each.entry for each in self.accepted))):
                return Outcome.SUPERSEDED
            self._rebuild(retracting(entry))
        self.generation += 1
        return Outcome.ACCEPTED

    def _rebuild(self, rewrite: Callable[[Entry], Entry | None]) -> None:
        """In place, as many hold this ledger. What they took from it earlier stays as it was."""
        fresh = Ledger()
        for offset, time, old in self.accepted:
            entry = rewrite(old)
            if isinstance(entry, Excluded):
                instance, verdict = self.examples.lesson(entry.row)
                row = fresh.examples.row_of(instance.id, verdict)
                entry = None if row is None else replace(entry, row=row)
            # Probes and estimates are of models that are now gone.
            if entry is not None and not isinstance(entry, Probed | Estimated):
                fresh.fold(offset, time, entry)
        fresh.offset, fresh.time = self.offset, self.time
        vars(self).update(vars(fresh))
