"""The formats, and opening a file in the right one."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from askwise.service.errors import InputError
from askwise.service.files.columns.records import Records, read_records
from askwise.service.files.formats import texts
from askwise.service.files.formats.arff import read_arff
from askwise.service.files.formats.delimited import holds_lines, read_delimited
from askwise.service.files.formats.excel import read_xlsx
from askwise.service.files.formats.json import read_json, read_jsonl, streamed_objects
from askwise.service.files.formats.libsvm import read_libsvm
from askwise.service.files.formats.parquet import read_parquet
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import InputFile
from askwise.service.files.summary import what_was_taken
from askwise.service.files.table import OnProgress, Table


class Format(NamedTuple):
    read: Callable[[InputFile], Table | Records]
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
    "ris": Format(texts.read_ris, (".ris",), r"(.*+\s++){0,9}?TY  - "),
    "fasttext": Format(texts.read_fasttext, (), r"(?!__label__)[^\n\t]* __label__"),
    "tsv": Format(read_delimited, (".tsv", ".tab"), r"[^\n\0]*\t"),
    "csv": Format(read_delimited, (".csv",), r"[^\0]*$"),
    "lines": Format(texts.read_lines, (), "(?!)"),
    "folder": Format(texts.read_folder, (), "(?!)"),
}
_NO_TABLES = {  # by how they start, whatever they are named
    "an .xls, a .doc or a locked workbook; save it as plain .xlsx": "\xd0\xcf\x11\xe0",
    "a document or a web page, and no table": r"%PDF-|\{\\rtf|(?i:<(\?xml|!doctype|html|table))",
    "a list of references; export it as RIS": r"(%.*+\s++)*+@\w+\{|PMID- |%0 \w|FN .*\s+VR ",
}


@contextmanager
def open_table(
    path: Path | str, options: ReadOptions | None = None, progress: OnProgress | None = None
) -> Iterator[Table]:
    """Open a file of any format as a `Table`, whose rows are read as they are asked for.

    A fault in the file, or a row that a worker would refuse, raises `InputError` with its line.

    Args:
        path: The file, which may be gzipped, or a folder of text files. `-` is standard input.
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
        found = FORMATS[name].read(source)
        table = read_records(source, found) if isinstance(found, Records) else found
        table = replace(table, format=name, original=source.original)
        if source.options.on_open:
            source.options.on_open(what_was_taken(table))
        yield table


@contextmanager
def open_records(
    path: Path, options: ReadOptions | None = None
) -> Iterator[tuple[list[str], Iterator[dict[str, Any]]]]:
    """The names in an output's header, if it has one, and its records as they are written."""
    with ExitStack() as files:
        source = InputFile(path, options or ReadOptions(), None, files)
        name = _format_of(source)
        found = Records(streamed_objects(source)) if "json" in name else FORMATS[name].read(source)
        if not isinstance(found, Records):
            raise InputError(f"{path} has no columns")
        yield list(found.columns), (record for _, record in found.records)


def format_of(path: Path, options: ReadOptions) -> str:
    with ExitStack() as files:
        return _format_of(InputFile(path, options, None, files))


def _format_of(source: InputFile) -> str:
    path, options, names = source.path, source.options, ", ".join(FORMATS)
    if path.is_dir():
        return "folder"
    if (name := options.format) is not None:
        if name.lower() not in FORMATS:
            raise InputError(f"--format: {name!r} is not one of {names}")
        return name.lower()
    if not source.head:
        raise InputError(f"{path} is empty")
    file, opening = path.name.lower().removesuffix(".gz"), source.opening()
    start = source.head.decode("latin-1")
    for what, pattern in _NO_TABLES.items():
        if re.match(pattern, start) or re.match(pattern, opening):
            raise InputError(f"{path} is {what}")
    by_name = [name for name, format in FORMATS.items() if file.endswith(format.suffixes)]
    by_content = [name for name, format in FORMATS.items() if re.match(format.opening, opening)]
    binary = [name for name in ("xlsx", "parquet") if re.match(FORMATS[name].opening, start)]
    numbered = any(re.match(r"\d", each[0]) for each in options.column_flags().values())
    if opening.startswith("__label__") and not numbered:
        return "fasttext"
    found = binary or by_name or by_content
    is_told = options.delimiter or options.header is not None or options.column_flags()
    may_be_prose = found == ["csv"] and not by_name and "." in file and not is_told
    if may_be_prose and holds_lines(opening):
        found = ["lines"] * file.endswith(".txt")
    if found:
        return found[0]
    raise InputError(
        f"{path} is no table, and its format is not recognised; --format takes {names}"
    )
