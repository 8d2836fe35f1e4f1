"""Which rows to look at: the output's confidence, and `askwise review` beside a folder."""

import json
from math import prod
from pathlib import Path

import pytest

from askwise.service.errors import InputError
from askwise.service.files import load_dataset
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    WORDS,
    broker,
    label,
    read_csv,
    run,
    texts,
    write_csv,
)
from support.stream import open_stream


def labelled(file="t.csv"):
    rows = [*texts(40), *(f"an invoice, a crash or thanks, case {n}" for n in range(20))]
    write_csv(file, ["id", "text"], enumerate(rows))
    label(file, "--labels", LABELS, "--budget", 12, *BY_KEYWORD)
    return read_csv(file.replace(".csv", ".labelled.csv"))


def unanswered(*flags):
    lines = run("review", "--unanswered", "--json", *flags).stdout.splitlines()
    return list(map(json.loads, lines))


def test_confidence_is_the_chance_of_the_whole_row_and_is_no_feature():
    rows = labelled()
    for row in rows:
        shares = {name: float(row[f"probability:{name}"]) for name in WORDS}
        chance = prod(p if name in row["labels"] else 1 - p for name, p in shares.items())
        expected = 1 if row["provenance:source"] == "answer" else chance
        assert float(row["provenance:confidence"]) == pytest.approx(expected, abs=1e-4)
    label("t.csv", "--out", "t.jsonl", *BY_KEYWORD)
    for output in "t.labelled.csv", "t.jsonl":
        assert list(load_dataset(output).X) == [row["text"] for row in rows]


def test_review_lists_the_least_confident_rows_of_the_output():
    rows = [row for row in labelled() if row["provenance:source"] == "model"]
    least = sorted(float(row["provenance:confidence"]) for row in rows)[:5]
    found = unanswered("--top", 5)
    assert [each["confidence"] for each in found] == pytest.approx(least, abs=1e-3)
    assert {each["id"] for each in found} <= {row["id"] for row in rows}
    both = run("review", "--top", 5).stdout
    assert both.index("answered") < both.index("Unanswered rows") < both.index("unsure of")
    assert all("doubt" in json.loads(line) for line in run("review", "--json").stdout.splitlines())

    erased = found[0]["id"]
    run("erase", erased, "--yes", "--broker", broker("t.csv"))
    Path("t.csv").write_text(Path("t.csv").read_text().replace(f"\n{erased},", f"\n{erased},edit "))
    assert len(unanswered("--top", 99)) == len(rows) - 1


def test_review_lists_the_backlog_of_a_stream():
    write_csv("known.csv", ["text", "labels"], [(t, "bug" * ("crash" in t)) for t in texts(12)])
    write_csv("new.csv", ["id", "text"], enumerate(texts(8, start=50)))
    with open_stream("askwise.db", "askwise") as stream:
        worker = stream.worker(labels=LABELS, budget="100", max_pending=1)
        run("send", "known.csv", "--labelled")
        stream.drain(worker)
        assert unanswered() == []
        run("send", "new.csv")
        stream.drain(worker)
    found = unanswered()
    assert sorted(each["id"] for each in found) == list("01234567")
    assert [each["confidence"] for each in found] == sorted(each["confidence"] for each in found)


def test_commands_beside_a_folder_find_it_or_name_it():
    labelled()
    assert json.loads(run("status", "--json").stdout)["answered"] == 12
    with pytest.raises(InputError, match=f"--broker {broker('t.csv')}"):
        run("erase", "1", "--yes")
    labelled("u.csv")
    with pytest.raises(InputError, match=f"{broker('t.csv')} or --broker {broker('u.csv')}"):
        run("status")
