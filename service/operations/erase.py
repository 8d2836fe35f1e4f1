"""Finding the instances that a user wants erased, and proposing that they are."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from typing import NamedTuple

from pydantic_core import to_json

from askwise.service.core.state.entries import Answered, Asked, Erased, Readmitted
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.taking_back import digests_in_parts
from askwise.service.core.state.wordings import stem_of
from askwise.service.errors import Rejected
from askwise.service.serialization.faults import id_of
from askwise.service.serialization.json import items_of, parse_record
from askwise.service.serialization.parsing import require_readable
from askwise.service.serialization.read_instances import InstanceReader, position
from askwise.service.serialization.rewrite import stand_in_id
from askwise.service.settings import Settings, Topics
from askwise.service.storage.journal import Journal
from askwise.service.transports import labelling_folder
from askwise.service.transports.base import Record, Transport
from askwise.service.transports.reading import scan


class Loss(NamedTuple):
    """What the journal holds of some ids."""

    queries: int
    answers: int


class _Held(NamedTuple):
    """An instance, somewhere in the stream."""

    id: str
    meta: object
    sent: int | None = None  # the time of its record, if it is from a topic
    unparsed: str = ""  # in place of `meta`, where that cannot be read


def loss_of(ledger: Ledger, ids: Collection[str]) -> Loss:
    wanted, entries = set(ids), [each.entry for each in ledger.accepted]
    return Loss(
        sum(isinstance(each, Asked) and each.instance.id in wanted for each in entries),
        sum(isinstance(each, Answered) and each.id in wanted for each in entries),
    )


def ids_with_meta(
    transport: Transport, settings: Settings, ledger: Ledger, wanted: Mapping[str, str]
) -> list[str]:
    """Of the instances in the journal and the topics that have all these values in `meta`."""
    found = {
        held.id: None
        for held in _all_held(transport, settings, ledger)
        if all(_has(held.meta, *each) or _spells(held.unparsed, *each) for each in wanted.items())
        and not ledger.erased.bars(held.id, held.sent)
    }
    return list(found)


def with_wordings(
    transport: Transport, settings: Settings, ledger: Ledger, ids: Sequence[str]
) -> list[str]:
    """In a labelling folder, an id stands for its row as it was before and after every edit."""
    if labelling_folder(transport, settings):
        stems = dict.fromkeys(map(stem_of, ids))
        held = (each.id for each in _all_held(transport, settings, ledger))
        ids = [*ids, *stems, *(id_ for id_ in held if stem_of(id_) in stems)]
    return list(dict.fromkeys(ids))


def erase_ids(journal: Journal, ids: Sequence[str]) -> None:
    journal.propose([Erased(part) for part in digests_in_parts(ids)])


def readmit_ids(journal: Journal, ids: Sequence[str]) -> None:
    journal.propose([Readmitted(part) for part in digests_in_parts(ids)])


def _all_held(transport: Transport, settings: Settings, ledger: Ledger) -> Iterator[_Held]:
    topics, reader = Topics.of(settings), InstanceReader.of(settings)
    for _, _, entry in ledger.accepted:
        if isinstance(entry, Asked | Answered) and entry.instance:
            yield _Held(entry.instance.id, entry.instance.meta)
    finders = {
        topics.instances: _in_instances,
        topics.labels: _in_answer,
        topics.dead_letters: _in_letter,
    }
    for topic, find in finders.items():
        with closing(scan(transport, topic)) as records:
            for record in records:
                try:
                    yield from find(record, reader)
                except Rejected:
                    text = (record.value or b"").decode(errors="replace")
                    yield _Held(stand_in_id(record.value), None, record.timestamp, text)


def _in_instances(record: Record, reader: InstanceReader) -> Iterator[_Held]:
    require_readable(record)
    for index, item in enumerate(reader.items(record)[1]):
        if isinstance(value := reader.fields.standard(item), dict):
            id_ = position(record, index) if value.get("id") is None else id_of(value)
            yield _Held(id_ or stand_in_id(value), value.get("meta"), record.timestamp)


def _in_answer(record: Record, reader: InstanceReader) -> Iterator[_Held]:
    answer = parse_record(record.value)
    sent = answer.get("instance") if isinstance(answer, dict) else None
    if isinstance(given := reader.fields.standard(sent), dict):
        id_ = id_of(answer) or id_of(given) or position(record, 0)
        yield _Held(id_, given.get("meta"), record.timestamp)


def _in_letter(record: Record, reader: InstanceReader) -> Iterator[_Held]:
    """Its original is an instance, a batch, an answer or a query, and may be cut short."""
    if not isinstance(letter := parse_record(record.value), dict):
        return
    id_, original = id_of(letter) or stand_in_id(record.value), str(letter.get("original"))
    try:
        items = items_of(parse_record(original.encode(errors="replace")))
    except Rejected:
        yield _Held(id_, None, record.timestamp, original)
        return
    inner = [item.get("instance") for item in items if isinstance(item, dict)]
    for value in [*inner, *map(reader.fields.standard, [*items, *inner])]:
        if isinstance(value, dict):
            yield _Held(id_, value.get("meta"), record.timestamp)


def _spells(text: str, field: str, value: str) -> bool:
    """Whether JSON that is broken or cut short has the field with this value."""
    if not text:
        return False
    *outer, key = (to_json(name).decode() for name in field.split("."))
    forms = {value, to_json(value).decode(), json.dumps(value)}
    pair = rf"{re.escape(key)}\s*:\s*(\[([^\]]*,)?\s*)?({'|'.join(map(re.escape, forms))})"
    return all(name in text for name in outer) and bool(re.search(rf"{pair}\s*([,}}\]]|\Z)", text))


def _has(meta: object, field: str, value: str) -> bool:
    """A dot in `field` leads into an object, and a list has each of its items."""
    if isinstance(meta, list):
        return any(_has(item, field, value) for item in meta)
    if not isinstance(meta, dict):
        return False
    if field in meta:
        items = meta[field] if isinstance(meta[field], list) else [meta[field]]
        return any(value == (x if isinstance(x, str) else to_json(x).decode()) for x in items)
    outer, _, inner = field.partition(".")
    return _has(meta.get(outer), inner, value)
