"""Searching the waiting instances and adding a label, in headless Chromium."""

import pytest

from askwise.service.operations.configure import LabelChanges
from askwise.service.oracles.web import search as searching
from askwise.service.transports.base import AccessDenied
from askwise.service.transports.embedded import EmbeddedTransport
from support.browser import expect, faults, save, search
from support.finding import TEXTS, Waiting


def press(page, *keys):
    # An answer that comes at once counts as a slip.
    expect(page, "#save").not_to_have_attribute("aria-disabled", "true")
    for key in keys:
        page.keyboard.press(key)


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_what_is_found_is_labelled_by_keyboard_under_the_rules(site, visit):
    stream = Waiting(site, rules=["bug implies billing", "exactly one of billing, praise"])
    stream.send_texts()
    site.start()
    page = visit(site.url, "ann", viewport={"width": 320, "height": 640})
    expect(page, "#empty").to_be_visible()
    page.keyboard.press("r")
    press(page, "/", "Tab", "End", "Shift+Tab")
    page.keyboard.type("warranty\n")
    expect(page, "#count").to_contain_text("2 waiting instances match. Searched all 3")
    expect(page, "#rows .text").to_have_text([TEXTS["a"], TEXTS["c"]])
    expect(page, "#rows mark").to_have_text(["WARRANTY", "wárranty"])
    expect(page, "#rows img").to_have_count(0)
    expect(page, "#results .new-label").to_be_hidden()
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    press(page, "2", "Enter")
    expect(page, "#rows .state").to_have_text(["Saved.", ""])
    expect(page, "#rows .tags li").to_have_text(["billing", "bug"])
    press(page)
    page.click(".editor button:text('None applies')")
    expect(page, ".editor .problem").to_contain_text("must apply. Not saved")
    press(page)
    page.click(".editor button:text('None applies')")
    expect(page, "#rows .state").to_have_text(["Saved.", "Saved."])
    expect(page, "#rows .answer >> nth=1").to_contain_text("None applies")
    ledger = stream.learn()
    assert ledger.examples.by_id["c"].instance.text == TEXTS["c"]
    assert ledger.labels.current.named(ledger.examples.by_id["a"].consensus.present) == [
        "billing",
        "bug",
    ]
    press(page, "Enter")  # on Change
    press(page)
    page.click(".editor button:text('Withdraw')")
    expect(page, "#rows .state >> nth=1").to_have_text("Withdrawn.")
    assert not stream.learn().examples.by_id["c"].consensus.judged


def test_with_many_labels_typing_finds_one_and_changes_are_followed(site, visit):
    stream = Waiting(site, labels=[*(f"label {n}" for n in range(12)), "pin", "spin"])
    stream.send_texts()
    site.start()
    page = visit(site.url, "ann")
    search(page, "invoice")
    expect(page, ".editor").to_be_focused()
    page.keyboard.type("pin\npin\n")
    expect(page, ".editor .option:has(:checked) b").to_have_text(["pin"])
    stream.configure(LabelChanges(retire=["spin"]))
    expect(page, ".editor .option").to_have_count(13)
    press(page, "Enter")
    [(_, _, judged)] = site.answers(1)
    assert len(judged) == 13
    assert [name for name in judged if judged[name]] == ["pin"]


def test_a_partial_search_says_so_and_goes_on(site, visit, monkeypatch):
    monkeypatch.setattr(searching, "MOST_ROWS", 64)
    stream = Waiting(site)
    stream.send({"id": "old", "text": "needle"}, *[{"text": "hay"}] * 99)
    site.start()
    page = visit(site.url, "ann")
    search(page, "needle")
    expect(page, "#count").to_contain_text("No waiting instance matches. Searched only")
    page.click("#further")
    expect(page, "#rows .id").to_have_text(["old"])
    expect(page, "#count").to_contain_text("Searched all 100")
    expect(page, "#further").to_be_hidden()


def test_refusals_are_shown_and_the_ticks_stay(site, visit, monkeypatch):
    stream = Waiting(site)
    stream.send_texts()
    site.start()
    page = visit(site.url, "ann")
    search(page, "invoice")
    expect(page, ".editor").to_be_focused()
    press(page, "1")
    stream.post("examples", "bob", id="b", labels={"bug": True})
    press(page, "Enter")
    expect(page, ".editor .problem").to_contain_text("Not saved: someone else has answered")
    expect(page, ".editor :checked").to_have_count(1)
    reader = EmbeddedTransport.reader

    def denying(self, topic, offsets):
        if topic == stream.topics.instances:
            raise AccessDenied("this login lacks the right Read")
        return reader(self, topic, offsets)

    monkeypatch.setattr(EmbeddedTransport, "reader", denying)
    search(page, "claim")
    expect(page, "#list-problem").to_contain_text("login may not read the topic")


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_a_label_is_added_and_given_its_first_positive(site, visit):
    stream, name = Waiting(site), "<b>warranty</b>"
    stream.send_texts({"a": "It came late. " * 400 + "So I claim."})
    site.start(web_allow_new_labels=True)
    page = visit(site.url, "ann", viewport={"width": 320, "height": 640})
    search(page, "claim")
    expect(page, ".editor").to_be_focused()
    expect(page, "#rows mark").to_be_in_viewport()
    page.press("#results .new-label", "Enter")
    page.keyboard.type("BUG\n")
    expect(page, "#new-label .problem").to_contain_text("there is a label 'bug' already")
    assert faults(page) == []
    page.fill("#new-label-name", name)
    page.keyboard.press("Tab")
    page.keyboard.type("Repairs & <i>returns")
    page.keyboard.press("Tab")
    page.keyboard.type("guarantee, broke,\n")
    expect(page, ".editor .option b >> nth=3").to_have_text(name)
    expect(page, ".editor small >> nth=3").to_have_text("Repairs & <i>returns (guarantee, broke)")
    assert stream.ledger().config.label_keywords == {name: ("guarantee", "broke")}
    page.emulate_media(color_scheme="dark")
    assert faults(page) == []
    press(page, "4", "Enter")
    others = dict.fromkeys(["billing", "bug", "praise"], False)
    assert site.answers(1) == [("a", "ann", others | {name: True})]


def test_a_match_that_is_in_the_queue_says_so_and_its_answer_closes_the_query(site, visit):
    stream = Waiting(site, budget="9")
    stream.send_texts()
    site.ask("b", instance={"text": TEXTS["b"]})
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#tally").to_contain_text("1 in the queue")
    search(page, "invoice")
    expect(page, "#rows .badge").to_have_text("In the queue")
    press(page, "1", "Enter")
    expect(page, "#rows .tags").to_have_text("billing")
    page.click("nav [data-view=instance]")
    expect(page, "#tally").to_have_text("1 by you · 0 in the queue")
    assert not stream.learn().pending


def test_a_change_says_that_it_is_overruled(site, visit):
    stream = Waiting(site)
    stream.send_texts()
    site.start()
    page = visit(site.url, "ann")
    search(page, "invoice")
    expect(page, ".editor").to_be_focused()
    press(page, "1", "Enter")
    expect(page, "#rows .state").to_have_text("Saved.")
    labels = {"billing": True, "bug": False, "praise": False}
    assert stream.post("corrections", "lead", id="b", labels=labels, seen=2**53)[0] == 200
    expect(page, "#rows .answer:has-text('lead')").to_contain_text("Overrules")
    page.click("#rows .opener")
    expect(page, ".editor").to_contain_text("overrules the other answers")
    press(page, "2")
    save(page)
    expect(page, "#rows .verdict li").to_have_text(["billing", "bug"])
