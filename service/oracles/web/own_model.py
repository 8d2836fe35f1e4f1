"""The model that the page's process trains for itself, where no worker runs beside it."""

import logging
from collections.abc import Callable, Collection
from concurrent.futures import Future
from functools import partial
from threading import Thread
from typing import Generic, TypeVar

from askwise.service.core.state.config import LABEL_TEXTS, MODEL_SETTINGS, StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Pipeline, Trained, training_job
from askwise.service.operations.configure import differences
from askwise.service.pipeline.building import build_pipeline
from askwise.service.timer import Timer
from askwise.service.view import View

logger = logging.getLogger(__name__)

MOST_ANSWERS = 20_000  # beyond these, a second model costs more than a fresher suggestion is worth
_OF_PIPELINE = {*MODEL_SETTINGS} - {*LABEL_TEXTS}
_NO_STRATEGY = {"strategy": "random", "strategy_params": {}}  # the page chooses no queries

_Result = TypeVar("_Result")


class Background(Generic[_Result]):
    """One job at a time, on a daemon thread, so that a long one does not hold up a stop.

    After each job it rests `rest` times as long as that job took.
    """

    def __init__(self, rest: float = 0.0) -> None:
        self._rest, self._pause = rest, Timer()
        self._running: Future[_Result] | None = None

    @property
    def is_free(self) -> bool:
        return self._running is None and not self._pause.is_running

    def start(self, job: Callable[[], _Result]) -> None:
        self._running = Future()
        Thread(target=self._run, args=(job, self._running), daemon=True).start()

    def take(self) -> _Result | None:
        """The result of a job that has ended, once. Raises what the job raised."""
        if self._running is None or not self._running.done():
            return None
        ended, self._running = self._running, None
        return ended.result()

    def _run(self, job: Callable[[], _Result], outcome: Future[_Result]) -> None:
        try:
            with self._pause.resting_after(self._rest):
                result = job()
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(result)


class OwnModel:
    """Call it on the oracle's thread. It only starts and collects work, so it never waits."""

    def __init__(self, view: View, modules: Collection[str] = ()) -> None:
        self._view, self._modules = view, modules
        self._work = Background[Pipeline | Trained](rest=1)
        self._config: StreamConfig | None = None  # of the last pipeline that was tried
        self._pipeline: Pipeline | None = None
        self._trained: Trained | None = None
        self._attempted: tuple[object, ...] = ()
        self._told: str | None = None

    def __call__(self) -> tuple[Ledger, Trained] | None:
        if (ledger := self._view.recorded) is None:
            return None
        try:
            self._collect()
            if ledger.examples.version - ledger.training_start() > MOST_ANSWERS:
                self._do_without(f"the stream has more than {MOST_ANSWERS:,} answers")
            elif self._work.is_free:
                self._follow(ledger)
        except Exception as error:  # a user's model may raise anything, and annotating must go on
            self._do_without(str(error))
        return None if self._trained is None else (ledger, self._trained)

    def _collect(self) -> None:
        match self._work.take():
            case Pipeline() as pipeline:
                self._pipeline = pipeline
            case Trained() as trained:
                self._trained, self._told = trained, None

    def _follow(self, ledger: Ledger) -> None:
        config, examples = ledger.config, ledger.examples
        answers = ledger.generation, examples.version, examples.left_out
        wanted = ledger, ledger.revision, ledger.width, *answers
        if self._needs_new_pipeline(config):
            self._config, self._pipeline, self._trained, self._attempted = config, None, None, ()
            plain = config.model_copy(update=_NO_STRATEGY)
            self._work.start(partial(build_pipeline, plain, self._modules))  # it may download
        elif self._pipeline and wanted != self._attempted:
            self._attempted = wanted
            self._work.start(training_job(self._trained, self._pipeline, ledger))

    def _needs_new_pipeline(self, config: StreamConfig) -> bool:
        if self._config is None:
            return True
        return bool(differences(self._config, {n: getattr(config, n) for n in _OF_PIPELINE}))

    def _do_without(self, why: str) -> None:
        self._trained = None
        if why != self._told:
            logger.info("The page shows the recorded suggestions, and marks no words: %s", why)
        self._told = why
