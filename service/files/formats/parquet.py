"""Parquet, a batch of rows at a time."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from typing import IO, Any

from askwise.service.errors import InputError
from askwise.service.files.columns.records import Records
from askwise.service.files.columns.values import flattened, plain
from askwise.service.files.source import InputFile
from askwise.service.files.table import Added, Columns, NamedRows, Original

_ROWS_AT_ONCE = 1024
_TYPES = {str: "string", int: "int64", float: "float64"}


def read_parquet(source: InputFile) -> Records:
    pa, file, options = _pyarrow(), source.seekable(), source.options
    ignored = {name.strip() for each in options.ignore_columns for name in each.split(",")}
    damage = (pa.ArrowException, OSError, ValueError)
    unreadable = f"{source.path} is not readable as Parquet"
    try:
        reader = pa.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    except damage as error:
        raise InputError(f"{unreadable} ({error})") from None
    names = reader.schema_arrow.names
    read = None if options.give_back else [name for name in names if name not in ignored]

    def rows() -> Iterable[dict[str, Any]]:
        for batch in reader.iter_batches(_ROWS_AT_ONCE, columns=read, use_threads=False):
            source.original.parts.extend([batch] * options.give_back)
            for cells in zip(*map(_cells, batch.columns), strict=True):
                yield dict.fromkeys(names) | dict(zip(batch.schema.names, cells, strict=True))
            source.report()

    def records() -> NamedRows:
        try:
            yield from enumerate((flattened(row, null="") for row in rows()), 1)
        except damage as error:
            raise InputError(f"{unreadable} ({error})") from None

    return Records(source.shown(records()), () if reader.metadata.num_rows else names)


def _cells(column: Any) -> list[Any]:
    """Python has no nanoseconds and no year beyond 9999. What is no text either counts as bytes."""
    for convert in (lambda: column, lambda: column.cast("string")):
        with suppress(ValueError, OverflowError, TypeError, NotImplementedError):
            return list(map(plain, convert().to_pylist()))  # type: ignore[no-untyped-call]
    return [b""] * len(column)


def write_parquet(
    file: IO[bytes], columns: Columns, batches: Iterable[Added], original: Original | None
) -> None:
    """After the columns of the `original`, which keep their types."""
    pa = _pyarrow()
    added = pa.schema([(name, _TYPES[kind]) for name, kind in columns.items()])
    own = original.parts[0].schema if original else pa.schema([])
    schema = pa.schema(chain(own, added), own.metadata)
    with pa.parquet.ParquetWriter(file, schema) as writer:
        for batch in batches:
            cells = []
            if original:
                read, count = pa.Table.from_batches(original.parts), len(batch.records)
                original.parts.clear()
                original.parts.extend(read.slice(count).to_batches())
                cells = read.slice(0, count).columns
            writer.write_table(pa.table([*cells, *batch.columns.values()], schema=schema))


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(
            "Parquet needs pyarrow: install askwise with its `parquet` extra"
        ) from None
    return pyarrow
