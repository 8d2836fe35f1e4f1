"""The page in headless Chromium."""

import re

from support.browser import expect, expect_notice, press
from support.processes import wait_for
from support.web import Annotator

PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def on(page, id, *keys):
    expect(page, "#query .id:visible").to_have_text(id)
    press(page, *keys)


def test_keyboard_alone_answers_skips_and_undoes(site, visit):
    site.ask("a", suggested=["bug"])
    site.ask("b", suggested=["bug"], reason="audit")
    site.ask("c", "d")
    site.start(label_descriptions={"Bug": "Something is broken"})
    page = visit(site.url, "ann")
    expect(page, "#labels .option:has(:checked)").to_contain_text(["bug suggested"])
    expect(page, "#labels small").to_have_text(["", "Something is broken", ""])
    on(page, "a", "1", "Enter")
    on(page, "b", "Enter")
    expect_notice(page, "Tick a label")
    press(page, "ArrowUp", "Space", "Enter")
    on(page, "c", "n")
    on(page, "d", "s")
    expect(page, "#empty").to_be_visible()
    press(page, "u")
    on(page, "d", "2", "Enter", "u", "u")
    on(page, "c", "s")
    on(page, "d", "3", "Enter")
    assert site.answers(7) == [
        ("a", "ann", ["billing", "bug"]),
        ("b", "ann", ["praise"]),
        ("c", "ann", []),
        ("d", "ann", None),
        ("d", "ann", ["bug"]),
        ("c", "ann", None),
        ("d", "ann", ["bug", "praise"]),
    ]
    expect(page, "#saving").to_have_text("Saved")


def test_two_annotators_share_the_queue(site, visit):
    site.ask(*"abcdef")
    site.start()
    ann = visit(site.url, "ann")
    on(ann, "a")
    bob = visit(site.url, "bob", viewport={"width": 360, "height": 700})
    on(bob, "c")
    assert bob.evaluate("document.documentElement.scrollWidth") == 360
    for page, count in ((ann, 1), (bob, 2), (ann, 3), (bob, 4)):
        expect(page, "#none").to_be_enabled()
        page.click("#none")
        site.answers(count)
        expect(page, "#tally").to_contain_text(f"{6 - count} in the queue")
    on(ann, "e", "n")
    on(bob, "f", "n")
    by = {id: annotator for id, annotator, _ in site.answers(6)}
    assert by == {"a": "ann", "b": "ann", "c": "bob", "d": "bob", "e": "ann", "f": "bob"}


def test_a_restart_loses_no_query_and_no_answer(site, visit):
    site.ask("a", "b", "c")
    site.start()
    page = visit(site.url, "ann")
    on(page, "a", "1", "Enter")
    expect(page, "#saving").to_have_text("Saved")
    site.stop()
    on(page, "b", "2", "Enter")
    expect(page, "#saving").to_have_text("1 not saved yet")
    site.start()
    expect(page, "#saving").to_have_text("Saved")
    on(page, "c", "u", "u")
    on(page, "a", "3", "Enter")
    on(page, "b", "Enter")
    on(page, "c", "n")
    assert [(id, labels) for id, _, labels in site.answers(4)] == [
        ("a", ["billing"]),
        ("b", ["bug"]),
        ("a", ["billing", "praise"]),
        ("c", []),
    ]


def test_markup_stays_text(site, visit):
    markup = "<img src=x onerror='document.title=1'><b>bold</b>"
    fields = {"features": {markup: markup, "order": 12345678901234567890}}
    labels = [markup, "__proto__", "constructor"]
    instance = {"text": markup, "meta": {"image": "javascript:alert(1)"}, **fields}
    site.ask(markup, labels=labels, instance=instance)
    site.ask("picture", labels=labels, instance={"meta": {"image": PIXEL}})
    site.start(label_descriptions={markup: markup})
    page = visit(site.url, markup)
    expect(page, "#query .text").to_have_text(markup)
    expect(page, "#query .content > .fields dd").to_have_text([markup, "12345678901234567890"])
    expect(page, "#labels .option > span").to_have_text([markup * 2, *labels[1:]])
    expect(page, "main img, #who *").to_have_count(0)
    press(page, "l")
    expect(page, "#label-name").to_have_text(markup)
    expect(page, "#batch img").to_have_js_property("naturalWidth", 1)
    press(page, "n", "1", "Enter")
    assert site.answers(4)[2] == (markup, markup, {markup: False, "__proto__": True})


def test_type_ahead_among_hundreds_of_labels(site, visit):
    labels = [f"topic {number}" for number in range(600)] + ["Café snacks"]
    site.ask("a", "b", labels=labels, suggested=["topic 555"], probabilities={"topic 555": 0.7})
    site.start(label_descriptions={"topic 7": "Lost luggage"})
    page = visit(site.url, "ann")
    expect(page, "#labels .option:first-child:has(:checked)").to_contain_text("topic 555")
    for typed, keys in (("cafe sn", []), ("luggage", []), ("topic 41", ["ArrowDown"])):
        page.keyboard.type(typed)
        press(page, *keys, "Enter")
    expect(page, ".chip").to_have_count(4)
    press(page, "Enter")
    on(page, "b", "Alt+n")
    assert [labels for *_, labels in site.answers(2)] == [
        ["topic 7", "topic 410", "topic 555", "Café snacks"],
        [],
    ]


def test_one_label_over_a_batch(site, visit):
    site.ask("a", "b", suggested=["bug"])
    site.start()
    page = visit(site.url, "ann")
    on(page, "a", "l")
    expect(page, "#batch .id").to_have_text(["a", "b"])
    press(page, "1", "Enter", "u", "2", "Enter")
    assert site.answers(3)[1:] == [
        ("b", "ann", {"billing": False}),
        ("b", "ann", {"billing": True}),
    ]
    expect(page, "#saving").to_have_text("Saved")
    site.restart()
    page.reload()
    expect(page, "#label-name").to_have_text("bug")
    expect(page, "#batch .id:visible").to_have_text(["a", "b"])
    press(page, "2", "Enter", "ArrowUp", "s", "Enter")
    expect(page, "#empty").to_be_visible()
    assert site.answers(7)[3:] == [
        ("a", "ann", {"billing": True, "bug": True}),
        ("b", "ann", {"billing": True, "bug": False}),
        ("a", "ann", {"billing": True, "bug": True, "praise": False}),
        ("b", "ann", {"billing": True, "bug": False}),
    ]


def test_staying_on_one_label_brings_the_next_batch(site, visit):
    site.ask(*"abcdefghij")
    site.start()
    page = visit(site.url, "ann")
    on(page, "a", "l")
    expect(page, "#batch .id").to_have_count(9)
    press(page, "/", "p", "r", "Enter")
    page.check("#stay")
    press(page, "n")
    expect(page, "#batch .id").to_have_text(["j"])
    press(page, "n")
    expect(page, "#empty").to_contain_text("for “praise”")
    assert site.answers(10) == [(id, "ann", {"praise": False}) for id in "abcdefghij"]
    press(page, "/", "b", "u", "Enter")
    expect(page, "#batch .id").to_have_count(9)
    expect(page, "#label-name").to_have_text("bug")


def test_an_idle_page_loses_its_query(site, visit):
    site.ask("a")
    site.start(web_lease="1s")
    page = visit(site.url, "ann")
    on(page, "a")
    bob = Annotator(site.url, "bob")
    bob.take(1)
    assert bob.answer("a", ["bug"]) == []
    press(page, "n")
    expect(page, "#saving").to_have_text("Not saved")
    assert site.answers(1) == [("a", "bob", ["bug"])]


def test_the_page_asks_for_the_token(site, visit):
    site.ask("a")
    site.start(web_token="sésame")
    page = visit(site.url, "ann", token="wrong")
    expect(page, "#welcome-error").to_contain_text("not the right one")
    page.fill("#token", "sésame")
    press(page, "Enter")
    on(page, "a", "n")
    assert site.answers(1) == [("a", "ann", [])]


def test_the_demo_runs_to_its_end_and_shows_its_progress(processes, visit):
    demo = processes.askwise("demo", "--web", "--budget", "6%")
    url = wait_for(lambda: re.search(r"http://\S+", demo.output), "the demo's address")[0]
    page = visit(url, "ann")
    expect(page, "#labels").to_contain_text("Charges, invoices")
    for done in range(12):
        expect(page, "#tally").to_contain_text(f"{done} by you")
        expect(page, "#save").to_be_enabled()
        page.get_by_label("billing").check()
        press(page, "Enter")
    press(page, "p")
    expect(page, "#budget").to_contain_text("Limit 6%: 12 used, 0 left")
    expect(page, "#by-label tr:has-text('billing')").to_contain_text("12 of 12")
    expect(page, "#curve polyline").to_have_count(1)
    expect(page, "#curve").to_contain_text("not only the hard ones")
    wait_for(lambda: "the last query" in demo.output, "the demo's last words")
    assert "12 answers: micro-F1 0." in demo.stop()


def test_a_querys_descriptions_and_keywords_go_before_the_pages_own(site, visit):
    recorded = {
        "label_descriptions": {"bug": "<b>New</b>"},
        "label_keywords": {"bug": ["a", "b c"]},
    }
    site.ask("a", **recorded)
    site.start(label_descriptions={"bug": "Old", "praise": "Kind words"})
    page = visit(site.url, "ann")
    expect(page, "#labels small").to_have_text(["", "<b>New</b> (a, b c)", "Kind words"])


def test_a_file_is_labelled_on_the_page_until_its_budget_is_spent(processes, visit, tmp_path):
    (tmp_path / "t.csv").write_text("text\nThe app crashes\nI was charged twice\nThanks a lot\n")
    flags = "--labels", "billing,bug", "--budget", 2, "--no-browser"
    sitting = processes.askwise("label", "t.csv", *flags)
    page = visit(sitting.wait_for_log(r"Answer at (\S+)")[1], "ada")
    for done in (1, 2):
        expect(page, "#query .id").to_be_visible()
        expect(page, "#none").to_have_attribute("aria-disabled", "false")
        page.click("#none")
        expect(page, "#tally").to_contain_text(f"{done} by you")
    expect(page, "#empty:visible").to_contain_text("The budget is spent")
    expect(page, "#stream").to_have_text("t.csv")
    assert "2 answered, 1 labelled by the model" in sitting.stop()
