"""The page's requests go by the stream's labels and by each person's standing answer."""

import pytest

from askwise.service.storage.journal import Journal
from askwise.service.transports.base import AccessDenied
from support.live_page import Live
from support.processes import wait_for
from support.stream import open_stream
from support.web import Annotator

WHOLE = {"account": False, "billing": True, "returns": True}


@pytest.fixture
def live(site, broker, stream_name):
    with open_stream(broker, stream_name) as stream:
        yield Live(site, stream, broker)


def team(url):
    return Annotator(url, "ann"), Annotator(url, "bob")


def test_a_review_adds_to_an_answer_from_elsewhere_while_the_worker_lags(live):
    ann, _ = team(live.start())
    assert ann.answer("t0", []) == []
    live.stream.answer({"id": "t0", "annotator": "ann", "labels": ["billing", "returns"]})
    live.review("t0")
    assert ann.take(1)[0]["own"] == {}
    assert ann.answer("t0", {"account": True}, round=2) == []
    assert ann.answer("t0", {"billing": False}, round=2) == []
    assert ann.take(1)[0]["judged"] == {"account": True, "billing": False}
    assert live.votes() == {"ann": {"account": True, "billing": False, "returns": True}}
    assert live.counts() == [1, 1, 1, 0]


def test_a_later_round_is_asked_again_but_not_of_everyone(live):
    ann, bob = team(live.start(second_opinions=1))
    assert ann.answer("t0", ["billing"]) == []
    live.await_queries(2)
    assert (ann.lease()["queries"], ann.lease()["for_others"]) == ([], 1)
    assert ann.answer("t0", [], round=2) == ["'t0' needs another annotator"]
    assert [query["round"] for query in bob.take(1)] == [2]
    assert bob.answer("t0", [], round=2) == []
    assert [answer.get("round") for answer in live.site.public.answers()] == [None, 2]


def test_a_login_without_the_journal_is_told_so(live, monkeypatch):
    def deny(self):
        raise AccessDenied("no right to the journal")

    live.start()
    live.site.stop()
    monkeypatch.setattr(Journal, "end", deny)
    live.site.start()
    ann, _ = team(live.site.url)
    assert "no right to the journal" in ann.lease()["collecting"]
    assert ann.try_once({"id": "t0", "labels": []}) == 503


def test_a_retracted_step_is_asked_again_and_not_repeated(live):
    ann, _ = team(live.start())
    assert ann.answer("t0", {"account": True}) == []
    live.ledger()
    live.run("retract", "--annotator", "ann", "--yes")
    assert ann.take(1)[0]["judged"] == {}
    assert ann.answer("t0", {"billing": True}) == []
    assert live.votes() == {"ann": {"billing": True}}


def test_an_answer_to_old_labels_says_only_what_was_seen(live):
    ann, _ = team(live.start(2))
    live.run("configure", "--retire-label", "returns", "--rename-label", "billing=money")
    live.run("configure", "--add-label", "praise")
    assert "'returns' has just been retired" in ann.answer("t0", ["returns"], revision=1)[0]
    assert ann.answer("t0", ["billing", "returns"], revision=1) == []
    assert ann.answer("t1", ["money"], revision=3) == []
    assert live.votes() == {"ann": {"account": False, "money": True}}
    assert live.votes(id="t1") == {"ann": {"account": False, "money": True, "praise": False}}
    assert live.counts() == [1, 1, 1, 0]
    live.run("configure", "--retire-label", "praise")  # the only label that t0 lacked
    assert live.counts(answers=2) == [0, 0, 2, 0]
    assert ann.lease()["open"] == 0


def test_a_correction_leaves_the_second_opinion_pending_and_can_be_withdrawn(live):
    ann, _ = team(live.start(second_opinions=1))
    assert ann.answer("t0", ["billing"]) == []
    live.await_queries(2)
    assert ann.answer("t0", ["billing", "returns"]) == []
    assert (live.votes(), live.counts()) == ({"ann": WHOLE}, [1, 0, 1, 0])
    assert ann.answer("t0", None) == []
    assert live.votes() == {"ann": {}}


def test_a_skip_that_is_sent_twice_keeps_what_was_saved(live):
    ann, _ = team(live.start())
    assert ann.answer("t0", {"account": True}) == []
    assert ann.answer("t0", None, keep=True) == ann.answer("t0", None, keep=True) == []
    assert (live.votes(), live.counts()) == ({"ann": {"account": True}}, [0, 0, 1, 0])
    assert ann.answer("t0", {"billing": True}) == []  # after Undo
    assert live.counts() == [1, 1, 0, 0]


def test_a_ruling_closes_a_half_judged_query_on_the_page_too(live):
    ann, bob = team(live.start())
    assert ann.answer("t0", {"account": True}) == []
    live.stream.answer({"id": "t0", "annotator": "lead", "labels": [], "overrules": True})
    assert live.counts() == [0, 0, 1, 0]
    wait_for(lambda: not bob.lease()["open"], "the query to close")
    assert bob.answer("t0", []) == ["'t0' was answered by someone else"]


def test_half_judged_queries_leave_room_for_more(live):
    ann, _ = team(live.start(2, max_pending=1))
    assert ann.answer(ann.take(1)[0]["id"], {"account": True}) == []
    live.await_queries(2)
    assert live.counts() == [2, 1, 0, 0]
    assert "half judged    1, still open" in live.run("status")
