"""The formats, and opening a file in the right one."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from askwise.service.errors import InputError
from askwise.service.files.formats.arff import read_arff
from askwise.service.files.formats.delimited import read_delimited
from askwise.service.files.formats.excel import read_xlsx
from askwise.service.files.formats.fasttext import read_fasttext
from askwise.service.files.formats.json import read_json, read_jsonl
from askwise.service.files.formats.libsvm import read_libsvm
from askwise.service.files.formats.parquet import read_parquet
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import InputFile
from askwise.service.files.summary import what_was_taken
from askwise.service.files.table import OnProgress, Table


class Format(NamedTuple):
    read: Callable[[InputFile], Table]
    suffixes: tuple[str, ...]
    opening: str  # a pattern for how its text can start


_LIBSVM = r"(#.*+\s++)*+(\d+ \d+ \d+\s+)?([-+\d,. ]+\s)?(qid:\d+ )?\d+:[-+.\deE]+\s"
FORMATS = {
    "xlsx": Format(read_xlsx, (".xlsx", ".xlsm"), r"PK\x03\x04"),
    "parquet": Format(read_parquet, (".parquet",), r"PAR1[\x00-\x1f]"),
    "arff": Format(read_arff, (".arff",), r"%|(?i:@relation)"),
    "json": Format(read_json, (".json",), r"\[\s*[{\]]|\{[\r\n]"),
    "jsonl": Format(read_jsonl, (".jsonl", ".ndjson"), r"\{"),
    "libsvm": Format(read_libsvm, (".libsvm", ".svm", ".svmlight"), _LIBSVM),
    "fasttext": Format(read_fasttext, (), r"(?!__label__)[^\n\t]* __label__"),
    "tsv": Format(read_delimited, (".tsv", ".tab"), r"[^\n\0]*\t"),
    "csv": Format(read_delimited, (".csv",), r"[^\0]*$"),
}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


@contextmanager
def open_table(
    path: Path | str, options: ReadOptions | None = None, progress: OnProgress | None = None
) -> Iterator[Table]:
    """Open a file of any format as a `Table`, whose rows are read as they are asked for.

    A fault in the file, or a row that a worker would refuse, raises `InputError` with its line.

    Args:
        path: The file, which may be gzipped. `-` is standard input.
        options: Settles what cannot be found from the file itself.
        progress: Is called now and then with the bytes read and the file's size. A pipe has no
            size, so it reports nothing.

    >>> _ = Path("tickets.csv").write_text("id,text,labels\\nt-1,Charged twice,billing|bug\\n")
    >>> with open_table("tickets.csv") as table:
    ...     [(row.id, row.labels) for row in table.rows]
    [('t-1', ['billing', 'bug'])]
    """
    with ExitStack() as files:
        source = InputFile(Path(path), options or ReadOptions(), progress, files)
        name = _format_of(source)
        table = replace(FORMATS[name].read(source), format=name)
        if source.options.on_open:
            source.options.on_open(what_was_taken(table))
        yield table


def _format_of(source: InputFile) -> str:
    names = ", ".join(FORMATS)
    if (name := source.options.format) is not None:
        if name.lower() not in FORMATS:
            raise InputError(f"--format: {name!r} is not one of {names}")
        return name.lower()
    if not source.head:
        raise InputError(f"{source.path} is empty")
    if source.head.startswith(_OLD_EXCEL):
        raise InputError(f"{source.path} is an .xls or a locked workbook; save it as plain .xlsx")
    file, opening = source.path.name.lower().removesuffix(".gz"), source.opening()
    by_name = [name for name, format in FORMATS.items() if file.endswith(format.suffixes)]
    by_content = [name for name, format in FORMATS.items() if re.match(format.opening, opening)]
    start = source.head.decode("latin-1")
    binary = [name for name in ("xlsx", "parquet") if re.match(FORMATS[name].opening, start)]
    numbered = any(re.match(r"\d", each[0]) for each in source.options.column_flags().values())
    if opening.startswith("__label__") and not numbered:
        return "fasttext"
    if found := binary or by_name or by_content:
        return found[0]
    raise InputError(f"{source.path}: its format is not recognised; --format takes {names}")
