"""Deleting the embedded log's old records. SQLite reuses their pages, so the file stops growing."""

import sqlite3
import time
from collections.abc import Mapping
from contextlib import closing

from askwise.service.transports.embedded.file import LogFile
from askwise.service.transports.embedded.reader import Extent, extents_of

# Other writers wait for each step, and the caller's own work waits for the whole.
_STEP_RECORDS, _STEP_BYTES = 10_000, 4_000_000
_LONGEST_SECONDS = 1.0


def trim(file: LogFile, topic: str, age: float, keep: Mapping[int, int]) -> int:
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
