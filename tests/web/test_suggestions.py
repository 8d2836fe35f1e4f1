"""Fresh suggestions and the words behind them, in headless Chromium beside a real worker."""

import re
import threading
from itertools import compress, pairwise

import pytest

from askwise.evaluation import trial
from askwise.service.core.state.entries import Configured
from askwise.service.oracles.web import own_model
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import AccessDenied
from support.browser import expect
from support.processes import wait_for
from support.stream import open_stream
from support.web import Annotator, call, insist

# The names say nothing of the words, so only answers can teach them.
WORDS = {"one": "invoice", "two": "crash", "three": "فاتورة", "four": "𠮷𠮷"}
FILLERS = ("today", "again", "hello", "please", "thanks", "monday", "there", "still")
TICKED = "#labels .option:has(:checked) b"


class Desk:
    def __init__(self, stream, site):
        self.stream, self.site = stream, site

    def ask(self, *instances, **flags):
        """Before any answer, so the recorded suggestions are empty."""
        usual = {"labels": ",".join(WORDS), "budget": "100%", "audit_share": 0}
        self.worker = self.stream.worker(**usual | flags)
        for id, instance in zip("abcdef", instances, strict=False):
            self.stream.send(
                {"id": id, **({"text": instance} if isinstance(instance, str) else instance)}
            )
            self.stream.drain(self.worker)
        assert len(self.stream.queries()) == len(instances)

    def teach(self, field=None):
        taught = [
            (f"{word} {filler}", [name]) for name, word in WORDS.items() for filler in FILLERS
        ]
        taught += [(f"{a} {b}", []) for a, b in pairwise(FILLERS)]
        taught += [(f"invoice crash {filler}", ["one", "two"]) for filler in FILLERS[:4]]
        for n, (text, labels) in enumerate(taught):
            body = {"features": {field: f"{text} {PROSE}"}} if field else {"text": text}
            self.stream.answer(
                {"id": f"t{n}", "labels": labels, "instance": {"id": f"t{n}", **body}}
            )
        self.stream.drain(self.worker)
        assert self.worker.ledger.examples.labelled == len(taught)

    def configure(self, renames=None, **changes):
        journal, ledger = (
            Journal(self.stream.transport, self.stream.topics.journal),
            self.worker.ledger,
        )
        config = type(ledger.config)(**dict(ledger.config) | changes)
        journal.catch_up()
        journal.propose([Configured(journal.ledger.revision + 1, config, renames or {})])
        journal.close()

    def known(self, id, *suggested):
        asked = {"queries": [{"id": id, "suggested": list(suggested)}]}
        return insist(f"{self.site.url}/api/suggestions", asked)["queries"]

    def wait_until_fresh(self, id, *labels):
        def is_fresh():
            found = [each["fresh"] for each in self.known(id) if each["fresh"]]
            return found and set(found[0]["suggested"]) == set(labels)

        wait_for(is_fresh, f"{labels} for {id}")


PROSE = "and so on, as we have said in each of the many letters that we wrote to you before this"


@pytest.fixture
def desk(site, broker, stream_name):
    with open_stream(broker, stream_name) as stream:
        yield Desk(stream, site)


def opened(desk, visit, id, *labels, **options):
    desk.site.start()
    desk.wait_until_fresh(id, *labels)
    return visit(desk.site.url, "ann", **options)


def test_a_query_that_waited_has_fresh_ticks_and_marks_by_label(desk, visit):
    desk.ask("hello invoice and a crash", "a crash again")
    assert [query["suggested"] for query in desk.stream.queries()] == [[], []]
    desk.teach()
    page = opened(desk, visit, "a", "one", "two")
    expect(page, TICKED).to_have_text(["one", "two"])
    expect(page, "#query .text mark").to_have_text(["invoice", "crash"])
    expect(page, "#query .mark-key mark:visible").to_have_text(["one", "two"])
    looks = "all => all.map(getComputedStyle).map(s => [s.backgroundColor, s.textDecorationStyle])"
    first, second = page.locator("#query .text mark").evaluate_all(looks)
    assert first[0] != second[0] and first[1] != second[1]
    assert page.locator("#query .mark-key mark").evaluate_all(looks) == [first, second]

    page.get_by_role("button", name="By label").click()
    expect(page, "#label-name").to_have_text("one")
    expect(page, "#batch mark").to_have_text(["invoice"])
    page.locator("#jump").fill("two")
    page.keyboard.press("Enter")
    expect(page, "#batch mark").to_have_text(["crash", "crash"])
    expect(page, "#batch :checked").to_have_count(2)


def test_only_a_query_that_nobody_has_seen_is_refreshed(desk, visit):
    desk.ask("hello invoice", "a crash again")
    page = opened(desk, visit, "a")
    expect(page, "#query .id").to_have_text("a")
    desk.teach()
    desk.wait_until_fresh("a", "one")
    with page.expect_request(lambda r: "suggestions" in r.url and '["two"]' in r.post_data):
        pass  # the page has taken the fresh suggestion of the next query
    expect(page, TICKED).to_have_text([])
    page.reload()
    expect(page, "#query .id").to_have_text("a")
    expect(page, TICKED).to_have_text([])
    page.locator("#labels .option", has_text="three").click()
    expect(page, TICKED).to_have_text(["three"])
    page.locator("#save").click()
    expect(page, "#query .id").to_have_text("b")
    expect(page, TICKED).to_have_text(["two"])
    expect(page, "#query .text mark").to_have_text(["crash"])
    page.locator("#undo").click()
    expect(page, "#query .id").to_have_text("a")
    expect(page, TICKED).to_have_text(["three"])


def test_fresh_ticks_on_show_outlast_a_change_of_labels(desk, visit):
    desk.ask("hello invoice")
    desk.teach()
    page = opened(desk, visit, "a", "one")
    expect(page, TICKED).to_have_text(["one"])
    desk.configure({"one": "uno"}, labels=("uno", "two", "three", "four", "five"))
    expect(page, "#labels .option").to_have_count(5)
    expect(page, TICKED).to_have_text(["uno"])
    expect(page, "#query .text mark").to_have_attribute("title", "uno")


@pytest.mark.parametrize(
    ("text", "labels", "words"),
    [
        ("😀👩‍👩‍👧 <img src=x> 𠮷𠮷 &amp; <b>invoice</b>", ["one", "four"], ["𠮷𠮷", "invoice"]),
        ("هذه 😀 فاتورة 12", ["three"], ["فاتورة"]),
    ],
)
def test_marks_fall_on_their_words_and_move_nothing(desk, visit, text, labels, words):
    desk.ask(text)
    desk.teach()
    page = opened(desk, visit, "a", *labels, viewport={"width": 360, "height": 700})
    expect(page, "#query .text mark").to_have_text(words)
    assert page.locator("#query .text").text_content() == text
    expect(page, "#query .text :not(mark)").to_have_count(0)
    boxes = [page.locator(each).bounding_box() for each in ("#query .text", "#labels")]
    page.route("**/api/suggestions", lambda route: route.abort())
    page.reload()
    expect(page, TICKED).to_have_text(labels)
    expect(page, "#query .text mark").to_have_count(0)
    assert [page.locator(each).bounding_box() for each in ("#query .text", "#labels")] == boxes


def test_prose_among_the_features_is_marked(desk, visit):
    desk.ask({"features": {"count": 3, "body": f"invoice {PROSE}"}})
    desk.teach(field="body")
    page = opened(desk, visit, "a", "one")
    expect(page, "#query dd mark").to_have_text(["invoice"])


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_style_of_mark_has_contrast(site, visit, scheme):
    site.start()
    page = visit(site.url, "ann", color_scheme=scheme)
    colours = page.evaluate(
        """() => [0, 1, 2, 3, 4].map((n) => {
            const mark = document.body.appendChild(document.createElement("mark"));
            mark.className = `behind fill-${n} line-${n}`;
            const { color, backgroundColor, textDecorationColor } = getComputedStyle(mark);
            const parts = (rgb) => rgb.match(/\\d+/g).map(Number);
            return [color, backgroundColor, textDecorationColor].map(parts);
        })"""
    )

    def contrast(*pair):
        linear = [[((part / 255 + 0.055) / 1.055) ** 2.4 for part in rgb] for rgb in pair]
        low, high = sorted(0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05 for r, g, b in linear)
        return high / low

    assert len({tuple(fill) for _, fill, _ in colours}) == 5
    for ink, fill, _ in colours:
        assert contrast(ink, fill) >= 7
        assert all(contrast(line, fill) >= 3 for _, _, line in colours)


def test_an_audit_has_no_suggestion_and_no_marks(desk, visit):
    desk.ask("hello invoice", "a crash again", "invoice", "crash", audit_share=0.5)
    reasons = {query["reason"]: query["id"] for query in desk.stream.queries()}
    desk.teach()
    desk.site.start()
    wait_for(lambda: any(each["fresh"] for each in desk.known(reasons["strategy"])), "a model")
    assert desk.known(reasons["audit"], "one", "two") == []
    page = visit(desk.site.url, "ann")
    expect(page, "#query .id").to_have_text("a")
    page.get_by_role("button", name="By label").click()
    audits = "#batch .card:has(.badge:text('Random check'))"
    for label in ("one", "two"):
        page.locator("#jump").fill(label)
        page.keyboard.press("Enter")
        expect(page, "#label-name").to_have_text(label)
        expect(page, audits).not_to_have_count(0)
        expect(page, f"{audits} :is(mark, :checked)").to_have_count(0)


def test_fresh_suggestions_follow_new_rules_and_targets(desk, visit):
    desk.ask("hello invoice", "a crash again")
    desk.teach()
    desk.site.start()
    desk.wait_until_fresh("a", "one")
    desk.configure(decide={"three": "0.000001"})
    desk.wait_until_fresh("a", "one", "three")
    desk.configure(rules=("three implies four",), decide={"three": "0.000001"})
    desk.wait_until_fresh("a", "one", "three", "four")
    expect(visit(desk.site.url, "ann"), TICKED).to_have_text(["one", "three", "four"])


@pytest.mark.parametrize("cause", ["own model", "too large", "still training"])
def test_without_a_model_the_recorded_suggestions_serve(desk, visit, monkeypatch, caplog, cause):
    caplog.set_level("INFO")
    desk.ask()
    desk.teach()
    desk.stream.send({"id": "a", "text": "hello invoice"})
    desk.stream.drain(desk.worker)
    release = threading.Event()
    if cause == "own model":
        desk.configure(model="their_module:make")
        said = "add 'their_module' to allow_modules"
    elif cause == "too large":
        monkeypatch.setattr(own_model, "MOST_ANSWERS", 10)
        said = "more than 10 answers"
    else:
        monkeypatch.setattr(own_model, "training_job", lambda *_: lambda: release.wait(60) and None)
        said = ""
    desk.site.start()
    wait_for(lambda: said in caplog.text, "the cause in the log")
    page = visit(desk.site.url, "ann")
    expect(page, TICKED).to_have_text(["one"])
    assert desk.known("a", "one") == []
    expect(page, "#query mark:visible").to_have_count(0)
    page.locator("#save").click()
    expect(page, "#empty").to_be_visible()
    wait_for(lambda: desk.site.public.answers()[-1]["id"] == "a", "the answer")
    release.set()


def test_a_page_that_may_not_read_the_journal_says_so(site, visit, monkeypatch):
    def refuse(_):
        raise AccessDenied("not authorized")

    site.ask("a")
    monkeypatch.setattr(Journal, "end", refuse)
    site.start()
    expect(visit(site.url, "ann"), "#empty").to_contain_text("cannot be read: not authorized")


def test_a_malformed_request_is_refused_and_an_unknown_query_has_nothing(desk):
    desk.ask("hello invoice")
    desk.teach()
    desk.site.start()
    desk.wait_until_fresh("a", "one")
    assert call(f"{desk.site.url}/api/suggestions", {"queries": [{"id": 1}]}).status_code == 422
    assert desk.known("nobody", "one") == []
    assert desk.known("a", "no such label")[0]["marks"] == []


def test_the_demo_marks_words_with_its_workers_model(processes, visit):
    demo = processes.askwise("demo", "--web")
    url = wait_for(lambda: re.search(r"http://\S+", demo.output), "its address")[0]
    tickets, bob = trial.tickets(), Annotator(url, "bob")
    truth = {
        tickets.instance(row)["id"]: list(compress(tickets.label_names, tickets.Y[row]))
        for row in range(len(tickets))
    }
    # Until the query at the head of the queue has a suggestion that it was not asked with.
    while not (query := bob.take(1)[0]).get("fresh", {}).get("suggested") or query["suggested"]:
        assert bob.answer(query["id"], truth[query["id"]]) == []
    bob.lease(0)
    page = visit(url, "ann")
    expect(page, "#query .id").to_have_text(query["id"])
    expect(page, TICKED).not_to_have_count(0)
    expect(page, "#query .text mark").not_to_have_count(0)
