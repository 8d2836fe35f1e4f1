"""Reading a stream's dead letters, and sending them again."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import ORACLE_FAILED
from askwise.service.messages import DeadLetter
from askwise.service.operations.originals import Originals
from askwise.service.serialization.arrow.framing import is_summary
from askwise.service.serialization.rewrite import Rewriter
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Outgoing, Record, Transport, publish_in_batches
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
