"""Records of the instances topic, read into a batch for the core, or into faults."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from askwise.models.features import Bools
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Instance, Json, check_width
from askwise.service.core.state.taking_back import Erasures
from askwise.service.errors import Rejected
from askwise.service.serialization.faults import Fault, fault_in, id_of
from askwise.service.serialization.records import Items, RecordReader
from askwise.service.serialization.validation import Columns, check_size
from askwise.service.settings import Settings
from askwise.service.settings.fields import FieldMap
from askwise.service.transports.base import Record

MAX_FAULTS_A_RECORD = 10_000
_POSITION_BYTES = 300  # the most that an id takes which is made from a position


class _Rows:
    """The items of many records, numbered through."""

    def __init__(self, parsed: Sequence[Items]) -> None:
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
        """With a list in place of a vector that came as an array."""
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
    records: RecordReader = field(default_factory=RecordReader)
    passed_over: Counter[str] = field(default_factory=Counter)  # by the last call of `instances`
    # The last records, if `instances` or `sample` stopped as those before had expanded too far.
    unread: Sequence[Record] = ()
    # Until the journal fixes the width, the commonest one rules: a first bad record must not.
    _widths: Counter[int] = field(default_factory=Counter)

    @staticmethod
    def of(settings: Settings) -> "InstanceReader":
        """For the instances topic. Any of its methods may raise RegistryUnavailable."""
        return InstanceReader(
            settings.fields(), settings.max_instance_bytes, RecordReader(settings)
        )

    def instances(
        self, records: Sequence[Record], width: int | None, filtered: bool = True
    ) -> tuple[Batch, list[Fault]]:
        """They are checked all at once. Only a row that is faulty or unusual is read on its own."""
        self.passed_over = Counter()
        faults: list[Fault] = []
        read = self._read(records, faults, self.passed_over, filtered, self.fields.vector_column)
        rows = _Rows(list(read))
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

    def items(self, record: Record) -> list[Any]:
        """Unchecked. Raises Rejected."""
        return self.records.read(record).items

    def commonest_width(self, more: Iterable[int]) -> int | None:
        self._widths.update(more)
        self._widths = Counter(dict(self._widths.most_common(10)))
        return next(iter(self._widths), None)

    def sample(
        self, records: Sequence[Record], width: int | None, draw: Callable[[], bool]
    ) -> Batch:
        """The valid ones among the instances that are drawn. The rest are not even checked."""
        instances, partitions = [], []
        for record, items, _, _ in self._read(records, [], Counter()):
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
            for index, item in enumerate(self.items(record)):
                if isinstance(value := self.fields.standard(item), dict):
                    given = value.get("id") is not None
                    if id_ := id_of(value) if given else position(record, index):
                        yield id_, value

    def instance(self, value: object, record: Record, index: int) -> Instance:
        instance = Instance.from_json(value, position(record, index))
        check_size(instance, self.max_bytes)
        return instance

    def _read(
        self,
        records: Sequence[Record],
        faults: list[Fault],
        passed_over: Counter[str],
        filtered: bool = True,
        vector_column: str | None = None,
    ) -> Iterator[Items]:
        """A poll is bounded in bytes as they were sent, and those may stand for far more."""
        self.unread, load = (), 0.0
        for at, record in enumerate(records):
            if load >= 1:
                self.unread = records[at:]
                return
            if record.value is None and record.key is not None:
                passed_over["tombstone"] += 1
                continue
            try:
                items = self.records.read(record, passed_over, filtered, vector_column)
            except Rejected as error:
                faults.append(fault_in(record, error))
            else:
                load += items.load
                yield items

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


def position(record: Record, index: int) -> str:
    """The id of an instance that came without one."""
    return f"{record.topic}-{record.partition}-{record.offset}-{index}"


def without_erased(
    batch: Batch, records: Sequence[Record], reader: InstanceReader, erased: Erasures
) -> tuple[Batch, list[Fault]]:
    """`batch` was read from `records`. There is a fault for each record that held an erased one."""
    suspects = set(filter(erased.times, batch.ids)) if erased else set()
    if not suspects:
        return batch, []
    # Only its record's time tells an erased instance from a later one with the same id.
    faults, allowed = [], []
    for record in records:
        held = {id_ for id_, _ in reader.unchecked(record)} & suspects
        barred = {id_ for id_ in held if erased.bars(id_, record.timestamp)}
        faults += [Fault.erased(record)] * bool(barred)
        if later := held - barred:
            rows = reader.sample([record], batch.width, lambda: True)
            allowed.append(rows.take(np.flatnonzero([id_ in later for id_ in rows.ids])))
    return Batch.concat([batch.without(suspects.__contains__), *allowed]), faults
