"""What happens to a stream when brokers of its cluster stop. One file, so that one process
starts the cluster."""

from contextlib import closing, suppress
from functools import partial

import pytest
from kafka.admin import ConfigResource

from askwise.service.settings import load_settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.storage.journal import Journal, holds
from askwise.service.transports import connect
from askwise.service.transports.base import BrokerRefusal, BrokerUnavailable, Position
from support.journal import asked, configured
from support.processes import wait_for
from support.traffic import SERVE, Stream, stream_on
from support.transports import Member, numbered

pytestmark = pytest.mark.timeout(900)


def patiently(call, what):
    def attempt():
        with suppress(BrokerUnavailable):
            return [call()]

    return wait_for(attempt, what)[0]


def describe(cluster, topic):
    with cluster.admin() as admin:
        return admin.describe_topics([topic])[0]["partitions"][0]


def coordinator(cluster):
    """Of every group, since the offsets have one partition."""
    return cluster.brokers[describe(cluster, "__consumer_offsets")["leader_id"]]


def test_with_the_coordinator_down_offsets_are_read_and_a_new_journal_is_whole(
    cluster, stream_name, caplog
):
    topic, journal = stream_name, f"{stream_name}.journal"
    with connect(load_settings(broker=cluster.address)) as transport:
        transport.ensure_topics([TopicSpec(topic)])
        member = Member(transport.subscribe(topic, topic)).owning(1)
        assert member.subscription.commit({0: Position(7)})
        assert transport.committed(topic, topic) == {0: Position(7)}

        coordinator(cluster).run("stop")
        assert patiently(lambda: transport.committed(topic, topic), "offsets") == {0: Position(7)}
        transport.ensure_topics([TopicSpec(journal, journal=True)])
        assert transport.publish(numbered(journal, 1)) == [0]

    with cluster.admin() as admin:
        configs = admin.describe_configs([ConfigResource("topic", journal)])["topic"][journal]
    assert len(describe(cluster, journal)["replica_nodes"]) == 3
    assert configs["min.insync.replicas"]["value"] == "2"
    assert configs["unclean.leader.election.enable"]["value"] == "false"
    assert "can lose entries" not in caplog.text


def test_a_join_outlasts_a_dead_broker_that_the_cluster_still_lists(cluster, stream_name):
    topic = stream_name
    with connect(load_settings(broker=cluster.address)) as transport:
        transport.ensure_topics([TopicSpec(topic)])
        Member(transport.subscribe(topic, topic)).owning(1)
        cluster.wait_until_in_sync([topic])
        coordinator(cluster).run("crash")
        for number in range(15):  # each asks a broker at random
            with closing(transport.subscribe(f"{topic}.{number}", topic)) as subscription:
                assert not subscription.poll(0.4).records


@pytest.fixture
def acknowledged(monkeypatch):
    """The ids that the brokers said they had stored, as instances and as answers."""
    ids = {"send": set(), "answer": set()}

    def noting(name, method):
        def noted(self, batch, *more):
            method(self, batch, *more)
            ids[name].update(batch)

        return noted

    for name in ids:
        monkeypatch.setattr(Stream, name, noting(name, getattr(Stream, name)))
    return ids


def test_a_rolling_restart_and_a_kill_of_each_broker_lose_nothing(
    cluster, processes, stream_name, acknowledged
):
    with stream_on(cluster.address, stream_name) as stream:
        topics = [spec.name for spec in stream.topics.specs()]
        place = ["--broker", cluster.address, "--name", stream_name]
        workers = [processes.askwise("serve", *place, *SERVE) for _ in range(2)]
        for worker in workers:
            worker.wait_for_log("took over")

        def outages():
            return [worker.log.count("trying again") for worker in workers]

        with stream.flowing():
            for action in ("stop", "crash"):
                for number, broker in cluster.brokers.items():
                    cluster.wait_until_in_sync(topics)
                    before = outages()
                    broker.run(action)
                    stream.wait_for_more_answers()
                    assert all(now - then <= 2 for then, now in zip(before, outages(), strict=True))
                    new = [TopicSpec(f"{stream_name}.{action}-{number}")]
                    patiently(partial(stream.transport.ensure_topics, new), "a new topic")
                    broker.run("start")
        stream.check_promises()
        stored = stream.public.messages(stream.topics.instances)
        assert {each["id"] for batch in stored for each in batch} >= acknowledged["send"] != set()
        assert {each["id"] for each in stream.public.answers()} >= acknowledged["answer"] != set()
    for worker in workers:
        worker.stop()
        assert "Traceback" not in worker.log


def test_an_unclean_election_is_warned_of_and_its_loss_is_found(cluster, stream_name, caplog):
    topic = stream_name
    configs = {
        "retention.ms": "-1",
        "message.timestamp.type": "LogAppendTime",
        "unclean.leader.election.enable": "true",
        "min.insync.replicas": "1",
    }
    with cluster.admin() as admin:
        new = {"assignments": {0: [2, 3]}, "configs": configs}
        admin.create_topics({topic: new}, wait_for_metadata=True)
    with (
        connect(load_settings(broker=cluster.address)) as transport,
        closing(Journal(transport, topic)) as running,
        closing(Journal(transport, topic)) as reopened,
        closing(Journal(transport, topic)) as successor,
    ):
        transport.ensure_topics([TopicSpec(topic, journal=True)])
        assert "unclean.leader.election.enable is true" in caplog.text
        assert "it has 2 of the 3 replicas" in caplog.text
        running.propose([configured()])

        cluster.brokers[3].run("stop")
        patiently(lambda: running.propose([asked(f"lost-{n}") for n in range(10)]), "a write")
        patiently(reopened.catch_up, "a read")
        reopened.close()
        snapshot = reopened.fingerprints
        assert holds(transport, topic, snapshot)

        cluster.brokers[2].run("stop")
        cluster.brokers[3].run("start")
        patiently(lambda: successor.propose([asked(f"new-{n}") for n in range(30)]), "a write")
        assert "lost-0" not in successor.ledger.queries.first
        assert successor.ledger.offset > running.ledger.offset

        for journal in (running, reopened):
            with pytest.raises(BrokerRefusal, match="has lost records"):
                patiently(journal.catch_up, "a read")
            assert "new-29" not in journal.ledger.queries.first
        assert not holds(transport, topic, snapshot)
