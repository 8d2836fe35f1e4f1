"""What answers teach when the deciding passage lies anywhere in a long document."""

import argparse
from pathlib import Path

import numpy as np
from measuring import heading, row, run
from text import with_error
from text_data import FOLDER_HELP, SETS, Texts, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.measures import micro_f1
from askwise.evaluation.protocols import paced_budget, stream_rounds
from askwise.service import ActiveLearner

FILLING, LONGEST_FOREIGN = 2000, 700  # characters
HELD_OUT, STREAM, POOL = 400, 600, 60
LABELS = slice(2, 10)  # by frequency; the two commonest would leave too few texts to fill with
LONG_SHARES = (0, 0.25, 1)  # of the stream that is taught from


def deciding(texts, rng):
    """Texts with one of the chosen labels and a third as many with none; and the other texts."""
    chosen = np.argsort(-texts.Y.sum(axis=0), kind="stable")[LABELS]
    X = np.array([text if text.endswith(tuple(".?!")) else f"{text}." for text in texts.X], object)
    Y = texts.Y[:, chosen]
    having = np.flatnonzero(Y.any(axis=1))
    without, others = np.split(rng.permutation(np.flatnonzero(~Y.any(axis=1))), [len(having) // 3])
    rows = rng.permutation([*having, *without])[: HELD_OUT + STREAM]
    return Texts([texts.labels[label] for label in chosen], list(X[rows]), Y[rows]), list(X[others])


def buried(text, filling, rng):
    parts = []
    while sum(map(len, parts)) < FILLING:
        parts.append(filling[rng.integers(len(filling))])
    parts.insert(rng.integers(len(parts) + 1), text)
    return " ".join(parts)


def scores(texts, foreign, answers, seed):
    """For each share of long documents in the stream, micro-F1 on long ones that are held out."""
    rng = np.random.default_rng(seed)
    short, own = deciding(texts, rng)
    filling, stream = foreign or own, np.arange(HELD_OUT, len(short.X))
    # Held-out documents share no filling with the others.
    long = [buried(text, filling[row < HELD_OUT :: 2], rng) for row, text in enumerate(short.X)]
    for share in LONG_SHARES:
        X = [pair[rng.random() < share] for pair in zip(short.X, long, strict=True)]
        learner = ActiveLearner(short.labels, paced_budget([str(answers)], len(stream)), seed)
        for _ in stream_rounds(learner, X, short.Y, stream, POOL, delay=0):
            pass
        yield micro_f1(short.Y[:HELD_OUT], learner.predict(long[:HELD_OUT]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--foreign", nargs=2, default=["reuters", "comments"], help="to fill from")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101])
    parser.add_argument("--answers", type=int, default=200)
    options = parser.parse_args()
    data = {name: read(options.folder, name) for name in {*options.sets, *options.foreign}}

    def run_of(name, is_foreign, seed):
        other = next(data[each].X for each in options.foreign if each != name) if is_foreign else []
        foreign = [text for text in other if len(text) < LONGEST_FOREIGN]
        return list(scores(data[name], foreign, options.answers, seed))

    heading("filling", "long among the taught", *options.sets, "mean")
    for is_foreign, title in (True, "another set"), (False, "the same set"):
        runs = np.array([[run_of(n, is_foreign, s) for n in options.sets] for s in options.seeds])
        for share, found in zip(LONG_SHARES, np.moveaxis(runs, 2, 0), strict=True):
            row(title, f"{share:.0%}", *(with_error(np.mean, each) for each in (*found.T, found)))


if __name__ == "__main__":
    with threadpool_limits(1):
        run(main)
