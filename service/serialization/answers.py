"""Answers on the labels topic: writing them, and reading them into entries or into faults."""

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import to_json

from askwise.service.core.instance import Instance, check_width, is_part_of, kind_of, read_id
from askwise.service.core.state.answers import (
    Annotation,
    check_same_content,
    erased_id,
    propose_answer,
    unknown_id,
)
from askwise.service.core.state.entries import Answered, Check, Source
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import Rejected, explain, quoted
from askwise.service.messages import Answer
from askwise.service.serialization.faults import Fault, discreet, fault_in, id_of
from askwise.service.serialization.formats.json import parse_record
from askwise.service.serialization.instances import InstanceReader
from askwise.service.serialization.queries import Key
from askwise.service.transports.base import Outgoing, Position, Record
from askwise.service.transports.reading import is_another_topic


def answer_to(key: Key, labels: Annotation, **fields: Any) -> Answer:
    """No labels make a skip. The labels are the caller's to check."""
    fields |= {"labels": labels, "round": key.round if key.round != 1 else None}
    return Answer.model_construct(id=key.id, skip=labels is None, **fields)


def key_answered(answer: Answer) -> Key:
    return Key(str(answer.id), answer.round or 1)


def annotation_of(answer: Answer) -> Annotation:
    if isinstance(answer.labels, dict) and not answer.skip:
        return {name: bool(said) for name, said in answer.labels.items() if said is not None}
    return None if answer.skip or answer.labels is None else list(answer.labels)


def answer_record(topic: str, answer: Answer, instance: object = None) -> Outgoing:
    """`instance` is written as it is, since workers read it by their field settings."""
    given = vars(answer) | {"instance": instance}
    fields = {
        name: value for name, value in given.items() if value is not None and value is not False
    }
    return Outgoing(topic, to_json(fields), str(answer.id).encode())


class AnswersNote(NamedTuple):
    """The metadata of a commit of the labels topic."""

    timestamp: int
    topic_id: str

    @staticmethod
    def read(position: Position | None) -> "AnswersNote":
        """A commit that an operator made has none."""
        stamp, _, topic_id = (position.metadata if position else "").partition(" ")
        return AnswersNote(int(stamp), topic_id) if stamp.isdecimal() else AnswersNote(0, "")

    def at(self, offset: int) -> Position:
        return Position(offset, f"{self.timestamp} {self.topic_id}".rstrip())


def resumed(committed: Position, topic_id: str) -> Position:
    """Where to read on in the labels topic: at its beginning, if the commit was of another."""
    note = AnswersNote.read(committed)
    if is_another_topic(note.topic_id, topic_id):
        return AnswersNote(0, topic_id).at(0)
    return AnswersNote(note.timestamp, topic_id).at(committed.offset)


class AnswerOrder:
    """Timestamps can step back, and a correction must not lose to the answer before it."""

    def __init__(self) -> None:
        self._stamps: dict[int, int] = {}  # the latest timestamp so far in each partition

    def resume(self, committed: Mapping[int, Position | None]) -> None:
        for partition, at in committed.items():
            self._stamps[partition] = AnswersNote.read(at).timestamp

    def position(self, partition: int, offset: int, topic_id: str) -> Position:
        """To commit, so that `resume` can go on from it."""
        return AnswersNote(self._stamps.get(partition, 0), topic_id).at(offset)

    def stamped(self, record: Record) -> Record:
        stamp = max(self._stamps.get(record.partition, 0), record.timestamp)
        self._stamps[record.partition] = stamp
        return record._replace(timestamp=stamp)


def read_answers(
    reader: InstanceReader, records: Sequence[Record], ledger: Ledger
) -> tuple[list[tuple[Record, Answered]], list[Fault]]:
    """The ledger must have been folded to the journal's end since the records were read."""
    proposals, faults, introduced = [], [], dict[str, Instance]()
    width = ledger.width or reader.commonest_width(_widths(reader, records))
    for record in records:
        value: object = None
        try:
            value = parse_record(record.value)
            entry = _read_answer(reader, value, record, ledger, introduced)
            if entry.instance:
                check_width(entry.instance.width, width)
                check_same_content(entry.instance, introduced.setdefault(entry.id, entry.instance))
        except Rejected as error:
            sent = value.get("instance") if isinstance(value, dict) else None
            id_ = id_of(value) or id_of(reader.fields.standard(sent))
            faults.append(fault_in(record, error, id_))
        else:
            proposals.append((record, entry))
    return proposals, discreet(faults, ledger.erased)


def _widths(reader: InstanceReader, records: Sequence[Record]) -> Iterator[int]:
    for record in records:
        with suppress(Rejected):
            value = parse_record(record.value)
            given = (
                reader.fields.standard(value.get("instance")) if isinstance(value, dict) else None
            )
            features = given.get("features") if isinstance(given, dict) else None
            if isinstance(features, list) and features:
                yield len(features)


def _instance(
    reader: InstanceReader, sent: object, id_: str | None, record: Record, known: Instance | None
) -> Instance | None:
    """An answer for a known id needs no instance, so one that cannot be read is passed over."""
    if known:
        with suppress(Rejected):  # a query's own instance, which no field map applies to
            if is_part_of(Instance.from_json(sent, id_), known):
                return None
    given: Any = reader.fields.standard(sent)
    given = {**given, "id": id_} if id_ and isinstance(given, dict) else given
    try:
        return reader.instance(given, record, 0)
    except Rejected as error:
        if known:
            return None
        raise Rejected(error.reason, f"instance: {error}") from None


def _read_answer(
    reader: InstanceReader,
    value: object,
    record: Record,
    ledger: Ledger,
    introduced: Container[str],
) -> Answered:
    if not isinstance(value, dict):
        raise Rejected("invalid_answer", f"an answer is one object, not {kind_of(value)}")
    id_ = None if value.get("id") is None else read_id(value["id"])
    answer = _validated({**value, "id": None, "instance": None})
    instance = None
    if (sent := value.get("instance")) is not None:
        instance = _instance(reader, sent, id_, record, ledger.instance_of(id_ or ""))
        id_ = instance.id if instance else id_
    if id_ is None:
        raise Rejected("invalid_answer", "an answer needs an id")
    if ledger.erased.bars(id_, record.timestamp):
        raise erased_id(id_)
    if instance is None and not ledger.knows(id_) and id_ not in introduced:
        raise unknown_id(id_)
    said = annotation_of(answer)
    source = Source(record.timestamp, record.partition, record.offset)
    shown = answer.labels_revision if answer.desk else None
    revision = shown if shown in ledger.labels.revisions else None
    checks = Check(answer.checks.annotator, answer.checks.share) if answer.checks else None
    entry = propose_answer(
        ledger,
        id_,
        said,
        answer.annotator,
        source,
        instance,
        bool(answer.overrules),
        revision,
        checks,
    )
    entry = replace(entry, at_desk=True) if answer.desk else entry
    # Only a desk's answer says which round it is for, and whether it closes that.
    if not answer.desk or not (rounds := ledger.queries.of(id_).rounds):
        return entry
    if (answer.round or 1) < ledger.public_round(rounds[-1].asked):
        return replace(entry, earlier_round=True)
    unfinished = bool(answer.open and (entry.present or entry.absent))
    stepped = None if answer.stepped is None else tuple(answer.stepped)
    return replace(entry, earlier_round=False, unfinished=unfinished, stepped=stepped)


def _validated(value: dict[str, Any]) -> Answer:
    try:
        return Answer.model_validate(value)
    except ValidationError as error:
        if error.errors()[0]["loc"][:1] != ("labels",):
            raise Rejected("invalid_answer", explain(error)) from None
        wanted = "labels must be a list of names, or an object of true and false"
        raise Rejected("invalid_answer", f"{wanted}, not {quoted(value['labels'])}") from None
