"""Whether the report on a labelled file is true, and how many answers a target takes."""

import argparse
from pathlib import Path

import numpy as np
from measuring import heading, row, run
from text_data import FOLDER_HELP, SETS, read
from threadpoolctl import threadpool_limits

from askwise.models.base import Model, Prediction
from askwise.models.features import VECTOR
from askwise.service import ActiveLearner

ROWS, COMMON = 5000, 25


def truth_of(said, Y, labels):
    hits = said * Y
    recalls = hits.sum(axis=0) / Y.sum(axis=0).clip(1)
    return {
        "f1": 2 * hits.sum() / max(said.sum() + Y.sum(), 1),
        "rows": (said == Y).all(axis=1).mean(),
        **{f"recall:{name}": recall for name, recall in zip(labels, recalls, strict=True)},
    }


def a_run(learner, X, Y, until=None, answers=None):
    """`answers` are what the oracle says, where that is not the truth."""
    result = learner.label(X, lambda rows: (Y if answers is None else answers)[rows], until)
    report, truth = result.report, truth_of(result.labels, Y, learner.labels)
    counts = zip(report["labels"].values(), Y.sum(axis=0), strict=True)
    measure, _, level = (until or "f1>=0").partition(">=")

    def holds(figure, value):
        return figure["low"] - 1e-6 <= value <= figure["high"] + 1e-6

    return {
        "answers": report["answers"],
        "reached": truth[measure],
        "half width": (report["micro_f1"]["high"] - report["micro_f1"]["low"]) / 2,
        "micro-F1 held": holds(report["micro_f1"], truth["f1"]),
        "rows held": holds(report["rows_right"], truth["rows"]),
        "counts held": np.mean([holds(each["count"], n) for each, n in counts if n >= COMMON] or 1),
        "called met": bool(report["met"]),
        "falsely": bool(report["met"]) and truth[measure] < float(level),
    }


def in_random_order(labels, X, Y, until, seed):
    """Stopped by hindsight, at the first of steps of 5% at which the truth meets the target."""
    measure, level = until.split(">=")
    learner, order = (
        ActiveLearner(labels, seed=seed),
        np.random.default_rng(seed).permutation(len(Y)),
    )
    count = 0
    while True:
        rows = order[count : count + max(50, count // 20)]
        learner.teach(rows.tolist(), Y[rows], [X[at] for at in rows])
        said, count = learner.predict(X), count + len(rows)
        said[order[:count]] = Y[order[:count]]
        if truth_of(said, Y, labels)[measure] >= float(level):
            return count


class Told(Model):
    """It learns nothing: a row's features are its probabilities."""

    def learn(self, lessons):
        return self

    def predict(self, features):
        return Prediction(features.blocks[VECTOR], features.blocks[VECTOR] > 0.5)


def hard_cases(rng):
    """By name: the probabilities, the truth, the oracle's answers, the target and the budget."""

    def drawn(rows, sharpness=4.0, offset=-3.0):
        P = 1 / (1 + np.exp(-rng.normal(offset, sharpness, (rows, 3))))
        return P, 1.0 * (rng.random(P.shape) < P)

    P, Y = drawn(1000)
    yield "a useless model", (rng.permutation(P), Y, Y, "f1>=0.8", 1000)
    hard = ((P > 0.5) != Y).any(axis=1) & (rng.random(len(Y)) < 0.3)
    yield "hard rows are skipped", (P, Y, np.where(hard[:, None], np.nan, Y), "f1>=0.9", 1000)
    P, Y = drawn(40, 2.0, -1.0)
    yield "40 rows", (P, Y, Y, "f1>=0.9", 40)
    P, Y = drawn(2000, 5.0, -8.0)
    Y[rng.choice(2000, 30, replace=False), 0] = 1
    yield "positives that the model cannot see", (P, Y, Y, "recall:a>=0.9", 2000)
    said = rng.random((30_000, 3)) < 0.3
    Y = 1.0 * (said != (rng.random(said.shape) < 0.068))
    yield "a sure model, just short", (0.01 + 0.98 * said, Y, Y, "f1>=0.9", 800)


def table(runs, columns):
    heading("", "runs", *columns)
    for name, each in runs.items():
        means = (np.mean([one[column] for one in each]) for column in columns)
        row(name, len(each), *(f"{mean:,.0f}" if mean > 1 else f"{mean:.3f}" for mean in means))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help=f"{FOLDER_HELP}; or else hard cases")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--until", help="a target; without one, 300 answers are given")
    parser.add_argument("--random", action="store_true", help="compare with a random order")
    parser.add_argument("--runs", type=int, default=4)
    options = parser.parse_args()
    held, seeds, runs = ["micro-F1 held", "rows held", "counts held"], range(options.runs), {}
    for seed in () if options.folder else seeds:
        for name, (P, Y, answers, until, budget) in hard_cases(np.random.default_rng(seed)):
            learner = ActiveLearner([*"abc"], budget, seed, model=Told(), strategy="random")
            runs.setdefault(name, []).append(a_run(learner, P, Y, until, answers))
    for name in options.sets if options.folder else ():
        texts, until = read(options.folder, name), options.until
        X, Y = texts.X[:ROWS], texts.Y[:ROWS]
        for seed in seeds:
            found = a_run(ActiveLearner(texts.labels, len(X) if until else 300, seed), X, Y, until)
            if options.random:
                found["random order"] = in_random_order(texts.labels, X, Y, until, seed)
            runs.setdefault(name, []).append(found)
    if options.folder and not options.until:
        table(runs, ["reached", "half width", *held])
    else:
        compared = ["random order"] * options.random
        table(runs, ["answers", *compared, "reached", "called met", "falsely", *held])


if __name__ == "__main__":
    with threadpool_limits(1):
        run(main)
