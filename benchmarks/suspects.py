"""How soon an annotator who answers badly is pointed at, and how often an honest one is."""

import argparse
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
from efficiency_data import read, split
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import take
from askwise.evaluation.report import markdown_table
from askwise.service import ActiveLearner
from askwise.service.core.reports.annotations import Fit, misfits_of, suspects_among
from askwise.service.core.state.votes import Judgement

SETS = (
    *("emotions", "scene", "yeast", "medical", "enron", "slashdot", "tmc2007", "goemotions"),
    *("ohsumed", "llog"),
)
ANSWERS, AT_ONCE, WITHIN, CHECK_EVERY = 300, 10, 50, 5
TEAMS = {
    "alone": lambda place: "a",
    "one of three": lambda place: "abc"[place % 3],
    "in shifts of 40": lambda place: "ab"[place // 40 % 2],
}
FAULTS = {
    "a coin flip for each label": lambda Y, rng: rng.random(Y.shape) < 0.5,
    "no label": lambda Y, rng: np.zeros(Y.shape),
    "another row's labels": lambda Y, rng: rng.permutation(Y),
}


def record(folder, name, seed, flips_from=ANSWERS, commonest=None):
    """A real run: each query's probabilities, and the answers that the model was taught."""
    _, stream, _ = split(read(folder, name), seed, scarce=False)
    Y = stream.Y[:, np.argsort(-stream.Y.sum(axis=0))[:commonest]]
    rows, rng, given = min(len(Y), 5 * ANSWERS), np.random.default_rng(seed), []
    learner = ActiveLearner([str(label) for label in range(Y.shape[1])], ANSWERS / rows, seed)
    for pool in np.array_split(np.arange(rows), ANSWERS // AT_ONCE):
        asked = learner.query(take(stream.X, pool), ids=pool.tolist())
        flipped = len(given) + np.arange(len(asked))[:, None] >= flips_from
        answers = np.where(flipped, rng.random(Y[asked].shape) < 0.5, Y[asked])
        learner.teach(asked, answers)
        given.extend(answers)
    queries = [query.asked for query in learner._ledger.queries.first.values()]
    shown = [{int(name): p for name, p in each.probabilities.items()} for each in queries]
    return shown, np.array(given), sum(not each.model_version for each in queries)


def alarms(run, team, start=0):
    """The suspects at each check from answer `start` on. An answer's time is its place."""
    shown, Y, blind = run
    every = frozenset(range(Y.shape[1]))
    answers = [Judgement(frozenset(np.flatnonzero(row).tolist()), every) for row in Y]
    fits = [Fit(at, team(at), misfits_of(shown[at], answers[at])) for at in range(len(Y))]
    for end in range(start + CHECK_EVERY, len(Y) + 1, CHECK_EVERY):
        yield end, suspects_among(fits[blind:end])


def caught(run, team, start):
    """How many bad answers "a" gave until the alarm, and how many of its own `since` is off."""
    for end, found in alarms(run, team, start):
        if (bad := sum(team(at) == "a" for at in range(start, end))) > WITHIN:
            break
        for suspect in found:
            if suspect.annotator == "a":
                return bad, abs(suspect.answers - bad)
    return None


def spoiled(run, team, start, fault, rng):
    shown, Y, blind = run
    bad = np.array([at >= start and team(at) == "a" for at in range(len(Y))])
    return shown, np.where(bad[:, None], fault(Y, rng), Y), blind


def detection_table(results):
    table = [["bad answers", "annotator", f"caught within {WITHIN}", "median", "most", "off by"]]
    for case, runs in results.items():
        hits = np.array([run for run in runs if run] or [[np.nan] * 2])
        figures = np.median(hits[:, 0]), hits[:, 0].max(), np.median(hits[:, 1])
        table.append(
            [*case, f"{sum(map(bool, runs))} of {len(runs)}", *map("{:g}".format, figures)]
        )
    return markdown_table(table)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="as for efficiency.py")
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    args = parser.parse_args()
    rng, false, results = np.random.default_rng(0), defaultdict(list), defaultdict(list)
    for name, seed in product(args.sets, args.seeds):
        run = record(args.folder, name, seed)
        for title, team in TEAMS.items():
            false[title].append(any(found for _, found in alarms(run, team)))
            for fault, start in product(FAULTS, (60, 150)):
                bad = spoiled(run, team, start, FAULTS[fault], rng)
                results[fault, title].append(caught(bad, team, start))
        if seed == args.seeds[0]:
            for labels in (None, 3):
                live = record(args.folder, name, seed, flips_from=150, commonest=labels)
                case = f"coin flips that are learned, {labels or 'all'} labels", "alone"
                results[case].append(caught(live, TEAMS["alone"], 150))
    print(detection_table(dict(sorted(results.items()))), end="\n\n")
    rows = [[title, f"{sum(runs)} of {len(runs)}"] for title, runs in false.items()]
    print(markdown_table([["honest annotator", "runs with an alarm"], *rows]))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
