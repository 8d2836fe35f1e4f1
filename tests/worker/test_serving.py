import json
import logging

import jsonschema
import pytest

from askwise.service.errors import InputError
from askwise.service.messages import schemas
from askwise.service.operations.configure import reconfigure
from askwise.service.storage.journal import Journal, read_ledger
from support.data import ROOT
from support.stream import rows, truth


def configure(stream, **flags):
    journal = Journal(
        stream.transport, stream.topics.journal, read_ledger(stream.transport, stream.topics)
    )
    return reconfigure(journal, stream.settings(**flags))


def test_the_published_schemas_are_the_models_own():
    for topic, schema in schemas().items():
        assert json.loads((ROOT / "docs/reference/schemas" / f"{topic}.json").read_text()) == schema


def test_the_loop_learns_and_its_messages_follow_the_schemas(each_stream):
    stream, worker = each_stream, each_stream.worker(query_ttl="1h", results=True)
    stream.send({"instances": rows(0, 300)}, b"oops")
    stream.drain(worker)
    [first] = stream.messages(stream.topics.predictions)
    assert first["model_version"] == 0 and not any(row["labels"] for row in first["predictions"])
    stream.answer_all()
    stream.drain(worker)
    stream.send(rows(300, 400))
    stream.drain(worker)

    pairs = zip(stream.predictions()[300:], rows(300, 400), strict=True)
    assert sum(set(row["labels"]) == set(truth(sent)) for row, sent in pairs) > 70
    audits = [query for query in stream.queries() if query["reason"] == "audit"]
    assert [(query["suggested"], query["probabilities"]) for query in audits] == [([], {})] * 4
    assert any(query["suggested"] for query in stream.queries())
    counts = {"seen": 400, "asked": 40, "pending": 10, "answered": 30, "model_version": 30}
    assert stream.status().items() >= counts.items()
    for topic, schema in schemas().items():
        name = f"{stream.topics.stream}.{topic}"
        messages = [rows(0, 2)] if topic == "instances" else stream.messages(name)
        assert messages
        for message in messages:
            jsonschema.validate(message, schema)


def test_single_instances_are_gathered_by_count_and_time(stream):
    now = [1000.0]
    worker = stream.worker(budget="50%", pool_size=10, pool_wait=5, clock=lambda: now[0])
    asked = []
    for count, wait in [(9, 0), (1, 0), (4, 4.9), (0, 0.2)]:
        start = len(stream.predictions())
        stream.send(*rows(start, start + count))
        while len(stream.predictions()) < start + count:
            worker.step(0.01)
        now[0] += wait
        worker.step(0)
        asked.append(len(stream.queries()))
    assert asked == [0, 5, 5, 7]


def test_predictions_are_split_to_fit_and_hold_the_top_ten(stream):
    worker = stream.worker(labels=[f"{n}{'x' * 150}" for n in range(30)], budget="0")
    stream.send(rows(0, 2000))
    stream.drain(worker)
    assert len(stream.messages(stream.topics.predictions)) > 3
    assert [len(row["probabilities"]) for row in stream.predictions()] == [10] * 2000


def test_predictions_can_be_turned_off(stream):
    worker = stream.worker(predictions=False)
    stream.send(rows(0, 20))
    stream.drain(worker)
    assert (len(stream.queries()), stream.predictions()) == (2, [])


def test_producers_keep_their_own_fields(stream):
    fields = {
        "id_field": "ticket.key",
        "text_fields": "title,posts.0",
        "feature_fields": "user.plan",
    }
    worker = stream.worker(budget="100%", **fields)
    ticket = {"ticket": {"key": 7}, "title": "Hi", "posts": ["Help"], "user": {"plan": "pro"}}
    stream.send(ticket, {"id": "plain", "text": "As ever"})
    stream.drain(worker)
    assert sorted((query["instance"] for query in stream.queries()), key=len) == [
        {"id": "plain", "text": "As ever"},
        {"id": "7", "features": {"user.plan": "pro"}, "text": "Hi\n\nHelp"},
    ]


def test_an_expired_query_frees_its_slot_for_the_shortlist(stream):
    worker = stream.worker(max_pending=2, query_ttl="50ms", budget="4")
    stream.send(rows(0, 50))
    while len(worker.ledger.queries.first) < 4:
        worker.step(0.02)
    stream.answer_all()
    stream.drain(worker)
    assert stream.status().items() >= {"expired": 2, "answered": 4, "budget_left": 0}.items()


def test_a_seed_example_and_its_correction_may_arrive_together(stream):
    worker = stream.worker()
    seed = {"instance": {"id": "old", "text": "It broke"}, "labels": ["billing"]}
    stream.answer(seed, {"id": "old", "labels": {"bug": True}})
    stream.drain(worker)
    assert stream.status().items() >= {"asked": 0, "answered": 1, "model_version": 2}.items()


def test_a_running_worker_follows_configure(stream):
    worker = stream.worker()
    stream.send(rows(0, 100))
    stream.drain(worker)
    changes = configure(stream, labels="bug,billing,praise", budget="20%", strategy="random")
    assert sorted(changes) == ["budget", "labels", "strategy"]
    assert configure(stream, budget=0.2) == {}
    stream.answer_all()
    stream.send(rows(100, 200))
    stream.drain(worker)
    assert len(stream.queries()) == 40
    assert stream.queries()[-1]["label_set"] == ["bug", "billing", "praise"]
    assert len(stream.predictions()[-1]["probabilities"]) == 3
    assert (worker.trained.version, stream.dead_letters()) == (10, [])


def test_a_later_worker_follows_the_record_and_warns(stream, caplog):
    stream.worker(budget="5%").close()
    with caplog.at_level(logging.WARNING):
        worker = stream.worker(budget="50%")
    assert worker.ledger.config.budget == ("5%",)
    assert [record.args[0] for record in caplog.records] == ["budget"]
    assert "askwise configure" in caplog.text


def test_a_worker_imports_only_what_its_own_settings_name(stream, caplog):
    worker = stream.worker()
    configure(stream, strategy="askwise.strategies.uniform:Random")
    stream.send(rows(0, 20))
    stream.drain(worker)
    assert "allow_modules" in caplog.text and len(stream.queries()) == 2
    with pytest.raises(InputError, match="allow_modules"):
        stream.worker()
    stream.worker(allow_modules="askwise.strategies.uniform")


@pytest.mark.parametrize("flags", [{"labels": None}, {"model": "nope"}])
def test_a_first_worker_with_bad_settings_records_nothing(stream, flags):
    with pytest.raises(InputError):
        stream.worker(**flags)
    assert stream.transport.end_offsets(stream.topics.journal) == {0: 0}
