"""The columns' names: which are familiar, and which line of a table holds them."""

import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, filterfalse, takewhile, zip_longest
from pathlib import Path
from typing import Any, TypeAlias

from askwise.service.core.state.settings import label_key
from askwise.service.errors import InputError
from askwise.service.files.columns.values import (
    as_text,
    is_blank,
    is_date,
    is_missing,
    is_number,
    truth,
)
from askwise.service.files.options import ReadOptions
from askwise.service.files.source import InputFile
from askwise.service.files.table import NamedRows, fault, sampled

LABEL_PREFIX, PROVENANCE_PREFIX, PROBABILITY_PREFIX = "label:", "provenance:", "probability:"
LABELS = frozenset({"labels", "label", "cats"})
MAYBE_LABELS = frozenset({"tags", "categories", "topics", "classes", "intents"})
MAYBE_ONE_LABEL = frozenset({"tag", "category", "topic", "class", "target"})
MAYBE_TAGS = LABELS | MAYBE_LABELS | MAYBE_ONE_LABEL
TEXTS = frozenset(
    {"text", "body", "message", "comment", "content", "description", "subject", "title"}
    | {"summary", "review", "tweet", "post", "question", "abstract", "sentence", "document"}
)
ID = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|[ _](no|nr)\.?$|#$)|[a-z]I[dD]$")
TIME = re.compile(r"(^|[\W_])(date|timestamp)$|^(created|updated)([ _]?at)?$|_at$", re.IGNORECASE)
NUMBERED_LABEL = re.compile(r"(label|tag)[ _-]?[0-9]+", re.IGNORECASE)
INDEX = re.compile(r"column 1|unnamed: 0|index|__index_level_0__", re.IGNORECASE)
logger = logging.getLogger(__name__)
CellRow: TypeAlias = tuple[int, Sequence[Any]]
_MOST_TITLES = 20
_NUMBER_LIST = re.compile(r"[0-9]+([,;| ]+[0-9]+)*")
_SURVEYS = re.compile(r'\{"ImportId":.*|Open-Ended Response|Response')  # in a header's later rows
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)


def key(name: str) -> str:
    """Of a nested field, the last part."""
    return name.strip().casefold().rpartition(".")[2]


def is_ours(name: str) -> bool:
    """A column in which `export` or `predict` says how a row came about."""
    return name.casefold().startswith((PROVENANCE_PREFIX, PROBABILITY_PREFIX, "provenance."))


def is_familiar(name: str) -> bool:
    return key(name) in TEXTS | LABELS | MAYBE_LABELS | {"id"}


def named_records(
    source: InputFile, lines: Iterator[CellRow], ragged: bool = False
) -> tuple[list[str], NamedRows, list[str]]:
    """The columns' names, the records, and notes on what was decided.

    If `ragged`, a cell beyond the header is a remark in the margin, and no sign of a broken row.
    """
    path, options = source.path, source.options
    rows: Iterator[CellRow] = (row for row in lines if _first_filled(row[1]) is not None)
    if options.header:
        rows = dropwhile(lambda row: row[0] < (options.header or 0), rows)
    sample, rows = sampled(rows)
    if not sample:
        raise InputError(f"{path} has no rows")
    titles = _count_titles(sample) if options.header is None else 0
    notes = [f"title passed over up to line {sample[titles - 1][0]}"] if titles else []
    below = sample[titles:]
    depth = _depth(below, guess=options.header is None) if options.header != 0 else 0
    header = below[: depth if depth > 1 else _is_header(path, below, options)]
    for _ in range(titles + len(header)):
        next(rows)
    heads = [cells for _, cells in header]
    names = _names(_joined(heads) if heads else [""] * max(len(row[1]) for row in sample))
    source.original.header, source.original.width = header[0][0] if header else 0, len(names)
    if len(header) != 1:
        notes.append(f"header on lines {header[0][0]}-{header[-1][0]}" if header else "no header")
    records = _records(path, names, _without_totals(path, rows), heads, ragged)
    return list(dict.fromkeys(names)), source.shown(records), notes


def _depth(sample: list[CellRow], guess: bool = True) -> int:
    """How many rows the header has, if it starts at the first. They hold only names."""
    rows = [{at: c for at, c in enumerate(row) if not is_missing(c)} for _, row in sample[:30]]
    heads = [*takewhile(lambda row: not any(map(_is_data, row.values())), rows[:3])]
    for depth in range(len(heads), 1, -1):
        first, last, below = heads[0], heads[depth - 1], rows[depth:]
        always = {at for at in first | last if below and all(at in row for row in below)}
        always -= {at for at in first if is_ours(first[at])}  # which have one row of names
        typed = {at for at in always if all(_is_data(row[at]) for row in below)}
        fills_gaps = last.keys() - {0, *chain(*heads[: depth - 1])}
        goes_on = typed <= last.keys() and len(typed) + bool(fills_gaps) > 1 and len(below) > 2
        is_merged = fills_gaps and always - last.keys() and min(fills_gaps) > min(first, default=0)
        marks = [cell for cell in last.values() if _SURVEYS.fullmatch(cell)]
        is_survey = any(cell != "Response" or typed - last.keys() for cell in marks)
        if len(first) > 1 and (is_survey or (guess and (goes_on or is_merged))):
            return depth
    return 1


def _joined(heads: list[Sequence[Any]]) -> list[str]:
    """Under merged cells the lowest name counts, and under a survey's codes the code."""
    columns = [[as_text(cell).strip() for cell in each] for each in zip_longest(*heads)]
    tops = [each[0] for each in columns if any(each)]
    is_merged = "" in tops or len(set(tops)) < len(tops)
    named = [
        [n for n in (each[0], *filterfalse(_SURVEYS.fullmatch, each[1:])) if n] for each in columns
    ]
    return [each[-is_merged] if each else "" for each in named]


def _count_titles(sample: list[CellRow]) -> int:
    """A title fills few cells, and leaves columns empty that the rows below it use."""
    filled = [{at for at, c in enumerate(cells) if not is_blank(c)} for _, cells in sample[:100]]
    uses = Counter(chain.from_iterable(filled))
    usual = {at for at, count in uses.items() if count > max(1, len(filled) / 10)}
    for place, used in enumerate(filled[:_MOST_TITLES]):
        alone = len(used) == 1 and is_familiar(as_text(sample[place][1][min(used)]))
        if alone or usual - {0} <= used or len(used) > max(2, len(usual) / 2):
            return place
        if (
            not usual - {0} <= set(chain(*filled[place + 1 : place + 2]))
            and _depth(sample[place:]) > 1
        ):
            return place
    return 0


def _is_header(path: Path, sample: list[CellRow], options: ReadOptions) -> bool:
    if options.header is not None:
        return options.header > 0
    (line, first), below = sample[0], [cells for _, cells in sample[1:] if cells != sample[0][1]]
    given = [part for each in options.column_flags().values() for part in each]
    like_data = False
    for at, cell in enumerate(first):
        if is_missing(cell):
            continue
        column = [row[at] for row in below if at < len(row) and not is_missing(row[at])]
        if _is_value(cell) or cell in column or (len(first) == 1 and len(cell.split()) > 3):
            like_data = True
        elif is_familiar(cell) or (column and all(map(_is_value, column[:20]))):
            return True
    if not all(re.fullmatch(r"[-0-9, ]+|none", each) for each in given):
        return True
    if given and not like_data:
        cause = f"this may be a header or a row; --header {line} or --header 0 (none) says which"
        raise fault(path, line, cause)
    if like_data and not given:
        cause = "this looks like a row, not a header; name the columns by number, as in "
        flags = "--text-column 1 --label-columns 2, or set --header or --format lines"
        raise fault(path, line, f"{cause}{flags}")
    return not like_data


def _is_value(cell: Any) -> bool:
    if not isinstance(cell, str):
        return True
    is_truth = truth(cell) is not None and len(cell.strip()) > 1  # x and y are common names
    return is_truth or is_number(cell) or bool(_NUMBER_LIST.fullmatch(cell.strip()))


def _is_data(cell: Any) -> bool:
    return _is_value(cell) or is_date(cell)


def _names(cells: Sequence[str]) -> list[str]:
    """Jira gives each tag, comment or watcher a column of its own. Other repeats get a number."""
    names = [" ".join(cell.split()) or f"column {n}" for n, cell in enumerate(cells, 1)]
    is_jira, seen = "issue key" in map(label_key, names), Counter[str]()
    for at, name in enumerate(names):
        while seen[label_key(names[at])] and not (is_jira or name.casefold() in MAYBE_TAGS):
            seen[label_key(name)] += 1
            names[at] = f"{name} ({seen[label_key(name)]})"
        seen[label_key(names[at])] += 1
    return names


def _first_filled(cells: Sequence[Any]) -> Any:
    for cell in cells:
        if not is_blank(cell):
            return cell
    return None


def _without_totals(path: Path, rows: Iterator[CellRow]) -> Iterator[CellRow]:
    held = None
    for row in rows:
        if held:
            yield held
        first, held = _first_filled(row[1]), None
        if isinstance(first, str) and _TOTAL.fullmatch(first.strip()):
            _, *rest = filterfalse(is_blank, row[1])
            held = row if all(map(is_number, rest)) else None
        if not held:
            yield row
    if held:
        logger.warning("%s, line %d: the row of totals is left out", path, held[0])


def _records(
    path: Path, names: list[str], rows: Iterator[CellRow], heads: list[Sequence[Any]], ragged: bool
) -> NamedRows:
    width, uses = len(names), Counter(names)
    repeated = {n: [at for at in range(width) if names[at] == n] for n in uses if uses[n] > 1}
    for line, cells in rows:
        if cells in heads:  # where files were joined
            continue
        if len(cells) > width and not ragged and not all(map(is_blank, cells[width:])):
            cause = f"{len(cells)} cells under {width} columns; put quotes around a cell that "
            raise fault(path, line, f"{cause}holds the delimiter, or set --delimiter or --header")
        if len(cells) < width:
            cells = [*cells, *[""] * (width - len(cells))]
        record = dict(zip(names, cells))  # noqa: B905, as the keyword doubles the time
        for name, places in repeated.items():
            record[name] = [cells[at] for at in places if not is_missing(cells[at])] or ""
        yield line, record
