"""Records of the predictions topic in Arrow: the JSON form's fields, as columns."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from askwise.models import Prediction
from askwise.models.features import Bools, Floats
from askwise.service.core.batch import Batch
from askwise.service.core.prediction.decider import most_probable, ranked_where
from askwise.service.serialization.arrow.opening import record_batches, refusing_damage
from askwise.service.serialization.arrow.writing import json_texts, stream_of
from askwise.service.serialization.json import MAX_INSTANCES_A_RECORD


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
