"""The tables and series of pandas, Polars and pyarrow, read alike through narwhals."""

from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import get_pyarrow
from narwhals.exceptions import DuplicateError
from numpy.typing import NDArray

from askwise.models.features import Floats
from askwise.service.core.instance import Json
from askwise.service.errors import InputError, did_you_mean, quoted

_STORED_INDEX = "__index_level_"  # how pyarrow names the index of a pandas frame


class Table:
    """Its columns are known by their names as text, whatever pandas holds as a name."""

    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self._frame = frame
        places = {str(name): place for place, name in enumerate(frame.columns)}
        if len(places) < len(frame.columns):
            raise InputError("the table has two columns with the same name")
        self._places = {k: at for k, at in places.items() if not k.startswith(_STORED_INDEX)}
        self.names = list(self._places)
        self.is_named = all(isinstance(name, str) for name in frame.columns)

    @staticmethod
    def of(value: object) -> "Table | None":
        return Table(found) if isinstance(found := _wrapped(value), nw.DataFrame) else None

    def __len__(self) -> int:
        return len(self._frame)

    def require(self, names: Iterable[str], purpose: str) -> None:
        wanted = list(names)
        if missing := [name for name in wanted if name not in self._places]:
            hint = did_you_mean(missing[0], sorted(self._places.keys() - wanted))
            raise InputError(f"X has no column {quoted(missing[0])}, {purpose}{hint}")

    def column(self, name: str) -> list[Any]:
        return self._frame[:, self._places[name]].to_list()

    def records(self, names: Sequence[str]) -> list[Json]:
        return [dict(zip(names, row, strict=True)) for row in self._select(names).iter_rows()]

    def is_numeric(self, names: Sequence[str]) -> bool:
        """A column `text` in which every text is missing has a type of numbers, but holds none."""
        if "text" in names and self._frame[:, self._places["text"]].is_null().all():
            return False
        dtypes = list(self._frame.schema.values())
        return all(self._holds_numbers(name, dtypes[self._places[name]]) for name in names)

    def numbers(self, names: Sequence[str], what: str = "X") -> Floats:
        """NaN is a missing value."""
        frame = self._select(names)
        if all(dtype.is_float() or dtype.is_integer() for dtype in frame.schema.values()):
            values = frame.to_numpy()
            if values.dtype != object:
                return values.astype(float, copy=False)
        values = np.empty((len(self), len(names)))
        for place, name in enumerate(names):
            if (column := self._floats(name)) is None:
                raise InputError(f"{what} must hold numbers in column {quoted(name)}")
            values[:, place] = column
        return values

    def _select(self, names: Sequence[str]) -> nw.DataFrame[Any]:
        return self._frame[:, [self._places[name] for name in names]]

    def _holds_numbers(self, name: str, dtype: Any) -> bool:
        if dtype == nw.Unknown:  # such as a sparse column, or one of nothing but nulls
            return self._floats(name) is not None
        return bool(dtype.is_numeric() or dtype == nw.Boolean)

    def _floats(self, name: str) -> Floats | None:
        column = self._frame[:, self._places[name]]
        try:
            return np.where(column.is_null().to_numpy(), np.nan, column.to_numpy()).astype(float)
        except (TypeError, ValueError):
            return None


def unwrapped(value: Any) -> Any:
    """A series as a list, since pyarrow's give scalars of their own. Anything else as it is."""
    return found.to_list() if isinstance(found := _wrapped(value), nw.Series) else value


def index_of(value: object) -> Any:
    """None unless it is a frame or a series of pandas."""
    found = _wrapped(value)
    return nw.maybe_get_index(found) if isinstance(found, nw.DataFrame | nw.Series) else None


def like(X: object, values: NDArray[Any], names: Sequence[str]) -> Any:
    """The values as a table of X's library, with X's index. For any other X, they stay an array."""
    if not isinstance(found := _wrapped(X), nw.DataFrame | nw.Series):
        return values
    table = nw.from_numpy(values, list(names), backend=found.implementation).to_native()
    if (index := index_of(X)) is not None:
        table.index = index
    return table


def _wrapped(value: Any) -> object:
    if isinstance(value, list | np.ndarray):
        return value
    if (arrow := get_pyarrow()) and isinstance(value, arrow.Array):
        value = arrow.chunked_array([value])
    elif arrow and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    try:
        found = nw.from_native(value, pass_through=True, allow_series=True)
    except DuplicateError:
        raise InputError("the table has two columns with the same name") from None
    if isinstance(found, nw.LazyFrame):
        raise InputError("a lazy frame has no rows yet: call its collect() first")
    return found
