"""Micro-F1 by the number of people's answers, when a faulty function answers first."""

import argparse
import time
from math import inf
from pathlib import Path

import numpy as np
import text_data
from sklearn.metrics import f1_score
from threadpoolctl import threadpool_limits

from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner
from askwise.service.core.reports.accuracy import accuracy
from askwise.service.core.state.answers import propose_answer
from askwise.service.core.state.entries import Check, Source
from askwise.service.core.state.routing import DOUBT, Route, route

HELD_OUT, POOL, LABELS = 1000, 320, 18
ASKED, ASKED_OF_PEOPLE_ALONE = 80, 24  # in each pool
CHECK = Check("function", share=0.1)
DOUBTS = (inf, 3.0, 1.5)
PEOPLE = (40, 80, 120)


def commonest_labels(data):
    kept = np.argsort(-data.Y.sum(axis=0), kind="stable")[:LABELS]
    return text_data.Texts([data.labels[at] for at in kept], data.X, data.Y[:, kept])


def faulty(Y, rng):
    """On every third label it misses half of the positives, and adds half as many false ones."""
    said = Y.copy()
    for column in range(0, Y.shape[1], 3):
        rate, luck = Y[:, column].mean(), rng.random(len(Y))
        said[:, column] = np.where(Y[:, column], luck > 0.5, luck < 0.25 * rate / (1 - rate))
    return said


def record(learner, rows, Y, annotator, checks=None):
    """As `teach` does, but the model is trained only once both sides have answered."""
    ledger = learner._ledger
    for row in rows:
        said = [name for name, applies in zip(learner.labels, Y[row], strict=True) if applies]
        source = Source(ledger.time, 0, ledger.offset)
        entry = propose_answer(ledger, str(row), said, annotator, source, checks=checks)
        ledger.fold(ledger.offset, ledger.time, entry)


def needs_people(ledger, id_, doubt):
    answer = ledger.examples.by_id[id_].consensus
    way = route(ledger.first_query(id_), answer, ledger.labels, CHECK.share, doubt)
    return way is not Route.TRUSTED


def run(data, seed, rounds, *, function=True, doubt=None):
    """After each pool: the queries, people's answers and micro-F1. No `doubt`, no checking."""
    rng = np.random.default_rng(seed)
    order, said = rng.permutation(len(data.X)), faulty(data.Y, rng)
    test, stream = order[:HELD_OUT], order[HELD_OUT:].tolist()
    learner = ActiveLearner(
        data.labels, (ASKED if function else ASKED_OF_PEOPLE_ALONE) / POOL, seed
    )
    ledger, people, curve = learner._ledger, 0, []
    for start in range(0, rounds * POOL, POOL):
        pool = stream[start : start + POOL]
        rows = learner.query([data.X[row] for row in pool], pool)
        if function:
            record(learner, rows, said, CHECK.annotator)
            rows = [row for row in (rows if doubt else ()) if needs_people(ledger, str(row), doubt)]
        record(learner, rows, data.Y, "person", CHECK if function else None)
        learner._stream.train()
        people += len(rows)
        predicted = learner.predict([data.X[row] for row in test])
        curve.append(
            (len(ledger.queries.first), people, f1_score(data.Y[test], predicted, average="micro"))
        )
    asked = list(map(int, ledger.queries.first))
    true = f1_score(data.Y[asked], said[asked], average="micro")
    return np.array(curve).T, true, accuracy(ledger).get(CHECK.annotator, {}).get("micro_f1")


def figure(values, form=".3f"):
    """The mean and its standard error, if every seed got that far."""
    if np.isnan(values).any():
        return "-"
    return f"{np.mean(values):{form}} ± {np.std(values, ddof=1) / len(values) ** 0.5:{form}}"


def report(data, seeds, rounds):
    def runs(**how):
        return [run(data, seed, rounds, **how) for seed in range(seeds)]

    def at(found, people, row=2):
        return [np.interp(people, each[1], each[row], np.nan, np.nan) for each, *_ in found]

    alone, function = runs(function=False), runs()
    after = {doubt: runs(doubt=doubt) for doubt in DOUBTS}
    heads = [f"after, doubt {doubt:g}" for doubt in DOUBTS]
    table = [["people's answers", "people alone", *heads, "queries", "function alone"]]
    for people in PEOPLE:
        queries = at(after[DOUBT], people, row=0)
        same = [np.interp(n, c[0], c[2]) for n, (c, *_) in zip(queries, function, strict=True)]
        scores = [figure(at(each, people)) for each in (alone, *after.values())]
        table.append([str(people), *scores, figure(queries, ".0f"), figure(same)])
    print(markdown_table(table))
    for name, found in zip(["function alone", *heads], [function, *after.values()], strict=True):
        queries, people, f1 = np.array([curve[:, -1] for curve, *_ in found]).T
        print(f"{name}: {queries.mean():.0f} queries, {people.mean():.0f} to people, {figure(f1)}")
    for _, true, shown in after[DOUBT]:
        print(f"the function's own micro-F1 is {true:.3f}; status gives {shown}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=text_data.FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=["reuters", "comments"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    for name in args.sets:
        print(f"\n{name}\n")
        report(commonest_labels(text_data.read(args.folder, name)), args.seeds, args.rounds)
    print(f"\n{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
