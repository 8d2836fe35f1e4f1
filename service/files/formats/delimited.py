"""CSV and TSV, with whatever delimiter the first lines show."""

import codecs
import csv
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby, islice, tee
from operator import itemgetter
from typing import IO, Any

import numpy as np

from askwise.service.core.instance import Floats
from askwise.service.errors import InputError
from askwise.service.files.columns import names
from askwise.service.files.columns.names import CellRow, named_records
from askwise.service.files.columns.records import Records
from askwise.service.files.source import MAX_LINE_LENGTH, InputFile
from askwise.service.files.table import Added, Cells, Columns, Original, as_list, fault, sampled

logger = logging.getLogger(__name__)

_DELIMITERS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_WHOLE_LINES = "\0"  # a delimiter that text does not hold
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_SIGN = "[-=+@\uff1d\uff0b\uff0d\uff20]"  # full-width too
_ANY_SIGN = re.compile(_SIGN)
_FORMULA = re.compile(rf"\s*{_SIGN}")
_SIGNED_NUMBER = re.compile(r"\s*(?:-|[-+][.,]?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)? ?%?)\s*")
_AFTER_A_DELIMITER = re.compile(rf"[\t;,]\s*{_SIGN}")
_STEPS = 100_000  # of a probability with five decimals
_BARE = re.compile(r"-?(?:0|[1-9][0-9]*)(?:[.,][0-9]+)?")


def holds_lines(opening: str) -> bool:
    """As against a table. In a sentence, a space follows a comma."""
    lines = [line for line in opening.splitlines() if line.strip()]
    cells = re.split("[\t;,|]", lines[0]) if lines else []
    split = sum(bool(re.search(r"\t|[;,|](?! |$)", line)) for line in lines)
    return 2 * split < len(lines) and not any(names.is_familiar(c.strip('" ')) for c in cells)


def read_delimited(source: InputFile) -> Records:
    csv.field_size_limit(MAX_LINE_LENGTH)
    options = source.options
    sample, lines = sampled(source.lines(), 200)
    opening = [text for _, text in sample]
    texts: Iterator[str] = map(itemgetter(1), lines)
    delimiter = {"tab": "\t", "\\t": "\t"}.get(options.delimiter or "", options.delimiter)
    if opening and (hint := _EXCEL_HINT.fullmatch(opening[0])):
        next(texts)
        texts, delimiter = chain([""], texts), delimiter or hint[1]
    if delimiter is not None and (len(delimiter) != 1 or delimiter in "\"'\r\n"):
        raise InputError("--delimiter is one character, or `tab`")
    ours = any(map(names.is_ours, re.split(r'["\t;,|]', "\t".join(opening[:20]))))
    quote = "'" if options.quote == "'" else '"'
    # Spaces at a cell's start are part of it, unless they stand before its quotes.
    padded = not ours and re.search(
        rf"(^|[\t;,|]) +{quote}(?![{quote}\t;,|\r\n])", "".join(opening), re.M
    )
    dialect: dict[str, Any] = {"skipinitialspace": bool(padded), "quotechar": quote}
    if options.quote == "none":
        dialect |= {"quotechar": None, "quoting": csv.QUOTE_NONE}
    delimiter = delimiter or _delimiter(opening, dialect)
    rows = _rows(source, texts, dialect | {"delimiter": delimiter})
    if ours:
        rows = ((line, list(map(unguarded, cells))) for line, cells in rows)
    source.original.delimiter = delimiter
    columns, records, notes = named_records(source, _complete(source, rows))
    if delimiter in ";|":
        notes.insert(0, _DELIMITERS[delimiter])
    return Records(records, columns, notes, point=None if delimiter == ";" else ".")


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
    lines, again = tee(lines)
    reader, start = csv.reader(lines, strict=True, **dialect), 1
    is_usual = dialect["quotechar"] == '"' and dialect["delimiter"] != _WHOLE_LINES
    parts = source.original.parts if source.options.give_back else None
    try:
        for cells in reader:
            end = reader.line_num
            written = next(again) if end == start else "".join(islice(again, end + 1 - start))
            if parts is not None and written:
                parts.append((start, cells, written if is_usual else None))
            yield start, cells
            start = end + 1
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


def guarded(text: str) -> str:
    """With a quote in front if a spreadsheet could run it, or if it starts with one already."""
    return f"'{text}" if _FORMULA.match(text) or text.startswith(("'", "\t", "\r", "\n")) else text


def unguarded(cell: str) -> str:
    return cell[1:] if guarded(cell[1:]) == cell else cell


def _is_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _SIGNED_NUMBER.fullmatch(cell)


def _may_run(cell: str) -> bool:
    return _is_formula(cell) or bool(_AFTER_A_DELIMITER.search(cell))


def _are_probabilities(cells: Cells) -> bool:
    return isinstance(cells, np.ndarray) and bool((cells.clip(0, 1).round(5) == cells).all())


class CsvWriter:
    """An export guards its text so that it reads back. A user's file changes only where it must."""

    def __init__(self, delimiter: str = ",", decimal: str = ".", is_export: bool = True) -> None:
        self._delimiter, self._decimal, self._is_export = delimiter, decimal, is_export
        self.changed = self._count = 0
        self._spelled = np.zeros(_STEPS + 1, "S10")  # each probability so far, and a tab

    def __call__(
        self, file: IO[bytes], columns: Columns, batches: Iterable[Added], original: Original | None
    ) -> None:
        file.write(codecs.BOM_UTF8)  # which Excel needs to read UTF-8
        header, self._count = self._joined(columns), len(columns)
        if not original:
            file.write(f"{header}\r\n".encode())
        for batch in batches:
            added: Iterable[str] = map(self._delimiter.join, zip(*self._runs(batch), strict=True))
            if original:
                lines = dict(zip([row.line for row in batch.rows], added, strict=True))
                added = self._beside(original, lines | {original.header: header}, max(lines))
            file.write("".join(added if original else (f"{each}\r\n" for each in added)).encode())
        if original:
            file.write("".join(self._beside(original, {}, math.inf)).encode())

    def _beside(self, original: Original, added: dict[int, str], last: float) -> Iterator[str]:
        """The file's lines up to the last, each as it is written unless a cell needs a guard."""
        parts, width = original.parts, original.width
        is_foreign = original.delimiter != self._delimiter
        while parts and parts[0][0] <= last:
            line, cells, written = parts.popleft()
            text = (written or "").rstrip("\r\n")
            end = (written or "")[len(text) :] or "\r\n"
            is_wide = len(cells) > width and line in added  # with empty cells at its end
            may_run = _ANY_SIGN.search(text) and any(map(_may_run, cells))
            if is_foreign or written is None or is_wide or may_run:
                text = self._joined(cells := cells[:width] if is_wide else cells)
            if line in added:
                text += self._delimiter * (width - len(cells) + 1) + added[line]
            elif line > original.header and len(cells) == width:
                text += self._delimiter * self._count
            yield text + end

    def _runs(self, batch: Added) -> Iterator[Iterable[str]]:
        """The cells of each column as they are written, or those of several, already joined."""
        for are_probabilities, columns in groupby(batch.columns.values(), _are_probabilities):
            if are_probabilities:
                yield self._probabilities(np.column_stack(list(columns)))
            else:
                yield from (map(self._cell, as_list(each)) for each in columns)

    def _probabilities(self, table: Floats) -> list[str]:
        """They are most of the cells and have few values, so each value is spelled once."""
        steps = np.rint(table * _STEPS).astype(np.intp)
        is_used = np.zeros(len(self._spelled), bool)
        is_used[steps] = True
        new = np.flatnonzero(is_used & (self._spelled == b""))
        self._spelled[new] = [f"{self._cell(each)}\t" for each in (new / _STEPS).tolist()]
        cells = np.column_stack([self._spelled.take(steps), np.full(len(steps), b"\n")])
        text = cells.tobytes().translate(None, b"\0").decode()
        return text.replace("\t", self._delimiter).split(f"{self._delimiter}\n")[:-1]

    def _joined(self, cells: Iterable[Any]) -> str:
        return self._delimiter.join(map(self._cell, cells))

    def _cell(self, value: object) -> str:
        """Text is quoted, or a spreadsheet that splits at other signs could run a part of it."""
        if value is None or value == "":
            return ""
        if not isinstance(value, str):
            text = str(value).replace(".", self._decimal)
            return f'"{text}"' if self._delimiter in text else text
        if self._is_export or _is_formula(value):
            self.changed, value = self.changed + 1, guarded(value)
        is_bare = _BARE.fullmatch(value) and self._delimiter not in value
        return value if is_bare else '"' + value.replace('"', '""') + '"'
