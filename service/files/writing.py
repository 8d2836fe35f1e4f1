"""Writing a new table, and giving a user's file back with columns added."""

import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json, to_json

from askwise.service.errors import InputError
from askwise.service.files.columns.values import as_cell
from askwise.service.files.formats.delimited import CsvWriter
from askwise.service.files.formats.excel import write_xlsx
from askwise.service.files.formats.parquet import write_parquet
from askwise.service.files.opening import FORMATS, open_records
from askwise.service.files.table import Added, Columns, Table
from askwise.service.storage.output import Output

WRITTEN = ("csv", "tsv", "xlsx", "json", "jsonl", "parquet")
_WRITERS = {"xlsx": write_xlsx, "parquet": write_parquet}
_ROWS_AT_ONCE = 4096

Rows = Iterable[Mapping[str, Any]]


def output_format(path: Path | None) -> str:
    """No path means standard output."""
    suffix = path.suffix.lower() if path else ".jsonl"
    if found := [name for name in WRITTEN if suffix in FORMATS[name].suffixes]:
        return found[0]
    raise InputError(f"{path}: the name must end in one of .{', .'.join(WRITTEN)}")


def is_nested(output: Output) -> bool:
    """Whether it is for `write_lines`, as against `write_table`."""
    return "json" in output_format(output.path)


def write_lines(output: Output | None, rows: Rows) -> None:
    write_texts(output, (to_json(row, bytes_mode="base64", inf_nan_mode="strings") for row in rows))


def write_texts(output: Output | None, lines: Iterable[bytes]) -> None:
    """Each is a row in JSON. In a .json file, they are the lines of an array."""
    is_array = output is not None and output_format(output.path) == "json"
    with output.open() if output else nullcontext(sys.stdout.buffer) as file:
        file.write(b"[" * is_array)
        for at, line in enumerate(lines):
            file.write(b"," * bool(at) + b"\n" + line if is_array else line + b"\n")
        file.write(b"\n]\n" * is_array)
        file.flush()


def write_table(output: Output, columns: Columns, rows: Rows) -> None:
    csv = CsvWriter("\t" if output_format(output.path) == "tsv" else ",")
    _write_new(output, columns, rows, csv)


def give_back(output: Output, table: Table, columns: Columns, batches: Iterable[Added]) -> int:
    """The file, read with `give_back`, and the added columns. Returns how many cells changed."""
    kind, original = output_format(output.path), table.original
    if is_nested(output):
        write_lines(output, (row for b in batches for row in b.merged(original.free(b.columns))))
        return 0
    is_csv = table.format in ("csv", "tsv")
    own = original.delimiter if table.format == "csv" and original.delimiter != "\0" else ","
    csv = CsvWriter("\t" if kind == "tsv" else own, original.decimal if is_csv else ".", False)
    with_macros = {path.suffix.lower() == ".xlsm" for path in (table.path, output.path)}
    is_alike = kind in ("csv", "tsv") if is_csv else kind == table.format and len(with_macros) == 1
    if is_alike and (original.header or kind == "parquet"):
        added = dict(zip(original.free(columns), columns.values(), strict=True))
        with output.open() as file:
            _WRITERS.get(kind, csv)(file, added, batches, original)
        return csv.changed
    with tempfile.TemporaryFile() as spool:
        own_columns = _spooled(batches, spool)
        added = dict(zip(original.free(columns), columns.values(), strict=True))
        rows = (row | dict(zip(added, ours, strict=True)) for row, ours in map(from_json, spool))
        _write_new(output, own_columns | added, rows, csv)
    return csv.changed


def written_columns(path: Path) -> list[str]:
    """Of a file that may be an output. The fields of `provenance` come with a dot."""
    with open_records(path) as (header, records):
        row = {} if header else next(records, {})
    return [*header, *row, *(f"provenance.{name}" for name in row.get("provenance", ()))]


def _spooled(batches: Iterable[Added], spool: IO[bytes]) -> dict[str, type]:
    """The columns of records are known only at their end."""
    kinds: dict[str, set[type]] = {}
    for batch in batches:
        for record, ours in zip(batch.records, batch.by_row(), strict=True):
            cells = {name: as_cell(value) for name, value in record.items()}
            for name, cell in cells.items():
                kinds.setdefault(name, set()).update(() if cell in (None, "") else [type(cell)])
            spool.write(to_json([cells, ours]) + b"\n")
    spool.seek(0)
    return {
        name: int if found == {int} else float if found and found <= {int, float} else str
        for name, found in kinds.items()
    }


def _write_new(output: Output, columns: Columns, rows: Rows, csv: CsvWriter) -> None:
    kind, remaining = output_format(output.path), iter(rows)
    if output.path.suffix.lower() == ".xlsm":
        raise InputError(f"{output.path}: only an .xlsm file comes back as one; write .xlsx")

    def cells(group: list[Mapping[str, Any]], name: str) -> list[Any]:
        found = [row.get(name) for row in group]
        if columns[name] is not str:
            return [None if cell == "" else cell for cell in found]
        return [c if c is None or kind != "parquet" else str(c) for c in found]

    groups = iter(lambda: list(islice(remaining, _ROWS_AT_ONCE)), [])
    batches = (Added((), (), {name: cells(group, name) for name in columns}) for group in groups)
    with output.open() as file:
        _WRITERS.get(kind, csv)(file, columns, batches, None)
