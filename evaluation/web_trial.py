"""The whole loop in this process, with a person at the annotation page as its oracle."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from pydantic import SecretStr

from askwise.evaluation.measures import micro_f1
from askwise.evaluation.trial import Sample, pool_records, temporary_stream
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance
from askwise.service.http import serving
from askwise.service.oracles.web import WebOracle, listen_safely, web_app
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport
from askwise.service.worker.round import Worker

TICKET_LABELS = {
    "account": "Signing in, passwords, profile and privacy",
    "billing": "Charges, invoices and ways to pay",
    "bug": "The site or the app does not work as it should",
    "feature request": "A wish for something new",
    "returns": "Sending back, exchanges and their refunds",
    "shipping": "Dispatch, tracking and delivery",
}

_POOL = 12
_QUEUE = 9  # fills a batch of the page; more would be chosen by a model that knows less
_SAY_EVERY = 10
_OVER = "The demo is over. Ctrl-C in its terminal ends it, and keeps nothing."


class WebTrial:
    """An oracle for `run_oracle` that also drives the worker, and streams at the person's pace."""

    def __init__(
        self,
        sample: Sample,
        seed: int,
        stream: tuple[Transport, Topics, Worker, WebOracle],
        say: Callable[[str], None],
    ) -> None:
        self._transport, self._topics, self._worker, self._oracle = stream
        dataset, (streamed, held_out) = sample.dataset, sample.split(seed)
        self._unsent = [dataset.instance(row) for row in streamed]
        self._features = encode([Instance.from_json(dataset.instance(row)) for row in held_out])
        self._truth = dataset.Y[held_out]
        self._say = say
        self._scores: dict[int, float] = {}  # by the number of answers
        self._scored_version = self._said_at = 0
        self._ended = False
        self._show()

    def step(self, timeout: float) -> int:
        self._work()
        self._report()
        return self._oracle.step(timeout)

    def is_idle(self) -> bool:
        return not self._unsent and not self._worker.ledger.pending and self._oracle.is_idle()

    def _work(self) -> None:
        while self._worker.step(0) or self._send_pool():
            pass

    def _send_pool(self) -> bool:
        if not self._unsent or len(self._worker.ledger.pending) >= _QUEUE:
            return False
        pool, self._unsent = self._unsent[:_POOL], self._unsent[_POOL:]
        self._transport.publish(pool_records(pool, self._topics, self._transport))
        return True

    def _report(self) -> None:
        examples = self._worker.ledger.examples
        answers, ending = examples.labelled, not self._ended and self.is_idle()
        if examples.version != self._scored_version:
            self._scored_version = examples.version
            decisions = self._worker.trained.predict(self._features).decisions
            earlier = {count: f1 for count, f1 in self._scores.items() if count < answers}
            self._scores = earlier | {answers: float(micro_f1(self._truth, decisions))}
            self._show()
        if answers >= self._said_at + _SAY_EVERY or (ending and answers not in (0, self._said_at)):
            self._said_at = answers
            self._say(f"{answers:>5,} answers: micro-F1 {self._scores[answers]:.3f}")
        if ending:
            self._ended = True
            self._show()
            self._oracle.say_when_empty(_OVER)
            self._say("That was the last query. The page's Progress view has the learning curve.")

    def _show(self) -> None:
        points = [(answers, f1) for answers, f1 in self._scores.items() if answers]
        self._oracle.score = {"points": points, "held_out": len(self._truth), "ended": self._ended}


@contextmanager
def web_trial(
    sample: Sample,
    budget: tuple[str, ...],
    seed: int,
    descriptions: dict[str, str],
    say: Callable[[str], None],
    address: str,
    token: SecretStr | None,
) -> Iterator[tuple[WebTrial, str]]:
    """Yields the trial, and the URL of its page."""
    stream = temporary_stream(sample, budget=budget, seed=seed, label_descriptions=descriptions)
    with listen_safely(address, token) as listener, stream as (settings, transport, worker):
        topics = Topics.of(settings)
        shown = settings.model_copy(update={"name": sample.name, "web_token": token})
        with (
            closing(WebOracle(transport, topics, settings.web_lease, alone=True)) as oracle,
            serving(web_app(oracle, shown), listener, grace=0) as url,
        ):
            oracle.suggestions.model = lambda: (worker.ledger, worker.trained)
            yield WebTrial(sample, seed, (transport, topics, worker, oracle), say), url
