"""People after a function, with a real worker on the embedded log."""

import json

import pytest

from askwise.service.core.instance import Instance
from askwise.service.core.state.config import StreamConfig
from askwise.service.core.state.entries import Asked, Configured
from askwise.service.core.state.routing import is_sampled
from askwise.service.oracles.call import CallOracle
from askwise.service.settings.settings import CallSettings
from askwise.service.storage.journal import Journal, read_ledger
from support.browser import expect
from support.processes import wait_for
from support.public_topics import step_until
from support.web import LABELS, Annotator

SHARE = 0.2
SAMPLED = next(id for n in range(99) if is_sampled(id := f"sampled-{n}", SHARE))
SAID = {
    "fine-1": ["bug"],
    "skipped": None,
    "failed": ValueError("no service"),
    "partial": {"bug": True},
    "audit": ["bug"],
    SAMPLED: ["bug"],
    "unlikely": ["praise"],
    "fine-2": ["bug"],
}
FOR_PEOPLE = list(SAID)[1:-1]


def function(query):
    if isinstance(said := SAID[query["id"]], Exception):
        raise said
    return said


def call_function(site):
    with CallOracle(
        site.public.transport, site.public.topics, function, CallSettings(retries=0)
    ) as oracle:
        step_until(oracle, len(SAID))


@pytest.fixture
def asked(site, processes, broker, stream_name):
    """The queries have set probabilities, so they are put in the journal and not chosen."""
    assert [id for id in SAID if is_sampled(id, SHARE)] == [SAMPLED]
    transport, topics = site.public.transport, site.public.topics
    transport.ensure_topics(topics.specs())
    chances = {"bug": 0.95, "billing": 0.02, "praise": 0.02}
    entries = [Configured(1, StreamConfig(labels=LABELS, budget=["100"]))]
    for id in SAID:
        reason = "audit" if id == "audit" else "strategy"
        entries.append(Asked(Instance(id, text=id), reason, 0, 0, {}, 1, 1, (), chances, 1))
    journal = Journal(transport, topics.journal)
    assert set(journal.propose(entries)) == {"accepted"}
    journal.close()
    flags = "--broker", broker, "--name", stream_name
    processes.askwise("serve", *flags)
    wait_for(lambda: len(site.public.records(topics.queries)) == len(SAID), "the queries")
    return flags


def test_people_get_what_the_function_leaves_and_overrule_it(site, asked, visit, processes):
    flags = {"web_after": "call", "web_after_share": SHARE}
    site.start(**flags)
    page = visit(site.url, "ann")
    expect(page, "#empty").to_contain_text("Waiting for it: 8")
    call_function(site)
    seen = []
    for turn in range(len(FOR_PEOPLE)):
        shown = expect(page, "#query .id")
        shown.to_be_visible()
        if turn == 2:
            site.stop()
            site.start(**flags)
        seen.append(page.locator("#query .id").inner_text())
        page.locator("#labels .option", has_text="billing").click()
        wait_for(lambda: page.keyboard.press("Enter") or not is_shown(page, seen[-1]), "the next")
    assert sorted(seen) == sorted(FOR_PEOPLE)
    expect(page, "#empty").to_contain_text("'call' answers first")

    def verdicts():
        examples = read_ledger(site.public.transport, site.public.topics).examples.by_id
        return {id: sorted(example.consensus.present) for id, example in examples.items()}

    right = {id: [0] if id in FOR_PEOPLE else [1] for id in SAID}
    wait_for(lambda: verdicts() == right, "people's answers to overrule")
    site.stop()
    site.start(**flags)
    assert Annotator(site.url, "bob").lease(9)["queries"] == []
    status = json.loads(processes.askwise("status", "--json", *asked).finish())
    assert (status["accuracy"]["call"]["checks"], status["quality"]["without"]) == (2, ["call"])


def is_shown(page, id):
    return page.locator("#query .id:visible").all_inner_texts() == [id]


def test_a_mistyped_name_is_noticed_and_loses_nothing(site, asked, visit, caplog):
    call_function(site)
    site.start(web_after="cal")
    expect(visit(site.url, "ann"), "#empty").to_contain_text("did you mean 'call'?")
    assert "correct --after" in caplog.text
    site.stop()
    site.start(web_after="call", web_after_share=SHARE)
    assert {query["id"] for query in Annotator(site.url, "bob").take(6)} == set(FOR_PEOPLE)
