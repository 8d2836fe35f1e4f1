"""Reading a stream's dead letters, and sending them again."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import ORACLE_FAILED, Rejected
from askwise.service.messages import DeadLetter
from askwise.service.serialization.formats import is_summary, summary
from askwise.service.serialization.records import RecordReader, is_own_batch
from askwise.service.serialization.rewrite import Rewriter
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import (
    Outgoing,
    Oversized,
    Record,
    Repeated,
    Transport,
    publish_in_batches,
    size_of,
)
from askwise.service.transports.reading import scan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Letter:
    number: str  # its offset, after its partition if that is not 0
    time: int
    message: DeadLetter


def read_letters(
    transport: Transport, topics: Topics, kept: Callable[[Record], bool] = lambda record: True
) -> Iterator[Letter]:
    """Each once, though a crash may have published it twice."""
    seen, foreign, topic = set[int](), 0, topics.dead_letters
    with closing(scan(transport, topic)) as records:
        for record in records:
            if not record.value or not kept(record):
                continue
            try:
                message = DeadLetter.model_validate_json(record.value)
            except ValidationError:
                foreign += 1
                continue
            key = hash((message.topic, message.partition, message.offset, message.error))
            if key not in seen:
                seen.add(key)
                yield Letter(_number(record), record.timestamp, message)
    if foreign:
        log.warning("passing over %d record(s) of %s that are not dead letters", foreign, topic)


def standing_letters(transport: Transport, settings: Settings, ledger: Ledger) -> Iterator[Letter]:
    """Without those of erased instances, which the topic holds until it is compacted."""
    clean = Rewriter(settings, ledger.erased.bars).without_erased
    return read_letters(
        transport, Topics.of(settings), lambda each: not ledger.erased or bool(clean(each).value)
    )


def resend_fit(
    transport: Transport, settings: Settings, ledger: Ledger, letters: Sequence[Letter]
) -> dict[str, str]:
    """Returns why each of the others was not sent, by its number."""
    topics, refusals, fit, repeated = Topics.of(settings), {}, [], {}

    def needs_record(message: DeadLetter) -> bool:
        is_not_text = settings.reads_foreign_records or is_summary(message.original)
        return is_not_text and message.topic == topics.instances

    messages = (letter.message for letter in letters)
    originals = Originals(transport, settings, filter(needs_record, messages))
    for letter in letters:
        message = letter.message
        if needs_record(message):
            if record := originals.of(message):
                repeated[message.offset, record] = record  # once, however many letters it made
            else:
                refusals[letter.number] = "its record is no longer in the topic, or is too large"
        elif cause := why_not_resend(letter, topics, ledger):
            refusals[letter.number] = cause
        else:
            fit.append(letter)
    resend(transport, fit)
    publish_in_batches(transport, repeated.values())
    return refusals


def why_not_resend(letter: Letter, topics: Topics, ledger: Ledger) -> str | None:
    message = letter.message
    is_query = message.reason == ORACLE_FAILED
    if message.topic not in ((topics.queries,) if is_query else (topics.instances, topics.labels)):
        return "it is not from this stream's instances, queries or labels"
    if "schema_registry" in message.error and message.topic == topics.instances:
        return "give the workers' --config, with their schema_registry"
    if not message.original or message.truncated or (is_query and not _object_in(message)):
        return "its original is not there whole"
    if message.topic == topics.labels and _has_later_answer(letter, ledger):
        return "it would replace a later answer of its annotator"
    return None


def resend(transport: Transport, letters: Sequence[Letter]) -> None:
    records, queries = [], []
    for message in (letter.message for letter in letters):
        if message.reason == ORACLE_FAILED and (query := _object_in(message)):
            # The mark tells it from a repeat, which an oracle that gave up would pass over.
            value = to_json(query | {"resent": True})
            queries.append(Outgoing(message.topic, value, str(query["id"]).encode()))
        else:
            records.append(Outgoing(message.topic, (message.original or "").encode()))
    transport.publish([*records, *dict.fromkeys(queries)])


def _object_in(message: DeadLetter) -> dict[str, Any] | None:
    """The query or answer that was sent. Either has an id."""
    with suppress(ValueError):
        sent = from_json(message.original or "")
        if isinstance(sent, dict) and "id" in sent:
            return sent
    return None


def _has_later_answer(letter: Letter, ledger: Ledger) -> bool:
    message = letter.message
    if (answer := _object_in(message)) is None:
        return False
    annotator = answer.get("annotator") or None
    example = ledger.examples.by_id.get(message.id or "")
    if example is None or annotator not in list(example.heard):
        return False
    source = example.heard[annotator].source
    if source.partition == message.partition:
        return source.offset > message.offset
    return source.timestamp > letter.time


def _number(record: Record) -> str:
    return f"{record.partition}:{record.offset}" if record.partition else str(record.offset)


class Originals:
    """The producers' own records behind dead letters.

    A letter holds only text, with no key or headers. So on a topic of another format, what is sent
    again is the record itself, which the topic's other consumers can read too. The same goes for an
    Arrow record that was refused whole.
    """

    def __init__(
        self, transport: Transport, settings: Settings, letters: Iterable[DeadLetter]
    ) -> None:
        self._topic, self._reader = Topics.of(settings).instances, RecordReader(settings)
        self._records: dict[tuple[int, int], Record] = {}
        wanted = {(each.partition, each.offset) for each in letters if each.topic == self._topic}
        if not wanted:
            return
        limit = transport.max_record_bytes(self._topic)
        since = transport.end_offsets(self._topic) | dict(sorted(wanted, reverse=True))
        with closing(scan(transport, self._topic, since)) as records:
            for record in records:
                if (place := (record.partition, record.offset)) in wanted:
                    wanted.remove(place)
                    if size_of(record) <= limit and not isinstance(record.value, Oversized):
                        self._records[place] = record
                if not wanted:
                    break

    def of(self, letter: DeadLetter) -> Outgoing | None:
        """None if the topic no longer holds it there."""
        record = self._records.get((letter.partition, letter.offset))
        if record is None or not record.value or not letter.original:
            return None
        if is_summary(letter.original):
            return Repeated.of(record) if summary(record.value) == letter.original else None
        if record.value.decode(errors="replace").startswith(letter.original):
            return Repeated.of(record)
        if not self._holds(record, letter.original):
            return None
        if is_own_batch(record.value):
            return Outgoing(self._topic, f'{{"instances":[{letter.original}]}}'.encode())
        return Repeated.of(record)

    def _holds(self, record: Record, original: str) -> bool:
        with suppress(Rejected):
            items = self._reader.read(record, filtered=False).items
            return any(json.dumps(item, ensure_ascii=False).startswith(original) for item in items)
        return False
