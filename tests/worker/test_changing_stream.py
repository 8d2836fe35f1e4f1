import json
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.models import Features
from askwise.service.operations.export import export_examples
from askwise.service.storage.output import OWN_STATE, Output
from askwise.service.worker import snapshots as snapshots_module
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.snapshots import Snapshots
from support.stream import rows, truth

PROBE = Features.of(np.random.default_rng(0).normal(size=(20, 3)))


def work(stream, worker, pools, changed=frozenset({"bug", "billing"})):
    """Twenty answers a pool. From the seventh pool on, each changed label means its opposite."""
    for pool in pools:
        stream.send(rows(100 * pool, 100 * (pool + 1)))
        stream.drain(worker)
        for query in stream.queries()[20 * pool :]:
            applying = set(truth(query["instance"])) ^ (changed if pool > 5 else set())
            stream.answer({"id": query["id"], "labels": sorted(applying)})
        stream.drain(worker)


def status(stream, *flags):
    place = ["--broker", stream.settings().broker, "--name", "test"]
    return CliRunner().invoke(app, ["status", *place, *flags], catch_exceptions=False).stdout


def test_a_change_shows_everywhere_and_the_export_keeps_old_answers(stream, caplog, tmp_path):
    metrics = Metrics()
    worker = stream.worker(budget="20%", metrics=metrics)

    def gauges():
        Gauges(stream.transport, stream.topics, metrics).read(worker)
        names = ("drift_changes", "forgotten_answers", "last_drift_timestamp_seconds")
        return [metrics.registry.get_sample_value(f"askwise_{name}") for name in names]

    work(stream, worker, range(6))
    assert gauges() == [0, 0, 0] and "no change found" in status(stream)
    work(stream, worker, range(6, 12))
    assert gauges() == [1, 120, pytest.approx(time.time(), abs=120)]
    assert caplog.text.count("the stream changed after answer 120") == 1
    assert "a change after answer 120" in status(stream) and "the oldest 120" in status(stream)
    drift = json.loads(status(stream, "--json"))["drift"]
    [change] = drift["changes"]
    assert drift["forgotten"] == change["after_answer"] == 120
    assert change["error_before"] < 0.3 < 0.6 < change["error_after"]
    assert len(worker.trained.lessons) == 120
    assert export_examples(worker.ledger, Output(tmp_path / "all.jsonl", OWN_STATE)) == 240


def test_a_change_in_one_label_is_named_everywhere(stream, caplog, tmp_path):
    metrics = Metrics()
    worker = stream.worker(budget="20%", metrics=metrics)
    work(stream, worker, range(12), changed={"bug"})
    Gauges(stream.transport, stream.topics, metrics).read(worker)
    name = "askwise_label_drift_timestamp_seconds"
    found_at = metrics.registry.get_sample_value(name, {"label": "bug"})
    assert found_at == pytest.approx(time.time(), abs=120)
    drift = json.loads(status(stream, "--json"))["drift"]
    [change] = drift["label_changes"]
    assert (drift["changes"], change["label"], change["forgotten"]) == ([], "bug", True)
    told = f"the label 'bug' changed after answer {change['after_answer']}"
    assert caplog.text.count(told) == 1 and told in status(stream)
    lessons = worker.trained.lessons
    unjudged = np.isnan(lessons.targets(lessons.current())).sum(axis=0)
    assert unjudged.sum() == unjudged[0] == change["after_answer"] == pytest.approx(120, abs=16)
    assert export_examples(worker.ledger, Output(tmp_path / "all.jsonl", OWN_STATE)) == 240


@pytest.mark.slow
@pytest.mark.parametrize("saved_after", [8, 11], ids=["before it is found", "after"])
def test_a_snapshot_and_a_replay_find_the_same_change(stream, tmp_path, monkeypatch, saved_after):
    monkeypatch.setattr(snapshots_module, "FEWEST_NEW_ENTRIES", 1)
    worker = stream.worker(budget="20%")
    snapshots = Snapshots(stream.settings(snapshot_dir=str(tmp_path)))
    work(stream, worker, range(saved_after))
    snapshots.save(worker._journal, worker._trainer)
    snapshots.wait()
    work(stream, worker, range(saved_after, 12))
    assert snapshots.load(stream.transport).model_version == 20 * saved_after
    expected = worker.trained.predict(PROBE).probabilities
    for other in stream.worker(snapshots=snapshots), stream.worker():
        assert other.ledger.drifts == worker.ledger.drifts != []
        np.testing.assert_allclose(other.trained.predict(PROBE).probabilities, expected, atol=1e-4)
