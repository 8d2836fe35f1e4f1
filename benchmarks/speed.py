"""CPU time of each feature through each interface, at a usual size and at ten times that.

The contenders take turns at every size, so that a busy spell hits them alike. It needs Linux.
"""

import argparse
import os
import sys
from collections import defaultdict
from contextlib import ExitStack, closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import scipy.sparse as sp
import speed_data
import text_data
from measuring import heading, row, run
from speed_cases import CASES, in_python
from speed_contender import Contender

from askwise.service.files.dataset import load_dataset

NOW, RELEASE, PEER = "askwise", "release", "peer"


def prepare(options, folder):
    for name in ("comments", "intents", "reuters"):
        data = text_data.read(options.texts or options.folder, name)
        speed_data.save(folder, name, data.labels, data.X, data.Y)
    for name in ("scene", "bibtex"):
        data = load_dataset(options.folder / f"{name}.arff.gz")
        X = data.X.toarray() if sp.issparse(data.X) else data.X
        speed_data.save(folder, name, list(data.label_names), X.astype("float32"), data.Y)


def measure(case, contenders, sizes, rounds):
    """For each step of the case, the costs by contender and size."""
    runs = {NOW: case.run, RELEASE: not case.is_new and case.run}
    runs[PEER] = case.peer and in_python(*case.peer)
    costs, turns = defaultdict(lambda: defaultdict(list)), sizes * rounds
    with ExitStack() as stack:
        running = {
            name: stack.enter_context(closing(runs[name](who, turns)))
            for name, who in contenders.items()
            if runs[name]
        }
        for size in turns:
            for name, each in running.items():
                found = next(each)
                for step, cost in (found if isinstance(found, dict) else {"": found}).items():
                    costs[step][name, size].append(cost)
    return costs


def show(name, unit, sizes, costs):
    seconds = {key: median(cost.seconds for cost in each) for key, each in costs.items()}

    def ratio(above, below):
        is_known = above in seconds and seconds[below]
        return _rounded(seconds[above] / seconds[below]) if is_known else ""

    def beside(other):
        return ", ".join(filter(None, (ratio((other, size), (NOW, size)) for size in sizes)))

    first, last = (NOW, sizes[0]), (NOW, sizes[-1])
    work = f"{sizes[0]:,} {unit}" if unit else ""
    own = ", ".join(_rounded(seconds[NOW, size]) for size in sizes)
    peaks = ", ".join(f"{mb:.0f}" for size in sizes if (mb := costs[NOW, size][-1].megabytes))
    growth = ratio(last, first) if first != last else ""
    row(name, work, own, growth, beside(RELEASE), beside(PEER), peaks)


def _rounded(number):
    return f"{number:.2g}" if number < 1 else f"{number:.{int(number < 10)}f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds scene.arff.gz and bibtex.arff.gz")
    parser.add_argument("--texts", type=Path, metavar="FOLDER", help=text_data.FOLDER_HELP)
    parser.add_argument("--release", metavar="PYTHON", help="has the last release of askwise")
    parser.add_argument("--peers", metavar="PYTHON", help="has fasttext and vowpalwabbit")
    parser.add_argument("--broker", help="HOST:PORT of Kafka; by default the embedded log")
    names = f"those that begin so, of {', '.join(case.name for case in CASES)}"
    parser.add_argument("--cases", nargs="+", default=[""], metavar="NAME", help=names)
    parser.add_argument("--times", type=float, nargs="+", default=[1, 10], help="the usual size")
    parser.add_argument("--rounds", type=int, help="of which the median counts; by default 1 to 5")
    options = parser.parse_args()
    for start in options.cases:
        if not any(case.name.startswith(start) for case in CASES):
            parser.error(f"no case begins with {start!r}")
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    pythons = {NOW: sys.executable, RELEASE: options.release, PEER: options.peers}
    with TemporaryDirectory() as folder, ExitStack() as stack:
        prepare(options, Path(folder))
        contenders = {
            name: Contender(Path(python).absolute(), Path(folder, name), options.broker)
            for name, python in pythons.items()
            if python
        }
        for each in contenders.values():
            stack.enter_context(closing(each))
        over = "times the release's speed", "times the peer's"
        heading("case", "first size", "CPU seconds", "growth", *over, "peak MB")
        for case in CASES:
            if case.name.startswith(tuple(options.cases)):
                sizes = [max(1, round(case.size * t)) for t in options.times] if case.size else [1]
                name = case.name if options.broker else case.name.replace("kafka/", "embedded/")
                measured = measure(case, contenders, sizes, options.rounds or case.rounds)
                for step, costs in measured.items():
                    show(f"{name}, {step}" if step else name, case.unit, sizes, costs)


if __name__ == "__main__":
    run(main)
