"""Every screen of the page, under axe and on a narrow phone."""

from support.answered_stream import AnsweredStream
from support.browser import DESKTOP, PHONE, faults

LONG = {"text": "The parcel came late. " * 400, "features": {"note": "a line\n" * 30}}
NAME = "Annabel Featherstonehaugh-Cholmondeley"


def screens(page):
    """Shows each in turn, and yields its name."""
    for tab in page.locator("nav [data-view]:visible").all():
        name = tab.get_attribute("data-view")
        tab.click()
        page.locator(f"#{name} :is(h1, h2):visible").first.wait_for()
        yield name
    page.set_viewport_size(DESKTOP)
    page.keyboard.press("Alt+?")
    page.locator("#help").wait_for()
    yield "help"
    page.click("#close-help")
    page.click("#who")
    yield "name"


def test_no_screen_has_a_serious_fault_or_scrolls_sideways(site, visit):
    site.ask("answered", "a", suggested=["bug"], instance=LONG)
    site.ask("b", instance=LONG, reason="review")
    site.start(label_descriptions={"bug": "Something is broken"})
    page = visit(site.url, NAME)
    page.click("#save:enabled")
    page.get_by_text("1 by you").wait_for()
    found = {name: faults(page) for name in screens(page)}
    assert {"instance", "label", "progress"} < set(found)
    assert found == {name: [] for name in found}


def test_a_long_text_leaves_the_labels_in_sight_on_a_phone(site, visit):
    site.ask("a", labels=[f"topic {number}" for number in range(30)], instance=LONG)
    site.start()
    page = visit(site.url, NAME, viewport=PHONE)
    page.get_by_label("topic 0").check()
    page.evaluate("scrollTo(0, 0)")
    assert (
        page.locator("#labels .find").bounding_box()["y"]
        < page.locator("footer").bounding_box()["y"]
    )
    assert faults(page) == []


def test_a_full_history_and_progress_have_no_serious_fault(site, broker, visit):
    with AnsweredStream(site, broker) as stream:
        stream.answer("a" * 200, ["bug"], NAME, LONG["text"])
        stream.answer("a" * 200, ["bug", "billing"], "bob", LONG["text"])
        page = visit(site.url, "lead")
        page.get_by_role("button", name="Results").click()
        page.get_by_text("How often annotators agree").click()
        page.get_by_role("button", name="Settle").click()
        assert faults(page) == []
        page.get_by_role("button", name="Progress").click()
        page.locator("#by-label").wait_for()
        assert faults(page) == []
