"""The experiments behind Tables 10 to 13 of Cherman et al., with a cache of finished runs."""

import json
import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from askwise.evaluation.curves import Curve
from askwise.evaluation.measures import macro_f1, micro_f1, ranking_loss
from askwise.evaluation.protocols import Stage, fold_split, initial_rows, pool_rounds
from askwise.models import Features
from askwise.models.adapters import adapt
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.training import Pipeline
from askwise.service.files import load_dataset
from askwise.service.pipeline.building import build_pipeline
from askwise.strategies.uniform import Random

QUERIES = 100  # the paper does not say
FOLDS = 10
N_INIS = (1, 5)
STRATEGIES = {
    "svm": ("random", "conf-avg", "rank-avg", "score-avg", "score-dev"),
    "lpbhn": ("random", "score-avg", "score-dev"),
    "logistic": ("random",),  # not in the paper; it fits the paper's random column better
}
_QUICK_SETS = {"emotions", "enron", "medical", "scene", "slashdot", "yeast"}


class Effort(NamedTuple):
    folds: int  # how many of the ten are run
    batch_size: int


_QUICK = {"svm": Effort(5, 10), "lpbhn": Effort(2, 10), "logistic": Effort(10, QUERIES)}
_SLOW = {"svm": Effort(3, 20), "lpbhn": Effort(1, 25), "logistic": Effort(3, QUERIES)}


class Run(NamedTuple):
    dataset: str
    model: str
    strategy: str
    n_ini: int
    fold: int
    batch_size: int

    @property
    def key(self) -> str:
        """It holds the strategy's settings, so that a changed default is run again."""
        return json.dumps([*self, QUERIES, vars(_pipeline(self.model, self.strategy).strategy)])


def plan(names: list[str], folds: int | None, batch_size: int | None) -> Iterator[Run]:
    for fold, name, model, n_ini in product(range(FOLDS), names, STRATEGIES, N_INIS):
        effort = (_QUICK if name in _QUICK_SETS else _SLOW)[model]
        size = QUERIES if model == "logistic" else batch_size or effort.batch_size
        if fold < (folds or effort.folds):
            for strategy in STRATEGIES[model]:
                yield Run(name, model, strategy, n_ini, fold, size)


class Results:
    """Each finished run is a line of the file."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._done: dict[str, Any] = {}
        text = path.read_text() if path.exists() else ""
        whole = text[: text.rfind("\n") + 1]  # an interrupted write leaves half a line
        if whole != text:
            path.write_text(whole)
        for line in map(json.loads, whole.splitlines()):
            self._done[line["key"]] = line

    def __contains__(self, run: Run) -> bool:
        return run.key in self._done

    def add(self, run: Run, file: Path) -> None:
        started = time.process_time()
        line = {"key": run.key, "points": _points(run, file)}
        self._done[run.key] = line | {"seconds": time.process_time() - started}
        with self._path.open("a") as out:
            out.write(json.dumps(self._done[run.key]) + "\n")

    def seconds(self, runs: list[Run]) -> float:
        return float(sum(self._done[run.key]["seconds"] for run in runs))

    def curves(self, runs: list[Run]) -> dict[tuple[str, str, str, int, str], Curve]:
        """By data set, model, strategy, N_ini and measure."""
        folds = defaultdict(list)
        for run in runs:
            points = self._done[run.key]["points"]
            for measure in points[0][1]:
                pairs = [(queries, values[measure]) for queries, values in points]
                folds[run.dataset, run.model, run.strategy, run.n_ini, measure].append(pairs)
        return {key: Curve.of(key[2], each) for key, each in folds.items()}


def _points(run: Run, file: Path) -> list[tuple[int, dict[str, float]]]:
    features, Y = _load(file)
    train, test = fold_split(np.arange(len(Y)), FOLDS, run.fold, seed=0)
    initial = initial_rows(Y, train, run.n_ini, seed=run.fold)
    stages = pool_rounds(
        *_pipeline(run.model, run.strategy)[:2],
        features,
        Y,
        train=train,
        test=None if run.model == "lpbhn" else test,
        initial=initial,
        batch_size=run.batch_size,
        rounds=QUERIES // run.batch_size,
        seed=run.fold,
    )
    return [(len(each.labelled) - len(initial), _measure(each, Y)) for each in stages]


def _measure(stage: Stage, Y: Any) -> dict[str, float]:
    truth, prediction = Y[stage.tested], stage.predict()
    if stage.in_pool:
        return {
            "ranking loss": ranking_loss(truth, prediction.probabilities, tie=0.5),
            "ranking loss, ties free": ranking_loss(truth, prediction.probabilities, tie=0),
        }
    return {
        "micro-F": micro_f1(truth, prediction.decisions),
        "macro-F": macro_f1(truth, prediction.decisions, empty_label=1),
    }


@cache
def _pipeline(model: str, strategy: str) -> Pipeline:
    if model == "logistic":
        return Pipeline(adapt(LogisticRegression(solver="liblinear", tol=0.01), False), Random())
    whole_pool = {"window": 10**9} if model == "lpbhn" else {}
    return build_pipeline(StreamConfig(model=model, model_params=whole_pool, strategy=strategy), ())


@cache
def _load(file: Path) -> tuple[Features, Any]:
    """Dense features beyond ±1 are scaled to 0..1, since `logistic` does not scale them."""
    dataset = load_dataset(file)
    X = dataset.X
    if isinstance(X, np.ndarray) and np.abs(X).max() > 1:
        X = (X - X.min(axis=0)) / np.maximum(np.ptp(X, axis=0), 1e-12)
    return Features.of(X), dataset.Y
