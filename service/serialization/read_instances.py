"""Records of the instances topic, read into a batch for the core, or into faults."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import to_json

from askwise.models.features import Bools
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json, check_width
from askwise.service.errors import Rejected
from askwise.service.serialization.arrow.framing import is_arrow
from askwise.service.serialization.decoding.translator import Translator
from askwise.service.serialization.faults import Fault, fault_in, id_of
from askwise.service.serialization.json import items_of
from askwise.service.serialization.parsing import ArrowReading, parse_instances
from askwise.service.serialization.screening import GROWTH, NUMBER_BYTES, Columns
from askwise.service.settings import Settings
from askwise.service.settings.fields import FieldMap
from askwise.service.transports.base import Record

MAX_FAULTS_A_RECORD = 10_000
_POSITION_BYTES = 300  # the most that an id takes which is made from a position


class _Parsed(NamedTuple):
    record: Record
    items: list[Any]
    batched: bool  # or else the record is one bare instance


class _Rows:
    """The items of many records, numbered through."""

    def __init__(self, parsed: Sequence[_Parsed]) -> None:
        counts = [len(each.items) for each in parsed]
        self._parsed = parsed
        self._starts = np.cumsum([0, *counts]).tolist()
        self.records = np.repeat(np.arange(len(parsed)), counts).tolist()  # each row's, by number
        self.items = [item for each in parsed for item in each.items]
        self.partitions = np.repeat(np.array([p.record.partition for p in parsed], int), counts)

    def place(self, row: int) -> tuple[Record, int]:
        number = self.records[row]
        return self._parsed[number].record, row - self._starts[number]

    def item(self, row: int) -> object:
        """With a list in place of a vector that came from Arrow."""
        if not isinstance(item := self.items[row], dict):
            return item
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in item.items()}

    def fault(self, row: int, error: Rejected, id_: str | None) -> Fault:
        record, index = self.place(row)
        batched = self._parsed[self.records[row]].batched
        return fault_in(record, error, id_, index if batched else None, self.item(row))


@dataclass
class InstanceReader:
    fields: FieldMap
    max_bytes: int
    translator: Translator | None = None
    passed_over: Counter[str] = field(default_factory=Counter)  # by the last call of `instances`
    # The last records, if `instances` or `sample` stopped as those before had expanded too far.
    unread: Sequence[Record] = ()
    # Until the journal fixes the width, the commonest one rules: a first bad record must not.
    _widths: Counter[int] = field(default_factory=Counter)

    @staticmethod
    def of(settings: Settings) -> "InstanceReader":
        """For the instances topic. Any of its methods may raise RegistryUnavailable."""
        return InstanceReader(
            settings.fields(), settings.max_instance_bytes, Translator.of(settings)
        )

    def instances(
        self, records: Sequence[Record], width: int | None, filtered: bool = True
    ) -> tuple[Batch, list[Fault]]:
        """They are checked all at once. Only a row that is faulty or unusual is read on its own."""
        self.passed_over = Counter()
        faults: list[Fault] = []
        rows = _Rows(list(self._parse(records, filtered, faults)))
        is_mapped = self.fields != FieldMap()
        columns = Columns.of(
            list(map(self.fields.standard, rows.items)) if is_mapped else rows.items
        )
        valid = self._read_doubtful(rows, columns, faults)
        if faults:
            order = {(each.partition, each.offset): at for at, each in enumerate(records)}
            faults.sort(key=lambda fault: order[fault.record.partition, fault.record.offset])
        for row in [row for row, id_ in enumerate(columns.ids) if id_ is None and valid[row]]:
            columns.ids[row] = position(*rows.place(row))
        valid[self._of_wrong_width(rows, columns, width, faults)] = False
        good, partitions = columns.where(valid), rows.partitions[valid]
        batch = Batch.of_columns(
            good.ids, good.vectors, good.named, good.texts, good.metas, partitions
        )
        return batch, faults

    def items(
        self, record: Record, reading: ArrowReading | None = None
    ) -> tuple[Record, list[Any]]:
        """Unchecked, with the record that `instance` takes for them. Raises Rejected."""
        record, value = self._value(record, Counter(), True, reading)
        return record, items_of(value)

    def commonest_width(self, more: Iterable[int]) -> int | None:
        self._widths.update(more)
        self._widths = Counter(dict(self._widths.most_common(10)))
        return next(iter(self._widths), None)

    def sample(
        self, records: Sequence[Record], width: int | None, draw: Callable[[], bool]
    ) -> Batch:
        """The valid ones among the instances that are drawn. The rest are not even checked."""
        instances, partitions, reading = [], [], ArrowReading()
        for record in self._while_room(records, reading):
            items: list[Any] = []
            with suppress(Rejected):
                record, items = self.items(record, reading)
            for index in [index for index in range(len(items)) if draw()]:
                with suppress(Rejected):
                    instance = self.instance(self.fields.standard(items[index]), record, index)
                    check_width(instance.width, width)
                    width = width or instance.width
                    instances.append(instance)
                    partitions.append(record.partition)
        return Batch.of(instances, np.array(partitions, dtype=int))

    def unchecked(self, record: Record) -> Iterator[tuple[str, Json]]:
        """Each object in the record that has a usable id or gets one, whether valid or not."""
        with suppress(Rejected):
            for index, item in enumerate(self.items(record)[1]):
                if isinstance(value := self.fields.standard(item), dict):
                    given = value.get("id") is not None
                    if id_ := id_of(value) if given else position(record, index):
                        yield id_, value

    def instance(self, value: object, record: Record, index: int) -> Instance:
        default_id = position(record, index)
        instance = Instance.from_json(value, default_id)
        most_bytes = GROWTH * (len(record.value or b"") + len(default_id))
        if most_bytes > self.max_bytes or is_arrow(record.value):  # which may be compressed
            self._check_size(instance)
        return instance

    def _while_room(self, records: Sequence[Record], reading: ArrowReading) -> Iterator[Record]:
        """A poll is bounded in bytes as they were sent, and Arrow's may stand for far more."""
        self.unread = ()
        for at, record in enumerate(records):
            if reading.load >= 1:
                self.unread = records[at:]
                return
            yield record

    def _parse(
        self, records: Sequence[Record], filtered: bool, faults: list[Fault]
    ) -> Iterator[_Parsed]:
        reading = ArrowReading(self.fields.vector_column)
        for record in self._while_room(records, reading):
            if record.value is None and record.key is not None:
                self.passed_over["tombstone"] += 1
                continue
            try:
                record, value = self._value(record, self.passed_over, filtered, reading)
                items = items_of(value)
            except Rejected as error:
                faults.append(fault_in(record, error))
            else:
                yield _Parsed(record, items, batched=not items or items[0] is not value)

    def _value(
        self,
        record: Record,
        passed_over: Counter[str],
        filtered: bool,
        reading: ArrowReading | None,
    ) -> tuple[Record, object]:
        if translator := self.translator:
            if is_arrow(record.value):  # its vectors need not go through JSON
                return record, translator.wanted(record, passed_over, filtered, reading)
            record = translator.translate(record, passed_over, filtered)
        return record, parse_instances(record.value, reading)

    def _read_doubtful(self, rows: _Rows, columns: Columns, faults: list[Fault]) -> Bools:
        """Returns which rows are valid."""
        valid, counts, last = np.ones(len(rows.items), dtype=bool), Counter[int](), {}
        doubtful = columns.doubtful(self.max_bytes - _POSITION_BYTES)
        for row in map(int, np.flatnonzero(doubtful)):
            standard = self.fields.standard(rows.item(row))
            try:
                columns.put(row, self.instance(standard, *rows.place(row)))
            except Rejected as error:
                valid[row] = False
                columns.vectors[row] = None  # so that it has no say in the width
                counts[number := rows.records[row]] += 1
                if counts[number] <= MAX_FAULTS_A_RECORD:
                    faults.append(rows.fault(row, error, id_of(standard)))
                else:
                    last[number] = row
        for number, row in last.items():
            rest = counts[number] - MAX_FAULTS_A_RECORD
            error_text = f"{rest} more instances of this record are invalid"
            faults.append(Fault(rows.place(row)[0], "invalid_instance", error_text))
        return valid

    def _of_wrong_width(
        self, rows: _Rows, columns: Columns, width: int | None, faults: list[Fault]
    ) -> list[int]:
        widths = [None if vector is None else len(vector) for vector in columns.vectors]
        if width is None:
            width = self.commonest_width(filter(None, widths))
        wrong = [row for row, each in enumerate(widths) if each and each != width]
        for row in wrong:
            try:
                check_width(widths[row], width)
            except Rejected as error:
                faults.append(rows.fault(row, error, columns.ids[row]))
        return wrong

    def _check_size(self, instance: Instance) -> None:
        if instance.width and instance.text is None and instance.meta is None:
            most_bytes = NUMBER_BYTES * (instance.width + 1) + GROWTH * len(instance.id)
            if most_bytes <= self.max_bytes:
                return
        if (size := len(to_json(instance.to_json()))) > self.max_bytes:
            cause = f"the instance takes {size:,} bytes, over the limit of {self.max_bytes:,}"
            raise Rejected("too_large", cause)


def position(record: Record, index: int) -> str:
    """The id of an instance that came without one."""
    return f"{record.topic}-{record.partition}-{record.offset}-{index}"
