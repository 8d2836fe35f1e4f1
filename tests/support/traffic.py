"""A producer and an oracle that keep going through any fault, and the check of the promises."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import numpy as np
import pytest

from askwise.service.core.state.entries import Answered
from askwise.service.operations.status import stream_status
from askwise.service.storage.journal import read_ledger
from askwise.service.transports.base import BrokerUnavailable, Outgoing
from support.processes import wait_for
from support.public_topics import public_topics

LABELS = ["high", "wide"]
SHARE = 0.05
SERVE = ["--labels", ",".join(LABELS), "--budget", f"{SHARE:.0%}", "--http", "off"]
X = np.random.default_rng(0).normal(size=(1000, 4)).round(3)


def row_of(id):
    return X[int(id.rpartition("-")[2]) % len(X)]


def chances_in(prediction):
    return [prediction["probabilities"].get(label, 0) for label in LABELS]


class Stream:
    def __init__(self, public, broker):
        self.public, self.transport, self.topics = public, public.transport, public.topics
        self._broker = broker

    def send(self, ids, partition=None):
        batch = [{"id": id, "features": row_of(id).tolist()} for id in ids]
        self.publish(self.topics.instances, [batch], partition)

    def answer(self, ids):
        truth = {id: dict(zip(LABELS, (row_of(id)[:2] > 0).tolist(), strict=True)) for id in ids}
        self.publish(self.topics.labels, [{"id": id, "labels": truth[id]} for id in ids])

    def publish(self, topic, messages, partition=None):
        self.transport.publish(
            [Outgoing(topic, json.dumps(each).encode(), partition=partition) for each in messages]
        )

    def asked(self):
        return {query["id"] for query in self.public.messages(self.topics.queries)}

    @contextmanager
    def flowing(self):
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            flow = pool.submit(self._flow, stop)
            try:
                yield
            finally:
                stop.set()
                flow.result()

    def wait_for_more_answers(self):
        def count():
            with suppress(BrokerUnavailable):
                return self.transport.end_offsets(self.topics.labels)[0]
            return 0

        before = wait_for(count, "an answer")
        wait_for(lambda: count() >= before + 5, "more answers")

    def check_promises(self):
        """With the traffic stopped. Two workers, if there are two, each own some partitions."""
        wait_for(self._is_drained, "the workers to commit everything")
        ledger = read_ledger(self.transport, self.topics)
        messages, topics = self.public.messages, self.topics
        sent = [each["id"] for batch in messages(topics.instances) for each in batch]
        predicted = {
            p["id"] for batch in messages(topics.predictions) for p in batch["predictions"]
        }
        assert predicted == set(sent)
        assert stream_status(self.transport, topics, ledger)["seen"] == len(sent)
        wait_for(lambda: self.asked() >= ledger.queries.first.keys(), "every accepted query")
        asked = self.asked()
        assert asked <= read_ledger(self.transport, topics).queries.first.keys()
        assert SHARE * len(sent) / 2 < len(asked) <= SHARE * len(sent)
        answers = [record.offset for record in self.public.records(topics.labels)]
        learned = [e.source.offset for _, _, e in ledger.accepted if isinstance(e, Answered)]
        assert sorted(learned) == sorted(answers) != []
        assert messages(topics.dead_letters) == []
        self._check_all_predict_the_same(ledger.examples.version)

    def _is_drained(self):
        for role, topic in (("workers", self.topics.instances), ("learners", self.topics.labels)):
            done = self.transport.committed(self.topics.group(role), topic)
            ends = self.transport.end_offsets(topic).items()
            if any(end and (n not in done or done[n].offset < end) for n, end in ends):
                return False
        return True

    def _check_all_predict_the_same(self, version):
        rounds = itertools.count()

        def up_to_date():
            batches = self._probe(f"probe{next(rounds)}")
            return all(found == version for found, _ in batches) and batches

        first, *others = [rows for _, rows in wait_for(up_to_date, f"model version {version}")]
        assert np.ptp(first) > 0.3
        for rows in others:
            assert rows == pytest.approx(first, abs=1e-4)

    def _probe(self, name):
        """The model version and the probabilities that each partition gives the same rows."""
        ids = [[f"{name}.{partition}-{row}" for row in range(10)] for partition in range(4)]
        for partition, batch in enumerate(ids):
            self.send(batch, partition)

        def predictions():
            found = {
                each["id"]: (batch["model_version"], chances_in(each))
                for batch in self.public.messages(self.topics.predictions)
                for each in batch["predictions"]
            }
            return all(id in found for batch in ids for id in batch) and found

        found = wait_for(predictions, "the probes' predictions")
        return [(found[batch[0]][0], np.array([found[id][1] for id in batch])) for batch in ids]

    def _flow(self, stop):
        """Has connections of its own, so that the test's questions do not wait behind it."""
        with public_topics(self._broker, self.topics.stream) as public:
            own, numbers, answered = Stream(public, self._broker), itertools.count(), set()
            queries = own.transport.reader(self.topics.queries, {0: 0})
            while not stop.wait(0.1):
                with suppress(BrokerUnavailable):
                    own.send([f"i-{next(numbers)}" for _ in range(20)])
                    due = {record.key.decode() for record in queries.poll(0.01)} - answered
                    answered |= due  # even if this times out, since it may have arrived
                    own.answer(sorted(due))


@contextmanager
def stream_on(broker, name):
    with public_topics(broker, name) as public:
        public.transport.ensure_topics(public.topics.specs())
        yield Stream(public, broker)
