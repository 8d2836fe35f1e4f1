"""Open queries as a file of Label Studio's tasks, and the answers in its export of them."""

from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from askwise.service.errors import InputError
from askwise.service.files.formats.json import streamed_objects
from askwise.service.files.source import InputFile
from askwise.service.files.table import fault
from askwise.service.operations.filled_sheet import Filled
from askwise.service.serialization.label_studio import LABELLING_CONFIG, key_in, task_of, verdict_of
from askwise.service.serialization.read_queries import QueryFields
from askwise.service.storage.output import Kind, Output

NUMBERED = "label-studio-"  # with a user's number, where the export has no name
_CONFIG = Kind(
    "askwise's labelling config", lambda path: path.read_bytes() == LABELLING_CONFIG.encode()
)


def config_path(path: Path) -> Path:
    return path.with_suffix(".config.xml")


def write_tasks(output: Output, queries: Sequence[QueryFields], revision: int, stream: str) -> None:
    tasks = [task_of(query, stream) for query in queries]
    for task in tasks:
        task["data"]["revision"] = revision
    Output(config_path(output.path), _CONFIG, output.force).write(LABELLING_CONFIG.encode())
    output.write(to_json(tasks, indent=1))


def is_ours(record: Mapping[str, Any]) -> bool:
    """Also of the flat exports, in which Label Studio puts its own id in place of the query's."""
    data = record["data"] if isinstance(record.get("data"), dict) else record
    return bool(data.keys() >= {"round", "stream", "choices", "asked_at"})


def read_tasks(source: InputFile) -> list[Filled | None] | None:
    """None stands for each task with no annotation, and for a file of another kind."""
    tasks = streamed_objects(source)
    try:
        first = next(tasks, None)
    except InputError:  # the usual reader will name the fault
        return None
    if first is None or not isinstance(first[1].get("data"), dict) or not is_ours(first[1]):
        return None
    found: list[Filled | None] = []
    for line, task in chain([first], tasks):
        try:
            found += _answers(line, task) or [None]
        except (AttributeError, LookupError, TypeError):
            cause = "this is not a task from `askwise export --pending`, as the first one is"
            raise fault(source.path, line, cause) from None
    return found


def _answers(line: int, task: Mapping[str, Any]) -> list[Filled | None]:
    """Each person's latest annotation. Predictions and drafts are no answers."""
    annotations = sorted(task.get("annotations") or (), key=lambda a: a.get("updated_at") or "")
    verdicts = {_name(each.get("completed_by")): verdict_of(each) for each in annotations}
    if not verdicts:
        return []
    key, revision = key_in(task["data"]), task["data"].get("revision")
    if key is None or not isinstance(revision, int | None):
        raise LookupError
    return [Filled(line, key, revision, name, verdict) for name, verdict in verdicts.items()]


def _name(user: object) -> str | None:
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    return f"{NUMBERED}{user}" if isinstance(user, int) else str(user) if user else None
