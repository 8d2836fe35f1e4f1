"""When each query is called for: concurrency, the rate limit, timeouts and retries."""

import logging
import math
import random
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, wait
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_core import to_json

from askwise.service.core.state.budget import Rate, parse_limit
from askwise.service.errors import ORACLE_FAILED, quoted
from askwise.service.messages import Answer, DeadLetter
from askwise.service.oracles.call.caller import Call, Caller
from askwise.service.oracles.call.failures import Again, Failure, Halt, failure_of
from askwise.service.oracles.call.metrics import CallMetrics
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key, QueryFields, key_of
from askwise.service.settings import Topics
from askwise.service.settings.settings import CallSettings
from askwise.service.transports.base import Outgoing

logger = logging.getLogger(__name__)

_LONGEST_BACKOFF = 300.0
_HELD_BACK_SECONDS = 0.05
_CUT_QUERY_LENGTH = 1000


class GivenUp(NamedTuple):
    query: QueryFields
    error: str

    def letter(self, annotator: str, topics: Topics, place: tuple[int, int], room: int) -> Outgoing:
        """`place` is the query's partition and offset. It is cut if it would not fit `room`."""
        original = to_json(self.query).decode()
        letter = DeadLetter(
            topic=topics.queries,
            partition=place[0],
            offset=place[1],
            id=self.query["id"],
            reason=ORACLE_FAILED,
            error=f"oracle {annotator!r}, {self.error}",
            original=original,
            truncated=False,
        )
        if len(to_json(letter)) > room:
            cut = {"original": original[:_CUT_QUERY_LENGTH], "truncated": True}
            letter = letter.model_copy(update=cut)
        return Outgoing(topics.dead_letters, to_json(letter))


@dataclass
class _Job:
    query: QueryFields
    call: Call | None = None
    due: float = 0.0  # when the call times out, or else when the next may start
    tries: int = 0  # that have failed
    again: Again | None = None


class Schedule:
    """A query keeps its slot while it backs off, so a failing service is not fed the queue."""

    def __init__(self, caller: Caller, settings: CallSettings, metrics: CallMetrics) -> None:
        self._caller, self._settings, self._metrics = caller, settings, metrics
        rate = parse_limit(settings.rate) if settings.rate else None
        self._spacing = rate.window / rate.count / 1000 if isinstance(rate, Rate) else 0.0
        self._next_start = 0.0
        self._waiting = OrderedDict[Key, QueryFields]()
        self._active: dict[Key, _Job] = {}
        self._overdue: dict[Call, Key] = {}
        self.has_timed_out = False
        self.halt: Halt | None = None
        metrics.waiting.set_function(lambda: len(self._waiting))
        metrics.active.set_function(lambda: len(self._active))
        metrics.overdue.set_function(lambda: len(self._overdue))

    @property
    def calls(self) -> list[Call]:
        """Those that are under way, and have not timed out."""
        return [job.call for job in self._active.values() if job.call]

    def add(self, query: QueryFields) -> None:
        if (key := key_of(query)) not in self._active:
            self._waiting[key] = query

    def start_due(self, is_wanted: Callable[[QueryFields], object]) -> None:
        """If `is_wanted` raises, no query is lost."""
        self._active = {
            k: job for k, job in self._active.items() if job.call or is_wanted(job.query)
        }
        while self._waiting and len(self._active) < self._settings.concurrency:
            key, query = next(iter(self._waiting.items()))
            if is_wanted(query):
                self._active[key] = _Job(query)
            del self._waiting[key]
        for job in self._active.values():
            if not (job.call or self.halt) and time.monotonic() >= max(job.due, self._next_start):
                self._start(job)

    def seconds_to_next(self) -> float:
        """Until a call times out, or may start."""
        moments = (j.due if j.call else max(j.due, self._next_start) for j in self._active.values())
        return max(0.0, min(moments, default=math.inf) - time.monotonic())

    def wait_for_a_call(self, timeout: float) -> None:
        wait([call.future for call in self.calls], timeout, FIRST_COMPLETED)

    def results(self) -> Iterator[Answer | GivenUp]:
        self._caller.tend()
        for call in [call for call in self._overdue if call.future.done()]:
            key = self._overdue.pop(call)
            if call.future.exception() is None:  # late, but paid for
                yield answer_to(key, call.future.result())
        for key, job in list(self._active.items()):
            if job.call and (job.call.future.done() or time.monotonic() >= job.due):
                call, job.call = job.call, None
                if result := self._conclude(key, job, call):
                    del self._active[key]
                    yield result

    def _start(self, job: _Job) -> None:
        try:
            job.call = self._caller.start(job.query, job.again)
        except Halt as halt:
            self.halt = halt
        began, histogram = time.monotonic(), self._metrics.seconds
        if job.call is None:
            self._next_start = began + _HELD_BACK_SECONDS
            return
        self._next_start, job.due = began + self._spacing, began + self._settings.timeout
        job.call.future.add_done_callback(lambda _: histogram.observe(time.monotonic() - began))

    def _conclude(self, key: Key, job: _Job, call: Call) -> Answer | GivenUp | None:
        if not call.future.done():
            call.cancel()
            self._overdue[call] = key
            self.has_timed_out = True
            failure = Failure("timeout", f"took over {self._settings.timeout:g} s")
        elif isinstance(error := call.future.exception(), Again):
            job.again, job.due = error, 0.0
            return None
        elif isinstance(error, Halt):
            self.halt = error
            return None
        elif error is not None:
            failure = failure_of(error)
        else:
            self._metrics.calls.labels("ok").inc()
            return answer_to(key, call.future.result())
        self._metrics.calls.labels(failure.outcome).inc()
        job.tries += 1
        tries = f"try {job.tries} of {self._settings.retries + 1}"
        logger.warning("Query %s, %s: the function %s", quoted(key.id), tries, failure)
        if failure.is_final or job.tries > self._settings.retries:
            return GivenUp(job.query, f"{tries}: the function {failure.summary}")
        job.due = time.monotonic() + self._backoff(job.tries, failure)
        return None

    def _backoff(self, tries: int, failure: Failure) -> float:
        doubled = self._settings.backoff * 2.0 ** (tries - 1) * random.uniform(1, 1.25)
        longest = max(_LONGEST_BACKOFF, self._settings.backoff)
        return min(max(doubled, failure.retry_after), longest)
