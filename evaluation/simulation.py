"""Every contender on every split of every experiment, spread over the cores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product

from joblib import Parallel, cpu_count, delayed, parallel_config
from threadpoolctl import threadpool_limits

from askwise.evaluation.contenders import Contender, names_of
from askwise.evaluation.curves import Curve
from askwise.evaluation.experiment import Experiment, Point, Split
from askwise.evaluation.measures import MEASURES
from askwise.service.errors import InputError
from askwise.service.runtime.stopping import deaf_children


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
