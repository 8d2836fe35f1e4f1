"""A sitting's queries, answered by a function under the rules of `askwise oracle call`."""

import math
import time
from collections import deque

from pydantic_core import from_json

from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.queries import State
from askwise.service.labelling.sitting import Sitting
from askwise.service.oracles.call.caller import Caller, Function, Service
from askwise.service.oracles.call.failures import Halt
from askwise.service.oracles.call.metrics import CallMetrics
from askwise.service.oracles.call.schedule import GivenUp, Schedule
from askwise.service.serialization.answers import annotation_of, key_answered
from askwise.service.serialization.queries import Key, key_of, read_query
from askwise.service.timer import Timer
from askwise.service.transports.reading import scan

_WAIT_SECONDS = 0.05
_MOMENT_SECONDS = 0.25  # a few times what learning and choosing take


class Answering:
    """Each result is in the journal before another call starts, which bounds what a kill costs."""

    def __init__(self, sitting: Sitting, function: Function | Service) -> None:
        self._sitting, self._ledger = sitting, sitting.ledger
        self._annotator = sitting.settings.call.annotator
        self._caller = Caller(function)
        self._schedule = Schedule(self._caller, sitting.settings.call, CallMetrics())
        self._offered: set[Key] = set()
        self._resent: set[Key] = set()
        self._waits = deque[tuple[float, int]](maxlen=16)  # seconds, and the results they brought
        self.failed = self.failed_in_a_row = 0
        self._take_resent()
        if not sitting.ledger.config.web_after:
            self._let_stand()

    @property
    def is_calling(self) -> bool:
        return bool(self._schedule.calls)

    @property
    def may_have_hung(self) -> bool:
        return self._schedule.has_timed_out or self.is_calling

    @property
    def halt(self) -> Halt | None:
        return self._schedule.halt

    @property
    def in_a_moment(self) -> int:
        """How many answers it gives in a moment, at its recent pace."""
        seconds = sum(waited for waited, _ in self._waits)
        return int(_MOMENT_SECONDS * sum(count for _, count in self._waits) / max(seconds, 1e-6))

    def step(self, wait: float = _WAIT_SECONDS) -> bool:
        """Starts the calls that are due and waits a moment. False if there is nothing to answer."""
        ledger, schedule = self._ledger, self._schedule
        for id_, query in ledger.queries.unanswered():
            key = Key(id_, ledger.public_round(query.rounds[-1].asked))
            if key not in self._offered and self._is_wanted(key):
                self._offer(key)
        self._offered = set(filter(self._is_wanted, self._offered))
        schedule.start_due(lambda query: key_of(query) in self._offered)
        if not (self._offered or self.is_calling):
            return False
        self._collect(min(schedule.seconds_to_next(), wait))
        return True

    def finish(self, patience: float = math.inf) -> None:
        """Starts no more calls, and records what those under way return within `patience`."""
        waiting = Timer(patience).start()
        self._collect(0)
        while self.is_calling and waiting.is_running:
            self._collect(_WAIT_SECONDS)

    def close(self) -> None:
        self._caller.close()

    def _offer(self, key: Key) -> None:
        latest = self._ledger.queries.of(key.id).rounds[-1]
        self._schedule.add(from_json(self._sitting.outbox.query(latest, self._ledger).value or b""))
        self._offered.add(key)

    def _take_resent(self) -> None:
        """`dead-letters --resend` puts a query on its topic. It stands until the next reply."""
        for record in scan(self._sitting.transport, self._sitting.topics.queries):
            if (query := read_query(record)) and query.get("resent"):
                key = key_of(query)
                example = self._ledger.examples.by_id.get(key.id)
                reply = example.heard.get(self._annotator) if example else None
                if reply and reply.source.timestamp < record.timestamp and self._is_latest(key):
                    self._resent.add(key)
                    self._offer(key)

    def _let_stand(self) -> None:
        """What was to go to people is closed by the same answer again, which costs no call."""
        ledger, name, again = self._ledger, self._annotator, []
        for id_, query in ledger.queries.unanswered():
            if query.state is State.REFERRED and not ledger.may_answer(id_, name):
                vote = ledger.examples.by_id[id_].votes.get(name)
                said = ledger.labels.current.judged(vote.judgement) if vote else None
                again.append((id_, said or None, None))
        self._sitting.answer(again, name, self._ledger.revision)

    def _is_latest(self, key: Key) -> bool:
        """False too once the instance is erased."""
        rounds = self._ledger.queries.of(key.id).rounds
        return bool(rounds) and self._ledger.public_round(rounds[-1].asked) == key.round

    def _is_wanted(self, key: Key) -> bool:
        query = self._ledger.queries.of(key.id)
        if not self._is_latest(key) or not self._ledger.may_answer(key.id, self._annotator):
            return False
        if query.repeat and self._ledger.config.web_after == self._annotator:
            return False  # it is for people, whatever the function says
        if key in self._resent:
            return not any(query.steps.values())
        return query.is_unanswered and self._annotator not in query.steps

    def _collect(self, timeout: float) -> None:
        began = time.monotonic()
        if self.is_calling:
            self._schedule.wait_for_a_call(timeout)
        else:
            time.sleep(timeout)
        waited = time.monotonic() - began
        sitting, results = self._sitting, dict[Key, Annotation]()
        for result in self._schedule.results():
            if isinstance(result, GivenUp):
                if (key := key_of(result.query)) not in results and self._is_wanted(key):
                    self._give_up(result)
                    results[key] = None
            # A call that returns after its timeout is paid for, and counts unless a retry did.
            elif self._is_latest(key := key_answered(result)) and not self._has_judged(key):
                results[key] = annotation_of(result)
                self.failed_in_a_row *= results[key] is None
        self._waits.append((waited, len(results)))
        self._resent -= results.keys()
        sitting.answer([(key.id, said, None) for key, said in results.items()], self._annotator)

    def _has_judged(self, key: Key) -> bool:
        return bool(self._ledger.queries.of(key.id).steps.get(self._annotator))

    def _give_up(self, given_up: GivenUp) -> None:
        """The letter goes first: after a kill between it and the skip, the query is tried again."""
        transport, topics = self._sitting.transport, self._sitting.topics
        room = transport.max_record_bytes(topics.dead_letters)
        # No topic holds the query, so its letter has its offset in the journal.
        place = 0, self._ledger.queries.of(given_up.query["id"]).rounds[-1].offset
        transport.publish([given_up.letter(self._annotator, topics, place, room)])
        self.failed += 1
        self.failed_in_a_row += 1
