"""Instances that wait for their queries outlive the worker that read them."""

import json
import threading
import time

import numpy as np
import pytest

from askwise.cli.status import _lines
from askwise.service.core.selection import candidates
from askwise.service.transports.base import Position
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.runner import Runner
from support.stream import open_stream, rows, truth

JOB = {"budget": "60", "max_pending": 10, "strategy": "random"}


def started(stream, count=1000, **flags):
    worker = stream.worker(**JOB | flags)
    for start in range(0, count, 100):
        stream.send(rows(start, start + 100))
        stream.drain(worker)
    return worker


def answer_until(stream, asked, *workers):
    deadline, answered = time.monotonic() + 60, set()
    while workers[0].ledger.account.spent < asked:
        assert time.monotonic() < deadline, "asking has stopped"
        pending = [query.asked.instance.to_json() for query in workers[0].ledger.pending.values()]
        if fresh := [each for each in pending if each["id"] not in answered]:
            stream.answer(*({"id": each["id"], "labels": truth(each)} for each in fresh))
            answered.update(each["id"] for each in fresh)
        for worker in workers:
            worker.step(0.01)
    return [int(id_[1:]) for id_ in workers[0].ledger.queries.first]


def test_rule_11_a_successor_asks_from_the_whole_backlog_and_repeats_nothing(each_stream):
    stream = each_stream
    first = started(stream)
    answer_until(stream, 20, first)
    first.close()
    asked = answer_until(stream, 60, stream.worker(**JOB))
    assert np.histogram(asked[20:], 3, (0, 1000))[0].min() >= 6
    assert (stream.status()["seen"], len(stream.predictions())) == (1000, 1000)


def test_rule_11_a_backlog_moves_with_its_partition(stream):
    first = stream.worker(**JOB, partitions=2)
    for partition in (0, 1):
        stream.send(rows(100 * partition, 100 * partition + 100), partition=partition)
    stream.drain(first)
    second, deadline = stream.worker(**JOB), time.monotonic() + 60
    while not all(
        len(w.partitions) == 1 and w.proposer.candidates.waiting for w in (first, second)
    ):
        assert time.monotonic() < deadline
        first.step(0.01)
        second.step(0.01)
    held = {id_ for worker in (first, second) for id_ in worker.proposer.candidates.waiting.ids}
    assert held | first.ledger.queries.first.keys() == {row["id"] for row in rows(0, 200)}


def test_what_arrived_during_a_shares_pause_outlives_the_worker(stream):
    started(stream, budget="50%").close()
    assert len(answer_until(stream, 20, stream.worker(**JOB | {"budget": "50%"}))) == 20


def test_a_budget_larger_than_the_sample_is_spent(stream, monkeypatch):
    monkeypatch.setattr(candidates, "FEWEST_ROWS", 40)
    monkeypatch.setattr(candidates, "SHORTLIST_SIZE", 5)
    assert sorted(answer_until(stream, 200, started(stream, 200, budget="500"))) == [*range(200)]


def test_a_stream_that_was_committed_with_no_note_of_its_backlog_recovers(stream):
    first = started(stream)
    note = json.dumps({"seen": 1000, "published": first.ledger.offset})
    assert first._instances.commit({0: Position(10, note)})
    first.close()
    assert len(answer_until(stream, 60, stream.worker(**JOB))) == 60


@pytest.fixture
def embedded(tmp_path):
    with open_stream(tmp_path / "log.db", "trimmed") as stream:
        yield stream


def trim(stream, worker):
    time.sleep(0.01)
    runner = Runner(stream.settings(trim_after=0), Metrics(), Health(), threading.Event())
    runner._trim(stream.transport, worker.ledger)
    return stream.transport.start_offsets(stream.topics.instances)


def test_trimming_spares_a_backlog_until_the_budget_is_spent(embedded):
    worker = started(embedded)
    assert trim(embedded, worker) == {0: 0}
    answer_until(embedded, 60, worker)
    assert trim(embedded, worker) == {0: 10}


def test_old_results_are_trimmed(embedded):
    worker = embedded.worker(results=True, budget="0")
    embedded.send([{"id": "a", "features": [1, 2]}])
    embedded.drain(worker)
    trim(embedded, worker)
    assert embedded.transport.start_offsets(embedded.topics.results) == {0: 1}


def test_old_dead_letters_are_trimmed_with_a_warning(embedded, caplog):
    worker = embedded.worker()
    embedded.send(b"{broken", b"{too")
    embedded.drain(worker)
    trim(embedded, worker)
    assert embedded.transport.start_offsets(embedded.topics.dead_letters) == {0: 2}
    assert "deleted 2 dead letter(s)" in caplog.text


def test_status_says_when_the_backlog_has_left_the_topic(embedded):
    started(embedded).close()
    assert not embedded.status()["backlog_lost"]
    time.sleep(0.01)
    embedded.transport.trim(embedded.topics.instances, 0)
    worker = embedded.worker(**JOB)
    embedded.answer_all()
    embedded.drain(worker)
    lines = dict(_lines(embedded.status() | {"answers_waiting": 0, "targets": {}}))
    assert "have left the topic" in lines["asking"]
    embedded.send(rows(0, 100))
    embedded.drain(worker)
    assert not embedded.status()["backlog_lost"]
