"""A synthetic stream with real `askwise serve` processes, a producer and an oracle."""

import json
import socket
import subprocess
import sys
import time
import uuid
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np
from kafka.admin import KafkaAdminClient
from prometheus_client.parser import text_string_to_metric_families

from askwise.service.errors import AskwiseError
from askwise.service.oracles.session import Session
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import key_of
from askwise.service.settings import Settings, Topics
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing

PATIENCE = 120  # seconds without progress
BATCH = 100
DISTINCT_ROWS = 50_000
BACKLOG = 20_000  # instances sent ahead, so that no worker waits


class Task:
    """Normal features, and labels that are linear in them. Instance n is row n of a cycle."""

    def __init__(self, width, labels):
        rng = np.random.default_rng(0)
        X = rng.normal(size=(DISTINCT_ROWS, width)).round(4)
        self._Y = X @ rng.normal(size=(width, labels)) > width**0.5 / 2
        self._features = [json.dumps(row, separators=(",", ":")) for row in X.tolist()]
        self.labels = [f"label-{number}" for number in range(labels)]

    def record(self, first):
        instances = (
            f'{{"id":"{number}","features":{self._features[number % DISTINCT_ROWS]}}}'
            for number in range(first, first + BATCH)
        )
        return f"[{','.join(instances)}]".encode()

    def answer(self, id_):
        return [self.labels[at] for at in np.flatnonzero(self._Y[int(id_) % DISTINCT_ROWS])]


class Stream:
    def __init__(self, task, settings, transport, session, folder):
        self.task, self.settings, self.transport = task, settings, transport
        self.topics, self.sent = Topics.of(settings), 0
        self._session, self._folder, self._workers = session, folder, {}

    def start_worker(self, *flags, python=sys.executable):
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        command = self._command("serve", "--labels", ",".join(self.task.labels), "--http", address)
        self._workers[address] = subprocess.Popen([python, *command[1:], *flags], cwd=self._folder)
        return self._workers[address]

    def configure(self, *flags):
        subprocess.run(self._command("configure", *flags), stdout=sys.stderr, check=True)

    def stop_workers(self):
        for worker in self._workers.values():
            worker.terminate()
        while self._workers:
            self._workers.popitem()[1].wait()

    def metrics(self):
        """Summed over the workers and over each metric's labels."""
        return sum(map(_scrape, self._workers), Counter())

    def wait_for_partitions(self):
        def are_shared():
            owned = [_scrape(each)["askwise_owned_partitions"] for each in self._workers]
            return all(owned) and sum(owned) == self.topics.partitions

        self._until(are_shared)

    def feed(self, instances, answering=True):
        """Send this many, and return the metrics once they are served and all is learned."""
        end = self.sent + instances
        served = self.sent - self.metrics()["askwise_instances_total"]

        def is_done():
            metrics = self.metrics()
            done = int(served + metrics["askwise_instances_total"])
            firsts = range(self.sent, min(end, done + BACKLOG), BATCH)
            if firsts:
                topic = self.topics.instances
                self.transport.publish([Outgoing(topic, self.task.record(at)) for at in firsts])
                self.sent = firsts[-1] + BATCH
            chosen = done >= end and self._is_committed()
            if not answering:
                return chosen
            queries = self._session.collect(0)
            self._session.publish(
                answer_to(key_of(each), self.task.answer(each["id"])) for each in queries
            )
            lessons = self._session.answered * len(self._workers)
            learned = metrics["askwise_model_version"] >= lessons
            return chosen and learned and self._session.is_idle()

        self._until(is_done)
        return self.metrics()

    def wait_for_version(self, version):
        def progress():
            metrics = self.metrics()
            return metrics["askwise_model_version"], metrics["askwise_answers_total"]

        while (reached := progress())[0] < version * len(self._workers):
            self._until(lambda before=reached: progress() != before)
        return self.metrics()

    def _is_committed(self):
        """A worker commits instances only once it has published its queries for them."""
        topic = self.topics.instances
        done = self.transport.committed(self.topics.group("workers"), topic)
        ends = self.transport.end_offsets(topic).items()
        return all(at in done and done[at].offset >= end for at, end in ends if end)

    def _until(self, is_done):
        sent, since = self.sent, time.monotonic()
        while not is_done():
            if self.sent > sent:
                sent, since = self.sent, time.monotonic()
            if any(worker.poll() is not None for worker in self._workers.values()):
                raise AskwiseError("a worker has ended")
            if time.monotonic() - since > PATIENCE:
                raise AskwiseError(f"the workers made no progress for {PATIENCE} seconds")
            time.sleep(0.1)

    def _command(self, *words):
        place = "--name", self.settings.name, "--broker", self.settings.broker
        return [sys.executable, "-m", "askwise.cli", *words, *place]


@contextmanager
def live_stream(task, broker):
    """Under a new name, and removed afterwards. Without a broker, on an embedded log."""
    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        name = f"benchmark-{uuid.uuid4().hex[:8]}"
        settings = Settings(name=name, broker=broker or str(Path(folder, "askwise.db")))
        transport, topics = stack.enter_context(connect(settings)), Topics.of(settings)
        transport.ensure_topics(topics.specs())
        if not settings.broker.endswith(".db"):
            admin = stack.enter_context(closing(KafkaAdminClient(bootstrap_servers=broker)))
            stack.callback(admin.delete_topics, [spec.name for spec in topics.specs()])
        session = stack.enter_context(closing(Session(transport, topics, "benchmark")))
        stream = Stream(task, settings, transport, session, folder)
        stack.callback(stream.stop_workers)
        yield stream


def _scrape(address):
    totals = Counter()
    try:
        with build_opener(ProxyHandler({})).open(f"http://{address}/metrics") as page:
            text = page.read().decode()
    except OSError:  # it is still starting
        return totals
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            totals[sample.name] += sample.value
    return totals
