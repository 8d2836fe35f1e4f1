"""Arrow records, as users write and read them."""

import json
from functools import cache

import pyarrow as pa

from askwise.service.serialization.instances import InstanceReader
from askwise.service.settings import Settings
from askwise.service.transports.base import Record


def ipc(table, file=False, rows_a_batch=None, **options):
    """`table` is a table, a dict of columns or a list of rows that all have the same fields."""
    table = pa.Table.from_pylist(table) if isinstance(table, list) else pa.table(table)
    sink, opener = pa.BufferOutputStream(), pa.ipc.new_file if file else pa.ipc.new_stream
    with opener(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, rows_a_batch)
    return sink.getvalue().to_pybytes()


@cache
def _settings(given):
    return Settings(**json.loads(given))


def read(value, width=None, key=None, **settings):
    """The record's instances as JSON, and its faults."""
    reader = InstanceReader.of(_settings(json.dumps(settings)))
    batch, faults = reader.instances([Record("in", 0, 0, 0, key, value)], width)
    return [batch.instance(row).to_json() for row in range(len(batch))], faults


def as_json_predictions(value):
    rows = pa.ipc.open_stream(value).read_all().to_pylist()
    for row in rows:
        row["probabilities"] = dict(row["probabilities"])
        row["meta"] = row["meta"] and json.loads(row["meta"])
    return rows
