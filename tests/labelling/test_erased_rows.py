import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.serialization.rewrite import Rewriter
from askwise.service.settings import Settings
from support.backlog import BY_KEYWORD, LABELS, label, ledger, status, texts, truth, write_csv
from support.moving import files_with


def askwise(*arguments):
    words = [*arguments, "--broker", "t.csv.labelling/askwise.db"]
    result = CliRunner().invoke(app, words, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_later_sitting_brings_back_neither_erased_rows_nor_retracted_labels():
    rows = [(n, text, "|".join(truth(text)) * (n < 20)) for n, text in enumerate(texts(40))]
    write_csv("t.csv", ["id", "text", "labels"], rows)
    label("t.csv", "--labels", LABELS, "--budget", 4, *BY_KEYWORD)
    state = ledger("t.csv")
    first, second, *_ = (id_ for id_ in state.examples.by_id if id_ not in state.queries.first)
    unasked = next(str(n) for n in range(40) if not state.knows(str(n)))
    gone = {first, next(iter(state.queries.first)), unasked}
    askwise("erase", *gone, "--yes")
    askwise("retract", "--id", second, "--yes")
    label("t.csv", "--budget", 100, *BY_KEYWORD)
    exported = {json.loads(line)["id"] for line in askwise("export").splitlines()}
    assert exported == set(map(str, range(40))) - gone - {second}
    assert (status("t.csv")["erased"], status("t.csv")["retracted"]) == (3, 1)
    assert "erased" not in askwise("dead-letters")


def test_a_row_that_was_never_asked_about_is_only_in_the_file_and_can_be_erased_by_its_meta():
    rows = [{"id": n, "text": text, "meta": {"client": n % 2}} for n, text in enumerate(texts(20))]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    sitting = "t.jsonl", "--state", "t.csv.labelling", *BY_KEYWORD
    label(*sitting, "--labels", LABELS, "--budget", 2)
    unasked = next(n for n in range(19, 9, -1) if not ledger("t.csv").knows(str(n)))
    assert files_with(rows[unasked]["text"], Path("t.csv.labelling")) == set()
    assert "Erased 10 ids" in askwise("erase", "--meta", "client=1", "--yes")
    label(*sitting, "--budget", 30)
    assert set(exported()) == set(map(str, range(0, 20, 2)))


def sitting_with(wording, budget=100):
    write_csv("t.csv", ["id", "text"], [("t-1", wording), ("t-10", "thanks"), ("t-2", "a crash")])
    label("t.csv", "--labels", LABELS, "--budget", budget, *BY_KEYWORD)


def exported():
    return {row["id"]: row["text"] for row in map(json.loads, askwise("export").splitlines())}


@pytest.mark.parametrize("by_its_own_id", [True, False])
def test_every_wording_of_a_row_goes_and_a_later_edit_stays_out(by_its_own_id):
    sitting_with("zygomorphic invoice")
    sitting_with("zygomorphic invoice, edited")
    (edited,) = (id_ for id_ in exported() if "~" in id_)
    sitting_with("zygomorphic, and never asked for", budget=4)
    assert "Erased 3 ids" in askwise("erase", "t-1" if by_its_own_id else edited, "--yes")
    sitting_with("zygomorphic once more")
    askwise("compact", "--yes")
    askwise("backup", "t.csv.labelling/backup")
    assert set(exported()) == {"t-10", "t-2"}
    assert files_with("zygomorphic", Path("t.csv.labelling")) == set()
    askwise("erase", "t-1", "--allow-again", "--yes")
    sitting_with("a harmless invoice")
    assert sorted(exported().values()) == ["a crash", "a harmless invoice", "thanks"]


def test_every_topic_says_what_erasing_does_to_it():
    """A labelling folder has the topics that every stream has, and its own."""
    sitting_with("an invoice")
    with closing(sqlite3.connect("t.csv.labelling/askwise.db")) as log:
        topics = {topic for (topic,) in log.execute("SELECT topic FROM partitions")}
    optional = {"askwise.usage", "askwise.results"}
    assert topics | optional == set(Rewriter(Settings(), lambda *_: False).on_erasing)
