"""One file that holds a ledger and its model: a zip of JSON and NumPy arrays, with no pickle.

The accepted entries are the truth. The model's arrays only save training time, and are passed
over when another release laid them out differently.
"""

import gc
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic_core import from_json, to_json

from askwise.models.base import State
from askwise.service.core.instance import Instance, Json
from askwise.service.core.prediction.decider import Decider
from askwise.service.core.state.entries import FORMAT_VERSION, Configured, FutureFormat
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Pipeline, Trained, training_job
from askwise.service.errors import InputError
from askwise.service.storage.archive_columns import (
    Arrays,
    join_entries,
    join_instances,
    split_entries,
    split_instances,
)
from askwise.service.storage.dump import fold_again
from askwise.service.storage.migration import is_todays_model, migrate
from askwise.service.storage.output import Kind, Output

# Raise this when the same entries no longer train the same model, as when hashing changes.
MODEL_LAYOUT = 1
_HEADER = "askwise.json"
_MANY_OBJECTS = 100_000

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
        if pipeline.embedder is not None and self.embeddings:
            pipeline.embedder.restore(self.embeddings)
        if self.model_state is not None:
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
        with _no_collection(), zipfile.ZipFile(path) as file:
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


@contextmanager
def _no_collection() -> Iterator[None]:
    """Collecting garbage while a million lasting objects are made would treble the time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Counting the frozen objects walks them all, which a small file is not worth.
        if gc.get_count()[0] > _MANY_OBJECTS and not gc.get_freeze_count():
            gc.freeze()  # and back, which makes the new ones old with no pass over them
            gc.unfreeze()
        if enabled:
            gc.enable()


def unpack_archive(header: Json, arrays: Arrays) -> Archive:
    if header.get("without_data"):
        raise InputError("it holds no data, so it cannot be taught; `Predictor` predicts with it")
    instances, ledger = join_instances(header["instances"], arrays), Ledger()
    table, is_old = header["entries"], header["format"] < FORMAT_VERSION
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
        header["notes"],
        folder("embedding/"),
        drift,
    )
