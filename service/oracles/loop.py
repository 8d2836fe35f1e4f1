"""What all oracles share, and running one through any outage of the broker."""

import logging
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from threading import Event
from typing import Protocol, Self

from askwise.service.oracles.session import Session
from askwise.service.serialization.queries import Key
from askwise.service.transports.retry import Retry, Stopped

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 5.0


class Oracle(Protocol):
    def step(self, timeout: float) -> int:
        """Do what is due, waiting up to `timeout` for queries. Returns the replies published."""

    def is_idle(self) -> bool: ...


class SessionOracle:
    _session: Session

    @property
    def answered(self) -> int:
        return self._session.answered

    @property
    def skipped(self) -> int:
        """Dead letters included."""
        return self._session.skipped

    def is_idle(self) -> bool:
        return self._session.is_idle()

    def pass_over(self, keys: Iterable[Key]) -> None:
        """Before the first step: queries that another oracle has answered."""
        self._session.pass_over(keys)

    def close(self) -> None:
        """Open queries stay uncommitted, so the next run answers them."""
        self._session.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def run_oracle(oracle: Oracle, stop: Event, idle_exit: float | None = None) -> None:
    """Answer queries until told to stop, waiting out any outage of the broker.

    Args:
        oracle: Any of askwise's oracles, or an object with their `step` and `is_idle`.
        stop: Set it, from any thread, to make this return.
        idle_exit: Also return after this many seconds with nothing to answer.

    >>> from tempfile import TemporaryDirectory
    >>> from askwise.service.oracles.call import CallOracle
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import Outgoing, connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> transport.ensure_topics(topics.specs())
    >>> query = b'{"id": "a", "label_set": ["billing", "bug"]}'
    >>> _ = transport.publish([Outgoing(topics.queries, query)])
    >>> with CallOracle(transport, topics, lambda query: ["bug"], settings.call) as oracle:
    ...     run_oracle(oracle, Event(), idle_exit=0)
    >>> oracle.answered
    1
    >>> transport.close()
    >>> folder.cleanup()
    """
    patience = math.inf if idle_exit is None else idle_exit
    active = time.monotonic()

    def note_outage(error: Exception, pause: float) -> None:
        nonlocal active
        active = time.monotonic() + pause
        if pause == _FIRST_PAUSE:
            logger.warning("%s; trying again until the broker is back", error)

    def is_finished() -> bool:
        nonlocal active
        if oracle.step(_POLL_SECONDS):
            active = time.monotonic()
            return False
        return time.monotonic() - active >= patience and oracle.is_idle()

    retry = Retry(_FIRST_PAUSE, _LONGEST_PAUSE, stop=stop, on_failure=note_outage)
    with suppress(Stopped):
        while not retry.run(is_finished):
            if retry.recover():
                logger.info("The broker is back")
