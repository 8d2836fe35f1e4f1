"""The embedded log's SQLite file: its format and transactions, and reading and deleting records."""

import shlex
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from askwise.service.errors import AskwiseError, InputError
from askwise.service.transports.base import (
    MAX_POLL_BYTES,
    MAX_POLL_RECORDS,
    BrokerRefusal,
    BrokerUnavailable,
    Reader,
    Record,
    size_of,
)

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"askw")
_LOCK_TIMEOUT = 10.0
_KEPT_WAL_BYTES = 16_000_000  # after a burst, the write-ahead log shrinks back to this
_AFTER_FULL = "make room and start again, which goes on from what was written"
_SHORTEST_NAP, _LONGEST_NAP = 0.0005, 0.004

_SCHEMA = (
    """CREATE TABLE partitions (
        id INTEGER PRIMARY KEY,
        topic TEXT NOT NULL,
        number INTEGER NOT NULL,
        start_offset INTEGER NOT NULL DEFAULT 0,
        end_offset INTEGER NOT NULL DEFAULT 0,
        UNIQUE (topic, number))""",
    """CREATE TABLE records (
        partition_id INTEGER NOT NULL REFERENCES partitions,
        offset INTEGER NOT NULL,
        timestamp INTEGER NOT NULL,
        key BLOB,
        value BLOB,
        PRIMARY KEY (partition_id, offset))""",
    """CREATE TABLE members (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        group_name TEXT NOT NULL,
        topic TEXT NOT NULL,
        expires_at REAL NOT NULL)""",
    """CREATE TABLE cursors (
        group_name TEXT NOT NULL,
        topic TEXT NOT NULL,
        number INTEGER NOT NULL,
        owner INTEGER REFERENCES members ON DELETE SET NULL,
        offset INTEGER,
        metadata TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (group_name, topic, number))""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)
# Other writers wait for each step, and the caller's own work waits for the whole.
_STEP_RECORDS, _STEP_BYTES = 10_000, 4_000_000
_LONGEST_SECONDS = 1.0


class LogFile:
    """One connection, which the threads of a process take in turns."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._check_place(create)
        with self._explained():
            self._db = sqlite3.connect(
                path, timeout=_LOCK_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare(create)
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained(), self._db:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._db

    def changes(self, timeout: float) -> Iterator[None]:
        """Yield at once, and then whenever the file has changed, until the time is up."""
        deadline = time.monotonic() + timeout
        seen, nap = None, _SHORTEST_NAP
        while True:
            if (version := self._version()) != seen:
                seen = version
                yield
            left = deadline - time.monotonic()
            if left <= 0:
                return
            time.sleep(min(nap, left))
            nap = min(2 * nap, _LONGEST_NAP)

    def rebuild(self) -> None:
        """Deleted records linger in free pages and in the write-ahead log, until this."""
        with self._lock, self._explained():
            self._db.execute("VACUUM")
            if self._pragma("wal_checkpoint(TRUNCATE)"):
                raise BrokerUnavailable(
                    f"another process keeps {self.path}-wal in use, so it may still hold deleted "
                    "records: stop that process, and try again"
                )

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _version(self) -> tuple[int, int]:
        with self._lock, self._explained():
            return self._pragma("data_version"), self._db.total_changes  # others', and our own

    def _pragma(self, name: str) -> int:
        return int(self._db.execute(f"PRAGMA {name}").fetchone()[0])

    def _check_place(self, create: bool) -> None:
        try:
            exists, has_folder = self.path.exists(), self.path.parent.is_dir()
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from None
        if not exists and not create:
            raise self._absent()
        if not has_folder:
            raise InputError(f"{self.path}: the folder {self.path.parent} does not exist")

    def _prepare(self, create: bool) -> None:
        with self.transaction():
            blank = self._is_blank()  # before any write, so that a stranger's file is untouched
        if blank and not create:
            raise self._absent()
        with self._explained():
            self._use_write_ahead_log()
            # As with Kafka's defaults: a commit outlives any process, but not a power cut.
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute(f"PRAGMA journal_size_limit = {_KEPT_WAL_BYTES}")
            self._db.execute("PRAGMA foreign_keys = ON")
        if blank:
            with self.transaction(write=True) as db:
                if self._is_blank():  # another process may have been quicker
                    for statement in _SCHEMA:
                        db.execute(statement)

    def _is_blank(self) -> bool:
        """Refuses a file that is neither blank nor in a format that we know."""
        application, version = self._pragma("application_id"), self._pragma("user_version")
        if not (application or version or self._pragma("schema_version")):
            return True
        if application != APPLICATION_ID:
            raise self._foreign()
        if version > FORMAT:
            raise BrokerRefusal(
                f"{self.path} has format {version}, and this askwise reads up to {FORMAT}: "
                "upgrade askwise"
            )
        return False

    def _use_write_ahead_log(self) -> None:
        # SQLite does not wait for this lock when two processes make the switch together.
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL").fetchall()
                return
            except sqlite3.OperationalError as error:
                if _code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(_LONGEST_NAP)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
                raise BrokerUnavailable(f"{self.path} is locked by another process") from error
            if _code(error) == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from error
            if _code(error) == sqlite3.SQLITE_FULL:
                raise BrokerRefusal(f"{self.path}: the disk is full; {_AFTER_FULL}") from error
            if _code(error) == sqlite3.SQLITE_IOERR:  # also a quota, or no room for the WAL's index
                raise BrokerRefusal(
                    f"{self.path}: the disk is full or failing ({error}); {_AFTER_FULL}"
                ) from error
            raise BrokerRefusal(f"{self.path}: {error}") from error

    def _absent(self) -> AskwiseError:
        advice = "start `askwise serve`, or give another --broker"
        if logs := [each for each in folder_logs(self.path.parent) if each != self.path]:
            flags = " or ".join(f"--broker {shlex.quote(str(each))}" for each in logs[:5])
            advice += f"; for the work of `askwise label`, that is {flags}"
        return InputError(f"there is no log at {self.path}: {advice}")

    def _foreign(self) -> AskwiseError:
        return BrokerRefusal(f"{self.path} is not an askwise log: give another --broker")


def _code(error: sqlite3.Error) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


class Extent(NamedTuple):
    partition_id: int
    start: int
    end: int

    def holds(self, offset: int) -> bool:
        return self.start <= offset <= self.end


def extents_of(db: sqlite3.Connection, topic: str) -> dict[int, Extent]:
    rows = db.execute(
        "SELECT number, id, start_offset, end_offset FROM partitions"
        " WHERE topic = ? ORDER BY number",
        (topic,),
    )
    return {number: Extent(*extent) for number, *extent in rows}


def read_batch(
    db: sqlite3.Connection, topic: str, extents: Mapping[int, Extent], offsets: Mapping[int, int]
) -> list[Record]:
    """Each partition that has records gets an equal share, so that none is starved."""
    behind = [number for number, offset in offsets.items() if offset < extents[number].end]
    batch: list[Record] = []
    for number in behind:
        room = MAX_POLL_BYTES // len(behind)
        query = db.execute(
            "SELECT offset, timestamp, key, value FROM records"
            " WHERE partition_id = ? AND offset >= ? ORDER BY offset LIMIT ?",
            (extents[number].partition_id, offsets[number], MAX_POLL_RECORDS // len(behind) or 1),
        )
        with closing(query) as rows:
            for offset, timestamp, key, value in rows:
                batch.append(Record(topic, number, offset, timestamp, key, value))
                room -= size_of(batch[-1])
                if room <= 0:
                    break
    return batch


def offsets_after(records: Sequence[Record]) -> dict[int, int]:
    return {record.partition: record.offset + 1 for record in records}


class EmbeddedReader(Reader):
    def __init__(self, file: LogFile, topic: str, offsets: Mapping[int, int]) -> None:
        self._file = file
        self._topic = topic
        self._offsets = dict(offsets)

    def poll(self, timeout: float) -> Sequence[Record]:
        for _ in self._file.changes(timeout):
            if records := self._read():
                self._offsets.update(offsets_after(records))
                return records
        return ()

    def close(self) -> None:
        """It holds nothing of its own."""

    def _read(self) -> list[Record]:
        with self._file.transaction() as db:
            extents = extents_of(db, self._topic)
            for number, offset in self._offsets.items():
                if number not in extents or not extents[number].holds(offset):
                    raise BrokerRefusal(
                        f"topic {self._topic} does not hold offset {offset} of partition {number}"
                    )
            return read_batch(db, self._topic, extents, self._offsets)


def trim(file: LogFile, topic: str, age: float, keep: Mapping[int, int]) -> int:
    """Delete old records. SQLite reuses their pages, so the file stops growing."""
    before = (time.time() - age) * 1000
    deadline, total = time.monotonic() + _LONGEST_SECONDS, 0
    while time.monotonic() < deadline:
        with file.transaction(write=True) as db:
            deleted = sum(
                _delete_some(
                    db,
                    extent,
                    min(_read_by_all(db, topic, number, extent), keep.get(number, extent.end)),
                    before,
                )
                for number, extent in extents_of(db, topic).items()
            )
        if not deleted:
            break
        total += deleted
    return total


def _read_by_all(db: sqlite3.Connection, topic: str, number: int, extent: Extent) -> int:
    """A group that has joined, and has committed nothing here, has all of it yet to read."""
    groups = db.execute(
        "SELECT max(CASE WHEN number = ? THEN offset END) FROM cursors"
        " WHERE topic = ? GROUP BY group_name",
        (number, topic),
    )
    return min((offset or 0 for (offset,) in groups), default=extent.end)


def _delete_some(db: sqlite3.Connection, extent: Extent, limit: int, before: float) -> int:
    query = db.execute(
        "SELECT offset, timestamp, length(value) FROM records"
        " WHERE partition_id = ? AND offset < ? ORDER BY offset LIMIT ?",
        (extent.partition_id, limit, _STEP_RECORDS),
    )
    start, room = extent.start, _STEP_BYTES
    with closing(query) as rows:
        for offset, timestamp, size in rows:
            if timestamp > before or room <= 0:
                break
            start, room = offset + 1, room - (size or 0)
    delete_before(db, extent, start)
    return start - extent.start


def delete_before(db: sqlite3.Connection, extent: Extent, start: int) -> None:
    if start > extent.start:
        place = (start, extent.partition_id)
        db.execute("DELETE FROM records WHERE offset < ? AND partition_id = ?", place)
        db.execute("UPDATE partitions SET start_offset = ? WHERE id = ?", place)


def folder_logs(beside: Path) -> list[Path]:
    """Those that `askwise label` keeps there under its default names."""
    return sorted(beside.glob("*.labelling/askwise.db"))
