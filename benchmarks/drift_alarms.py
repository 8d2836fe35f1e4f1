"""When the drift detector rings: on steady streams, after a change, and for a faulty oracle."""

import argparse
from collections import deque
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from efficiency_data import PAPER_SETS, POOLS, SCARCE_SETS, read, split
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import take
from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.drift import (
    CHECK_EVERY,
    DriftWatch,
    Miss,
)
from askwise.service.core.state.label_drift import block_sums, lasting_falls

LONG = {"scarce": True, "budget": 0.1}
STEADY = {
    "as for label efficiency": [{}, {"scarce": True}],
    "long streams at a 10% budget": [LONG],
    "only the commonest label, or three": [{"scarce": True, "commonest": n} for n in (1, 3)],
    "strategies random, score-dev and lc": [
        {"scarce": True, "strategy": name} for name in ("random", "score-dev", "lc")
    ],
    "every row, in four pools that go from hard to easy": [{"budget": "100%", "pools": 4}],
}
WRONG_ANSWERS = (25, 50, 100)


class Run(NamedTuple):
    answers: int
    errors: list[float]
    alarms: int
    label_alarms: int = 0
    evidence: tuple = ()  # for each error, the probabilities and the answer


def run(folder, name, seed, scarce=False, commonest=None, wrong=0, pools=POOLS, **settings):
    """From the stream's middle on, `wrong` answers have their label columns rotated by one."""
    _, stream, budget = split(read(folder, name), seed, scarce)
    Y = stream.Y[:, np.sort(np.argsort(-stream.Y.sum(axis=0))[:commonest])]
    labels = [f"label {number}" for number in range(Y.shape[1])]
    learner, answers = ActiveLearner(labels, seed=seed, **{"budget": budget, **settings}), 0
    for number, pool in enumerate(np.array_split(np.arange(len(Y)), pools)):
        asked = learner.query(take(stream.X, pool), ids=pool.tolist())
        given = Y[asked]
        if number >= pools // 2:
            spoiled = min(wrong, len(asked))
            given[:spoiled] = np.roll(given[:spoiled], 1, axis=1)
            wrong -= spoiled
        learner.teach(asked, given)
        answers += len(asked)
    ledger = learner._ledger
    misses = ledger.forgetting.misses(range(answers), ledger.first_query)
    misses = [miss for miss in misses if miss.model_version]
    evidence = tuple(evidence_of(ledger, miss.row) for miss in misses)
    alarms = len(ledger.drifts), len(ledger.forgetting.label_changes)
    return Run(answers, [miss.error for miss in misses], *alarms, evidence)


def evidence_of(ledger, row):
    instance, answer = ledger.examples.lesson(row)
    shown, numbers = ledger.first_query(instance.id).probabilities, ledger.labels.current.by_name
    return {numbers[name]: p for name, p in shown.items()}, answer


def drawn_label_alarms(evidence, count, rng):
    """Independent draws of these answers, straight into the test for one label."""
    if not evidence:
        return 0
    columns = {label: label for label in evidence[0][1].judged}
    blocks, alarms = deque(maxlen=1024 // CHECK_EVERY), 0
    for picks in rng.integers(len(evidence), size=(count // CHECK_EVERY, CHECK_EVERY)).tolist():
        blocks.append(block_sums([evidence[pick] for pick in picks], columns))
        if falls := lasting_falls(blocks):
            alarms += len(falls)
            blocks.clear()
    return alarms


def drawn(errors, count, rng, evidence=()):
    """Independent draws of these errors, straight into the detector."""
    watch, errors = DriftWatch(), rng.choice(errors, count).tolist()
    watch.configure(1, StreamConfig(), frozenset())
    for row, error in enumerate(errors):
        miss = Miss(row, time=0, revision=1, model_version=row + 1, error=error)
        if watch.take(miss) and (change := watch.rise(miss, lambda: [0.0] * len(watch.rows))):
            watch.record(change)
    return Run(
        count, errors, len(watch.changes), drawn_label_alarms(evidence, count, rng.spawn(1)[0])
    )


def steady_table(groups):
    table = [["streams with no change", "runs", "errors watched", "alarms", "for one label"]]
    for title, runs in groups.items():
        watched = sum(len(each.errors) for each in runs)
        alarms = sum(each.alarms for each in runs)
        single = sum(each.label_alarms for each in runs)
        table.append([title, str(len(runs)), f"{watched:,}", str(alarms), str(single)])
    return markdown_table(table)


def alarm_table(title, groups):
    table = [[title, "answers", "alarms in each run", "for one label"]]
    for name, runs in groups.items():
        fewest, most = (pick(each.answers for each in runs) for pick in (min, max))
        answers = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
        whole = ", ".join(str(each.alarms) for each in runs)
        table.append([name, answers, whole, ", ".join(str(each.label_alarms) for each in runs)])
    return markdown_table(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as for efficiency.py")
    parser.add_argument("--sets", nargs="+", default=PAPER_SETS)
    parser.add_argument("--long-sets", nargs="+", default=SCARCE_SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[200, 201])
    parser.add_argument("--draws", type=int, default=200_000, help="errors in each drawn run")
    args = parser.parse_args()

    def runs(names, **case):
        return [run(args.folder, name, seed, **case) for name, seed in product(names, args.seeds)]

    steady = {title: [] for title in STEADY}
    for title, cases in STEADY.items():
        for case in cases:
            steady[title] += runs(args.long_sets if case.get("scarce") else args.sets, **case)
    rng = np.random.default_rng(args.seeds)
    steady["errors drawn from those at 10%"] = [
        drawn(each.errors, args.draws, rng, each.evidence)
        for each in steady["long streams at a 10% budget"]
    ]
    steady["errors drawn from a coin"] = [drawn([0, 1], args.draws, rng) for _ in args.seeds]
    print(steady_table(steady), end="\n\n", flush=True)

    rotated = {name: runs([name], wrong=2**31) for name in args.sets}
    print(alarm_table("labels rotated halfway", rotated), end="\n\n", flush=True)
    faulty = {str(count): runs(args.long_sets, wrong=count, **LONG) for count in WRONG_ANSWERS}
    print(alarm_table("wrong answers in a row", faulty))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
