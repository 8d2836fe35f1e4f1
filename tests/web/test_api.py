"""The requests behind the page."""

import socket

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.state.entries import Expired
from askwise.service.errors import InputError
from askwise.service.transports.base import BrokerUnavailable
from support.processes import wait_for
from support.web import Annotator, Site, call


def team(site, **settings):
    site.start(**settings)
    return Annotator(site.url, "ann"), Annotator(site.url, "bob")


def ids(queries):
    return [query["id"] for query in queries]


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_a_restart_keeps_open_and_half_judged_queries(site):
    site.ask("half", "done", "open", "done")
    ann, bob = team(site)
    assert ann.answer("half", {"bug": True}) == ann.answer("done", ["bug"]) == []
    site.restart()
    assert ann.answer("done", ["bug"]) == []  # a repeat, whose confirmation was lost
    assert bob.answer("done", []) == ["'done' was answered by someone else"]
    half, other = bob.take(2)
    assert (half["judged"], half["own"], other["id"]) == ({"bug": True}, {}, "open")
    assert ids(bob.lease(5, label="bug")["queries"]) == ["open"]
    assert ann.answer("half", {"billing": False}) == bob.answer("half", {"praise": True}) == []
    assert ids(bob.lease(5)["queries"]) == ["open"]
    assert site.answers(4)[2:] == [
        ("half", "ann", {"bug": True, "billing": False}),
        ("half", "bob", {"praise": True}),
    ]


def test_a_lease_holds_until_it_is_given_back(site):
    site.ask("a", "b")
    ann, bob = team(site)
    ann.take(2)
    assert bob.lease(keep=[{"id": "a"}]) == {
        "stamp": "1.0",
        "queries": [],
        "lost": [{"id": "a", "round": 1}],
        "open": 2,
        "work": {"done": 0, "total": 1000},
        "elsewhere": 2,
        "answered": 0,
    }
    assert ann.lease(seat="another tab")["queries"] == []
    ann.lease(0, keep=[{"id": "a"}])
    assert ids(bob.lease(2)["queries"]) == ["b"]


def test_undoing_a_skip_with_one_label_opens_the_query_again(site):
    site.ask("a")
    ann, bob = team(site)
    assert ann.answer("a", None) == ann.answer("a", {"bug": True}) == []
    site.restart()
    assert bob.take(1)[0]["judged"] == {"bug": True}


def test_an_expired_query_goes_last(site):
    site.ask("late", "fresh", query_ttl=0.001)
    with site.journal() as journal:
        wait_for(lambda: journal.propose([Expired("late")]) == ["accepted"], "its time limit")
    ann, _ = team(site)
    assert [(each["id"], each["expired"]) for each in ann.take(2)][1] == ("late", True)


def test_a_second_server_stands_by(site, broker):
    site.ask("a")
    team(site)[0].take(1)
    second = Site(site.public, broker)
    second.start()
    servers = [Annotator(each.url, "ann") for each in (site, second)]
    wait_for(lambda: sorted(s.lease()["open"] for s in servers) == [0, 1], "one of them to serve")
    site.stop()
    assert ids(servers[1].take(1)) == ["a"]
    second.stop()


def test_an_answer_is_confirmed_only_when_the_broker_has_it(site, monkeypatch):
    def fail(records):
        raise BrokerUnavailable("the broker is down")

    site.ask("a")
    ann, _ = team(site)
    ann.take(1)
    with monkeypatch.context() as patch:
        patch.setattr(site.transport, "publish", fail)
        assert ann.try_once({"id": "a", "labels": []}) == 503
    assert ann.answer("a", []) == []
    assert site.answers(1) == [("a", "ann", [])]


def test_bad_answers_are_refused_with_their_cause(site):
    site.ask("a")
    ann, _ = team(site)
    assert ann.answer("a", ["bog"]) == ["'a' has no label 'bog'"]
    assert ann.answer("b", []) == ["'b' is not a query of this stream"]
    assert ann.try_once({"id": "a"}) == 422
    assert Annotator(site.url, " ").try_once({"id": "a", "labels": []}) == 422
    assert site.public.answers() == []
    progress = call(f"{site.url}/api/progress").json()
    assert (progress["queue"]["open"], progress["status"]["pending"]) == (1, 1)


def test_other_sites_are_refused(site):
    site.ask("a")
    site.start()
    url, body = (
        f"{site.url}/api/answers",
        {"annotator": "x", "answers": [{"id": "a", "skip": True}]},
    )
    for headers in (
        {"Origin": "http://other.test"},
        {"Origin": "null"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Content-Type": "text/plain"},
    ):
        assert call(url, body, **headers).status_code == 403, headers
    assert site.public.answers() == []
    assert "default-src 'none'" in call(site.url).headers["Content-Security-Policy"]


def test_a_token_guards_every_request_under_any_host_name(site):
    site.start(web_token="secret")
    for path, body in (("about", None), ("progress", None), ("lease", [1]), ("answers", [1])):
        assert call(f"{site.url}/api/{path}", body, Authorization="Bearer no").status_code == 401
    allowed = call(f"{site.url}/api/about", Authorization="Bearer secret", Host="label.test")
    assert allowed.status_code == 200


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0", "label.test:0"])
def test_another_address_needs_a_token(address, broker, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it listened"))
    monkeypatch.setattr("askwise.service.process.start_logging", lambda settings: None)
    with pytest.raises(InputError, match="set ASKWISE_WEB_TOKEN"):
        flags = ["--http", address, "--broker", broker]
        CliRunner().invoke(app, ["oracle", "web", *flags], catch_exceptions=False)
