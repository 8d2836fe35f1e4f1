"""A tab answers only the stream and the content that it shows, and keeps nothing erased."""

import sqlite3
from contextlib import closing

import pytest

from support.answered_stream import AnsweredStream
from support.backlog import LABELS, read_csv, write_csv
from support.browser import expect, expect_notice, press, search
from support.finding import Waiting
from support.processes import wait_for
from support.web import Annotator, call, insist

WRITES = ("answers", "corrections", "examples", "labels", "lease")


def everything(page):
    """All that the tab holds, on show or not."""
    return page.content() + page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_an_old_tabs_answer_waits_for_its_own_file(processes, visit, tmp_path):
    def sit_down(month, address):
        write_csv(tmp_path / f"{month}.csv", ["id", "text"], [("1", f"Text of {month}")])
        flags = "--labels", LABELS, "--word-vectors", "off", "--no-browser", "--http", address
        sitting = processes.askwise("label", f"{month}.csv", *flags)
        return sitting, sitting.wait_for_log(r"Answer at http://(\S+)")[1]

    def is_answered(month):
        return "answer" in read_csv(tmp_path / f"{month}.labelled.csv")[0].values()

    sitting, address = sit_down("jan", "127.0.0.1:0")
    page = visit(f"http://{address}", "ann")
    expect(page, "#query .text").to_have_text("Text of jan")
    sitting.stop()
    press(page, "n")
    expect(page, "#saving").to_have_text("1 not saved yet")
    sitting, _ = sit_down("feb", address)
    wait_for(lambda: "Wrote" in sitting.output or page.locator("#moved").is_visible(), "the tab")
    assert "Wrote" not in sitting.output
    expect(page, "#moved").to_contain_text("another stream, feb.csv. Not saved: 1 answer")
    expect(page, "#query .text").to_have_text("Text of feb")
    sitting.stop()
    assert not is_answered("feb")
    sitting, _ = sit_down("jan", address)
    expect(page, "#saving").to_have_text("Saved")
    sitting.stop()
    assert is_answered("jan")


def test_every_write_that_names_another_stream_is_refused(site):
    site.start()
    own = insist(f"{site.url}/api/identity")["identity"]
    site.restart()
    for path in WRITES:
        url = f"{site.url}/api/{path}"
        assert call(url, {"x": 1}, **{"Askwise-Stream": f"{own}0"}).status_code == 409
        assert call(url, {"x": 1}, **{"Askwise-Stream": own}).status_code in (403, 422)


def test_a_query_with_other_content_is_shown_afresh_and_takes_no_old_ticks(site, visit, broker):
    site.ask("a")
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .text").to_have_text("Text of a")
    press(page, "1")
    site.stop()
    with closing(sqlite3.connect(broker)) as log, log:  # as if the stream had been made anew
        log.execute("UPDATE records SET value = CAST(replace(value, 'Text of a', 'Other') AS BLOB)")
    press(page, "Enter")
    site.start()
    expect_notice(page, "other content")
    expect(page, "#query .text").to_have_text("Other")
    expect(page, "#labels input:checked").to_have_count(0)
    assert site.answers(0) == []
    assert Annotator(site.url, "ann").answer("a", ["bug"]) == []  # a program names no content


def test_a_search_answer_or_a_correction_for_other_content_is_refused(site):
    stream = Waiting(site)
    stream.send_texts({"a": "old needle"})
    site.start()
    [old] = stream.search("old")["found"]
    stream.send_texts({"a": "new needle"})
    [new] = stream.search("new")["found"]
    said = {"id": "a", "labels": {"billing": True, "bug": False, "praise": False}}
    assert "other content" in stream.post("examples", digest=old["digest"], **said)[1]
    assert stream.post("examples", digest=new["digest"], **said) == (200, None)
    stream.learn()
    path = "corrections"
    assert "other content" in stream.post(path, digest=old["digest"], seen=0, **said)[1]
    assert stream.post(path, digest=new["digest"], seen=0, **said) == (200, None)


@pytest.mark.parametrize("view", ["i", "l"])
@pytest.mark.parametrize("then", [None, "p"])
def test_erasing_reaches_the_screen_undo_and_the_tabs_storage(site, broker, visit, view, then):
    with AnsweredStream(site, broker) as stream:
        stream.run("configure", "--budget", "3")
        site.ask("gone-1", "gone-2", "stays")
        page = visit(site.url, "ann")
        expect(page, "#query .text").to_have_text("Text of gone-1")
        press(page, "n")
        expect(page, "#query .text").to_have_text("Text of gone-2")
        press(page, view)
        page.get_by_text("Text of gone-2").locator("visible=true").wait_for()
        press(page, "1", *filter(None, [then]))
        stream.run("erase", "gone-1", "gone-2", "--yes")
        wait_for(lambda: "gone-" not in everything(page), "the erasure", patience=20)
        press(page, "Escape", view)
        page.get_by_text("Text of stays").locator("visible=true").wait_for()
        expect(page, "#undo").to_be_disabled()


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_erasing_reaches_an_open_search(site, broker, visit):
    with AnsweredStream(site, broker) as stream:
        Waiting(site).send_texts({"a": "needle secret", "b": "needle"})
        page = visit(site.url, "ann")
        search(page, "needle")
        expect(page, "#rows .id").to_have_count(2)
        stream.run("erase", "a", "--yes")
        wait_for(lambda: "secret" not in everything(page), "the erasure", patience=20)
        expect(page, "#rows .id").to_have_text(["b"])


def test_history_never_shows_an_erased_text_for_an_id_that_came_again(site, broker, visit):
    with AnsweredStream(site, broker) as stream:
        stream.answer("a", ["bug"], "ann", "A secret")
        page = visit(site.url, "lead")
        page.get_by_role("button", name="Results").click()
        page.get_by_role("button", name="Correct").click()
        page.context.set_offline(True)
        stream.run("erase", "a", "--yes")
        stream.run("erase", "a", "--allow-again", "--yes")
        stream.answer("a", ["praise"], "bob", "A new text")
        page.context.set_offline(False)
        expect(page, "#rows .answer b").to_have_text(["bob"])
        assert "secret" not in everything(page)
        expect(page, "#rows .text").to_have_text("A new text")
        expect(page, ".editor").to_have_count(0)


@pytest.mark.parametrize("view", ["i", "l"])
def test_keys_meant_for_a_lost_query_do_not_answer_the_next(site, visit, view):
    site.ask("a")
    site.start(web_lease="1s")
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    press(page, view)
    page.get_by_text("Text of a").locator("visible=true").wait_for()
    bob = Annotator(site.url, "bob")
    bob.take(1)
    assert bob.answer("a", ["bug"]) == []
    site.ask("b")
    press(page, "1")
    expect(page, "#swapped").to_contain_text("has been answered, or has gone to someone else")
    page.wait_for_timeout(500)  # longer than a glance
    for key in ("2", "Enter", "Space", "n"):
        page.keyboard.down(key)
        page.keyboard.up(key)
    expect(page, "#swapped").to_be_visible()
    expect(page, "#save").to_have_attribute("aria-disabled", "true")
    assert site.answers(1) == [("a", "bob", ["bug"])]
    press(page, "Escape")
    expect(page, "#swapped").to_be_hidden()
    press(page, "n")
    assert site.answers(2)[1][:2] == ("b", "ann")


def test_an_old_tab_keeps_its_name_and_does_not_replace_a_newer_answer(site, visit):
    site.ask("a")
    site.start()
    page = visit(site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    page.route("**/api/lease", lambda route: None)  # it has not heard yet
    assert Annotator(site.url, "ann").answer("a", ["bug"]) == []
    press(page, "1", "Enter")
    expect_notice(page, "in another tab or sitting")
    assert site.answers(1) == [("a", "ann", ["bug"])]
    page.evaluate("localStorage.annotator = 'bob'")
    page.unroute("**/api/lease")
    page.reload()
    expect(page, "#who").to_have_text("ann")
