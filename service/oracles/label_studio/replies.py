"""The replies that bring the labels topic into line with a project's annotations."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping

from askwise.service.errors import quoted
from askwise.service.oracles.label_studio.mirror import Mirror, Task
from askwise.service.oracles.session import Session
from askwise.service.serialization.read_queries import Key, QueryFields, is_expired
from askwise.service.serialization.write_replies import Reply, Verdict

logger = logging.getLogger(__name__)

_UNKNOWN = "Task %d has the choice %s, which its query lacks, so only its other ticks are learned"


def replies_due(session: Session, mirror: Mirror, open_: Mapping[Key, QueryFields]) -> list[Reply]:
    """Comparing the two sides needs no record of its own, so a crash can lose nothing."""
    published = defaultdict[Key, dict[str, Verdict]](dict)
    for annotator in session.annotators():
        for key, verdict in session.said_by(annotator).items():
            published[key][annotator] = verdict
    replies: list[Reply] = []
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


def _differences(key: Key, tasks: list[Task], before: Mapping[str, Verdict]) -> Iterator[Reply]:
    task = tasks[0]
    annotations = [each for one in tasks for each in one.annotations]
    # Each annotator's latest counts, but a skip takes back nothing that they have submitted.
    annotations.sort(key=lambda each: (each.verdict is not None, each.updated_at))
    now = {each.annotator: each.verdict for each in annotations}
    now = {name: verdict for name, verdict in now.items() if name not in task.not_for}
    for annotator in before.keys() - now.keys():
        if before[annotator] is not None:
            reopens = not now
            yield Reply(
                key, None, annotator=annotator, again=True, leave_open=reopens, withdraws=True
            )
    for annotator, verdict in now.items():
        # A team's own config may offer more. An unknown tick may be a label's former name.
        if unknown := [name for name in verdict or () if name not in task.labels]:
            verdict = {name: True for name in verdict or () if name in task.labels}
        if annotator not in before or before[annotator] != verdict:
            if unknown:
                logger.warning(_UNKNOWN, task.id, quoted(unknown[0]))
            withdraws = verdict is None and before.get(annotator) is not None
            yield Reply(key, verdict, annotator=annotator, again=True, withdraws=withdraws)


def _restored(session: Session, replies: list[Reply]) -> list[Reply]:
    """An annotator has one vote on an id, so a withdrawal would take another round's with it."""
    restored = []
    for gone in (reply for reply in replies if reply.withdraws):
        said = dict(session.said_by(gone.annotator or ""))
        said |= {each.key: each.verdict for each in replies if each.annotator == gone.annotator}
        standing = [
            key
            for key, verdict in said.items()
            if key.id == gone.key.id and verdict is not None and not session.erasures.is_erased(key)
        ]
        if key := max(standing, default=None):
            restored.append(Reply(key, said[key], annotator=gone.annotator, again=True))
    return restored
