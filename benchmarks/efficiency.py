"""How much askwise learns from a budget, beside its own model with random queries and two peers."""

import argparse
import json
from pathlib import Path

import numpy as np
from efficiency_data import LONG_ANSWERS, PAPER_SETS, POOLS, SCARCE_SETS, read, split
from efficiency_peers import CONTENDERS, LONG_CONTENDERS
from threadpoolctl import threadpool_limits

from askwise.evaluation.curves import Curve
from askwise.evaluation.measures import macro_f1, micro_f1
from askwise.evaluation.plots import Panel, curve_grid, picture, save
from askwise.evaluation.protocols import stream_rounds
from askwise.evaluation.report import markdown_table

OURS, FOR_MACRO, OWN_RANDOM = list(CONTENDERS)[:3]
SETTLED = 800  # answers, from which the model keeps a cheaper schedule
PLOTTED = ("medical", "ohsumed", "scene", "bibtex", "goemotions", "tmc2007")


def run(rows, contender, seed, scarce, delay, long=False):
    test, stream, budget = split(rows, seed, scarce, long)
    size, labels = len(stream.Y), [f"label {number}" for number in range(rows.Y.shape[1])]
    learner = (CONTENDERS | LONG_CONTENDERS)[contender](stream, labels, budget, seed)
    pool = -(-size // POOLS)
    occurring, curve = test.Y.any(axis=0), []
    for answers in stream_rounds(learner, stream.X, stream.Y, np.arange(size), pool, delay * pool):
        predicted = learner.predict(test.X)
        macro = macro_f1(test.Y[:, occurring], predicted[:, occurring])
        curve.append((answers, micro_f1(test.Y, predicted), macro))
    errors = calibration_errors(learner.predict_proba(test.X), test.Y) if contender == OURS else []
    return {"curve": curve, "calibration": errors}


def calibration_errors(probabilities, truth):
    """The expected calibration error in ten bins: of all probabilities, and of those over 0.1."""
    bins = np.minimum(probabilities * 10, 9).astype(int).ravel()
    gaps = np.abs(np.bincount(bins, (probabilities - truth).ravel(), 10))
    return [gaps.sum() / len(bins), gaps[1:].sum() / max(np.count_nonzero(bins), 1)]


def saving(ours, theirs):
    """How many times fewer answers we need to reach, and keep, the lower of the last micro-F1s."""
    level = min(ours[-1, 1], theirs[-1, 1])

    def needed(curve):
        floor = np.minimum.accumulate(curve[::-1, 1])[::-1]
        step = np.searchsorted(floor, level)
        around = slice(max(step - 1, 0), step + 1)
        return np.interp(level, floor[around], curve[around, 0])

    ahead = ours[-1, 1] >= theirs[-1, 1]
    ratio = theirs[-1, 0] / needed(ours) if ahead else needed(theirs) / ours[-1, 0]
    return np.clip(ratio, 0.1, 10)


def report(results, fewest_answers=0):
    means = {
        name: {who: np.mean([run["curve"] for run in runs], axis=0) for who, runs in row.items()}
        for name, row in results.items()
    }
    for row in means.values():
        late = row[OURS][:, 0] >= min(fewest_answers, row[OURS][-1, 0])
        row |= {who: curve[late] for who, curve in row.items()}
    contenders = list(next(iter(results.values())))
    table = [["set", *contenders, "calibration error"]]
    for name, row in means.items():
        errors = np.mean([run["calibration"] for run in results[name][OURS]], axis=0)
        cells = ["{1:.3f} / {2:.3f}".format(*curve.mean(axis=0)) for curve in row.values()]
        table.append([name, *cells, "{:.3f} / {:.3f}".format(*errors)])
    summary = [["against", "micro-F1 gain", "macro-F1 gain", "sets won", "label saving"]]
    for who in contenders[1:]:
        gains = np.array([(row[OURS] - row[who]).mean(axis=0) for row in means.values()])
        saved = np.exp(np.mean([np.log(saving(row[OURS], row[who])) for row in means.values()]))
        wins = f"{(gains[:, 1] > 0).sum()} of {len(gains)}"
        summary.append([who, *(f"{g:+.3f}" for g in gains.mean(axis=0)[1:]), wins, f"{saved:.2f}"])
    print(markdown_table(table), markdown_table(summary), sep="\n\n")


def plot(results, path):
    panels = []
    for name in [name for name in PLOTTED if name in results][:4] or list(results)[:4]:
        curves = {
            who: Curve.of(who, [[point[:2] for point in run["curve"]] for run in runs])
            for who, runs in results[name].items()
            if who != FOR_MACRO
        }
        baseline = curves.pop(OWN_RANDOM)
        panels.append(Panel(name, list(curves.values()), [baseline]))
    save(
        curve_grid(panels, "Micro-F1 on held-out rows", "answers learned"),
        picture(path, force=True),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds NAME.arff.gz and goemotions_train.tsv.gz")
    parser.add_argument("--sets", nargs="+")
    protocol = parser.add_mutually_exclusive_group()
    protocol.add_argument(
        "--long", action="store_true", help=f"{LONG_ANSWERS:,} answers, judged from {SETTLED} on"
    )
    protocol.add_argument("--scarce", action="store_true", help="long streams at a 2%% budget")
    parser.add_argument("--delay", type=int, default=0, help="pools between query and answer")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100, 101, 102])
    parser.add_argument(
        "--out", type=Path, default=Path("results"), help="also keeps finished runs"
    )
    args = parser.parse_args()
    title = "efficiency" + "-scarce" * args.scarce + "-long" * args.long
    title += f"-delay{args.delay}" * bool(args.delay)
    contenders = LONG_CONTENDERS if args.long else CONTENDERS
    (args.out / title).mkdir(parents=True, exist_ok=True)

    def kept(name, who, seed):
        path = args.out / title / f"{name} {who} {seed}.json"
        if not path.exists():
            rows = read(args.folder, name)
            path.write_text(json.dumps(run(rows, who, seed, args.scarce, args.delay, args.long)))
        return json.loads(path.read_text())

    results = {
        name: {who: [kept(name, who, seed) for seed in args.seeds] for who in contenders}
        for name in args.sets or (SCARCE_SETS if args.scarce or args.long else PAPER_SETS)
    }
    report(results, SETTLED if args.long else 0)
    plot(results, args.out / f"{title}.png")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
