"""How well each label's estimated F1 agrees with its F1 on held-out rows.

    python benchmarks/label_estimates.py FOLDER

The streams are those of text.py. Only labels with ten held-out positives are compared. "Queries"
is what `status` falls back on where no worker has recorded an estimate.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr
from text_data import FOLDER_HELP, SETS, read
from threadpoolctl import threadpool_limits

from askwise.evaluation.protocols import paced_budget, stream_rounds
from askwise.service import ActiveLearner
from askwise.service.core.reports.label_estimates import label_estimates

AT_ONCE, LARGEST_POOL, HELD_OUT = 15, 150, 1000
SCORED_AT = (30, 120, 300)
FEWEST_POSITIVES, GOAL = 10, 0.6


def agreement(report, labels, real, compared):
    """The rank correlation, the mean absolute error and the mean error."""
    f1 = {row["label"]: row["f1"] or 0.0 for row in report["labels"]}
    said, real = np.array([f1[label] for label in labels])[compared], real[compared]
    correlation = spearmanr(said, real).statistic if np.ptp(said) and np.ptp(real) else 0.0
    return correlation, np.abs(said - real).mean(), (said - real).mean()


def run(texts, seed):
    """At each of SCORED_AT, the agreement of the estimate and that of its fallback."""
    held, rounds = min(HELD_OUT, len(texts.X) // 3), SCORED_AT[-1] // AT_ONCE
    pool, truth = min(LARGEST_POOL, (len(texts.X) - held) // rounds), texts.Y[:held]
    stream = np.random.default_rng(seed).permutation(range(held, len(texts.X)))[: pool * rounds]
    learner = ActiveLearner(texts.labels, paced_budget([str(SCORED_AT[-1])], len(stream)), seed)
    compared = truth.sum(axis=0) >= FEWEST_POSITIVES
    for answers in stream_rounds(learner, texts.X, texts.Y, stream, pool, delay=0):
        if answers in SCORED_AT:
            said = learner.predict(texts.X[:held])
            real = 2 * (said * truth).sum(axis=0) / np.maximum((said + truth).sum(axis=0), 1)
            reports = learner.label_estimates(), label_estimates(learner._ledger)
            yield [agreement(report, texts.labels, real, compared) for report in reports]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--seeds", type=int, default=5)
    arguments, every = parser.parse_args(), []
    print(
        f"| set | {' | '.join(f'{n} answers' for n in SCORED_AT)} | range of the seeds | queries |"
    )
    print("|---" * (len(SCORED_AT) + 3) + "|")
    for name in SETS:
        texts = read(arguments.folder, name)
        runs = np.array([list(run(texts, seed)) for seed in range(arguments.seeds)])
        every.append(runs)
        means, last = runs[..., 0].mean(axis=0), runs[:, -1, 0, 0]
        cells = [*(f"{each:.2f}" for each in means[:, 0]), f"{last.min():.2f} to {last.max():.2f}"]
        print(f"| {name} | {' | '.join(cells)} | {means[-1, 1]:.2f} |", flush=True)
    means = np.mean(every, axis=(0, 1))
    print("\n| answers | basis | rank correlation | mean absolute error | mean error |")
    print("|---" * 5 + "|")
    for answers, both in zip(SCORED_AT, means, strict=True):
        for basis, (rank, error, bias) in zip(("leave-one-out", "queries"), both, strict=True):
            print(f"| {answers} | {basis} | {rank:.2f} | {error:.2f} | {bias:+.2f} |")
    if means[-1, 0, 0] < GOAL:
        raise SystemExit(f"the rank correlation is below {GOAL}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
