"""The task queue: sharing the open queries among annotators, and making answers of their steps.

It keeps only leases. All else is read from the view, so a restart changes nothing.
"""

import time
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from zlib import crc32

from askwise.service.core.instance import Json
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.queries import Query, Round
from askwise.service.core.state.votes import NOTHING, Judgement, completed
from askwise.service.errors import quoted
from askwise.service.messages import Answer
from askwise.service.oracles.web.cards import OTHER_CONTENT, card, instance_card, is_other, renames
from askwise.service.oracles.web.forms import AnswerForm, Held, LeaseForm
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key

DESK = "web"
_TAKEN = "was answered by someone else"


class Refused(Exception):
    """Sending the same again would not help."""


def stamp_of(ledger: Ledger) -> str:
    """It changes with the settings, and when anything is taken back."""
    return f"{ledger.revision}.{ledger.generation}"


def check_rules(ledger: Ledger, judgement: Judgement, confirmed: bool) -> None:
    if not confirmed and (broken := ledger.labels.current.rules.broken(*judgement)):
        raise Refused(f"breaks the rule {broken[0]}")


class Task:
    """One round of a query, as one annotator sees it."""

    def __init__(self, ledger: Ledger, round_: Round, annotator: str) -> None:
        id_, self._ledger, self._round = round_.asked.instance.id, ledger, round_
        query, example = ledger.queries.of(id_), ledger.examples.by_id.get(id_)
        votes, is_latest = example.votes if example else {}, round_ is query.rounds[-1]
        self.key, self._annotator = Key(id_, ledger.public_round(round_.asked)), annotator
        self._is_repeated, self._vote = query.repeat is not None, votes.get(annotator)
        self._consensus = example.consensus if example else NOTHING
        self.is_open = is_latest and query.is_unanswered
        self.has_replied = annotator in (query.steps if is_latest else votes)
        self.is_theirs = not is_latest or ledger.may_answer(id_, annotator)
        # Their answer for the instance, from whichever round or source, and its part in this round.
        self.standing = (self._vote.judgement if self._vote else NOTHING).only(
            ledger.labels.current.every
        )
        steps = ledger.steps(id_) if is_latest else {annotator: self.standing}
        self.own, self.others = steps.pop(annotator, NOTHING), NOTHING
        for step in steps.values():
            self.others = step.over(self.others)
        rulings = (vote.source.timestamp for vote in votes.values() if vote.overrules)
        self.corrected = max(rulings, default=0)

    @staticmethod
    def at(ledger: Ledger, key: Key, annotator: str) -> "Task | None":
        rounds = ledger.queries.of(key.id).rounds
        found = (each for each in rounds if ledger.public_round(each.asked) == key.round)
        return next((Task(ledger, each, annotator) for each in found), None)

    @property
    def stamp(self) -> str:
        """It changes with all that a page cannot know by itself."""
        news = [*map(sorted, self.others), self.corrected]
        return f"{stamp_of(self._ledger)}.{crc32(repr(news).encode())}"

    def lacks(self, label: str) -> bool:
        labels = self._ledger.labels.current
        settled = completed(self.own.over(self.others), labels.rules).judged
        return label in labels.by_name and labels.by_name[label] not in settled

    def card(self) -> Json:
        labels, expires = self._ledger.labels.current, self._round.expires
        is_settled = self.corrected and not self.is_open
        return card(self._round.asked, self._ledger) | {
            "expired": expires is not None and expires <= 1000 * time.time(),
            "judged": labels.judged(self.own.over(self.others)),
            "own": labels.judged(self.own),
            "corrected": self.corrected,
            "settled": labels.named(self._consensus.present) if is_settled else None,
            "stamp": self.stamp,
        }

    def renames(self, revision: int | None) -> dict[str, str]:
        return renames(self._ledger, self._revision(revision))

    def answer(self, said: AnswerForm, holds: bool) -> Answer | None:
        """None for a repeat, as when the page missed the confirmation. `holds` is of a lease."""
        if not (self.is_open or self.has_replied or holds):
            raise Refused(_TAKEN)
        if is_other(instance_card(self._round.asked.instance, self._ledger), said.digest):
            raise Refused(OTHER_CONTENT)
        if not self.is_theirs:
            raise Refused("needs another annotator")
        answer = self._skip(said) if said.skip else self._step(said, holds)
        if answer and not self.is_open and said.corrected not in (None, self.corrected):
            raise Refused("was corrected meanwhile, so it needs another look")
        if answer and said.first and self._replaces_own(said):
            raise Refused("was answered by you in another tab or sitting, and that answer stands")
        return answer

    def _replaces_own(self, said: AnswerForm) -> bool:
        if self.is_open:
            return isinstance(said.labels, dict) and self._judged(said).judged <= self.own.judged
        return self.has_replied

    def _step(self, said: AnswerForm, holds: bool) -> Answer | None:
        ledger, step, others = self._ledger, self._judged(said), self.others
        is_list, own = isinstance(said.labels, list), step.over(self.own)
        taken = (others.judged & step.judged) - self.own.judged
        if is_list and (self.is_open or holds):  # it may go over the labels that others began with
            taken &= frozenset() if holds else step.present ^ others.present
        if taken:
            raise Refused(_TAKEN)
        check_rules(ledger, own.over(others), said.confirmed)
        # An answer replaces the earlier one whole, so it repeats what still stands and fits.
        rules = ledger.labels.current.rules
        settled = completed(own, rules)
        contradicted = settled.judged & (settled.present ^ self.standing.present)
        whole = own.over(self.standing.without(contradicted))
        whole = own if rules.violated(*whole) else whole
        # A skip closes a query that is not whole, and undoing it opens the query again.
        unfinished = (self.is_open or self.has_replied) and not ledger.is_whole(own.over(others))
        return self._reply(whole, own, unfinished, is_list)

    def _skip(self, said: AnswerForm) -> Answer | None:
        """It closes the query. Only a skip after Undo takes anything back."""
        standing, own = self.standing, self.own
        if not (self.is_open or said.keep):
            takes_back, standing = bool(own.judged), NOTHING
        else:
            name = self.renames(said.revision or self._ledger.revision).get(said.withdraw or "")
            withdrawn = own.judged & {self._ledger.labels.current.by_name.get(name or "")}
            takes_back = bool(withdrawn)
            standing, own = standing.without(withdrawn), own.without(withdrawn)
        if standing.judged and (own.judged or takes_back or not self._is_repeated):
            return self._reply(standing, own)
        if not (self.is_open or takes_back):
            return None
        # Once it was asked again, a plain skip takes nothing back.
        withdraws = takes_back and self._is_repeated
        return answer_to(self.key, None, annotator=self._annotator, desk=DESK, overrules=withdraws)

    def _reply(
        self, whole: Judgement, own: Judgement, unfinished: bool = False, as_list: bool = False
    ) -> Answer | None:
        if (whole, own, unfinished) == (self.standing, self.own, self.is_open):
            return None
        labels = self._ledger.labels.current
        is_list = as_list and whole.judged == labels.every
        return answer_to(
            self.key,
            labels.named(whole.present) if is_list else labels.judged(whole),
            annotator=self._annotator,
            desk=DESK,
            open=unfinished,
            overrules=self._vote is not None and self._vote.overrules,
            labels_revision=self._ledger.revision,
            stepped=None if own.judged == whole.judged else labels.named(own.judged),
        )

    def _revision(self, revision: int | None) -> int:
        known = revision is not None and revision in self._ledger.labels.revisions
        return revision if revision and known else self._round.asked.revision

    def _judged(self, said: AnswerForm) -> Judgement:
        """What the form says of the labels that the stream has now."""
        history, given = self._ledger.labels, said.labels or ()
        shown = history.revisions[self._revision(said.revision or self._ledger.revision)]
        if unknown := set(given).difference(shown.names):
            raise Refused(f"has no label {quoted(min(unknown))}")
        named = frozenset(shown.by_name[name] for name in given)
        if named and named.isdisjoint(history.current.every):
            raise Refused(f"needs another look, as {quoted(min(given))} has just been retired")
        step = Judgement(named, shown.every)
        if isinstance(given, dict):
            step = Judgement(frozenset(shown.by_name[name] for name in given if given[name]), named)
        if not (step := step.only(history.current.every)).judged:
            raise Refused("needs another look, as its labels have just been retired")
        return step


class _Lease(NamedTuple):
    annotator: str
    page: str  # tells one annotator's pages apart
    until: float


class TaskQueue:
    def __init__(self, lease_seconds: float) -> None:
        self._seconds = lease_seconds
        self._leases: dict[Key, _Lease] = {}

    def counts(self, ledger: Ledger) -> dict[str, int]:
        tasks = dict(_for_people(ledger))
        return {
            "open": len(tasks),
            "leased": len(self._held().keys() & tasks.keys()),
            "half_judged": sum(query.is_half_judged for query in tasks.values()),
        }

    def lease(self, ledger: Ledger, form: LeaseForm) -> Json:
        name, tasks = form.annotator, dict(_for_people(ledger))
        others = {key: at for key, at in self._held().items() if at[:2] != (name, form.seat)}
        elsewhere, wanted = others.keys() & tasks.keys(), {held.key for held in form.keep}
        lost = {key for key in wanted if key in elsewhere or key not in tasks}
        untaken = {key: query for key, query in tasks.items() if key not in elsewhere}
        fresh = list(islice(_free(ledger, untaken, form, wanted), form.count))
        own = _Lease(name, form.seat, time.monotonic() + self._seconds)
        self._leases = others | dict.fromkeys([*(wanted - lost), *(t.key for t in fresh)], own)
        half_judged = [query for query in tasks.values() if query.is_half_judged]
        begun = sum(bool(query.steps.get(name)) for query in half_judged)
        news: Json = {
            "erased": [key._asdict() for key in wanted if is_erased(ledger, key)],
            "stamp": stamp_of(ledger),
            "changed": [each for held in form.keep if (each := _changed_card(ledger, held, name))],
            "skipped": ledger.queries.replies[name, False],
            "half_judged": len(half_judged),
        }
        if form.count and not fresh:  # why a page that wants queries gets none
            news["label_gone"] = form.label not in (None, *ledger.config.labels)
            news["for_others"] = sum(not ledger.may_answer(key.id, name) for key in untaken)
        return {
            "queries": [task.card() for task in fresh],
            "lost": [key._asdict() for key in lost],
            "open": len(tasks),
            "elsewhere": len(elsewhere),
            "answered": ledger.queries.replies[name, True] - begun,
            **{name: value for name, value in news.items() if value},
        }

    def answer(self, ledger: Ledger, said: AnswerForm, annotator: str) -> Answer | None:
        if is_erased(ledger, said.key):
            raise Refused("was erased")
        if (task := Task.at(ledger, said.key, annotator)) is None:
            raise Refused("is not a query of this stream")
        lease = self._held().get(said.key)
        return task.answer(said, holds=lease is not None and lease.annotator == annotator)

    def _held(self) -> dict[Key, _Lease]:
        now = time.monotonic()
        return {key: lease for key, lease in self._leases.items() if lease.until > now}


def is_erased(ledger: Ledger, key: Key) -> bool:
    return 0 < key.round <= ledger.erased.past_rounds(key.id)


def _for_people(ledger: Ledger) -> Iterator[tuple[Key, Query]]:
    """An expired query is paid for, and its answer is still learned, so it only goes last."""
    for id_, query in ledger.queries.unanswered():
        if not ledger.awaits_first_annotator(query):
            yield Key(id_, ledger.public_round(query.rounds[-1].asked)), query


def _free(
    ledger: Ledger, queries: dict[Key, Query], form: LeaseForm, held: set[Key]
) -> Iterator[Task]:
    tasks = (
        Task(ledger, q.rounds[-1], form.annotator) for k, q in queries.items() if k not in held
    )
    return (t for t in tasks if t.is_theirs and (form.label is None or t.lacks(form.label)))


def _changed_card(ledger: Ledger, held: Held, annotator: str) -> Json | None:
    task = Task.at(ledger, held.key, annotator)
    if task is None or held.stamp in (None, task.stamp):
        return None
    return task.card() | {"renames": task.renames(held.revision)}
