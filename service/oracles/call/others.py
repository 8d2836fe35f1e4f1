"""What other annotators have answered, so that the function is not paid for it again."""

import time
from typing import Any

from askwise.service.core.instance import Json
from askwise.service.core.state.config import label_key
from askwise.service.oracles.history import LabelsReader
from askwise.service.serialization.read_queries import Key, QueryFields, key_of
from askwise.service.transports.base import Record, Transport

_FRESH_SECONDS = 0.25  # since a look costs a round trip, and a function may be quick


class OthersAnswers:
    """Read from the labels topic, so that an answer counts before a worker has recorded it."""

    def __init__(self, transport: Transport, topic: str, own_name: str) -> None:
        self._reader, self._own_name = LabelsReader(transport, topic), own_name
        self._latest: dict[Key, dict[str | None, Any]] = {}  # by annotator; None for a skip
        self._fresh_until = 0.0

    def have_judged(self, query: QueryFields) -> bool:
        """Whether they have judged all of its labels. An answer with an unknown label is void."""
        if time.monotonic() >= self._fresh_until:
            self._reader.read_on(self._take)
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        wanted, judged = set(map(_key, query["label_set"])), set[str]()
        for said in self._latest.get(key_of(query), {}).values():
            if isinstance(said, list | dict) and wanted.issuperset(map(_key, said)):
                if isinstance(said, list):
                    return True
                judged.update(_key(name) for name in said if said[name] is not None)
        return judged >= wanted

    def _take(self, answer: Json, _: Record) -> None:
        if (annotator := answer.get("annotator")) != self._own_name:
            said = None if answer.get("skip") else answer["labels"]
            self._latest.setdefault(key_of(answer), {})[annotator] = said


def _key(name: object) -> str:
    return label_key(str(name))
