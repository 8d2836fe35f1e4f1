"""`askwise label --oracle` on files that are sorted, partly labelled, or that change."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askwise.cli.main import app
from askwise.service.core.selection import candidates
from askwise.service.errors import AskwiseError, InputError
from support.backlog import (
    BY_KEYWORD,
    LABELS,
    broker,
    label,
    ledger,
    read_csv,
    run,
    status,
    texts,
    truth,
    write_csv,
)


def start(budget, *flags, file="t.csv"):
    return label(file, "--labels", LABELS, "--budget", budget, *BY_KEYWORD, *flags)


def answered(file="t.labelled.csv"):
    return [row["text"] for row in read_csv(file) if row["provenance:source"] == "answer"]


def test_rows_without_ids_may_move_repeat_and_grow():
    write_csv("t.csv", ["text"], zip(texts(40)))
    start(8)
    before = answered()
    write_csv("t.csv", ["text"], zip([*texts(10, 40), *reversed(texts(40)), before[0]]))
    assert "Read 51 rows: 10 new." in label("t.csv", *BY_KEYWORD)
    assert sorted(answered()) == sorted([*before, before[0]])
    assert "No row is left" in label("t.csv", "--budget", 99, *BY_KEYWORD)
    assert {"seen": 50, "asked": 50}.items() <= status("t.csv").items()


def test_an_edited_row_or_a_second_one_with_its_id_does_not_get_its_answer():
    rows = [["a", "the invoice is wrong"], ["b", "it is a crash"], ["b", "many thanks to you"]]
    write_csv("t.csv", ["id", "text"], rows)
    start(3)
    assert [row["labels"] for row in read_csv("t.labelled.csv")] == ["billing", "bug", "praise"]
    write_csv("t.csv", ["id", "text"], [rows[2], rows[1], ["a", "the crash is wrong"]])
    said = label("t.csv", *BY_KEYWORD)
    assert "1 new" in said and "1 answered row changed or left" in said
    assert answered() == [rows[2][1], rows[1][1]]
    label("t.csv", "--budget", 4, *BY_KEYWORD)
    found = [(row["id"], row["labels"]) for row in read_csv("t.labelled.csv")]
    assert (found, len(answered())) == ([("b", "praise"), ("b", "bug"), ("a", "bug")], 3)


def test_labelled_rows_are_learned_first_and_empty_cells_are_asked_about():
    tags = ["|".join(truth(text)) if n >= 48 else "" for n, text in enumerate(texts(60))]
    write_csv("t.csv", ["text", "labels"], zip(texts(60), tags, strict=True))
    assert "5 answered, 9 labelled in the file, 46 labelled by the model" in start(5)
    assert min(query.asked.model_version for query in ledger("t.csv").queries.first.values()) == 9
    label("t.csv", *BY_KEYWORD)
    assert len(ledger("t.csv").examples.by_id) == status("t.csv")["model_version"] == 14

    tags[48] = "praise"
    write_csv("t.csv", ["text", "labels"], zip(texts(60), tags, strict=True))
    CliRunner().invoke(app, ["configure", "--rename-label=bug=fault", "--broker", broker("t.csv")])
    start(5)  # with the labels' first names
    rows = read_csv("t.labelled.csv")
    assert [row["labels"] for row in rows] == tags
    assert [row["askwise:labels"] for row in rows[48:50]] == ["praise", "fault"]
    assert status("t.csv")["model_version"] == 15


@pytest.mark.parametrize("column", [("category", "bug"), ("bug", "x")])
def test_inspect_counts_the_labelled_rows_as_label_does(column):
    name, mark = column
    write_csv("t.csv", ["text", name], zip(texts(6), [mark, mark, "", "", "", ""], strict=True))
    assert "6, of which 2 are labelled" in run("inspect", "t.csv").stdout
    assert "2 with labels" in start(2)


def test_the_first_queries_of_a_sorted_file_are_not_all_from_its_top():
    write_csv("t.csv", ["id", "text"], enumerate(sorted(texts(6000))))
    start(4)
    assert max(map(int, ledger("t.csv").queries.first)) > 3000


def test_every_row_is_reached_and_audits_stand_for_the_file(monkeypatch):
    monkeypatch.setattr(candidates, "FEWEST_ROWS", 16)
    write_csv("t.csv", ["text"], zip(texts(100)))
    start(40)
    assert status("t.csv")["quality"]["instances"] == 100
    assert "100 answered" in start(500)
    assert status("t.csv")["quality"]["instances"] == 100
    write_csv("t.csv", ["text"], zip(texts(120)))
    start(100)  # which asks nothing
    assert {"seen": 120, "asked": 100}.items() <= status("t.csv").items()


def test_a_function_is_tried_again_and_paid_once_for_each_answer(monkeypatch):
    calls = []

    def flaky(query):
        calls.append(query["id"])
        if calls.count(query["id"]) == 1:
            raise ConnectionError("no route")
        return truth(query["instance"]["text"])

    monkeypatch.setattr("support.backlog.by_keyword", flaky)
    monkeypatch.setenv("ASKWISE_CALL__BACKOFF", "0.01")
    write_csv("t.csv", ["text"], zip(texts(30)))
    start(5)
    assert "9 answered" in start(9)
    assert sorted(calls) == sorted(2 * list(ledger("t.csv").examples.by_id))


def test_a_share_is_of_the_rows_and_reading_flags_are_remembered():
    write_csv("t.csv", ["text", "labels"], [(text, "bug") for text in texts(50)])
    start("20%", "--ignore-columns", "labels")
    assert "10 answered, 40 labelled by the model" in label("t.csv", *BY_KEYWORD)


def test_two_files_in_one_folder_do_not_mix():
    write_csv("t.csv", ["id", "text"], enumerate(texts(9)))
    write_csv("t.tsv", ["text"], zip(texts(7, 20)))
    start(2)
    start(3, file="t.tsv")
    assert [status(file)["seen"] for file in ("t.csv", "t.tsv")] == [9, 7]
    assert len(answered("t.labelled.csv")) == 2
    assert Path("t.labelled.tsv").read_text().count('\t"answer"\t') == 3


def test_a_function_that_keeps_failing_does_not_use_up_the_budget(monkeypatch):
    monkeypatch.setenv("ASKWISE_CALL__RETRIES", "0")
    write_csv("t.csv", ["text"], zip(texts(60)))
    with pytest.raises(AskwiseError, match="keeps failing"):
        label("t.csv", "--labels", LABELS, "--budget", 50, "--oracle", "support.backlog:broken")
    assert status("t.csv")["budget_left"] > 35
    assert len(read_csv("t.labelled.csv")) == 60
    CliRunner().invoke(app, ["dead-letters", "--resend", "--all", "--broker", broker("t.csv")])
    assert "12 answered" in label("t.csv", "--budget", 12, *BY_KEYWORD)


def test_a_function_does_not_wait_for_second_opinions_on_its_own_answers():
    write_csv("t.csv", ["text"], zip(texts(20)))
    assert "someone else must give" in start(12, "--second-opinions", 1)


def test_an_empty_string_in_json_is_no_answer():
    Path("t.jsonl").write_text('{"text": "a crash", "labels": "bug"}\n{"text": "hi", "labels": ""}')
    assert "1 answered, 1 labelled in the file" in start(5, file="t.jsonl")


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["t.csv", "--ignore-columns", "labels"], "needs the label names"),
        (["-", "--labels", LABELS], "not a file that can be read again"),
        (["t.csv", "--labels", LABELS, "--out", "./t.csv"], "would replace the file"),
        (["t.csv", "--labels", LABELS, "--out", "t.ods"], "must end in one of .csv"),
        (["t.csv", "--labels", LABELS, "--out", "no/t.csv"], "a folder that exists"),
        (["t.csv", "--labels", LABELS], "line 3: the label 'bugs' is not in --labels"),
        (["out.csv", "--labels", LABELS], "holds a model's labels"),
    ],
)
def test_mistakes_are_named_before_anything_is_asked(arguments, error):
    write_csv("t.csv", ["text", "labels"], [("hello", ""), ("a crash", "bugs")])
    write_csv("out.csv", ["text", "labels", "provenance:source"], [("hello", "bug", "model")])
    with pytest.raises(InputError, match=error):
        label(*arguments, *BY_KEYWORD)


def test_a_column_that_was_learned_as_a_category_stays_one():
    write_csv("s.csv", ["said"], [[f"word{n}"] for n in range(30)])
    flags = "s.csv", "--labels", LABELS, "--oracle", "support.backlog:nothing", "--budget", 5
    label(*flags, "--category-columns", "said")
    notes = Path("s.csv.labelling/notes.json")  # as if the guess had been that
    notes.write_text(json.dumps(json.loads(notes.read_text()) | {"reading": {}}))
    said = label(*flags)
    assert "'said' stays a category" in said and "0 new" in said and "5 answered" in said
    said = label(*flags)
    assert "stays a category" not in said and "5 answered" in said
    assert "30 new" in label(*flags, "--text-column", "said")


def test_rows_of_another_width_than_the_models_are_refused_by_their_line():
    def write(name, width):
        rows = ({"id": f"{width}-{n}", "features": [n] * width} for n in range(20))
        Path(name).write_text("\n".join(map(json.dumps, rows)))

    write("t.jsonl", 2)
    flags = "--labels", LABELS, "--oracle", "support.backlog:nothing", "--budget", 5
    label("t.jsonl", *flags)
    write("t.jsonl", 3)
    for command in (
        ("label", "t.jsonl", *flags),
        ("predict", "t.jsonl", "--broker", broker("t.jsonl")),
    ):
        with pytest.raises(InputError, match=r"line 1: .*3 values where 2 are expected"):
            run(*command)
