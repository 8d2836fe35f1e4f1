"""No gauge may stop a worker."""

import pytest

from askwise.service.transports.base import BrokerRefusal, BrokerUnavailable
from askwise.service.worker import gauges
from askwise.service.worker.metrics import Metrics
from support.stream import rows


@pytest.mark.parametrize("kind", [BrokerUnavailable, BrokerRefusal, ZeroDivisionError])
def test_a_failing_gauge_is_logged_once_and_holds_up_no_other(stream, monkeypatch, caplog, kind):
    def fail(*_):
        raise kind("no figure")

    metrics, worker = Metrics(), stream.worker(max_pending=7)
    stream.send(rows(0, 5))
    stream.drain(worker)
    stream.send([], [])
    reading = gauges.Gauges(stream.transport, stream.topics, metrics)
    with monkeypatch.context() as patch:
        patch.setattr(stream.transport, "committed", fail)
        patch.setattr(gauges, "quality", fail)
        reading.read(worker)
        reading.read(worker)
    assert caplog.text.count("the lag gauges keep their last values: no figure") == 1
    assert caplog.text.count("the quality gauges") == 1
    sample = metrics.registry.get_sample_value
    assert sample("askwise_max_pending_queries") == 7
    reading.read(worker)
    assert sample("askwise_consumer_lag_records", {"topic": "instances"}) == 2
