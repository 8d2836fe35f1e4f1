"""Excel workbooks."""

import warnings
from collections.abc import Iterator
from typing import Any
from zipfile import BadZipFile
from zlib import error as ZlibError

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.names import CellRow, is_familiar, named_records
from askwise.service.files.columns.records import read_records
from askwise.service.files.columns.values import is_blank, plain
from askwise.service.files.options import listed
from askwise.service.files.source import InputFile
from askwise.service.files.table import Table

DAMAGE = (BadZipFile, ZlibError, OSError, EOFError, LookupError, SyntaxError, ValueError)


def read_xlsx(source: InputFile) -> Table:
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

    columns, records, notes = named_records(source.path, rows(), source.options)
    return read_records(source, source.shown(records), columns, [f"sheet {quoted(title)}", *notes])


def _has_cells(sheet: Any) -> bool:
    sheet.reset_dimensions()  # some tools record a wrong size, which would cut rows off
    return any(not all(map(is_blank, row)) for row in sheet.iter_rows(values_only=True))


def _is_table(sheet: Any) -> bool:
    """As against a sheet of notes."""
    rows = sheet.iter_rows(max_row=30, values_only=True)
    filled = ([str(cell) for cell in row if not is_blank(cell)] for row in rows)
    return any(len(cells) > 1 or any(map(is_familiar, cells)) for cells in filled)


def _chosen_sheet(source: InputFile, sheets: dict[str, Any]) -> str:
    titles, wanted = list(sheets), source.options.sheet
    if wanted is None:
        found = [title for title in titles if sheets[title].sheet_state == "visible"]
        found = [title for title in found if _is_table(sheets[title])] or found
    else:
        found = [title for title in titles if label_key(title) == label_key(wanted)]
    if not titles:
        raise InputError(f"{source.path} has no rows")
    if len(found) != 1:
        raise InputError(f"{source.path} has the sheets {listed(titles)}; --sheet names one")
    return found[0]
