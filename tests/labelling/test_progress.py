"""What a sitting says of how far it has come, and of what to do next."""

import re
import signal

import pytest

from support import backlog
from support.backlog import BY_KEYWORD, LABELS, label, texts, truth, write_csv


def totals(output):
    return set(re.findall(r"Queries done: [\d,]+ of ([\d,]+)", output))


@pytest.mark.parametrize(("budget", "total"), [([], "26"), (["--budget", 20], "20")])
def test_it_counts_up_to_the_rows_that_can_be_asked_or_else_the_budget(budget, total):
    rows = [(text, "billing" * (n < 4)) for n, text in enumerate(texts(30))]
    write_csv("t.csv", ["text", "labels"], rows * 7)
    flags = "--labels", LABELS, "--until", "rows>=0.99", *budget, *BY_KEYWORD
    output = label("t.csv", *flags, exit_code=3 if budget else 0)
    assert f"Queries done: 0 of {total};" in output
    assert totals(output) == {total}


@pytest.mark.parametrize("budget", [12, 50])
def test_it_asks_for_no_other_sitting_when_no_row_is_left(budget):
    write_csv("t.csv", ["text"], zip(texts(12) * 2))
    for _ in range(2):
        output = label("t.csv", "--labels", LABELS, "--budget", budget, *BY_KEYWORD)
        assert output.endswith("No row is left to ask about.\n")


def test_it_counts_no_more_queries_than_a_lowered_budget_has(monkeypatch):
    asked = []

    def tiring(query):
        asked.append(query)
        if len(asked) == 5:
            signal.raise_signal(signal.SIGINT)
        return truth(query["instance"]["text"])

    monkeypatch.setattr(backlog, "by_keyword", tiring)
    write_csv("t.csv", ["text"], zip(texts(200)))
    stopped = label("t.csv", "--labels", LABELS, "--budget", 150, *BY_KEYWORD)
    assert totals(stopped) == {"150"} and stopped.endswith("Run the command again to go on.\n")
    lowered = label("t.csv", "--budget", 3, *BY_KEYWORD)
    assert not totals(lowered) and "The budget is spent." in lowered
