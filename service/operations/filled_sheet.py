"""What people have filled in on a spreadsheet of open queries."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from askwise.service.core.state.config import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.names import LABEL_PREFIX
from askwise.service.files.columns.values import as_text, is_blank, truth
from askwise.service.files.formats.excel import DAMAGE
from askwise.service.files.source import MAX_LINE_LENGTH, InputFile
from askwise.service.files.table import fault
from askwise.service.operations.pending_sheet import ANNOTATOR, NONE_APPLIES, QUERY, SKIP
from askwise.service.serialization.read_queries import Key
from askwise.service.serialization.write_replies import Verdict

_REFERENCE = re.compile(r"q([0-9]{1,9})\.([0-9]{1,9}):(\S+)")  # revision, round and id
_MOST_TITLES = 20

Cells = Iterator[tuple[int, Sequence[Any]]]


class Filled(NamedTuple):
    """One person's answer to an exported query. Its labels are named as at `revision`."""

    line: int
    key: Key
    revision: int | None
    annotator: str | None
    verdict: Verdict


def is_header(cells: Iterable[object]) -> bool:
    """Also of a sheet that has lost its first column, whose suggestions must not pass as labels."""
    names = {label_key(cell) for cell in cells if isinstance(cell, str)}
    has_labels = any(name.startswith(LABEL_PREFIX) for name in names)
    return QUERY in names or (has_labels and NONE_APPLIES in names)


def may_open_with(opening: bytes) -> bool:
    """Of a file's first bytes, in lower case."""
    return any(sign.encode() in opening for sign in ("pk\x03\x04", QUERY, NONE_APPLIES))


def read_sheet(source: InputFile) -> list[Filled | None] | None:
    """None stands for each untouched row, and for a file of another kind."""
    tables = _sheets(source) if source.head.startswith(b"PK\x03\x04") else _delimited(source)
    found = None
    for rows in tables:
        for line, cells in islice(rows, _MOST_TITLES):
            if is_header(cells):
                found = [*(found or ()), *_filled(source.path, line, cells, rows)]
                break
    return found


def _sheets(source: InputFile) -> Iterator[Cells]:
    from openpyxl import load_workbook

    wanted = source.options.sheet
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other parts not read here
            book = load_workbook(source.seekable(), read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()
            chosen = wanted is None or label_key(wanted) == label_key(sheet.title)
            if chosen and any(map(is_header, sheet.iter_rows(1, _MOST_TITLES, values_only=True))):
                yield enumerate(list(sheet.iter_rows(values_only=True)), 1)
    except DAMAGE as error:
        raise InputError(f"{source.path} is not a readable .xlsx workbook ({error})") from None


def _delimited(source: InputFile) -> Iterator[Cells]:
    csv.field_size_limit(MAX_LINE_LENGTH)
    lines = source.lines()
    texts = [text for _, text in islice(lines, _MOST_TITLES)]
    for sign in ",;\t|":
        if any(is_header(part.strip('"\r\n') for part in text.split(sign)) for text in texts):
            yield _split(source.path, texts + [text for _, text in lines], sign)
            return


def _split(path: Path, texts: list[str], delimiter: str) -> Cells:
    reader, line = csv.reader(texts, delimiter=delimiter, strict=True), 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise fault(path, line, f"a quote is not closed, or not doubled ({error})") from None


def _filled(path: Path, line: int, header: Sequence[Any], rows: Cells) -> Iterator[Filled | None]:
    names = [label_key(as_text(cell)) for cell in header]
    if QUERY not in names:
        raise fault(path, line, f"the column {quoted(QUERY)} is gone; it says what each row is")
    for name in names:
        is_read = name.startswith(LABEL_PREFIX) or name in (QUERY, NONE_APPLIES, SKIP, ANNOTATOR)
        if is_read and names.count(name) > 1:
            raise fault(path, line, f"two columns are named {quoted(name)}")
    for line, cells in rows:
        if all(map(is_blank, cells)) or cells == header:  # where files were joined
            continue
        try:
            yield _answer(line, dict.fromkeys(names) | dict(zip(names, cells, strict=False)))
        except ValueError as error:
            raise fault(path, line, error) from None


def _answer(line: int, row: Mapping[str, Any]) -> Filled | None:
    cells = {
        name.removeprefix(LABEL_PREFIX): cell
        for name, cell in row.items()
        if name.startswith(LABEL_PREFIX) and as_text(cell).strip() != "?"
    }
    marks = {name: _mark(name, cell) for name, cell in cells.items()}
    none_applies, skips = (_mark(name, row.get(name)) for name in (NONE_APPLIES, SKIP))
    ticked = any(marks.values())
    if [ticked, none_applies, skips].count(True) > 1:
        raise ValueError(f"mark either labels, or {quoted(NONE_APPLIES)}, or {quoted(SKIP)}")
    # An empty cell says no only beside a mark that says what does apply.
    judged = {n: bool(m) for n, m in marks.items() if m is not None or ticked or none_applies}
    if not judged and not skips:
        return None
    if not (match := _REFERENCE.fullmatch(written := as_text(row[QUERY]).strip())):
        raise ValueError(f"{quoted(QUERY)} is {quoted(written)}, which is not as it was exported")
    key, annotator = Key(unquote(match[3]), int(match[2])), as_text(row.get(ANNOTATOR))
    return Filled(line, key, int(match[1]), annotator.strip() or None, None if skips else judged)


def _mark(column: str, cell: object) -> bool | None:
    if (mark := truth(cell)) is None and not is_blank(cell):
        raise ValueError(f"{quoted(column)} is {quoted(cell)}; write x or 1 for yes, and 0 for no")
    return mark
