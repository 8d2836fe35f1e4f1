"""Writing instances and predictions in Arrow: the JSON form's fields, as columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from askwise.models import Prediction
from askwise.models.features import Bools, Floats
from askwise.service.core.batch import Batch
from askwise.service.core.instance import Json
from askwise.service.core.prediction.decider import most_probable, ranked_where
from askwise.service.serialization.formats.arrow import OWN_MARK
from askwise.service.serialization.formats.arrow_reading import record_batches, refusing_damage
from askwise.service.serialization.formats.base import MAX_INSTANCES_A_RECORD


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


def prediction_table(
    batch: Batch,
    names: Sequence[str],
    prediction: Prediction,
    unsure: Bools | None,
    top: int,
    version: int,
) -> Any:
    labels = pa.array(names, pa.string())
    is_finite = np.isfinite(prediction.probabilities)
    probabilities = np.where(is_finite, prediction.probabilities, -np.inf)
    best, values = most_probable(probabilities, top)
    shown = values > -np.inf
    ends = np.concatenate([[0], shown.sum(axis=1).cumsum()]).astype(np.int32)
    columns = {
        "id": pa.array(batch.ids, pa.string()),
        "labels": _label_lists(prediction.decisions, probabilities, labels),
        "probabilities": pa.MapArray.from_arrays(ends, labels.take(best[shown]), values[shown]),
        "meta": json_texts([each and each.meta for each in batch.details]),
        "model_version": np.full(len(batch), version, dtype=np.int64),
    }
    if unsure is not None:
        columns["unsure"] = _label_lists(unsure, probabilities, labels)
    return pa.record_batch(columns)


def in_records(table: Any, limit: int) -> Iterator[bytes]:
    value = stream_of(table)
    needed = max(len(value) / limit, len(table) / MAX_INSTANCES_A_RECORD)
    if needed <= 1 or len(table) == 1:
        yield value
        return
    for rows in np.array_split(np.arange(len(table)), min(len(table), int(needed) + 1)):
        # A slice would be written with the first bytes of the next row, which `compact` must find.
        yield from in_records(table.take(rows), limit)


def without_ids(value: bytes, is_gone: Callable[[str], bool]) -> bytes | None:
    """None if it has none of them. Raises Rejected."""
    with refusing_damage():
        (table,), _ = record_batches(value)
        kept = np.flatnonzero([not is_gone(str(id_)) for id_ in table["id"].to_pylist()])
        return None if len(kept) == len(table) else stream_of(table.take(kept))


def _label_lists(chosen: Bools, probabilities: Floats, labels: Any) -> Any:
    columns, ends = ranked_where(chosen, probabilities)
    return pa.ListArray.from_arrays(ends.astype(np.int32), labels.take(columns))
