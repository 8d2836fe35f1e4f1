"""CSV and TSV, with whatever delimiter the first lines show."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from askwise.service.errors import InputError
from askwise.service.files.columns import names
from askwise.service.files.columns.names import CellRow, named_records
from askwise.service.files.columns.records import read_records
from askwise.service.files.source import MAX_LINE_LENGTH, InputFile
from askwise.service.files.table import Table, fault, sampled
from askwise.service.files.writing import unguarded

logger = logging.getLogger(__name__)

_DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_WHOLE_LINES = "\0"  # a delimiter that text does not hold
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read_delimited(source: InputFile) -> Table:
    csv.field_size_limit(MAX_LINE_LENGTH)
    options = source.options
    sample, lines = sampled(source.lines(), 200)
    opening = [text for _, text in sample]
    texts: Iterator[str] = (text for _, text in lines)
    delimiter = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
    if opening and (hint := _EXCEL_HINT.fullmatch(opening[0])):
        next(texts)
        texts, delimiter = chain([""], texts), delimiter or hint[1]
    if delimiter is not None and (len(delimiter) != 1 or delimiter in "\"'\r\n"):
        raise InputError("--delimiter is one character, or `tab`")
    ours = any(map(names.is_ours, re.split(r'["\t;,]', "".join(opening[:1]))))
    dialect: dict[str, Any] = {"skipinitialspace": not ours, "quotechar": options.quote or '"'}
    if options.quote == "none":
        dialect |= {"quotechar": None, "quoting": csv.QUOTE_NONE}
    delimiter = delimiter or _delimiter(opening, dialect)
    rows = _rows(source, texts, dialect | {"delimiter": delimiter})
    if ours:
        rows = ((line, list(map(unguarded, cells))) for line, cells in rows)
    columns, records, notes = named_records(source.path, _complete(source, rows), options)
    if delimiter in ";|":
        notes.insert(0, _DELIMITERS[delimiter])
    records = source.shown(records)
    return read_records(source, records, columns, notes, point=None if delimiter == ";" else ".")


def _delimiter(lines: list[str], dialect: dict[str, Any]) -> str:
    """The one that splits the most rows into the same number of cells."""
    if names.key(next((line for line in lines if line.strip()), "").strip('"\r\n')) in names.TEXTS:
        return _WHOLE_LINES

    def evenness(delimiter: str) -> tuple[float, int]:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            rows = csv.reader(lines, delimiter=delimiter, **dialect)
            widths.update(len(row) for row in rows if "".join(row).strip())
        split = [(count, width) for width, count in widths.items() if width > 1]
        count, width = max(split, default=(0, 0))
        cells = [cell.strip('"\r\n ') for cell in lines[0].split(delimiter)] if count else []
        header = len(cells) > 1 and any(map(names.is_familiar, cells))
        return count / max(widths.total(), 1) + header, width if delimiter != "," else 0

    best = max(_DELIMITERS, key=evenness)
    return best if evenness(best)[0] >= 0.5 else _WHOLE_LINES


def _rows(source: InputFile, lines: Iterable[str], dialect: dict[str, Any]) -> Iterator[CellRow]:
    reader, start = csv.reader(lines, strict=True, **dialect), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        cause = f"a quote is not closed, or is not doubled inside a cell ({error})"
        raise fault(source.path, start, f"{cause}; --quote none reads quotes as text") from None


def _complete(source: InputFile, rows: Iterator[CellRow]) -> Iterator[CellRow]:
    """Some tools leave out empty cells at a row's end. A lone cell is more likely a broken row."""
    width, full, warned = 0, 0, False
    for line, cells in rows:
        if len(cells) == 1 and re.fullmatch(r"```\w*\s*", cells[0]):
            raise fault(source.path, line, "this is a Markdown code fence; delete those lines")
        if len(cells) >= width:
            width, full = len(cells), full + 1 if len(cells) == width else 1
        elif "".join(cells).strip() and full > 1:
            cause = f"only {len(cells)} of {width} cells"
            if len(cells) == 1 and width > 2:
                raise fault(source.path, line, f"{cause}; text over several lines needs quotes")
            if not warned:
                logger.warning("%s, line %d: %s; the rest count as empty", source.path, line, cause)
            warned = True
        yield line, cells
