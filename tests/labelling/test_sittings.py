"""`askwise label` as a process, with a person at the page's API."""

import json
import shlex
from itertools import accumulate
from pathlib import Path

import pytest

from askwise.service.errors import InputError
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    broker,
    label,
    ledger,
    read_csv,
    status,
    texts,
    truth,
    write_csv,
)
from support.processes import Processes, wait_for
from support.web import Annotator, insist


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def sit_down(processes, *flags):
    process = processes.askwise("label", "t.csv", "--no-browser", *flags)
    url = process.wait_for_log(r"Answer at (\S+)")[1]
    return process, url, Annotator(url, "ada")


def answer(annotator, count):
    said = {}
    for _ in range(count):
        (query,) = annotator.take(1)
        said[query["id"]] = truth(query["text"])
        assert annotator.answer(query["id"], said[query["id"]]) == []
    return said


@pytest.mark.slow
def test_three_sittings_and_a_kill_spend_exactly_the_budget(processes):
    write_csv("t.csv", ["id", "text"], enumerate(texts(400)))
    first, url, ada = sit_down(processes, "--labels", LABELS, "--budget", 30)
    said = answer(ada, 10)
    with pytest.raises(InputError, match="another `askwise label` is at work"):
        label("t.csv", *BY_KEYWORD)
    assert "10 answered, 390 labelled by the model" in first.stop()
    assert status("t.csv")["asked"] == 14  # four ahead
    assert shlex.split(first.wait_for_log("add: (.*)")[1]) == [
        "--broker",
        "t.csv.labelling/askwise.db",
    ]

    second, same_url, ada = sit_down(processes)
    said |= answer(ada, 11)
    second.kill()

    third, _, ada = sit_down(processes)
    said |= answer(ada, 9)
    third.wait_for_log("stays open")
    assert "budget is spent" in wait_for(lambda: ada.lease().get("why_empty"), "the page's notice")
    corrected = list(said)[-1]
    said[corrected] = ["billing", "praise"]
    assert ada.answer(corrected, said[corrected]) == []
    third.stop()

    expected = {"seen": 400, "asked": 30, "answered": 30, "pending": 0, "budget_left": 0}
    assert expected.items() <= status("t.csv").items()
    assert (same_url, len(said)) == (url, 30)
    rows = read_csv("t.labelled.csv")
    found = {row["id"]: sorted(filter(None, row["labels"].split("|"))) for row in rows}
    assert [row["text"] for row in rows] == texts(400)
    assert {row["id"] for row in rows if row["provenance:source"] == "answer"} == said.keys()
    assert said.items() <= found.items()
    assert sum(found[row["id"]] == truth(row["text"]) for row in rows) > 360
    # Each answer informed the next choice.
    versions = [query.asked.model_version for query in ledger("t.csv").queries.first.values()]
    assert all(version >= place - 3 for place, version in enumerate(versions))


@pytest.mark.slow
def test_a_function_and_a_person_take_turns_without_repeating_each_other(processes):
    write_csv("t.csv", ["id", "text"], enumerate(texts(40)))
    label("t.csv", "--labels", LABELS, "--budget", 5, *BY_KEYWORD)
    process, _, ada = sit_down(processes, "--budget", 12)
    answer(ada, 3)
    process.stop()
    label("t.csv", *BY_KEYWORD)
    voters = [list(example.votes) for example in ledger("t.csv").examples.by_id.values()]
    assert voters == [["call"]] * 5 + [["ada"]] * 3 + [["call"]] * 4
    assert "Answer at" not in label("t.csv", "--http", "off")


@pytest.mark.slow
def test_a_kill_while_the_rows_are_read_loses_none_and_counts_none_twice(processes):
    write_csv("t.csv", ["text"], zip(texts(60_000)))
    process = processes.askwise("label", "t.csv", "--no-browser", "--labels", LABELS, "--budget", 6)
    process.wait_for_log("The work is kept")
    wait_for(lambda: status("t.csv")["seen"], "the first rows")
    process.kill()
    assert 0 < status("t.csv")["seen"] < 60_000
    label("t.csv", *BY_KEYWORD)
    assert {"seen": 60_000, "answered": 6}.items() <= status("t.csv").items()


@pytest.mark.slow
def test_search_and_other_commands_reach_a_sitting(processes):
    write_csv("t.csv", ["id", "text"], enumerate(texts(700)))
    process, url, ada = sit_down(processes, "--labels", LABELS, "--budget", 40)
    at = "--broker", broker("t.csv")
    asked = ledger("t.csv").pending
    first, second, third, *_ = (str(n) for n in range(699, 0, -1) if str(n) not in asked)

    def found(id_):
        return insist(f"{url}/api/rows", {"show": "model", "words": f"c{id_}"})["ids"]

    assert [found(id_) for id_ in (first, second, third)] == [[first], [second], [third]]
    example = {"id": first, "text": texts(700)[int(first)], "labels": ["bug", "praise"]}
    Path("more.jsonl").write_text(json.dumps(example))
    processes.askwise("send", "more.jsonl", "--labelled", *at).finish()
    processes.askwise("erase", second, "--yes", *at).finish()
    processes.askwise("compact", "--yes", *at).finish()
    assert [found(id_) for id_ in (first, second, third)] == [[], [], [third]]
    answer(ada, 2)
    assert "3 answered, 697 labelled by the model" in process.stop()


def test_a_quick_function_gets_batches_that_grow_and_still_four_queries_at_a_time():
    write_csv("t.csv", ["text"], [[text] for text in texts(600)])
    label("t.csv", "--labels", LABELS, "--budget", 300, *BY_KEYWORD)
    entries = [each.entry for each in ledger("t.csv").accepted]
    pending = list(accumulate({"asked": 1, "answered": -1}.get(e.type, 0) for e in entries))
    assert (max(pending), pending[-1]) == (4, 0)
    asked = [entry for entry in entries if entry.type == "asked"]
    missed = [at - entry.model_version for at, entry in enumerate(asked) if not entry.steered]
    assert (len(asked), len(missed)) == (300, 210)
    assert all(late <= 4 + at // 10 for at, late in enumerate(missed)) and max(missed) > 10
    assert 15 <= sum(entry.reason == "audit" for entry in asked[:210]) <= 25
