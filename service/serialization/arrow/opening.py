"""An Arrow record as record batches that are valid, and within the limits of a JSON record."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from askwise.service.errors import Rejected, quoted
from askwise.service.serialization.arrow.framing import Extent, extents, is_file
from askwise.service.serialization.json import MAX_INSTANCES_A_RECORD, MAX_VALUES
from askwise.service.transports.base import MAX_EXPANDED_BYTES

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.MapType)
_VIEWS = (pa.string_view(), pa.binary_view())
_BYTES = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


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


def stored(array: Any) -> Any:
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
    array = stored(array)
    kind, parts, size = array.type, [], named * len(name)
    if isinstance(kind, LISTS):
        parts = [_repeats(name, array.values, 0)]
    elif isinstance(kind, pa.StructType):
        parts = [_repeats(each.name, array.field(at), len(array)) for at, each in enumerate(kind)]
    elif isinstance(kind, pa.DictionaryType) and not stored(array.dictionary).type.num_fields:
        lengths = _lengths(stored(array.dictionary))
        if len(lengths):
            indices = array.indices.drop_null().to_numpy().astype(np.int64)
            size += int(lengths.take(indices, mode="clip").sum())
            size += int(lengths.sum()) if stored(array.dictionary).type in _VIEWS else 0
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
