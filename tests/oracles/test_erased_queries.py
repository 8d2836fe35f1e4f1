from contextlib import closing

import pytest

from askwise.service.operations.taking_back import erase_ids, readmit_ids
from askwise.service.oracles.session import Session
from askwise.service.oracles.web import WebOracle
from askwise.service.oracles.web.forms import AnswersForm, LeaseForm
from askwise.service.serialization.answers import answer_to
from askwise.service.serialization.queries import Key
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import BrokerRefusal
from support.stream import open_stream, rows


@pytest.fixture
def stream(tmp_path):
    with open_stream(tmp_path / "log.db", "test") as stream:
        stream.running = stream.worker(budget="100%")
        stream.send(rows(0, 3))
        stream.drain(stream.running)
        with closing(Journal(stream.transport, stream.topics.journal)) as stream.journal:
            yield stream


def collected(session):
    found = []
    for _ in range(3):
        found += session.collect(0.05)
    return sorted((query["id"], query.get("round", 1)) for query in found)


def test_an_oracle_is_not_given_an_erased_query_and_sends_no_reply_to_one(stream):
    erase_ids(stream.journal, ["r0"])
    with closing(Session(stream.transport, stream.topics, "ann")) as session:
        assert collected(session) == [("r1", 1), ("r2", 1)]
        erase_ids(stream.journal, ["r1"])
        session.collect(0)
        session.publish([answer_to(Key("r1"), ["bug"]), answer_to(Key("r2"), ["bug"])])
        assert [each["id"] for each in stream.messages(stream.topics.labels)] == ["r2"]
        assert session.is_idle()


def test_an_oracle_answers_a_reused_id_although_it_answered_the_erased_one(stream):
    with closing(Session(stream.transport, stream.topics, "ann")) as session:
        collected(session)
        session.publish([answer_to(Key("r0"), ["bug"])])
        erase_ids(stream.journal, ["r0"])
        readmit_ids(stream.journal, ["r0"])
        stream.send(rows(0, 1))
        stream.drain(stream.running)
        assert collected(session) == [("r0", 4)]


def test_an_erased_query_leaves_the_page(stream):
    def done(request):
        page.step()
        return request.result()

    with WebOracle(stream.transport, stream.topics, 300, alone=True) as page:
        seat = {"annotator": "ann", "seat": "one", "count": 5}
        assert done(page.progress())["queue"]["open"] == 3
        erase_ids(stream.journal, ["r1"])
        ticket = {"id": "r1", "round": 1}
        reply = done(page.lease(LeaseForm(**seat, keep=[ticket])))
        assert (reply["erased"], reply["lost"]) == ([ticket], [ticket])
        assert sorted(card["id"] for card in reply["queries"]) == ["r0", "r2"]
        said = done(page.answer(AnswersForm(annotator="ann", answers=[ticket | {"labels": []}])))
        assert said["refused"] == [ticket | {"error": "'r1' was erased"}]


def test_an_oracle_that_may_not_read_the_journal_works_and_warns(stream, monkeypatch, caplog):
    reader = stream.transport.reader

    def refusing(topic, offsets):
        if topic == stream.topics.journal:
            raise BrokerRefusal("not authorised")
        return reader(topic, offsets)

    monkeypatch.setattr(stream.transport, "reader", refusing)
    with closing(Session(stream.transport, stream.topics, "ann")) as session:
        assert len(collected(session)) == 3
    assert caplog.text.count("cannot be held back") == 1
