"""One project in Label Studio: its labelling config, its tasks, and a mirror of them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from itertools import chain
from typing import Any, NamedTuple
from xml.etree import ElementTree

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.answers import Annotation
from askwise.service.errors import InputError, quoted
from askwise.service.oracles.label_studio.api import LONGEST_CAUSE, Api, Refusal
from askwise.service.serialization.label_studio import (
    LABELLING_CONFIG,
    Form,
    choice_of,
    key_in,
    labels_in,
    verdict_of,
)
from askwise.service.serialization.queries import Key

logger = logging.getLogger(__name__)

LONGEST_TITLE = 50
_PAGE = 100
_OWN_SETTINGS = {"label_config": LABELLING_CONFIG}
_NEEDS = (
    'needs one <Choices choice="multiple"> for a <Text> in its labelling config; '
    "leave out --project to have a project made"
)
_OVERLAP = timedelta(seconds=5)  # a change is stamped before it is committed
_POLLS_A_SWEEP = 100  # only reading every task shows which were deleted


class LabellingConfig:
    def __init__(self, xml: str, project: str) -> None:
        parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
        try:
            self._root = ElementTree.fromstring(xml, parser)
        except ElementTree.ParseError as error:
            raise InputError(f"{project} has an unreadable labelling config: {error}") from None
        texts = {
            text.get("name"): field[1]
            for text in self._root.iter("Text")
            if (field := re.fullmatch(r"\$(\w+)", text.get("value", "")))
        }
        every = [each for each in self._root.iter("Choices") if each.get("toName") in texts]
        fitting = [each for each in every if each.get("choice") == "multiple"] or every
        if len(fitting) > 1:
            fitting = [each for each in fitting if each.get("name") == "labels"]
        if len(fitting) != 1:
            raise InputError(f"{project} {_NEEDS}")
        self._choices, self._project = fitting[0], project
        to_name = self._choices.attrib["toName"]
        self.form = Form(self._choices.get("name", ""), to_name, texts[to_name])

    def offering(self, labels: Iterable[str], single_label: bool) -> str | None:
        """The config with a choice for each of these too, or None if it needs no change."""
        takes_one = self._choices.get("choice") != "multiple"
        if self._choices.get("value") == "$choices":
            if takes_one == single_label:
                return None
            self._choices.set("choice", "single-radio" if single_label else "multiple")
            self._choices.set("required", str(single_label).lower())
            return ElementTree.tostring(self._root, encoding="unicode")
        if takes_one and not single_label:
            raise InputError(f"{self._project} {_NEEDS}")
        offered = {each.get("alias") or each.get("value") for each in self._choices.iter("Choice")}
        lacking = [name for name in dict.fromkeys(labels) if name not in offered]
        for name in lacking:
            ElementTree.SubElement(self._choices, "Choice", choice_of(name))
        return ElementTree.tostring(self._root, encoding="unicode") if lacking else None


class Project:
    """`wanted` is an id, or a title. A title that no project has gets a new one."""

    def __init__(self, api: Api, wanted: str) -> None:
        self._api = api
        self.id = int(wanted) if wanted.isdecimal() else self._titled(wanted)
        self.url = f"{api.url}/projects/{self.id}"
        self._path = f"projects/{self.id}/"
        self.form = self._config().form

    def offer(self, labels: Iterable[str], single_label: bool) -> None:
        """The config is read afresh, since the team may have edited it."""
        config = self._config()
        self.form = config.form
        if xml := config.offering(labels, single_label):
            self._api.call("PATCH", self._path, {"label_config": xml})

    def add(self, tasks: Sequence[Json]) -> int | None:
        """Every edition but the open-source one imports later, and gives the import's id."""
        id_: int | None = self._api.call("POST", f"{self._path}import", tasks).get("import")
        return id_

    def import_status(self, id_: int) -> tuple[str, str]:
        """With its error. It is unknown to a role that may import, but not change the project."""
        try:
            found = self._api.call("GET", f"{self._path}imports/{id_}/")
        except Refusal as refusal:
            if refusal.status not in (403, 404):
                raise
            return "unknown", ""
        return found["status"], " ".join(str(found.get("error")).split())[:LONGEST_CAUSE]

    def delete(self, task: int) -> None:
        self._unless_gone("DELETE", task)

    def keep_in_queue(self, task: int, annotations: int) -> None:
        """Until it has one annotation more than these."""
        self._unless_gone("PATCH", task, {"overlap": annotations + 1, "is_labeled": False})

    def tasks(self, since: datetime | None = None, last: int = 0) -> Iterator[Json]:
        """With their annotations. Paged by id, as a deletion would shift a task between pages."""
        recent = [_greater("updated_at", "Datetime", f"{since:%FT%T.%fZ}")] if since else []
        while True:
            filters = {"conjunction": "and", "items": [_greater("id", "Number", last), *recent]}
            query = to_json({"filters": filters, "ordering": ["tasks:id"]}).decode()
            page = self._api.call(
                "GET", "tasks/", project=self.id, fields="all", page_size=_PAGE, query=query
            )
            yield from page["tasks"]
            if not page["tasks"] or len(page["tasks"]) >= page["total"]:
                return
            last = page["tasks"][-1]["id"]

    def annotator(self, annotation: Json) -> str:
        """The e-mail address, which unlike a person's name is unique and cannot be edited."""
        user = annotation.get("completed_by")
        if isinstance(user, dict):
            if email := user.get("email"):
                return str(email)
            user = user.get("id")
        # It reads "Ann Lee ann@example.com, 7", and outlasts the user's membership.
        for word in reversed(str(annotation.get("created_username")).split()):
            if "@" in word:
                return word.removesuffix(",")
        return f"user {user}"

    def _titled(self, title: str) -> int:
        if not 3 <= len(title) <= LONGEST_TITLE:
            raise InputError(f"--project takes an id, or a title of 3 to {LONGEST_TITLE} letters")
        similar = self._api.call("GET", "projects/", title=title, page_size=_PAGE)["results"]
        ids = sorted(int(each["id"]) for each in similar if each["title"] == title)
        if len(ids) > 1:
            raise InputError(f"projects {ids} have the title {quoted(title)}; give --project ID")
        if ids:
            return ids[0]
        made = self._api.call("POST", "projects/", {"title": title, **_OWN_SETTINGS})
        logger.info("Made the project %s", quoted(title))
        return int(made["id"])

    def _config(self) -> LabellingConfig:
        found = self._api.call("GET", self._path)
        if "".join((found["label_config"] or "").split()) in ("", "<View></View>"):
            found = self._api.call("PATCH", self._path, _OWN_SETTINGS)
        return LabellingConfig(found["label_config"], self.url)

    def _unless_gone(self, method: str, task: int, body: object = None) -> None:
        try:
            self._api.call(method, f"tasks/{task}/", body)
        except Refusal as refusal:
            if refusal.status != 404:
                raise


def _greater(field: str, kind: str, value: object) -> dict[str, Any]:
    return {"filter": f"filter:tasks:{field}", "operator": "greater", "type": kind, "value": value}


class Submission(NamedTuple):
    updated_at: str
    annotator: str
    verdict: Annotation


class Task(NamedTuple):
    id: int
    asked_at: str
    expires_at: str | None
    labels: list[str]
    not_for: list[str]
    annotations: list[Submission]
    is_labelled: bool


class Mirror:
    """What a project holds of one stream, kept up by polling: a webhook is tried only once.

    Other tasks in the project are left alone. It keeps no instance.
    """

    def __init__(self, api: Api, project: Project, stream: str) -> None:
        self._api, self._project, self._stream = api, project, stream
        self.tasks: dict[Key, dict[int, Task]] = {}
        self._since: datetime | None = None
        self._polls = self._highest = 0

    def refresh(self, back_to: datetime | None) -> None:
        """A long import's tasks appear all at once, with stamps from as early as `back_to`."""
        since = self._since if self._polls % _POLLS_A_SWEEP else None
        if since and back_to:
            since = min(since, back_to - _OVERLAP)
        began = self._api.clock
        found = defaultdict[Key, dict[int, Task]](dict)
        # An import from before a restart is known only by its tasks' new ids.
        new = self._project.tasks(last=self._highest) if since else ()
        highest = self._highest
        for task in chain(self._project.tasks(since), new):
            highest = max(highest, task["id"])
            if (key := key_in(task["data"])) and task["data"]["stream"] == self._stream:
                found[key][task["id"]] = self._read(task)
        if since is None:
            self.tasks = {}
        for key, tasks in found.items():
            self.tasks.setdefault(key, {}).update(tasks)
        self._highest = highest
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
            Submission(each["updated_at"], project.annotator(each), verdict_of(each, project.form))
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
