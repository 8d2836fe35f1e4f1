"""What word vectors and label names cost in CPU time and in a worker's memory."""

import argparse
import json
import os
import re
import sys
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, Popen
from tempfile import TemporaryDirectory

import numpy as np
from live import BATCH, live_stream
from measuring import ANSWERS, heading, row, run
from text_data import FOLDER_HELP, SETS, read

POOL = 1000
SCORER = Path(__file__).with_name("text_scorer.py")


class TextTask:
    """For `live_stream`. Instance n is text n of a cycle."""

    def __init__(self, texts):
        self._texts, self.labels = texts, texts.labels

    def record(self, first):
        X, numbers = self._texts.X, range(first, first + BATCH)
        return json.dumps([{"id": str(n), "text": X[n % len(X)]} for n in numbers]).encode()

    def answer(self, id_):
        Y = self._texts.Y
        return [self.labels[at] for at in np.flatnonzero(Y[int(id_) % len(Y)])]


def scoring_seconds(texts, contenders, options, a_call=POOL):
    """Pools x contenders. No text is scored twice, since caches would flatter a second time."""
    X, Y = texts.X[: options.answers], texts.Y[: options.answers].tolist()
    starts = range(len(X), len(texts.X) - POOL + 1, POOL)[: options.pools]
    pools = [X, *(texts.X[start : start + POOL] for start in starts)]

    def seconds(scorer, pool):
        print(json.dumps(pool), file=scorer.stdin, flush=True)
        return float(scorer.stdout.readline())

    with ExitStack() as stack:
        scorers = []
        for python, settings in contenders.values():
            scorer = Popen([python, SCORER], stdin=PIPE, stdout=PIPE, text=True)
            print(json.dumps([texts.labels, settings, X, Y, a_call]), file=scorer.stdin, flush=True)
            scorers.append(stack.enter_context(scorer))
        times = [[seconds(scorer, pool) for scorer in scorers] for pool in pools]
    return np.array(times[1:])  # the first pool only warms them up


def peak_megabytes(texts, python, settings, instances):
    with live_stream(TextTask(texts), None) as stream, TemporaryDirectory() as folder:
        config = Path(folder, "askwise.toml")
        config.write_text("".join(f"{name} = {json.dumps(x)}\n" for name, x in settings.items()))
        worker = stream.start_worker("--budget", "5%", "--config", config, python=python)
        stream.wait_for_partitions()
        stream.feed(instances)
        # The peak that wait4 reports would start from this process's size.
        status = Path(f"/proc/{worker.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help=FOLDER_HELP)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--answers", type=int, default=ANSWERS, help="before scoring is timed")
    parser.add_argument("--pools", type=int, default=6, help=f"of {POOL:,} texts, at most")
    parser.add_argument("--instances", type=int, default=10_000, help="for a worker; 0 for none")
    parser.add_argument("--embedding", action="store_true", help="also with sentence embeddings")
    parser.add_argument(
        "--release",
        metavar="PYTHON",
        help="has askwise 0.1, the peer; by default it is words alone",
    )
    options = parser.parse_args()
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # for ONNX Runtime
    words_alone = sys.executable, {"word_vectors": False}
    peer, how = (
        ("askwise 0.1", (options.release, {})) if options.release else ("words alone", words_alone)
    )
    contenders = {peer: how, "default": (sys.executable, {})}
    if options.embedding:
        contenders["embedding"] = sys.executable, {"embedding": True}
    data = {name: read(options.folder, name) for name in options.sets}

    heading("texts a CPU second", *contenders, f"default over {peer}", "range over pools")
    for name, texts in data.items():
        seconds = scoring_seconds(texts, contenders, options)
        rates, ratios = POOL / np.median(seconds, axis=0), seconds[:, 0] / seconds[:, 1]
        spread = f"{ratios.min():.2f} to {ratios.max():.2f}"
        row(name, *(f"{rate:,.0f}" for rate in rates), f"{np.median(ratios):.2f}", spread)
    if options.instances:
        heading("a worker's peak MB", *contenders, f"default minus {peer}")
        for name, texts in data.items():
            peaks = [
                peak_megabytes(texts, *each, options.instances) for each in contenders.values()
            ]
            row(name, *(f"{peak:.0f}" for peak in (*peaks, peaks[1] - peaks[0])))


if __name__ == "__main__":
    run(main)
