"""The throughput of one worker and of several, and the costs that limit many."""

import argparse
import time
import tracemalloc
from contextlib import closing

import numpy as np
from live import Task, live_stream
from measuring import heading, row, run
from threadpoolctl import threadpool_limits

from askwise.service.core.state.entries import Answered, Asked
from askwise.service.core.state.ledger import Ledger
from askwise.service.core.training import training_job
from askwise.service.pipeline.building import build_pipeline
from askwise.service.storage.journal import Journal

FEATURES, LABELS = 100, 14
ANSWERS_AT_ONCE = 100


def timed_feed(stream, instances, answering=True):
    before, entries, start = stream.metrics(), journal_of(stream).end(), time.monotonic()
    gained = stream.feed(instances, answering) - before
    seconds, entries = time.monotonic() - start, journal_of(stream).end() - entries
    return gained["process_cpu_seconds_total"], seconds, gained["askwise_queries_total"], entries


def throughput(stream, workers, options):
    """Workers that share cores slow each other, so the rate with a core each is from CPU time."""
    instances = options.instances
    for _ in range(workers):
        stream.start_worker("--budget", options.budget)
    stream.wait_for_partitions()
    stream.feed(instances // 2)  # by default, enough for the model to have all its landmarks
    cpu, seconds, queries, entries = timed_feed(stream, instances)
    rates = f"{instances / seconds:,.0f}", f"{workers * instances / cpu:,.0f}"
    row(workers, *rates, f"{cpu:.1f}", f"{queries / instances:.1%}", f"{entries / queries:.2f}")


def journal_of(stream):
    return Journal(stream.transport, stream.topics.journal)


def folded(stream):
    with closing(journal_of(stream)) as journal:
        journal.catch_up()
    return journal


def memory_an_answer(stream):
    """What the ledger holds, with the query that led to each answer."""
    tracemalloc.start()
    ledger = folded(stream).ledger
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return held / ledger.examples.version


def learning_an_answer(whole):
    """Over the last doubling of the answers, so that re-tunes count at their true frequency."""
    ledger, pipeline, last = Ledger(), build_pipeline(whole.config, ()), whole.examples.version
    stops = range(last // 2, last + 1, ANSWERS_AT_ONCE)
    trained, seconds = None, []
    for offset, timestamp, entry in whole.accepted:
        ledger.fold(offset, timestamp, entry)
        if isinstance(entry, Answered) and ledger.examples.version in stops:
            start = time.process_time()
            trained = training_job(trained, pipeline, ledger)()
            seconds.append(time.process_time() - start)
    return np.mean(seconds[1:]) / ANSWERS_AT_ONCE


def round_trip(journal, size):
    """The median seconds to append entries and read them back. The fold ignores them as repeats."""
    asked = [each.entry for each in journal.ledger.accepted if isinstance(each.entry, Asked)]
    seconds = []
    with closing(journal):
        for _ in range(31):
            start = time.monotonic()
            journal.propose(asked[:size])
            seconds.append(time.monotonic() - start)
    return np.median(seconds)


def costs(stream, instances):
    """Returns the CPU seconds of an instance to its one worker, and of an answer to every one."""
    stream.configure("--max-pending", str(10 * instances))
    serving = timed_feed(stream, instances, answering=False)[0] / instances
    stream.stop_workers()
    start = time.process_time()
    journal = folded(stream)
    folding = (time.process_time() - start) / journal.ledger.offset
    learning, answers = learning_an_answer(journal.ledger), journal.ledger.examples.version
    heading("cost", "measured")
    row("serving an instance, with choosing", f"{1e6 * serving:.0f} µs of CPU")
    row("reading and folding a journal entry", f"{1e6 * folding:.0f} µs of CPU")
    row(f"learning an answer, up to {answers:,}", f"{1e6 * learning:.0f} µs of CPU")
    for size in (1, 500):
        row(f"a journal round trip of {size}", f"{1e3 * round_trip(journal, size):.1f} ms")
    return serving, 2 * folding + learning


def project(instance, answer):
    counts = 1, 2, 4, 10, 50
    heading("budget", *(f"n = {count}" for count in counts), "ceiling", "answers' part at 50")
    for share in (0.05, 0.01, 0.001):
        rates = [1 / (instance / count + share * answer) for count in (*counts, np.inf)]
        part = rates[-2] / rates[-1]
        row(f"{100 * share:g}%", *(f"{rate:,.0f}" for rate in rates), f"{part:.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", help="HOST:PORT; by default a temporary embedded log")
    parser.add_argument("--instances", type=int, default=60_000)
    parser.add_argument("--workers", nargs="+", type=int, default=[2], help="besides one; up to 4")
    parser.add_argument("--budget", default="5%")
    options, task = parser.parse_args(), Task(FEATURES, LABELS)
    rates = "instances a second", "with a core each"
    heading("workers", *rates, "CPU seconds", "asked", "journal entries a query")
    for workers in options.workers:
        with live_stream(task, options.broker) as stream:
            throughput(stream, workers, options)
    with live_stream(task, options.broker) as stream, threadpool_limits(1):
        throughput(stream, 1, options)
        memory = memory_an_answer(stream)
        instance, answer = costs(stream, options.instances // 2)
    row("memory an answer", f"{memory:,.0f} bytes")
    project(instance, answer)


if __name__ == "__main__":
    run(main)
