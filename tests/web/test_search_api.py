"""What a search finds and leaves out, and what the oracle refuses."""

import threading

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.state.entries import Erased
from askwise.service.core.state.taking_back import id_digest
from askwise.service.operations.configure import LabelChanges, record_or_follow
from askwise.service.oracles.web import search as searching
from askwise.service.oracles.web.search import Words
from askwise.service.settings import load_settings
from askwise.service.storage.journal import Journal
from askwise.service.transports.base import AccessDenied
from support.finding import Waiting
from support.web import Annotator, call

BUG = {"bug": True}


@pytest.mark.parametrize(
    ("typed", "text", "matches"),
    [
        ("claim warrant", "Warranties, and claims", True),
        ('"warranty claim"', "claim a warranty", False),
        ("“warranty claim”", "Warranty\n claim", True),
        ("warranty -extended", "Extended warranty", False),
        ("e-mail", "an E-mail", True),
        ("STRASSE cafe", "Straße, café", True),
        ("保証", "製品保証について", True),
        (".*", "anything", False),
    ],
)
def test_words(typed, text, matches):
    assert Words.read(typed).are_in(text) is matches


@pytest.mark.parametrize("broker", ["embedded", "kafka"], indirect=True)
def test_the_answered_and_the_erased_are_left_out(site):
    stream = Waiting(site)
    stream.send_texts(dict.fromkeys("abcd", "needle"))
    stream.send({"id": "d", "text": "needle"}, b"not JSON", partition=1)
    site.start()
    assert stream.found("needle") == ["a", "b", "c", "d"]
    assert stream.post("examples", id="a", labels=BUG) == (200, None)
    assert stream.found("needle") == ["b", "c", "d"]  # though no worker has read the answer
    stream.learn()
    with stream.journal() as journal:
        journal.propose([Erased((id_digest("b"),))])
    assert stream.found("needle") == ["c", "d"]
    assert stream.post("examples", id="b", labels=BUG) == (422, "this instance was erased")
    assert "no label 'x'" in stream.post("examples", id="c", labels={"x": True})[1]
    assert "search again" in stream.post("examples", id="made up", labels=BUG)[1]
    assert stream.post("search", words='-needle ""') == (422, "give a word to search for")
    assert stream.search("needle")["caveats"][0].startswith("1 of the records or instances")
    assert len(site.public.answers()) == 1


def run(site, broker, *words):
    flags = ["--broker", broker, "--name", site.public.topics.stream]
    result = CliRunner().invoke(app, [*words, *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize("is_recorded", [False, True])
@pytest.mark.parametrize("way", ["withdraw", "retract", "erase"])
def test_what_is_taken_back_is_found_and_answered_again(site, broker, way, is_recorded):
    stream = Waiting(site)
    stream.send_texts()
    site.start()
    assert stream.found("invoice") == ["b"]
    assert stream.post("examples", id="b", labels=BUG) == (200, None)
    assert stream.found("invoice") == []
    if is_recorded:
        stream.learn()
    if way == "withdraw":
        assert stream.post("examples", id="b", labels=None) == (200, None)
    elif way == "retract":
        run(site, broker, "retract", "--annotator", "ann", "--yes")
    else:
        run(site, broker, "erase", "b", "--yes")
        assert stream.found("invoice") == []
        run(site, broker, "erase", "b", "--allow-again", "--yes")
        stream.send_texts()
    assert stream.found("invoice") == ["b"]
    assert stream.post("examples", "bob", id="b", labels={"praise": True}) == (200, None)
    assert stream.found("invoice") == []
    [row] = call(f"{site.url}/api/rows", {"shown": ["b"]}).json()["rows"]
    assert row["verdict"]["present"] == ["praise"]


def test_a_partial_answer_leaves_a_matchs_query_open(site):
    stream = Waiting(site, budget="9")
    stream.send_texts({"q": "Text of q", "r": "Text of r"})
    site.ask("q")
    site.start()
    found = stream.search("text")["found"]
    assert {each["id"]: each["queued"] for each in found} == {"q": True, "r": False}
    ann = Annotator(site.url, "ann")
    assert stream.post("examples", id="q", labels=BUG) == (200, None)
    assert ann.lease(0)["half_judged"] == 1
    whole = {"billing": False, "bug": True, "praise": False}
    assert stream.post("examples", id="q", labels=whole) == (200, None)
    assert ann.lease(0)["open"] == 0


def test_a_rule_breach_needs_confirming(site):
    stream = Waiting(site, rules=["bug implies billing"])
    stream.send_texts()
    site.start()
    assert stream.found("invoice") == ["b"]
    breach = {"id": "b", "labels": {"bug": True, "billing": False}}
    refusal = "this answer breaks the rule bug implies billing"
    assert stream.post("examples", **breach) == (422, refusal)
    assert site.public.answers() == []
    assert stream.post("examples", **breach, confirmed=True) == (200, None)
    assert site.answers(1) == [("b", "ann", breach["labels"])]


def test_records_are_read_by_the_field_settings_and_the_example_keeps_its_features(site):
    fields = {"id_field": "key", "feature_fields": "shop.name", "skip_where": {"kind": ["spam"]}}
    stream = Waiting(site)
    record = {"key": 7, "text": "Broken", "shop": {"name": "Lyon"}}
    stream.send(record, record | {"key": 8, "kind": "spam"})
    site.start(**fields)
    assert stream.found("lyon broken") == ["7"]
    stream.post("examples", id="7", labels=BUG)
    instance = stream.learn(**fields).examples.by_id["7"].instance
    assert (instance.text, instance.features) == ("Broken", {"shop.name": "Lyon"})


@pytest.mark.parametrize(("bound", "value"), [("MOST_ROWS", 37), ("MOST_BYTES", 1200)])
def test_searches_that_go_on_read_each_instance_once(site, monkeypatch, bound, value):
    monkeypatch.setattr(searching, bound, value)
    stream = Waiting(site)
    for partition, count in enumerate([150, 20]):
        rows = [{"id": f"{partition}-{n}", "text": "needle"} for n in range(count)]
        stream.send(*rows, partition=partition)
    site.start()
    replies = [stream.search("needle")]
    while left := replies[-1]["left"]:
        replies.append(stream.search("needle", left=left))
    ids = [each["id"] for reply in replies for each in reply["found"]]
    assert len(replies) > 3
    assert len(ids) == len(set(ids)) == sum(reply["rows"] for reply in replies) == 170


def test_a_search_that_hangs_holds_up_no_annotator(site, monkeypatch):
    stream, began, go_on = Waiting(site, budget="9"), threading.Event(), threading.Event()
    monkeypatch.setattr(Words, "are_in", lambda *_: began.set() or go_on.wait(30))
    stream.send_texts()
    site.ask("q")
    site.start()
    searcher = threading.Thread(target=stream.search, args=("needle",))
    searcher.start()
    assert began.wait(30)
    ann = Annotator(site.url, "ann")
    ann.take(1)
    assert ann.answer("q", ["bug"]) == []
    assert searcher.is_alive()
    go_on.set()
    searcher.join()


def test_without_a_journal_nothing_is_shown(site):
    site.start()
    refusal = call(f"{site.url}/api/search", {"words": "needle"})
    assert "No worker has started" in refusal.json()["detail"]


def test_only_a_page_that_allows_it_adds_a_label(site):
    stream = Waiting(site)
    stream.configure(LabelChanges(retire=["praise"]))
    site.start()
    assert stream.post("labels", name="warranty")[0] == 403
    site.stop()
    site.start(
        web_allow_new_labels=True, labels="other", budget="9", label_descriptions={"bug": "x"}
    )
    before = stream.ledger().config
    for label, cause in [
        ({"name": " "}, "1 to 200 characters"),
        ({"name": "x" * 201}, "1 to 200 characters"),
        ({"name": "bil-ling"}, "there is a label 'billing' already"),
        ({"name": "Praise"}, "was retired"),
        ({"name": "new", "description": "x" * 1001}, "at most 1,000 characters"),
        ({"name": "new", "keywords": ["x" * 101]}, "at most 100 keywords"),
    ]:
        assert cause in stream.post("labels", **label)[1]
    assert stream.post("labels", name=" warranty ", description="Repairs") == (200, None)
    added = {
        "labels": ("billing", "bug", "warranty"),
        "label_descriptions": {"warranty": "Repairs"},
    }
    with stream.journal() as journal:  # as `askwise serve` starts
        record_or_follow(journal, load_settings(labels="billing,bug"))
    assert stream.ledger().config == before.model_copy(update=added)


def test_a_login_that_may_not_write_the_journal_is_told_and_the_page_goes_on(site, monkeypatch):
    def deny(*_):
        raise AccessDenied("this login lacks the right Write")

    stream = Waiting(site)
    stream.send_texts()
    monkeypatch.setattr(Journal, "propose", deny)
    site.start(web_allow_new_labels=True)
    assert "may not write to the journal" in stream.post("labels", name="new")[1]
    assert stream.found("invoice") == ["b"]


def test_a_search_says_when_time_ran_out_or_there_are_no_words(site, monkeypatch):
    stream = Waiting(site)
    stream.send({"id": "a", "features": [1, 2]})
    site.start()
    assert "only numbers" in stream.search("needle")["caveats"][0]
    monkeypatch.setattr(searching, "MOST_SECONDS", 0)
    assert stream.search("needle")["left"] == [[0, 0, 1]]
