"""Taking things back: erasing instances, retracting answers, and removing erased bytes."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.core.state.entries import (
    Answered,
    Asked,
    Doubted,
    Erased,
    Readmitted,
    Retracted,
)
from askwise.service.core.state.ledger import Ledger, Outcome
from askwise.service.core.state.taking_back import changed_by, digests_in_parts
from askwise.service.core.state.wordings import stem_of
from askwise.service.errors import AskwiseError, Rejected
from askwise.service.serialization.faults import id_of
from askwise.service.serialization.formats.json import items_of, parse_record
from askwise.service.serialization.instances import InstanceReader, position
from askwise.service.serialization.records import require_readable
from askwise.service.serialization.results import result, result_records
from askwise.service.serialization.rewrite import Rewriter, stand_in_id
from askwise.service.settings import Settings, Topics
from askwise.service.storage.dump import Head, dump_text, encode_dump_record, fold_dump, parts_of
from askwise.service.storage.journal import Journal, OnProgress, read_ledger
from askwise.service.transports import labelling_folder
from askwise.service.transports.base import (
    BrokerUnavailable,
    Outgoing,
    Record,
    Transport,
    publish_in_batches,
)
from askwise.service.transports.reading import scan
from askwise.service.view import Unrecorded

_RECORDS_AT_ONCE = 20  # each may be a megabyte, and other writers wait meanwhile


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
    transport: Transport,
    settings: Settings,
    ledger: Ledger,
    wanted: Mapping[str, str],
    rows: Iterable[Json] = (),
) -> list[str]:
    """Of the instances in the journal, the topics and `rows` with all these values in `meta`."""
    found = {
        held.id: None
        for held in _all_held(transport, settings, ledger, rows)
        if all(_has(held.meta, *each) or _spells(held.unparsed, *each) for each in wanted.items())
        and not ledger.erased.bars(held.id, held.sent)
    }
    return list(found)


def with_wordings(
    transport: Transport,
    settings: Settings,
    ledger: Ledger,
    ids: Sequence[str],
    rows: Iterable[Json] = (),
) -> list[str]:
    """In a labelling folder, an id stands for its row as it was before and after every edit."""
    if labelling_folder(transport, settings):
        stems = dict.fromkeys(map(stem_of, ids))
        held = (each.id for each in _all_held(transport, settings, ledger, rows))
        ids = [*ids, *stems, *(id_ for id_ in held if stem_of(id_) in stems)]
    return list(dict.fromkeys(ids))


def erase_ids(journal: Journal, ids: Sequence[str]) -> None:
    journal.propose([Erased(part) for part in digests_in_parts(ids)])


def withdraw_results(
    transport: Transport, topics: Topics, ledger: Ledger, ids: Sequence[str]
) -> None:
    """Tells the readers of results which of these ids are erased. Workers know only digests.

    It is a revision and no tombstone, so that it outranks a result that is written after it.
    """
    if ledger.results.was_on and transport.partitions(topic := topics.results):
        erased = ledger.erased
        notes = (result(i, [], "erased", erased.offset_of(i), None) for i in ids if erased.bars(i))
        limit = transport.max_record_bytes(topic)
        publish_in_batches(transport, result_records(notes, topic, limit))


def readmit_ids(journal: Journal, ids: Sequence[str]) -> None:
    journal.propose([Readmitted(part) for part in digests_in_parts(ids)])


def _all_held(
    transport: Transport, settings: Settings, ledger: Ledger, rows: Iterable[Json]
) -> Iterator[_Held]:
    yield from (_Held(str(row["id"]), row.get("meta")) for row in rows)
    topics, reader = Topics.of(settings), InstanceReader.of(settings)
    for _, _, entry in ledger.accepted:
        if isinstance(entry, Asked | Answered) and entry.instance:
            yield _Held(entry.instance.id, entry.instance.meta)
    finders = {
        topics.instances: _in_instances,
        topics.labels: _in_answer,
        topics.dead_letters: _in_letter,
    } | ({topics.results: _in_result} if ledger.results.was_on else {})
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
    for index, item in enumerate(reader.items(record)):
        if isinstance(value := reader.fields.standard(item), dict):
            id_ = position(record, index) if value.get("id") is None else id_of(value)
            yield _Held(id_ or stand_in_id(value), value.get("meta"), record.timestamp)


def _in_answer(record: Record, reader: InstanceReader) -> Iterator[_Held]:
    answer = parse_record(record.value)
    sent = answer.get("instance") if isinstance(answer, dict) else None
    if isinstance(given := reader.fields.standard(sent), dict):
        id_ = id_of(answer) or id_of(given) or position(record, 0)
        yield _Held(id_, given.get("meta"), record.timestamp)


def _in_result(record: Record, reader: InstanceReader) -> Iterator[_Held]:
    if isinstance(value := parse_record(record.value), dict) and (id_ := id_of(value)):
        yield _Held(id_, value.get("meta"), record.timestamp)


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


class Retraction:
    """The answers that an entry would change. Nothing is changed until `carry_out`."""

    def __init__(
        self, transport: Transport, settings: Settings, entry: Retracted, progress: OnProgress
    ) -> None:
        waiting = Unrecorded(transport, settings)
        ledger = read_ledger(transport, Topics.of(settings), progress)
        recorded = len(ledger.accepted)
        self.refusal = waiting.fold_into(ledger).refusal
        self._entry, self._unrecorded = entry, [each.entry for each in ledger.accepted[recorded:]]
        self.answers = answers_changed(ledger, entry)
        self.annotators = {
            e.entry.annotator for e in ledger.accepted if isinstance(e.entry, Answered)
        }

    def carry_out(self, journal: Journal) -> int:
        """Returns how many answers it changed.

        The waiting answers go first, as a worker would propose them. One that comes to them later
        finds them superseded.
        """
        journal.catch_up()
        before = journal.ledger.retracted
        journal.propose([*self._unrecorded, self._entry])
        return abs(journal.ledger.retracted - before)


def answers_changed(ledger: Ledger, entry: Retracted) -> list[Answered]:
    is_changed, entries = changed_by(entry), (each.entry for each in ledger.accepted)
    return [each for each in entries if isinstance(each, Answered) and is_changed(each)]


def ask_again(journal: Journal, answers: Sequence[Answered]) -> int:
    """For their instances that have no other answer. Returns how many will be asked for."""
    examples = journal.ledger.examples.by_id
    ids = dict.fromkeys(a.id for a in answers if a.id in examples and not examples[a.id].votes)
    return journal.propose([Doubted(id_) for id_ in ids]).count(Outcome.ACCEPTED)


class Plan(NamedTuple):
    records: int  # that the journal holds
    entries: int  # that will be left
    erased: int  # ids
    copies: dict[str, int]  # for each other topic that has any, the records that may hold one
    unreadable: dict[str, int]  # of those, the ones that go whole, as they cannot be read
    ids_unknown: bool  # no instance has an id where the settings look for it


def plan_compaction(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> Plan:
    topics = Topics.of(settings)
    ledger = read_ledger(transport, topics, progress)
    rewriter = Rewriter(settings, ledger.erased.bars, ledger.results.was_on)
    searched = rewriter.topics if ledger.erased else []
    counts = {topic: sum(1 for _ in _rewritten(transport, topic, rewriter)) for topic in searched}
    return Plan(
        records=ledger.offset - transport.start_offsets(topics.journal)[0],
        entries=len(ledger.accepted),
        erased=len(ledger.erased),
        copies={topic: count for topic, count in counts.items() if count},
        unreadable=rewriter.unreadable,
        ids_unknown=ids_are_unknown(rewriter, ledger, topics),
    )


def ids_are_unknown(rewriter: Rewriter, ledger: Ledger, topics: Topics) -> bool:
    """Whether erased instances may hide among those that the rewriter has seen."""
    by_place = any(id_.startswith(f"{topics.instances}-") for id_ in ledger.queries.first)
    return bool(ledger.erased and rewriter.lacked_ids and not rewriter.found_ids and not by_place)


def compact_stream(
    transport: Transport, settings: Settings, progress: OnProgress | None = None
) -> None:
    """Where the broker cannot rewrite records, the other topics wait for its retention."""
    topics = Topics.of(settings)
    ledger = compact_journal(transport, topics.journal, progress)
    if not transport.can_rewrite:
        return
    rewriter = Rewriter(settings, ledger.erased.bars, ledger.results.was_on)
    for topic in rewriter.topics if ledger.erased else ():
        records = _rewritten(transport, topic, rewriter)
        while batch := list(islice(records, _RECORDS_AT_ONCE)):
            transport.rewrite(batch)
    transport.shred()


def compact_journal(transport: Transport, topic: str, progress: OnProgress | None = None) -> Ledger:
    """While the workers go on. Returns the ledger that was dumped.

    The journal gets a dump of its state, and loses what came before only once that is whole. So it
    folds to the same ledger after every step, and a compaction that was killed is simply run again.
    """
    with closing(Journal(transport, topic)) as journal:
        journal.catch_up(progress)
        (head,) = transport.publish([Outgoing(topic, encode_dump_record(Head()), partition=0)])
        journal.stop_at(head)
    ledger = journal.ledger
    if ledger.offset != head:
        raise BrokerUnavailable(f"{topic} changed while it was being compacted: try again")
    text = dump_text(ledger.accepted, ledger.offset, ledger.time)
    try:
        fold_dump(text, Ledger())  # it is about to be the only copy
    except ValueError as error:
        raise AskwiseError(
            f"{topic} is left as it was, since its dump is faulty: {error}"
        ) from None
    parts = parts_of(text, head, transport.max_record_bytes(topic))
    publish_in_batches(transport, (Outgoing(topic, part, partition=0) for part in parts))
    transport.delete_before(topic, {0: head})
    return ledger


def _rewritten(transport: Transport, topic: str, rewriter: Rewriter) -> Iterator[Record]:
    with closing(scan(transport, topic)) as records:
        for record in records:
            if (clean := rewriter.without_erased(record)) is not record:
                yield clean
