"""One file that holds a ledger and its model: a zip of JSON and NumPy arrays, with no pickle.

The accepted entries are the truth. The model's arrays only save training time, and are passed
over when another release laid them out differently.

Entries and instances are stored as columns, which are written and read many times faster.
"""

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cache
from itertools import groupby, pairwise, repeat
from pathlib import Path
from types import GenericAlias
from typing import Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from askwise.models.base import State
from askwise.models.features import VECTOR
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json, SparseVector
from askwise.service.core.prediction.decider import Decider
from askwise.service.core.reports.annotations import WATCHED_QUERIES
from askwise.service.core.state.entries import FORMAT_VERSION, Configured, Entry, FutureFormat
from askwise.service.core.state.label_drift import LEAST_PROBABILITY
from askwise.service.core.state.ledger import Accepted, Ledger
from askwise.service.core.training import Pipeline, Trained, training_job
from askwise.service.errors import InputError
from askwise.service.storage.dump import fold_again
from askwise.service.storage.garbage import no_collection
from askwise.service.storage.migration import (
    DROPPED_TYPES,
    LAST_OLD_FORMAT,
    is_todays_model,
    migrate,
    migrate_notes,
)
from askwise.service.storage.output import Kind, Output

# Raise this when the same entries no longer train the same model, as when hashing changes.
MODEL_LAYOUT = 1
_HEADER = "askwise.json"

Arrays = Mapping[str, NDArray[Any]]
_Read = TypeVar("_Read")


@dataclass(frozen=True)
class Archive:
    ledger: Ledger
    model_state: State | None = None
    model_version: int = 0
    candidates: Sequence[Instance] = ()
    notes: Json = field(default_factory=dict)  # whatever else its writer needs back
    embeddings: State = field(default_factory=dict)
    drift: list[Any] | None = None  # a cache, as the model's state is

    @staticmethod
    def of(ledger: Ledger, trained: Trained) -> "Archive":
        """The model must be of the ledger's present configuration."""
        trained.pipeline.forget_erased(ledger)
        embedder = trained.pipeline.embedder
        embeddings = {} if embedder is None else embedder.state()
        state, drift = trained.model.state(), ledger.forgetting.notes()
        return Archive(ledger, state, trained.version, embeddings=embeddings, drift=drift)

    def restore(self, pipeline: Pipeline) -> Trained:
        """The model as it was saved, which may be behind the ledger."""
        labels, start = self.ledger.labels.current, self.ledger.training_start()
        lessons = pipeline.lessons(self.ledger).first(max(0, self.model_version - start))
        embedder = pipeline.embedder
        is_alike = embedder is None or not self.embeddings or embedder.restore(self.embeddings)
        if self.model_state is not None and is_alike:
            try:
                model = pipeline.model.restore(self.model_state, lessons)
            except (KeyError, ValueError):
                pass
            else:
                auxiliary = pipeline.strategy.auxiliary
                helper = None if auxiliary is None else auxiliary.learn(lessons)
                from_names = self.ledger.config.predict_from_names
                left_out, generation = self.ledger.examples.left_out, self.ledger.generation
                decider = Decider.of(self.ledger.config, model, lessons)
                return Trained(
                    pipeline,
                    labels,
                    start,
                    lessons,
                    model,
                    helper,
                    from_names,
                    decider,
                    left_out,
                    generation,
                )
        return training_job(None, pipeline, self.ledger)()


def header_of(path: Path) -> Json:
    with zipfile.ZipFile(path) as file:
        return dict(from_json(file.read(_HEADER)))


SAVED_LEARNER = Kind("a model with its data", lambda path: "entries" in header_of(path))


def write_archive(output: Output, archive: Archive) -> None:
    ledger, instances = archive.ledger, list(archive.candidates)
    entries = split_entries(ledger.accepted, instances)
    described, vectors = split_instances(instances)
    header = {
        "format": FORMAT_VERSION,
        "offset": ledger.offset,
        "time": ledger.time,
        "entries": entries,
        "instances": described,
        "candidates": len(archive.candidates),
        "model_layout": None if archive.model_state is None else MODEL_LAYOUT,
        "model_version": archive.model_version,
        "notes": archive.notes,
        "drift": archive.drift,
    }
    model = {f"model/{name}": array for name, array in (archive.model_state or {}).items()}
    embedded = {f"embedding/{name}": array for name, array in archive.embeddings.items()}
    write_zip(output, header, {**vectors, **model, **embedded})


def write_zip(output: Output, header: Json, arrays: Arrays) -> None:
    with output.open() as raw, zipfile.ZipFile(raw, "w") as file:
        file.writestr(_HEADER, to_json(header), zipfile.ZIP_DEFLATED, 1)
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: Path) -> Archive:
    return read_zip(path, unpack_archive)


def read_zip(path: Path, unpack: Callable[[Json, Arrays], _Read]) -> _Read:
    try:
        with no_collection(), zipfile.ZipFile(path) as file:
            header = from_json(file.read(_HEADER))
            if header["format"] > FORMAT_VERSION:
                raise FutureFormat(f"{path} has format {header['format']}: upgrade askwise")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(file.open(name))
                for name in file.namelist()
                if name.endswith(".npy")
            }
            return unpack(header, arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or was not saved by askwise: {error}") from None


def unpack_archive(header: Json, arrays: Arrays) -> Archive:
    if header.get("without_data"):
        raise InputError("it holds no data, so it cannot be taught; `Predictor` predicts with it")
    instances, ledger = join_instances(header["instances"], arrays), Ledger()
    table, is_old = header["entries"], header["format"] <= LAST_OLD_FORMAT
    has_model = header["model_layout"] == MODEL_LAYOUT
    if (drift := header["drift"] if has_model and not is_old else None) is not None:
        ledger.forgetting.resume(drift)
    settings = dict(
        zip(table["configured"]["revision"], table["configured"]["config"], strict=True)
    )
    if is_old:
        has_model = has_model and is_todays_model(table["types"], settings[max(settings)])
    for offset, time, entry in join_entries(table, instances):
        if is_old:
            recorded = settings[entry.revision] if isinstance(entry, Configured) else None
            entry = migrate(entry, recorded, time, ledger)
        fold_again(ledger, offset, time, entry)
    ledger.offset, ledger.time = header["offset"], header["time"]

    def folder(prefix: str) -> Arrays:
        return {n.removeprefix(prefix): a for n, a in arrays.items() if n.startswith(prefix)}

    return Archive(
        ledger,
        folder("model/") if has_model else None,
        header["model_version"],
        instances[: header["candidates"]],
        migrate_notes(header["notes"]) if is_old else header["notes"],
        folder("embedding/"),
        drift,
    )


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
    _thin_queries(table["asked"], set(table["answered"]["id"]), instances)
    return table


def _thin_queries(columns: Json, answered: set[str], instances: Sequence[Instance]) -> None:
    """Leaves out what nothing will read: repeated progress, and old queries' low probabilities.

    The others stay, since taking something back looks for drift again.
    """
    progress: list[object] = [{}, *columns["progress"]]
    columns["progress"] = [{} if now == last else now for last, now in pairwise(progress)]
    shown, ids = columns["probabilities"], (instances[at].id for at in columns["instance"])
    closed = [row for row, id_ in enumerate(ids) if id_ in answered and shown[row]]
    for row in closed[:-WATCHED_QUERIES]:
        shown[row] = {name: p for name, p in shown[row].items() if p >= LEAST_PROBABILITY}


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
