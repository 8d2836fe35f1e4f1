"""A model takes over from the oracle: what share is still asked, and is the agreement kept?"""

import argparse
import gzip
import json
from pathlib import Path

import numpy as np
from measuring import heading, row
from threadpoolctl import threadpool_limits

from askwise.service import ActiveLearner

POOL = 100


def read(path, swap):
    """In the file's order. With `swap`, the two commonest labels trade meanings halfway."""
    with gzip.open(path) as file:
        rows = list(map(json.loads, file))
    labels = sorted({name for each in rows for name in each["labels"]})
    Y = np.array([[name in each["labels"] for name in labels] for each in rows], dtype=int)
    if swap:
        commonest, later = np.argsort(-Y.sum(axis=0))[:2], Y[len(Y) // 2 :]
        later[:, commonest] = later[:, commonest[::-1]]
    return labels, [each["text"] for each in rows], Y


def run(labels, texts, Y, agreement, seed):
    """The share asked, the true agreement, and whether the reported interval holds it."""
    learner, wrong = ActiveLearner(labels, seed=seed, agreement=agreement), 0
    for start in range(0, len(Y), POOL):
        pool = slice(start, start + POOL)
        asked = np.array(learner.query(texts[pool]), dtype=int)
        differs = (learner.predict(texts[pool]) != Y[pool]).any(axis=1)
        wrong += np.delete(differs, asked - start).sum()
        if len(asked):
            learner.teach(asked, Y[asked])
    report, true = learner.agreement(), 1 - wrong / len(Y)
    found = report["agreement"]
    return report["share_asked"], true, found["low"] <= true <= found["high"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    lines = 'gzipped lines such as {"text": "...", "labels": ["..."]}'
    parser.add_argument("files", type=Path, nargs="+", help=lines)
    parser.add_argument("--agreement", type=float, default=0.9)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(20))
    parser.add_argument("--swap", action="store_true")
    args = parser.parse_args()
    heading("stream", "runs", "asked", "agreement", "worst run", "kept in", "interval held in")
    for path in args.files:
        stream = read(path, args.swap)
        runs = [run(*stream, args.agreement, seed) for seed in args.seeds]
        asked, true, held = np.array(runs).T
        shares = (f"{share:.1%}" for share in (asked.mean(), true.mean(), true.min()))
        row(path.name, len(runs), *shares, np.sum(true >= args.agreement), int(held.sum()))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
