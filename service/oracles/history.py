"""What an oracle has answered, as the labels topic tells it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from askwise.service.core.instance import Json
from askwise.service.serialization.formats.json import parse_record
from askwise.service.serialization.read_queries import Key, key_of
from askwise.service.serialization.write_replies import Verdict
from askwise.service.transports.base import Record, Transport
from askwise.service.transports.reading import scan


class Said(NamedTuple):
    """A `Reply` as it was published."""

    key: Key
    verdict: Verdict
    revision: int | None
    stepped: list[str] | None
    withdraws: bool
    offset: int
    timestamp: int


class LabelsReader:
    """Goes on from where it was after a failure, and starts again if the topic is made anew."""

    def __init__(self, transport: Transport, topic: str) -> None:
        self._transport, self._topic = transport, topic
        self._read: dict[int, int] = {}
        self._topic_id = ""  # of the topic that those offsets belong to

    def read_on(self, take: Callable[[Any, Record], None]) -> None:
        """To the topic's end. An answer that `take` finds malformed is for a worker to report."""
        if (topic_id := self._transport.topic_id(self._topic)) != self._topic_id:
            self._topic_id, self._read = topic_id, {}
        for record in scan(self._transport, self._topic, self._read):
            with suppress(ValueError, TypeError, KeyError, AttributeError):
                take(parse_record(record.value), record)
            self._read[record.partition] = record.offset + 1


class History:
    """The answers on the labels topic whose `field` holds `name`. A query's latest one counts."""

    def __init__(self, transport: Transport, topic: str, field: str, name: str) -> None:
        self.done: set[Key] = set()
        self.failed_at: dict[Key, int] = {}  # done only by giving up, on the query at this offset
        self.so_far: dict[Key, dict[str, Verdict]] = {}  # by annotator, on queries left open
        self.said: dict[str, dict[Key, Verdict]] = {}  # the latest, by annotator, if shared
        self.by_id: dict[str, dict[str, list[Said]]] = {}  # by annotator, oldest first, if shared
        self._reader = LabelsReader(transport, topic)
        self._field, self._name = field, name

    def catch_up(self) -> None:
        self._reader.read_on(self._take)

    def note(self, answer: Json, offset: int, timestamp: int) -> None:
        key = key_of(answer)
        if self._field == "desk":
            self.said.setdefault(answer["annotator"], {})[key] = answer.get("labels")
            self._remember(answer, offset, timestamp)
        self.failed_at.pop(key, None)
        if answer.get("open"):
            self.done.discard(key)
            self.so_far.setdefault(key, {})[answer["annotator"]] = answer.get("labels")
            return
        self.done.add(key)
        self.so_far.pop(key, None)
        if isinstance(failed_at := answer.get("failed_at"), int):
            self.failed_at[key] = failed_at

    def _take(self, answer: Json, record: Record) -> None:
        if answer[self._field] == self._name:
            self.note(answer, record.offset, record.timestamp)

    def _remember(self, answer: Json, offset: int, timestamp: int) -> None:
        key, verdict = key_of(answer), answer.get("labels")
        replies = self.by_id.setdefault(key.id, {}).setdefault(answer["annotator"], [])
        # What was noted when it was published is read back later.
        replies[:] = [each for each in replies if each.offset != offset]
        if verdict is not None and replies and replies[-1].key == key:
            replies[-1] = replies[-1]._replace(verdict={}, stepped=None)  # only its offset matters
        notes = answer.get("labels_revision"), answer.get("stepped"), bool(answer.get("overrules"))
        replies.append(Said(key, verdict, *notes, offset, timestamp))
