"""CPU time of fitting CBM and of scoring by approximate entropy, each beside a peer."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from threadpoolctl import threadpool_limits

from askwise.models import Features, Lessons
from askwise.models.cbm import CBM
from askwise.models.mixture import sampled_mode
from askwise.service.errors import InputError
from askwise.service.files.dataset import load_dataset
from askwise.strategies import Context
from askwise.strategies.set_uncertainty import ApproximateEntropy

LABELLED, POOL, REPEATS = 290, 1000, 3


def seconds(work):
    times = []
    for _ in range(REPEATS):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return np.median(times)


def compare(task, work, peer_name, peer):
    ours, theirs = seconds(work), seconds(peer)
    print(f"| {task} | {ours:.2f} | {peer_name} | {theirs:.2f} | {ours / theirs:.1f} |")


def fitting(data):
    rows = np.random.default_rng(0).permutation(1211)[:LABELLED]
    X, Y = data.X[rows], data.Y[rows]
    compare(
        f"`cbm` (K = 30) fits {LABELLED} rows of scene",
        lambda: CBM().learn(Lessons.of(Features.of(X), Y)),
        "scikit-learn's logistic regression, one a label",
        lambda: OneVsRestClassifier(LogisticRegression(C=10, max_iter=1000)).fit(X, Y),
    )


def scoring(data):
    rng, features = np.random.default_rng(0), Features.of(data.X)
    taught, offered = np.split(rng.permutation(len(data))[: LABELLED + POOL], [LABELLED])
    lessons, pool = Lessons.of(features.take(taught), data.Y[taught]), features.take(offered)
    model, context = CBM().learn(lessons), Context(lessons, lambda _: Features(0, {}), rng)
    compare(
        f"`ae` scores {POOL:,} rows with bibtex's {data.Y.shape[1]} labels",
        lambda: ApproximateEntropy().select(model, pool, 20, context),
        "drawing and counting 256 sets a row",
        lambda: sampled_mode(model.mixture(pool), 256, seed=0),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scene.arff.gz and bibtex.arff.gz")
    folder = parser.parse_args().folder
    scene, bibtex = (load_dataset(folder / f"{name}.arff.gz") for name in ("scene", "bibtex"))
    print("| task | CPU seconds | peer | its seconds | ratio |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        fitting(scene)
        scoring(bibtex)


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))
