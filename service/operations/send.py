"""Publishing a file's rows, as instances or as answered examples."""

import math
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice

from askwise.service.core.instance import Json
from askwise.service.errors import AskwiseError, InputError, quoted
from askwise.service.files.table import Labels, Row, SignedRow, Table, fault
from askwise.service.serialization.formats.arrow import require_pyarrow
from askwise.service.serialization.formats.json import (
    EMPTY_BATCH_BYTES,
    Encoded,
    encode_example,
    encode_instance,
    example_records,
    instances_record,
)
from askwise.service.settings import Topics
from askwise.service.transports.base import AccessDenied, Outgoing, Transport

__all__ = ["SendPlan", "Sender"]
_MOST_ARROW_ROWS = 5000  # they are held as Python objects until their record is written
_Part = tuple[int, list[Outgoing]]  # how many rows, and their records
_YOUNG_JOURNAL = 2000  # entries; a longer one is past its first queries, and slow to read


@dataclass(frozen=True)
class SendPlan:
    """Which of a file's rows a `Sender` publishes, and how fast.

    Args:
        labelled: Send the rows that have labels as answered examples, instead of as instances.
        annotator: Who made those labels.
        batch_size: The most rows that are published at once.
        rate: The most rows a second.
        limit: The most rows in all.
        shuffle: Send them in a random order, which reads the whole file into memory.
        seed: Fixes that order.
        overrule: The labels settle what they judge, whatever other annotators answer.
        arrow: Write the instances as Arrow records, which needs pyarrow.

    >>> SendPlan(labelled=True, annotator="ada").batch_size
    50
    """

    labelled: bool = False
    annotator: str | None = None
    batch_size: int = 50
    rate: float | None = None
    limit: int | None = None
    shuffle: bool = False
    seed: int = 0
    overrule: bool = False
    arrow: bool = False

    def __post_init__(self) -> None:
        if self.rate is not None and not self.rate >= 1e-6:
            raise InputError("--rate must be a number above 0")
        if self.annotator is not None and not self.labelled:
            raise InputError("--annotator names who made the labels, so it needs --labelled")
        if self.overrule and not self.labelled:
            raise InputError("--overrule is about the rows' labels, so it needs --labelled")
        if self.arrow and self.labelled:
            raise InputError("--arrow is for instances; the examples of --labelled go as JSON")
        if self.arrow:
            require_pyarrow("--arrow")


class _OwnRow(Row):
    """One annotator's answer, of those that a tool's export has for the row."""

    annotator: str


class Sender:
    """Publishes a file's rows to a stream, as `askwise send` does.

    `sent` counts the rows that the broker has acknowledged, and holds after an error too.

    Args:
        transport: The broker, from `connect`.
        topics: The stream's topics.
        plan: Which rows to send, and how fast.
        check: Is given each example's instance and labels, and may refuse it with InputError.

    >>> from tempfile import TemporaryDirectory
    >>> from pathlib import Path
    >>> from askwise.service.files import open_table
    >>> from askwise.service.settings import Settings, Topics
    >>> from askwise.service.transports import connect
    >>> folder = TemporaryDirectory()
    >>> settings = Settings(broker=f"{folder.name}/log.db")
    >>> transport, topics = connect(settings), Topics.of(settings)
    >>> path = Path(folder.name, "tickets.jsonl")
    >>> _ = path.write_text('{"text": "refund me"}\\n{"text": "it crashed"}')
    >>> sender = Sender(transport, topics, SendPlan())
    >>> with open_table(path) as table:
    ...     sender.send(table)
    >>> sender.sent
    2
    >>> transport.close()
    >>> folder.cleanup()
    """

    def __init__(
        self,
        transport: Transport,
        topics: Topics,
        plan: SendPlan,
        check: Callable[[Json, Labels | None], None] = lambda *_: None,
    ) -> None:
        self.topic = topics.labels if plan.labelled else topics.instances
        self.sent = 0
        self.unlabelled = 0  # rows passed over, because an example needs labels
        self.total = plan.limit  # the most rows that will be sent, if that is known
        self._transport = transport
        self._topics = topics
        self._plan = plan
        self._check = check
        # At a low rate, whole batches would come in bursts with long gaps between.
        self._batch_size = math.ceil(min(plan.batch_size, plan.rate or math.inf))

    def send(self, table: Table, on_sent: Callable[[], None] = lambda: None) -> None:
        """Calls `on_sent` after each batch. A bad row raises InputError, after those before it."""
        self._transport.ensure_topics(self._topics.specs(self.topic))
        room = self._transport.max_record_bytes(self.topic)
        due = time.monotonic()
        for count, records in (self._as_arrow if self._plan.arrow else self._as_json)(table, room):
            time.sleep(max(0.0, due - time.monotonic()))
            if self._plan.rate:  # time lost in a stall is not made up in a burst
                due = max(due, time.monotonic() - 0.1) + count / self._plan.rate
            self._transport.publish(records)
            self.sent += count
            on_sent()
        if self.unlabelled and not self.sent:
            raise InputError(f"{table.path}: --labelled needs labels, and no row has any")

    def _rows(self, table: Table) -> Iterator[Row]:
        rows = self._with_labels(table.rows) if self._plan.labelled else table.rows
        if self._plan.shuffle:
            everything = list(rows)
            random.Random(self._plan.seed).shuffle(everything)
            self.total = min(len(everything), self._plan.limit or len(everything))
            rows = iter(everything)
        return islice(rows, min(self._plan.limit or sys.maxsize, sys.maxsize))

    def _with_labels(self, rows: Iterator[Row]) -> Iterator[Row]:
        for row in rows:
            if isinstance(row, SignedRow) and not (self._plan.annotator or self._plan.overrule):
                for annotator, labels in row.answers.items():
                    own = _OwnRow(row.line, row.instance, labels)
                    own.annotator = annotator
                    yield own
            elif row.labels is None:
                self.unlabelled += 1
            else:
                yield row

    def _as_json(self, table: Table, room: int) -> Iterator[_Part]:
        for batch in self._batches(table, room):
            if self._plan.labelled:
                yield len(batch), example_records(self.topic, batch)
            else:
                yield len(batch), [instances_record(self.topic, batch)]

    def _as_arrow(self, table: Table, room: int) -> Iterator[_Part]:
        from askwise.service.serialization.formats.arrow_writing import instances_stream

        def fitted(rows: list[Row]) -> Iterator[_Part]:
            if len(value := instances_stream([row.instance for row in rows])) <= room:
                yield len(rows), [Outgoing(self.topic, value)]
            elif len(rows) == 1:
                raise self._too_large(table, rows[0], len(value), room)
            else:
                step = max(1, len(rows) * room // len(value) * 9 // 10)
                for start in range(0, len(rows), step):
                    yield from fitted(rows[start : start + step])

        for rows in _in_groups(self._rows(table), min(self._batch_size, _MOST_ARROW_ROWS)):
            yield from fitted(rows)

    def _batches(self, table: Table, room: int) -> Iterator[list[Encoded]]:
        """Each would fit in one record."""
        batch: list[Encoded] = []
        size = EMPTY_BATCH_BYTES
        try:
            for row in self._rows(table):
                encoded = self._encoded(table, row, room)
                if batch and size + len(encoded.value) > room:
                    yield batch
                    batch, size = [], EMPTY_BATCH_BYTES
                batch.append(encoded)
                size += encoded.bytes_in_batch
                if len(batch) == self._batch_size:
                    yield batch
                    batch, size = [], EMPTY_BATCH_BYTES
        except InputError:
            if batch:
                yield batch
            raise
        if batch:
            yield batch

    def _encoded(self, table: Table, row: Row, room: int) -> Encoded:
        if self._plan.labelled:
            labels, plan = table.judged(row), self._plan
            try:
                self._check(row.instance, labels)
            except InputError as error:
                raise fault(table.path, row.line, error) from None
            annotator = plan.annotator or (row.annotator if isinstance(row, _OwnRow) else None)
            encoded = encode_example(row.instance, labels, annotator, plan.overrule)
        else:
            encoded = encode_instance(row.instance)
        if (size := encoded.bytes_alone) > room:
            raise self._too_large(table, row, size, room)
        return encoded

    def _too_large(self, table: Table, row: Row, size: int, room: int) -> InputError:
        cause = f"{quoted(row.id)} takes {size:,} bytes; {self.topic} takes {room:,} a record"
        return fault(table.path, row.line, cause)


def _in_groups(rows: Iterator[Row], size: int) -> Iterator[list[Row]]:
    """A bad row raises after the group of those before it."""
    group: list[Row] = []
    try:
        for row in rows:
            group.append(row)
            if len(group) == size:
                yield group
                group = []
    except InputError:
        if group:
            yield group
        raise
    if group:
        yield group


class BudgetCheck:
    """Make it before sending. It is only advice, and a producer may be denied the journal."""

    def __init__(self, transport: Transport, topics: Topics, on_denied: Callable[[], None]) -> None:
        self._transport, self._journal, self._entries = transport, topics.journal, 0
        self._on_denied = on_denied
        with self._if_possible():
            self._entries = transport.end_offsets(topics.journal).get(0, 0)

    def warning(self, rows: int) -> str | None:
        if not 0 < self._entries <= _YOUNG_JOURNAL:
            return None
        # These load SciPy, which sending otherwise does without.
        from askwise.service.core.reports.learning_gain import file_warning
        from askwise.service.storage.journal import Journal

        with self._if_possible(), closing(Journal(self._transport, self._journal)) as journal:
            journal.stop_at(self._entries)
            return file_warning(journal.ledger, rows)
        return None

    @contextmanager
    def _if_possible(self) -> Iterator[None]:
        with suppress(AskwiseError):
            try:
                yield
            except AccessDenied:
                self._on_denied()
