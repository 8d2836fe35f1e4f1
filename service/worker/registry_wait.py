"""Leaving records unread while the schema registry is away, so that other work goes on."""

import logging
import time
from collections.abc import Callable, Sequence

from askwise.service.timer import Timer
from askwise.service.transports.base import Record, RegistryUnavailable
from askwise.service.worker.monitoring.metrics import Metrics

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.2  # the same records come again at once
_WARNING_SECONDS = 30.0


class RegistryWait:
    def __init__(self, metrics: Metrics) -> None:
        self._away = metrics.registry_away
        self._warning = Timer(_WARNING_SECONDS)
        self._waiting: set[str] = set()

    def attempt(self, use: Callable[[Sequence[Record]], None], records: Sequence[Record]) -> bool:
        """False if the records must be read again. `use` decodes them before it does anything."""
        try:
            use(records)
        except RegistryUnavailable as error:
            if self._warning.is_due():
                log.warning("%s; instances wait until it can", error)
            self._waiting.add(use.__name__)
            self._away.set(1)
            time.sleep(_PAUSE_SECONDS)
            return False
        if self._waiting == {use.__name__}:
            log.info("instances no longer wait for the schema registry")
            self._warning.stop()
            self._away.set(0)
        self._waiting.discard(use.__name__)
        return True


def where_to_resume(records: Sequence[Record]) -> dict[int, int]:
    return {record.partition: record.offset for record in reversed(records)}
