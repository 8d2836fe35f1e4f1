"""What has been answered, as the labels topic tells it."""

from collections.abc import Iterator
from contextlib import suppress

from askwise.service.core.state.answers import Annotation
from askwise.service.messages import Answer
from askwise.service.serialization.answers import annotation_of, key_answered
from askwise.service.serialization.formats.json import parse_record
from askwise.service.serialization.queries import Key
from askwise.service.transports.base import Transport
from askwise.service.transports.reading import scan


class LabelsReader:
    """Goes on from where it was after a failure, and starts again if the topic is made anew."""

    def __init__(self, transport: Transport, topic: str) -> None:
        self._transport, self._topic = transport, topic
        self._read: dict[int, int] = {}
        self._topic_id = ""  # of the topic that those offsets belong to

    def read_on(self) -> Iterator[Answer]:
        """To the topic's end. A malformed answer is for a worker to report."""
        if (topic_id := self._transport.topic_id(self._topic)) != self._topic_id:
            self._topic_id, self._read = topic_id, {}
        for record in scan(self._transport, self._topic, self._read):
            self._read[record.partition] = record.offset + 1
            with suppress(ValueError):
                if isinstance(value := parse_record(record.value), dict):
                    yield Answer.model_validate(value | {"instance": None})


class History:
    """One oracle's answers. A query's latest one counts."""

    def __init__(self) -> None:
        self.done: set[Key] = set()
        self.failed_at: dict[Key, int] = {}  # done only by giving up, on the query at this offset
        self.said: dict[str, dict[Key, Annotation]] = {}  # at a desk, the latest by annotator

    def note(self, answer: Answer) -> None:
        key = key_answered(answer)
        if answer.desk:
            self.said.setdefault(answer.annotator or "", {})[key] = annotation_of(answer)
        self.failed_at.pop(key, None)
        if answer.open:
            self.done.discard(key)
            return
        self.done.add(key)
        if answer.failed_at is not None:
            self.failed_at[key] = answer.failed_at
