"""Taking queries from the session to the function, and its results back."""

import logging
from collections import Counter
from threading import Event, Timer

from askwise.service.messages import Answer
from askwise.service.oracles.call.caller import Caller, Function, Service
from askwise.service.oracles.call.metrics import CallMetrics
from askwise.service.oracles.call.others import OthersAnswers
from askwise.service.oracles.call.schedule import GivenUp, Schedule
from askwise.service.oracles.loop import SessionOracle, run_oracle
from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key, QueryFields, key_of
from askwise.service.settings import Topics
from askwise.service.settings.settings import CallSettings
from askwise.service.transports.base import BrokerUnavailable, Transport

logger = logging.getLogger(__name__)

_BUSY_POLL_SECONDS = 0.05


class CallOracle(SessionOracle):
    """Answers queries by calling a function. `run_oracle` drives it.

    No call starts while a result is unpublished, which bounds what a crash can cost.

    Args:
        transport: The broker, from `connect`.
        topics: The stream's topics.
        function: Plain or async. It takes the query as a dict, and returns a list of label
            names, a dict of the labels that it judged, or None to skip.
        settings: `Settings.call`: the annotator's name, concurrency, rate, timeout and retries.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import Outgoing, connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> transport.ensure_topics(topics.specs())
    >>> query = b'{"id": "a", "label_set": ["billing", "bug"]}'
    >>> _ = transport.publish([Outgoing(topics.queries, query)])
    >>> with CallOracle(transport, topics, lambda query: {"bug": True}, settings.call) as oracle:
    ...     run_oracle(oracle, Event(), idle_exit=0)
    ...     oracle.finish()
    >>> oracle.answered, oracle.failed
    (1, 0)
    >>> transport.close()
    >>> folder.cleanup()
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        function: Function | Service,
        settings: CallSettings,
    ) -> None:
        self._transport, self._topics = transport, topics
        self._annotator = settings.annotator
        self._session = Session(transport, topics, settings.annotator, writes_letters=True)
        self._caller = Caller(function)
        self.metrics = CallMetrics()
        self.metrics.unsent.set_function(self._unsent)
        if isinstance(function, Service):
            function.show_in(self.metrics.registry)
        self._schedule = Schedule(self._caller, settings, self.metrics)
        self._given_up: dict[Key, GivenUp] = {}
        self._counted = Counter[str]()
        self._finishing = False
        self._others = (
            OthersAnswers(transport, topics.labels, settings.annotator)
            if settings.skip_answered
            else None
        )
        self.failed = 0
        self.passed_over = 0  # since others had answered them

    @property
    def may_have_hung(self) -> bool:
        return self._schedule.has_timed_out or bool(self._schedule.calls)

    def step(self, timeout: float = 0.0) -> int:
        """Wait up to `timeout` for something to do. Returns how many queries were settled."""
        try:
            self._publish_results()
            self._take_queries(timeout)
        except BrokerUnavailable:
            if not self._finishing or self._unsent() or self._schedule.calls:
                raise
        if self._schedule.halt and not self._finishing:
            raise self._schedule.halt
        return self._count()

    def is_idle(self) -> bool:
        if self._schedule.calls or self._unsent():
            return False
        return self._finishing or self._session.is_idle()

    def finish(self, patience: float | None = None) -> None:
        """Start no more calls, and publish what those under way return, through any outage.

        After `patience` seconds it returns anyway. Unless `is_idle`, call it again then.
        """
        self._finishing = True
        self._gather()
        if not self.is_idle():
            logger.info(
                "Stopping once %d calls have ended and %d replies are published; "
                "a third signal abandons them",
                len(self._schedule.calls),
                self._unsent(),
            )
            late = Event()
            if patience is not None:
                Timer(patience, late.set).start()
            run_oracle(self, late, idle_exit=0)

    def close(self) -> None:
        self._caller.close()
        self._session.close()

    def _unsent(self) -> int:
        return self._session.unsent + len(self._given_up)

    def _gather(self) -> None:
        for result in self._schedule.results():
            if isinstance(result, Answer):
                self._session.hold([result])
            else:
                self._given_up[key_of(result.query)] = result

    def _publish_results(self) -> None:
        self._gather()
        self._session.publish()
        for key, given_up in list(self._given_up.items()):
            # The letter goes first: after a crash between the two, the query is tried again.
            if place := self._session.place(key):
                room = self._transport.max_record_bytes(self._topics.dead_letters)
                letter = given_up.letter(self._annotator, self._topics, place, room)
                self._transport.publish([letter])
                self._session.hold([answer_to(key, None, failed_at=place.offset)])
                self.failed += 1
            del self._given_up[key]
            self._session.publish()

    def _take_queries(self, timeout: float) -> None:
        schedule = self._schedule
        self._start_due()
        if not self._finishing:
            timeout = min(timeout, schedule.seconds_to_next())
        if schedule.calls:
            schedule.wait_for_a_call(min(timeout, _BUSY_POLL_SECONDS))
            self._publish_results()
            timeout = 0.0
        for query in self._session.collect(0.0 if self._finishing else timeout):
            schedule.add(query)

    def _start_due(self) -> None:
        if not self._finishing:
            self._session.drop_erased()
            self._schedule.start_due(self._is_wanted)

    def _is_wanted(self, query: QueryFields) -> bool:
        key = key_of(query)
        if self._others and self._session.place(key) and self._others.have_judged(query):
            self.passed_over += self._session.queries.settle(key, may_reopen=False)
        return self._session.place(key) is not None

    def _count(self) -> int:
        now = Counter(
            answer=self.answered, skip=self.skipped - self.failed, dead_letter=self.failed
        )
        new = now - self._counted
        self._counted += new
        for kind, count in new.items():
            self.metrics.replies.labels(kind).inc(count)
        return new.total()
