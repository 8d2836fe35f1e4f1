"""The `kafka` section: what passes through to the clients, and what is refused before any."""

import re
import traceback

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from askwise.service.errors import InputError
from askwise.service.settings import load_settings
from askwise.service.settings.kafka import KafkaSettings
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports import connect
from askwise.service.transports.base import Outgoing
from askwise.service.transports.kafka import client as kafka_client
from askwise.service.transports.kafka.client import Cluster
from askwise.service.transports.kafka.security import security_options
from askwise.service.transports.kafka.topic_settings import wanted
from support.data import ROOT
from support.transports import Member

SECRET = "pw-5e8a1c37"
LOGIN = {"security_protocol": "SASL_SSL", "sasl_mechanism": "PLAIN", "sasl_plain_username": "ada"}
TLS = {"security_protocol": "SSL"}


@pytest.mark.parametrize(
    ("kafka", "message"),
    [
        ({"acks": 1}, "kafka.acks: cannot be changed"),
        ({"enable_auto_commit": True}, "kafka.enable_auto_commit: cannot be changed"),
        ({"auto.offset.reset": "latest"}, "kafka.auto.offset.reset: cannot be changed"),
        ({"session_timeout_ms": 9000}, "use the setting session_timeout"),
        ({"ssl_context": "x"}, "takes a Python object"),
        ({"sasl_password": SECRET}, "use kafka.sasl_plain_password"),
        ({"ssl_pasword": SECRET}, "no such setting .did you mean 'ssl_password'"),
        ({"linger_ms": SECRET}, "kafka.linger_ms: .*integer"),
        ({"compression_type": "zip"}, "must be one of gzip"),
        ({"proxy_url": f"http://ada:{SECRET}/@127.0.0.1:1"}, "kafka.proxy_url: must be"),
        ({"sasl_plain_password": SECRET}, "is set, but security_protocol is PLAINTEXT"),
        ({"ssl_cafile": "ca.pem"}, "ssl_cafile is set, but security_protocol is PLAINTEXT"),
        (LOGIN, "SASL_SSL needs sasl_plain_password or"),
        (LOGIN | {"sasl_plain_password": [SECRET]}, "sasl_plain_password: .*string"),
        (LOGIN | {"sasl_plain_password": SECRET, "sasl_plain_password_file": "f"}, "not both"),
        (LOGIN | {"sasl_plain_password_file": SECRET}, "password_file: cannot read the file"),
        (TLS | {"ssl_cafile": "absent.pem"}, "ssl_cafile: cannot read the file: No such"),
        (TLS | {"ssl_cafile": __file__}, "ssl_cafile: it holds no PEM certificate"),
        (TLS | {"ssl_certfile": __file__}, "ssl_certfile: it holds no PEM certificate"),
        (TLS | {"ssl_keyfile": "key.pem"}, "ssl_keyfile needs ssl_certfile"),
        (TLS | {"ssl_ciphers": "none such"}, "ssl_ciphers: it names no cipher"),
    ],
)
def test_a_bad_option_is_named_and_its_value_is_not(kafka, message):
    with pytest.raises(InputError, match=message) as caught:
        Cluster(["127.0.0.1:1"], load_settings(kafka=kafka))
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_password_in_the_address_is_not_repeated():
    with pytest.raises(InputError, match="login in the kafka section") as caught:
        connect(load_settings(broker=f"ada:{SECRET}@127.0.0.1:1"))
    assert SECRET not in str(caught.value)


def test_no_option_shows_in_a_repr():
    settings = load_settings(kafka=LOGIN | {"sasl_plain_password": SECRET, "misspelt": SECRET})
    assert SECRET not in f"{settings} {settings!r} {settings.model_dump()}"


@pytest.mark.parametrize("password", ["1234", "null", '"quoted"', '{"a": 1}', " a, b__c "])
def test_a_password_in_a_variable_is_taken_as_it_is(monkeypatch, password):
    monkeypatch.setenv("ASKWISE_KAFKA__SASL_PLAIN_PASSWORD", password)
    assert security_options(load_settings(kafka=LOGIN).kafka)["sasl_plain_password"] == password


def test_options_reach_the_clients_that_know_them(kafka_broker, topic, monkeypatch):
    monkeypatch.setenv("ASKWISE_KAFKA__REQUEST_TIMEOUT_MS", "40000")
    monkeypatch.setenv("ASKWISE_KAFKA__CHECK_CRCS", "false")
    kafka = {"compression_type": "gzip", "client_id": "mine"}
    with connect(load_settings(broker=kafka_broker, kafka=kafka)) as transport:
        transport.ensure_topics([TopicSpec(topic)])
        transport.publish([Outgoing(topic, b"a" * 1000)])
        member = Member(transport.subscribe(topic, topic))
        assert member.offsets(1) == [0]
        (producer,) = transport._publisher._producers.values()
        shared = {"client_id": "mine", "request_timeout_ms": 40000}
        assert (shared | kafka | {"acks": -1}).items() <= producer.config.items()
        consumer = member.subscription._consumer
        assert (shared | {"check_crcs": False}).items() <= consumer.config.items()


def test_the_replication_factor_reaches_new_topics(kafka_broker, topic):
    with connect(load_settings(broker=kafka_broker, replication_factor=1)) as transport:
        transport.ensure_topics([TopicSpec(topic, 2)])
    with KafkaAdminClient(bootstrap_servers=kafka_broker) as admin:
        (found,) = admin.describe_topics([topic])
        configs = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    assert [len(partition["replica_nodes"]) for partition in found["partitions"]] == [1, 1]
    assert configs["topic"][topic]["min.insync.replicas"]["value"] == "1"
    assert wanted(TopicSpec(topic), 3)["min.insync.replicas"] == "2"


def test_every_option_of_ours_is_in_the_manual():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/settings.md").read_text()))
    assert named >= {*KafkaSettings.model_fields, *kafka_client._PROMISED.split()}
