"""The files of `export --pending`, written and read back: a sheet, or Label Studio's tasks."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

from pydantic_core import to_json

from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError, quoted
from askwise.service.files.columns.names import LABEL_PREFIX
from askwise.service.files.columns.values import as_text, is_blank, truth
from askwise.service.files.formats.excel import DAMAGE
from askwise.service.files.formats.json import streamed_objects
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import MAX_LINE_LENGTH, InputFile
from askwise.service.files.table import fault
from askwise.service.files.writing import write_table
from askwise.service.serialization.label_studio import LABELLING_CONFIG, key_in, task_of, verdict_of
from askwise.service.serialization.queries import Key, QueryFields, key_of
from askwise.service.storage.output import Kind, Output

_REFERENCE = re.compile(r"q([0-9]{1,9})\.([0-9]{1,9}):(\S+)")  # revision, round and id
_MOST_TITLES = 20
Cells = Iterator[tuple[int, Sequence[Any]]]
QUERY, NONE_APPLIES, SKIP, ANNOTATOR = "askwise query", "none applies", "skip", "annotator"
_UNSHOWABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CELL_BYTES = 2 * 32_000  # Excel holds 32,767 UTF-16 units, and spills the rest of a CSV's cell
_WIDTHS = {"text": 70, "features": 40, "meta": 30, "suggested": 20}
NUMBERED = "label-studio-"  # with a user's number, where the export has no name
_CONFIG = Kind(
    "askwise's labelling config", lambda path: path.read_bytes() == LABELLING_CONFIG.encode()
)


class Filled(NamedTuple):
    """One person's answer to an exported query. Its labels are named as at `revision`."""

    line: int
    key: Key
    revision: int | None
    annotator: str | None
    verdict: Annotation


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


def read_filled(path: Path, options: ReadOptions) -> list[Filled | None] | None:
    """None stands for each untouched query, and for a file that is not from `export --pending`."""
    if str(path) == "-" or not path.is_file():  # a pipe cannot be looked into and then read again
        return None
    with ExitStack() as files:
        # With an encoding given, this first look at a file of another kind warns of nothing.
        head = InputFile(path, replace(options, encoding="latin-1"), None, files).head
        opening = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").lower()
        if opening.startswith((b"[", b"{")):
            return read_tasks(InputFile(path, options, None, files))
        if may_open_with(opening):
            return read_sheet(InputFile(path, options, None, files))
    return None


def refuse_as_table(record: dict[str, Any]) -> None:
    """For `ReadOptions.on_record`. Read as any table, its suggestions could pass as labels."""
    if QUERY in record or is_ours(record):
        raise InputError(
            "these are queries from `askwise export --pending`; send them with --labelled and not "
            "through a pipe, as CSV, .xlsx or, from Label Studio, its full JSON export"
        )


def write_sheet(
    output: Output,
    queries: Sequence[QueryFields],
    labels: Mapping[str, str],
    revision: int,
    annotator: str | None,
) -> None:
    """`labels` gives each name its description.

    Only the first column says which query a row is, in a form that no spreadsheet takes for a
    number or a date. Those that show the instance are never read back, so they may be changed.
    """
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


def config_path(path: Path) -> Path:
    return path.with_suffix(".config.xml")


def write_tasks(output: Output, queries: Sequence[QueryFields], revision: int, stream: str) -> None:
    tasks = [task_of(query, stream) for query in queries]
    for task in tasks:
        task["data"]["revision"] = revision
    Output(config_path(output.path), _CONFIG, output.force).write(LABELLING_CONFIG.encode())
    output.write(to_json(tasks, indent=1))


def is_ours(record: Mapping[str, Any]) -> bool:
    """Also of the flat exports, in which Label Studio puts its own id in place of the query's."""
    data = record["data"] if isinstance(record.get("data"), dict) else record
    return bool(data.keys() >= {"round", "stream", "choices", "asked_at"})


def read_tasks(source: InputFile) -> list[Filled | None] | None:
    """None stands for each task with no annotation, and for a file of another kind."""
    tasks = streamed_objects(source)
    try:
        first = next(tasks, None)
    except InputError:  # the usual reader will name the fault
        return None
    if first is None or not isinstance(first[1].get("data"), dict) or not is_ours(first[1]):
        return None
    found: list[Filled | None] = []
    for line, task in chain([first], tasks):
        try:
            found += _answers(line, task) or [None]
        except (AttributeError, LookupError, TypeError):
            cause = "this is not a task from `askwise export --pending`, as the first one is"
            raise fault(source.path, line, cause) from None
    return found


def _answers(line: int, task: Mapping[str, Any]) -> list[Filled | None]:
    """Each person's latest annotation. Predictions and drafts are no answers."""
    annotations = sorted(task.get("annotations") or (), key=lambda a: a.get("updated_at") or "")
    verdicts = {_name(each.get("completed_by")): verdict_of(each) for each in annotations}
    if not verdicts:
        return []
    key, revision = key_in(task["data"]), task["data"].get("revision")
    if key is None or not isinstance(revision, int | None):
        raise LookupError
    return [Filled(line, key, revision, name, verdict) for name, verdict in verdicts.items()]


def _name(user: object) -> str | None:
    if isinstance(user, dict):
        user = user.get("email") or user.get("id")
    return f"{NUMBERED}{user}" if isinstance(user, int) else str(user) if user else None
