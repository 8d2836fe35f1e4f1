"""The progress view's list of labels, and the demo's score, in Chromium."""

import re
from contextlib import ExitStack

import pytest

from support.answered_stream import AnsweredStream
from support.backlog import LABELS, texts, truth
from support.browser import expect, faults
from support.processes import wait_for
from support.stream import Stream
from support.web import insist


def test_every_label_is_listed_weakest_first(site, broker, visit):
    with AnsweredStream(site, broker) as stream:
        stream.run("configure", "--decide", "bug=recall>=0.9")
        for n in range(20):
            labels, text = (["bug"], "the app crashes") if n % 2 else (["billing"], "charged twice")
            stream.answer(f"t{n}", labels, "ann", f"{text} {n}", learn=False)
        stream.learn()
        page = visit(site.url, "ann", viewport={"width": 320, "height": 640})
        page.get_by_role("button", name="Progress").click()
        status = wait_for(lambda: insist(f"{site.url}/api/progress").get("status"), "the figures")
        rows = status["label_estimates"]["labels"]
        assert rows[0]["label"] == "praise"
        expect(page, "#by-label bdi").to_have_text([row["label"] for row in rows])
        f1 = next(row["f1"] for row in rows if row["label"] == "bug")
        shown = re.compile(rf"target: recall ≥ 0.9~{f1:.2f}.*10 of 20")
        expect(page, "#by-label tr:has-text('bug')").to_contain_text(shown)
        expect(page, "#by-label").to_contain_text("~ marks an estimate")
        expect(page, "#by-label").to_contain_text("far too high or low")
        expect(page, "#demo-score").to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_the_demo_shows_its_score_and_its_end(processes, visit):
    demo = processes.askwise("demo", "--web", "--budget", "3")
    url = wait_for(lambda: re.search(r"http://\S+", demo.output), "the demo's address")[0]
    page = visit(url, "ann")
    expect(page, "#demo-score").to_contain_text("scored here on 100 instances")
    for done in (1, 2, 3):
        expect(page, "#demo-score").not_to_contain_text("final score")
        page.get_by_label("billing").check()
        page.locator("#save").click()
        expect(page, "#demo-score").to_contain_text(f"after {done} answer")
    expect(page, "#demo-score").to_contain_text("final score")
    expect(page, "#demo-score polyline").to_have_count(1)
    expect(page, "#empty").to_contain_text("The demo is over")
    printed = float(re.search(r"3 answers: micro-F1 (\S+)", demo.stop())[1])
    assert abs(float(page.locator("#demo-score b").inner_text()) - printed) < 0.006


def test_it_leads_with_a_sentence_and_gives_the_warnings_of_status(site, broker, visit):
    with AnsweredStream(site, broker) as stream:
        stream.run(
            "configure", "--decide", "praise=precision>=0.9", "--rule", "bug implies billing"
        )
        stream.answer("a", {"bug": True, "billing": False}, "ann", "the app crashes")
        page = visit(site.url, "ann")
        page.get_by_role("button", name="Progress").click()
        expect(page, "#progress > :first-child").to_contain_text("too early to say")
        expect(page, "#warnings").to_contain_text("1 answer breaks a rule between labels: a.")
        expect(page, "#warnings").to_contain_text("precision>=0.9 of “praise” cannot be met yet")


@pytest.mark.parametrize("flags", [{"single_label": True, "audit_share": 1}, {"agreement": 0.9}])
def test_a_stream_is_measured_by_its_checks(site, broker, visit, flags):
    rows = {f"t{n}": text for n, text in enumerate(filter(truth, texts(400)))}
    with ExitStack() as stack:
        stream = Stream(site.public, broker, site.public.topics.stream, stack)
        worker, answered = stream.worker(labels=LABELS, budget="100%", **flags), 0
        for start in range(0, len(rows), 50):
            stream.send(*({"id": id, "text": rows[id]} for id in list(rows)[start : start + 50]))
            stream.drain(worker)
            for query in stream.queries()[answered:]:
                stream.answer({"id": query["id"], "labels": truth(rows[query["id"]])})
                answered += 1
            stream.drain(worker)
        site.start()
        page = visit(site.url, "ann")
        page.get_by_role("button", name="Progress").click()
        status = stream.status()
        if cascade := status["cascade"]:
            expect(page, "#lead").to_contain_text(f"About {cascade['agreement']['estimate']:.0%} (")
            expect(page, "#cascade").to_contain_text("The target is 90%. It is ")
        else:
            expect(page, "#lead").to_contain_text("the right label to about 100% (")
            expect(page, "#quality").to_contain_text("Accuracy is the share of instances")
            count = page.locator("#quality-by-label tr:has-text('bug') td").first.text_content()
            _, low, high = map(int, re.findall(r"\d+", count))
            assert low < status["quality"]["instances"] / 3 < high
        assert faults(page) == []
