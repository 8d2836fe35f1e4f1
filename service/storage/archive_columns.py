"""Journal entries and instances as columns, which are written and read many times faster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from itertools import groupby, pairwise, repeat
from types import GenericAlias
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from askwise.models.features import VECTOR
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json, SparseVector
from askwise.service.core.reports.annotations import WATCHED_QUERIES
from askwise.service.core.state.drift import LEAST_PROBABILITY
from askwise.service.core.state.entries import Entry
from askwise.service.core.state.ledger import Accepted
from askwise.service.storage.migration import DROPPED_TYPES

Arrays = Mapping[str, NDArray[Any]]

_KINDS: dict[str, Any] = {kind.__name__.lower(): kind for kind in get_args(Entry)}
_VECTORS_AT_ONCE = 4096


def split_entries(accepted: Sequence[Accepted], instances: list[Instance]) -> Json:
    """Each entry's instance is added to `instances`, and stands in its column as a number."""

    def number(instance: Instance | None) -> int | None:
        if instance is None:
            return None
        instances.append(instance)
        return len(instances) - 1

    table: Json = {
        "offsets": [each.offset for each in accepted],
        "times": [each.time for each in accepted],
        "types": [each.entry.type for each in accepted],
    }
    for name, kind in _KINDS.items():
        entries = [each.entry for each in accepted if each.entry.type == name]
        columns = {f.name: [getattr(entry, f.name) for entry in entries] for f in fields(kind)}
        if "instance" in columns:
            columns["instance"] = list(map(number, columns["instance"]))
        table[name] = columns
    configured = zip(table["configured"]["revision"], table["configured"]["config"], strict=True)
    watched = {revision for revision, config in configured if config.label_drift}
    _thin_queries(table["asked"], set(table["answered"]["id"]), instances, watched)
    return table


def _thin_queries(
    columns: Json, answered: set[str], instances: Sequence[Instance], watched: set[int]
) -> None:
    """Leaves out what nothing will read: repeated progress, and old queries' probabilities.

    Taking something back looks for label drift again, in the queries of the `watched` revisions.
    """
    progress: list[object] = [{}, *columns["progress"]]
    columns["progress"] = [{} if now == last else now for last, now in pairwise(progress)]
    shown, ids = columns["probabilities"], (instances[at].id for at in columns["instance"])
    closed = [row for row, id_ in enumerate(ids) if id_ in answered and shown[row]]
    for row in closed[:-WATCHED_QUERIES]:
        kept = shown[row].items() if columns["revision"][row] in watched else ()
        shown[row] = {name: p for name, p in kept if p >= LEAST_PROBABILITY}


def join_entries(table: Json, instances: Sequence[Instance]) -> Iterator[Accepted]:
    entries = {
        name: map(kind, *(_column(kind, f.name, table[name], instances) for f in fields(kind)))
        for name, kind in _KINDS.items()
        if name in table
    }
    for offset, time, name in zip(table["offsets"], table["times"], table["types"], strict=True):
        if name in DROPPED_TYPES:
            continue
        if (entry := next(entries[name], None)) is None:
            raise ValueError(f"entry {offset} is missing")
        yield Accepted(offset, time, entry)


def _column(kind: Any, name: str, columns: Json, instances: Sequence[Instance]) -> Any:
    default = kind.__dataclass_fields__[name].default
    if name not in columns and default is not MISSING:  # a field of a later release
        return repeat(default)
    if name == "instance":
        return [None if number is None else instances[number] for number in columns[name]]
    return _adapter(kind, name).validate_python(columns[name])


@cache
def _adapter(kind: Any, name: str) -> TypeAdapter[Any]:
    column: Any = GenericAlias(list, kind.__dataclass_fields__[name].type)
    return TypeAdapter(column)


def split_instances(instances: Sequence[Instance]) -> tuple[Json, Arrays]:
    """Vectors go into arrays; `features` then says which of them holds the next row."""
    features: list[object] = []
    dense, sparse = [], []
    for each in instances:
        if isinstance(each.features, np.ndarray):
            features.append("dense")
            dense.append(each.features)
        elif isinstance(each.features, SparseVector):
            features.append("sparse")
            sparse.append(Instance(each.id, each.features))
        else:
            features.append(each.features)
    runs = [list(run) for _, run in groupby(dense, len)]  # a stream's width can be changed
    parts = (
        run[start : start + _VECTORS_AT_ONCE]
        for run in runs
        for start in range(0, len(run), _VECTORS_AT_ONCE)
    )
    arrays = {f"dense/{number:08}": np.array(part) for number, part in enumerate(parts)}
    if sparse:
        matrix = encode(sparse).blocks[VECTOR]
        for part in ("data", "indices", "indptr", "shape"):
            arrays[f"sparse/{part}"] = np.asarray(getattr(matrix, part))
    table = {name: [getattr(each, name) for each in instances] for name in ("id", "text", "meta")}
    return table | {"features": features}, arrays


def join_instances(table: Json, arrays: Arrays) -> list[Instance]:
    dense = [row for name in sorted(arrays) if name.startswith("dense/") for row in arrays[name]]
    sparse = [
        SparseVector(
            int(arrays["sparse/shape"][1]),
            arrays["sparse/indices"][start:end],
            arrays["sparse/data"][start:end],
        )
        for start, end in pairwise(arrays.get("sparse/indptr", ()))
    ]
    waiting: dict[str, list[Any]] = {"dense": dense[::-1], "sparse": sparse[::-1]}
    features = [
        waiting[each].pop() if isinstance(each, str) else each for each in table["features"]
    ]
    return list(map(Instance, table["id"], features, table["text"], table["meta"]))
