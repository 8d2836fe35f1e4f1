"""Excel workbooks.

Cells are written into the sheet's XML, and every other byte of the workbook is copied. openpyxl
would save it without its charts, its slicers and the values of its formulas.
"""

import io
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import IO, Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile
from zlib import error as ZlibError

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.names import CellRow, is_familiar, is_ours, named_records
from askwise.service.files.columns.records import Records
from askwise.service.files.columns.values import is_blank, plain
from askwise.service.files.options import listed
from askwise.service.files.source import InputFile
from askwise.service.files.table import Added, Columns, Original

DAMAGE = (BadZipFile, ZlibError, OSError, EOFError, LookupError, SyntaxError, ValueError)
_MOST_ROWS, _MOST_COLUMNS, _MOST_BYTES = 2**20, 2**14, 2 * 32_767
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_ROW = re.compile(r"<((?:\w+:)?)row\b([^>]*?)(?:/>|>(.*?)</\1row>)", re.DOTALL)
_CELL = re.compile(r"""<(?:\w+:)?c\b[^>]*?\br=["']([A-Z]+)[^>]*?(/?)>(</(?:\w+:)?c>)?""")


def read_xlsx(source: InputFile) -> Records:
    from openpyxl import load_workbook
    from openpyxl.utils.escape import unescape

    file = source.seekable()
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and other parts not read here
            book = load_workbook(file, read_only=True, data_only=True)
        sheets = {sheet.title: sheet for sheet in book.worksheets if _has_cells(sheet)}
    except DAMAGE as error:
        raise InputError(f"{source.path} is not a readable .xlsx workbook ({error})") from None
    title = _chosen_sheet(source, sheets)

    def rows() -> Iterator[CellRow]:
        try:
            for line, cells in enumerate(sheets[title].iter_rows(values_only=True), 1):
                row = ("" if cell is None else cell for cell in cells)
                yield line, [unescape(c) if isinstance(c, str) else plain(c) for c in row]
                source.report()
        except DAMAGE as error:
            raise InputError(f"{source.path}: the sheet is damaged ({error})") from None

    source.original.sheet = file, sheets[title]._worksheet_path
    columns, records, notes = named_records(source, rows(), ragged=True)
    return Records(records, columns, [f"sheet {quoted(title)}", *notes])


def _has_cells(sheet: Any) -> bool:
    sheet.reset_dimensions()  # some tools record a wrong size, which would cut rows off
    return any(not all(map(is_blank, row)) for row in sheet.iter_rows(values_only=True))


def _rank(sheet: Any) -> tuple[bool, bool]:
    """Whether askwise has written into it, and whether it is a table, as against notes."""
    rows = sheet.iter_rows(max_row=30, values_only=True)
    filled = [[str(cell) for cell in row if not is_blank(cell)] for row in rows]
    is_table = any(len(cells) > 1 or any(map(is_familiar, cells)) for cells in filled)
    return any(map(is_ours, chain(*filled))), is_table


def _chosen_sheet(source: InputFile, sheets: dict[str, Any]) -> str:
    titles, wanted = list(sheets), source.options.sheet
    if wanted is None:
        ranks = {
            name: _rank(each) for name, each in sheets.items() if each.sheet_state == "visible"
        }
        found = [title for title in ranks if ranks[title] == max(ranks.values())]
    else:
        found = [title for title in titles if label_key(title) == label_key(wanted)]
    if not titles:
        raise InputError(f"{source.path} has no rows")
    if len(found) != 1:
        raise InputError(f"{source.path} has the sheets {listed(titles)}; --sheet names one")
    return found[0]


def write_xlsx(
    file: IO[bytes], columns: Columns, batches: Iterable[Added], original: Original | None
) -> None:
    """Beside the cells of the `original`, or into a new workbook."""
    book, part = original.sheet if original and original.sheet else _empty_workbook()
    added: dict[int, Sequence[Any]] = {original.header if original else 1: list(columns)}
    for batch in batches:
        for at, cells in enumerate(batch.by_row()):
            added[batch.rows[at].line if original else len(added) + 1] = cells
    with ZipFile(book) as old, ZipFile(file, "w", ZIP_DEFLATED) as new:
        sheet = old.read(part).decode("utf-8", "surrogateescape")
        if not original:
            rows = f"<sheetData>{'<row/>' * len(added)}</sheetData>"
            sheet = re.sub(r"<sheetData ?/>|<sheetData></sheetData>", rows, sheet)
        sheet = _with_cells(sheet, added, original.width if original else 0)
        for item in old.infolist():
            is_sheet = item.filename == part
            new.writestr(
                item, sheet.encode("utf-8", "surrogateescape") if is_sheet else old.read(item)
            )


def _empty_workbook() -> tuple[IO[bytes], str]:
    from openpyxl import Workbook

    Workbook().save(file := io.BytesIO())
    return file, "xl/worksheets/sheet1.xml"


def _with_cells(sheet: str, added: dict[int, Sequence[Any]], width: int) -> str:
    """They go to the right of all that is filled, in place of cells that have only a format."""
    from openpyxl.utils import column_index_from_string as number_of
    from openpyxl.utils import get_column_letter

    filled = {cell[1] for cell in _CELL.finditer(sheet) if not (cell[2] or cell[3])}
    width, count, line = max([width, *map(number_of, filled)]), max(map(len, added.values())), 0
    if width + count > _MOST_COLUMNS or max(added) > _MOST_ROWS:
        raise InputError("a workbook cannot hold so many rows or columns; write .csv or .parquet")
    letters = [get_column_letter(width + n + 1) for n in range(count)]

    def extended(row: re.Match[str]) -> str:
        nonlocal line
        prefix, attributes = row[1], re.sub(r"""\sspans=["'][^"']*["']""", "", row[2])
        line = int(given[1]) if (given := re.search(r"""\br=["'](\d+)""", attributes)) else line + 1
        if line not in added:
            return row[0]
        own = _CELL.sub(lambda cell: cell[0] * (number_of(cell[1]) <= width), row[3] or "")
        cells = (_cell(f"{at}{line}", c) for at, c in zip(letters, added[line], strict=True))
        ours = re.sub("<(/?)", rf"<\1{prefix}", "".join(cells)) if prefix else "".join(cells)
        attributes += "" if given else f' r="{line}"'
        return f"<{prefix}row{attributes}>{own}{ours}</{prefix}row>"

    sheet = _ROW.sub(extended, sheet)
    size = rf'<\1dimension ref="A1:{letters[-1]}{line}"'
    return re.sub(r"""<((?:\w+:)?)dimension ref=["'][^"']*["']""", size, sheet, count=1)


def _cell(place: str, value: Any) -> str:
    """Only an element `f` is a formula, so no text can be one."""
    if value is None or value == "":
        return ""
    if not isinstance(value, str) and math.isfinite(value):
        return f'<c r="{place}"><v>{value!r}</v></c>'
    if len(str(value).encode("utf-16-le")) > _MOST_BYTES:
        raise InputError(f"{quoted(value)} is too long for a workbook's cell; write .csv")
    text = escape(_NOT_IN_XML.sub(lambda m: f"_x{ord(m[0]):04X}_", str(value)), {"\r": "&#13;"})
    return f'<c r="{place}" t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
