"""Past answers in the list of rows, in Chromium, beside a real worker."""

import pytest

from support.answered_stream import AnsweredStream
from support.browser import expect, press, save, search
from support.web import Annotator, call

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def stream(site, broker):
    with AnsweredStream(site, broker) as stream:
        yield stream


def history(visit, site, name="lead", **options):
    page = visit(site.url, name, **options)
    page.locator("#views:visible").wait_for()
    page.get_by_role("button", name="Results").press("Enter")
    return page


def shows(page, *ids):
    expect(page, "#rows .id").to_have_text(list(ids))


def tick(page, name):
    page.locator(".editor").get_by_role("checkbox", name=name).click()


def test_answers_are_found_by_text_label_and_annotator(stream, site, visit):
    stream.answer("a", ["billing"], "ann", "Charged twice on the STRASSE shop")
    stream.answer("b", ["bug"], "bob", "The shop page hangs, plus a sliding bar")
    stream.answer("c", ["bug", "billing"], None, "Paying crashes")
    stream.answer("d", None, "ann", "Unreadable")
    page = history(visit, site)
    shows(page, *"dcba")
    expect(page, "#rows article >> nth=0").to_contain_text("Skipped")
    page.keyboard.press("/")
    page.keyboard.type("plus sliding")  # each of p, l, i and h is a shortcut elsewhere
    shows(page, "b")
    page.fill("#filter-words", "shop straße")
    shows(page, "a")
    page.fill("#filter-words", "")
    label, annotator = page.locator("#filter-label"), page.locator("#filter-annotator")
    label.select_option(label="bug")
    shows(page, "c", "b")
    annotator.select_option(label="(no name)")
    shows(page, "c")
    annotator.select_option(label="ann")
    expect(page, "#count").to_have_text("No row matches.")


def test_pages_hold_still_under_new_answers_and_outlive_a_restart(stream, site, visit):
    ids = [f"t{n}" for n in range(25)]
    for id in ids:
        stream.answer(id, ["bug"], "ann", learn=False)
    stream.learn()
    site.restart()
    page = history(visit, site)
    shows(page, *ids[:4:-1])
    page.get_by_role("button", name="Next").focus()  # a list holds still once it is scrolled
    stream.answer("late", ["bug"], "ann")
    expect(page, "#changed").to_be_visible()
    page.keyboard.press("Enter")
    shows(page, *ids[4::-1])
    expect(page, "#count:focus").to_have_text("22 to 26 of 26, latest answer first")
    page.get_by_role("button", name="Previous").click()
    shows(page, "late", *ids[:5:-1])


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_erased_and_retracted_answers_leave_an_open_page(stream, site, visit):
    for id, annotator in [("a", "ann"), ("b", "ann"), ("c", "bob"), ("a", "bob")]:
        stream.answer(id, ["bug"], annotator)
    page = history(visit, site)
    shows(page, *"acb")
    stream.run("erase", "b", "--yes")
    stream.run("retract", "--annotator", "bob", "--yes")
    shows(page, "a")
    expect(page, "#rows .answer b").to_have_text(["ann"])
    assert "erased" in refusal(site, id="b")


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_correcting_anothers_answer_by_keyboard_takes_effect(stream, site, visit):
    stream.answer("a", ["billing"], "ann")
    page = history(visit, site)
    page.get_by_role("button", name="Correct").press("Enter")
    press(page, "ArrowDown", "Space", "Tab", "Space", "Enter")
    expect(page, "#rows .state").to_have_text("Corrected.")
    expect(page, "#rows button:focus").to_have_text("Correct")
    page.reload()
    expect(page, "#rows .verdict li").to_have_text(["bug"])  # though no worker has read it
    stream.answer("a", ["praise"], "bob")  # a later vote, which a plain correction would tie with
    assert stream.verdict("a") == {"billing": False, "bug": True, "praise": False}
    expect(page, "#rows .answer b").to_have_text(["ann", "lead", "bob", "Result"])
    expect(page, "#rows .verdict li").to_have_text(["bug"])
    expect(page, "#rows .heading").to_contain_text("Disagreement")


def test_an_open_list_follows_new_answers_unless_someone_is_at_work_in_it(stream, site, visit):
    stream.answer("a", ["bug"], "ann")
    stream.answer("b", ["bug"], "ann")
    page = history(visit, site)
    shows(page, *"ba")
    stream.answer("a", ["praise"], "bob")
    shows(page, *"ab")
    expect(page, "#filters").to_contain_text("Disagreements (1)")
    page.get_by_role("button", name="Settle").click()
    stream.answer("c", ["bug"], "bob")
    expect(page, "#changed").to_be_visible()
    shows(page, *"ab")
    page.click("#changed")
    shows(page, *"cab")
    site.stop()
    expect(page, "#list-problem").to_contain_text("may be out of date: askwise has stopped")


def test_filters_and_ticks_outlast_a_rename_a_reload_and_back(stream, site, visit):
    stream.answer("a", ["bug"], "ann", "The café app hangs")
    stream.answer("b", ["bug"], "ann", "The cafe app is late")
    stream.answer("c", ["bug"], "ann", "App of a cafe")
    stream.answer("d", ["praise"], "ann", "Nice cafe app")
    page = history(visit, site)
    page.select_option("#filter-label", label="bug")
    page.fill("#filter-words", '"cafe app" -late')
    shows(page, "a")
    page.get_by_role("button", name="Correct").click()
    tick(page, "praise")
    page.click("nav [data-view=progress]")
    stream.run("configure", "--rename-label", "bug=fault", "--rename-label", "praise=thanks")
    for come_back in page.go_back, page.reload:
        come_back()
        expect(page, ".editor:visible .option:has(:checked) b").to_have_text(["fault", "thanks"])
        expect(page, "#filter-label :checked").to_have_text("fault")
        shows(page, "a")


def test_a_lead_settles_a_disagreement_shown_side_by_side(stream, site, visit):
    for id, labels in [("a", ["bug"]), ("b", ["bug", "billing"])]:
        stream.answer(id, ["bug"], "ann")
        stream.answer(id, labels, "bob")
    page = history(visit, site, viewport={"width": 320, "height": 640})
    page.select_option("#filter-show", label="Disagreements (1)")
    shows(page, "b")
    ann, bob, _ = page.locator("#rows .answer").all()
    assert ann.bounding_box()["y"] == bob.bounding_box()["y"]
    expect(page, "#rows li.differs").to_have_text(["not billing", "billing"])
    expect(page, "#rows .verdict").to_contain_text("Tied, so not learned: billing")
    page.get_by_text("How often annotators agree").click()
    expect(page, "#agreement tr >> nth=1 >> :scope > *").to_have_text(
        ["billing", "50%", "-0.33", "2"]
    )
    page.get_by_role("button", name="Settle").click()
    tick(page, "billing")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    save(page)
    expect(page, "#rows .state").to_have_text("Corrected.")
    stream.learn()
    assert stream.verdict("b") == {"billing": True, "bug": True, "praise": False}
    expect(page, "#filters").to_contain_text("Disagreements (0)")
    expect(page, "#agreement tr:has-text('billing') td").to_have_text(["50%", "-0.33", "2"])


def test_a_correction_follows_the_rules(stream, site, visit):
    stream.answer("a", ["praise"], "ann")
    stream.run("configure", "--rule", "billing implies bug", "--rule", "exactly one of bug, praise")
    assert "breaks the rule" in refusal(
        site, labels={"billing": True, "bug": False, "praise": True}
    )
    page = history(visit, site)
    page.get_by_role("button", name="Correct").click()
    tick(page, "praise")
    save(page, "None applies")
    expect(page, ".editor .problem").to_contain_text("must apply")
    tick(page, "billing")
    expect(page, ".editor .option:has(:checked) b").to_have_text(["billing", "bug"])
    page.keyboard.press("Enter")
    assert site.answers(2)[1] == ("a", "lead", {"billing": True, "bug": True, "praise": False})


def test_an_answer_that_came_meanwhile_is_not_overruled_unseen(stream, site, visit):
    stream.answer("a", ["bug"], "ann")
    page = history(visit, site)
    page.get_by_role("button", name="Correct").click()
    tick(page, "praise")
    stream.answer("a", ["billing"], "bob")
    page.keyboard.press("Enter")
    expect(page, ".editor .problem").to_contain_text("has just answered")
    expect(page, "#rows .answer b").to_have_text(["ann", "bob", "Result"])
    page.keyboard.press("Enter")
    assert site.answers(3)[2] == ("a", "lead", {"billing": False, "bug": True, "praise": True})


def test_many_labels_are_searched_and_users_text_stays_text(stream, site, visit):
    names = [MARKUP, "__proto__", *(f"label {n}" for n in range(9))]
    stream.answer("a", ["bug"], MARKUP, MARKUP)
    stream.run("configure", *(flag for name in names for flag in ("--add-label", name)))
    page = history(visit, site)
    expect(page, "#rows .answer").to_contain_text("Not judged: 11 labels")
    page.get_by_role("button", name="Correct").press("Enter")
    for typed in ["img", "proto", "bug"]:
        page.locator(".editor [type=checkbox]").first.focus()
        page.keyboard.type(typed)
        page.keyboard.press("Enter")
    save(page)
    expect(page, "#rows .state").to_have_text("Corrected.")
    stream.learn()
    expect(page, "#rows .verdict li").to_have_text(["bug", MARKUP, "__proto__"])
    expect(page, "#rows .text").to_have_text(MARKUP)
    expect(page, "#rows img").to_have_count(0)


def test_typing_finds_a_label_alike_in_a_correction_and_in_a_search(stream, site, visit):
    stream.answer("a", ["bug"], "ann")
    names = ["Café snacks", *(f"label {n}" for n in range(9))]
    stream.run("configure", *(flag for name in names for flag in ("--add-label", name)))
    stream.run("configure", "--budget", "0")
    stream.send({"id": "waiting", "text": "Some text"})
    site.stop()
    site.start(label_descriptions={"label 7": "Lost luggage"})

    def tick_by_typing(form):
        page.keyboard.type("snacks cafe\nluggage\nlabel")
        press(page, "ArrowDown", "Enter", "x", "Escape")
        expect(page, f"{form} .find").to_have_value("")
        page.click(f"{form} .chip:text('label 7')")
        page.keyboard.type("label 2\n")
        chips = page.locator(f"{form} .chip").all_inner_texts()
        assert chips[-3:] == ["Café snacks", "label 1", "label 2"]

    page = history(visit, site)
    page.get_by_role("button", name="Correct").click()
    tick_by_typing(".editor")
    search(page, "text")
    shows(page, "waiting")
    expect(page, ".editor").to_be_focused()
    tick_by_typing(".editor")


def test_a_correction_means_the_present_labels_after_a_rename(stream, site):
    id = stream.ask()
    stream.answer(id, ["bug"], "ann", text=None)
    stream.run("configure", "--rename-label", "bug=fault")
    stream.run("configure", "--rename-label", "praise=bug")
    assert "labels have changed" in refusal(site, id=id)
    labels = {"billing": False, "fault": False, "bug": True}
    assert correct(site, id=id, labels=labels).status_code == 200
    stream.learn()
    assert stream.verdict(id) == labels


def test_a_correction_that_would_not_count_is_refused(stream, site, tmp_path):
    stream.answer("a", ["billing"], "ann")
    (tmp_path / "weights.toml").write_text("[annotator_weights]\nlead = 0\n")
    stream.run("configure", "--config", str(tmp_path / "weights.toml"))
    assert "weight 0" in refusal(site)
    site.answers(1)


def test_a_correction_closes_a_half_judged_query(stream, site):
    id, ann = stream.ask(), Annotator(site.url, "ann")
    ann.take(1)
    assert ann.answer(id, {"billing": True}) == []
    stream.learn()
    assert correct(site, id=id).status_code == 200
    stream.learn()
    assert stream.verdict(id) == {"billing": False, "bug": True, "praise": False}
    assert ann.lease()["open"] == stream.status()["pending"] == 0


def test_a_correction_leaves_a_second_opinion_open(stream, site):
    stream.run("configure", "--second-opinions", "1", "--budget", "5")
    stream.answer(id := stream.ask(), ["billing"], "ann", text=None)
    stream.learn()
    assert correct(site, id=id).status_code == 200
    stream.learn()
    assert stream.status()["pending"] == 1
    assert Annotator(site.url, "bob").take(1)[0]["reason"] == "second-opinion"


def test_a_check_of_a_model_is_no_disagreement(stream, site):
    stream.answer("a", ["bug"], "model")
    stream.answer("a", ["billing"], "ann", checks={"annotator": "model"})
    assert call(f"{site.url}/api/rows", {"show": "disputed"}).json()["total"] == 0


def test_it_says_why_there_is_no_history(site, visit):
    site.start()
    page = history(visit, site)
    expect(page, "#list-problem").to_have_text("No worker has started this stream yet.")


def correct(site, **fields):
    labels = {"billing": False, "bug": True, "praise": False}
    form = {"annotator": "lead", "id": "a", "labels": labels, "seen": 2**53} | fields
    return call(f"{site.url}/api/corrections", form)


def refusal(site, **fields):
    reply = correct(site, **fields)
    assert reply.status_code == 422
    return reply.json()["detail"]
