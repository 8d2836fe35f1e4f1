import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.worker.gauges import Gauges
from askwise.service.worker.metrics import Metrics
from askwise.service.worker.round import Worker
from askwise.service.worker.runner import restore
from support.stream import open_stream, rows, truth


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "askwise.db", "test") as opened:
        yield opened


def askwise(stream, *words):
    place = ["--broker", stream.settings().broker, "--name", "test"]
    return CliRunner().invoke(app, [*words, *place], catch_exceptions=False).output


def start(stream, **flags):
    return stream.worker(**{"agreement": 0.9, "budget": None} | flags)


def answer(stream, worker):
    waiting = [query for query in stream.queries() if query["id"] in worker.ledger.pending]
    stream.answer(*({"id": q["id"], "labels": truth(q["instance"])} for q in waiting))


def flow(stream, workers, first, last):
    for at in range(first, last, 100):
        stream.send(*rows(at, at + 100))
        stream.drain(*workers)
        answer(stream, workers[0])
        stream.drain(*workers)


def test_two_workers_keep_one_account_which_status_and_the_metrics_show(stream):
    metrics = Metrics()
    workers = [start(stream, partitions=2, metrics=metrics), start(stream, partitions=2)]
    stream.drain(*workers)
    flow(stream, workers, 0, 600)
    report = json.loads(askwise(stream, "status", "--json"))["cascade"]
    asked = len({query["id"] for query in stream.queries()})
    assert (report["instances"], report["asked"], report["unpaid"]) == (600, asked, 0)
    assert 100 <= asked < 300
    shown = askwise(stream, "status")
    assert f"{report['agreement']['estimate']:.1%} (" in shown and "no budget" not in shown
    assert f"calls saved  {600 - asked}" in shown
    Gauges(stream.transport, stream.topics, metrics).read(workers[0])
    value = metrics.registry.get_sample_value
    assert value("askwise_agreement", {"bound": "low"}) == report["agreement"]["low"]
    assert value("askwise_cascade_instances", {"fate": "model"}) == 600 - asked


def lose_commits(stream, worker, work):
    """As if the worker had been killed before it could commit any of that work."""
    place = stream.topics.group("workers"), stream.topics.instances
    committed = stream.transport.committed(*place)
    work()
    worker.close()
    with closing(stream.transport.subscribe(*place)) as member:
        assert member.poll(1).assigned and member.commit(committed)


def test_a_pool_that_is_read_again_is_still_marked_as_unpaid(stream):
    worker = start(stream, budget="10")
    flow(stream, [worker], 0, 100)
    lose_commits(stream, worker, lambda: flow(stream, [worker], 100, 200))
    stream.drain(start(stream))
    sources = [r["source"] for r in stream.messages(stream.topics.results) if r["id"] == "r150"]
    assert sources == ["no-budget"] * 2


def test_a_pool_that_is_read_again_is_neither_asked_for_nor_counted_again(stream):
    worker = start(stream)
    flow(stream, [worker], 0, 200)
    lose_commits(stream, worker, lambda: flow(stream, [worker], 200, 400))
    askwise(stream, "configure", "--agreement", "0.999")  # by which all would be asked for
    before = {query["id"] for query in stream.queries()}
    stream.send(*rows(400, 450))
    stream.drain(start(stream))
    new = {query["id"] for query in stream.queries()} - before
    assert new and new <= {row["id"] for row in rows(400, 450)}
    assert stream.status()["cascade"]["instances"] == 50


def test_a_backlog_waits_for_the_oracle_so_that_the_model_can_take_over(broker, stream_name):
    with open_stream(broker, stream_name) as stream:
        worker = start(stream, max_pending=60)
        stream.send({"instances": rows(0, 300)})
        while not worker.ledger.pending:
            worker.step(0.02)
        stream.send(*rows(300, 500))
        for _ in range(3):
            worker.step(0.02)
        assert (len(stream.queries()), len(stream.predictions())) == (60, 300)
        while (report := stream.status()["cascade"])["instances"] < 500:
            answer(stream, worker)
            worker.step(0.02)
            assert len(worker.ledger.pending) <= 60
        assert report["asked"] < 300 and not report["unpaid"]
        assert [row["id"] for row in stream.predictions()] == [row["id"] for row in rows(0, 500)]


def test_queries_that_wait_too_long_count_as_the_models_and_hold_nothing_up(stream):
    worker = start(stream, max_pending=20)
    stream.send(*rows(0, 50))
    while not worker.ledger.pending:
        worker.step(0)
    assert worker.step(0) == 0 and len(stream.queries()) == 20
    askwise(stream, "configure", "--result-wait", "0")
    worker.step(0)
    assert len(stream.queries()) == 50
    stream.drain(worker)
    report = stream.status()["cascade"]
    assert (report["unanswered"], report["waiting"], report["agreement"]["low"]) == (50, 0, 0)
    answer(stream, worker)
    stream.drain(worker)
    assert stream.status()["cascade"]["agreement"]["low"] == 1


def test_a_backlog_waits_for_training_too(stream):
    settings = stream.settings(labels="bug,billing", agreement=0.9, max_pending=60, pool_wait=0)
    metrics = Metrics()
    journal, trainer = restore(settings, stream.transport, metrics, True, None)
    with closing(Worker(settings, stream.transport, journal, trainer, metrics)) as worker:
        stream.send(*rows(0, 400))
        while stream.status()["cascade"]["instances"] < 400:
            answer(stream, worker)
            worker.step(0.01)
    queries = [query.asked for query in worker.ledger.queries.first.values()]
    assert max(count - each.model_version for count, each in enumerate(queries, 1)) <= 60


def test_a_budget_that_a_stream_has_stays_and_one_that_was_implied_goes(stream):
    worker = start(stream)
    assert "budget: 100% -> 5%" in askwise(stream, "configure", "--agreement", "off")
    assert "budget of 5% stays hard" in askwise(stream, "configure", "--agreement", "0.9")
    flow(stream, [worker], 0, 200)
    assert len(stream.queries()) == 10
    assert "no budget    190 instances got the model's labels" in askwise(stream, "status")


def test_label_says_that_it_is_for_streams(tmp_path):
    (tmp_path / "rows.csv").write_text("text\nhello\n")
    words = ["label", str(tmp_path / "rows.csv"), "--labels", "a", "--agreement", "0.9"]
    result = CliRunner().invoke(app, words)
    assert '--until "rows>=0.9"' in f"{result.output}{result.exception}"
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
