"""The loop behind the page. It alone touches the broker; requests give it their work."""

import logging
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from queue import Empty, Queue
from typing import Any, Self, TypeVar

from askwise.service.core.instance import Json
from askwise.service.core.state.budget import Total
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Configured
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import AskwiseError, InputError, did_you_mean, quoted
from askwise.service.messages import Answer
from askwise.service.oracles.open_queries import OpenQueries
from askwise.service.oracles.web.file import FileWork
from askwise.service.oracles.web.forms import AnswersForm, HeldForm, LeaseForm
from askwise.service.oracles.web.own_model import OwnModel
from askwise.service.oracles.web.progress import ProgressView
from askwise.service.oracles.web.suggestions import Suggestions
from askwise.service.oracles.web.tasks import DESK, Refused, TaskQueue, is_erased, stamp_of
from askwise.service.serialization.answers import answer_record
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import AccessDenied, Transport
from askwise.service.view import View

log = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_ROUTING = {"web_after", "web_after_share"}
_STANDING_BY = "This server is joining the stream, or another one has its queries."


class NotReady(AskwiseError):
    """The page should send the same again."""


class WebOracle:
    """Shares queries among the people who use `web_app`'s page. `run_oracle` drives it.

    `lease`, `answer`, `progress` and `submit` may be called from any thread; `step` does their
    work. Only such a job may use `transport`, `view`, `ledger` and `publish`.

    Args:
        transport: The broker, from `connect`.
        topics: The stream's topics.
        lease_seconds: How long an idle annotator keeps a query.
        settings: They say how records are read. If they set `web_after` or `web_after_share`,
            that is recorded with the stream.
        view: The stream's view, if it shares a journal.
        alone: No other server can have this stream, so this one waits for no turn.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> with WebOracle(transport, topics, lease_seconds=300) as oracle:
    ...     report = oracle.progress()
    ...     _ = oracle.step()
    >>> report.result()["queue"]
    {'open': 0, 'leased': 0, 'half_judged': 0}
    >>> transport.close()
    >>> folder.cleanup()
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        lease_seconds: float,
        *,
        settings: Settings | None = None,
        view: View | None = None,
        alone: bool = False,
    ) -> None:
        self.transport, self.topics = transport, topics
        self.view = view or View(transport, settings or Settings.model_construct(), topics)
        given = settings.stream_changes() if settings else {}
        self._routing = {name: given[name] for name in given.keys() & _ROUTING}
        # Leases are in memory, so of several servers only the one that has the queries gives any.
        group = topics.group(f"desk.{DESK}")
        self._member = None if alone else OpenQueries(transport, topics, group, [topics.labels])
        self._has_turn = alone
        self._tasks = TaskQueue(lease_seconds)
        self._progress = ProgressView(transport, topics, self.view)
        self._identity = ""
        self._why_empty: str | None = None
        self._warning: str | None = None
        self.answered = self.skipped = 0
        self.stamp = ""  # any thread may read it
        self.score: Json = {}  # only the demo has held-out instances to give one
        self.file: FileWork | None = None
        self.busy: str | None = None  # why requests are turned away for a while
        self.suggestions = Suggestions(OwnModel(self.view))
        # Not a SimpleQueue, whose `get` waits for ever if a signal's handler outlasts the timeout.
        self._jobs: Queue[tuple[Callable[[], Any], Future[Any]]] = Queue()

    @property
    def ledger(self) -> Ledger:
        if (ledger := self.view.ledger) is None:
            raise NotReady(self.view.caveat)
        return ledger

    def lease(self, form: LeaseForm) -> Future[Json]:
        return self.submit(partial(self._lease, form))

    def answer(self, form: AnswersForm) -> Future[Json]:
        """It is done once the broker has every answer that is not listed as refused."""
        return self.submit(partial(self._answer, form))

    def progress(self) -> Future[Json]:
        def report() -> Json:
            queue = self._tasks.counts(self.view.ledger or Ledger())
            file = {"file": self.file.report()} if self.file else {}
            return {"queue": queue, **self._progress.report(self.suggestions.model), **file}

        return self.submit(report)

    def identity(self) -> Future[Json]:
        """It tells this stream from any other of the same name, and outlasts a restart."""

        def read() -> Json:
            topic = self.topics.labels
            self._identity = self._identity or f"{topic} {self.transport.topic_id(topic)}"
            return {"identity": self._identity}

        if not self._identity:
            return self.submit(read)
        known = Future[Json]()
        known.set_result(read())
        return known

    def erased(self, form: HeldForm) -> Json:
        """A job: which of the instances that a page holds were erased since it got them."""
        ledger = self.view.recorded or Ledger()
        return {"erased": [t.key._asdict() for t in form.held if is_erased(ledger, t.key)]}

    def submit(self, job: Callable[[], _Result]) -> Future[_Result]:
        """Run `job` on the oracle's thread, with `view` up to date.

        It raises InputError to refuse the request, and NotReady to have it sent again.
        """
        future: Future[_Result] = Future()
        if busy := self.busy:
            future.set_exception(NotReady(busy))
        else:
            self._jobs.put((job, future))
        return future

    def publish(self, answers: Sequence[Answer]) -> None:
        if answers:
            self.transport.publish([answer_record(self.topics.labels, each) for each in answers])
            self._follow()

    def say_when_empty(self, text: str | None) -> None:
        """What a page without queries shows. With None, it says that more will come."""
        self._why_empty = text

    def step(self, timeout: float = 0.0) -> int:
        """Wait up to `timeout` for a request. Returns how many queries it closed."""
        before = self.answered + self.skipped
        self._take_turn()
        self._follow()
        self.suggestions.step()
        try:
            job, future = self._jobs.get(timeout=0 if self.view.is_reading else timeout)
        except Empty:
            return 0
        if future.set_running_or_notify_cancel():
            try:
                self._follow()
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
                if isinstance(error, AskwiseError) and not isinstance(error, NotReady | InputError):
                    raise  # the broker's trouble, which the loop waits out or stops for
        return self.answered + self.skipped - before

    def drain(self) -> int:
        """As `step`, for every request that waits now."""
        return sum(self.step() for _ in range(max(1, self._jobs.qsize())))

    def is_idle(self) -> bool:
        ledger = self.view.ledger or Ledger()
        return not self.view.is_reading and not any(ledger.queries.unanswered())

    def close(self) -> None:
        self.view.close()
        if self._member:
            self._member.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take_turn(self) -> None:
        if self._member:
            delivery = self._member.poll(0)
            self._has_turn = 0 in delivery.assigned or (
                self._has_turn and 0 not in delivery.revoked
            )
            self._member.commit()

    def _follow(self) -> None:
        self.view.follow()
        ledger = self.view.recorded
        if ledger and self._routing:
            self._record_routing(ledger)
        self.stamp = stamp_of(ledger) if ledger else ""

    def _record_routing(self, ledger: Ledger) -> None:
        """Only once, so that it does not undo a later `askwise configure`."""
        while (config := StreamConfig(**dict(ledger.config) | self._routing)) != ledger.config:
            try:
                self.view.journal.propose([Configured(ledger.revision + 1, config)])
            except AccessDenied:
                cause = "this login may not record who answers first"
                raise InputError(f"{cause}; run `askwise configure --after NAME` once") from None
        self._routing = {}

    def _lease(self, form: LeaseForm) -> Json:
        if (ledger := self.view.ledger) is None or not self._has_turn:
            nothing = {"queries": [], "lost": [], "open": 0, "elsewhere": 0, "answered": 0}
            return nothing | {"collecting": self.view.caveat or _STANDING_BY}
        lease = self.suggestions.added_to(self._tasks.lease(ledger, form))
        why_empty = self._why_empty or (None if lease["queries"] else self._who_is_awaited(ledger))
        news = {
            "why_empty": why_empty,
            "work": self.file.standing() if self.file else _work(ledger),
        }
        return lease | {name: value for name, value in news.items() if value}

    def _answer(self, form: AnswersForm) -> Json:
        ledger, answers, refused = self.ledger, list[Answer](), []
        for said in form.answers:
            try:
                answers += filter(None, [self._tasks.answer(ledger, said, form.annotator)])
            except Refused as cause:
                refused.append(said.key._asdict() | {"error": f"{quoted(said.id)} {cause}"})
        closing = [a for a in answers if not a.open and ledger.queries.of(str(a.id)).is_unanswered]
        self.publish(answers)
        self.skipped += sum(bool(each.skip) for each in closing)
        self.answered += sum(not each.skip for each in closing)
        return {"refused": refused}

    def _who_is_awaited(self, ledger: Ledger) -> str | None:
        """An unknown name is no error, since that annotator may be started later."""
        if (name := ledger.config.web_after) is None:
            return None
        examples = ledger.examples.by_id.values()
        if not any(name in example.heard for example in examples) and (
            others := sorted({each for example in examples for each in example.heard if each})
        ):
            hint = did_you_mean(name, others) or f", unlike {', '.join(map(quoted, others[:5]))}"
            warning = (
                f"Queries wait for {quoted(name)}, who has answered nothing in this stream{hint}. "
                "Start that annotator, or correct --after."
            )
            if warning != self._warning:
                log.warning("%s", warning)
            self._warning = warning
            return warning
        held = sum(ledger.awaits_first_annotator(query) for _, query in ledger.queries.unanswered())
        waiting = f" Waiting for it: {held:,}." if held else ""
        outlook = "answers first, and the queries that need a person will show here."
        return f"{quoted(name)} {outlook}{waiting}"


def _work(ledger: Ledger) -> Json | None:
    """Only a total ends. A share or a rate goes on with the stream."""
    totals = [limit.count for limit in ledger.account.limits if isinstance(limit, Total)]
    done = ledger.account.spent - len(ledger.pending)
    return {"done": done, "total": max(min(totals), ledger.account.spent)} if totals else None
