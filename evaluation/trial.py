"""One run of the whole loop in this process: a worker, a replay oracle and a temporary log."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import to_json

from askwise.evaluation.measures import micro_f1
from askwise.service.core.batch import encode
from askwise.service.core.instance import Instance, Json
from askwise.service.core.state.config import StreamConfig
from askwise.service.errors import InputError, explain
from askwise.service.files import Dataset, load_dataset
from askwise.service.oracles import AnswerKey, ReplayOracle
from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing, Transport
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.round import Worker
from askwise.service.worker.runner import restore

FEWEST_ROWS = 60
MOST_ROWS = 2500
_MOST_BYTES = 5_000_000  # of JSON: wide rows take longer, so fewer are used
_ROWS_HOWEVER_WIDE = 300

_LARGEST_POOL = 50
_FEWEST_POOLS = 10


@dataclass(frozen=True, eq=False)
class Sample:
    name: str
    dataset: Dataset
    rows: NDArray[np.intp]
    labelled: int  # how many rows it was drawn from

    @staticmethod
    def of(name: str, dataset: Dataset, seed: int) -> "Sample":
        labelled = np.flatnonzero(~np.isnan(dataset.Y).all(axis=1))
        if not (dataset.Y == 1).any():
            raise InputError(f"{name} has no row with a label, so there is nothing to answer with")
        if len(labelled) < FEWEST_ROWS:
            raise InputError(
                f"{name} has too few labelled rows for a learning curve: "
                f"{len(labelled)}, and it takes {FEWEST_ROWS}"
            )
        drawn = np.random.default_rng(seed).permutation(labelled)[:MOST_ROWS]
        sizes = np.cumsum([len(to_json(dataset.instance(row))) for row in drawn])
        count = max(int((sizes <= _MOST_BYTES).sum()), _ROWS_HOWEVER_WIDE)
        return Sample(name, dataset, np.sort(drawn[:count]), len(labelled))

    @property
    def held_out(self) -> int:
        return len(self.rows) // 3

    @property
    def streamed(self) -> int:
        return len(self.rows) - self.held_out

    @cached_property
    def texts(self) -> dict[str, str]:
        """By id, for the rows that have one."""
        instances = (Instance.from_json(self.dataset.instance(row)) for row in self.rows)
        return {each.id: each.text for each in instances if each.text}

    def with_names_hidden(self) -> "Sample":
        names = tuple(f"x{number}" for number in range(len(self.dataset.label_names)))
        return replace(self, dataset=replace(self.dataset, label_names=names))

    def split(self, seed: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The rows to stream, in their order, and those to test on."""
        shuffled = np.random.default_rng(seed).permutation(self.rows)
        return shuffled[: self.streamed], shuffled[self.streamed :]


def tickets() -> Dataset:
    """Support tickets, model-written and model-labelled."""
    with as_file(files("askwise.evaluation") / "tickets.csv") as path:
        return load_dataset(path)


def yeast() -> Dataset:
    """Gene functions (Elisseeff and Weston, 2002), from the copy inside River."""
    from river.datasets import Yeast

    features, labels = zip(*Yeast(), strict=True)
    X = np.array([list(row.values()) for row in features])
    Y = np.array([list(row.values()) for row in labels], dtype=float)
    ids = [f"gene-{number}" for number in range(1, len(X) + 1)]
    wire = [to_json({"id": id_, "features": x}) for id_, x in zip(ids, X.tolist(), strict=True)]
    return Dataset(ids, tuple(labels[0]), X, Y, wire)


class Round(NamedTuple):
    """Where a run stands once a pool has been served and its queries have been answered."""

    seen: int
    asked: int
    answers: int
    f1: float  # micro-F1 on the held-out rows
    queries: list[str]  # the ids that were asked for in this round


def run_trial(sample: Sample, strategy: str, budget: tuple[str, ...], seed: int) -> Iterator[Round]:
    """The seed fixes the split and the order, so that strategies can be compared in pairs.

    With text, the first round comes before any row, and shows what the labels' names alone give.
    """
    dataset, (streamed, held_out) = sample.dataset, sample.split(seed)
    features = encode([Instance.from_json(dataset.instance(row)) for row in held_out])
    size = min(_LARGEST_POOL, math.ceil(len(streamed) / _FEWEST_POOLS))
    stream = temporary_stream(
        sample, budget=budget, strategy=strategy, seed=seed, predict_from_names=True
    )
    with (
        stream as (settings, transport, worker),
        ReplayOracle(transport, topics := Topics.of(settings), AnswerKey.of(dataset)) as oracle,
    ):

        def f1() -> float:
            return micro_f1(dataset.Y[held_out], worker.trained.predict(features).decisions)

        oracle.step(0)
        if sample.texts:
            yield Round(0, 0, 0, f1(), [])
        asked = 0
        for start in range(0, len(streamed), size):
            pool = [dataset.instance(row) for row in streamed[start : start + size]]
            transport.publish(pool_records(pool, topics, transport))
            while worker.step(0) + oracle.step(0):
                pass
            queries = list(worker.ledger.queries.first)[asked:]
            asked += len(queries)
            yield Round(start + len(pool), asked, worker.trained.version, f1(), queries)
        if not worker.trained.version:
            raise InputError(f"{sample.name}: the worker could use too few rows to ask for any")


def pool_records(pool: list[Json], topics: Topics, transport: Transport) -> list[Outgoing]:
    value = to_json(pool)
    if len(pool) == 1 or len(value) <= transport.max_record_bytes(topics.instances):
        return [Outgoing(topics.instances, value)]
    return [Outgoing(topics.instances, to_json(instance)) for instance in pool]


@contextmanager
def temporary_stream(sample: Sample, **config: Any) -> Iterator[tuple[Settings, Transport, Worker]]:
    """A worker for the sample's labels, on a log that is deleted afterwards."""
    try:
        checked = StreamConfig(labels=sample.dataset.label_names, **config)
    except ValidationError as error:
        raise InputError(f"{sample.name}: {explain(error)}") from None
    with TemporaryDirectory(prefix="askwise-") as folder:
        # Constructed, because validating would read the ASKWISE_* variables of a real stream.
        settings = Settings.model_construct(
            stream_config=checked, broker=str(Path(folder, "trial.db")), partitions=1, pool_wait=0.0
        )
        metrics = Metrics()
        with connect(settings) as transport:
            journal, trainer = restore(settings, transport, metrics, background=False)
            with closing(Worker(settings, transport, journal, trainer, metrics)) as worker:
                worker.step(0)  # the first poll of a group only joins it
                yield settings, transport, worker
