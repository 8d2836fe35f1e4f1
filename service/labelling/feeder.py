"""Giving the worker the file's new rows, a slice at a time and in a random order."""

import logging
import os
import random
from array import array
from itertools import islice
from typing import IO

from pydantic_core import to_json

from askwise.service.core.state.ledger import Ledger
from askwise.service.files.table import Row, Table
from askwise.service.labelling.register import MARK_BYTES, Register
from askwise.service.labelling.written_labels import ANNOTATOR, written_labels
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Outgoing, Transport
from askwise.service.transports.reading import scan

log = logging.getLogger(__name__)

_SLICE_BYTES = 12_500 * MARK_BYTES


class Pile:
    """Lines that wait in a scratch file, to be drawn at random."""

    def __init__(self, scratch: IO[bytes], seed: int) -> None:
        self._scratch, self._rng = scratch, random.Random(seed)
        self._starts = array("q")

    def __len__(self) -> int:
        return len(self._starts)

    def add(self, marked: list[tuple[bytes, bytes]]) -> None:
        start = self._scratch.seek(0, os.SEEK_END)
        for mark, line in marked:
            self._starts.append(start)
            start += self._scratch.write(b"%b%b\n" % (mark, line))

    def draw(self) -> tuple[bytes, bytes]:
        starts, place = self._starts, self._rng.randrange(len(self._starts))
        starts[place], starts[-1] = starts[-1], starts[place]
        self._scratch.seek(starts.pop())
        return self._scratch.read(MARK_BYTES), self._scratch.readline()[:-1]


class Feeder:
    """Rows that were read and not sent are new again in the next sitting, so a kill loses none."""

    def __init__(
        self,
        table: Table,
        settings: Settings,
        transport: Transport,
        ledger: Ledger,
        scratch: IO[bytes],
    ) -> None:
        self._table, self._transport, self._ledger = table, transport, ledger
        self._topics, self._longest = Topics.of(settings), settings.max_instance_bytes
        self.register = Register(transport, self._topics)
        self.pile = Pile(scratch, ledger.config.seed)
        self.is_read = False
        self.rows = self.new = self.labelled = 0
        self._taught: set[str] = set()
        if not self.register.count:
            self._recall(InstanceReader.of(settings))

    @property
    def may_have_labels(self) -> bool:
        return any(role in ("label", "tags") for _, role in self._table.columns)

    def read(self, count: int) -> None:
        """Sends the labelled rows among the next ones, and puts the other new ones on the pile."""
        rows = list(islice(self._table.rows, count))
        self.rows, self.is_read = self.rows + len(rows), len(rows) < count
        examples, example_marks, instances = [], [], []
        # A row is barred by its id in the file too, or an edit would bring it back.
        allowed = (row for row in rows if not self._ledger.erased.bars(row.id))
        for row, mark in map(self.register.enter, allowed):
            self.new += bool(mark)
            self.labelled += row.labels is not None
            if (not mark and row.labels is None) or self._ledger.erased.bars(row.id):
                continue
            if len(line := to_json(row.instance)) > self._longest:
                log.warning("%s, line %d: too long to ask about", self._table.path, row.line)
            elif row.labels is None:
                instances.append((mark, line))
            else:
                examples += self._example(row)
                example_marks.append(mark)
        self.pile.add(instances)
        self._publish(examples, example_marks)

    def send(self, count: int) -> None:
        marks, lines, size = list[bytes](), list[bytes](), 0
        while self.pile and len(lines) < count and size < _SLICE_BYTES:
            mark, line = self.pile.draw()
            marks.append(mark)
            lines.append(line)
            size += len(line)
        if lines:
            batch = b'{"instances":[%b]}' % b",".join(lines)
            self._publish([Outgoing(self._topics.instances, batch)], marks)

    def _recall(self, reader: InstanceReader) -> None:
        """A backup may have brought rows without their marks. They keep the ids that they have."""
        ledger = self._ledger
        known = filter(None, map(ledger.instance_of, ledger.queries.first | ledger.examples.by_id))
        marks = [self.register.recall(each.id, each.to_json()) for each in known]
        for record in scan(self._transport, self._topics.instances):
            marks += [self.register.recall(*each) for each in reader.unchecked(record)]
        self._publish([], marks)

    def _example(self, row: Row) -> list[Outgoing]:
        judged, is_recorded = written_labels(row, self._table, self._ledger)
        is_copy = row.id in self._taught
        self._taught.add(row.id)
        if is_recorded or is_copy:
            return []
        example = {"id": row.id, "instance": row.instance, "labels": judged, "annotator": ANNOTATOR}
        return [Outgoing(self._topics.labels, to_json(example), row.id.encode())]

    def _publish(self, records: list[Outgoing], marks: list[bytes]) -> None:
        """In one transaction, so that a row has its mark exactly if it was sent."""
        packed = b"".join(marks)
        parts = (packed[at : at + _SLICE_BYTES] for at in range(0, len(packed), _SLICE_BYTES))
        self._transport.publish([*records, *(Outgoing(self._topics.rows, x) for x in parts)])
