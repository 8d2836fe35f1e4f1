"""The rows of an Arrow record, as the JSON objects that would say the same."""

from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from askwise.service.core.instance import Json
from askwise.service.serialization.arrow.opening import (
    LISTS,
    record_batches,
    refusing_damage,
    stored,
)
from askwise.service.serialization.decoding.values import as_json
from askwise.service.settings.fields import as_text, unquoted

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_AS_JSON_TEXT = ("features", "meta")
_SPARSE_FIELDS, _SPARKS_FIELDS = {"indices", "values"}, {"size", "type"}


def rows_of(value: bytes, vector_column: str | None) -> tuple[list[Json], float]:
    """Also the share of a record's limits that they take. Raises Rejected."""
    rows = []
    with refusing_damage():
        batches, share = record_batches(value)
        for batch in batches:
            names = batch.schema.names
            columns = [
                _column(name, column, name == vector_column)
                for name, column in zip(names, batch.columns, strict=True)
            ]
            rows += _objects(names, columns, batch.num_rows)
    return rows, share


def _column(name: str, array: Any, as_vectors: bool) -> list[Any]:
    values = _values(array, as_vectors)
    if name in _AS_JSON_TEXT and str in set(map(type, values)):
        return list(map(unquoted, values))
    if name == "features" and isinstance(kind := stored(array).type, pa.StructType):
        fields = {field.name: field.type for field in kind}
        if fields.keys() - _SPARKS_FIELDS == _SPARSE_FIELDS:
            return list(map(_sparse, values))
    return values


def _values(array: Any, as_vectors: bool = False) -> list[Any]:
    is_uuid = getattr(array.type, "extension_name", None) == "arrow.uuid"
    array = stored(array)
    kind = array.type
    if is_uuid:
        return [each and str(UUID(bytes=each)) for each in array.to_pylist()]
    if kind in _STRINGS or _is_number(kind) or kind in (pa.bool_(), pa.null()):
        if kind == pa.float16():
            array = array.cast(pa.float32())
        return array.to_pylist()  # type: ignore[no-any-return]
    if isinstance(kind, pa.DictionaryType):
        entries = _values(array.dictionary)
        return [None if at is None else entries[at] for at in array.indices.to_pylist()]
    if isinstance(kind, pa.StructType):
        columns = [_values(array.field(at)) for at in range(kind.num_fields)]
        return _with_nulls(array, _objects([field.name for field in kind], columns, len(array)))
    if isinstance(kind, LISTS):
        return _with_nulls(array, _lists(array, as_vectors))
    return _others(array)


def _objects(names: list[str], columns: list[list[Any]], count: int) -> list[Json]:
    """Arrow has no other way than a null to leave a field out of a row."""
    objects: list[Json] = [{} for _ in range(count)]
    for name, column in zip(names, columns, strict=True):
        for each, value in zip(objects, column, strict=True):
            if value is not None:
                each[name] = value
    return objects


def _lists(array: Any, as_vectors: bool) -> list[Any]:
    if not len(array):
        return []
    inner = stored(array.values)
    if isinstance(array.type, pa.FixedSizeListType):
        ends = ((array.offset + np.arange(len(array) + 1)) * array.type.list_size).tolist()
    else:
        ends = array.offsets.to_pylist()
    spans = pairwise(ends)
    if _is_number(inner.type):
        return _numbers(inner, list(spans), as_vectors)
    if isinstance(array.type, pa.MapType) or _holds_pairs(inner.type):
        keys, items = list(map(as_text, _values(inner.field(0)))), _values(inner.field(1))
        return [dict(zip(keys[start:end], items[start:end], strict=True)) for start, end in spans]
    items = _values(inner)
    return [items[start:end] for start, end in spans]


def _numbers(inner: Any, spans: list[tuple[int, int]], as_vectors: bool) -> list[Any]:
    if not inner.null_count:
        flat = inner.to_numpy()
        vectors = [flat[start:end] for start, end in spans]
        return vectors if as_vectors else [vector.tolist() for vector in vectors]
    # Only the rows that have a null pay for it.
    nulls = inner.is_null().to_numpy(zero_copy_only=False)
    buffers = [None, inner.buffers()[1]]
    flat = pa.Array.from_buffers(inner.type, len(inner), buffers, offset=inner.offset).to_numpy()
    return [
        flat[start:end]
        if as_vectors and not nulls[start:end].any()
        else np.ma.array(flat[start:end], mask=nulls[start:end]).tolist()
        for start, end in spans
    ]


def _others(array: Any) -> list[Any]:
    """Times, decimals and bytes, as from Avro. Python's times end at microseconds."""
    kind = array.type
    if getattr(kind, "unit", None) == "ns":
        coarser = pa.duration("us") if pa.types.is_duration(kind) else pa.time64("us")
        is_moment = pa.types.is_timestamp(kind)
        array = array.cast(pa.timestamp("us", kind.tz) if is_moment else coarser, safe=False)
    return as_json(array.to_pylist())  # type: ignore[return-value]


def _sparse(features: Any) -> Any:
    """Named by their indices, as a sparse file's are. What is no sparse vector is refused later."""
    if features is None:
        return None
    values = features.get("values", [])
    if not isinstance(values, list):
        return features
    if "indices" not in features:  # Spark's dense form, which it mixes with the sparse one
        return {str(at): value for at, value in enumerate(values) if value != 0}
    if not isinstance(indices := features["indices"], list):
        return features
    if len(indices) != len(values):
        return f"{len(indices)} indices with {len(values)} values"
    return dict(zip(map(str, indices), values, strict=True))


def _with_nulls(array: Any, values: list[Any]) -> list[Any]:
    if array.null_count:
        for at in np.flatnonzero(array.is_null().to_numpy(zero_copy_only=False)).tolist():
            values[at] = None
    return values


def _holds_pairs(kind: Any) -> bool:
    """Polars writes a map as a list of these."""
    return isinstance(kind, pa.StructType) and [field.name for field in kind] == ["key", "value"]


def _is_number(kind: Any) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind))
