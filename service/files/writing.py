"""Writing rows as JSON Lines, CSV or Parquet."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json, to_json

from askwise.service.errors import InputError
from askwise.service.storage.output import Output

SUFFIXES = {".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", ".parquet": "parquet"}
NEEDS_PYARROW = "Parquet needs pyarrow: install askwise with its `parquet` extra"
_FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")  # full-width too
_ROWS_A_GROUP = 4096
_LONGEST_HEADER = 1 << 24

Rows = Iterable[Mapping[str, Any]]
Columns = Mapping[str, type]  # str, int or float; any cell may be None


def output_format(path: Path | None) -> str:
    """No path means standard output."""
    if path is None:
        return "jsonl"
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path}: the name must end in .csv, .jsonl or .parquet")
    return SUFFIXES[path.suffix.lower()]


def write_lines(output: Output | None, rows: Rows) -> None:
    with _opened(output) as file:
        for row in rows:
            file.write(to_json(row) + b"\n")


def write_table(output: Output, columns: Columns, rows: Rows) -> None:
    write = _write_csv if output_format(output.path) == "csv" else _write_parquet
    with output.open() as file:
        write(file, columns, rows)


def written_columns(path: Path) -> list[str]:
    """Of a file that `write_lines` or `write_table` may have written. Nested names have a dot."""
    if output_format(path) == "parquet":
        return list(_pyarrow().parquet.read_schema(path).names)
    with path.open(encoding="utf-8-sig") as file:
        line = file.readline(_LONGEST_HEADER)
    if output_format(path) == "csv":
        return next(csv.reader([line]))
    row = dict(from_json(line))
    return [*row, *(f"provenance.{name}" for name in row.get("provenance", ()))]


def guarded(text: str) -> str:
    """With a quote in front if a spreadsheet could run it, or if it starts with one already."""
    risky = text.lstrip().startswith(_FORMULA_SIGNS) or text.startswith(("'", "\t", "\r", "\n"))
    return f"'{text}" if risky else text


def unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell else cell


@contextmanager
def _opened(output: Output | None) -> Iterator[IO[bytes]]:
    if output is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with output.open() as file:
            yield file


def _write_csv(file: IO[bytes], columns: Columns, rows: Rows) -> None:
    # Excel needs the byte-order mark to read UTF-8. Text is always quoted, so that a spreadsheet
    # that splits at semicolons cannot make a cell of what follows one.
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(guarded, columns))
    for row in rows:
        cells = map(row.get, columns)
        writer.writerow(guarded(cell) if isinstance(cell, str) else cell for cell in cells)
    text.detach()


def _pyarrow() -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError(NEEDS_PYARROW) from None
    return pyarrow


def _write_parquet(file: IO[bytes], columns: Columns, rows: Rows) -> None:
    pa = _pyarrow()
    types = {str: pa.string(), int: pa.int64(), float: pa.float64()}
    schema = pa.schema([(name, types[kind]) for name, kind in columns.items()])
    remaining = iter(rows)
    with pa.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(remaining, _ROWS_A_GROUP)):
            writer.write_table(pa.Table.from_pylist(group, schema))
