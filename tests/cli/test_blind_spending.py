import json
import re
import threading
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.reports.learning_gain import BlindSpendingWatch
from askwise.service.transports.base import BrokerRefusal
from askwise.service.transports.embedded import EmbeddedTransport
from askwise.service.worker.metrics import Health, Metrics
from askwise.service.worker.runner import Runner
from support.stream import open_stream, rows, truth
from support.transports import until


@pytest.fixture
def stream(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows(0, 300))))
    with open_stream("askwise.db", "askwise") as stream:
        yield stream


def send(*flags):
    result = CliRunner().invoke(app, ["send", "rows.jsonl", *flags], catch_exceptions=False)
    assert result.stdout.startswith("Sent 300 instances")
    return result.stderr.splitlines()[1:]


@pytest.mark.parametrize(
    ("flags", "spent"),
    [
        ({"budget": "10%"}, "30 of the budget's 30"),
        ({"budget": "100"}, "100 of the budget's 100"),
        ({"budget": "100", "max_pending": 60}, "60 of the budget's 100"),
        ({"budget": "100", "max_pending": 10}, None),
        ({"budget": "1000"}, None),
        ({"budget": "5%"}, None),
        ({"budget": ["10%", "5000"]}, None),
        ({"budget": ["100", "200/hour"]}, None),
    ],
)
def test_send_foretells_what_the_worker_spends(stream, flags, spent):
    worker = stream.worker(**flags)
    warnings = send()
    assert len(warnings) == bool(spent)
    if spent:
        assert all(words in warnings[0] for words in (spent, "askwise label", "--max-pending"))
        stream.drain(worker)
        assert len(stream.queries()) == int(spent.split()[0])
        assert send() == []


def follow(advice):
    command = re.search(r"`askwise (configure [^`]*)`", advice)[1]
    assert not CliRunner().invoke(app, command.split(), catch_exceptions=False).exit_code


def answer_to_the_end(stream, worker):
    stream.drain(worker)
    while pending := list(worker.ledger.pending.values()):
        instances = (each.asked.instance.to_json() for each in pending)
        stream.answer(*({"id": each["id"], "labels": truth(each)} for each in instances))
        stream.drain(worker)
    return stream.status()


@pytest.mark.parametrize("budget", ["10%", "30", ["10%", "50"]])
def test_the_advice_of_send_spends_the_same_budget_with_the_answers_in(stream, budget):
    worker = stream.worker(budget=budget)
    follow(*send())
    assert answer_to_the_end(stream, worker)["asked"] == 30
    assert sum(query["model_version"] > 0 for query in stream.queries()) == 20


@pytest.mark.parametrize("budget", ["20%", "60", ["20%", "60"]])
def test_the_advice_of_status_brings_an_estimate_of_quality(stream, budget):
    worker = stream.worker(budget=budget, audit_share=0.5)
    send()
    why, how, _ = answer_to_the_end(stream, worker)["quality_advice"]
    assert "30 answered audits asked before the model had learned any answer" in why
    if "configure" in how:
        follow(how)
    if more := re.search(r"(\d+) more instances", how):
        stream.send(rows(300, 300 + int(more[1])))
    status = answer_to_the_end(stream, worker)
    assert status["quality"]["micro_f1"] and not status["quality_advice"]
    assert status["asked"] == 120


def test_send_is_silent_before_the_stream_when_paced_and_after_an_answer(stream):
    assert send("--name", "unstarted") == []
    worker = stream.worker(budget="100")
    assert send("--rate", "100000") == []
    stream.drain(worker)
    stream.answer_all()
    stream.drain(worker)
    CliRunner().invoke(app, ["configure", "--budget", "400"], catch_exceptions=False)
    assert send() == []


@pytest.mark.parametrize("call", ["end_offsets", "reader"])
def test_send_is_silent_where_it_may_not_read_the_journal(stream, monkeypatch, call):
    def refuse(*_):
        raise BrokerRefusal("not allowed")

    stream.worker(budget="100")
    monkeypatch.setattr(EmbeddedTransport, call, refuse)
    assert send() == []


def test_serve_warns_once(stream, caplog):
    send()
    settings, stop = stream.settings(labels="bug,billing", budget="100"), threading.Event()
    thread = threading.Thread(target=Runner(settings, Metrics(), Health(), stop).run)
    thread.start()
    try:
        until(lambda: "askwise label" in caplog.text)
        stream.answer_all()
        until(lambda: stream.status()["answered"] == 100)
    finally:
        stop.set()
        thread.join()
    assert caplog.text.count("of the budget's 100 queries are chosen before any answer") == 1


def watched(stream, worker, arrivals, finds_backlog):
    """The seconds at which it warns, when `arrivals` instances come in each."""
    watch, seen, warned = BlindSpendingWatch(worker.ledger, finds_backlog), 0, []
    for second, count in enumerate(arrivals):
        if count:
            stream.send(rows(seen, seen := seen + count))
            stream.drain(worker)
        if not watch.is_over and watch.warning(seen, second):
            warned.append(second)
    return warned


@pytest.mark.parametrize(
    ("arrivals", "finds_backlog", "warned"),
    [
        ([300] + [0] * 99, True, [2]),
        ([300] + [0] * 99, False, [60]),
        ([300] + [10] * 5 + [0] * 4, True, []),
        (([300] + [0] * 30) * 3, False, []),
    ],
)
def test_a_share_is_warned_of_only_when_nothing_flows(stream, arrivals, finds_backlog, warned):
    worker = stream.worker(budget="10%")
    assert watched(stream, worker, arrivals, finds_backlog) == warned
    assert watched(stream, worker, [0] * 99, finds_backlog=True) == [], "after a restart"
