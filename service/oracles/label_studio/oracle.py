"""Keeping a Label Studio project and a stream in step."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from askwise.service.core.state.answers import Annotation
from askwise.service.errors import quoted
from askwise.service.messages import Answer
from askwise.service.oracles.label_studio.api import Api, Away
from askwise.service.oracles.label_studio.imports import Imports
from askwise.service.oracles.label_studio.project import LONGEST_TITLE, Mirror, Project, Task
from askwise.service.oracles.loop import SessionOracle
from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import (
    annotation_of,
    answer_to,
    key_answered,
)
from askwise.service.serialization.queries import Key, QueryFields, is_expired, key_of
from askwise.service.settings import Topics
from askwise.service.transports.base import Transport

logger = logging.getLogger(__name__)

_UNKNOWN = "Task %d has the choice %s, which its query lacks, so only its other ticks are learned"


class LabelStudioOracle(SessionOracle):
    """A query stays open in the session until its task is annotated.

    Nothing else is stored: the project says which queries have tasks, and the labels topic which
    annotations have been passed on.
    """

    def __init__(
        self, transport: Transport, topics: Topics, api: Api, project: str | None, poll: float
    ) -> None:
        self._session = Session(transport, topics, "label-studio", shared=True)
        self._api, self._poll, self._stream = api, poll, topics.queries
        self._wanted = project or topics.queries[-LONGEST_TITLE:]
        self._opened: tuple[Project, Mirror] | None = None
        self._open: dict[Key, QueryFields] = {}
        self._imports = Imports(api, self._stream)
        self._due = 0.0
        self._is_away = False

    @property
    def tasks_made(self) -> int:
        return self._imports.tasks_made

    def step(self, timeout: float = 0.0) -> int:
        """Wait up to `timeout` for queries. Returns how many answers and skips were published."""
        self._session.publish()
        self._open |= {key_of(query): query for query in self._session.collect(timeout)}
        self._open = {key: query for key, query in self._open.items() if self._session.place(key)}
        if time.monotonic() < self._due:
            return 0
        published = 0
        try:
            project, mirror = self._opened = self._opened or self._open_project()
            mirror.refresh(back_to=self._imports.check(project))
            self._session.catch_up()
            replies = replies_due(self._session, mirror, self._open)
            self._session.publish(replies)
            published = len(replies)
            self._tidy(project, mirror)
            if self._add_tasks(project, mirror):
                return published  # at once, as more may wait
        except Away as error:
            if not self._is_away:
                logger.warning("%s; trying again until it is back", error)
            self._is_away = True
        else:
            if self._is_away:
                logger.info("Label Studio is back")
            self._is_away = False
        self._due = time.monotonic() + self._poll
        return published

    def _open_project(self) -> tuple[Project, Mirror]:
        project = Project(self._api, self._wanted)
        logger.info("Annotate %s at %s", self._stream, project.url)
        return project, Mirror(self._api, project, self._stream)

    def _tidy(self, project: Project, mirror: Mirror) -> None:
        for key in list(mirror.tasks):
            if self._session.erasures.is_erased(key):
                for id_ in list(mirror.tasks[key]):
                    mirror.delete(key, id_)
                continue
            first, *twins = mirror.latest(key)
            for twin in twins:  # an import that timed out may still have gone through
                if not twin.annotations:
                    mirror.delete(key, twin.id)
            if first.is_labelled and first.not_for and self._session.place(key):
                logger.warning("Task %d needs another annotator, and stays open", first.id)
                project.keep_in_queue(first.id, len(first.annotations))
                mirror.tasks[key][first.id] = first._replace(is_labelled=False)

    def _add_tasks(self, project: Project, mirror: Mirror) -> bool:
        """One import a step, so that the oracle keeps its place in its consumer group."""
        lacking = {
            key: query
            for key, query in self._open.items()
            if not any(is_task_of(task, query) for task in mirror.tasks.get(key, {}).values())
        }
        return self._imports.send(project, lacking)


def replies_due(session: Session, mirror: Mirror, open_: Mapping[Key, QueryFields]) -> list[Answer]:
    """Comparing the two sides needs no record of its own, so a crash can lose nothing."""
    published = defaultdict[Key, dict[str, Annotation]](dict)
    for annotator in session.annotators():
        for key, verdict in session.said_by(annotator).items():
            published[key][annotator] = verdict
    replies: list[Answer] = []
    for key in mirror.tasks:
        tasks = mirror.latest(key)
        if key in open_:
            is_ours = is_task_of(tasks[0], open_[key])
        else:  # only an expired query may leave its topic unanswered
            is_ours = key in published or is_expired({"expires_at": tasks[0].expires_at})
        if is_ours and not session.erasures.is_erased(key):
            replies += _differences(key, tasks, published[key])
    return replies + _restored(session, replies)


def is_task_of(task: Task, query: QueryFields) -> bool:
    return task.asked_at == str(query.get("asked_at"))


def _differences(key: Key, tasks: list[Task], before: Mapping[str, Annotation]) -> Iterator[Answer]:
    task = tasks[0]
    annotations = [each for one in tasks for each in one.annotations]
    # Each annotator's latest counts, but a skip takes back nothing that they have submitted.
    annotations.sort(key=lambda each: (each.verdict is not None, each.updated_at))
    now = {each.annotator: each.verdict for each in annotations}
    now = {name: verdict for name, verdict in now.items() if name not in task.not_for}
    for annotator in before.keys() - now.keys():
        if before[annotator] is not None:
            reopens = not now
            yield answer_to(key, None, annotator=annotator, open=reopens, overrules=True)
    for annotator, verdict in now.items():
        # A team's own config may offer more. An unknown tick may be a label's former name.
        if unknown := [name for name in verdict or () if name not in task.labels]:
            verdict = {name: True for name in verdict or () if name in task.labels}
        if annotator not in before or before[annotator] != verdict:
            if unknown:
                logger.warning(_UNKNOWN, task.id, quoted(unknown[0]))
            withdraws = verdict is None and before.get(annotator) is not None
            yield answer_to(key, verdict, annotator=annotator, overrules=withdraws)


def _restored(session: Session, replies: list[Answer]) -> list[Answer]:
    """An annotator has one vote on an id, so a withdrawal would take another round's with it."""
    restored = []
    for gone in (reply for reply in replies if reply.overrules):
        said = dict(session.said_by(gone.annotator or ""))
        own = (each for each in replies if each.annotator == gone.annotator)
        said |= {key_answered(each): annotation_of(each) for each in own}
        standing = [
            key
            for key, verdict in said.items()
            if key.id == gone.id and verdict is not None and not session.erasures.is_erased(key)
        ]
        if key := max(standing, default=None):
            restored.append(answer_to(key, said[key], annotator=gone.annotator))
    return restored
