"""The manual's table of rights is enough for each role, and nothing in it is spare."""

import json
import re
from contextlib import closing

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.files import open_table
from askwise.service.operations.dead_letters import read_letters
from askwise.service.operations.send import Sender, SendPlan
from askwise.service.operations.status import stream_status
from askwise.service.oracles import AnswerKey, ReplayOracle
from askwise.service.oracles.call import CallOracle
from askwise.service.oracles.web import WebOracle
from askwise.service.oracles.web.forms import AnswerForm, AnswersForm, LeaseForm
from askwise.service.transports.base import AccessDenied, BrokerRefusal
from askwise.service.view import read_view
from support.moving import half_finished, open_queries
from support.operating import refusal_of
from support.processes import wait_for
from support.rights import Right, Site, in_the_commands, in_the_table
from support.stream import open_stream, rows
from support.transports import Member, until
from support.web import Annotator, insist

TABLE = in_the_table()
SEARCHING_QUERIES = Right("worker", "Read", "topic", "tickets.queries")  # it can do without


def test_the_commands_grant_the_table():
    assert sorted(in_the_commands()) == sorted(TABLE)
    assert {right.role for right in TABLE} == JOBS.keys()
    with_journal = {each.role for each in TABLE if each.name == "tickets.journal"}
    assert with_journal == {"worker", "operator", "page"}


@pytest.mark.slow
def test_every_command_works_with_the_rights_of_its_role(site, processes, tmp_path):
    site.grant(TABLE)
    stream, topics = site.stream, site.topics
    serve = ["serve", "--labels", "bug,billing", "--budget", "4", "--http", "off"]
    worker = processes.askwise(*serve, *site.flags("worker"))
    worker.wait_for_log("took over partitions")

    sent = site.run("sender", "send", site.file)
    assert "Sent 20 instances" in sent.stdout
    assert sent.stderr.count(f"may not read {topics.journal}") == 1
    wait_for(lambda: len(stream.queries()) == 4, "the queries")
    with site.connect("reader") as transport:
        assert Member(transport.subscribe(f"{site.name}.my-app", topics.predictions)).offsets(1)

    page = processes.askwise("oracle", "web", "--http", "127.0.0.1:0", *site.flags("page"))
    url = page.wait_for_log(r" at (http\S+)")[1].rstrip("/")
    for query in (ada := Annotator(url, "ada")).take(2):
        assert "may not read the stream's figures" in insist(f"{url}/api/progress")["caveat"]
        assert ada.answer(query["id"], ["bug"]) == []
    assert "Answered 2" in page.stop()
    assert "cannot be read" not in page.log

    (tmp_path / "broken.py").write_text("def answer(query):\n    raise ValueError('no')\n")
    call = ["oracle", "call", "broken:answer", "--retries", "0", "--idle-exit", "0s"]
    assert "gave up on 4" in processes.askwise(*call, *site.flags("function")).finish()
    replay = ["oracle", "replay", site.file, "--idle-exit", "0s"]
    replaying = processes.askwise(*replay, *site.flags("replay"))
    assert "Answered 4" in replaying.finish()
    assert replaying.log.count(f"may not read {topics.journal}") == 1

    assert "could not be checked" in site.run("importer", "send", site.file, "--labelled").stderr
    assert "revision 2" in site.run("operator", "configure", "--budget", "5").stdout
    stream.drain()
    status = json.loads(site.run("operator", "status", "--json").stdout)
    assert (status["seen"], status["answered"], status["answers_waiting"]) == (20, 20, 0)
    assert "Wrote 20 labelled" in site.run("operator", "export").stderr
    assert "oracle_failed" in site.run("operator", "dead-letters").stdout
    worker.stop()
    assert "lacks the right" not in worker.log


def test_a_missing_right_ends_serve_at_once(site, processes):
    site.grant(each for each in TABLE if each.name != "tickets.learners")
    worker = processes.askwise("serve", "--labels", "a", "--http", "off", *site.flags("worker"))
    assert refusal_of(worker).endswith(f"lacks the right Read on group {site.name}.learners")
    assert "trying again" not in worker.log


def test_the_conveniences_come_with_the_rights_that_the_manual_names(site):
    site.stream.worker(budget="10").close()
    site.grant(
        [
            *TABLE,
            Right("sender", "Read", "topic", "tickets.journal"),
            Right("page", "Describe", "topic", "tickets.instances"),
            Right("page", "Describe", "group", "tickets.workers"),
        ]
    )
    assert "may not read" not in site.run("sender", "send", site.file).stderr
    with site.connect("page") as transport, WebOracle(transport, site.topics, 60) as oracle:
        assert until(lambda: done(oracle, oracle.progress()).get("status"))["revision"] == 1


def test_a_login_that_may_only_describe_a_topic_is_told_to_get_read(site):
    site.grant(
        [
            Right("reader", "Describe", "topic", "tickets.predictions"),
            Right("reader", "Read", "group", "tickets.my-app"),
        ]
    )
    message = f"lacks the right Read on topic {site.topics.predictions}"
    with site.connect("reader") as transport, pytest.raises(AccessDenied, match=message):
        read_predictions(site, transport)


@pytest.mark.parametrize(("may_read", "published"), [(True, 4), (False, 7)])
def test_a_worker_that_may_read_the_queries_repeats_only_the_lost_one(site, may_read, published):
    site.grant(each for each in TABLE if may_read or each != SEARCHING_QUERIES)
    stream, topic = site.stream, site.topics.queries
    with site.connect("worker") as transport:
        worker = stream.worker(transport, budget="100%", partitions=1)
        stream.send(rows(0, 4))
        until(lambda: stream.drain(worker) or len(open_queries(stream)) == 4)
        stream.transport.delete_before(topic, {0: 1})
        until(lambda: stream.drain(worker) or len(open_queries(stream)) > 3)
        worker.close()
    assert len(open_queries(stream)) == published


def test_erasing_compacting_and_moving_work_with_their_rights(site, own_broker, admin, tmp_path):
    rights, file = [*TABLE, *in_the_table("command")], tmp_path / "backup"
    site.grant(rights)
    half_finished(site.stream)
    site.run("operator", "erase", open_queries(site.stream)[0]["id"], "--yes")
    site.run("operator", "retract", "--annotator", "ann", "--yes")
    assert "(retention.ms)" in site.run("compact", "compact", "--yes").stdout
    site.run("backup", "backup", file)
    with open_stream(own_broker.address, f"{site.name}-new") as stream:
        new = Site(own_broker, admin, stream, tmp_path)
        new.grant(rights)
        assert "20 asked, 7 pending" in new.run("restore", "restore", file).stdout


def test_results_work_with_their_rights_and_not_without(site, own_broker, admin, tmp_path):
    usual, more, file = [*TABLE, *in_the_table("command")], in_the_table("to"), tmp_path / "backup"
    site.grant(usual)
    with site.connect("worker") as transport:
        with pytest.raises(AccessDenied, match=site.topics.results):
            site.stream.worker(transport, results=True, budget="0")
        site.stream.send(rows(0, 3))
        site.grant(more)
        with closing(site.stream.worker(transport)) as worker:
            site.stream.drain(worker)
    with site.connect("reader") as transport:
        assert Member(transport.subscribe(f"{site.name}.my-app", site.topics.results)).offsets(3)
    site.run("operator", "erase", "r0", "--yes")
    assert "Wrote 2 results" in site.run("operator", "export", "--results").stderr
    assert site.topics.results in site.run("compact", "compact", "--yes").stdout
    site.run("backup", "backup", file)
    with open_stream(own_broker.address, f"{site.name}-new") as stream:
        new = Site(own_broker, admin, stream, tmp_path)
        new.grant(usual + more)
        new.run("restore", "restore", file)
        assert "Wrote 2 results" in new.run("operator", "export", "--results").stderr


def done(oracle, work):
    oracle.step()
    return work.result(0)


def serve(site, transport):
    worker = site.stream.worker(transport)
    site.stream.send(rows(0, 20), b"not JSON")
    site.stream.answer({"instance": rows(20, 21)[0], "labels": ["bug"]})
    site.stream.drain(worker)


def send(site, transport, labelled=False):
    site.stream.transport.ensure_topics(site.topics.specs())
    with open_table(site.file) as table:
        Sender(transport, site.topics, SendPlan(labelled)).send(table)


def ask_with_a_history(site):
    site.stream.transport.ensure_topics(site.topics.specs())
    site.stream.answer({"id": "earlier", "labels": []})
    site.stream.put(site.topics.queries, {"id": "a", "label_set": ["bug"], "instance": {}})


def call(site, transport):
    ask_with_a_history(site)
    settings = site.stream.settings(call={"retries": 0}).call
    with CallOracle(transport, site.topics, lambda query: ["no such label"], settings) as oracle:
        until(lambda: oracle.step(0.05))


def replay(site, transport):
    ask_with_a_history(site)
    with ReplayOracle(transport, site.topics, AnswerKey(("bug",), {"a": ["bug"]})) as oracle:
        until(lambda: oracle.step(0.05))


def annotate(site, transport):
    worker = site.stream.worker(budget="100%", partitions=1)
    site.stream.send(rows(0, 1))
    until(lambda: site.stream.drain(worker) or site.stream.queries())
    worker.close()
    site.stream.answer({"id": "earlier", "labels": []})

    def lease():
        leased = done(oracle, oracle.lease(LeaseForm(annotator="ada")))
        if "cannot be read" in leased.get("collecting", ""):  # the page stays up, and says so
            raise AccessDenied(leased["collecting"])
        return leased["queries"]

    with WebOracle(transport, site.topics, 60) as oracle:
        answers = [AnswerForm(id=until(lease)[0]["id"], labels=["bug"])]
        done(oracle, oracle.answer(AnswersForm(annotator="ada", answers=answers)))


def read_predictions(site, transport):
    site.stream.transport.ensure_topics(site.topics.specs())
    site.stream.put(site.topics.predictions, {})
    with closing(
        transport.subscribe(f"{site.name}.my-app", site.topics.predictions)
    ) as subscription:
        Member(subscription).offsets(1)


def operate(site, transport):
    site.stream.worker().close()
    site.stream.answer({"id": "waiting", "labels": []})
    site.stream.put(site.topics.dead_letters, {})
    ledger, waiting = read_view(transport, site.stream.settings())
    if waiting.refusal:  # the commands go on without those answers, and say so
        raise AccessDenied(waiting.refusal)
    stream_status(transport, site.topics, ledger)
    list(read_letters(transport, site.topics))
    flags = ["configure", "--budget", "5", *site.flags("operator")]
    CliRunner().invoke(app, flags, catch_exceptions=False)


JOBS = {
    "worker": serve,
    "sender": send,
    "importer": lambda site, transport: send(site, transport, labelled=True),
    "function": call,
    "replay": replay,
    "page": annotate,
    "reader": read_predictions,
    "operator": operate,
}


@pytest.mark.slow
@pytest.mark.parametrize("right", [r for r in TABLE if r != SEARCHING_QUERIES], ids=" ".join)
def test_a_missing_right_is_named(site, right):
    site.grant(each for each in TABLE if each.role == right.role and each != right)
    with site.connect(right.role) as transport, pytest.raises(BrokerRefusal) as caught:
        JOBS[right.role](site, transport)
    assert re.search(rf"\b{right.operation}\b", str(caught.value))
    assert right.on(site.name) in str(caught.value)
