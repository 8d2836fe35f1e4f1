"""One project in Label Studio: finding or making it, and reading and writing its tasks."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.errors import InputError, quoted
from askwise.service.oracles.label_studio.api import Api, Refusal
from askwise.service.oracles.label_studio.config import LabellingConfig
from askwise.service.serialization.label_studio import LABELLING_CONFIG

logger = logging.getLogger(__name__)

LONGEST_TITLE = 50
_PAGE = 100
_OWN_SETTINGS = {"label_config": LABELLING_CONFIG}


class Project:
    """`wanted` is an id, or a title. A title that no project has gets a new one."""

    def __init__(self, api: Api, wanted: str) -> None:
        self._api = api
        self.id = int(wanted) if wanted.isdecimal() else self._titled(wanted)
        self.url = f"{api.url}/projects/{self.id}"
        self._path = f"projects/{self.id}/"
        self.form = self._config().form

    def offer(self, labels: Iterable[str]) -> None:
        """The config is read afresh, since the team may have edited it."""
        config = self._config()
        self.form = config.form
        if xml := config.offering(labels):
            self._api.call("PATCH", self._path, {"label_config": xml})

    def add(self, tasks: Sequence[Json]) -> None:
        self._api.call("POST", f"{self._path}import", tasks)

    def delete(self, task: int) -> None:
        self._unless_gone("DELETE", task)

    def keep_in_queue(self, task: int, annotations: int) -> None:
        """Until it has one annotation more than these."""
        self._unless_gone("PATCH", task, {"overlap": annotations + 1, "is_labeled": False})

    def tasks(self, since: datetime | None = None) -> Iterator[Json]:
        """With their annotations. Paged by id, as a deletion would shift a task between pages."""
        last = 0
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
