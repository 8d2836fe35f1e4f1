"""What ActiveLearner.learning() says, beside the real learning curve.

    python benchmarks/levelling.py FOLDER [--sets NAME ...]

A third of each set, at most 1,500 rows, is held out. The rest is streamed in pools of 100 at a
budget of 50%, or for texts 10%. The real gain is the slope of held-out micro-F1 over the logarithm
of the answers, from half as many answers to twice as many, as far as the run reaches. What came is
the rise in held-out micro-F1 from a measurement to twice its answers, if the run gets so far.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
import text_data
from efficiency_data import Rows, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import take
from askwise.service import ActiveLearner

SETS = ("enron", "scene", "yeast", "yeast-shuffled", "tmc2007", "corel16k", "bibtex")
POOL, MOST_ROWS = 100, 7000


class Point(NamedTuple):
    answers: int
    said: dict
    real_gain: float
    came: float


def load(folder, name, rng):
    """A shuffled set has its labels dealt out at random, so that its curve is flat."""
    data = read(folder, name.removesuffix("-shuffled"))
    return Rows(data.X, rng.permutation(data.Y)) if name.endswith("-shuffled") else data


def curve(data, rng, labels=None, budget="50%"):
    """A point for each measurement."""
    test, stream = np.split(rng.permutation(len(data.Y)), [min(1500, len(data.Y) // 3)])
    learner = ActiveLearner(labels or [str(column) for column in range(data.Y.shape[1])], budget)
    f1, said, truth = {}, {}, data.Y[test]
    for rows in stream[: min(len(stream), MOST_ROWS) // POOL * POOL].reshape(-1, POOL):
        ids = learner.query(take(data.X, rows))
        learner.teach(ids, data.Y[stream[ids]])
        if learner.model_version >= 1.15 * max(f1, default=0):
            predicted = learner.predict(take(data.X, test))
            f1[learner.model_version] = 2 * (predicted * truth).sum() / (predicted + truth).sum()
        if found := learner.learning():
            said[found["answers"][1]] = found
    return [Point(at, found, real_gain(f1, at), came(f1, at)) for at, found in said.items()]


def real_gain(f1, answers):
    near = [each for each in f1 if answers / 2 <= each <= 2 * answers]
    return np.polyfit(np.log2(near), [f1[each] for each in near], 1)[0]


def came(f1, answers):
    ends = np.interp(np.log([answers, 2 * answers]), np.log(list(f1)), [*f1.values()], right=np.nan)
    return ends[1] - ends[0]


def curves(arguments):
    for name in arguments.sets:
        rng = np.random.default_rng(arguments.seed)
        if name in text_data.SETS:
            texts = text_data.read(arguments.folder, name)
            yield name, curve(texts, rng, texts.labels, "10%")
        else:
            yield name, curve(load(arguments.folder, name, rng), rng)


def print_promises(points):
    print("\n| gain | measurements | mean said | mean came | mean error | most said too much |")
    print("|---|---|---|---|---|---|")
    for title, trusted in [("withheld", False), ("shown", True)]:
        chosen = [p for p in points if p.said["trusted"] == trusted and np.isfinite(p.came)]
        said, real = np.array([(p.said["gain_per_doubling"], p.came) for p in chosen]).T
        figures = said.mean(), real.mean(), np.abs(said - real).mean(), (said - real).max()
        print(f"| {title} | {len(chosen)} | {' | '.join(f'{each:.3f}' for each in figures)} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS, help=f"also {', '.join(text_data.SETS)}")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--verbose", action="store_true", help="print every measurement")
    arguments, every = parser.parse_args(), []
    print("| set | answers | last changed | last real gain | levelled off at (real gain) |")
    print("|---|---|---|---|---|")
    for name, points in curves(arguments):
        level = ", ".join(
            f"{p.answers} ({p.real_gain:.3f})" for p in points if p.said["levelled_off"]
        )
        last = points[-1]
        end = f"{last.answers:,} | {last.said['changed']:.1%} | {last.real_gain:.3f}"
        print(f"| {name} | {end} | {level or 'never'} |", flush=True)
        if arguments.verbose:
            print(*points, sep="\n", flush=True)
        every += points
    print_promises(every)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
