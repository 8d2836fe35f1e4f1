"""A whole file in memory, in the forms that ActiveLearner takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from askwise.service.core.instance import Json
from askwise.service.files.opening import open_table
from askwise.service.files.options import ReadOptions
from askwise.service.files.summary import Labelling
from askwise.service.files.table import FEATURE_ROLES, OnProgress, Table


@dataclass(frozen=True, eq=False)
class Dataset:
    """A whole file in memory, as `load_dataset` gives it. Its length is the number of rows.

    Args:
        ids: Each row's id.
        label_names: The names of the columns of `Y`.
        X: The rows in the plainest form that fits them all: an array, a CSR array, or a list of
            feature dicts, of texts or of instances.
        Y: Rows by labels, with 1 where a label applies, 0 where not, and NaN where not judged.

    >>> _ = Path("tickets.csv").write_text("id,text,billing,bug\\nt-1,Charged twice,1,0\\n")
    >>> dataset = load_dataset("tickets.csv")
    >>> len(dataset), dataset.instance(0)
    (1, {'id': 't-1', 'text': 'Charged twice'})
    """

    ids: list[str]
    label_names: tuple[str, ...]
    X: Any
    Y: NDArray[np.float64]
    _wire: list[bytes] = field(repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def instance(self, row: int) -> Json:
        """The row as `askwise send` publishes it, without its labels."""
        instance: Json = from_json(self._wire[row])
        return instance


def load_dataset(
    path: Path | str, options: ReadOptions | None = None, progress: OnProgress | None = None
) -> Dataset:
    """Read a whole file into a `Dataset`, whose `X` and `Y` an `ActiveLearner` takes.

    A fault in the file, or an id that is there twice, raises `InputError` with its line.

    Args:
        path: The file, which may be gzipped. `-` is standard input.
        options: Settles what cannot be found from the file itself.
        progress: Is called now and then with the bytes read and the file's size.

    >>> _ = Path("tickets.csv").write_text("text,labels\\nCharged twice,billing\\nCrashes,bug\\n")
    >>> dataset = load_dataset("tickets.csv")
    >>> dataset.X, dataset.label_names, dataset.Y.tolist()
    (['Charged twice', 'Crashes'], ('billing', 'bug'), [[1.0, 0.0], [0.0, 1.0]])
    """
    with open_table(path, options, progress) as table:
        labelling = Labelling(table)
        instances = [row.instance for row in labelling.rows()]
    X = _features(table, instances)
    wire = list(map(to_json, instances))
    return Dataset(list(labelling.by_id), labelling.names, X, _label_matrix(labelling), wire)


def _features(table: Table, instances: Sequence[Json]) -> Any:
    if table.sparse_columns:
        return _sparse_matrix(instances, table.sparse_columns)
    if table.format == "libsvm":
        indices = {name for each in instances for name in each["features"]}
        return _sparse_matrix(instances, sorted(indices, key=int))
    X = _plainest_form(instances)
    content = {role for _, role in table.columns} & {"text", "all features", *FEATURE_ROLES}
    if content != {"number"} or not isinstance(X, list):
        return X
    rows = [each["features"] for each in instances]
    if any(type(value) is not float for row in rows for value in row.values()):
        return X
    names = sorted({name for row in rows for name in row})
    return np.array([[row.get(name) for name in names] for row in rows], dtype=float)


def _label_matrix(labelling: Labelling) -> NDArray[np.float64]:
    column = {name: position for position, name in enumerate(labelling.names)}
    Y = np.full((len(labelling.by_id), len(column)), np.nan)
    for row, labels in zip(Y, labelling.by_id.values(), strict=True):
        if isinstance(labels, list):
            row[:] = 0
            labels = dict.fromkeys(labels, True)
        for name, applies in (labels or {}).items():
            row[column[name]] = applies
    return Y


def _sparse_matrix(instances: Sequence[Json], names: Sequence[str]) -> Any:
    from scipy.sparse import csr_array

    column = {name: position for position, name in enumerate(names)}
    rows = [instance["features"] for instance in instances]
    values = np.array(list(chain.from_iterable(row.values() for row in rows)), dtype=float)
    indices = np.fromiter(map(column.__getitem__, chain.from_iterable(rows)), np.int32)
    starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    matrix = csr_array((values, indices, starts), shape=(len(rows), len(names)))
    matrix.eliminate_zeros()
    matrix.sort_indices()
    return matrix


def _plainest_form(instances: Sequence[Json]) -> Any:
    shapes = {(type(each.get("features") or None), "text" in each) for each in instances}
    if shapes == {(list, False)}:
        return np.array([each["features"] for each in instances], dtype=float)
    if shapes == {(dict, False)}:
        return [each["features"] for each in instances]
    if shapes == {(type(None), True)}:
        return [each["text"] for each in instances]
    return [{key: each[key] for key in ("features", "text") if key in each} for each in instances]
