"""Tables 1 to 4 of Chen, Sun and Zhao (2018), ours beside theirs, as Markdown and plots."""

import argparse
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from askwise.evaluation.curves import Curve
from askwise.evaluation.measures import hamming_loss, micro_f1
from askwise.evaluation.plots import Panel, curve_grid, picture, save
from askwise.evaluation.protocols import pool_rounds
from askwise.models import Features
from askwise.models.cbm import CBM
from askwise.service.errors import InputError
from askwise.service.files.dataset import load_dataset
from askwise.strategies.set_uncertainty import ApproximateEntropy, ClusterEntropy, LeastConfidence
from askwise.strategies.uniform import Random
from askwise.strategies.wrappers import Clustered, Switch

MEASURES = {"micro-F1": micro_f1, "Hamming loss": hamming_loss}
# The paper's means in percent, by table and strategy, down the table's rows.
PAPER = {
    1: {
        "CBE": "93.49 97.33 97.72 98.01 97.96 97.93",
        "AE": "95.37 96.49 97.53 97.67 97.68 97.93",
        "LC": "94.99 96.44 97.17 97.37 97.51 97.85",
        "random": "92.79 93.33 94.91 95.81 96.33 96.57",
    },
    2: {
        "CBE": "4.62 1.68 1.34 1.14 1.10 1.10",
        "AE": "3.32 2.34 1.58 1.38 1.36 1.22",
        "LC": "3.72 2.52 1.84 1.62 1.54 1.42",
        "random": "5.34 4.60 3.52 2.76 2.32 2.30",
    },
    3: {
        "CBE": "60.64 63.02 64.12 65.66 65.51 65.67 65.70 66.37 67.60 67.36 67.75 67.66",
        "AE": "58.58 60.28 62.48 63.25 63.65 63.79 64.21 65.16 65.77 65.67 66.89 66.96",
        "LC": "59.94 62.27 62.86 63.33 63.47 64.18 64.11 65.02 66.03 66.72 67.10 66.80",
        "random": "59.69 60.98 61.20 62.85 62.55 63.71 63.82 63.84 64.63 64.84 65.13 65.02",
    },
    4: {
        "CBE": "14.09 13.37 13.02 12.49 12.38 12.22 12.31 12.04 11.68 11.69 11.54 11.58",
        "AE": "14.74 14.06 13.32 13.07 12.82 12.78 12.59 12.32 12.11 12.10 11.65 11.64",
        "LC": "14.25 13.60 13.20 13.10 12.97 12.67 12.63 12.52 12.20 11.74 12.06 11.86",
        "random": "14.48 13.99 13.84 13.37 13.39 13.12 12.96 12.80 12.63 12.52 12.35 12.39",
    },
}
TOLERANCE = 0.02


@dataclass(frozen=True)
class Experiment:
    name: str
    X: np.ndarray
    Y: np.ndarray
    training_rows: int
    counts: range  # of labelled rows: the random start, and then the tables' rows
    tables: tuple[int, int]


def synthetic():
    """Two Gaussians in the second and fourth quadrants, cut by x1 = 0 and x2 = sqrt(3) x1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 2)) + rng.choice([-1, 1], (500, 1)) * [1, -1]
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] < np.sqrt(3) * X[:, 0]]).astype(float)
    return Experiment("synthetic", X, Y, 250, range(10, 71, 10), (1, 2))


def scene(folder):
    data = load_dataset(folder / "scene.arff.gz")
    return Experiment("scene", data.X, data.Y, 1211, range(50, 291, 20), (3, 4))


def contenders(experiment):
    halfway = experiment.counts[len(experiment.counts) // 2]
    return {
        "CBE": ClusterEntropy(),
        "AE": Clustered(ApproximateEntropy()),
        "LC": Clustered(LeastConfidence()),
        "random": Random(),
        "LC, then CBE": Switch(Clustered(LeastConfidence()), after=halfway),
    }


def run(experiment, strategy, seed):
    """Counts x measures. All strategies start a seed from the same rows."""
    train, test = np.split(np.arange(len(experiment.Y)), [experiment.training_rows])
    counts = experiment.counts
    stages = pool_rounds(
        CBM(),
        strategy,
        Features.of(experiment.X),
        experiment.Y,
        train=train,
        test=test,
        initial=np.random.default_rng(seed).permutation(train)[: counts.start],
        batch_size=counts.step,
        rounds=len(counts) - 1,
        seed=seed,
    )
    decisions = (stage.predict().decisions for stage in stages)
    return [[each(experiment.Y[test], made) for each in MEASURES.values()] for made in decisions]


def print_table(number, title, curves):
    print(f"\nTable {number}: {title} in percent, mean ± deviation (the paper's mean)\n")
    print(f"| labelled | {' | '.join(curves)} |\n{'|---' * (len(curves) + 1)}|")
    for row, count in enumerate(curves["CBE"].answers[1:]):
        cells = []
        for name, curve in curves.items():
            ours, theirs = 100 * curve.at(count), PAPER[number].get(name)
            beside = f" ({theirs.split()[row]})" if theirs else ""
            cells.append(f"{ours.mean():.1f} ± {ours.std():.1f}{beside}")
        print(f"| {count} | {' | '.join(cells)} |")


def reproduce(experiment, runs, out):
    """Prints two tables, draws them, and returns CBE's last micro-F1."""
    results, counts, panels = {}, np.array(experiment.counts), []
    for name, strategy in contenders(experiment).items():
        print(f"{experiment.name}: {name}", file=sys.stderr)
        results[name] = np.array([run(experiment, strategy, seed) for seed in range(runs)])
    for column, (number, measure) in enumerate(zip(experiment.tables, MEASURES, strict=True)):
        curves = {name: Curve(name, counts, each[..., column]) for name, each in results.items()}
        print_table(number, f"{measure} on {experiment.name}, {runs} runs,", curves)
        baselines = [curves.pop("random")]
        for name in ("CBE", "random"):
            theirs = np.array([PAPER[number][name].split()], dtype=float) / 100
            baselines.append(Curve(f"the paper's {name}", counts[1:], theirs))
        panels.append(Panel(measure, list(curves.values()), baselines))
    figure = curve_grid(panels, f"CBM on {experiment.name}", "labelled instances")
    save(figure, picture(out / f"chen-{experiment.name}.png", force=True))
    return results["CBE"][:, -1, 0].mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scene.arff.gz")
    parser.add_argument("--runs", type=int, default=10, choices=range(1, 101), metavar="N")
    parser.add_argument("--out", type=Path, default=Path(), help="the folder for the plots")
    options = parser.parse_args()
    experiments = [synthetic(), scene(options.folder)]
    options.out.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        _, ours = [reproduce(each, options.runs, options.out) for each in experiments]
    theirs = float(PAPER[3]["CBE"].split()[-1]) / 100
    print(f"\nCBE on scene at 290 labels: {ours:.3f}, and {theirs:.3f} in the paper.")
    print(f"{time.process_time():.0f} CPU seconds.")
    return 0 if ours >= theirs - TOLERANCE else f"CBE is over {TOLERANCE} below the paper"


if __name__ == "__main__":
    try:
        sys.exit(main())
    except InputError as error:
        sys.exit(str(error))
