"""With a single label the page answers with one key, in headless Chromium."""

from support.browser import expect, expect_notice


def after_a_glance(page):
    expect(page, "#save").to_have_attribute("aria-disabled", "false")
    return page


def test_a_digit_or_a_click_answers(site, visit):
    site.ask("a", "b", "c", labels=("bug", "billing", "praise"), single_label=True)
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    expect(page, "#none").to_be_hidden()
    page.keyboard.press("Enter")
    expect_notice(page, "Choose a label.")
    page.keyboard.press("2")
    expect(page, "#query .id").to_have_text("b")
    assert site.answers(1) == [("a", "ann", ["billing"])]
    page.keyboard.press("u")
    expect(page, "#labels .option:has(:checked) b").to_have_text(["billing"])
    after_a_glance(page).keyboard.press("1")
    after_a_glance(page).dblclick("#labels .option:has-text('praise')")
    expect(page, "#query .id").to_have_text("c")
    expect(page, "#labels :checked").to_have_count(0)
    assert site.answers(3)[1:] == [("a", "ann", ["bug"]), ("b", "ann", ["praise"])]
    page.keyboard.press("l")
    expect(page, "#none").to_be_visible()


def test_a_long_list_has_digits_and_a_search(site, visit):
    site.ask("a", "b", labels=[f"class {n}" for n in range(1, 13)], single_label=True)
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    after_a_glance(page).keyboard.press("3")
    expect(page, "#query .id").to_have_text("b")
    page.keyboard.type("class 12")
    page.keyboard.press("Enter")
    assert site.answers(2) == [("a", "ann", ["class 3"]), ("b", "ann", ["class 12"])]
