"""Answering each query once, across repeats, restarts and outages."""

import time
from collections.abc import Iterable, Mapping, Sequence
from urllib.parse import quote

from askwise.service.errors import InputError
from askwise.service.oracles.erasure_watch import ErasureWatch
from askwise.service.oracles.history import History, Said
from askwise.service.oracles.open_queries import OpenQueries, Place
from askwise.service.serialization.read_queries import (
    Key,
    QueryFields,
    key_of,
    may_answer,
    read_query,
)
from askwise.service.serialization.write_replies import Reply, Verdict, answer_fields, answer_record
from askwise.service.settings import Topics
from askwise.service.transports.base import Record, Transport

MAX_ANNOTATOR_LENGTH = 100


class Session:
    """Gives an oracle each query once. Answers may come back in any order, and much later.

    `name` is the annotator's, unless the session is `shared`: then each reply names its own, a
    query is done once any of them has answered it, and the caller applies `may_answer`.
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
        self._history = History(transport, topics.labels, "desk" if shared else "annotator", name)
        self._history_is_stale = True
        writes = [topics.labels, topics.dead_letters] if writes_letters else [topics.labels]
        self.queries = OpenQueries(transport, topics, self.group, writes)
        self.erasures = ErasureWatch(transport, topics.journal)
        self._outbox: list[Reply] = []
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

    def publish(self, replies: Iterable[Reply] = ()) -> None:
        """Publish these, and any that an outage held back; then commit what is settled.

        A reply to a query that is done is dropped, unless it says `again`.
        """
        self.hold(replies)
        self._outbox = [each for each in self._outbox if not self.erasures.is_erased(each.key)]
        if self._outbox:
            for reply in self._outbox:
                if reply.again and reply.leave_open:
                    self.queries.reopen(reply.key)
            self.catch_up()
            self._send()
        self.queries.commit()

    def drop_erased(self) -> None:
        """The queries of erased instances are no longer open, and get no reply."""
        if self.erasures.follow():
            for key in list(filter(self.erasures.is_erased, self.queries.places)):
                self.queries.settle(key, may_reopen=False)

    def hold(self, replies: Iterable[Reply]) -> None:
        """Keep these for the next `publish`. It never raises."""
        self._outbox.extend(replies)

    def place(self, key: Key) -> Place | None:
        """Where the query stands in its topic; None unless it is open here."""
        return self.queries.places.get(key)

    def so_far(self, key: Key) -> Mapping[str, Verdict]:
        """Each annotator's latest reply that left this query open, in this run or an earlier."""
        return self._history.so_far.get(key, {})

    def said_by(self, annotator: str) -> Mapping[Key, Verdict]:
        """In a shared session, the annotator's latest reply to each query, open or done."""
        return self._history.said.get(annotator, {})

    def said_of(self, id_: str) -> Mapping[str, Sequence[Said]]:
        """In a shared session, each annotator's replies for the id in any round, oldest first."""
        return self._history.by_id.get(id_, {})

    def annotators(self) -> Iterable[str]:
        """In a shared session, all who have replied."""
        return self._history.said.keys()

    def pass_over(self, keys: Iterable[Key]) -> None:
        """Counts these as done, unless this session has left one open. Call it before `collect`."""
        self._history.done.update(keys)

    def is_done(self, key: Key) -> bool:
        return key in self._history.done

    def is_idle(self) -> bool:
        return not self._outbox and self.queries.is_empty()

    def close(self) -> None:
        self.erasures.close()
        self.queries.close()

    def catch_up(self) -> None:
        """Read what an earlier owner of these queries has answered."""
        if self._history_is_stale:
            self._history.catch_up()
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
        is_answered = any(each.key == key and not each.leave_open for each in self._outbox)
        return None if is_answered else query

    def _send(self) -> None:
        answers, done = [], dict[Key, bool]()
        for reply in self._outbox:
            if reply.again or not done.setdefault(reply.key, self._is_done(reply)):
                answers.append(answer_fields(reply, self._name, self._shared))
                done[reply.key] = not reply.leave_open
        self._history_is_stale = True  # a publish that fails may still get some through
        records = [answer_record(self._topics.labels, each) for each in answers]
        offsets = self._transport.publish(records) if records else []
        self._history_is_stale = False
        for answer, offset in zip(answers, offsets, strict=True):
            self._history.note(answer, offset, round(1000 * time.time()))
        for key, reply in {reply.key: reply for reply in self._outbox}.items():
            if done[key] and self.queries.settle(key, may_reopen=self._shared):
                self.skipped += reply.verdict is None
                self.answered += reply.verdict is not None
        self._outbox.clear()

    def _is_done(self, reply: Reply) -> bool:
        """Giving up on a query is undone by an answer, or by giving up on a later sending."""
        if (failed_at := self._history.failed_at.get(reply.key)) is not None:
            return reply.failed_at is not None and reply.failed_at <= failed_at
        return reply.key in self._history.done
