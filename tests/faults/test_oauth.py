"""SASL OAUTHBEARER on the real broker, with a stand-in for the token endpoint."""

import logging
import ssl
import traceback

import pytest

from askwise.service.errors import InputError
from askwise.service.settings import load_settings
from askwise.service.settings.topics import TopicSpec
from askwise.service.transports import connect
from askwise.service.transports.base import BrokerRefusal, BrokerUnavailable, Position
from askwise.service.transports.kafka.client import Cluster
from askwise.service.transports.kafka.security import TokenEndpoint, TokenRefused, security_options
from support.tokens import CLIENT_SECRET, token_server, unsigned_token
from support.transports import Member, numbered, until

WRONG = "pw-6d02c8e1-wrong"


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def endpoint():
    with token_server() as server:
        yield server


def connected(broker, kafka, listener="LOGIN"):
    return connect(load_settings(broker=broker.listeners[listener], kafka=kafka, log_level="debug"))


def test_records_travel_on_one_token_that_shows_nowhere(own_broker, endpoint, stream_name, caplog):
    caplog.set_level(logging.DEBUG)
    kafka = endpoint.login() | {"sasl_oauth_extensions": "logicalCluster=lkc-1, pool=p=2"}
    with connected(own_broker, kafka) as transport:
        transport.ensure_topics([TopicSpec(stream_name)])
        transport.publish(numbered(stream_name, 3))
        member = Member(transport.subscribe(stream_name, stream_name))
        assert member.offsets(3) == [0, 1, 2]
        assert member.subscription.commit({0: Position(3)})
    assert endpoint.requests == [{"grant_type": "client_credentials", "scope": "kafka"}]
    assert "Authenticated via SASL / OAuth" in caplog.text
    settings = load_settings(kafka=kafka)
    shown = caplog.text + repr(settings) + settings.model_dump_json()
    assert CLIENT_SECRET not in shown
    assert endpoint.issued[0] not in shown
    provider = security_options(settings.kafka)["sasl_oauth_token_provider"]
    assert provider.extensions() == {"logicalCluster": "lkc-1", "pool": "p=2"}


def test_a_session_is_renewed_through_an_outage_until_the_client_is_revoked(
    own_broker, endpoint, stream_name
):
    def sends():
        try:
            return transport.publish(numbered(stream_name, 1))
        except BrokerUnavailable:
            return False

    def meets_the_endpoint():
        asked = len(endpoint.requests)
        until(lambda: len(endpoint.requests) > asked)

    endpoint.life = 0
    with connected(
        own_broker, endpoint.login() | own_broker.trust("SASL_SSL"), "BOTH"
    ) as transport:
        transport.ensure_topics([TopicSpec(stream_name)])
        until(sends)
        endpoint.reply = 503, {}
        meets_the_endpoint()
        endpoint.reply = None
        until(sends)
        endpoint.reply = 401, {"error": "invalid_client"}
        with pytest.raises(BrokerRefusal, match=r"needs a new token, but .* refused the client"):
            until(lambda: sends() and False, 60)


def test_a_refusal_that_fails_a_request_reads_like_one_that_fails_a_login():
    cluster = Cluster(["127.0.0.1:1"], load_settings())
    with (
        pytest.raises(BrokerRefusal, match="needs a new token, but the endpoint said no"),
        cluster.explained("write"),
    ):
        raise TokenRefused("the endpoint said no")


def test_a_token_file_is_read_for_each_login(own_broker, tmp_path, stream_name):
    file = tmp_path / "token"
    file.write_text(unsigned_token("ada") + "\n")
    with connected(own_broker, own_broker.token_login(file)) as transport:
        transport.ensure_topics([TopicSpec(stream_name)])
        file.write_text(unsigned_token("ada", scope="other"))
        with pytest.raises(BrokerRefusal, match="refused the OAUTHBEARER login"):
            transport.publish(numbered(stream_name, 1))


def test_a_token_that_the_broker_refuses_is_no_outage(own_broker, endpoint):
    with pytest.raises(BrokerRefusal, match=r"OAUTHBEARER login \(.*insufficient_scope") as caught:
        connected(own_broker, endpoint.login() | {"sasl_oauth_scope": "other"})
    assert endpoint.issued[0] not in str(caught.value)


def test_the_endpoints_certificate_is_checked(own_broker):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(own_broker.folder / "broker.pem", own_broker.folder / "broker.key")
    with token_server(tls) as endpoint:
        with pytest.raises(BrokerRefusal, match=r"not trusted .* check kafka\.sasl_oauth_cafile"):
            connected(own_broker, endpoint.login())
        kafka = endpoint.login() | {"sasl_oauth_cafile": own_broker.folder / "ca.pem"}
        with connected(own_broker, kafka) as transport:
            assert transport.partitions("absent") == []


@pytest.mark.parametrize(
    ("reply", "kind", "message"),
    [
        (None, BrokerRefusal, r"refused the client 'ada' \(HTTP 401, invalid_client\)"),
        ((302, {}), BrokerRefusal, "HTTP 302"),
        ((200, "a page"), BrokerRefusal, "gave no access_token"),
        ((200, {"access_token": "a\x01b=c"}), BrokerRefusal, "gave no access_token"),
        ((200, {"access_token": "a" * 1_000_000}), BrokerRefusal, "gave no access_token"),
        ((429, {}), BrokerUnavailable, "not available: HTTP 429"),
        ((503, {}), BrokerUnavailable, "not available: HTTP 503"),
    ],
)
def test_the_endpoints_failure_is_named(endpoint, reply, kind, message):
    endpoint.reply = reply
    settings = load_settings(kafka=endpoint.login() | {"sasl_oauth_client_secret": WRONG})
    with pytest.raises(kind, match=message) as caught:
        security_options(settings.kafka)
    assert WRONG not in "".join(traceback.format_exception(caught.value))
    assert len(endpoint.requests) == 1


def test_a_token_is_renewed_halfway_and_outlasts_an_outage(endpoint):
    now = 0
    tokens = TokenEndpoint(load_settings(kafka=endpoint.login()).kafka, lambda: now)
    first = tokens.token()
    now = 1799
    assert tokens.token() == first
    now = 1800
    second = tokens.token()
    assert endpoint.issued == [first, second]
    endpoint.reply, now = (503, {}), 5399
    assert tokens.token() == second
    now = 5400
    with pytest.raises(BrokerUnavailable):
        tokens.token()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sasl_oauth_token_url": None}, "needs sasl_oauth_token_url or sasl_oauth_token_file"),
        ({"sasl_oauth_client_id": None}, "needs sasl_oauth_client_id"),
        ({"sasl_oauth_client_secret": None}, "needs sasl_oauth_client_secret or"),
        ({"sasl_oauth_client_secret_file": "f"}, "not both"),
        ({"sasl_oauth_token_file": "f"}, "has no use with sasl_oauth_token_file"),
        ({"sasl_plain_username": "ada"}, "sasl_plain_username is set, but has no use"),
        ({"sasl_mechanism": "PLAIN"}, "sasl_oauth_client_id is set, but has no use"),
        ({"sasl_oauth_token_url": "http://login.invalid/token"}, "must begin with https"),
        ({"sasl_oauth_token_url": f"https://a:{WRONG}@login.invalid"}, "give the login in"),
        ({"sasl_oauth_extensions": "auth=x"}, "must be NAME=VALUE"),
        ({"sasl_oauth_extensions": "a"}, "must be NAME=VALUE"),
    ],
)
def test_settings_that_do_not_fit_are_refused(endpoint, changes, message):
    with pytest.raises(InputError, match=message) as caught:
        load_settings(kafka=endpoint.login() | changes)
    assert WRONG not in str(caught.value)
