"""A label that is added halfway, and `askwise review` on corrupted answers."""

import argparse
from pathlib import Path

import numpy as np
from efficiency_data import read
from threadpoolctl import threadpool_limits

from askwise.evaluation.measures import micro_f1
from askwise.evaluation.protocols import stream_rounds
from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner
from askwise.service.core.state.entries import Configured
from askwise.service.operations.review import most_doubted

# A set, the rows of each half of its stream, and the budget.
STREAMS = [
    ("scene", 700, 0.15),
    ("ohsumed", 4000, 0.05),
    ("tmc2007", 4000, 0.05),
    ("goemotions", 4000, 0.05),
    ("tmc2007", 8000, 0.12),
]
TESTED, REVIEWED, TOP = 1000, 1000, 50


def feed(learner, data, columns, rows):
    for _ in stream_rounds(learner, data.X, data.Y[:, columns], rows, len(rows) // 10, 0):
        pass


def late_label(data, half, budget, seed):
    """Its F1 in a stream that began without it, and in one that began when it was added."""
    rng = np.random.default_rng(seed)
    first, second, test, _ = np.split(
        rng.permutation(len(data.Y)), [half, 2 * half, 2 * half + TESTED]
    )
    late = rng.choice(np.flatnonzero(data.Y.mean(axis=0) > 0.03))
    columns = [*np.delete(np.arange(data.Y.shape[1]), late), late]
    labels, test = [f"label {column}" for column in columns], data.take(test)
    grown, fresh = ActiveLearner(labels[:-1], budget, seed), ActiveLearner(labels, budget, seed)
    feed(grown, data, columns[:-1], first)
    ledger = grown._ledger  # as `askwise configure --add-label` would
    config = ledger.config.model_copy(update={"labels": tuple(labels)})
    ledger.fold(ledger.offset, ledger.time, Configured(2, config))
    grown._stream.train()
    for learner in (grown, fresh):
        feed(learner, data, columns, second)
    return [micro_f1(test.Y[:, [late]], each.predict(test.X)[:, -1:]) for each in (grown, fresh)]


def corrupt_among_doubted(data, seed):
    """A tenth of the answers get the labels of another row."""
    rng = np.random.default_rng(seed)
    rows = data.take(rng.permutation(len(data.Y))[:REVIEWED])
    Y, corrupt = rows.Y.copy(), rng.choice(REVIEWED, REVIEWED // 10, replace=False)
    for row in corrupt:
        Y[row] = rng.choice(rows.Y[(rows.Y[row] != rows.Y).any(axis=1)])
    learner = ActiveLearner([f"label {column}" for column in range(Y.shape[1])])
    learner.teach(range(REVIEWED), Y, X=rows.X)
    doubts = most_doubted(learner._ledger, learner._trained.pipeline, TOP)
    return sum(int(doubt.instance.id) in corrupt for doubt in doubts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.arff.gz and goemotions_train.tsv.gz")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 106))
    parser.add_argument(
        "--parts", nargs="+", choices=["late", "review"], default=["late", "review"]
    )
    args = parser.parse_args()
    if "late" in args.parts:
        table = [["set", "answers a half", "added halfway", "started then", "worst difference"]]
        for name, half, budget in STREAMS:
            data = read(args.folder, name)
            f1 = np.array([late_label(data, half, budget, seed) for seed in args.seeds])
            cells = [*f1.mean(axis=0), (f1[:, 0] - f1[:, 1]).min()]
            table.append([name, f"{half * budget:.0f}", *(f"{cell:.3f}" for cell in cells)])
        print(markdown_table(table), end="\n\n")
    if "review" in args.parts:
        table = [["set", f"corrupt among the top {TOP}"]]
        for name in ("scene", "yeast", "tmc2007", "bibtex", "goemotions"):
            data = read(args.folder, name)
            found = [corrupt_among_doubted(data, seed) for seed in args.seeds[:3]]
            table.append([name, f"{np.mean(found):.0f}"])
        print(markdown_table(table))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
