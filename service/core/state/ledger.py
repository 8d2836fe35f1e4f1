"""A stream's state, as a fold over its journal.

Theory of operation. Workers share nothing but the journal, a list of entries in one order. An
entry is only a proposal. `Ledger.fold` judges it against the state so far, and either accepts and
applies it, or ignores it. It reads no clock and no chance, so whoever folds the same journal
accepts the same entries: two workers that both propose the budget's last query agree on whose
counts, with no lock and no leader. A proposer learns the verdict by folding up to its own entry.

`queries.py` has the states that an id's query moves through, and `replies.py` moves it on an
answer. An answer is taken in any of them, and for an unknown id if it brings its instance. Whenever
the votes on an instance come to a new consensus, that is appended to the log of answers in
`examples`. The model is a function of that log, and the log's length is the model's version.

To take something back, `refolding.py` rewrites `accepted` and folds it afresh. An erased instance
leaves only the cost of its queries there, and a retracted answer is marked. `generation` then
rises, which tells whoever holds a model or a row of the old log to start again.

`fold` is the only method that changes a ledger. Ignored entries change nothing but its time and
offset, so folding `accepted` again gives the same ledger, which is how files restore one.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from askwise.service.core.instance import Instance, is_part_of
from askwise.service.core.state.budget import Account
from askwise.service.core.state.config import MODEL_SETTINGS, StreamConfig
from askwise.service.core.state.deliveries import Deliveries
from askwise.service.core.state.drift import Change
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
    Frozen,
    Overdue,
    Probed,
    Progress,
    Readmitted,
    Resized,
    Retracted,
    Settled,
    Spent,
    Targeted,
    Thawed,
    Unreadable,
)
from askwise.service.core.state.examples import Example, Examples
from askwise.service.core.state.forgetting import Forgetting
from askwise.service.core.state.labels import LabelHistory
from askwise.service.core.state.plan import Freeze, Plan
from askwise.service.core.state.queries import Event, Queries, Query, Round, State
from askwise.service.core.state.refolding import erase, may_put_off_purge, purge, retract
from askwise.service.core.state.replies import (
    check_in_force,
    close_whole,
    route_earlier_answers,
    take_reply,
)
from askwise.service.core.state.results import Results
from askwise.service.core.state.taking_back import Erasures, id_digest
from askwise.service.core.state.tally import Tally, merged
from askwise.service.core.state.votes import Judgement, Vote, completed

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
        self.queries = Queries()
        self.expired = 0
        self._can_expire = False  # or else no round needs to look through the pending queries
        self.erased = Erasures()
        self.erased_queries = 0
        self.retracted = 0  # answers
        self.generation = 0  # how often something was taken back, or put back
        self.examples = Examples()
        self.results = Results()
        self.probes: list[Probed] = []  # of the present labels and model, oldest first
        self.estimate: Estimated | None = None  # the latest
        self.plan = Plan()
        self.tally = Tally()
        self.accepted: list[Accepted] = []  # folding these again gives this ledger
        self.forgetting = Forgetting(self.examples, self.labels)
        self.is_replaying = False
        self.unpurged: dict[int, frozenset[str]] = {}  # erased ids, by their place in `accepted`

    @property
    def progress(self) -> dict[int, Progress]:
        return self.deliveries.progress

    @property
    def progress_topic_ids(self) -> dict[int, str]:
        return self.deliveries.topic_ids

    @property
    def pending(self) -> dict[str, Round]:
        return self.queries.pending

    def knows(self, id_: str) -> bool:
        return id_ in self.queries.first or id_ in self.examples.by_id

    def rules_out(self, id_: str) -> bool:
        """Whether the id can have no first query."""
        if id_ in self.queries.first or self.erased.bars(id_):
            return True
        if (example := self.examples.by_id.get(id_)) is None:  # as for nearly every candidate
            return False
        query = self.queries.of(id_)
        return bool(example.is_answered or query.rounds or query.again)

    def instance_of(self, id_: str) -> Instance | None:
        first, example = self.queries.first.get(id_), self.examples.by_id.get(id_)
        return example.instance if example else first.asked.instance if first else None

    def first_query(self, id_: str) -> Asked | None:
        return first.asked if (first := self.queries.first.get(id_)) else None

    def fits(self, instance: Instance) -> bool:
        return self.width is None or instance.width in (None, self.width)

    def public_round(self, asked: Asked) -> int:
        """As oracles know it."""
        return asked.round + self.erased.past_rounds(asked.instance.id)

    def awaits_first_annotator(self, query: Query) -> bool:
        """Whether an unanswered query is not yet for people."""
        return bool(self.config.web_after) and not (query.check or query.steps or query.repeat)

    def by_people(self, example: Example) -> Judgement:
        """The consensus, without an annotator who answers first."""
        first = self.config.web_after
        return (self.examples.without(example, {first}) if first else example).consensus

    def may_answer(self, id_: str, annotator: str | None) -> bool:
        """Of the latest round. A second opinion is not for one who has joined the first since."""
        query, example = self.queries.of(id_), self.examples.by_id.get(id_)
        if query.state is State.REFERRED and query.check and annotator == query.check.annotator:
            return False
        if (repeat := query.repeat) is None:
            return True
        vote = example.votes.get(annotator) if example else None
        has_joined = vote is not None and vote.judgement.judged and annotator not in query.steps
        is_second = repeat.asked.reason == "second-opinion"
        return annotator not in repeat.asked.not_for and not (is_second and has_joined)

    def steps(self, id_: str) -> dict[str | None, Judgement]:
        """What each annotator has judged for the latest round, as far as it still stands."""
        example, every = self.examples.by_id.get(id_), self.labels.current.every
        return {
            annotator: example.votes[annotator].judgement.only(judged & every)
            for annotator, judged in self.queries.of(id_).steps.items()
            if example and annotator in example.votes
        }

    def is_whole(self, judgement: Judgement) -> bool:
        """Every label is judged, or follows from the rules."""
        labels = self.labels.current
        return labels.every <= completed(judgement, labels.rules).judged

    def ahead(self) -> "Ledger":
        """A copy that may fold answers, and nothing else. It is stale once this one has moved on.

        Its drifts stay those of this one.
        """
        twin = copy(self)
        twin.queries, twin.examples = self.queries.copy(), self.examples.copy()
        twin.accepted, twin.results = self.accepted.copy(), Results()
        twin.tally = copy(self.tally)
        twin.results.waiting = self.results.waiting  # only read, as its results are off
        return twin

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

    def freeze_now(self) -> Freeze:
        plan, learned = self.plan, range(self.training_start(), self.examples.version)
        known, labels = len(self.examples.by_id), self.labels.current.every
        return Freeze(plan.checks + 1, plan.goals, learned, known, self.account.spent, labels)

    def seen(self, progress: Mapping[int, Progress]) -> int:
        """The instances delivered, given news of some partitions. No count ever falls."""
        return self.deliveries.seen(progress)

    def room(self, progress: Mapping[int, Progress], now: int, freed: int = 0) -> int:
        """How many more queries would be accepted, once so many slots are `freed`."""
        free_slots = max(0, self.config.most_open - self.queries.untouched) + freed
        return min(free_slots, self.account.room(self.seen(progress), now))

    def accepted_since(self, offset: int) -> list[Accepted]:
        return self.accepted[bisect_left(self.accepted, offset, key=lambda each: each.offset) :]

    def overdue(self, now: int) -> list[str]:
        rounds = self.pending.items() if self._can_expire else ()
        late = (id_ for id_, each in rounds if each.expires is not None and each.expires <= now)
        return [id_ for id_ in late if self.queries.of(id_).state is not State.REFERRED]

    @contextmanager
    def replaying(self) -> Iterator[None]:
        """For folding many entries. Meanwhile the outcomes and the log of answers may be untrue.

        Whether an entry counts depends on an erased instance only by its query, its votes and its
        width. So those go at once, and the rest waits for one pass over `accepted`.
        """
        self.is_replaying, self.erased.digest = True, cache(id_digest)
        try:
            yield
        finally:
            purge(self)
            self.is_replaying, self.erased.digest = False, id_digest

    def fold(self, offset: int, timestamp: int, entry: Entry | Unreadable) -> Outcome:
        if self.unpurged and isinstance(entry, Excluded | Retracted):
            purge(self)
        # The broker's clock can step back, as when another broker takes over the partition.
        self.time = max(self.time, timestamp)
        self.offset = offset + 1
        match entry:
            case Asked():
                outcome = self._ask(entry, offset)
            case Answered():
                outcome = self._answer(entry)
            case Configured():
                outcome = self._configure(entry)
            case Overdue() | Probed() | Estimated() if self.unpurged:
                outcome = Outcome.ACCEPTED  # the purge judges them
            case Expired():
                outcome = self._expire(entry)
            case Overdue():
                is_due = self.results.overdue(self.time, self.config.result_wait)
                outcome = Outcome.ACCEPTED if is_due else Outcome.NOT_DUE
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
            case Erased() | Retracted():
                took = erase(self, entry) if isinstance(entry, Erased) else retract(self, entry)
                outcome = Outcome.ACCEPTED if took else Outcome.SUPERSEDED
                entry = replace(entry, applied=True)
            case Readmitted():
                freed = self.erased.readmit(entry.digests, self.time, offset)
                outcome = Outcome.ACCEPTED if freed else Outcome.SUPERSEDED
            case Spent():
                self._spend(entry)
                self.erased_queries += 1
                outcome = Outcome.ACCEPTED
            case Targeted() | Frozen() | Thawed():
                self.plan, outcome = self.plan.after(entry, self.freeze_now()), Outcome.ACCEPTED
            case Settled():
                outcome = Outcome.ACCEPTED if self.tally.settle(entry) else Outcome.SUPERSEDED
                if outcome is Outcome.ACCEPTED:
                    self.deliveries.note(entry.progress, entry.topic_id)
                    if self.accepted and (both := merged(self.accepted[-1].entry, entry)):
                        entry, _ = both, self.accepted.pop()
            case Unreadable():
                return Outcome.UNREADABLE
        if outcome is Outcome.ACCEPTED:
            self.accepted.append(Accepted(offset, self.time, entry))
            if not self.unpurged:
                self.forgetting.catch_up(self.first_query)
                self.results.follow(entry, self)
                self.tally.follow(entry, self.time)
            elif not may_put_off_purge(self):
                purge(self)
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
        before, self.revision, self.config = self.config, entry.revision, entry.config
        self._can_expire |= entry.config.query_ttl is not None
        self.labels.add(entry.revision, entry.config, entry.renames)
        self.plan = self.plan.with_labels(self.labels.current.every)
        self.forgetting.configure(entry.revision, entry.config)
        self.account.set_limits(entry.config.budget, credit_cap=entry.config.most_open)
        if entry.config.agreement != before.agreement:
            self.tally.begin(self.offset)
        self.examples.set_tallying(entry.config.annotator_weights, self.labels.current.rules)
        if entry.config.query_ttl != before.query_ttl:
            for id_, latest in list(self.pending.items()):
                query, expires = self.queries.of(id_), self._expiry(latest.time)
                rounds = (*query.rounds[:-1], latest._replace(expires=expires))
                self.queries.put(id_, query._replace(rounds=rounds))
        close_whole(self)
        if entry.config.web_after and entry.config.web_after != before.web_after:
            route_earlier_answers(self, entry.config.web_after)
        return Outcome.ACCEPTED

    def _expiry(self, asked_at: int) -> int | None:
        ttl = self.config.query_ttl
        return None if ttl is None else asked_at + round(1000 * ttl)

    def _ask(self, entry: Asked, offset: int) -> Outcome:
        id_ = entry.instance.id
        if (times := self.erased.times(id_)) != entry.erasures or (times and self.erased.bars(id_)):
            return Outcome.ERASED
        query = self.queries.of(id_)
        if query.rounds or query.again:
            is_due = bool(query.again) and entry.round == query.next_repeat
        else:
            is_due = entry.round == 1 and (entry.withdrawn or id_ not in self.examples.by_id)
        if not is_due or self.tally.is_overtaken(entry):
            return Outcome.SUPERSEDED
        if entry.revision not in self.labels.revisions:
            return Outcome.UNKNOWN_REVISION
        if not self.fits(entry.instance):
            return Outcome.WRONG_WIDTH
        if self.room(entry.progress, self.time) < 1:
            return Outcome.OVER_BUDGET
        self.width = self.width or entry.instance.width
        self._spend(entry)
        self.queries.put(id_, query.asked(Round(entry, offset, self.time, self._expiry(self.time))))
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
        id_, annotator, query = entry.id, entry.annotator, self.queries.of(entry.id)
        check = (query.check or check_in_force(self)) if query.rounds else None
        checks = entry.checks or (check if check and check.annotator != annotator else None)
        overrules = entry.overrules and bool(judgement.judged)
        vote = Vote(entry.source, judgement, overrules, checks, entry.at_desk)
        # Declining to look again takes nothing back, unless that skip overrules.
        if not judgement.judged and not entry.overrules and query.repeat:
            earlier = self.examples.by_id[id_].votes.get(annotator)
            vote = earlier._replace(source=entry.source) if earlier else vote
        self.retracted += entry.retracted
        take = self.examples.hear_retracted if entry.retracted else self.examples.vote
        take(instance, annotator, vote)
        if query.rounds and not entry.earlier_round:
            take_reply(self, entry, judgement)

    def _doubt(self, entry: Doubted) -> Outcome:
        if entry.id not in self.examples.by_id:
            return Outcome.UNKNOWN_ID
        query = self.queries.of(entry.id)
        reviewed = query.repeat is not None and query.repeat.asked.reason == "review"
        if reviewed or query.again or entry.id in self.pending:
            return Outcome.SUPERSEDED
        self.queries.put(entry.id, query._replace(again="review", for_others=entry.for_others))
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
        query = self.queries.of(entry.id)
        if (expired := query.after(Event.EXPIRE)).state is query.state:
            return Outcome.SUPERSEDED
        expires = query.rounds[-1].expires
        if not entry.early and (expires is None or self.time < expires):
            return Outcome.NOT_DUE
        self.queries.put(entry.id, expired)
        self.expired += 1
        return Outcome.ACCEPTED

    def _resize(self, entry: Resized) -> Outcome:
        if entry.width == self.width:
            return Outcome.SUPERSEDED
        self.width, self.probes = entry.width, []
        self.examples.set_width(entry.width)
        for id_ in [*self.pending, *self.queries.expired, *self.queries.wanted]:
            if (instance := self.instance_of(id_)) and not self.fits(instance):
                self.queries.put(id_, self.queries.of(id_).after(Event.CLOSE)._replace(again=None))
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
