"""Making each query's task once, whether Label Studio imports at once or in the background."""

import logging
import time
from datetime import datetime
from typing import NamedTuple

from askwise.service.errors import quoted
from askwise.service.oracles.label_studio.api import Api, Refusal
from askwise.service.oracles.label_studio.project import Project
from askwise.service.serialization.label_studio import task_of
from askwise.service.serialization.queries import Key, QueryFields, is_single

logger = logging.getLogger(__name__)

_TASKS_AN_IMPORT = 100
_PATIENCE_SECONDS = 600  # a job whose worker was killed stays in progress for good


class _Running(NamedTuple):
    id: int
    keys: list[Key]
    began: datetime  # by the server's clock
    deadline: float


class Imports:
    """One at a time. One that fails is sent again in halves, to find the query that is to blame."""

    def __init__(self, api: Api, stream: str) -> None:
        self._api, self._stream = api, stream
        self._running: _Running | None = None
        self._has_ended, self._failure = False, ""
        self._again: list[list[Key]] = []
        self._failed_alone: set[Key] = set()
        self._refused: set[Key] = set()
        self.tasks_made = 0

    def check(self, project: Project) -> datetime | None:
        """Before the tasks are read. Returns the earliest stamp that an import's tasks may have."""
        if self._running is None:
            return None
        status, error = project.import_status(self._running.id)
        is_late = time.monotonic() > self._running.deadline
        self._has_ended = status in ("completed", "failed") or is_late
        if status == "failed":
            self._failure = f"import {self._running.id} failed: {error}"
        elif status == "completed":
            self._failure = f"import {self._running.id} was completed without its tasks"
        else:
            self._failure = f"import {self._running.id} took over {_PATIENCE_SECONDS} s"
        return self._running.began

    def send(self, project: Project, lacking: dict[Key, QueryFields]) -> bool:
        """`lacking` are the open queries that have no task. True if more can be sent at once."""
        if self._running is not None:
            left = [key for key in self._running.keys if key in lacking]
            if left and not self._has_ended:
                return False
            self.tasks_made += len(self._running.keys) - len(left)  # a failed one can make some
            self._running = None
            if left:
                self._failed(left, self._failure, may_pass=True)
        if not (keys := self._next(lacking)):
            return False
        queries, began = [lacking[key] for key in keys], self._api.clock
        names = (name for query in queries for name in query["label_set"])
        project.offer(names, is_single(queries[-1]))
        try:
            id_ = project.add([task_of(query, self._stream, project.form) for query in queries])
        except Refusal as refusal:
            if refusal.status not in (400, 413):
                raise
            self._failed(keys, str(refusal), may_pass=False)
            return True
        if id_ is not None:
            self._running = _Running(id_, keys, began, time.monotonic() + _PATIENCE_SECONDS)
            return False
        self.tasks_made += len(keys)
        return bool(self._again) or len(keys) == _TASKS_AN_IMPORT

    def _next(self, lacking: dict[Key, QueryFields]) -> list[Key]:
        while self._again:
            if keys := [key for key in self._again.pop() if key in lacking]:
                return keys
        self._failed_alone &= lacking.keys()
        return [key for key in lacking if key not in self._refused][:_TASKS_AN_IMPORT]

    def _failed(self, keys: list[Key], cause: str, may_pass: bool) -> None:
        if half := len(keys) // 2:
            self._again += [keys[half:], keys[:half]]
        elif may_pass and keys[0] not in self._failed_alone:
            self._failed_alone.add(keys[0])
            self._again.append(keys)
        else:
            self._refused.add(keys[0])
            logger.error("%s has no task until the next start: %s", quoted(keys[0].id), cause)
            return
        if may_pass:
            logger.warning("Label Studio's %s; its missing tasks are sent again", cause)
