"""A real broker that is as strict as a hosted one. tests/kafka/Policy.java has its rules."""

import re
import shlex
from threading import Event, Thread

import pytest
from kafka import KafkaAdminClient, errors
from kafka.admin import ConfigResource
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.transports.base import AccessDenied, BrokerRefusal
from askwise.service.worker import runner
from askwise.service.worker.metrics import Health, Metrics
from support.rights import Right, in_the_table
from support.stream import open_stream, rows
from support.transports import until

WORKER = [right for right in in_the_table() if right.role == "worker"]
SAFE = {"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"}


@pytest.fixture
def under(own_broker, stream_name):
    return lambda rule: open_stream(own_broker.address, f"{rule}-{stream_name}")


def doctor(*flags):
    result = CliRunner().invoke(app, ["doctor", *flags], catch_exceptions=False)
    assert result.exit_code == ("FAILED" in result.stdout)
    return " ".join(result.stdout.split())


def create(admin, topic, configs, partitions=1):
    new = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
    admin.create_topics({topic: new}, wait_for_metadata=True)


def topics_of(admin, stream):
    return [name for name in admin.list_topics() if name.startswith(stream.topics.stream)]


def serves(stream, transport=None):
    worker = stream.worker(transport, budget="100%")
    stream.send(rows(0, 3))
    until(lambda: stream.drain(worker) or len(stream.queries()) == 3)
    worker.close()


@pytest.mark.parametrize(
    ("rule", "refused"),
    [
        ("serverless", {"min.insync.replicas", "unclean.leader.election.enable"}),
        ("picky", {"max.message.bytes", "retention.bytes", "cleanup.policy"}),
    ],
)
def test_a_worker_goes_on_without_settings_that_it_can_spare(under, admin, caplog, rule, refused):
    with under(rule) as stream:
        said = doctor(*stream.settings().stream_flags())
        assert "Nothing failed" in said
        assert not topics_of(admin, stream)
        serves(stream)
    for text in said, caplog.text:
        assert sorted(re.findall(r"the broker refuses ([\w.]+)=", text)) == sorted(refused)
    journal = stream.topics.journal
    actual = admin.describe_configs([ConfigResource("topic", journal)])["topic"][journal]
    assert {name: actual[name]["value"] for name in SAFE} == SAFE


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("forgetful", "refuses retention.ms=-1 .* is 604800000 .* broker may delete its entries"),
        ("clockless", "refuses message.timestamp.type=LogAppendTime for the journal"),
        ("narrow", r"4 partition.*against the policy.* Set partitions or replication_factor"),
    ],
)
def test_a_worker_stops_at_one_that_it_needs_and_creates_nothing(under, admin, rule, message):
    with under(rule) as stream:
        with pytest.raises(BrokerRefusal, match=message):
            stream.worker(partitions=4)
        assert re.search(f"FAILED topics .*{message}", doctor(*stream.settings().stream_flags()))
        assert not topics_of(admin, stream)


def test_an_administrators_topics_may_differ_in_what_does_no_harm(under, admin, caplog):
    with under("forgetful") as stream:
        create(admin, stream.topics.journal, SAFE | {"retention.ms": str(2**63 - 1)})
        create(admin, stream.topics.labels, {})
        create(admin, stream.topics.queries, {"max.message.bytes": "100000"})
        serves(stream)
        said = doctor(*stream.settings().stream_flags())
    for text in said, caplog.text:
        assert f"{stream.topics.labels} has message.timestamp.type=CreateTime" in text
    assert f"dead letter: raise max.message.bytes of {stream.topics.queries}," in said


def test_a_broker_without_describe_configs_holds_no_journal(site, monkeypatch):
    def unsupported(*_, **__):
        raise errors.IncompatibleBrokerVersion("DescribeConfigsRequest")

    monkeypatch.setattr(KafkaAdminClient, "describe_configs", unsupported)
    with pytest.raises(BrokerRefusal, match="cannot be checked, so the broker may delete"):
        site.stream.worker()
    site.stream.send(rows(0, 1))  # the other topics need no such request


def test_a_running_worker_tells_when_its_journal_gets_a_retention(site, admin, monkeypatch, caplog):
    monkeypatch.setattr(runner, "_RECHECK_SECONDS", 0.2)
    stop, restored = Event(), Event()
    settings = site.stream.settings(labels="a,b", snapshot_dir=str(site.file.parent))
    running = runner.Runner(settings, Metrics(), Health(), stop)
    (thread := Thread(target=running.run, args=[restored.set])).start()
    try:
        assert restored.wait(30)
        week = ConfigResource("topic", site.topics.journal, {"retention.ms": "604800000"})
        admin.alter_configs([week])
        until(lambda: "the broker may delete its entries" in caplog.text)
        assert thread.is_alive()
    finally:
        stop.set()
        thread.join()


def test_the_printed_setup_is_the_manuals_and_is_all_that_a_worker_needs(site, admin, monkeypatch):
    assert doctor(*site.flags("worker")).endswith("4 failures.")  # not one for each topic
    site.grant(r._replace(operation="Describe") for r in WORKER if r.operation == "Create")
    with site.connect("worker") as transport, pytest.raises(AccessDenied, match="--print-setup"):
        site.stream.worker(transport)
    assert doctor(*site.flags("worker")).count("lacks the right Create") == 6

    monkeypatch.setenv("ASKWISE_REPLICATION_FACTOR", "1")
    script, rights = site.run("worker", "doctor", "--print-setup").stdout, []
    for verb, *words in map(shlex.split, re.findall(r"(?m)^\w+ --.*", script.replace("\\\n", ""))):
        values = words[1::2]
        if verb == "create":
            create(admin, values[0], dict(each.split("=") for each in values[3:]), int(values[1]))
        else:
            role, operation = values[0].removeprefix("User:"), values[1]
            for flag, name in zip(words[4::2], values[2:], strict=True):
                rights.append(Right(role, operation, flag[2:], name.replace(site.name, "tickets")))
    manual = [r for r in in_the_table() if r.operation != "Create" and r.role != "reader"]
    assert sorted(rights) == sorted(manual)
    site.grant(rights)
    for role in {right.role for right in rights}:
        assert f"has the rights of the role {role}" in doctor("--role", role, *site.flags(role))
        assert "Nothing failed" in doctor("--role", role, *site.flags(role))
    with site.connect("worker") as transport:
        serves(site.stream, transport)
    assert "give 3 instance(s)" in doctor(*site.flags("worker"))


def test_doctor_names_every_missing_right_before_the_stream_exists(site):
    lacking = [
        Right("worker", "Write", "topic", "tickets.queries"),
        Right("worker", "Read", "group", "tickets.learners"),
        Right("worker", "Read", "group", "tickets.workers"),
    ]
    only_describe = Right("worker", "Describe", "group", "tickets.workers")
    site.grant([only_describe, *(each for each in WORKER if each not in lacking)])
    said, name = doctor(*site.flags("worker")), site.name
    assert f"allow this login Read on group {name}.workers, group {name}.learners FAILED" in said
    assert f"allow this login Write on topic {name}.queries ok" in said
    assert said.endswith("2 failures.")


def test_doctor_tells_of_a_wrong_password_and_goes_on(own_broker, monkeypatch):
    login = own_broker.login("PLAIN", tls=False) | {"sasl_plain_password": "not-this-one"}
    for name, value in login.items():
        monkeypatch.setenv(f"ASKWISE_KAFKA__{name.upper()}", value)
    said = doctor("--broker", own_broker.listeners["LOGIN"], "--labels", "a,b")
    assert re.search("FAILED connection .*password.* ok model", said)
    assert "not-this-one" not in said
