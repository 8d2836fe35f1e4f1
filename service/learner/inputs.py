"""What Python callers pass as X, Y and ids."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from itertools import chain, islice
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from askwise.models.features import Features, Floats, Matrix
from askwise.models.features.columns import entries
from askwise.models.features.hashing import hash_rows
from askwise.service.core.batch import Batch
from askwise.service.core.instance import (
    MAX_DEPTH,
    MAX_ID_LENGTH,
    MAX_MAGNITUDE,
    Instance,
    Json,
    check_width,
    read_id,
)
from askwise.service.core.state.answers import Annotation
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, Rejected
from askwise.service.learner.frames import Table, index_of, unwrapped

_INSTANCE_FIELDS = {"id", "features", "text", "meta"}
_SAMPLE = 200  # instances, from which the names that all of them have are taken
_LEARNED = "which the model learns from"

Ids: TypeAlias = Iterable[str | int] | str | None  # a string names a column


class RowReader:
    """The first table that it accepts fixes the columns. Later ones are matched to them by name."""

    def __init__(
        self,
        columns: list[str] | None = None,
        named: list[str] | None = None,
        by_name: bool = False,
    ) -> None:
        """`by_name` is for a model that knows no vectors, and has no instance left to show it."""
        self.columns = columns  # of a table of numbers, whose rows are vectors
        self.named = named  # of any other table
        self._by_name = by_name
        self._offered: tuple[list[str] | None, list[str] | None] = None, None

    def rows(self, X: Any, ledger: Ledger, ids: Ids = None) -> Matrix | list[Any]:
        """A checked matrix of numbers, or else a list of dicts or texts."""
        self._offered = None, None
        if (table := Table.of(X)) is not None:
            return self._table(table, ledger, ids if isinstance(ids, str) else None)
        rows = _as_rows(X)
        if self.columns and isinstance(rows, list) and rows:
            known = set(self.columns)
            if all(isinstance(row, Mapping) and _nested(set(row), known) for row in rows):
                return _as_rows([plain([row.get(name) for name in self.columns]) for row in rows])
        return rows

    def accept(self, rows: Matrix | list[Any], ids: Sequence[str], ledger: Ledger) -> Batch:
        batch = _as_batch(rows, ids, ledger.width)
        if not (self.columns or self.named):
            self.columns, self.named = self._offered
        return batch

    def features(self, X: Any, ledger: Ledger) -> Features:
        if type(X) is list and not self.columns and _are_plain_texts(X):  # they need no batch
            return hash_rows((), X)
        return self.batch(X, ledger).features

    def batch(self, X: Any, ledger: Ledger) -> Batch:
        """Rows to predict for, which need no ids."""
        rows = self.rows(X, ledger)
        if not isinstance(rows, list) and ledger.width is None and ledger.examples.labelled:
            raise InputError("X is an array, but the model has learned from dicts or texts")
        ids = ["row"] * row_count(rows)
        if isinstance(rows, list) and _are_plain_texts(rows):
            nothing = [None] * len(rows)
            return Batch.of_columns(ids, nothing, nothing, rows, nothing, np.zeros(len(ids), int))
        return _as_batch(rows, ids, ledger.width)

    def one(self, x: Any, ledger: Ledger) -> Instance:
        """A text, a dict, a Series, a vector, or an `X` of one row."""
        if index_of(x) is not None and x.ndim == 1:  # as pandas gives a row
            x = x.to_frame().T.infer_objects()
        elif isinstance(x := unwrapped(x), str | Mapping):
            x = [x]
        elif sp.issparse(x):
            x = x.reshape(1, -1) if x.ndim == 1 else x
        elif isinstance(x, np.ndarray | list | tuple) and len(x) and _is_cell(x[0]):
            x = [x]
        rows = self.rows(x, ledger)
        if row_count(rows) != 1:
            raise InputError(f"explain takes one row, not {row_count(rows)}")
        self.features(x, ledger)  # for its checks
        return _as_batch(rows, ["row"], ledger.width).instance(0)

    def _table(self, table: Table, ledger: Ledger, id_column: str | None) -> Matrix | list[Any]:
        if self.columns:
            table.require(self.columns, _LEARNED)
            return _checked(table.numbers(self.columns))
        if self.named:
            table.require((name for name in self.named if name != "meta"), _LEARNED)
            return table.records([name for name in self.named if name in table.names])
        ids = islice(chain(ledger.examples.by_id, ledger.queries.first), _SAMPLE)
        known = [instance for id_ in ids if (instance := ledger.instance_of(id_))]
        by_name = self._by_name or (ledger.width is None and known)
        table.require(shared := shared_names(known), _LEARNED)
        names = [name for name in table.names if name != id_column or name in (*shared, "text")]
        # A model of vectors alone would give every row of named values the same labels.
        only_vectors = known and all(each.width and each.text is None for each in known)
        needs_numbers = only_vectors and "features" not in names
        if not by_name and names and (needs_numbers or table.is_numeric(names)):
            self._offered = names, None
            return _checked(table.numbers(names))
        if not (names := [name for name in names if name != "id" or name in shared]):
            raise InputError("X has no column to learn from")
        self._offered = None, names
        return table.records(names)


def shared_names(instances: Sequence[Instance]) -> list[str]:
    """The columns that a table needs, for a model that got these from anything but a table."""
    if not instances:
        return []
    named = (set(each.features if isinstance(each.features, dict) else ()) for each in instances)
    text = ["text"] if all(each.text is not None for each in instances) else []
    return text + sorted(set.intersection(*named))


def _nested(one: set[str], other: set[str]) -> bool:
    return one <= other or other <= one


def _is_cell(value: object) -> bool:
    return value is None or isinstance(value, int | float | np.number | np.bool_)


def row_count(rows: Matrix | list[Any]) -> int:
    return len(rows) if isinstance(rows, list) else int(rows.shape[0])


def id_list(ids: Ids, X: Any = None) -> list[str | int]:
    if isinstance(ids, str) and (table := Table.of(X)) is not None:
        table.require([ids], "which `ids` names")
        return table.column(ids)
    if isinstance(ids := unwrapped(ids), str) or not isinstance(ids, Iterable):
        raise InputError(f"ids must be a list, not the one value {ids!r}")
    return list(ids)


def positions(X: Any, count: int, first: int = 0) -> list[str | int]:
    """The ids of rows that came with none. `df.loc` would take them for those of the index."""
    given: list[str | int] = list(range(first, first + count))
    if (table := Table.of(X)) is not None and "id" in table.names:
        own = 'ids="id"' if table.column("id") != given else None
    else:
        own = "ids=X.index" if (index := index_of(X)) is not None and list(index) != given else None
    if own:
        warnings.warn(f"rows are known by their positions; for X's own ids, give {own}", None, 4)
    return given


def as_ids(ids: Sequence[object], count: int, other: str = "X") -> list[str]:
    if len(ids) != count:
        raise InputError(f"there are {len(ids)} ids for the {count} rows of {other}")
    return _plain_ids(ids) or [read_id(id_) for id_ in ids]


def _plain_ids(ids: Sequence[Any]) -> list[str] | None:
    """All at once, if they are all small integers or all short ASCII strings."""
    kinds = set(map(type, ids))
    if kinds and kinds <= {int, np.int32, np.int64}:
        return list(map(str, ids)) if min(ids) > -(2**63) and max(ids) < 2**63 else None
    if kinds == {str} and all(ids) and all(map(str.isascii, ids)):
        return list(ids) if max(map(len, ids)) <= MAX_ID_LENGTH else None
    return None


def _are_plain_texts(rows: list[Any]) -> bool:
    """Whether every row is a text that is sure to pass the checks of an instance."""
    try:
        "".join(rows).encode()
    except (TypeError, UnicodeEncodeError):
        return False
    return True


def _as_rows(X: Any) -> Matrix | list[Any]:
    X = unwrapped(X)
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise InputError(f"X must hold rows, not be one {type(X).__name__}: wrap it in a list")
    if sp.issparse(X):
        return _checked(X)
    rows = X if isinstance(X, np.ndarray) else list(X)
    if is_texts_or_dicts(rows):
        if set(map(type, rows)) == {str}:
            return list(rows)
        return ["" if _is_missing(row) else row for row in rows]
    try:
        matrix = np.asarray(rows)
        return _checked(matrix if matrix.dtype == np.float32 else matrix.astype(float, copy=False))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold dicts, texts or equal rows of numbers: {error}") from None


def is_texts_or_dicts(rows: Iterable[Any]) -> bool:
    """By the first row that is not missing. If all are, they are empty texts."""
    return isinstance(next((row for row in rows if not _is_missing(row)), ""), str | Mapping)


def _is_missing(value: object) -> bool:
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _as_batch(rows: Matrix | list[Any], ids: Sequence[str], width: int | None) -> Batch:
    if not isinstance(rows, list):
        if width not in (None, rows.shape[1]):
            raise InputError(f"X has {rows.shape[1]} features where {width} are expected")
        return Batch.of_vectors(ids, rows)
    instances = []
    for place, (id_, row) in enumerate(zip(ids, rows, strict=True)):
        try:
            instances.append(Instance.from_json({**_as_instance(row), "id": id_}))
            check_width(instances[-1].width, width)
        except Rejected as error:
            raise InputError(f"X[{place}]: {error}") from None
        width = width or instances[-1].width
    return Batch.of(instances)


def _checked(matrix: Matrix) -> Matrix:
    if matrix.ndim != 2 or not matrix.shape[1]:
        raise InputError(f"X must be rows x features, not of shape {matrix.shape}")
    if sp.issparse(matrix):
        matrix = entries(sp.csr_array(matrix))  # anew, as the caller may have changed its entries
    values = matrix.data if sp.issparse(matrix) else matrix
    if values.size and values.dtype.kind == "f" and not _is_surely_small(values):
        largest = max(np.fmax.reduce(values, axis=None), -np.fmin.reduce(values, axis=None))
        if largest > MAX_MAGNITUDE:
            row, column = (axis[0] for axis in (abs(matrix) > MAX_MAGNITUDE).nonzero())
            cause = f"is infinite or beyond ±{MAX_MAGNITUDE:g}; a missing value is NaN"
            raise InputError(f"X[{row}, {column}] {cause}")
    return matrix


def _is_surely_small(values: Floats) -> bool:
    """One quick pass, which a NaN or a very large value leaves undecided."""
    flat = values.ravel(order="K")
    with np.errstate(all="ignore"):
        return float(flat @ flat) < MAX_MAGNITUDE


def _as_instance(row: object) -> Json:
    if isinstance(row, str):
        return {"text": str(row)}
    if not isinstance(row, Mapping):
        raise Rejected("invalid_instance", f"a {type(row).__name__} is neither a dict nor a text")
    fields: Json = plain(row)
    if fields.keys() <= _INSTANCE_FIELDS and isinstance(fields.get("features"), list | dict):
        return fields
    if fields.get("text", "") is None:
        fields["text"] = ""
    text = fields.pop("text") if isinstance(fields.get("text"), str) else None
    if text is not None and fields.keys() <= _INSTANCE_FIELDS:
        return {"text": text, "meta": fields.get("meta")}
    return {"features": fields, "text": text}


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in JSON's types, with null for NaN and pandas' other marks of a missing value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if _is_missing(value):
        return None
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if depth <= MAX_DEPTH + 1:
        if isinstance(value, Mapping):
            return {str(key): plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [plain(item, depth + 1) for item in items]
    return value


def as_answers(Y: Any, config: StreamConfig) -> list[Annotation]:
    labels, table = config.labels, Table.of(Y := unwrapped(Y))
    names = [] if table is None else table.names
    if table is not None and config.single_label and len(names) == 1 and names[0] not in labels:
        Y = table.column(names[0])
    elif table is not None:
        Y = table.records(table.names) if table.is_named else table.numbers(table.names, "Y")
    if isinstance(Y, str | Mapping) or not isinstance(Y, Iterable):
        raise InputError("Y must hold one answer for each id: wrap it in a list")
    rows = Y.toarray() if sp.issparse(Y) else Y  # type: ignore[attr-defined]
    if config.single_label:
        rows = map(_as_class, rows)
    return [_as_answer(row, labels, f"Y[{place}]") for place, row in enumerate(rows)]


def _as_class(row: Any) -> Any:
    """A class as a list of its name. A missing one judges nothing."""
    if isinstance(row, Iterable) and not isinstance(row, str):
        return row
    value = plain(row)
    if isinstance(value, float) and value.is_integer():  # a column of integers with a gap
        value = int(value)
    return {} if value in (None, "") else [str(value)]


def _as_answer(row: Any, labels: Sequence[str], place: str) -> Annotation:
    if isinstance(row, Mapping):
        names, values = [str(name) for name in row], plain(list(row.values()))
        return _judged(names, values, place)
    if isinstance(row, str) or not isinstance(row, Iterable):
        cause = f"{place} must be a list of label names or a 0/1 row, not {row!r}"
        raise InputError(f"{cause}; a column of classes needs single_label=True")
    if isinstance(row, np.ndarray) and row.shape == (len(labels),) and row.dtype.kind in "biuf":
        ones = np.flatnonzero(row)
        if (row[ones] == 1).all():
            return [labels[column] for column in ones.tolist()]
    values = plain(list(row))
    if all(isinstance(value, str) for value in values):
        return list(values)
    if len(values) != len(labels):
        raise InputError(f"{place} has {len(values)} values for {len(labels)} labels")
    return _judged(labels, values, place)


def _judged(names: Sequence[str], values: Sequence[object], place: str) -> dict[str, bool]:
    for name, value in zip(names, values, strict=True):
        if value is not None and not (isinstance(value, Real) and value in (0, 1)):
            raise InputError(f"{place} has {value!r} for label {name!r}: use 1, 0 or NaN")
    pairs = zip(names, values, strict=True)
    return {name: bool(value) for name, value in pairs if value is not None}
