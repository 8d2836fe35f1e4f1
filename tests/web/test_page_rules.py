"""The page follows the rules between labels, in headless Chromium."""

from support.browser import expect, expect_notice
from support.web import Annotator, insist

LABELS = ("bug", "crash", "happy", "angry")
RULES = ["crash implies bug", "exactly one of happy, angry"]


def test_ticks_follow_the_rules_and_a_breach_is_held_back_once(site, visit):
    site.ask("a", "b", labels=LABELS, rules=RULES)
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    for key, ticked in [
        ("2", ["bug", "crash"]),
        ("3", ["bug", "crash", "happy"]),
        ("4", ["bug", "crash", "angry"]),
        ("1", ["angry"]),
    ]:
        page.keyboard.press(key)
        expect(page, "#labels .option:has(:checked) b").to_have_text(ticked)
    page.keyboard.press("Enter")
    expect(page, "#query .id").to_have_text("b")
    page.keyboard.press("n")
    expect_notice(page, "One of “happy”, “angry” must apply. Not saved")
    expect(page, "#query .id").to_have_text("b")
    page.keyboard.press("n")
    assert site.answers(2) == [("a", "ann", ["angry"]), ("b", "ann", [])]


def test_by_label_passes_over_what_the_rules_settle(site, visit):
    site.ask("a", labels=LABELS, rules=RULES)
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    page.keyboard.press("l")
    for label, key in [("bug", "n"), ("happy", "u"), ("bug", "n"), ("happy", "n")]:
        expect(page, "#label-name").to_have_text(label)
        expect(page, "#batch .card").to_have_count(1)
        page.keyboard.press(key)
    expect(page, "#empty").to_be_visible()
    expect(page, "#tally").to_contain_text("0 in the queue")
    own = {"bug": False, "happy": False}  # what follows from them is not the annotator's
    assert site.answers(2) == [("a", "ann", {"bug": False}), ("a", "ann", own)]


def test_after_a_reload_by_label_asks_nothing_settled_and_holds_back_a_breach(site, visit):
    site.ask("a", labels=LABELS, rules=RULES)
    site.start()
    assert Annotator(site.url, "ann").answer("a", {"bug": False}) == []
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    page.keyboard.press("l")
    expect(page, "#label-name").to_have_text("happy")
    page.fill("#jump", "crash")
    page.keyboard.press("Enter")
    expect(page, "#label-name").to_have_text("crash")
    page.keyboard.press("1")
    page.keyboard.press("Enter")
    expect_notice(page, "“crash” needs “bug”. Not saved")
    site.answers(1)
    page.keyboard.press("Enter")
    assert site.answers(2)[1] == ("a", "ann", {"bug": False, "crash": True})


def test_undo_after_a_correction_shows_the_corrected_ticks(site, visit):
    site.ask("a", "b", labels=LABELS)
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    page.keyboard.press("1")
    page.keyboard.press("Enter")
    site.answers(1)
    labels = {name: name == "happy" for name in LABELS}
    correction = {"annotator": "ann", "id": "a", "labels": labels, "seen": 2**50}
    insist(f"{site.url}/api/corrections", correction)
    page.keyboard.press("u")
    expect(page, "#query .id").to_have_text("a")
    expect(page, "#labels .option:has(:checked) b").to_have_text(["happy"])
    page.keyboard.press("Enter")
    expect(page, "#query .id").to_have_text("b")
    expect(page, "#saving").to_have_text("Saved")
    assert site.answers(2)[1] == ("a", "ann", labels)
