"""The page in headless Chromium, beside a real worker."""

import pytest

from support.browser import expect, expect_notice, press
from support.live_page import Live
from support.stream import open_stream
from support.web import Annotator

BOTH_BROKERS = pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)


@pytest.fixture
def live(site, broker, stream_name):
    with open_stream(broker, stream_name) as stream:
        yield Live(site, stream, broker)


def shows(page, selector, text):
    expect(page, f"{selector}:visible").to_contain_text(text)


def by_label(visit, url, name):
    page = visit(url, name)
    page.locator("#query .id").wait_for()
    page.keyboard.press("l")
    return page


def step(page, label, *keys):
    shows(page, "#label-name", label)
    page.locator("#batch .card").first.wait_for()
    press(page, *keys)


def test_a_review_by_label_and_its_skip_keep_the_earlier_answer(live, visit):
    url = live.start()
    assert Annotator(url, "ann").answer("t0", ["billing", "returns"]) == []
    live.review("t0")
    page = by_label(visit, url, "ann")
    step(page, "account", "1", "Enter")
    kept = {"ann": {"account": True, "billing": True, "returns": True}}
    assert live.votes(2) == kept
    step(page, "billing", "ArrowDown", "s", "Enter")
    expect_notice(page, "The labels that you saved before stand")
    assert (live.votes(3), live.counts()) == (kept, [0, 0, 1, 0])


@BOTH_BROKERS
def test_a_second_opinion_waits_for_the_whole_first_across_a_restart(live, visit):
    url = live.start(second_opinions=1)
    ann = by_label(visit, url, "ann")
    step(ann, "account", "n")
    shows(ann, "#tally", "0 by you · 1 in the queue · 1 half judged")
    assert live.counts(1) == [1, 1, 0, 0]
    assert not live.ledger().queries.wanted and len(live.stream.queries()) == 1
    live.site.stop()
    step(ann, "billing", "1", "Enter")
    step(ann, "returns", "n")
    shows(ann, "#empty", "askwise has stopped")
    live.site.start()
    assert live.counts(3)[1] == 0
    live.await_queries(2)
    shows(ann, "#empty", "The rest need another person")
    bob = by_label(visit, url, "bob")
    for label in ("account", "billing", "returns"):
        step(bob, label, "1", "Enter")
    assert live.votes(6) == {
        "ann": {"account": False, "billing": True, "returns": False},
        "bob": {"account": True, "billing": True, "returns": True},
    }
    assert live.counts() == [0, 0, 1, 0]


@BOTH_BROKERS
def test_a_save_after_the_lease_has_run_out_is_no_second_vote(live, visit):
    url = live.start(web_lease="1s")
    ann = by_label(visit, url, "ann")
    step(ann, "account", "1")
    ann.route("**/api/lease", lambda route: route.abort())  # so that it learns nothing early
    bob = Annotator(url, "bob")
    bob.take(1)
    assert bob.answer("t0", {"account": False}) == []
    ann.keyboard.press("Enter")
    shows(ann, "#saving", "Not saved")
    expect_notice(ann, "Not saved: 't0' was answered by someone else")
    ann.unroute("**/api/lease")
    shows(ann, "#swapped:visible", "That was not saved")
    ann.click("#close-swapped")
    step(ann, "billing", "1", "Enter")
    assert live.votes(2) == {"bob": {"account": False}, "ann": {"billing": True}}


def test_an_idle_page_follows_added_renamed_and_retired_labels(live, visit):
    page = visit(live.start(2), "ann")
    shows(page, "#labels b", ["account", "billing", "returns"])
    page.keyboard.press("2")
    page.keyboard.press("3")
    changes = "--rename-label billing=money --retire-label returns --add-label praise"
    live.run("configure", *changes.split())
    shows(page, "#labels b", ["account", "money", "praise"])
    expect(page, "#labels .option:has(:checked) b").to_have_text(["money"])
    first = page.locator("#query .id").inner_text()
    page.keyboard.press("Enter")
    assert live.votes(1, first) == {"ann": {"account": False, "money": True, "praise": False}}

    page.keyboard.press("l")
    step(page, "account", "1")
    live.run("configure", "--rename-label", "account=login")
    step(page, "login", "Enter")
    assert live.votes(2, "t1" if first == "t0" else "t0") == {"ann": {"login": True}}
    step(page, "money")
    live.run("configure", "--retire-label", "money")
    step(page, "praise", "n")
    assert live.counts(3) == [0, 0, 2, 0]


def test_a_skip_is_no_answer_and_a_held_queue_is_not_empty(live, visit):
    url = live.start(2)
    Annotator(url, "bob").take(1)
    page = visit(url, "ann")
    page.locator("#query .id").wait_for()
    page.keyboard.press("s")
    shows(page, "#tally", "0 by you · 1 skipped · 1 in the queue")
    shows(page, "#empty", "The rest are with others")


def test_the_page_and_status_agree_on_what_a_function_has_answered(live, visit):
    page = visit(live.start(2), "ann")
    shows(page, "#tally", "2 in the queue")
    live.stream.answer({"id": "t0", "labels": ["billing"], "annotator": "kw"})
    page.keyboard.press("p")
    shows(page, "#progress", "1 to answer")
    assert live.counts()[0] == 1


def test_after_a_function_a_person_gets_an_instance_once_and_ousts_its_rival_label(live, visit):
    routing = {"web_after": "kw", "web_after_share": 1, "second_opinions": 1}
    url = live.start(rules=["at most one of account, billing"], **routing)
    live.stream.answer({"id": "t0", "labels": ["billing"], "annotator": "kw"})
    assert live.counts(1)[0] == 1
    live.site.restart()  # without --after
    page = by_label(visit, url, "ann")
    expect(page, "#batch .id").to_have_text(["t0"])
    page.check("#stay")
    step(page, "account", "1", "Enter")
    shows(page, "#saving", "Saved")
    page.uncheck("#stay")
    step(page, "returns", "n")
    ledger = live.ledger(3)
    assert ledger.labels.current.named(ledger.examples.by_id["t0"].consensus.present) == ["account"]
    assert live.counts()[0] == 0
    shows(page, "#tally", "1 by you · 0 in the queue")
