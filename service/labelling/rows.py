"""The rows of the file: the id that each has in the stream, and where a sitting keeps them."""

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b

import numpy as np
from pydantic_core import from_json

from askwise.models.features import Ints
from askwise.service.core.batch import Batch
from askwise.service.core.finishing.frame import File
from askwise.service.core.instance import Instance, Json, content_key
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.state.wordings import DIGEST_BYTES, wording_id
from askwise.service.errors import InputError, did_you_mean, quoted
from askwise.service.files.options import ReadOptions, listed
from askwise.service.files.table import Row, Table, fault
from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import Settings, Topics
from askwise.service.transports.base import Outgoing, Transport
from askwise.service.transports.reading import scan

ANNOTATOR = "file"
_MARK_BYTES = 2 * DIGEST_BYTES  # a row's mark is the hash of its id, then that of its content
_RECORD_BYTES = 12_500 * _MARK_BYTES
_MADE_ID = re.compile(r"row-[0-9]+-[0-9a-f]{8}")  # by the reader, from the row's place


class FileRows:
    """The distinct rows in the file's order, read by position. They last for one sitting.

    SQLite holds a nameless database in memory, and spills it to a file that no one else can open.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("PRAGMA cache_size = -16000")
        columns = "place INTEGER PRIMARY KEY, id TEXT UNIQUE, copies INTEGER DEFAULT 1, json BLOB"
        self._db.execute(f"CREATE TABLE rows ({columns})")
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def add(self, rows: Iterable[tuple[str, bytes]]) -> None:
        """Each id with its instance as JSON. One that is here already is only counted."""
        try:
            with self._db:
                insert = "INSERT INTO rows (id, json) VALUES (?, ?)"
                again = "ON CONFLICT (id) DO UPDATE SET copies = copies + 1"
                self._db.executemany(f"{insert} {again}", rows)
        except sqlite3.OperationalError as error:
            cause = f"the rows cannot be kept in a temporary file: {error}"
            raise InputError(f"{cause}; TMPDIR names another folder for it") from None
        self._count = self._db.execute("SELECT max(place) FROM rows").fetchone()[0] or 0

    def whole(self) -> File:
        """Once all are added."""
        counts = self._db.execute("SELECT copies FROM rows ORDER BY place")
        return File(self, np.fromiter((count for (count,) in counts), int), self.place)

    def place(self, id_: str) -> int | None:
        found = self._db.execute("SELECT place - 1 FROM rows WHERE id = ?", [id_]).fetchone()
        return found[0] if found else None

    def take(self, rows: Ints) -> Batch:
        return Batch.of([Instance.from_json(each) for each in self.instances(rows)])

    def instances(self, rows: Ints) -> list[Json]:
        query = "SELECT rows.json FROM json_each(?) CROSS JOIN rows ON place = value + 1"
        found = self._db.execute(query, [json.dumps(rows.tolist())])
        return [from_json(value) for (value,) in found]

    def holding(self, pieces: Sequence[str], places: range) -> Iterator[tuple[int, bytes]]:
        """With their JSON, those that may have all these runs of ASCII letters in some form."""
        text = "CAST(json AS TEXT)"
        likes = " AND ".join([f"{text} LIKE ?"] * len(pieces)) or "1"
        may = f"({likes}) OR length({text}) < length(json)"
        query = f"SELECT place - 1, json FROM rows WHERE place > ? AND place <= ? AND ({may})"
        return self._db.execute(query, (places.start, places.stop, *(f"%{p}%" for p in pieces)))

    def by_id(self, id_: str) -> bytes | None:
        found = self._db.execute("SELECT json FROM rows WHERE id = ?", [id_]).fetchone()
        return found[0] if found else None

    def close(self) -> None:
        self._db.close()


class Register:
    """Which id each row has in the stream, however the file changes between sittings.

    A row without an id is known by its content, so it may move, and its copies are one row. An id
    belongs to the first content that came with it. With any other content, as after an edit, it is
    another row, whose id gets a suffix.
    """

    def __init__(self, transport: Transport, settings: Settings, ledger: Ledger) -> None:
        self._transport, self._topics = transport, Topics.of(settings)
        # Marks packed side by side take an eighth of the memory of a dict.
        self._buckets = defaultdict[int, bytearray](bytearray)
        self._unsaved = bytearray()
        self.new = 0  # rows that no earlier sitting has read
        for record in scan(transport, self._topics.rows):
            marks = record.value or b""
            for start in range(0, len(marks), _MARK_BYTES):
                self._bucket(mark := marks[start : start + _MARK_BYTES]).extend(mark)
        self._recall(ledger, None if self._buckets else InstanceReader.of(settings))

    def enter(self, row: Row) -> Row:
        """The row under its id in the stream."""
        id_, content = row.id, _hashed(content_key(row.instance))
        if _MADE_ID.fullmatch(id_):
            id_ = f"row-{content.hex()}"
        known = self._content_of(id_)
        if known != content:
            variant = wording_id(id_, content)
            if (known_as_variant := self._content_of(variant)) or known:
                id_, known = variant, known_as_variant
        if not known:
            self._mark(id_, content)
            self.new += 1
        return Row(row.line, row.instance | {"id": id_}, row.labels)

    def save(self) -> None:
        """Call it before any of the new ids enters the journal."""
        marks, self._unsaved = bytes(self._unsaved), bytearray()
        parts = (marks[at : at + _RECORD_BYTES] for at in range(0, len(marks), _RECORD_BYTES))
        self._transport.publish([Outgoing(self._topics.rows, part) for part in parts])

    def _recall(self, ledger: Ledger, reader: InstanceReader | None) -> None:
        """What came by `send` or by a backup without marks keeps its id."""
        for id_ in ledger.queries.first | ledger.examples.by_id:
            if not self._content_of(id_) and (known := ledger.instance_of(id_)):
                self._mark(id_, _hashed(content_key(known.to_json())))
        if reader is not None:
            for record in scan(self._transport, self._topics.instances):
                for id_, instance in reader.unchecked(record):
                    if not self._content_of(id_):
                        self._mark(id_, _hashed(content_key(instance)))

    def _content_of(self, id_: str) -> bytes | None:
        key = _hashed(id_.encode())
        bucket = self._bucket(key)
        at = bucket.find(key)
        return None if at < 0 else bytes(bucket[at + DIGEST_BYTES : at + _MARK_BYTES])

    def _mark(self, id_: str, content: bytes) -> None:
        mark = _hashed(id_.encode()) + content
        self._bucket(mark).extend(mark)
        self._unsaved += mark

    def _bucket(self, key: bytes) -> bytearray:
        return self._buckets[key[0] << 8 | key[1]]


def _hashed(data: bytes) -> bytes:
    return blake2b(data, digest_size=DIGEST_BYTES).digest()


def text_question(table: Table, reading: ReadOptions) -> str | None:
    """Short answers look like a category, and the model would learn nothing from their words."""
    roles = dict(table.columns)
    if reading.text_column or "text" in roles.values() or table.format == "arff":
        return None
    declared = reading.claims(table.path, list(roles))
    if words := [n for at, n in enumerate(roles) if roles[n] == "category" and at not in declared]:
        return f"which column is the text? --text-column names one of {listed(words)}, or is `none`"
    return None


def written_labels(row: Row, table: Table, ledger: Ledger) -> tuple[dict[str, bool], bool]:
    """Whether each label that the row judges applies, and whether the stream has that already."""
    labels, written = ledger.labels.current, row.labels or ()
    if row.labels is None:
        return {}, True
    if isinstance(written, dict):
        said = written
    else:
        said = dict.fromkeys(table.label_names or labels.names, False)
        said |= dict.fromkeys(written, True)
    judged = {}
    for name, applies in said.items():
        number = ledger.labels.latest_number(name)
        if number is None:
            hint = did_you_mean(name, labels.names)
            cause = f"the label {quoted(name)} is not in --labels{hint}"
            raise fault(table.path, row.line, cause)
        if number in labels.every:
            judged[labels.names[labels.columns[number]]] = applies
    example = ledger.examples.by_id.get(row.id)
    if example is None or ANNOTATOR not in example.heard:
        return judged, False
    recorded = labels.judged(example.heard[ANNOTATOR].judgement)
    # A list of tags says nothing of a label that was added after the list was learned.
    is_list = isinstance(written, list) and not table.label_names
    if is_list and judged == dict.fromkeys(judged, False) | recorded:
        return recorded, True
    return judged, judged == recorded
