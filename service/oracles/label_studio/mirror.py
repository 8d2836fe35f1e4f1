"""What a project holds of one stream, kept up by polling: a webhook is tried only once."""

from collections import defaultdict
from datetime import datetime, timedelta
from typing import NamedTuple

from askwise.service.core.instance import Json
from askwise.service.oracles.label_studio.api import Api
from askwise.service.oracles.label_studio.project import Project
from askwise.service.serialization.label_studio import key_in, labels_in, verdict_of
from askwise.service.serialization.read_queries import Key
from askwise.service.serialization.write_replies import Verdict

_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_POLLS_A_SWEEP = 100  # only reading every task shows which were deleted


class Annotation(NamedTuple):
    updated_at: str
    annotator: str
    verdict: Verdict


class Task(NamedTuple):
    id: int
    asked_at: str
    expires_at: str | None
    labels: list[str]
    not_for: list[str]
    annotations: list[Annotation]
    is_labelled: bool


class Mirror:
    """Other tasks in the project are left alone. It keeps no instance."""

    def __init__(self, api: Api, project: Project, stream: str) -> None:
        self._api, self._project, self._stream = api, project, stream
        self.tasks: dict[Key, dict[int, Task]] = {}
        self._since: datetime | None = None
        self._polls = 0

    def refresh(self) -> None:
        since = self._since if self._polls % _POLLS_A_SWEEP else None
        began = self._api.clock
        found = defaultdict[Key, dict[int, Task]](dict)
        for task in self._project.tasks(since):
            if (key := key_in(task["data"])) and task["data"]["stream"] == self._stream:
                found[key][task["id"]] = self._read(task)
        if since is None:
            self.tasks = {}
        for key, tasks in found.items():
            self.tasks.setdefault(key, {}).update(tasks)
        self._since, self._polls = began - _OVERLAP, self._polls + 1

    def latest(self, key: Key) -> list[Task]:
        """Oldest first. A task that was asked earlier is of a deleted stream of the same name."""
        tasks = sorted(self.tasks.get(key, {}).values())
        asked_at = max((task.asked_at for task in tasks), default="")
        return [task for task in tasks if task.asked_at == asked_at]

    def delete(self, key: Key, task: int) -> None:
        self._project.delete(task)
        del self.tasks[key][task]
        if not self.tasks[key]:
            del self.tasks[key]

    def _read(self, task: Json) -> Task:
        data, project = task["data"], self._project
        annotations = [
            Annotation(each["updated_at"], project.annotator(each), verdict_of(each, project.form))
            for each in task.get("annotations") or ()
        ]
        return Task(
            task["id"],
            str(data.get("asked_at")),
            data.get("expires_at"),
            labels_in(data),
            data.get("not_for") or [],
            annotations,
            bool(task.get("is_labeled")),
        )
