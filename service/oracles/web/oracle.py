"""The loop behind the page. It alone touches the broker; requests give it their work."""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from queue import Empty, Queue

from askwise.service.core.instance import Json
from askwise.service.core.state.entries import Check
from askwise.service.errors import AskwiseError, InputError
from askwise.service.oracles.loop import SessionOracle
from askwise.service.oracles.session import Session
from askwise.service.oracles.web.after import AfterSession
from askwise.service.oracles.web.board import Board, NotReady
from askwise.service.oracles.web.forms import AnswersForm, HeldForm, LeaseForm
from askwise.service.oracles.web.progress import ProgressView
from askwise.service.oracles.web.stream_view import StreamView
from askwise.service.oracles.web.suggesting.own_model import OwnModel
from askwise.service.oracles.web.suggesting.suggestions import Suggestions
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport


class WebOracle(SessionOracle):
    """Shares queries among the people who use `web_app`'s page. `run_oracle` drives it.

    `lease`, `answer`, `progress` and `submit` may be called from any thread; `step` does their
    work. Only such a job may use `transport`, `session`, `board` and `stream`.

    Args:
        transport: The broker, from `connect`.
        topics: The stream's topics.
        lease_seconds: How long an idle annotator keeps a query.
        after: An annotator who answers first. People get what it leaves, and overrule it.
        after_share: The share of that annotator's answers that people check at random.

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
        after: str | None = None,
        after_share: float = 0.1,
    ) -> None:
        self.transport, self.topics = transport, topics
        self.stream = StreamView(transport, topics)
        self.session = self._session = (
            AfterSession(
                transport, topics, Check(after, after_share), self.stream, self.say_when_empty
            )
            if after
            else Session(transport, topics, "web", shared=True)
        )
        self.board = Board(self._session, lease_seconds, self.stream)
        self._progress = ProgressView(transport, topics, self.stream)
        self._identity = ""
        self.score: Json = {}  # only the demo has held-out instances to give one
        self.is_being_fed = False  # a file's rows are still on their way to the instances topic
        self.suggestions = Suggestions(OwnModel(self.stream))
        # Not a SimpleQueue, whose `get` waits for ever if a signal's handler outlasts the timeout.
        self._jobs: Queue[tuple[Callable[[], Json], Future[Json]]] = Queue()

    def lease(self, form: LeaseForm) -> Future[Json]:
        return self.submit(lambda: self.suggestions.added_to(self.board.lease(form)))

    def answer(self, form: AnswersForm) -> Future[Json]:
        return self.submit(partial(self.board.answer, form))

    def progress(self) -> Future[Json]:
        return self.submit(lambda: {"queue": self.board.queue(), **self._progress.report()})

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
        self.session.drop_erased()
        keys = (ticket.key for ticket in form.held)
        return {"erased": [key._asdict() for key in keys if self.session.erasures.is_erased(key)]}

    def submit(self, job: Callable[[], Json]) -> Future[Json]:
        """Run `job` on the oracle's thread, with `stream` up to date.

        It raises InputError to refuse the request, and NotReady to have it sent again.
        """
        future: Future[Json] = Future()
        self._jobs.put((job, future))
        return future

    def say_when_empty(self, text: str | None) -> None:
        """What a page without queries shows. With None, it says that more will come."""
        self.board.why_empty = text

    def step(self, timeout: float = 0.0) -> int:
        """Wait up to `timeout` for a request. Returns how many queries it closed."""
        before = self.answered + self.skipped
        self.stream.follow()
        self.suggestions.step()
        busy = self.board.collect() or self.stream.is_reading
        try:
            job, future = self._jobs.get(timeout=0 if busy else timeout)
        except Empty:
            return 0
        if future.set_running_or_notify_cancel():
            try:
                self.stream.follow()
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
                if isinstance(error, AskwiseError) and not isinstance(error, NotReady | InputError):
                    raise  # the broker's trouble, which the loop waits out or stops for
        return self.answered + self.skipped - before

    def close(self) -> None:
        self.stream.close()
        self._session.close()
