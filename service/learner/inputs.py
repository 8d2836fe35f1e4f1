"""What Python callers pass as X, Y and ids."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from askwise.models.features import Features, Floats, Matrix
from askwise.models.features.columns import entries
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
from askwise.service.core.state.ledger import Ledger
from askwise.service.errors import InputError, Rejected

_INSTANCE_FIELDS = {"id", "features", "text", "meta"}


def is_frame(value: object) -> bool:
    return hasattr(value, "columns") and hasattr(value, "to_dict")


class RowReader:
    """Remembers the columns of the first all-numeric DataFrame, to match later rows by name."""

    def __init__(self, columns: list[str] | None = None) -> None:
        self.columns = columns
        self._offered: list[str] | None = None

    def rows(self, X: Any, ledger: Ledger) -> Matrix | list[Any]:
        """A checked matrix of numbers, or else a list of dicts or texts."""
        self._offered = None
        if is_frame(X):
            return self._frame(X, ledger)
        rows = _as_rows(X)
        if self.columns and isinstance(rows, list) and rows:
            known = set(self.columns)
            if all(isinstance(row, Mapping) and row.keys() <= known for row in rows):
                return _as_rows([[row.get(name) for name in self.columns] for row in rows])
        return rows

    def accept(self, rows: Matrix | list[Any], ids: Sequence[str], ledger: Ledger) -> Batch:
        batch = _as_batch(rows, ids, ledger.width)
        self.columns = self.columns or self._offered
        return batch

    def features(self, X: Any, ledger: Ledger) -> Features:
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
        if hasattr(x, "to_frame"):
            x = x.to_frame().T.infer_objects()
        elif isinstance(x, str | Mapping):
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

    def _frame(self, frame: Any, ledger: Ledger) -> Matrix | list[Any]:
        names = [str(column) for column in frame.columns]
        if len(set(names)) < len(names):
            raise InputError("X has two columns with the same name")
        learned_by_name = ledger.width is None and (ledger.queries.first or ledger.examples.by_id)
        numeric = all(dtype.kind in "biuf" for dtype in frame.dtypes)
        if not self.columns and (learned_by_name or not numeric):
            return list(frame.to_dict("records"))
        if self.columns and (differing := sorted(set(names) ^ set(self.columns))):
            raise InputError(f"X and the first DataFrame differ in column {differing[0]!r}")
        self._offered = names
        frame = frame.iloc[:, [names.index(name) for name in self.columns or names]]
        try:
            values = frame.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"X must hold numbers, as the first DataFrame did: {error}") from None
        return _checked(values)


def _is_cell(value: object) -> bool:
    return value is None or isinstance(value, int | float | np.number | np.bool_)


def row_count(rows: Matrix | list[Any]) -> int:
    return len(rows) if isinstance(rows, list) else int(rows.shape[0])


def id_list(ids: Iterable[str | int]) -> list[str | int]:
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise InputError(f"ids must be a list, not the one value {ids!r}")
    return list(ids)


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
    if isinstance(X, str | bytes | Mapping) or not isinstance(X, Iterable):
        raise InputError(f"X must hold rows, not be one {type(X).__name__}: wrap it in a list")
    if sp.issparse(X):
        return _checked(X)
    rows = X if isinstance(X, np.ndarray) else list(X)
    if not len(rows) or isinstance(rows[0], str | Mapping):
        return list(rows)
    try:
        matrix = np.asarray(rows)
        return _checked(matrix if matrix.dtype == np.float32 else matrix.astype(float, copy=False))
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"X must hold dicts, texts or equal rows of numbers: {error}") from None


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
    text = fields.pop("text") if isinstance(fields.get("text"), str) else None
    if text is not None and fields.keys() <= _INSTANCE_FIELDS:
        return {"text": text, "meta": fields.get("meta")}
    return {"features": fields, "text": text}


def plain(value: Any, depth: int = 0) -> Any:
    """A copy in JSON's types, with null for NaN and pandas' other marks of a missing value."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, float | Decimal):
        return None if math.isnan(value) else float(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if depth <= MAX_DEPTH + 1:
        if isinstance(value, Mapping):
            return {str(key): plain(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = sorted(value, key=str) if isinstance(value, set | frozenset) else value
            return [plain(item, depth + 1) for item in items]
    return value


def as_answers(Y: Any, labels: Sequence[str]) -> list[Annotation]:
    if is_frame(Y):
        named = all(isinstance(column, str) for column in Y.columns)
        Y = Y.to_dict("records") if named else Y.to_numpy()
    if isinstance(Y, str | Mapping) or not isinstance(Y, Iterable):
        raise InputError("Y must hold one answer for each id: wrap it in a list")
    rows = Y.toarray() if sp.issparse(Y) else Y  # type: ignore[attr-defined]
    return [_as_answer(row, labels, f"Y[{place}]") for place, row in enumerate(rows)]


def _as_answer(row: Any, labels: Sequence[str], place: str) -> Annotation:
    if isinstance(row, Mapping):
        names, values = [str(name) for name in row], plain(list(row.values()))
        return _judged(names, values, place)
    if isinstance(row, str) or not isinstance(row, Iterable):
        raise InputError(f"{place} must be a list of label names or a 0/1 row, not {row!r}")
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
