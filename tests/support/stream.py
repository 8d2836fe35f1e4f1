"""A real worker in this process, stepped by hand, with a client's view of its topics."""

import json
import time
from contextlib import ExitStack, closing, contextmanager

import numpy as np

from askwise.service.operations.status import stream_status
from askwise.service.settings import load_settings
from askwise.service.storage.journal import read_ledger
from askwise.service.transports.base import Outgoing
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.round import Worker
from askwise.service.worker.runner import restore
from support.public_topics import public_topics


def rows(start, stop):
    """Instances whose labels follow from their features; see `truth`."""
    return [
        {"id": f"r{n}", "features": np.random.default_rng(n).normal(size=3).round(3).tolist()}
        for n in range(start, stop)
    ]


def truth(instance):
    return [
        name for name, x in zip(("bug", "billing"), instance["features"], strict=False) if x > 0
    ]


class Stream:
    def __init__(self, public, broker, name, stack):
        self.transport, self.topics = public.transport, public.topics
        self.messages = public.messages
        self._place, self._stack = {"broker": broker, "name": name}, stack

    def settings(self, **flags):
        return load_settings(**self._place, **flags)

    def worker(self, transport=None, clock=time.time, metrics=None, snapshots=None, **flags):
        usual = {"labels": "bug,billing", "budget": "10%", "pool_wait": 0, "partitions": 1}
        settings, metrics = self.settings(**usual | flags), metrics or Metrics()
        transport = transport or self.transport
        journal, trainer = restore(settings, transport, metrics, False, snapshots)
        worker = Worker(settings, transport, journal, trainer, metrics, clock)
        return self._stack.enter_context(closing(worker))

    def put(self, topic, *values, partition=None):
        raw = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
        self.transport.publish([Outgoing(topic, value, partition=partition) for value in raw])

    def send(self, *values, partition=None):
        self.put(self.topics.instances, *values, partition=partition)

    def answer(self, *values):
        self.put(self.topics.labels, *values)

    def answer_all(self):
        self.answer(*({"id": q["id"], "labels": truth(q["instance"])} for q in self.queries()))

    def drain(self, *workers):
        """Step until every record is committed, and every worker has folded the whole journal."""
        deadline = time.monotonic() + 60
        while True:
            # A step does not wait for the journal, so on Kafka it may miss another writer's entry.
            end = self.transport.end_offsets(self.topics.journal).get(0, 0)
            done = self._all_committed() and all(w.ledger.offset >= end for w in workers)
            for worker in workers:
                worker.step(0 if done else 0.02)
            if done:
                return
            assert time.monotonic() < deadline, "the worker did not get through its records"

    def queries(self):
        return self.messages(self.topics.queries)

    def predictions(self):
        records = self.messages(self.topics.predictions)
        return [row for record in records for row in record["predictions"]]

    def dead_letters(self):
        return self.messages(self.topics.dead_letters)

    def status(self):
        return stream_status(self.transport, self.topics, read_ledger(self.transport, self.topics))

    def _all_committed(self):
        for role, topic in [("workers", self.topics.instances), ("learners", self.topics.labels)]:
            committed = self.transport.committed(self.topics.group(role), topic)
            for partition, end in self.transport.end_offsets(topic).items():
                if end > (committed[partition].offset if partition in committed else 0):
                    return False
        return True


@contextmanager
def open_stream(broker, name):
    with public_topics(broker, name) as public, ExitStack() as stack:
        yield Stream(public, str(broker), name, stack)
