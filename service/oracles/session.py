"""Answering each query once, across repeats, restarts and outages."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote

from askwise.service.core.state.answers import Annotation
from askwise.service.errors import InputError
from askwise.service.messages import Answer
from askwise.service.oracles.erasure_watch import ErasureWatch
from askwise.service.oracles.history import History, LabelsReader
from askwise.service.oracles.open_queries import OpenQueries, Place
from askwise.service.serialization.answers import answer_record, key_answered
from askwise.service.serialization.queries import (
    Key,
    QueryFields,
    key_of,
    may_answer,
    read_query,
)
from askwise.service.settings import Topics
from askwise.service.transports.base import Record, Transport

MAX_ANNOTATOR_LENGTH = 100


class Session:
    """Gives an oracle each query once. Answers may come back in any order, and much later.

    `name` is the annotator's, unless the session is `shared`: then each answer names its own and
    may correct an earlier one, a query is done once any of them has answered it, and the caller
    applies `may_answer`.
    It uses the queries and labels topics, the journal's erasures if it may read them, and the
    dead letters if it `writes_letters`.

    An offset is committed only when its query, and all before it, have acknowledged answers.
    Any call may raise BrokerUnavailable; nothing is lost, and a later call carries on.
    One thread at a time may use it.
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        name: str,
        *,
        shared: bool = False,
        writes_letters: bool = False,
    ) -> None:
        if not name.strip() or len(name) > MAX_ANNOTATOR_LENGTH:
            raise InputError(f"--annotator needs 1 to {MAX_ANNOTATOR_LENGTH} characters")
        self.group = topics.group(f"{'desk' if shared else 'oracle'}.{quote(name, safe='')}")
        self._transport = transport
        self._topics = topics
        self._name, self._shared = name, shared
        self._history = History()
        self._labels = LabelsReader(transport, topics.labels)
        self._history_is_stale = True
        writes = [topics.labels, topics.dead_letters] if writes_letters else [topics.labels]
        self.queries = OpenQueries(transport, topics, self.group, writes)
        self.erasures = ErasureWatch(transport, topics.journal)
        self._outbox: list[Answer] = []
        self.answered = 0
        self.skipped = 0

    @property
    def unsent(self) -> int:
        """Replies that are held, and that the broker has yet to acknowledge."""
        return len(self._outbox)

    def collect(self, timeout: float) -> list[QueryFields]:
        """New queries. Call it often, even when busy, to keep this oracle's place in its group.

        A query whose partition is taken away is no longer open here. If the partition comes
        back, the query is given out again, so keep queries by `key_of`.
        """
        self.queries.subscribe()  # which makes the topics
        self.catch_up()
        self.drop_erased()
        delivery = self.queries.poll(timeout)
        if delivery.assigned:  # the last owner may have answered more than it committed
            self._history_is_stale = True
        return [query for record in delivery.records if (query := self._admit(record))]

    def publish(self, replies: Iterable[Answer] = ()) -> None:
        """Publish these, and any that an outage held back; then commit what is settled.

        An answer to a query that is done is dropped, unless the session is shared.
        """
        self.hold(replies)
        self._outbox = [a for a in self._outbox if not self.erasures.is_erased(key_answered(a))]
        if self._outbox:
            for reply in self._outbox:
                if reply.open:
                    self.queries.reopen(key_answered(reply))
            self.catch_up()
            self._send()
        self.queries.commit()

    def drop_erased(self) -> None:
        """The queries of erased instances are no longer open, and get no reply."""
        if self.erasures.follow():
            for key in list(filter(self.erasures.is_erased, self.queries.places)):
                self.queries.settle(key, may_reopen=False)

    def hold(self, replies: Iterable[Answer]) -> None:
        """Keep these for the next `publish`. It never raises."""
        self._outbox.extend(replies)

    def place(self, key: Key) -> Place | None:
        """Where the query stands in its topic; None unless it is open here."""
        return self.queries.places.get(key)

    def said_by(self, annotator: str) -> Mapping[Key, Annotation]:
        """In a shared session, the annotator's latest reply to each query, open or done."""
        return self._history.said.get(annotator, {})

    def annotators(self) -> Iterable[str]:
        """In a shared session, all who have replied."""
        return self._history.said.keys()

    def pass_over(self, keys: Iterable[Key]) -> None:
        """Counts these as done, unless this session has left one open. Call it before `collect`."""
        self._history.done.update(keys)

    def is_idle(self) -> bool:
        return not self._outbox and self.queries.is_empty()

    def close(self) -> None:
        self.erasures.close()
        self.queries.close()

    def catch_up(self) -> None:
        """Read what an earlier owner of these queries has answered."""
        if self._history_is_stale:
            for answer in self._labels.read_on():
                if self._name == (answer.desk if self._shared else answer.annotator):
                    self._history.note(answer)
            self._history_is_stale = False

    def _admit(self, record: Record) -> QueryFields | None:
        query = read_query(record)
        if query is None or not (self._shared or may_answer(query, self._name)):
            return None
        key, history = key_of(query), self._history
        if key in self.queries.places or self.erasures.is_erased(key):
            return None
        if query.get("resent") and record.offset > history.failed_at.get(key, record.offset):
            history.done.discard(key)
        if key in history.done:
            return None
        self.queries.places[key] = Place(record.partition, record.offset)
        is_answered = any(key_answered(each) == key and not each.open for each in self._outbox)
        return None if is_answered else query

    def _send(self) -> None:
        answers, done = [], dict[Key, bool]()
        signature = {"desk" if self._shared else "annotator": self._name}
        for answer in self._outbox:
            key = key_answered(answer)
            if self._shared or not done.setdefault(key, self._is_done(answer)):
                answers.append(answer.model_copy(update=signature))
                done[key] = not answer.open
        self._history_is_stale = True  # a publish that fails may still get some through
        if answers:
            self._transport.publish([answer_record(self._topics.labels, a) for a in answers])
        self._history_is_stale = False
        for answer in answers:
            self._history.note(answer)
        for key, answer in {key_answered(answer): answer for answer in self._outbox}.items():
            if done[key] and self.queries.settle(key, may_reopen=self._shared):
                self.skipped += bool(answer.skip)
                self.answered += not answer.skip
        self._outbox.clear()

    def _is_done(self, answer: Answer) -> bool:
        """Giving up on a query is undone by an answer, or by giving up on a later sending."""
        key = key_answered(answer)
        if (failed_at := self._history.failed_at.get(key)) is not None:
            return answer.failed_at is not None and answer.failed_at <= failed_at
        return key in self._history.done
