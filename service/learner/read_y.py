"""What Python callers pass as Y."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp

from askwise.service.core.state.answers import Annotation
from askwise.service.errors import InputError
from askwise.service.learner.read_x import is_frame, plain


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
