"""The page of `askwise label` from its first screen to the download, in headless Chromium."""

from pathlib import Path

import pytest

from support.backlog import BY_KEYWORD, LABELS, label, ledger, read_csv, texts, truth, write_csv
from support.browser import PATIENCE_MS, expect, faults, press, save
from support.llm import MockLlm
from support.processes import wait_for
from support.web import Annotator, call, insist


@pytest.fixture
def sit_down(processes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("t.csv", ["id", "text"], enumerate(texts(200)))

    def sit_down(*flags):
        sitting = processes.askwise("label", "t.csv", "--no-browser", "--embedding=off", *flags)
        return sitting, sitting.wait_for_log(r"(?:Answer|labels) at (\S+)")[1]

    return sit_down


def downloaded(page, name):
    with page.expect_download() as download:
        page.get_by_role("button", name=name).click()
    return download.value


def every_row(url, **filters):
    rows, after = [], None
    while True:
        found = insist(f"{url}/api/rows", {"show": "all", "after": after, **filters})
        rows += found["rows"]
        if not (after := found["next"]):
            assert len(rows) == found["total"]
            return rows


def test_a_spent_budget_shows_results_takes_a_correction_and_goes_on(sit_down, visit):
    label("t.csv", "--labels", LABELS, "--budget", 70, *BY_KEYWORD)
    sitting, url = sit_down()
    page = visit(url, "ada")
    expect(page, "#empty").to_contain_text("of the 200 rows have exactly the right labels")
    expect(page, "#empty").to_contain_text(str(Path("t.labelled.csv").resolve()))
    expect(page, "#empty").to_contain_text("Another 100 answers would probably")
    expect(page, "#work").to_have_text("0 of 70 left")
    assert faults(page) == []

    written, rows = {row["id"]: row for row in read_csv("t.labelled.csv")}, every_row(url)
    assert len({row["id"] for row in rows}) == 200
    for row in rows:
        final, there = row["final"], written[row["id"]]
        assert "|".join(final["labels"]) == there["labels"]
        assert final["source"] == there["provenance:source"]
        assert final["confidence"] == pytest.approx(float(there["provenance:confidence"]), abs=1e-4)
    sure = [row["final"]["confidence"] for row in rows]
    assert sure == pytest.approx(sorted(sure), abs=1e-4) and sure[0] < 1
    wanted = [
        id_
        for id_, row in written.items()
        if (row["labels"], row["provenance:source"]) == ("bug", "model") and "c1" not in row["text"]
    ]
    found = every_row(url, show="model", label=1, words="CUSTOMÉR -c1", order="file")
    assert [row["id"] for row in found] == wanted != []

    page.get_by_role("button", name="See the results").click()
    expect(page, "#count").to_have_text("1 to 20 of 200, likeliest wrong first")
    page.select_option("#filter-show", label="Labelled by the model")
    page.select_option("#filter-label", label="bug")
    page.fill("#filter-words", written[wanted[-1]]["text"])
    expect(page, "#rows .id").to_have_text(wanted[-1:])
    expect(page, "#rows .source").to_contain_text("% sure")
    page.get_by_role("button", name="Correct").click()
    assert faults(page) == []
    press(page, "3")
    save(page)
    expect(page, "#rows .source").to_have_text("Answered")
    file = downloaded(page, "Download the file")
    assert file.suggested_filename == "t.labelled.csv"
    [row] = [row for row in read_csv(file.path()) if row["id"] == wanted[-1]]
    assert (row["labels"], row["provenance:source"]) == ("bug|praise", "answer")
    assert "How good are the labels" in downloaded(page, "its report").path().read_text()

    page.click("nav [data-view=progress]")
    expect(page, "#lead").to_contain_text("of the 200 rows have exactly the right labels")
    expect(page, "#report tr:has-text('billing')").to_contain_text(" to ")
    assert faults(page) == []
    page.click("nav [data-view=instance]")
    page.fill("#more-count", "5")
    page.dblclick("#more button")
    expect(page, "#work").to_have_text("5 of 75 left")
    expect(page, "#query .text").to_be_visible()
    assert "71 answered" in sitting.stop()
    expect(page, "#trouble").to_contain_text("askwise has stopped")


def test_a_met_target_of_a_single_label_is_told_as_accuracy(sit_down, visit):
    write_csv("t.csv", ["id", "text"], enumerate(filter(truth, texts(400))))
    flags = "--labels", LABELS, "--single-label", "--until", "accuracy>=0.8"
    label("t.csv", *flags, *BY_KEYWORD)
    sitting, url = sit_down()
    page = visit(url, "ada")
    expect(page, "#empty h1").to_have_text("The target is met")
    expect(page, "#empty").to_contain_text("of the 300 rows have the right label")
    page.click("nav [data-view=progress]")
    expect(page, "#report").to_contain_text("Accuracy: ")
    expect(page, "#lead").to_contain_text("accuracy>=0.8 is met")
    page.click("nav [data-view=instance]")
    page.click("#more button")
    expect(page, "#work").to_contain_text("100 of")
    assert not ledger("t.csv").plan.goals
    sitting.stop()


def test_the_first_screen_names_the_labels_and_guides_people_and_a_model(sit_down, browser):
    with MockLlm(truth) as mock, browser.new_context() as context:
        sitting, url = sit_down(*mock.flags, "--budget=9", "--after-share=1")
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.goto(url)
        expect(page, "#sample .text").to_have_text(texts(5))
        expect(page, "#sample").to_contain_text("taken from “text”")
        page.keyboard.type("billing\nAbout <b>money\nbug\n\npraise\n\nbil-ling")
        page.fill("#first-guidelines", "A refund is billing.")
        page.reload()
        page.get_by_role("button", name="Start labelling").click()
        expect(page, "#first-screen .problem").to_contain_text("are the same label")
        assert faults(page) == []
        assert not Path("t.csv.labelling").exists()
        page.get_by_label("Name of label 4").fill("")
        page.get_by_role("button", name="Start labelling").click()
        page.fill("#name:visible", "ada")
        page.press("#name", "Enter")
        expect(page, "#labels .option b").to_have_text(LABELS.split(","))
        expect(page, "#labels small >> nth=0").to_have_text("About <b>money")
        assert "A refund is billing." in str(mock.requests[-1][1])

        press(page, "g")
        expect(page, "#guidelines-text").to_have_value("A refund is billing.")
        assert faults(page) == []
        page.fill("#guidelines-text", "A refund is a bug.")
        page.click("#guidelines .primary")
        expect(page, "#guidelines").to_be_hidden()
        stale = {"text": "Mine", "before": "A refund is billing."}
        assert "changed them meanwhile" in call(f"{url}/api/guidelines", stale).json()["detail"]
        page.close()
        bob = Annotator(url, "bob")

        def is_told():
            for query in bob.lease(9)["queries"]:
                bob.answer(query["id"], truth(query["text"]))
            call(f"{url}/api/more", {"answers": 3})
            return "A refund is a bug." in str(mock.requests[-1][1])

        wait_for(is_told, "the new guidelines in a prompt")
        sitting.stop()
    assert "A refund is a bug." in label("t.csv", "--llm=any", "--dry-run")


def test_stopping_at_the_first_screen_leaves_nothing(sit_down):
    sitting, _ = sit_down()
    sitting.stop(exit_code=1)
    assert "nothing is kept" in sitting.log
    assert not Path("t.csv.labelling").exists()


def test_a_row_that_waits_for_its_check_shows_no_labels(sit_down):
    sitting, url = sit_down("--labels", LABELS, "--budget", "30")
    ada = Annotator(url, "ada")

    def a_check():
        for query in ada.lease(1)["queries"]:
            if ledger("t.csv").pending[query["id"]].asked.reason == "audit":
                return query["id"]
            ada.answer(query["id"], truth(texts(200)[int(query["id"])]))
        return None

    id_ = wait_for(a_check, "the random check")
    [row] = [row for row in every_row(url, order="file") if row["id"] == id_]
    assert row["final"] == {"source": "check"}
    sitting.stop()


def test_a_long_files_download_has_the_latest_correction(sit_down, visit):
    write_csv("t.csv", ["id", "text"], enumerate(texts(20_500)))
    label("t.csv", "--labels", LABELS, "--budget", 12, *BY_KEYWORD)
    last = next(
        r for r in reversed(read_csv("t.labelled.csv")) if r["provenance:source"] == "model"
    )
    sitting, url = sit_down()
    page = visit(url, "ada")
    page.get_by_role("button", name="See the results").click()
    page.fill("#filter-words", last["text"])
    expect(page, "#rows .id").to_have_text([last["id"]])
    page.get_by_role("button", name="Correct").click()
    press(page, "3")
    save(page)
    expect(page, "#rows .source").to_have_text("Answered")
    rows = read_csv(downloaded(page, "Download the file").path())
    assert len(rows) == 20_500 and rows[int(last["id"])]["provenance:source"] == "answer"
    sitting.stop()
