"""One file under one protocol: its contenders, its defaults, and what is refused beforehand."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from askwise.evaluation.measures import measure_all
from askwise.evaluation.protocols import (
    file_limit,
    fold_split,
    initial_rows,
    paced_budget,
    pool_rounds,
    queries_allowed,
    stream_rounds,
    take,
)
from askwise.models.base import Prediction
from askwise.models.features import Floats, Ints
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import Pipeline
from askwise.service.errors import InputError, explain
from askwise.service.files import Dataset
from askwise.service.learner.active_learner import ActiveLearner
from askwise.service.learner.inputs import RowReader
from askwise.service.pipeline.building import build_pipeline, modules_named

HOLDOUT_FOLDS = 3  # without cross-validation, a run tests on one of this many parts
_POINTS = 25  # on a stream's curve; more would cost more than the learning

_FEWEST_ROWS = 10
_QUICK_ROWS = 4500  # for a stream without a budget of the user's
_QUICK_ANSWERS = 200
_STREAM_BATCH, _FEWEST_BATCHES = 100, 20
_POOL_BATCH, _POOL_ROUNDS = 10, 15


@dataclass(frozen=True)
class Choice:
    """A model or a strategy: a built-in name or MODULE:FACTORY, and its parameters."""

    name: str
    params: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        return ",".join([self.name, *(f"{name}={value}" for name, value in self.params.items())])


RANDOM = Choice("random")


@dataclass(frozen=True)
class Contender:
    model: Choice
    strategy: Choice

    @property
    def baseline(self) -> "Contender":
        return Contender(self.model, RANDOM)

    def build(self) -> Pipeline:
        model, strategy = self.model, self.strategy
        config = StreamConfig(
            model=model.name,
            model_params=model.params,
            strategy=strategy.name,
            strategy_params=strategy.params,
        )
        return build_pipeline(config, modules_named(model.name, strategy.name))


def line_up(models: Sequence[Choice], strategies: Sequence[Choice]) -> list[Contender]:
    """Each model with `random` and with each strategy. Raises for a pair that does not fit."""
    contenders: list[Contender] = []
    for model in models:
        for strategy in [RANDOM, *(strategies or [_default_for(model)])]:
            if (contender := Contender(model, strategy)) not in contenders:
                contender.build()
                contenders.append(contender)
    return contenders


def names_of(contenders: Sequence[Contender]) -> list[str]:
    """The model is named only where there are several."""
    if all(each.model == contenders[0].model for each in contenders):
        return [str(each.strategy) for each in contenders]
    return [f"{each.model} + {each.strategy}" for each in contenders]


def _default_for(model: Choice) -> Choice:
    usual = Contender(Choice(StreamConfig().model), Choice(StreamConfig().strategy))
    fits = usual.build().strategy.fits(Contender(model, RANDOM).build().model)
    return usual.strategy if fits else Choice("score-dev")


class Split(NamedTuple):
    seed: int
    fold: int


class Point(NamedTuple):
    answers: int  # not counting the initial rows
    measures: dict[str, float]


@dataclass(frozen=True)
class Design:
    """A field that is None does not apply to the protocol, or has yet to get its default."""

    protocol: str = "stream"
    seeds: tuple[int, ...] = (0,)
    folds: int | None = None
    n_ini: float | None = None
    batch_size: int | None = None
    rounds: int | None = None
    budget: tuple[str, ...] | None = None
    delay: int | None = None
    max_rows: int | None = None
    empty_label_f1: int = 0
    single_label: bool = False

    @property
    def splits(self) -> list[Split]:
        return [Split(*each) for each in product(self.seeds, range(self.folds or 1))]

    def divide(self, rows: int, split: Split) -> tuple[Ints, Ints]:
        """The rows to learn from, in a stream's order, and those held out."""
        if self.protocol == "remaining" and not self.folds:
            return np.arange(rows), np.arange(0)
        return fold_split(np.arange(rows), self.folds or HOLDOUT_FOLDS, split.fold, split.seed)


@dataclass(frozen=True, eq=False)
class Experiment:
    name: str
    design: Design
    labels: tuple[str, ...]
    X: Any  # for a stream, what ActiveLearner takes; for a pool, Features
    Y: Floats
    rows_in_file: int
    rows_labelled: int

    def rows(self, split: Split) -> tuple[Ints, Ints, Ints]:
        """The initial rows, the others to learn from, and those held out."""
        train, test = self.design.divide(len(self.Y), split)
        initial = initial_rows(self.Y, train, self.design.n_ini or 0, self._seed(split))
        return initial, train[~np.isin(train, initial)], test

    def run(self, contender: Contender, split: Split) -> list[Point]:
        """All contenders get the same rows for one split, so that their runs pair up."""
        protocol = self._stream if self.design.protocol == "stream" else self._pool
        return [
            Point(answers, measure_all(self.Y[tested], prediction, self.design.empty_label_f1))
            for answers, tested, prediction in protocol(contender, split)
        ]

    def _seed(self, split: Split) -> int:
        return split.seed * (self.design.folds or 1) + split.fold

    def _pool(self, contender: Contender, split: Split) -> Iterator[tuple[int, Ints, Prediction]]:
        design, (initial, pool, test) = self.design, self.rows(split)
        assert design.batch_size and design.rounds
        for stage in pool_rounds(
            *contender.build()[:2],
            self.X,
            self.Y,
            train=pool,
            test=test if design.protocol == "separated" else None,
            initial=initial,
            batch_size=design.batch_size,
            rounds=design.rounds,
            seed=self._seed(split),
        ):
            yield len(stage.labelled) - len(initial), stage.tested, stage.predict()

    def _stream(self, contender: Contender, split: Split) -> Iterator[tuple[int, Ints, Prediction]]:
        design, (initial, rows, test) = self.design, self.rows(split)
        assert design.budget and design.batch_size
        model, strategy, *_ = contender.build()
        learner = ActiveLearner(
            self.labels,
            design.budget,
            self._seed(split),
            model=model,
            strategy=strategy,
            single_label=design.single_label,
        )
        held_out = take(self.X, test)

        def predict() -> Prediction:
            return Prediction(learner.predict_proba(held_out), learner.predict(held_out) == 1)

        if len(initial):
            learner.teach(initial.tolist(), self.Y[initial], take(self.X, initial))
            yield 0, test, predict()
        step = queries_allowed(design.budget, len(rows)) / _POINTS
        answers = measured = 0
        for answers in stream_rounds(
            learner, self.X, self.Y, rows, design.batch_size, design.delay or 0
        ):
            if not measured or answers >= measured + step:
                measured = answers
                yield answers, test, predict()
        if answers > measured:
            yield answers, test, predict()


def settled(design: Design) -> Design:
    """With the defaults that depend on no file. Refuses flags that the protocol would ignore."""
    if design.n_ini is not None and not math.isfinite(design.n_ini):
        raise InputError(f"--n-ini must be a number, not {design.n_ini}")
    if design.protocol == "stream":
        if design.rounds is not None:
            raise InputError(
                "--rounds is for --protocol separated or remaining; a stream has --budget"
            )
        return replace(
            design,
            n_ini=design.n_ini or 0,
            delay=design.delay or 0,
            budget=design.budget and tuple(map(file_limit, design.budget)),
            max_rows=design.max_rows or (None if design.budget else _QUICK_ROWS),
        )
    for flag, value in [("--budget", design.budget), ("--delay", design.delay)]:
        if value is not None:
            raise InputError(f"{flag} is for --protocol stream; a pool has --rounds")
    if design.single_label:
        raise InputError("--single-label is for --protocol stream")
    return replace(
        design,
        n_ini=1 if design.n_ini is None else design.n_ini,
        batch_size=design.batch_size or _POOL_BATCH,
        rounds=design.rounds or _POOL_ROUNDS,
    )


def prepare(name: str, dataset: Dataset, design: Design) -> Experiment:
    try:
        return _prepare(name, dataset, design)
    except ValidationError as error:
        raise InputError(f"{name}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _prepare(name: str, dataset: Dataset, design: Design) -> Experiment:
    labelled = np.flatnonzero(~np.isnan(dataset.Y).all(axis=1))
    drawn = np.random.default_rng(design.seeds[0]).permutation(labelled)[: design.max_rows]
    rows = np.sort(drawn)
    if not (dataset.Y[rows] == 1).any():
        raise InputError("no row has a label, so there is nothing to answer with")
    if len(rows) < (fewest := max(_FEWEST_ROWS, design.folds or HOLDOUT_FOLDS)):
        raise InputError(f"{len(rows)} labelled rows are too few: it takes {fewest}")
    labels = StreamConfig(labels=dataset.label_names).labels
    X = take(dataset.X, rows)
    features = RowReader().features(X, Ledger())  # for a stream too: it finds bad rows early
    X = X if design.protocol == "stream" else features
    experiment = Experiment(name, design, labels, X, dataset.Y[rows], len(dataset), len(labelled))
    sizes = [len(experiment.rows(split)[1]) for split in design.splits]
    if min(sizes) < 2:
        raise InputError(f"--n-ini {design.n_ini:g} takes up all rows, and leaves none to ask for")
    if design.protocol != "stream":
        return experiment
    size = design.batch_size or min(_STREAM_BATCH, math.ceil(min(sizes) / _FEWEST_BATCHES))
    quick = str(max(2, min(_QUICK_ANSWERS, min(sizes) // 4)))
    budget = paced_budget(design.budget or [quick], min(sizes))
    return replace(experiment, design=replace(design, budget=budget, batch_size=size))
