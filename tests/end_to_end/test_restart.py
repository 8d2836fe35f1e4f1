import json

import numpy as np
import pytest

from askwise.service.operations.status import stream_status
from askwise.service.storage.journal import read_ledger
from askwise.service.transports.base import Outgoing
from support.processes import fetch, wait_for
from support.public_topics import public_topics

LABELS = ["high", "wide"]
X = np.random.default_rng(0).normal(size=(200, 4))


class Stream:
    """An id is a prefix and a row of X, so that the same rows can be sent again."""

    def __init__(self, public):
        self._public, self._topics = public, public.topics

    def status(self):
        transport = self._public.transport
        return stream_status(transport, self._topics, read_ledger(transport, self._topics))

    def wait_until(self, **wanted):
        wait_for(lambda: wanted.items() <= self.status().items(), wanted)

    def send(self, prefix, rows):
        instances = [{"id": f"{prefix}-{row}", "features": X[row].tolist()} for row in rows]
        self._publish(self._topics.instances, [instances])

    def answer(self, ids):
        truth = {id: (X[int(id.partition("-")[2]), :2] > 0).tolist() for id in ids}
        answers = [{"id": id, "labels": dict(zip(LABELS, truth[id], strict=True))} for id in ids]
        self._publish(self._topics.labels, answers)

    def asked(self):
        return [query["id"] for query in self._public.messages(self._topics.queries)]

    def predicted(self, prefix):
        """The one batch of predictions that these rows got."""
        batches = self._public.messages(self._topics.predictions)
        (batch,) = [each for each in batches if each["predictions"][0]["id"].startswith(prefix)]
        return batch

    def _publish(self, topic, messages):
        self._public.transport.publish([Outgoing(topic, json.dumps(m).encode()) for m in messages])


@pytest.fixture
def stream(broker, stream_name):
    with public_topics(broker, stream_name) as public:
        yield Stream(public)


@pytest.mark.slow
def test_a_restarted_worker_carries_on(processes, broker, stream_name, stream):
    serve = ["serve", "--broker", broker, "--name", stream_name, "--http", "127.0.0.1:0"]
    first = processes.askwise(*serve, "--labels", ",".join(LABELS), "--budget", "10%")
    url = first.wait_for_log(r"listening on (\S+)")[1]
    first.wait_for_log("serving stream")
    stream.send("pool", range(150))
    wait_for(lambda: len(stream.asked()) == 15, "the queries")
    stream.answer(stream.asked()[:10])
    wait_for(lambda: "askwise_model_version 10.0" in fetch(f"{url}/metrics")[1], "the model")
    stream.send("before", range(150, 200))
    stream.wait_until(seen=200, asked=20, pending=10)
    first.stop()
    before, asked = stream.status(), stream.asked()

    second = processes.askwise(*serve, "--budget", "50%")
    second.wait_for_log("took over partitions")
    assert "recorded budget (10%), not this worker's (50%); use `askwise configure`" in second.log
    assert "budget 10%, model version 10, 10 queries pending" in second.log
    assert stream.status() == before

    stream.send("after", range(150, 200))
    stream.wait_until(seen=250)
    stream.answer(asked[10:])
    stream.wait_until(answered=20)
    second.stop()

    assert {"asked": 25, "pending": 5, "budget_left": 0}.items() <= stream.status().items()
    assert stream.asked()[:20] == asked
    assert len(stream.asked()) == 25
    old, new = stream.predicted("before"), stream.predicted("after")
    assert old["model_version"] == new["model_version"] == 10
    assert len({tuple(each["labels"]) for each in old["predictions"]}) > 1
    for one, other in zip(old["predictions"], new["predictions"], strict=True):
        assert other["labels"] == one["labels"]
        assert other["probabilities"] == pytest.approx(one["probabilities"], abs=1e-4)
