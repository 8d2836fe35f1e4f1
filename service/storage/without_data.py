"""A model that holds no instance, as a file: a zip of JSON and NumPy arrays, with no pickle."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from askwise.models.distilled import DistilledModel, distil
from askwise.models.features import Features, Floats
from askwise.models.kernel import KernelModel
from askwise.service.core.instance import Json
from askwise.service.core.prediction.decider import Decider
from askwise.service.core.state.config import DECISION_SETTINGS, StreamConfig
from askwise.service.core.state.entries import FORMAT_VERSION, Configured
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Pipeline, Trained
from askwise.service.errors import InputError
from askwise.service.storage.archive import (
    MODEL_LAYOUT,
    Archive,
    Arrays,
    header_of,
    read_zip,
    unpack_archive,
    write_zip,
)
from askwise.service.storage.output import Kind, Output

# All that predicting needs. The rest, such as annotators' names, stays with the stream.
_SETTINGS = {
    *("labels", "label_descriptions", "label_keywords"),
    *("embedding", "word_vectors", "word_vectors_digest"),
    *DECISION_SETTINGS,
}


@dataclass(frozen=True)
class WithoutData:
    config: StreamConfig
    width: int | None
    version: int
    model: DistilledModel
    columns: list[str] | None = None  # of the tables of numbers that it learned from
    cuts: Floats | None = None  # as the answers placed them, where `decide` is set
    named_columns: list[str] | None = None  # of any other tables

    @staticmethod
    def of(
        ledger: Ledger,
        trained: Trained,
        columns: list[str] | None = None,
        named: list[str] | None = None,
    ) -> "WithoutData":
        refusal = "the model cannot be written without its data"
        if not isinstance(trained.model, KernelModel):
            raise InputError(f"{refusal}: only `kernel` can, and this is {ledger.config.model}")
        try:
            model = distil(trained.model, trained.lessons)
        except ValueError as error:
            raise InputError(f"{refusal}: {error}") from None
        cuts = trained.decider.thresholds if ledger.config.decide else None
        return WithoutData(
            ledger.config, ledger.width, trained.version, model, columns, cuts, named
        )

    def restore(self, pipeline: Pipeline) -> tuple[Ledger, Trained]:
        """The ledger has only the settings, and the model has let go of every answer."""
        ledger = Ledger()
        ledger.fold(0, 0, Configured(1, self.config))
        ledger.width, lessons = self.width, pipeline.lessons(ledger)
        # One that has no weights for the labels' names never read them.
        model = replace(self.model, meaning=lessons.meaning if len(self.model.prior) else None)
        labels, decider = ledger.labels.current, Decider.of(self.config, model, lessons)
        if self.cuts is not None:
            decider = replace(decider, thresholds=self.cuts)
        return ledger, Trained(pipeline, labels, self.version, lessons, model, None, False, decider)

    def likeness(self, trained: Trained, features: Features) -> dict[str, Any]:
        """How near it comes to the full model on some rows, of which there must be one."""
        full, own = trained.predict(features), replace(trained, model=self.model).predict(features)
        given = full.decisions.sum() + own.decisions.sum()
        assert isinstance(trained.model, KernelModel)
        return {
            "instances": len(features),
            "same_labels": float((full.decisions == own.decisions).all(axis=1).mean()),
            "micro_f1": float(2 * (full.decisions & own.decisions).sum() / given) if given else 1.0,
            "weakened": [trained.labels.names[e.label] for e in trained.model.learned().examples],
        }


WITHOUT_DATA = Kind("a model without data", lambda path: "without_data" in header_of(path))


def write_without_data(output: Output, saved: WithoutData) -> None:
    header = {
        "format": FORMAT_VERSION,
        "without_data": True,
        "model_layout": MODEL_LAYOUT,
        "model_version": saved.version,
        "config": saved.config.model_dump(mode="json", include=_SETTINGS),
        "width": saved.width,
        "columns": saved.columns,
        "named_columns": saved.named_columns,
        "cuts": None if saved.cuts is None else saved.cuts.tolist(),
    }
    write_zip(output, header, dict(_arrays("model", replace(saved.model, meaning=None))))


def read_model(path: Path) -> Archive | WithoutData:
    """Either kind of exported model."""

    def unpack(header: Json, arrays: Arrays) -> Archive | WithoutData:
        if not header.get("without_data"):
            return unpack_archive(header, arrays)
        if header["model_layout"] != MODEL_LAYOUT:
            raise InputError("it was written by a release that scales rows differently")
        config = StreamConfig.model_validate(header["config"])
        model = _built(DistilledModel, "model", arrays)
        cuts = np.array(header["cuts"], dtype=float) if config.decide else None
        if any(
            each.shape != (len(config.labels),)
            for each in (model.offsets, cuts)
            if each is not None
        ):
            raise ValueError("its model has other labels than its settings")
        width, version, named = (
            header["width"],
            header["model_version"],
            header.get("named_columns"),
        )
        return WithoutData(config, width, version, model, header["columns"], cuts, named)

    return read_zip(path, unpack)


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Each number and array within nested dataclasses and mappings, under its path."""
    if is_dataclass(value):
        value = {each.name: getattr(value, each.name) for each in fields(value)}
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _arrays(f"{name}/{key}", part)
    elif value is not None:
        yield name, np.asarray(value)


def _built(kind: Any, name: str, arrays: Arrays) -> Any:
    """The inverse of `_arrays`. Only the classes' own annotations decide what is built."""
    below = [path.removeprefix(f"{name}/") for path in arrays if path.startswith(f"{name}/")]
    if isinstance(kind, UnionType):
        return _built(get_args(kind)[0], name, arrays) if below or name in arrays else None
    if get_origin(kind) is Mapping:
        keys = dict.fromkeys(path.partition("/")[0] for path in below)
        return {key: _built(get_args(kind)[1], f"{name}/{key}", arrays) for key in keys}
    if isinstance(kind, type) and is_dataclass(kind):
        hints = get_type_hints(kind).items()
        return kind(**{key: _built(hint, f"{name}/{key}", arrays) for key, hint in hints})
    return kind(arrays[name]) if kind in (int, float) else arrays[name]
