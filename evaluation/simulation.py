"""Every contender on every split of every experiment, and the figures of results.json."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from askwise.evaluation.curves import (
    CONFIDENCE,
    Curve,
    Ranking,
    estimate,
    rank_methods,
    share_at_least,
)
from askwise.evaluation.experiment import Contender, Experiment, Point, Split, names_of
from askwise.evaluation.measures import MEASURES
from askwise.models.features import Floats
from askwise.service.errors import InputError
from askwise.service.process import deaf_children

STATISTICS = {"final": Curve.final, "area": Curve.area}


@dataclass(frozen=True, eq=False)
class FileResult:
    experiment: Experiment
    contenders: Sequence[Contender]
    curves: dict[str, list[Curve]]  # for each measure, in the order of the contenders

    def baseline(self, place: int) -> int:
        """Where `random` is, with the model of the contender in this place."""
        return self.contenders.index(self.contenders[place].baseline)


def simulate(
    experiments: Sequence[Experiment],
    contenders: Sequence[Contender],
    jobs: int | None,
    progress: Callable[[int, int], None],
) -> list[FileResult]:
    """The results do not depend on `jobs`, the number of processes."""
    tasks = [
        (experiment, contender, split)
        for experiment in experiments
        for contender, split in product(contenders, experiment.design.splits)
    ]
    runs: list[list[Point]] = []
    progress(0, len(tasks))
    with parallel_config("loky", inner_max_num_threads=1):
        parallel = Parallel(
            min(jobs or cpu_count(), len(tasks)), return_as="generator", max_nbytes=None
        )
        with deaf_children():
            outcomes = parallel(delayed(_run)(*task) for task in tasks)
        for run in outcomes:
            runs.append(run)
            progress(len(runs), len(tasks))
    finished, results = iter(runs), []
    for experiment in experiments:
        curves: dict[str, list[Curve]] = {measure: [] for measure in MEASURES}
        for name in names_of(contenders):
            own = [next(finished) for _ in experiment.design.splits]
            for measure, drawn in curves.items():
                drawn.append(Curve.of(name, [_pairs(run, measure) for run in own]))
        results.append(FileResult(experiment, contenders, curves))
    return results


def _run(experiment: Experiment, contender: Contender, split: Split) -> list[Point]:
    try:
        with threadpool_limits(1):  # with one job, the run stays in the calling process
            return experiment.run(contender, split)
    except InputError as error:
        where = f"{experiment.name}, {contender.model} + {contender.strategy}"
        raise InputError(f"{where}: {error}") from None


def _pairs(run: list[Point], measure: str) -> list[tuple[int, float]]:
    return [(point.answers, point.measures[measure]) for point in run]


def gain(result: FileResult, place: int, measure: str, statistic: str) -> Floats:
    """For each run, a contender's value less that of `random` on the same split."""
    curves, of = result.curves[measure], STATISTICS[statistic]
    return of(curves[place]) - of(curves[result.baseline(place)])


def across_files(
    results: Sequence[FileResult], measure: str, statistic: str
) -> tuple[Ranking, list[float]]:
    """The contenders' ranks, and the share of files on which each is as good as its `random`."""
    of, first = STATISTICS[statistic], results[0]
    means = [[of(curve).mean() for curve in each.curves[measure]] for each in results]
    table = MEASURES[measure].sign * np.array(means)
    shares = [
        share_at_least(column, table[:, first.baseline(place)])
        for place, column in enumerate(table.T)
    ]
    return rank_methods(table), shares


def as_json(results: Sequence[FileResult]) -> dict[str, Any]:
    document = {"format": 1, "confidence": CONFIDENCE, "files": list(map(_file, results))}
    if len(results) > 1:
        document["across_files"] = {
            measure: {statistic: _ranks(results, measure, statistic) for statistic in STATISTICS}
            for measure in MEASURES
        }
    return document


def _file(result: FileResult) -> dict[str, Any]:
    experiment = result.experiment
    return {
        "name": experiment.name,
        "rows": len(experiment.Y),
        "labels": len(experiment.labels),
        "settings": asdict(experiment.design),
        "results": [
            {
                "model": each.model.name,
                "model_params": each.model.params,
                "strategy": each.strategy.name,
                "strategy_params": each.strategy.params,
                "answers": result.curves["micro-f1"][place].answers.tolist(),
                "measures": {measure: _measure(result, place, measure) for measure in MEASURES},
            }
            for place, each in enumerate(result.contenders)
        ],
    }


def _measure(result: FileResult, place: int, measure: str) -> dict[str, Any]:
    curve = result.curves[measure][place]
    figures: dict[str, Any] = {}
    for statistic, of in STATISTICS.items():
        figures[statistic] = _interval(of(curve))
        figures[f"{statistic}_minus_random"] = _interval(gain(result, place, measure, statistic))
    return figures | {"runs": curve.scores.tolist()}


def _interval(samples: Floats) -> dict[str, float | None]:
    ends = estimate(samples.astype(np.float64))._asdict()
    return {name: None if math.isnan(value) else float(value) for name, value in ends.items()}


def _ranks(results: Sequence[FileResult], measure: str, statistic: str) -> dict[str, Any]:
    ranking, shares = across_files(results, measure, statistic)
    return {
        "average_ranks": ranking.average_ranks.tolist(),
        "at_least_random": shares,
        "friedman_p": ranking.p_value,
        "critical_difference": ranking.critical_difference,
    }
