"""Open queries as a spreadsheet, for people to fill in.

Only the first column says which query a row is, in a form that no spreadsheet takes for a number
or a date. The columns that show the instance are never read back, so they may be changed or cut.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from pydantic_core import to_json

from askwise.service.files.columns.names import LABEL_PREFIX
from askwise.service.files.writing import write_table
from askwise.service.serialization.read_queries import QueryFields, key_of
from askwise.service.storage.output import Output

QUERY, NONE_APPLIES, SKIP, ANNOTATOR = "askwise query", "none applies", "skip", "annotator"
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CELL_BYTES = 2 * 32_000  # Excel holds 32,767 UTF-16 units, and spills the rest of a CSV's cell
_WIDTHS = {"text": 70, "features": 40, "meta": 30, "suggested": 20}


def write_sheet(
    output: Output,
    queries: Sequence[QueryFields],
    labels: Mapping[str, str],
    revision: int,
    annotator: str | None,
) -> None:
    """`labels` gives each name its description."""
    rows = [_shown(query, revision) | {ANNOTATOR: annotator or ""} for query in queries]
    used = [name for name in rows[0] if name != ANNOTATOR and any(row[name] for row in rows)]
    notes = {LABEL_PREFIX + name: description for name, description in labels.items()}
    columns = [*used, *notes, NONE_APPLIES, SKIP, ANNOTATOR]
    if output.path.suffix.lower() == ".csv":
        write_table(output, dict.fromkeys(columns, str), rows)
    else:
        _write_workbook(output, columns, rows, notes)


def _shown(query: QueryFields, revision: int) -> dict[str, str]:
    instance, key = query["instance"], key_of(query)
    cells = {
        QUERY: f"q{revision}.{key.round}:{quote(key.id, safe='')}",
        "text": instance.get("text"),
        "features": instance.get("features"),
        "meta": instance.get("meta"),
        "not for": ", ".join(query.get("not_for", ())),
        "suggested": ", ".join(query["suggested"]),
    }
    return {name: _fitted(value) for name, value in cells.items()}


def _fitted(value: object) -> str:
    text = value if isinstance(value, str) else to_json(value).decode() if value else ""
    units = _UNSHOWABLE.sub("\ufffd", text).encode("utf-16-le")
    return units[:_CELL_BYTES].decode("utf-16-le", "ignore") + " […]" * (len(units) > _CELL_BYTES)


def _write_workbook(
    output: Output, columns: list[str], rows: list[dict[str, str]], notes: Mapping[str, str]
) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.comments import Comment
    from openpyxl.styles import Alignment, Font
    from openpyxl.utils import get_column_letter

    book = Workbook(write_only=True)
    sheet, wrapped = book.create_sheet("queries"), Alignment(wrap_text=True, vertical="top")
    for place, name in enumerate(columns, 1):
        sheet.column_dimensions[get_column_letter(place)].width = _WIDTHS.get(name, len(name) + 3)
    sheet.freeze_panes = "C2"

    def cell(text: str | None) -> Any:
        if not text:
            return None
        made = WriteOnlyCell(sheet, text)
        made.data_type, made.quotePrefix, made.alignment = "s", True, wrapped  # never a formula
        return made

    header = [cell(_fitted(name)) for name in columns]
    for name, each in zip(columns, header, strict=True):
        each.font = Font(bold=True)
        each.comment = Comment(_fitted(notes[name]), "askwise") if notes.get(name) else None
    sheet.append(header)
    for row in rows:
        sheet.append([cell(row.get(name)) for name in columns])
    with output.open() as file:
        book.save(file)
