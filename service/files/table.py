"""What every format gives: a stream of rows that are ready for the wire."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np

from askwise.service.core.instance import (
    Floats,
    Json,
    check_tree,
    check_width,
    checked_fields,
    content_key,
    read_id,
)
from askwise.service.errors import InputError, Rejected

Labels: TypeAlias = list[str] | dict[str, bool]
OnProgress: TypeAlias = Callable[[int, int | None], None]  # done, and the total if it is known
Reading: TypeAlias = tuple[Json, Labels | None]  # an instance whose id may be None, and its labels
NamedRows: TypeAlias = Iterator[tuple[int, dict[str, Any]]]  # each with its line
Sample: TypeAlias = Sequence[tuple[int, Mapping[str, Any]]]
_FeatureRole: TypeAlias = Literal["number", "yes/no", "category", "all features"]
_OtherRole: TypeAlias = Literal["meta", "all meta", "empty", "ignored"]
Role: TypeAlias = Literal["id", "text", "label", "tags"] | _FeatureRole | _OtherRole
FEATURE_ROLES = ("number", "yes/no", "category")
Columns: TypeAlias = Mapping[str, type]  # to be written: str, int or float; any cell may be None
Cells: TypeAlias = Sequence[Any] | Floats  # one column's; an array holds only finite numbers
SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 200_000

_Written = TypeVar("_Written")
_Numbered = TypeVar("_Numbered", bound=tuple[int, Sized])


class Row(NamedTuple):
    """One row of a file.

    Args:
        line: The line of the file on which the row starts.
        instance: The instance as `askwise send` publishes it. It always has an id.
        labels: A list of those of the file's labels that apply, a map of only the judged ones, or
            None if the row is unlabelled.

    >>> Row(2, {"id": "t-1", "text": "Charged twice"}, ["billing"]).id
    't-1'
    """

    line: int
    instance: Json
    labels: Labels | None

    @property
    def id(self) -> str:
        return str(self.instance["id"])


class SignedRow(Row):
    """A row whose `labels` are what its annotators' own answers come to."""

    answers: Mapping[str, Labels]


class Added(NamedTuple):
    """Some rows of a file, as its records, and the columns that they gain."""

    rows: Sequence[Row]
    records: Sequence[Json]
    columns: Mapping[str, Cells]

    def by_row(self) -> Iterator[tuple[Any, ...]]:
        return zip(*map(as_list, self.columns.values()), strict=True)

    def merged(self, names: Sequence[str]) -> Iterator[Json]:
        for record, cells in zip(self.records, self.by_row(), strict=True):
            yield record | dict(zip(names, cells, strict=True))


def as_list(cells: Cells) -> list[Any]:
    return cells.tolist() if isinstance(cells, np.ndarray) else list(cells)


@dataclass
class Original:
    """How a file is written, as its reader finds out. The writer empties the queues."""

    records: deque[Json] = field(default_factory=deque)
    parts: deque[Any] = field(default_factory=deque)  # of CSV its lines, of Parquet its batches
    names: set[str] = field(default_factory=set)  # in the records so far
    header: int = 0  # its first line
    width: int = 0
    delimiter: str = ","
    decimal: str = "."
    sheet: tuple[IO[bytes], str] | None = None  # a workbook, and the sheet's place in it

    def take(self, rows: Sequence[Row]) -> list[Json]:
        """The records of the next rows. ARFF and LIBSVM have only the instances."""
        return [self.records.popleft() if self.records else row.instance for row in rows]

    def free(self, names: Iterable[str]) -> list[str]:
        """A column of the file keeps its name, and an added one makes way."""
        taken, free = {*map(str.casefold, self.names)}, []
        for name in names:
            while name.casefold() in taken:
                name = f"askwise:{name}"
            free.append(name)
        return free


@dataclass(frozen=True)
class Table:
    """An open file, as `open_table` gives it.

    Args:
        path: The file, as errors name it.
        rows: Its rows, which can be read once.
        label_names: Its labels, if it declares them ahead of its rows.
        sparse_columns: The features' names, if all are numbers and an absent one is 0.
        columns: Each column's name and role.
        notes: What else was decided about the file.
        format: The format's name, such as `csv`.
        by_text: Whether it has a text, and features only by a guess.
        original: What is needed to give the file back.

    >>> from askwise.service.files import open_table
    >>> _ = Path("tickets.csv").write_text("text,billing,bug\\nCharged twice,1,0\\n")
    >>> with open_table("tickets.csv") as table:
    ...     table.format, table.label_names, table.columns[0]
    ('csv', ('billing', 'bug'), ('text', 'text'))
    """

    path: Path
    rows: Iterator[Row]
    label_names: tuple[str, ...] = ()
    sparse_columns: tuple[str, ...] = ()
    columns: tuple[tuple[str, Role], ...] = ()
    notes: tuple[str, ...] = ()
    format: str = ""
    by_text: bool = False
    original: Original = field(default_factory=Original)

    def is_blank(self, row: Row) -> bool:
        """Whether the row has no labels, and nothing by which a person could give it some."""
        has_features = bool(row.instance.get("features")) and not self.by_text
        return row.labels is None and not (has_features or row.instance.get("text", "").strip())

    def require_width(self, row: Row, width: int | None) -> None:
        """Refuses a list of features that a model of this width cannot take."""
        if isinstance(features := row.instance.get("features"), list):
            try:
                check_width(len(features) or None, width)
            except Rejected as error:
                raise fault(self.path, row.line, error) from None

    def judged(self, row: Row) -> Labels | None:
        """The row's labels as an answer, which says nothing of labels that the file lacks."""
        if self.label_names and isinstance(row.labels, list):
            return dict.fromkeys(self.label_names, False) | dict.fromkeys(row.labels, True)
        return row.labels


def positives(labels: Labels) -> list[str]:
    return labels if isinstance(labels, list) else list(filter(labels.get, labels))


def fault(path: Path, line: int, cause: object) -> InputError:
    return InputError(f"{path}, line {line}: {cause}")


def sampled(
    rows: Iterator[_Numbered], most: int = SAMPLE_ROWS
) -> tuple[list[_Numbered], Iterator[_Numbered]]:
    """The first rows, fewer if they are wide, and all the rows again."""
    sample, cells = [], 0
    for row in islice(rows, most):
        sample.append(row)
        cells += len(row[1])
        if cells > _SAMPLE_CELLS and len(sample) >= 100:
            break
    return sample, chain(sample, rows)


def checked_rows(
    path: Path,
    lines: Iterator[tuple[int, _Written]],
    read: Callable[[_Written, int], Reading],
    bare_ids: bool = False,
) -> Iterator[Row]:
    """Rows that a worker accepts. `read` gets each with its line, and may raise a ValueError."""
    width, number = None, 0
    for number, (line, written) in enumerate(lines, 1):
        try:
            instance, labels = read(written, line)
            answers = instance.pop("answers", {})
            if labels or answers:
                check_tree("labels", "".join(chain(labels or (), answers, *answers.values())))
                if not all(map(str.strip, labels or ())):
                    raise ValueError("a label needs a name")
            if bare_ids and not instance.keys() & {"text", "features"}:
                if instance["id"] is None:
                    raise ValueError("a row with no text or features needs an id")
                yield Row(line, {"id": read_id(instance["id"])}, labels)
                continue
            id_, features, _, _ = checked_fields(instance, default_id="made below")
            if isinstance(features, np.ndarray):
                check_width(len(features), width := width or len(features))
        except ValueError as error:
            raise fault(path, line, error) from None
        instance["id"] = _made_id(instance, number) if instance["id"] is None else id_
        if answers:
            signed = SignedRow(line, instance, labels)
            signed.answers = answers
        yield signed if answers else Row(line, instance, labels)
    if not number:
        raise InputError(f"{path} has no rows")


def _made_id(instance: Json, number: int) -> str:
    """It depends on the row's number and content, so every reading of a file agrees."""
    return f"row-{number}-{blake2b(content_key(instance), digest_size=4).hexdigest()}"
