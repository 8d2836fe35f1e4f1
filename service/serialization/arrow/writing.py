"""Writing Arrow records."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
from pydantic_core import to_json

from askwise.service.core.instance import Json
from askwise.service.serialization.arrow.framing import OWN_MARK


def stream_of(batch: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue().to_pybytes())


def json_texts(values: Sequence[object]) -> Any:
    """Unlike a struct, they keep each object's own names, types and order."""
    return pa.array([None if each is None else to_json(each) for each in values], pa.string())


def instances_stream(instances: Sequence[Json]) -> bytes:
    columns = {}
    for name in ("id", "features", "text", "meta"):
        values: list[Any] = [instance.get(name) for instance in instances]
        if any(value is not None for value in values):
            columns[name] = _column(name, values)
    return stream_of(pa.record_batch(columns, metadata={OWN_MARK: b""}))


def _column(name: str, values: list[Any]) -> Any:
    if name in ("id", "text"):
        return pa.array([None if each is None else str(each) for each in values], pa.string())
    if name == "features" and all(isinstance(each, list | None) for each in values):
        with suppress(pa.ArrowException, OverflowError):  # an integer that no float equals
            return pa.array(values, pa.list_(pa.float64()))
    return json_texts(values)
