"""Keys and ticks on the page: nothing is answered by accident, and no tick is lost."""

import pytest

from askwise.service.operations.configure import LabelChanges, reconfigure
from askwise.service.settings import load_settings
from support.browser import expect, expect_notice, press

MANY = [f"topic {number}" for number in range(10)] + ["warranty", "error 401"]
# In the page, since a busy machine would stretch the time between two calls from here.
TWO_PRESSES = """async (key) => {
  const press = () => document.activeElement.dispatchEvent(
    new KeyboardEvent("keydown", { key, bubbles: true }));
  press();
  await new Promise((done) => setTimeout(done, 60));
  press();
}"""


def press_twice(page, key):
    expect(page, "#save").to_have_attribute("aria-disabled", "false")
    page.evaluate(TWO_PRESSES, key)


@pytest.fixture
def opened(site, visit):
    def opened(*ids, view="instance", **fields):
        site.ask(*ids, **fields)
        site.start()
        page = visit(site.url, "ann")
        expect(page, "#query .id").to_have_text(ids[0])
        if view == "label":
            page.click("nav [data-view=label]")
            expect(page, "#batch .id").to_have_text(list(ids[:9]))
        return page

    return opened


def test_typing_searches_wherever_the_focus_is_and_never_unticks(site, opened):
    page = opened("a", "b", labels=MANY)
    page.get_by_label("topic 3").check()
    page.keyboard.type("warranty")
    expect(page, "#labels .find").to_have_value("warranty")
    press(page, "Enter", "Escape")
    page.keyboard.type("401")
    press(page, "Enter")
    page.keyboard.type("warranty")
    press(page, "Enter")
    expect(page, ".chip").to_have_text(["topic 3", "warranty", "error 401"])
    press(page, "Enter")
    assert site.answers(1) == [("a", "ann", ["topic 3", "warranty", "error 401"])]


def test_by_label_letters_search_and_digits_tick(site, opened):
    page = opened("a", view="label", labels=MANY)
    page.check("#batch input")
    page.keyboard.type("warranty")
    expect(page, "#jump").to_have_value("warranty")
    press(page, "Enter", "1", "Enter")
    assert site.answers(1) == [("a", "ann", {"warranty": True})]


def test_a_double_press_answers_one_query(site, opened):
    page = opened(*"abcd", suggested=["bug"])
    for key, following in (("Enter", "b"), ("n", "c"), ("s", "d")):
        press_twice(page, key)
        expect(page, "#query .id").to_have_text(following)
        expect(page, "#saving").to_have_text("Saved")
    assert site.answers(3) == [("a", "ann", ["bug"]), ("b", "ann", []), ("c", "ann", None)]


def test_a_double_press_answers_one_label(site, opened):
    page = opened("a", view="label")
    press_twice(page, "Enter")
    expect(page, "#saving").to_have_text("Saved")
    expect(page, "#label-name").to_have_text("bug")
    assert site.answers(1) == [("a", "ann", {"billing": False})]


def test_a_view_takes_no_answer_before_it_has_its_queries(site, opened):
    page = opened("a", suggested=["bug"])
    page.route("**/api/lease", lambda route: None)  # never answered
    page.click("nav [data-view=label]")
    press(page, "n")
    page.click("nav [data-view=instance]")
    press(page, "Enter")
    expect(page, "#save").to_be_disabled()
    expect(page, "#saving").to_be_empty()


def go_and_return(page, view):
    page.click("nav [data-view=progress]")
    page.click(f"nav [data-view={view}]")


def test_ticks_by_instance_outlast_undo_another_screen_and_a_reload(site, opened):
    page = opened("a", "b", suggested=["bug"])

    def shows(id, *labels):
        expect(page, "#query .id:visible").to_have_text(id)
        expect(page, "#labels .option:has(:checked) b").to_have_text(list(labels))

    press(page, "Enter")
    shows("b", "bug")
    press(page, "2", "3", "u")
    shows("a", "bug")
    press(page, "1")
    go_and_return(page, "instance")
    shows("a", "billing", "bug")
    expect(page, "#saving").to_have_text("Saved")
    with page.expect_event("dialog") as warning:
        page.evaluate("setTimeout(() => location.reload(), 100)")
    warning.value.dismiss()
    press(page, "Enter")
    shows("b", "praise")
    go_and_return(page, "instance")
    shows("b", "praise")
    expect(page, "#saving").to_have_text("Saved")
    page.reload()
    shows("b", "praise")
    press(page, "Enter")
    assert [labels for *_, labels in site.answers(3)] == [["bug"], ["billing", "bug"], ["praise"]]
    assert page.evaluate("sessionStorage[`drafts of ${sessionStorage.stream}`]") == "[]"


def test_ticks_by_label_outlast_undo_another_screen_and_a_reload(opened):
    page = opened(*"abc", view="label")

    def shows(label, ticked, skipped):
        expect(page, "#label-name:visible").to_have_text(label)
        expect(page, "#batch .card:has(:checked) .id").to_have_text(ticked)
        expect(page, "#batch .card:has([aria-pressed=true]) .id").to_have_text(skipped)

    press(page, "1", "Enter", "2", "u")
    shows("billing", ["a"], [])
    press(page, "Enter")
    shows("bug", ["b"], [])
    expect(page, "#saving").to_have_text("Saved")
    press(page, "/", "p", "Enter", "3", "ArrowUp", "s")
    go_and_return(page, "label")
    shows("praise", ["c"], ["b"])
    page.reload()
    shows("praise", ["c"], ["b"])


def test_a_change_of_name_can_be_cancelled_and_shows_nobody_elses_ticks(opened):
    page = opened("a")
    press(page, "1")
    for cancel in (lambda: page.click("#cancel"), lambda: press(page, "Escape")):
        page.click("#who")
        page.fill("#name", "bob")
        cancel()
        expect(page, "#labels :checked:visible").to_have_count(1)
        expect(page, "#who").to_have_text("ann")
    page.click("#who")
    page.fill("#name", "bob")
    press(page, "Enter")
    expect(page, "#labels input:visible").to_have_count(3)
    expect(page, "#labels :checked").to_have_count(0)


def test_ticks_follow_a_rename_made_while_another_screen_is_open(site, opened):
    page = opened("a")
    press(page, "2", "p")
    with site.journal() as journal:
        reconfigure(journal, load_settings(), labels=LabelChanges(rename=["bug=fault"]))
    expect(page, "#by-label").to_contain_text("fault")
    press(page, "i")
    expect(page, "#labels:visible .option:has(:checked) b").to_have_text(["fault"])


def test_a_highlighted_match_is_ticked_by_space_and_by_save(site, opened):
    page = opened("a", labels=MANY, suggested=["topic 8", "topic 9"])
    page.set_viewport_size({"width": 360, "height": 480})
    page.get_by_role("button", name="Untick all").click()
    page.keyboard.type("topic ")
    match, footer = (page.locator(each).bounding_box() for each in (".cursor", "footer"))
    assert match["y"] + match["height"] <= footer["y"]
    press(page, "ArrowDown", "Space")
    page.keyboard.type("warr")
    page.click("#save")
    assert site.answers(1) == [("a", "ann", ["topic 9", "warranty"])]


def test_down_scrolls_a_long_text_and_enter_saves_after_a_click_on_more(site, opened):
    page = opened("a", suggested=["bug"], instance={"text": "line\n" * 99, "meta": {"x": 1}})
    press(page, "ArrowDown")
    assert page.locator("#query .content").evaluate("text => text.scrollTop") > 0
    page.get_by_text("More about it").click()
    press(page, "Enter")
    assert site.answers(1) == [("a", "ann", ["bug"])]


def test_a_batch_is_not_saved_before_all_of_it_has_been_on_screen(site, visit):
    site.ask(*"abcdefghi")
    site.start()
    page = visit(site.url, "ann", viewport={"width": 360, "height": 900})
    page.click("nav [data-view=label]")
    expect(page, "#batch .id").to_have_count(9)
    press(page, "n")
    expect_notice(page, "look at these too")
    expect(page, "#saving").to_be_empty()
    expect(page, "#batch .text >> nth=8").to_be_in_viewport()
    press(page, "n")
    site.answers(9)


def test_each_line_of_a_text_has_its_own_direction(opened):
    page = opened("a", instance={"text": "مرحبا\nHello"})
    starts = page.locator("#query .text").evaluate(
        """text => [0, 6].map(at => {
          const letter = new Range();
          letter.setStart(text.firstChild, at);
          letter.setEnd(text.firstChild, at + 1);
          return letter.getBoundingClientRect().x - text.getBoundingClientRect().x;
        })"""
    )
    assert starts[0] > 300 and starts[1] < 5


def test_the_enter_that_ends_an_input_methods_word_saves_nothing(site, opened):
    page = opened("a", labels=[*MANY, "保証"], suggested=["topic 1"])
    expect(page, "#save").to_have_attribute("aria-disabled", "false")
    ime = page.context.new_cdp_session(page)
    ime.send(
        "Input.imeSetComposition", {"text": "ほしょう", "selectionStart": 4, "selectionEnd": 4}
    )
    enter = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 229}
    ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", **enter})
    ime.send("Input.insertText", {"text": "保証"})
    expect(page, "#labels .find").to_have_value("保証")
    expect(page, ".chip").to_have_text(["topic 1"])
    press(page, "Enter", "Enter")
    assert site.answers(1) == [("a", "ann", ["topic 1", "保証"])]
