import json
import math
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.oracles.web.progress import ProgressView
from askwise.service.view import View
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Metrics
from support.stream import rows, truth


def status(stream, *flags):
    settings = stream.settings()
    place = ["--broker", settings.broker, "--name", settings.name]
    return CliRunner().invoke(app, ["status", *place, *flags], catch_exceptions=False).output


def answer(stream, worker, start, stop):
    queries = stream.queries()[start:stop]
    stream.answer(*({"id": q["id"], "labels": truth(q["instance"])} for q in queries))
    stream.drain(worker)


def test_status_and_metrics_wait_for_enough_answers_and_then_agree(stream):
    metrics = Metrics()
    worker = stream.worker(metrics=metrics, audit_share=0.5)
    gauges = Gauges(stream.transport, stream.topics, metrics)

    def gauge(name, **labels):
        gauges.read(worker)
        return metrics.registry.get_sample_value(f"askwise_{name}", labels)

    assert "not enough yet: 30 more audit answers needed" in status(stream)
    assert math.isnan(gauge("quality", measure="micro_f1", bound="estimate"))
    assert math.isnan(gauge("predictions_changed_ratio"))
    for start in range(0, 100, 20):
        stream.send(rows(10 * start, 10 * start + 200))
        stream.drain(worker)
        answer(stream, worker, start, None)

    report, text = json.loads(status(stream, "--json")), status(stream)
    micro, bug = report["quality"]["micro_f1"], report["quality"]["labels"]["bug"]
    assert (report["quality"]["audits"], report["quality"]["instances"]) == (40, 800)
    assert "micro-F1     {estimate:.2f} ({low:.2f} to {high:.2f})".format(**micro) in text
    assert report["learning"]["model_versions"] == [20, 40]  # 80 still waits for fresh rows
    assert not report["learning"]["trusted"] and "learning " not in text
    assert gauge("quality", measure="micro_f1", bound="low") == micro["low"] > 0.7
    assert gauge("label_quality", label="bug", measure="recall") == bug["recall"]["estimate"]
    assert gauge("predictions_changed_ratio") == report["learning"]["changed"]


def test_a_stream_that_is_fed_at_once_and_answered_later_is_probed(stream):
    worker = stream.worker()
    stream.send(rows(0, 600))
    stream.drain(worker)
    answer(stream, worker, 0, 20)
    assert stream.status()["learning"] is None
    answer(stream, worker, 20, 60)
    learning = stream.status()["learning"]
    assert learning["model_versions"] == [20, 60] and 0 < learning["changed"] < 0.5


def test_every_label_is_estimated_before_any_audit_and_again_after_a_change(stream):
    metrics = Metrics()
    worker = stream.worker(metrics=metrics, audit_share=0)
    stream.send(rows(0, 600))
    stream.drain(worker)
    assert "each label" not in status(stream)
    answer(stream, worker, 0, 2)
    assert "with under 30 answers, these can be far too high or low" in status(stream)
    answer(stream, worker, 2, 30)
    found, text = stream.status()["label_estimates"], status(stream)
    assert (found["basis"], found["answers"]) == ("leave-one-out", 30) and found["unanswered"] > 100
    assert {row["label"] for row in found["labels"]} == set(worker.ledger.config.labels)
    Gauges(stream.transport, stream.topics, metrics).read(worker)
    for row in found["labels"]:
        series = {"label": row["label"], "measure": "f1"}
        assert (
            metrics.registry.get_sample_value("askwise_label_estimate", series) == row["f1"] > 0.5
        )
        assert re.search(rf"{row['label']} +F1 ~{row['f1']:.2f}", text)
    offset = worker.ledger.offset
    stream.drain(worker)
    assert worker.ledger.offset == offset

    settings = stream.settings()
    place = ["--broker", settings.broker, "--name", settings.name]
    assert not CliRunner().invoke(app, ["configure", *place, "--decide", "bug=0.99999"]).exit_code
    stream.drain(worker)
    weakest = stream.status()["label_estimates"]["labels"][0]
    assert weakest["label"] == "bug" and weakest["recall"] < 0.3


def test_the_pages_curve_follows_the_model_and_not_its_hard_queries(stream):
    worker, X = stream.worker(budget="150", max_pending=30), np.random.default_rng(0).random(4000)
    noisy = np.where(abs(X - 0.5) < 0.05, np.arange(4000) % 2, X > 0.5)  # hard only at the border
    stream.send([{"id": n, "features": [x]} for n, x in enumerate(X.tolist())])
    stream.drain(worker)
    while ids := list(worker.ledger.pending):
        labels = (["bug" if noisy[int(id_)] else "billing"] for id_ in ids)
        stream.answer(*({"id": id_, "labels": said} for id_, said in zip(ids, labels, strict=True)))
        stream.drain(worker)
    view = View(stream.transport, stream.settings())
    view.follow()
    curve = ProgressView(stream.transport, stream.topics, view).report()["curve"]
    assert curve[-1] == (150, pytest.approx(0.95, abs=0.05))
