"""Keeping the model up with the ledger, while the old one goes on serving."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future, wait

from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Entry, Excluded
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import (
    Job,
    Pipeline,
    Trained,
    TrainingFailed,
    is_alike,
    is_current,
    training_job,
)
from askwise.service.errors import InputError, quoted
from askwise.service.operations.configure import differences
from askwise.service.pipeline.building import build_pipeline
from askwise.service.pipeline.vector_cache import VectorCache
from askwise.service.storage.archive import Archive
from askwise.service.timer import Timer
from askwise.service.worker.metrics import Metrics

log = logging.getLogger(__name__)

_WORTH_WAITING_SECONDS = 0.05
_SET_ASIDE_LOGGED = 10
_NEW_WIDTH_WAIT_SECONDS = 10  # the model of the old width can predict nothing meanwhile
_FEW_ANSWERS = 100  # are learned without asking the broker what else is to come
_YOUNG_ANSWERS = _BURST_ANSWERS = 500
BURST_WAIT_SECONDS = 30  # so that a worker that never catches up still learns


class Trainer:
    def __init__(
        self,
        ledger: Ledger,
        modules: Collection[str],
        metrics: Metrics,
        background: bool,
        saved: Archive | None = None,
        cache: VectorCache | None = None,
    ) -> None:
        self._ledger, self._modules, self._metrics = ledger, modules, metrics
        self._background, self._cache = background, cache
        self._config, self._revision = ledger.config, ledger.revision
        self._pipeline = build_pipeline(ledger.config, modules, cache=cache)
        self._running: Future[Trained] | None = None
        self._attempted, self._width = self._wanted(), ledger.width
        self._last_seconds = 0.0
        self._burst_wait: Timer | None = None
        self._changes_told = len(ledger.drifts)
        self._label_changes_told = set(ledger.forgetting.label_changes)
        self._set_aside_told: tuple[object, ...] = ()
        self._set_aside: Collection[str] = ()
        self._unrecorded: list[Excluded] = []
        try:
            before = saved.restore(self._pipeline) if saved else None
            self.trained = training_job(before, self._pipeline, ledger)()
        except TrainingFailed as failure:
            if failure.so_far is None:
                raise
            self.trained = failure.so_far
            self._tell_of_failure(failure.cause)
        self._unrecorded += self.trained.exclusions

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    @property
    def is_training(self) -> bool:
        return self._running is not None

    def follows_the_record(self) -> bool:
        """Whether the model that serves is of the latest configuration."""
        ledger, trained = self._ledger, self.trained
        alike = is_alike(trained, ledger)
        return self._config is ledger.config and trained.pipeline is self._pipeline and alike

    def refresh(
        self, record: Callable[[Sequence[Entry]], object], to_come: Callable[[], int]
    ) -> None:
        """Waits only for a job that is likely to be quick.

        `record` appends to the journal, and `to_come` counts the answers that the ledger lacks.
        """
        self._collect(record)
        wanted = self._wanted()
        if self._running is not None or wanted == self._attempted or self._sits_out(to_come):
            return
        self._attempted, self._burst_wait = wanted, None
        self._follow_config()
        self._tell_of_changes()
        resized, self._width = self._width not in (None, self._ledger.width), self._ledger.width
        if is_current(self.trained, self._pipeline, self._ledger):
            self._metrics.training_failing.set(self._config is not self._ledger.config)
            return
        job = training_job(self.trained, self._pipeline, self._ledger)
        self._running = result = Future[Trained]()
        if self._background:
            quick = self._last_seconds < _WORTH_WAITING_SECONDS
            # A daemon, so that a long refit does not hold up a stop.
            threading.Thread(target=self._run, args=(job, result), daemon=True).start()
            wait([result], _NEW_WIDTH_WAIT_SECONDS if resized else _WORTH_WAITING_SECONDS * quick)
        else:
            self._run(job, result)
        self._collect(record)

    def _sits_out(self, to_come: Callable[[], int]) -> bool:
        """Whether a burst of answers is still being read. Learning it in parts repeats refits.

        A young model does not wait, and nor does a change of settings or an erasure.
        """
        ledger, trained = self._ledger, self.trained
        new = ledger.examples.version - trained.version
        if new <= _FEW_ANSWERS or len(trained.lessons) < _YOUNG_ANSWERS:
            return False
        basis = ledger.revision, ledger.width, ledger.generation
        if (self._revision, self._width, trained.generation) != basis or to_come() < _BURST_ANSWERS:
            return False
        self._burst_wait = self._burst_wait or Timer(BURST_WAIT_SECONDS).start()
        return self._burst_wait.is_running

    def _wanted(self) -> tuple[object, ...]:
        ledger = self._ledger
        answers = ledger.generation, ledger.examples.version, ledger.examples.left_out
        return ledger.revision, ledger.width, *answers

    def _run(self, job: Job, result: Future[Trained]) -> None:
        start = time.perf_counter()
        try:
            trained = job()
        except Exception as error:
            result.set_exception(error)
            return
        self._last_seconds = time.perf_counter() - start
        self._metrics.learning.observe(self._last_seconds)
        result.set_result(trained)

    def _collect(self, record: Callable[[Sequence[Entry]], object]) -> None:
        if self._running is not None and self._running.done():
            finished, self._running = self._running, None
            self._take(finished)
        # A worker that could not build the stream's model must not speak for that model.
        if self._unrecorded and self._config is self._ledger.config:
            record(self._unrecorded)
        self._unrecorded = []
        self._tell_of_set_aside()

    def _take(self, finished: Future[Trained]) -> None:
        if (error := finished.exception()) is None:
            self.trained = finished.result()
            self._unrecorded += self.trained.exclusions
            self._metrics.training_failing.set(self._config is not self._ledger.config)
            return
        if isinstance(error, TrainingFailed) and (so_far := error.so_far):
            self._unrecorded += so_far.exclusions
            if (so_far.generation, so_far.version) > (
                self.trained.generation,
                self.trained.version,
            ):
                self.trained = so_far
        self._tell_of_failure(error.cause if isinstance(error, TrainingFailed) else error)

    def _tell_of_failure(self, error: BaseException) -> None:
        self._metrics.model_errors.inc()
        self._metrics.training_failing.set(1)
        version = self.trained.version
        log.error("training failed, so model version %d goes on serving", version, exc_info=error)

    def _tell_of_set_aside(self) -> None:
        examples = self._ledger.examples
        if (state := (examples.left_out, examples.version)) == self._set_aside_told:
            return
        causes = examples.set_aside()
        new = [id_ for id_ in causes if id_ not in self._set_aside]
        for id_ in new[:_SET_ASIDE_LOGGED]:
            log.warning("the answer for %s is set aside: %s", quoted(id_), causes[id_])
        if new[_SET_ASIDE_LOGGED:]:
            log.warning("%d answers are set aside; `askwise status --json` lists them", len(causes))
        self._set_aside_told, self._set_aside = state, causes
        self._metrics.set_aside.set(len(causes))

    def _tell_of_changes(self) -> None:
        changes = self._ledger.drifts
        for change in changes[self._changes_told :]:
            log.warning(
                "the stream changed after answer %d: the error rose from %.2f to %.2f; %s",
                *(change.row, change.error_before, change.error_after),
                "earlier answers are forgotten" if self._ledger.config.drift else "drift is off",
            )
        self._changes_told = len(changes)
        for each in self._ledger.forgetting.label_changes:
            if each not in self._label_changes_told:
                self._label_changes_told.add(each)
                log.warning(
                    "the label %s changed after answer %d: its earlier answers are forgotten, "
                    "and the other labels keep theirs",
                    *(quoted(self._ledger.labels.latest_names[each.label]), each.row),
                )

    def _follow_config(self) -> None:
        config = self._ledger.config
        if self._revision == self._ledger.revision:
            return
        self._revision = self._ledger.revision
        try:
            self._pipeline = self._rebuilt(config)
        except InputError as error:
            log.error("keeping the present model and strategy: %s", error)
        else:
            self._config = config
            log.info("following configuration revision %d", self._revision)

    def _rebuilt(self, config: StreamConfig) -> Pipeline:
        """A part that did not change is kept, and with it what it has learned."""
        changed = differences(self._config, dict(config)).keys()
        return build_pipeline(
            config,
            self._modules,
            None if changed & {"model", "model_params"} else self._pipeline.model,
            None if changed & {"strategy", "strategy_params"} else self._pipeline.strategy,
            None if "embedding" in changed else self._pipeline.embedder,
            None if "word_vectors_digest" in changed else self._pipeline.word_vectors,
            self._cache,
        )
