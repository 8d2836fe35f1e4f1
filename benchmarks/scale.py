"""How costs grow from 10,000 to 100,000 answers or rows, on made-up streams."""

import argparse
import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from string import ascii_lowercase

import numpy as np
import scipy.sparse as sp
from measuring import cpu_seconds, heading, in_turns, row, run
from threadpoolctl import threadpool_limits

from askwise.service import ActiveLearner

RETUNE_GROWTH = 1.44  # from a large count of answers to this many times more, there is one re-tune
ANSWERS_A_CALL, SINGLE_ANSWERS, POOL = 200, 40, 1000
NAMES, NAMES_A_ROW = 1_000_000, 30
WORDS = 20_000


def dense(rng, rows):
    """100 numbers a row, and 20 labels that follow them with some noise."""
    X, directions = rng.normal(size=(rows, 100)), np.random.default_rng(0).normal(size=(100, 20))
    return X, X @ directions + rng.normal(scale=5, size=(rows, 20)) > 12


def sparse(rng, rows, labels=20):
    """Like words: a few tell a row's two labels, some are common, and most are rare."""
    applying = rng.integers(labels, size=(rows, 2))
    telling = 5 * np.tile(applying, 2) + rng.integers(5, size=(rows, 4))
    common = (NAMES ** rng.random((rows, 10))).astype(int)
    columns = np.hstack([telling, common, rng.integers(NAMES, size=(rows, NAMES_A_ROW - 14))])
    cells = np.repeat(np.arange(rows), NAMES_A_ROW), columns.ravel()
    Y = np.zeros((rows, labels), dtype=bool)
    np.put_along_axis(Y, applying, True, axis=1)
    return sp.csr_array((np.ones(columns.size), cells), shape=(rows, NAMES)), Y


def named(rng, rows):
    X, Y = sparse(rng, rows, labels=1000)
    return [{f"name{at}": 1 for at in columns} for columns in sp.lil_array(X).rows], Y


class Taught:
    """A learner on a stream. The measures are CPU seconds, without the making of rows."""

    def __init__(self, stream, answers, **settings):
        self.draw, self._ids = partial(stream, np.random.default_rng(1)), count()
        self.learner = ActiveLearner(map(str, range(self.draw(1)[1].shape[1])), **settings)
        self.teach(answers)

    def teach(self, answers):
        X, Y = self.draw(answers)
        ids = [f"taught-{next(self._ids)}" for _ in range(answers)]
        return cpu_seconds(self.learner.teach, ids, Y, X)


def growth(stream, small, large):
    """Two learners take turns, each through the stretch of answers that ends at its size."""
    sizes = small, large
    both = [Taught(stream, round(size / RETUNE_GROWTH)) for size in sizes]
    stretches = np.array(sizes) - [each.learner.model_version for each in both]
    spent = np.zeros(2)
    for share in np.linspace(0, 1, 9)[1:]:
        for at, (each, size) in enumerate(zip(both, sizes, strict=True)):
            until = round(size - (1 - share) * stretches[at])
            while left := until - each.learner.model_version:
                spent[at] += each.teach(min(left, ANSWERS_A_CALL))
    singly = np.median([[each.teach(1) for each in both] for _ in range(SINGLE_ANSWERS)], axis=0)
    pool, _ = both[0].draw(POOL)
    predicting = in_turns([partial(each.learner.predict_proba, pool) for each in both], 15)
    costs = {
        "an answer, with its share of re-tunes": spent / stretches,
        "a single answer": singly,
        "a prediction": predicting / POOL,
    }
    return costs, peak_megabytes()


def pools(stream, small, large):
    taught = Taught(stream, 1000, budget="5%", max_pending=large)

    def querying(size):
        seconds = cpu_seconds(taught.learner.query, taught.draw(size)[0])
        taught.learner.skip(taught.learner.pending)
        return seconds

    seconds = np.median([[querying(small), querying(large)] for _ in range(3)], axis=0)
    return {"`query` for 5% of the pool": seconds}, peak_megabytes()


def wide(answers):
    taught = Taught(named, answers)
    X, Y = taught.draw(POOL)
    predicted = taught.learner.predict(X)
    f1 = 2 * (predicted & Y).sum() / (predicted.sum() + Y.sum())
    (predicting,) = in_turns([partial(taught.learner.predict_proba, X)], 3)
    querying = cpu_seconds(taught.learner.query, X)
    return f"{f1:.2f}", f"{POOL / predicting:,.0f}", f"{POOL / querying:,.0f}", peak_megabytes()


def many_labels(labels, answers):
    """Made-up texts, each of which names its two labels among a dozen other words."""
    rng = np.random.default_rng(1)
    words = ["".join(letters) for letters in rng.choice([*ascii_lowercase], (WORDS, 7))]
    applying = rng.integers(labels, size=(answers + POOL, 2))
    others = WORDS - (WORDS ** rng.random((len(applying), 12))).astype(int)
    X = [" ".join(words[at] for at in text) for text in np.hstack([applying, others])]
    Y = [list({words[at] for at in both}) for both in applying[:answers]]
    learner, seconds = ActiveLearner(words[:labels]), 0
    for first in range(0, answers, ANSWERS_A_CALL):
        ids = range(first, min(first + ANSWERS_A_CALL, answers))
        seconds += cpu_seconds(learner.teach, ids, Y[first : ids.stop], X[first : ids.stop])
    predicting = cpu_seconds(learner.predict_proba, X[answers:])
    return f"{seconds:.1f}", f"{POOL / predicting:,.0f}", peak_megabytes()


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:,.0f}"


def alone(measure, *arguments):
    """In a process of its own, so that the peak of memory is its own."""
    with ProcessPoolExecutor(1, initializer=threadpool_limits, initargs=(1,)) as process:
        return process.submit(measure, *arguments).result()


def compare(measure, title, unit, sizes):
    heading("rows", title, *(f"{size:,}" for size in sizes), "ratio", "peak MB")
    for stream in (dense, sparse):
        costs, peak = alone(measure, stream, *sizes)
        for name, (few, many) in costs.items():
            figures = f"{few / unit:,.0f}", f"{many / unit:,.0f}", f"{many / few:.2f}"
            row(stream.__name__, name, *figures, peak)


def main():
    parts = ["answers", "pools", "wide", "labels"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--sizes", nargs=2, type=int, default=[10_000, 100_000])
    parser.add_argument("--labels", nargs="+", type=int, default=[1000, 5000])
    parser.add_argument("--answers", type=int, default=2000, help="for the part `labels`")
    options = parser.parse_args()
    if "answers" in options.parts:
        compare(growth, "CPU µs, by answers learned", 1e-6, options.sizes)
    if "pools" in options.parts:
        compare(pools, "CPU ms, by rows in the pool", 1e-3, options.sizes)
    if "wide" in options.parts:
        rates = "`predict_proba` rows a CPU second", "`query` rows a CPU second"
        heading("answers, with 1,000 labels and a million names", "micro-F1", *rates, "peak MB")
        for answers in options.sizes:
            row(f"{answers:,}", *alone(wide, answers))
    if "labels" in options.parts:
        title = f"labels, with {options.answers:,} answers on texts"
        heading(title, "CPU seconds to learn", "`predict_proba` rows a CPU second", "peak MB")
        for labels in options.labels:
            row(f"{labels:,}", *alone(many_labels, labels, options.answers))


if __name__ == "__main__":
    run(main)
