"""Searching and adding a label under `askwise label`, in headless Chromium."""

import json

from support.backlog import ledger, read_csv, texts, write_csv
from support.browser import expect_notice
from support.web import insist


def test_a_found_row_counts_as_answered_and_the_added_label_stays(
    processes, visit, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    rare = [f"Is part {n} under warranty?" for n in range(9)]
    write_csv("t.csv", ["text"], zip([*texts(60), *rare]))

    def sit_down(labels, *flags):
        flags = "--labels", labels, "--budget", 3, "--no-browser", *flags
        sitting = processes.askwise("label", "t.csv", *flags)
        return sitting, sitting.wait_for_log(r"Answer at (\S+)")[1]

    sitting, url = sit_down("billing,bug", "--allow-new-labels")
    page = visit(url, "ada")
    page.click("#picker .new-label")
    page.keyboard.type("warranty\n")
    expect_notice(page, "Added the label")
    page.locator("#labels b", has_text="warranty").wait_for()
    page.keyboard.press("r")
    page.keyboard.press("/")
    page.keyboard.type("warranty\n")
    page.locator(".editor:focus").wait_for()
    text, id = (page.locator(f"#rows {part}").first.text_content() for part in (".text", ".id"))
    page.locator("#save[aria-disabled=false]").wait_for(state="attached")
    page.locator(".editor").get_by_label("warranty").check()
    page.keyboard.press("Enter")
    page.get_by_text("Saved.", exact=True).wait_for()
    assert insist(f"{url}/api/rows", {"show": "model"})["total"] == 68  # also those in the queue
    assert "1 answered, 68 labelled by the model" in sitting.stop()
    [row] = [row for row in read_csv("t.labelled.csv") if row["text"] == text]
    assert {"warranty", "answer"} <= set(row.values())
    assert ledger("t.csv").account.spent == len(ledger("t.csv").pending) == 3
    processes.askwise("export", "a.jsonl", "--broker", "t.csv.labelling/askwise.db").finish()
    exported = json.loads((tmp_path / "a.jsonl").read_text())
    assert exported["id"] == id
    assert "unasked" in json.dumps(exported)
    assert "ada" in json.dumps(exported)
