"""The rows of an Arrow record that is valid and within the limits, as JSON would give them."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from askwise.service.core.instance import Json
from askwise.service.errors import Rejected, quoted
from askwise.service.serialization.formats.arrow import Extent, extents, is_file
from askwise.service.serialization.formats.base import (
    MAX_INSTANCES_A_RECORD,
    MAX_VALUES,
    Decoded,
    as_json,
)
from askwise.service.settings.fields import as_text, unquoted
from askwise.service.transports.base import MAX_EXPANDED_BYTES

_STRINGS = (pa.string(), pa.large_string(), pa.string_view())
_AS_JSON_TEXT = ("features", "meta")
_SPARSE_FIELDS, _SPARKS_FIELDS = {"indices", "values"}, {"size", "type"}
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)
_VIEWS = (pa.string_view(), pa.binary_view())
_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


def rows_of(value: bytes, vector_column: str | None) -> Decoded:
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
    return Decoded(rows, share)


def _column(name: str, array: Any, as_vectors: bool) -> list[Any]:
    values = _values(array, as_vectors)
    if name in _AS_JSON_TEXT and str in set(map(type, values)):
        return list(map(unquoted, values))
    if name == "features" and isinstance(kind := _stored(array).type, pa.StructType):
        fields = {field.name: field.type for field in kind}
        if fields.keys() - _SPARKS_FIELDS == _SPARSE_FIELDS:
            return list(map(_sparse, values))
    return values


def _values(array: Any, as_vectors: bool = False) -> list[Any]:
    is_uuid = getattr(array.type, "extension_name", None) == "arrow.uuid"
    array = _stored(array)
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
    if isinstance(kind, _LISTS):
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
    inner = _stored(array.values)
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


@contextmanager
def refusing_damage() -> Iterator[None]:
    try:
        yield
    except Rejected:
        raise
    except (pa.ArrowException, OSError, ValueError, TypeError, LookupError, ArithmeticError) as e:
        raise Rejected("undecodable", f"the record is not valid Arrow: {e!s:.300}") from None


def record_batches(value: bytes) -> tuple[list[Any], float]:
    """Also the share of a record's limits that they take. Call it within `refusing_damage`."""
    extent = Extent(0, 0, 0)
    for extent in extents(value):
        _share_of_limits(extent)
    if is_file(value):
        file = pa.ipc.open_file(pa.py_buffer(value), options=_OPTIONS)
        batches = [file.get_batch(number) for number in range(file.num_record_batches)]
    else:
        batches = list(pa.ipc.open_stream(pa.py_buffer(value), options=_OPTIONS))
    rows, values, size = extent
    for batch in batches:
        batch.validate()
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            names, repeated = _repeats(name, column, len(column))
            values, size = values + names, size + repeated
        _share_of_limits(Extent(rows, values, size))
        batch.validate(full=True)  # only now, as it reads what each view points to
    return batches, _share_of_limits(Extent(rows, values, size))


def _stored(array: Any) -> Any:
    """An extension type is read as the plain type that holds it, so none of its code runs."""
    while isinstance(array, pa.ExtensionArray):
        array = array.storage
    return array


def _share_of_limits(extent: Extent) -> float:
    """Raises Rejected if it is above one."""
    share = 0.0
    for count, limit, what in [
        (extent.rows, MAX_INSTANCES_A_RECORD, "instances"),
        (extent.size, MAX_EXPANDED_BYTES, "bytes"),
        (extent.values, MAX_VALUES, "names and values"),
    ]:
        if count > limit:
            cause = f"expands to at least {count:,} {what}, over the limit of {limit:,}"
            raise Rejected("too_large", f"the record {cause}; send smaller batches")
        share = max(share, count / limit)
    return share


def _repeats(name: str, array: Any, named: int) -> tuple[int, int]:
    """The names, and the bytes, that Arrow stores once and that rows would each hold."""
    array = _stored(array)
    kind, parts, size = array.type, [], named * len(name)
    if isinstance(kind, _LISTS):
        parts = [_repeats(name, array.values, 0)]
    elif isinstance(kind, pa.StructType):
        parts = [_repeats(each.name, array.field(at), len(array)) for at, each in enumerate(kind)]
    elif isinstance(kind, pa.DictionaryType) and not _stored(array.dictionary).type.num_fields:
        lengths = _lengths(_stored(array.dictionary))
        if len(lengths):
            indices = array.indices.drop_null().to_numpy().astype(np.int64)
            size += int(lengths.take(indices, mode="clip").sum())
            size += int(lengths.sum()) if _stored(array.dictionary).type in _VIEWS else 0
    elif kind in _VIEWS:
        size += int(_lengths(array).sum())
    elif kind.num_fields or isinstance(kind, pa.DictionaryType):
        cause = f"the Arrow field {quoted(name)} has the type {kind!s:.100}"
        raise Rejected("undecodable", f"{cause}, which askwise does not read")
    return named + sum(names for names, _ in parts), size + sum(more for _, more in parts)


def _lengths(array: Any) -> Any:
    if not len(array):
        return np.zeros(0, dtype=np.int64)
    if array.type in _VIEWS:  # each is 16 bytes, and begins with its length
        lengths = np.frombuffer(array.buffers()[1], np.uint32, 4 * len(array))[::4]
        return lengths * array.is_valid().to_numpy(zero_copy_only=False).astype(np.int64)
    if array.type in _BYTES or pa.types.is_fixed_size_binary(array.type):
        return np.abs(pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64))
    if isinstance(array.type, pa.DictionaryType):
        raise ValueError("a dictionary holds another one")
    return np.zeros(len(array), dtype=np.int64)
