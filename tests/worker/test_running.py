import itertools
import threading
from contextlib import contextmanager

import numpy as np
import pytest

from askwise.models import Model, Prediction
from askwise.service.operations.configure import reconfigure
from askwise.service.storage.journal import Journal, read_ledger
from askwise.service.transports.base import BrokerUnavailable
from askwise.service.transports.embedded import EmbeddedTransport
from askwise.service.worker import runner as running
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Health, Metrics
from askwise.strategies.uniform import Random
from support.stream import rows, truth
from support.transports import until


class Refusing(Model):
    def learn(self, lessons):
        if len(lessons):
            raise ValueError("no")
        return self

    def predict(self, features):
        raise ValueError("no")


@contextmanager
def run(stream, **flags):
    metrics, health, stop = Metrics(), Health(), threading.Event()
    settings = stream.settings(labels="bug,billing", budget="10%", pool_wait=0, **flags)
    thread = threading.Thread(target=running.Runner(settings, metrics, health, stop).run)
    thread.start()
    try:
        yield metrics.registry.get_sample_value, health
    finally:
        stop.set()
        thread.join()


def test_a_restoring_worker_is_alive_but_not_ready(stream, monkeypatch):
    entered, finish, restore = threading.Event(), threading.Event(), running.restore

    def slow_restore(*arguments):
        entered.set()
        finish.wait(30)
        return restore(*arguments)

    monkeypatch.setattr(running, "restore", slow_restore)
    monkeypatch.setattr("askwise.service.worker.metrics._STUCK_SECONDS", 0.0)
    with run(stream) as (sample, health):
        entered.wait(30)
        assert health.why_not_alive() is None and "restoring" in health.why_not_ready()
        assert sample("askwise_ready") == 0
        monkeypatch.undo()
        finish.set()
        until(lambda: sample("askwise_ready") == 1)


def test_an_outage_is_waited_out_and_loses_nothing(stream, monkeypatch, caplog):
    def refuse(*_):
        raise BrokerUnavailable("the broker is away")

    with run(stream) as (sample, health):
        until(lambda: sample("askwise_ready"))
        publish = stream.transport.publish
        monkeypatch.setattr(stream.transport, "publish", publish)
        with monkeypatch.context() as outage:
            outage.setattr(EmbeddedTransport, "publish", refuse)
            stream.send(rows(0, 50))
            until(lambda: sample("askwise_broker_errors_total") and health.why_not_ready())
            assert health.why_not_alive() is None
        until(lambda: len(stream.queries()) == 5)
    assert len(stream.predictions()) == 50
    assert "the broker is away; trying again" in caplog.text


def test_a_broker_that_never_answers_is_given_up_on(stream, monkeypatch):
    def unreachable(_):
        raise BrokerUnavailable("nothing there")

    monkeypatch.setattr(running, "connect", unreachable)
    settings, metrics = stream.settings(connect_timeout=0.1), Metrics()
    with pytest.raises(BrokerUnavailable):
        running.Runner(settings, metrics, Health(), threading.Event()).run()
    assert metrics.registry.get_sample_value("askwise_broker_errors_total") == 1


def test_a_model_that_raises_does_not_stop_the_worker(stream, monkeypatch):
    monkeypatch.setattr("askwise.strategies.uniform.Refusing", Refusing, raising=False)
    metrics, name = Metrics(), f"{Random.__module__}:Refusing"
    worker = stream.worker(model=name, strategy="random", metrics=metrics)
    stream.send(rows(0, 20))
    stream.drain(worker)
    stream.answer({"instance": rows(50, 51)[0], "labels": []})
    stream.drain(worker)
    assert [row["probabilities"] for row in stream.predictions()] == [{}] * 20
    assert metrics.registry.get_sample_value("askwise_model_errors_total") == 3


def test_the_metrics_tell_the_streams_state(each_stream):
    stream, metrics = each_stream, Metrics()
    worker = stream.worker(budget="10%, 100/second, 50", max_pending=7, metrics=metrics)
    stream.send(rows(0, 40))
    while len(worker.ledger.queries.first) < 4:
        worker.step(0.02)
    first = stream.queries()[0]["id"]
    stream.answer({"id": first, "labels": []}, {"id": first, "labels": ["bug"]})
    stream.drain(worker)
    stream.send([], [], [])
    Gauges(stream.transport, stream.topics, metrics).read(worker)

    def sample(name, **labels):
        return metrics.registry.get_sample_value(f"askwise_{name}", labels)

    assert [sample("consumer_lag_records", topic=t) for t in ("instances", "labels")] == [3, 0]
    assert [sample("budget_left_queries", limit=limit) for limit in ("10%", "50")] == [0, 46]
    assert sample("budget_used_queries", limit="50") == 4
    assert (sample("pending_queries"), sample("max_pending_queries")) == (3, 7)
    assert sample("oldest_pending_age_seconds") > 0
    assert (sample("answers_total"), sample("oracle_latency_seconds_count")) == (2, 1)
    assert all(sample(f"{work}_seconds_sum") > 0 for work in ("scoring", "choosing", "learning"))
    assert sample("journal_lag_entries") == sample("model_lag_answers") == 0


def test_the_old_model_serves_while_a_new_one_learns(stream, monkeypatch):
    started, finish = threading.Event(), threading.Event()

    class Slow(Model):
        def learn(self, lessons):
            started.set()
            finish.wait(30)
            return self

        def predict(self, features):
            return Prediction(np.ones((len(features), 2)), np.ones((len(features), 2), bool))

    def prediction_for(number):
        stream.send({"id": number, "features": [2, -2, 0]})
        until(lambda: str(number) in [row["id"] for row in stream.predictions()])
        return next(row["labels"] for row in stream.predictions() if row["id"] == str(number))

    monkeypatch.setattr("askwise.strategies.uniform.Slow", Slow, raising=False)
    with run(stream, allow_modules=Random.__module__) as (sample, _):
        until(lambda: sample("askwise_ready"))
        stream.answer(*({"instance": row, "labels": truth(row)} for row in rows(0, 30)))
        until(lambda: sample("askwise_model_version") == 30)
        ledger = read_ledger(stream.transport, stream.topics)
        swap = stream.settings(model=f"{Random.__module__}:Slow", strategy="random")
        reconfigure(Journal(stream.transport, stream.topics.journal, ledger), swap)
        assert started.wait(30) and prediction_for(0) == ["bug"]
        finish.set()
        numbers = itertools.count(1)
        until(lambda: prediction_for(next(numbers)) == ["bug", "billing"])
